"""An equal graph for events that come as whole numbers of a known range.

Within that range the first casts, offsets and shifts merge into one product, one sum and one truncation.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blindmap.graph import Format, Graph, Node, Rounding, ops
from blindmap.graph.ranges import Span, bounds_of, sum_fraction
from blindmap.graph.read.layer import NodeMaker
from blindmap.integer_rows import IntegerColumn

_NAME = ":integers"
# With fewer inputs that fit a byte, joining the two sums costs what they save.
_FEWEST_BYTES = 16


class _Lines(NamedTuple):
    """Each element is slope * its column's integer + offset, with `fraction` fraction bits, cut to `kept`."""

    terms: np.ndarray
    """(3, elements): column, slope and offset, as Python's integers. The column is -1 if it is no line."""
    fraction: int
    kept: int

    def at(self, fraction: int) -> np.ndarray:
        return self.terms << np.array([[0], [1], [1]], object) * (fraction - self.fraction)

    @property
    def are_lines(self) -> np.ndarray:
        return self.terms[0] >= 0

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
        made = [node]
        if lines and lines.are_lines.all():
            made = []
            cut = _from_port(NodeMaker(f"{node.name}{_NAME}", made), lines, port)
            made.append(replace(node, op=ops.Cast(), inputs=(cut.name,)))
        elif isinstance(node.op, ops.Dense) and (read := linear.get(x := node.inputs[0])):
            made = _with_bytes_apart(node, graph[x], read, bounds[x].result, port) or made
        for each in made:
            bounds[each.name] = bounds_of(each, bounds)
        nodes += made
        to = node.format
        if lines and (lines.kept <= to.fraction or to.rounding is Rounding.TRN):
            (low, high, _), terms = bounds[node.name].raw.rounded(to), lines.terms.copy()
            terms[0, (low < to.min_code) | (high > to.max_code)] = -1
            linear[node.name] = _Lines(terms, lines.fraction, min(lines.kept, to.fraction))
    return Graph(tuple(nodes), graph.output_names)


def _exact(fraction: int) -> Format:
    return Format(True, 62 - fraction, fraction)


def _from_port(make: NodeMaker, lines: _Lines, port: Node) -> Node:
    columns, slopes, offsets = lines.terms.astype(np.int64)[..., None, None]
    line, source = (
        ops.Dense(slopes, lines.fraction, offsets, lines.fraction),
        make.gathered(port, columns.ravel()),
    )
    return make.part(line, (source,), len(columns), _exact(lines.kept))


def _with_bytes_apart(node: Node, x: Node, lines: _Lines, given: Span, port: Node) -> list[Node]:
    """Angles take at most 256 values, whatever their format. Bytes are multiplied twice as fast."""
    op = node.op
    assert isinstance(op, ops.Dense)
    if op.accumulator or op.bias.shape[:2] != (1, 1) or np.abs(op.weights).max() > 127:
        return []
    low, high = (bound >> given.fraction - lines.kept for bound in (given.low, given.high))
    is_byte = lines.are_lines & (high - low < 256) & (abs(low) < 1 << 15) & op.weights[0].any(axis=1)
    if is_byte.sum() < _FEWEST_BYTES or given.magnitude > 1 << 31 or is_byte.all():
        return []
    nodes, terms = list[Node](), lines.terms[:, is_byte]
    terms[2] -= low[is_byte] << lines.fraction - lines.kept
    make, fraction = NodeMaker(f"{node.name}{_NAME}", nodes), lines.kept + op.weight_fraction
    weights, from_zero = op.weights[:, is_byte], _from_port(make, lines._replace(terms=terms), port)
    narrow = ops.Dense(weights, op.weight_fraction, (low[is_byte] @ weights)[None], fraction)
    rest, others = replace(op, weights=op.weights[:, ~is_byte]), make.gathered(x, np.flatnonzero(~is_byte))
    sums = (
        make.part(rest, (others,), node.size, _exact(sum_fraction(op, [given.fraction]))),
        make.part(narrow, (from_zero,), node.size, _exact(fraction)),
    )
    return [*nodes, replace(node, op=ops.Add(), inputs=tuple(each.name for each in sums))]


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
