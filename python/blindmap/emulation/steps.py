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
    "INPUT COPY RELU LARGER SMALLER ADD SUBTRACT TABLE DOT DENSE PAIRS BYTES TRUNCATING FOREST",
    start=0,
)
NativeLimit = IntFlag("NativeLimit", "FLOOR CEILING ZERO WRAP")
OPERAND = np.dtype([("row", np.int32), ("shift", np.int16), ("wide", np.int16)])
_NEAREST, _DOWN, _TO_ZERO, _SINGLY = 0, 1, 3, -1


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class NativeCast(ctypes.Structure):
    _fields_ = _fields((ctypes.c_int64, "append drop nudge if_odd if_negative limit least most"))


class NativeStep(ctypes.Structure):
    _fields_ = _fields(
        (ctypes.c_int64, "kind out size wide wide_out"),
        (ctypes.c_void_p, "a b weights extra bias"),
        (ctypes.c_int64, "groups rows terms outputs first_code run short_factors"),
        (ctypes.c_int64, "casts_terms casts_sums sum_shift term_shift direction fraction"),
        (NativeCast, "term sum accumulator result"),
    )


class Header(ctypes.Structure):
    _fields_ = _fields(
        (ctypes.c_int64, "workspace_rows scratch_rows rows_written inputs outputs steps"),
        (ctypes.c_void_p, "output output_step step"),
    )


def set_input(step: NativeStep, to: Format) -> None:
    step.kind, step.fraction = StepKind.INPUT, to.fraction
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
    step.casts_terms = isinstance(op, ops.Dense) or op.casts_products
    # Terms on the accumulator's grid can wrap once, at the end.
    step.casts_sums = not (step.casts_terms and to.overflow is Overflow.WRAP)
    step.term, step.accumulator = cast_to(products, to), cast_to(to.fraction, to)
    step.term.limit *= step.casts_sums
    terms = to.fraction if step.casts_terms else products
    finest = max(terms, to.fraction)
    step.sum_shift, step.term_shift, step.sum = finest - to.fraction, finest - terms, cast_to(finest, to)


def cast_to(fraction: int, to: Format, given: Span | None = None) -> NativeCast:
    """A limit that the `given` values cannot pass is left out."""
    cast = NativeCast(append=max(to.fraction - fraction, 0), drop=max(fraction - to.fraction, 0))
    if cast.drop:
        half = 1 << (cast.drop - 1)
        cast.nudge, cast.if_odd, cast.if_negative = {
            Rounding.TRN: (0, 0, 0),
            Rounding.TRN_ZERO: (0, 0, 2 * half - 1),
            Rounding.RND: (half, 0, 0),
            Rounding.RND_ZERO: (half - 1, 0, 1),
            Rounding.RND_MIN_INF: (half - 1, 0, 0),
            Rounding.RND_INF: (half, 0, -1),
            Rounding.RND_CONV: (half - 1, 1, 0),
        }[to.rounding]
    below = above = True
    if given is not None:
        low, high, _ = given.rounded(to)
        below, above = bool(low.min() < to.min_code), bool(high.max() > to.max_code)
    if below or above:
        clips = NativeLimit.FLOOR * below + NativeLimit.CEILING * above
        cast.limit = {Overflow.WRAP: NativeLimit.WRAP, Overflow.SAT_ZERO: NativeLimit.ZERO}.get(to.overflow, clips)
        cast.least, cast.most = to.min_code, to.max_code
    return cast
