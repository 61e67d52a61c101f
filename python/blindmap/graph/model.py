"""The graph itself: an immutable list of nodes in evaluation order."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import ops
from blindmap.graph.format import Format

# Ports are exchanged as float64, which holds no more.
MAX_PORT_WIDTH = 53


@dataclass(frozen=True, eq=False)
class Node:
    """One exact operation, then a cast to a format."""

    name: str
    """The layer's, as the user gave it."""
    op: ops.Op
    """What it computes."""
    inputs: tuple[str, ...]
    """The names of its operands."""
    shape: tuple[int, ...]
    """Of its result, for one event."""
    format: Format
    """Of its result."""

    @property
    def size(self) -> int:
        """Numbers in its result."""
        return prod(self.shape)


@dataclass(frozen=True, eq=False)
class Graph:
    """One event is a row: the flattened inputs side by side, in node order. So is its result."""

    nodes: tuple[Node, ...]
    """In the order of evaluation."""
    output_names: tuple[str, ...]
    """The nodes that make up a result."""

    def __post_init__(self) -> None:
        seen: dict[str, Node] = {}
        for node in self.nodes:
            if node.name in seen or not all(name in seen for name in node.inputs):
                raise InputError(f"Layer {node.name!r} is defined twice, or before one of its inputs.")
            if not _sizes_agree(node, [seen[name].size for name in node.inputs]):
                raise InputError(f"The sizes of layer {node.name!r} and of its inputs do not agree.")
            seen[node.name] = node
        if not self.inputs or not self.output_names or not set(self.output_names) <= set(seen):
            raise InputError("A graph needs an input, and outputs that are among its layers.")
        for port in (*self.inputs, *self.outputs):
            if port.format.width > MAX_PORT_WIDTH:
                raise InputError(
                    f"Layer {port.name!r} is {port.format.width} bits wide, and an input or output may have "
                    f"at most {MAX_PORT_WIDTH}. Put a quantizer there."
                )

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def inputs(self) -> tuple[Node, ...]:
        """The nodes that events enter by."""
        return tuple(node for node in self.nodes if isinstance(node.op, ops.Input))

    @cached_property
    def outputs(self) -> tuple[Node, ...]:
        """The nodes that `output_names` names."""
        return tuple(self[name] for name in self.output_names)

    @cached_property
    def readers(self) -> Counter[str]:
        """How many nodes read each node. Being an output counts as one."""
        return Counter([*(name for node in self.nodes for name in set(node.inputs)), *self.output_names])

    @cached_property
    def input_columns(self) -> list[tuple[Node, slice]]:
        """Each input, with its place in an event's row."""
        return _columns(self.inputs)

    @cached_property
    def output_columns(self) -> list[tuple[Node, slice]]:
        """Each output, with its place in a result's row."""
        return _columns(self.outputs)

    @property
    def input_size(self) -> int:
        """Numbers in an event."""
        return sum(node.size for node in self.inputs)

    @property
    def output_size(self) -> int:
        """Numbers in a result."""
        return sum(node.size for node in self.outputs)

    @property
    def products(self) -> int:
        """An event's multiplications by a weight."""
        return sum(n.size * n.op.weights.shape[1] for n in self.nodes if isinstance(n.op, ops.Dense))

    @property
    def input_steps(self) -> np.ndarray:
        """(input_size,): the real value of one code of each input."""
        return _steps(self.inputs)

    @property
    def output_steps(self) -> np.ndarray:
        """(output_size,): the real value of one code of each output."""
        return _steps(self.outputs)

    def decode(self, output_codes: np.ndarray) -> np.ndarray:
        """(events, output_size) codes -> real numbers."""
        return output_codes * self.output_steps


def _steps(ports: tuple[Node, ...]) -> np.ndarray:
    return np.concatenate([np.full(port.size, port.format.step) for port in ports])


def _columns(ports: tuple[Node, ...]) -> list[tuple[Node, slice]]:
    """Where each input or output lies in an event's row."""
    ends = np.cumsum([port.size for port in ports]).tolist()
    return [(port, slice(end - port.size, end)) for port, end in zip(ports, ends, strict=True)]


def _sizes_agree(node: Node, sizes: list[int]) -> bool:
    match node.op:
        case ops.Input():
            return not sizes
        case ops.Constant(values=values):
            return not sizes and values.shape == (node.size,)
        case ops.Concat():
            return len(sizes) == 2 and sum(sizes) == node.size
        case ops.Add() | ops.Extreme():
            return sizes == [node.size] * 2
        case ops.Dot(length=length):
            return sizes == [node.size * length] * 2
        case ops.Gather(index=index):
            inside = len(sizes) == 1 and bool(np.all((index >= 0) & (index < sizes[0])))
            return inside and index.shape == (node.size,)
        case ops.Dense(weights=weights, bias=bias):
            groups, n_in, n_out = weights.shape
            rows = node.size // (groups * n_out)
            return bias.shape == (groups, rows, n_out) and sizes == [groups * rows * n_in]
        case _:
            return sizes == [node.size]
