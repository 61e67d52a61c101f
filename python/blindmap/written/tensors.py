"""The graph that grows as the C++ is followed: symbolic values become nodes, and nodes symbolic values."""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from itertools import count

import numpy as np

from blindmap.graph import Format, Graph, Node, ops
from blindmap.graph.ranges import analyse
from blindmap.graph.read.layer import NodeMaker
from blindmap.written.scalars import Element, NumberType, Scalar, bits_after_point, holding_all
from blindmap.written.source import UnreadableCpp


class GrowingGraph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._names: set[str] = set()

    def new_name(self, wanted: str) -> str:
        names = (wanted if copy == 1 else f"{wanted}_{copy}" for copy in count(1))
        self._names.add(name := next(name for name in names if name not in self._names))
        return name

    def add(
        self, name: str, op: ops.Op, operands: Sequence[Node], shape: tuple[int, ...], to: Format
    ) -> Node:
        self.nodes.append(Node(self.new_name(name), op, tuple(x.name for x in operands), shape, to))
        return self.nodes[-1]

    def graph(self, outputs: Sequence[Node]) -> Graph:
        return Graph(tuple(self.nodes), tuple(node.name for node in outputs))

    def scalars(self, node: Node, kind: NumberType) -> list[Scalar]:
        """With the bounds that range analysis proves, since generated code relies on the same ones."""
        low, high, fraction = analyse(self.graph(self.nodes[:1]))[node.name].result
        step = Fraction(2) ** -fraction
        return [
            Scalar.of(Element(low[i] * step, high[i] * step, node.format, place=(node, i)), kind)
            for i in range(node.size)
        ]

    def tensor(self, values: Sequence[Scalar], to: Format, name: str, own_node: bool = False) -> Node:
        """A node that holds these values. Unless `own_node`, it may be one that holds them already."""
        maker = NodeMaker(self.new_name(f"{name}#").replace("#", "."), self.nodes)
        batches: dict[tuple[str, Format | None], list[Element]] = {}
        for each in _unplaced(values):
            batches.setdefault((each.label, each.format if len(each.operands) == 1 else None), []).append(
                each
            )
        while batches := {key: left for key, batch in batches.items() if (left := _without_places(batch))}:
            # One node for all that a statement computes in a loop, unless some of it waits for the rest.
            ready = [([x for x in batch if _is_ready(x)], batch) for batch in batches.values()]
            self._place(max(ready, key=lambda pair: len(pair[0]) / len(pair[1]))[0], maker)
        op, operands = self._linear(values, maker)
        if isinstance(op, ops.Cast) and operands[0].format == to and not own_node:
            return operands[0]
        return self.add(name, op, operands, (len(values),), to)

    def _place(self, elements: list[Element], maker: NodeMaker) -> None:
        first, size = elements[0], len(elements)
        sides = [list(side) for side in zip(*(each.operands for each in elements), strict=True)]
        if len(sides) == 1:
            op, operands = self._linear(sides[0], maker)
            to = first.format
        else:
            a = self._exact(sides[0], maker)
            op, operands = ops.Dot(1), (a, a if sides[0] == sides[1] else self._exact(sides[1], maker))
            to = holding_all([Scalar.of(each, sides[0][0].type) for each in elements])
        if first.label:
            node = self.add(first.label, op, operands, (size,), to)
        else:
            node = maker.part(op, operands, size, to)
        for index, each in enumerate(elements):
            each.place = node, index

    def _exact(self, values: Sequence[Scalar], maker: NodeMaker) -> Node:
        return maker.part(*self._linear(values, maker), len(values), holding_all(values))

    def _linear(self, values: Sequence[Scalar], maker: NodeMaker) -> tuple[ops.Op, tuple[Node, ...]]:
        """The operation that gives the values from elements that have their places."""
        bias, bias_fraction = _codes([value.offset for value in values])
        places = {each: each.place for value in values for each in value.terms if each.place}
        if not places:
            return ops.Constant(bias, bias_fraction), ()
        sources = list(dict.fromkeys(node for node, _ in places.values()))
        starts = dict(zip(sources, np.cumsum([0, *(node.size for node in sources)]).tolist(), strict=False))
        x = reduce(maker.joined, sources)
        terms = [
            (starts[places[each][0]] + places[each][1], output, times)
            for output, value in enumerate(values)
            for each, times in value.terms.items()
        ]
        inputs, outputs, factors = map(list, zip(*terms, strict=True))
        codes, fraction = _codes(factors)
        if len(set(outputs)) < len(outputs):
            weights = np.zeros((1, x.size, len(values)), np.int64)
            np.add.at(weights[0], (inputs, outputs), codes)
            return ops.Dense(weights, fraction, bias.reshape(1, 1, -1), bias_fraction), (x,)
        index, scales = np.zeros((2, len(values)), np.int64)
        index[outputs], scales[outputs] = inputs, codes
        x = maker.gathered(x, index)
        if not fraction and (scales == 1).all() and not bias.any():
            return ops.Cast(), (x,)
        return ops.Dense(scales.reshape(-1, 1, 1), fraction, bias.reshape(-1, 1, 1), bias_fraction), (x,)


def _unplaced(values: Sequence[Scalar]) -> list[Element]:
    found = dict.fromkeys(each for value in values for each in value.terms if not each.place)
    waiting = list(found)
    for element in waiting:
        for each in (each for operand in element.operands for each in operand.terms):
            if not each.place and each not in found:
                found[each] = None
                waiting.append(each)
    return waiting


def _without_places(elements: list[Element]) -> list[Element]:
    return [each for each in elements if not each.place]


def _is_ready(element: Element) -> bool:
    return all(each.place for operand in element.operands for each in operand.terms)


def _codes(values: Sequence[Fraction]) -> tuple[np.ndarray, int]:
    fraction = max([0, *(bits_after_point(value) for value in values if value)])
    codes = [int(value * 2**fraction) for value in values]
    if max(map(abs, codes)) >> 62:
        raise UnreadableCpp("a constant needs more than 62 bits")
    return np.array(codes, np.int64), fraction
