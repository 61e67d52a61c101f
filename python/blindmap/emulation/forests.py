"""Decision trees, found again in a graph that computes every cut and every path of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blindmap.emulation.steps import NARROW_PEAK
from blindmap.graph import Graph, Node, ops
from blindmap.graph.format import SIGN_TEST
from blindmap.graph.ranges import Bounds

MAX_DEPTH = 200
LOW_BITS = 30
SPLIT = np.dtype(
    [
        *((name, np.int32) for name in ("feature", "edge", "low_edge", "left", "right")),
        ("is_leaf", np.int16, 2),
    ]
)
"""As in emulation/kernels.cpp."""


class Comparison(NamedTuple):
    """Whether an element's code is below `edge`, or is not."""

    source: str
    element: int
    edge: int
    below: bool


Way = tuple[Comparison, ...]
"""An element that is -1 where all of these hold, and 0 elsewhere."""


@dataclass(frozen=True)
class Forest:
    """One tree for each element of a dense layer, without its bias."""

    source: str
    splits: np.ndarray
    """Tree after tree, each with children before their parent."""
    counts: list[int]
    low_bits: int
    """Of an input that is compared in two parts. 0 if it fits one lane."""


def find_forests(graph: Graph, bounds: dict[str, Bounds]) -> dict[str, Forest]:
    """By the name of the dense layer that weights the leaves."""
    ways: dict[str, list[Way]] = {}
    forests = {}
    for node in graph.nodes:
        operands = [ways[name] for name in node.inputs if name in ways]
        if isinstance(node.op, ops.Dense):
            if (
                operands
                and bounds[node.name].peak <= NARROW_PEAK
                and (forest := _forest(node.op, operands[0], bounds))
            ):
                forests[node.name] = forest
        elif node.format.fraction == 0 and (found := _ways(graph, node, bounds, operands)):
            ways[node.name] = found
    return forests


def _ways(graph: Graph, node: Node, bounds: dict[str, Bounds], operands: list[list[Way]]) -> list[Way] | None:
    op = node.op
    if isinstance(op, ops.Add) and op.subtract and node.format == SIGN_TEST and not operands:
        return _comparisons(graph, graph[node.inputs[0]], graph[node.inputs[1]], bounds)
    if not bounds[node.name].lossless or len(operands) < len(node.inputs):
        return None
    match op, operands:
        case ops.Constant(), [] if op.fraction == 0 and (op.values == -1).all():
            return [()] * node.size
        case ops.Add(subtract=True), [a, b] if not any(a) and all(len(way) == 1 for way in b):
            return [(only._replace(below=not only.below),) for (only,) in b]
        case ops.Extreme(largest=True), [a, b]:
            return [
                first + tuple(c for c in second if c not in first) for first, second in zip(a, b, strict=True)
            ]
        case ops.Gather(index=index), [a]:
            return [a[i] for i in index.tolist()]
        case ops.Cast() | ops.Concat(), _:
            return [way for operand in operands for way in operand]
    return None


def _comparisons(graph: Graph, x: Node, edges: Node, bounds: dict[str, Bounds]) -> list[Way] | None:
    elements = np.arange(x.size)
    while isinstance(x.op, ops.Gather | ops.Cast) and bounds[x.name].lossless:
        elements, x = x.op.index[elements] if isinstance(x.op, ops.Gather) else elements, graph[x.inputs[0]]
    if not isinstance(edges.op, ops.Constant) or bounds[x.name].result.magnitude > NARROW_PEAK << LOW_BITS:
        return None
    codes, coarser = bounds[edges.name].result.low, edges.format.fraction - x.format.fraction
    codes = -(-codes >> coarser) if coarser > 0 else codes << -coarser
    reach = bounds[x.name].result.magnitude + 1
    return [
        (Comparison(x.name, i, edge, True),)
        for i, edge in zip(elements.tolist(), codes.clip(-reach, reach), strict=True)
    ]


def _past(leaves: list[tuple[Way, int]], taken: Comparison) -> list[tuple[Way, int]]:
    """The leaves that are still in reach. Rounding can make a later cut the same as this one."""
    other = taken._replace(below=not taken.below)
    return [(tuple(c for c in way if c != taken), value) for way, value in leaves if other not in way]


def _forest(op: ops.Dense, ways: list[Way], bounds: dict[str, Bounds]) -> Forest | None:
    sources = {comparison.source for way in ways for comparison in way}
    is_plain = op.bias.shape[1:] == (1, 1) and not op.bias.any() and op.bias_fraction <= op.weight_fraction
    if not is_plain or op.accumulator or len(sources) != 1 or max(map(len, ways)) > MAX_DEPTH:
        return None
    source, splits = sources.pop(), list[tuple]()
    low_bits = LOW_BITS if bounds[source].result.magnitude > NARROW_PEAK else 0

    def grow(leaves: list[tuple[Way, int]]) -> int | None:
        """A leaf's value, or None once the splits of a subtree are appended."""
        cut = next((way[0] for way, _ in leaves if way), None)
        if cut is None:
            return sum(value for _, value in leaves)
        if any(not way or way[0][:-1] != cut[:-1] for way, _ in leaves):
            raise LookupError
        sides = [grow(_past(leaves, cut._replace(below=below))) for below in (True, False)]
        edges, are_leaves = divmod(cut.edge, 1 << low_bits), [side is not None for side in sides]
        splits.append((cut.element, *edges, *(side or 0 for side in sides), are_leaves))
        return None

    counts, terms = [], op.weights.shape[1]
    for tree, weights in enumerate(op.weights[..., 0].tolist()):
        before, paths = len(splits), ways[tree * terms : (tree + 1) * terms]
        try:
            value = grow([(way, -weight) for way, weight in zip(paths, weights, strict=True) if weight])
        except LookupError:  # The paths do not share their first cut, so they are no tree.
            return None
        if value is not None:
            splits.append((0, 0, 0, value, value, [True, True]))
        counts.append(len(splits) - before)
    return Forest(source, np.array(splits, SPLIT), counts, low_bits)
