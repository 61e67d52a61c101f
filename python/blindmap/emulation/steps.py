"""The structures of emulation/kernel_steps.h, and casts as the kernels make them."""

import ctypes
from enum import IntEnum
from typing import Any

from blindmap.graph import Format, Overflow, Rounding, ops
from blindmap.graph.ranges import Accumulation, sum_fraction

Kind = IntEnum("Kind", "COPY RELU ADD TABLE DOT DENSE DENSE16 DENSE8 LARGER SMALLER", start=0)
_LIMITS = {Overflow.SAT: 1, Overflow.SAT_SYM: 1, Overflow.SAT_ZERO: 2, Overflow.WRAP: 3}


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class NativeCast(ctypes.Structure):
    _fields_ = _fields((ctypes.c_int64, "append drop nudge if_odd if_negative limit least most"))


class NativeStep(ctypes.Structure):
    _fields_ = _fields(
        (ctypes.c_int64, "kind out size"),
        (ctypes.c_void_p, "a b weights bias"),
        (ctypes.c_int64, "groups rows terms outputs a_scale b_scale first_code casts_terms casts_sums"),
        (ctypes.c_int64, "run reads_bytes writes_bytes narrow"),
        (NativeCast, "term sum accumulator result"),
    )


class Header(ctypes.Structure):
    _fields_ = _fields(
        (ctypes.c_int64, "wide workspace_rows most_terms inputs outputs steps input_bytes"),
        (ctypes.c_void_p, "input_scale input_least input_most output_rows output_step step"),
    )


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
    step.term, step.accumulator = cast_to(products, to, step.casts_sums), cast_to(to.fraction, to)
    terms = to.fraction if step.casts_terms else products
    finest = max(terms, to.fraction)
    step.a_scale, step.b_scale, step.sum = (
        1 << (finest - to.fraction),
        1 << (finest - terms),
        cast_to(finest, to),
    )


def cast_to(fraction: int, to: Format, limits: bool = True) -> NativeCast:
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
    if limits:
        cast.limit, cast.least, cast.most = _LIMITS[to.overflow], to.min_code, to.max_code
    return cast
