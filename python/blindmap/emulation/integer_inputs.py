"""An equal graph for events that come as whole numbers of a known range.

Within that range the first casts, offsets and shifts merge into one product, one sum and one truncation.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blindmap.graph import Format, Graph, Node, Rounding, ops
from blindmap.graph.ranges import bounds_of, sum_fraction
from blindmap.graph.read.layer import NodeMaker
from blindmap.integer_rows import IntegerColumn

_NAME = ":integers"


class _Lines(NamedTuple):
    """Each element is slope * its column's integer + offset, with `fraction` fraction bits, cut to `kept`."""

    terms: np.ndarray
    """(3, elements): column, slope and offset, as Python's integers."""
    fraction: int
    kept: int

    def at(self, fraction: int) -> np.ndarray:
        return self.terms << np.array([[0], [1], [1]], object) * (fraction - self.fraction)

    @property
    def is_exact(self) -> bool:
        return self.kept == self.fraction


def on_integers(graph: Graph, grid: Sequence[IntegerColumn]) -> Graph:
    """Only scalings read its input, so the kernels never store that."""
    least, most, fractions = np.transpose(grid)
    port = Node(_NAME, ops.IntegerInput(least, most), (), (len(grid),), Format(True, 15, 0))
    finest = int(fractions.max())
    given = np.array([range(len(grid)), 1 << (finest - fractions), 0 * fractions]).astype(object)
    ports = {node.name: _Lines(given[:, span], finest, finest) for node, span in graph.input_columns}
    nodes, bounds, linear = [port], {_NAME: bounds_of(port, {})}, dict[str, _Lines]()
    for node in graph.nodes:
        lines = ports.get(node.name) or _through(node, [linear.get(name) for name in node.inputs])
        if lines and np.abs(lines.terms).max() >> 31:
            lines = None
        for each in _from_port(node, lines, port) if lines else [node]:
            bounds[each.name] = bounds_of(each, bounds)
            nodes.append(each)
        own, to = bounds[node.name], node.format
        if lines and not own.overflows and (own.lossless or to.rounding is Rounding.TRN):
            linear[node.name] = lines._replace(kept=min(lines.kept, to.fraction))
    return Graph(tuple(nodes), graph.output_names)


def _from_port(node: Node, lines: _Lines, port: Node) -> list[Node]:
    nodes: list[Node] = []
    make = NodeMaker(f"{node.name}{_NAME}", nodes)
    columns, slopes, offsets = lines.terms.astype(np.int64)[..., None, None]
    line, source = (
        ops.Dense(slopes, lines.fraction, offsets, lines.fraction),
        make.gathered(port, columns.ravel()),
    )
    cut = make.part(line, (source,), node.size, Format(True, 48 - lines.fraction, lines.kept))
    return [*nodes, replace(node, op=ops.Cast(), inputs=(cut.name,))]


def _through(node: Node, operands: list[_Lines | None]) -> _Lines | None:
    """Its result, before its format rounds and limits that. None unless that too is a set of lines."""
    match node.op, operands:
        case ops.Cast(), [_Lines() as x]:
            return x
        case ops.Gather(index=index), [_Lines() as x]:
            return x._replace(terms=x.terms[:, index])
        case ops.Concat(), [_Lines() as a, _Lines() as b]:
            fraction, kept = max(a.fraction, b.fraction), max(a.kept, b.kept)
            if all(x.is_exact or x.kept == kept for x in (a, b)):
                return _Lines(np.hstack([a.at(fraction), b.at(fraction)]), fraction, kept)
        case ops.Dense(accumulator=None) as op, [_Lines() as x] if (
            op.weights.shape[1:] == (1, 1) and x.is_exact
        ):
            fraction = sum_fraction(op, [x.fraction])
            columns, slopes, offsets = x.at(fraction - op.weight_fraction)
            weights = op.weights.astype(object).repeat(op.bias.shape[1])
            bias = op.bias.astype(object).ravel() << (fraction - op.bias_fraction)
            return _Lines(np.array([columns, slopes * weights, offsets * weights + bias]), fraction, fraction)
    return None
