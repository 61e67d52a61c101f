"""Where C++ keeps its numbers: variables, arrays, streams and pairs, and their types."""

from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction
from math import prod
from typing import Any

import numpy as np

from blindmap.graph import Node
from blindmap.written.scalars import DOUBLE, NumberType, Scalar, convert
from blindmap.written.source import UnreadableCpp
from blindmap.written.tensors import GrowingGraph

MAX_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class ArrayType:
    element: Any
    shape: tuple[int, ...] | None
    """The factors in which its size is written, as in x[18*14]. None for a pointer."""


@dataclass(frozen=True)
class StreamType:
    beat: NumberType | ArrayType

    @property
    def element(self) -> NumberType:
        return self.beat if isinstance(self.beat, NumberType) else self.beat.element

    @property
    def beat_size(self) -> int:
        return 1 if isinstance(self.beat, NumberType) else prod(self.beat.shape or ())


@dataclass(frozen=True)
class PairType:
    first: Any
    second: Any


@dataclass(eq=False)
class Variable:
    type: NumberType
    name: str
    value: Scalar | None = None
    lasting: bool = False
    """Whether it outlives an event, as a global does."""

    def read(self) -> Scalar:
        if self.value is None:
            raise UnreadableCpp(f"{self.name} is read before this event has given it a value")
        return self.value


@dataclass(eq=False)
class Array:
    """It holds a whole `node` or `literals` until one element is asked for, which layers never do."""

    type: ArrayType
    name: str
    graph: GrowingGraph
    node: Node | None = None
    literals: np.ndarray | None = None
    lasting: bool = False
    _items: list[Any] | None = None

    @property
    def size(self) -> int:
        return len(self.items) if self.type.shape is None else prod(self.type.shape)

    @property
    def items(self) -> list[Any]:
        if self._items is None:
            kind, size = self.type.element, prod(self.type.shape or (0,))
            self._items = [allocate(kind, self.name, self.graph, self.lasting) for _ in range(size)]
            values = self.graph.scalars(self.node, kind) if self.node else []
            if self.literals is not None:
                values = [convert(Scalar(DOUBLE, Fraction(each)), kind) for each in self.literals.tolist()]
            for item, value in zip(self._items, values, strict=False):
                item.value = value
            self.node = self.literals = None
        return self._items

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index < len(self.items):
            raise UnreadableCpp(f"{self.name} has no element {index}")
        return self.items[index]

    def starting_at(self, index: int) -> "Array":
        return Array(ArrayType(self.type.element, None), self.name, self.graph, _items=self.items[index:])

    @property
    def is_blank(self) -> bool:
        if self._items is None:
            return self.node is None and self.literals is None
        return all(getattr(item, "value", None) is None for item in self._items)

    def tensor(self, name: str | None = None) -> Node:
        """Its values as a node. With `name`, a new node."""
        if self.node and not name:
            return self.node
        kind = fixed_point(self.type.element, self.name)
        return self.graph.tensor([x.read() for x in self.items], kind.format, name or self.name, bool(name))

    def fill(self, node: Node) -> None:
        if node.size != self.size:
            raise UnreadableCpp(f"{self.name} has {self.size} elements, and the layer gives {node.size}")
        if self._items is None:
            self.node, self.literals = node, None
            return
        for item, value in zip(self._items, self.graph.scalars(node, self.type.element), strict=True):
            item.value = value


@dataclass(eq=False)
class Stream:
    type: StreamType
    name: str
    graph: GrowingGraph
    node: Node | None = None
    _queue: deque[Scalar] = field(default_factory=deque)

    @property
    def queue(self) -> deque[Scalar]:
        if self.node:
            self._queue.extend(self.graph.scalars(self.node, self.type.element))
            self.node = None
        return self._queue

    @property
    def is_blank(self) -> bool:
        return not self.node and not self._queue

    def read(self) -> Variable | Array:
        if len(self.queue) < self.type.beat_size:
            raise UnreadableCpp(f"the stream {self.name} is read when it is empty")
        beat = allocate(self.type.beat, self.name, self.graph)
        for item in variables_of(beat):
            item.value = self.queue.popleft()
        return beat

    def tensor(self, name: str | None = None) -> Node:
        """Takes everything out."""
        if self.is_blank:
            raise UnreadableCpp(f"the stream {self.name} is read when it is empty")
        node, to = self.node, fixed_point(self.type.element, self.name).format
        if not node or name:
            node = self.graph.tensor(list(self.queue), to, name or self.name, bool(name))
        self.node, self._queue = None, deque()
        return node

    def fill(self, node: Node) -> None:
        if not self.is_blank or node.size % self.type.beat_size:
            raise UnreadableCpp(
                f"the layer's {node.size} values are not all that the stream {self.name} carries"
            )
        self.node = node


@dataclass(eq=False)
class StdPair:
    first: Any
    second: Any


def allocate(kind: Any, name: str, graph: GrowingGraph, lasting: bool = False) -> Any:
    match kind:
        case NumberType():
            return Variable(kind, name, lasting=lasting)
        case ArrayType(shape=shape) if shape is not None and prod(shape) <= MAX_ELEMENTS:
            return Array(kind, name, graph, lasting=lasting)
        case StreamType():
            return Stream(kind, name, graph)
        case PairType():
            return StdPair(allocate(kind.first, name, graph), allocate(kind.second, name, graph))
    raise UnreadableCpp(f"{name} is of a type that is not read")


def variables_of(stored: Any) -> list[Variable]:
    """In the order in which they lie in memory."""
    match stored:
        case Variable():
            return [stored]
        case Array():
            return [each for item in stored.items for each in variables_of(item)]
        case StdPair():
            return variables_of(stored.first) + variables_of(stored.second)
    raise UnreadableCpp("something other than numbers is copied")


def fixed_point(kind: Any, name: str) -> NumberType:
    if not isinstance(kind, NumberType) or kind.kind is DOUBLE.kind:
        raise UnreadableCpp(f"{name} is not of a fixed-point type")
    return kind
