"""Range analysis: bounds that hold for every input, in unbounded integers.

Consumers use it to pick the narrowest exact arithmetic, and to leave out casts that can change nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import ops
from blindmap.graph.casting import round_codes
from blindmap.graph.format import Format, Overflow
from blindmap.graph.model import Graph, Node

FLOAT32_EXACT = 1 << 24
"""A framework adds exactly while no peak passes this."""


class Accumulation(Enum):
    """What an operation's accumulator can do to its sum."""

    EXACT = "nothing"
    WRAPPED = "wrap it, which can be done once at the end"
    STEPWISE = "round or saturate, term by term"


class Span(NamedTuple):
    """The least and greatest code of each element."""

    low: np.ndarray
    high: np.ndarray
    fraction: int

    @property
    def magnitude(self) -> int:
        return int(max(-self.low.min(), self.high.max()))

    def at(self, fraction: int) -> "Span":
        """The same values with at least as many fraction bits."""
        return Span(self.low << (fraction - self.fraction), self.high << (fraction - self.fraction), fraction)

    def rounded(self, to: Format) -> "Span":
        drop = self.fraction - to.fraction
        low, high = (round_codes(bound, drop, to.rounding) for bound in (self.low, self.high))
        return Span(low, high, to.fraction)

    def overflows(self, to: Format) -> bool:
        low, high, _ = self.rounded(to)
        return bool(low.min() < to.min_code or high.max() > to.max_code)

    def cast(self, to: Format) -> "Span":
        low, high, _ = self.rounded(to)
        if to.overflow in (Overflow.SAT, Overflow.SAT_SYM):
            return Span(low.clip(to.min_code, to.max_code), high.clip(to.min_code, to.max_code), to.fraction)
        outside = (low < to.min_code) | (high > to.max_code)
        low[outside], high[outside] = to.min_code, to.max_code
        return Span(low, high, to.fraction)


@dataclass(frozen=True)
class Bounds:
    raw: Span
    """The operation's result, after its accumulator and before the node's format."""
    result: Span
    peak: int
    """No code met on the way, in any order of summation, is larger in size."""
    overflows: bool
    """Whether the node's format can saturate or wrap."""
    accumulation: Accumulation = Accumulation.EXACT

    @property
    def lossless(self) -> bool:
        """Whether the node's format can never change a value."""
        return not self.overflows and self.raw.fraction <= self.result.fraction


def analyse(graph: Graph) -> dict[str, Bounds]:
    bounds: dict[str, Bounds] = {}
    for node in graph.nodes:
        bounds[node.name] = bounds_of(node, bounds)
    return bounds


def bounds_of(node: Node, before: Mapping[str, Bounds]) -> Bounds:
    operands = [before[name].result for name in node.inputs]
    raw, peak, accumulation = _operation(node, operands)
    overflows = isinstance(node.op, ops.Input) or raw.overflows(node.format)
    peak = max(peak, cast_peak(raw, node.format), *(operand.magnitude for operand in operands))
    return Bounds(raw, raw.cast(node.format), peak, overflows, accumulation)


def sum_fraction(op: ops.Dense | ops.Dot, fractions: list[int]) -> int:
    """Fraction bits of the exact sum, given those of the operands."""
    if isinstance(op, ops.Dot):
        return sum(fractions)
    return max(fractions[0] + op.weight_fraction, op.bias_fraction)


def _whole(of: Format, size: int) -> Span:
    return Span(np.full(size, of.min_code, object), np.full(size, of.max_code, object), of.fraction)


def cast_peak(raw: Span, to: Format) -> int:
    drop = raw.fraction - to.fraction
    shifted = raw.magnitude + (1 << drop) if drop > 0 else raw.magnitude << -drop
    return max(shifted, 1 << to.width) if raw.overflows(to) else shifted


