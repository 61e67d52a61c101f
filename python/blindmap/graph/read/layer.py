"""The nodes that are made for one layer, whether it comes from a ModelGraph or from written C++."""

from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import count
from math import prod
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import ops
from blindmap.graph.casting import cast_reals
from blindmap.graph.format import SIGN_TEST, Format, Overflow
from blindmap.graph.model import Node


def holding(*formats: Format) -> Format:
    """Holds every value of each."""
    signed, integer, fraction = (max(bits) for bits in zip(*map(_bits, formats), strict=True))
    return Format(bool(signed), integer, fraction)


def _bits(of: Format) -> tuple[bool, int, int]:
    return of.signed, of.integer, of.fraction


class NodeMaker:
    """Methods that give a node append it to `nodes`. Without `to`, their results are exact."""

    def __init__(self, name: str, nodes: list[Node]) -> None:
        self.name = name
        self._nodes, self._parts = nodes, count()

    def refuse(self, what: str) -> InputError:
        return InputError(f"Layer {self.name!r} {what}, which is not supported.")

    def codes(self, values: Any, to: Format) -> np.ndarray:
        codes = cast_reals(np.asarray(values, np.float64), to)
        if np.abs(codes).max() >> 62:
            raise self.refuse("has constants wider than 62 bits")
        return codes.astype(np.int64)

    def part(self, op: ops.Op, operands: tuple[Node, ...], size: int, to: Format, role: str = "") -> Node:
        name = f"{self.name}#{role or next(self._parts)}"
        self._nodes.append(Node(name, op, tuple(x.name for x in operands), (size,), to))
        return self._nodes[-1]

    def cast(self, x: Node, to: Format) -> Node:
        return self.part(ops.Cast(), (x,), x.size, to)

    def constant(self, codes: Any, fraction: int, size: int) -> Node:
        """`codes` repeat to fill `size`."""
        bits = max(int(np.abs(codes).max()).bit_length(), 1)
        op = ops.Constant(np.resize(codes, size), fraction)
        return self.part(op, (), size, Format(bool(np.min(codes) < 0), bits - fraction, fraction))

    def gathered(self, x: Node, index: np.ndarray, padding: int = 0) -> Node:
        """Where `index` is -1, the code `padding`."""
        if (index < 0).any():
            x = self.joined(x, self.constant(padding, x.format.fraction, 1))
            index = index % x.size
        if _is_identity(index, x.size):
            return x
        return self.part(ops.Gather(index.ravel()), (x,), index.size, x.format)

    def joined(self, a: Node, b: Node) -> Node:
        return self.part(ops.Concat(), self._aligned(a, b), a.size + b.size, holding(a.format, b.format))

    def extreme(self, a: Node, b: Node, largest: bool = True) -> Node:
        return self.part(ops.Extreme(largest), self._aligned(a, b), a.size, holding(a.format, b.format))

    def add(self, a: Node, b: Node, subtract: bool = False, to: Format | None = None) -> Node:
        both = holding(a.format, b.format)
        exact = Format(both.signed or subtract, both.integer + 1, both.fraction)
        return self.part(ops.Add(subtract), (a, b), a.size, to or exact)

    def multiply(self, a: Node, b: Node, to: Format | None = None) -> Node:
        exact = Format(True, a.format.integer + b.format.integer + 1, a.format.fraction + b.format.fraction)
        return self.part(ops.Dot(1), (a, b), a.size, to or exact)

    def scaled(self, x: Node, codes: Any, fraction: int = 0, to: Format | None = None) -> Node:
        """Times constants, which repeat along `x`."""
        integer = x.format.integer + int(np.abs(codes).max()).bit_length() - fraction + 1
        op = ops.Dense(np.resize(codes, (x.size, 1, 1)), fraction, np.zeros((x.size, 1, 1)), fraction)
        return self.part(op, (x,), x.size, to or Format(True, integer, x.format.fraction + fraction))

    def shifted(self, x: Node, codes: Any, fraction: int = 0) -> Node:
        return self.add(x, self.constant(codes, fraction, x.size))

    def below(self, a: Node, b: Node) -> Node:
        """-1 where a < b, and 0 elsewhere."""
        return self.add(a, b, subtract=True, to=SIGN_TEST)

    def table(self, index: Node, values: np.ndarray, of: Format) -> Node:
        """`values` are reals, for each code of `index` from its least, and are cast to `of`."""
        op = ops.LookupTable(self.codes(values, of), of.fraction, index.format.min_code)
        return self.part(op, (index,), index.size, replace(of, overflow=Overflow.WRAP))

    def tree(self, x: Node, columns: np.ndarray, accumulator: Format | None = None) -> Node:
        """Each row's greatest element, or with an accumulator its sum, in the order of `nnet::reduce`."""
        length = columns.shape[1]
        if length == 1:
            return self.gathered(x, columns)
        halves = np.hsplit(columns, [1 << ((length - 1).bit_length() - 1)])
        a, b = (self.tree(x, half, accumulator) for half in halves)
        return self.add(a, b, to=accumulator) if accumulator else self.extreme(a, b)

    def _aligned(self, a: Node, b: Node) -> tuple[Node, ...]:
        finest = max(a.format.fraction, b.format.fraction)
        return tuple(
            x if x.format.fraction == finest else self.cast(x, Format(*_bits(x.format)[:2], finest))
            for x in (a, b)
        )


class LayerReader(NodeMaker, ABC):
    """What the readers ask of a layer. Kinds and attributes have the names that hls4ml gives them."""

    kind: str
    strategy: str
    streamed: bool
    shape: tuple[int, ...]
    """Of the layer's output."""

    @abstractmethod
    def __getitem__(self, attribute: str) -> Any:
        """None if the layer has no such attribute."""

    @abstractmethod
    def format(self, attribute: str) -> Format: ...

    @property
    @abstractmethod
    def result_format(self) -> Format: ...

    @abstractmethod
    def weights(self, name: str) -> tuple[np.ndarray, int]:
        """Codes and fraction bits, as the C++ holds them."""

    @abstractmethod
    def is_binary(self, what: str) -> bool:
        """Whether "input", "result" or the named weights are single bits that stand for -1 and +1."""

    def result(self, op: ops.Op, *operands: Node, order: np.ndarray | None = None) -> Node:
        """The layer's own node. With `order`, its output is the operation's, gathered in that order."""
        to = self.result_format
        if order is not None and not _is_identity(order, order.size):
            op, operands = ops.Gather(order.ravel()), (self.part(op, operands, order.size, to),)
        return self.named(op, operands, to)

    def named(self, op: ops.Op, operands: tuple[Node, ...], to: Format) -> Node:
        self._nodes.append(Node(self.name, op, tuple(x.name for x in operands), self.shape, to))
        return self._nodes[-1]


def places(shape: Any, axes: Any = None) -> np.ndarray:
    """Each element's place in the flat tensor, with its axes in the order `axes`."""
    numbered = np.arange(prod(shape)).reshape(shape)
    return numbered if axes is None else numbered.transpose(axes)


def _is_identity(index: np.ndarray, size: int) -> bool:
    return np.array_equal(index.ravel(), np.arange(size))
