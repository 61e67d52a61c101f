"""The structures of emulation/kernel_steps.h, and casts as the kernels make them."""

import ctypes
from enum import IntEnum, IntFlag
from typing import Any

import numpy as np

from blindmap.graph import Format, Overflow, Rounding, ops
from blindmap.graph.ranges import Accumulation, Span, sum_fraction

# A bit is kept spare in each, for the offset that wrapping subtracts.
NARROW_PEAK, WIDE_PEAK = 1 << 30, 1 << 62

StepKind = IntEnum(
    "StepKind",
    "INPUT COPY RELU LARGER SMALLER ADD SUBTRACT MULTIPLY TABLE SCALE "
    "DOT DENSE PAIRS BYTES TRUNCATING FOREST INTEGERS",
    start=0,
)
CastPart = IntFlag("CastPart", "APPEND IF_NEGATIVE NUDGE CLIP AS_FLOAT FROM_FLOAT IF_ODD DROP WRAP ZERO")
_FLOAT_ZERO, _FLOAT_REACH = 0x4B400000, 1 << 22
OPERAND = np.dtype([("row", np.int32), ("shift", np.int16), ("wide", np.int16)])
_NEAREST, _DOWN, _TO_ZERO, _SINGLY = 0, 1, 3, -1


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class NativeCast(ctypes.Structure):
    _fields_ = _fields((ctypes.c_int64, "parts bits nudge if_negative least most"))


class NativeStep(ctypes.Structure):
    _fields_ = _fields(
        (ctypes.c_int64, "kind out size wide wide_out"),
        (ctypes.c_void_p, "a b weights extra bias"),
        (ctypes.c_int64, "groups rows terms outputs first_code run short_factors"),
        (ctypes.c_int64, "casts_sums sum_shift term_shift column direction fraction"),
        (NativeCast, "term sum accumulator result"),
    )


class Header(ctypes.Structure):
    _fields_ = _fields(
        (ctypes.c_int64, "workspace_rows scratch_rows inputs outputs steps"),
        (ctypes.c_void_p, "output output_step step"),
    )


def set_input(step: NativeStep, to: Format, column: int) -> None:
    step.kind, step.column, step.fraction = StepKind.INPUT, column, to.fraction
    step.direction = {
        Rounding.RND_CONV: _NEAREST,
        Rounding.TRN_ZERO: _TO_ZERO,
        Rounding.RND: _DOWN,
        # Scaled down, a tiny negative number could underflow to zero.
        Rounding.TRN: _DOWN if to.fraction >= 0 else _SINGLY,
    }.get(to.rounding, _SINGLY)
    step.result = cast_to(to.fraction + (to.rounding is Rounding.RND), to)
    step.term = cast_to(to.fraction + 2, to)


def set_accumulator(
    step: NativeStep, op: ops.Dense | ops.Dot, fractions: list[int], accumulation: Accumulation
) -> None:
    if (to := op.accumulator) is None or accumulation is Accumulation.EXACT:
        return
    if accumulation is Accumulation.WRAPPED:
        step.accumulator = cast_to(sum_fraction(op, fractions), to)
        return
    products = fractions[0] + (op.weight_fraction if isinstance(op, ops.Dense) else fractions[1])
    casts_terms = isinstance(op, ops.Dense) or op.casts_products
    if casts_terms:
        step.term = cast_to(products, to)
    if casts_terms and to.overflow is Overflow.WRAP:
        # Terms on the accumulator's grid can wrap once, at the end.
        step.term.parts &= ~CastPart.WRAP
        step.accumulator = cast_to(to.fraction, to)
        return
    terms = to.fraction if casts_terms else products
    finest = max(terms, to.fraction)
    step.casts_sums, step.sum = True, cast_to(finest, to)
    step.sum_shift, step.term_shift = finest - to.fraction, finest - terms


def cast_to(fraction: int, to: Format, given: Span | None = None, wide: bool = True) -> NativeCast:
    """Bounds on the `given` values can save the limit, and unless lanes are `wide` some of the rounding."""
    drop = max(fraction - to.fraction, 0)
    parts, nudge, if_negative = CastPart.APPEND * (fraction < to.fraction), 0, 0
    if drop:
        half = 1 << (drop - 1)
        nudge, if_negative = {
            Rounding.TRN: (0, 0),
            Rounding.TRN_ZERO: (0, 2 * half - 1),
            Rounding.RND: (half, 0),
            Rounding.RND_ZERO: (half - 1, 1),
            Rounding.RND_MIN_INF: (half - 1, 0),
            Rounding.RND_INF: (half, -1),
            Rounding.RND_CONV: (half - 1, 0),
        }[to.rounding]
        parts = CastPart.DROP | CastPart.IF_ODD * (to.rounding is Rounding.RND_CONV)
    least, most = to.min_code, to.max_code
    limit = {Overflow.WRAP: CastPart.WRAP, Overflow.SAT_ZERO: CastPart.ZERO}.get(to.overflow, CastPart.CLIP)
    if limit is CastPart.CLIP:
        least, most = least << drop, most << drop
    if given is not None:
        limit, reach = limit if given.overflows(to) else CastPart(0), given.magnitude
        if limit == CastPart.CLIP and drop:
            # A limit that is never met may not fit the lanes. Rounding can first lower a negative value by 1.
            least, most = max(least, min(given.low.min() - 1, 0)), min(most, max(given.high.max(), 0))
            reach = max(-least, most)
        fits = max(reach, 1 << drop) < _FLOAT_REACH and given.magnitude < NARROW_PEAK // 2
        if parts & CastPart.IF_ODD and fits and not wide:
            parts, nudge = CastPart.AS_FLOAT | CastPart.FROM_FLOAT, _FLOAT_ZERO
    if limit == CastPart.CLIP:
        least, most = least + nudge, most + nudge
    parts |= limit
    if nudge:
        parts |= CastPart.NUDGE
    if if_negative:
        parts |= CastPart.IF_NEGATIVE
    return NativeCast(parts, abs(fraction - to.fraction), nudge, if_negative, least, most)
