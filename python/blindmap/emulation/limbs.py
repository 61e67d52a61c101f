"""An equal graph whose wide dense layers are sums of narrow ones, as in long multiplication.

One instruction makes four times as many 16-bit products as 64-bit ones, and adds them too.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from blindmap.emulation.layouts import aligned, fits_shorts, truncated_bits
from blindmap.emulation.steps import NARROW_PEAK, WIDE_PEAK
from blindmap.graph import Format, Graph, Node, ops
from blindmap.graph.ranges import Accumulation, Bounds, Span, bounds_of, sum_fraction
from blindmap.graph.read.layer import NodeMaker, places

# Into how many limbs inputs and weights are cut, cheapest first. Any more cost what 64-bit products do.
CUTS = ((1, 1), (2, 1), (1, 2), (3, 1), (2, 2), (3, 2))
# With fewer terms or outputs, cutting and joining cost more than they save.
MIN_SIDE = 4
_PARTIAL_SUM, _SHORT_SUM = Format(True, 31, 0), Format(True, 15, 0)

PartialSums = list[tuple[Node, int]]
"""Whole numbers, each with the bits that it is shifted left by."""


def in_limbs(graph: Graph, bounds: dict[str, Bounds]) -> tuple[Graph, dict[str, Bounds]]:
    nodes, bounds = list[Node](), dict(bounds)
    for node in graph.nodes:
        if isinstance(node.op, ops.Dense) and min(node.op.weights.shape[1:]) >= MIN_SIDE:
            x, parts, own = graph[node.inputs[0]], list[Node](), bounds[node.name]
            if joined := _as_sum(NodeMaker(f"{node.name}:limb", parts), node, x, bounds[x.name].result, own):
                for part in parts:
                    bounds[part.name] = bounds_of(part, bounds)
                # The limbs' bounds are looser than the layer's own, which still hold for its result.
                if (looser := bounds_of(joined, bounds)).peak <= WIDE_PEAK:
                    bounds[node.name] = replace(looser, result=own.result)
                    nodes += [*parts, joined]
                    continue
        nodes.append(node)
    return Graph(tuple(nodes), graph.output_names), bounds


def _as_sum(make: NodeMaker, node: Node, x: Node, given: Span, bounds: Bounds) -> Node | None:
    op = node.op
    assert isinstance(op, ops.Dense)
    weights, bias = aligned(op, given.fraction, bounds.accumulation)
    weights, rows = weights.swapaxes(1, 2), bias.shape[1]
    if bounds.accumulation is not Accumulation.STEPWISE:
        if bounds.peak <= NARROW_PEAK and fits_shorts(weights, given.low, given.high):
            return None
        fraction, sums = sum_fraction(op, [given.fraction]), _exact(make, x, given.magnitude, weights, rows)
    elif (drop := truncated_bits(op, given.fraction)) and op.accumulator:
        if op.accumulator.width <= 16 and fits_shorts(given.low, given.high):
            return None
        fraction, sums = op.accumulator.fraction, _truncating(make, x, given.magnitude, weights, rows, drop)
    else:
        return None
    if not sums or np.abs(bias).max() >> 62:
        return None
    together = reduce(make.joined, [part for part, _ in sums])
    scales = np.reshape([1 << shift for _, shift in sums], (1, -1, 1))
    accumulator = None if bounds.accumulation is Accumulation.EXACT else op.accumulator
    joining = ops.Dense(scales, fraction, bias.reshape(1, -1, 1), fraction, accumulator)
    return replace(node, op=joining, inputs=(make.gathered(together, places((len(sums), node.size)).T).name,))


def _truncating(
    make: NodeMaker, x: Node, magnitude: int, weights: np.ndarray, rows: int, drop: int
) -> PartialSums:
    """With x = high * 2^drop + low, only `low` times a weight loses bits, and that is at most the weight."""
    reach = max(np.maximum(sign * weights.astype(object), 0).sum(axis=1).max() for sign in (1, -1))
    if drop > 15 or reach >= 1 << 15:
        return []
    exact = _exact(make, _limb(make, x, drop, magnitude), (magnitude >> drop) + 1, weights, rows)
    low = _limb(make, x, 0, magnitude, drop)
    return exact and [*exact, (_product(make, low, weights, rows, drop, _SHORT_SUM), 0)]


def _exact(make: NodeMaker, x: Node, magnitude: int, weights: np.ndarray, rows: int) -> PartialSums:
    for input_limbs, weight_limbs in CUTS:
        bits = max(1, -(-magnitude.bit_length() // input_limbs))
        weight_bits = -(-int(np.abs(weights).max()).bit_length() // weight_limbs)
        factors = [weights >> (i * weight_bits) for i in range(weight_limbs)]
        factors[:-1] = [limb % (1 << weight_bits) for limb in factors[:-1]]
        if (
            max(bits, weight_bits) > 15
            or max(np.abs(w).sum(axis=1).max() for w in factors) << bits > NARROW_PEAK
        ):
            continue
        limbs = [
            _limb(make, x, i * bits, magnitude, bits * (i < input_limbs - 1)) for i in range(input_limbs)
        ]
        return [
            (_product(make, limb, factor, rows), i * bits + j * weight_bits)
            for i, limb in enumerate(limbs)
            for j, factor in enumerate(factors)
        ]
    return []


def _limb(make: NodeMaker, x: Node, first: int, magnitude: int, bits: int = 0) -> Node:
    """So many `bits` of its code from bit `first`, or with none all the rest, and the sign."""
    fraction = x.format.fraction - first
    return make.cast(
        x, Format(not bits, (bits or (magnitude >> first).bit_length() + 1) - fraction, fraction)
    )


def _product(
    make: NodeMaker, x: Node, weights: np.ndarray, rows: int, drop: int = 0, accumulator: Format | None = None
) -> Node:
    bias = np.zeros((len(weights), rows, weights.shape[2]))
    dense = ops.Dense(weights, drop - x.format.fraction, bias, 0, accumulator)
    return make.part(dense, (x,), bias.size, _PARTIAL_SUM)