def _operation(node: Node, operands: list[Span]) -> tuple[Span, int, Accumulation]:
    match node.op, operands:
        case ops.IntegerInput(least=least, most=most), []:
            raw = Span(least.astype(object), most.astype(object), 0)
        case ops.Input(), []:
            raw = _whole(node.format, node.size)
            return raw, 1 << node.format.width, Accumulation.EXACT
        case ops.Constant(values=values, fraction=fraction), []:
            raw = Span(values.astype(object), values.astype(object), fraction)
        case ops.Cast(), [x]:
            raw = x
        case ops.Concat(), [a, b] if a.fraction == b.fraction:
            raw = Span(np.concatenate([a.low, b.low]), np.concatenate([a.high, b.high]), a.fraction)
        case ops.Extreme(largest=largest), [a, b] if a.fraction == b.fraction:
            pick = np.maximum if largest else np.minimum
            raw = Span(pick(a.low, b.low), pick(a.high, b.high), a.fraction)
        case ops.Relu(), [x]:
            raw = Span(np.maximum(x.low, 0), np.maximum(x.high, 0), x.fraction)
        case ops.Gather(index=index), [x]:
            raw = Span(x.low[index], x.high[index], x.fraction)
        case ops.LookupTable(values=values, fraction=fraction, first_code=first), [x]:
            if x.low.min() < first or x.high.max() >= first + len(values):
                raise InputError(f"The table of layer {node.name!r} does not cover its input's range.")
            low, high = (np.full(node.size, int(edge), object) for edge in (values.min(), values.max()))
            return Span(low, high, fraction), len(values), Accumulation.EXACT
        case ops.Add(subtract=subtract), [a, b]:
            fraction = max(a.fraction, b.fraction)
            a, b = a.at(fraction), b.at(fraction)
            low, high = (-b.high, -b.low) if subtract else (b.low, b.high)
            return Span(a.low + low, a.high + high, fraction), a.magnitude + b.magnitude, Accumulation.EXACT
        case ops.Dense() as op, [x]:
            return _accumulate(op, *_dense_sums(op, x))
        case ops.Dot() as op, [a, b]:
            return _accumulate(op, *_dot_sums(op, a, b, square=node.inputs[0] == node.inputs[1]))
        case _:
            raise InputError(f"Layer {node.name!r} has the unknown operation {type(node.op).__name__}.")
    return raw, 0, Accumulation.EXACT


def _dense_sums(op: ops.Dense, x: Span) -> tuple[Span, Span]:
    """Bounds on the whole sum, and on the sum of any of its terms."""
    fraction = sum_fraction(op, [x.fraction])
    weights = op.weights.astype(object) << (fraction - x.fraction - op.weight_fraction)
    bias = op.bias.astype(object) << (fraction - op.bias_fraction)
    up, down = np.maximum(weights, 0), np.minimum(weights, 0)

    def sums(low: np.ndarray, high: np.ndarray, bias_low: np.ndarray, bias_high: np.ndarray) -> Span:
        low, high = (bound.reshape(*bias.shape[:2], -1) for bound in (low, high))
        least, most = low @ up + high @ down + bias_low, high @ up + low @ down + bias_high
        return Span(least.ravel(), most.ravel(), fraction)

    partial = sums(np.minimum(x.low, 0), np.maximum(x.high, 0), np.minimum(bias, 0), np.maximum(bias, 0))
    return sums(x.low, x.high, bias, bias), partial


def _dot_sums(op: ops.Dot, a: Span, b: Span, square: bool) -> tuple[Span, Span]:
    corners = np.stack([p * q for p in (a.low, a.high) for q in (b.low, b.high)]).reshape(4, -1, op.length)
    low, high = corners.min(axis=0), corners.max(axis=0)
    if square:
        low = np.maximum(low, 0)
    fraction = a.fraction + b.fraction
    partial = Span(np.minimum(low, 0).sum(axis=1), np.maximum(high, 0).sum(axis=1), fraction)
    return Span(low.sum(axis=1), high.sum(axis=1), fraction), partial


def _accumulate(op: ops.Dense | ops.Dot, total: Span, partial: Span) -> tuple[Span, int, Accumulation]:
    accumulator = op.accumulator
    if accumulator is None:
        return total, partial.magnitude, Accumulation.EXACT
    if accumulator.fraction >= total.fraction:
        wraps = accumulator.overflow is Overflow.WRAP
        if not (total if wraps else partial).overflows(accumulator):
            return total, partial.magnitude, Accumulation.EXACT
        if wraps:
            peak = max(partial.magnitude, cast_peak(total, accumulator))
            return total.cast(accumulator), peak, Accumulation.WRAPPED
    finest = max(accumulator.fraction, total.fraction)
    peak = partial.at(finest).magnitude + (2 << (accumulator.width + finest - accumulator.fraction))
    return _whole(accumulator, len(total.low)), peak, Accumulation.STEPWISE
