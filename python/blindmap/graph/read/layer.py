"""One hls4ml layer's types and constants, and the nodes that are made for it."""

from dataclasses import replace
from itertools import count
from math import prod
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import ops
from blindmap.graph.casting import cast_reals
from blindmap.graph.format import Format, Overflow, Rounding
from blindmap.graph.model import Node

# Rounding down and saturating to this leaves -1 for a negative value, and 0 for any other.
_SIGN = Format(True, 0, 0, Rounding.TRN, Overflow.SAT)


def layer_name(layer: Any) -> str:
    """The name that the user gave it."""
    return layer.get_attr("source_name", layer.name)


def is_xnor(precision: Any) -> bool:
    """One bit, which products read as -1 or +1."""
    return _is_a(precision, "XnorPrecisionType")


def _is_a(precision: Any, *kinds: str) -> bool:
    return any(kind.__name__ in kinds for kind in type(precision).__mro__)


def _holding(*formats: Format) -> Format:
    """Holds every value of each."""
    signed, integer, fraction = (max(bits) for bits in zip(*map(_bits, formats), strict=True))
    return Format(bool(signed), integer, fraction)


def _bits(of: Format) -> tuple[bool, int, int]:
    return of.signed, of.integer, of.fraction


class LayerReader:
    """Methods that give a node append it to `nodes`. Without `to`, their results are exact."""

    def __init__(self, source: Any, nodes: list[Node]) -> None:
        self.source = source
        self.name = layer_name(source)
        self.kind: str = type(source).__name__.removeprefix("Vitis").removeprefix("Vivado")
        self.strategy: str = source.get_attr("strategy", "latency").lower()
        self.streamed: bool = source.model.config.get_config_value("IOType") == "io_stream"
        self.shape = tuple(map(int, source.get_output_variable().shape))
        self._nodes, self._parts = nodes, count()

    def __getitem__(self, attribute: str) -> Any:
        return self.source.get_attr(attribute)

    def refuse(self, what: str) -> InputError:
        return InputError(f"Layer {self.name!r} {what}, which is not supported.")

    def format(self, attribute: str) -> Format:
        return self._format(self[attribute].precision)

    @property
    def result_format(self) -> Format:
        return self._format(self.source.get_output_variable().type.precision)

    def _format(self, precision: Any) -> Format:
        if is_xnor(precision):
            return Format(False, 1, 0)
        if not _is_a(precision, "IntegerPrecisionType", "FixedPrecisionType") or precision.saturation_bits:
            raise self.refuse(f"uses the type {precision}")
        return Format(
            precision.signed,
            precision.integer - precision.signed,
            precision.fractional,
            Rounding(precision.rounding_mode.name),
            Overflow(precision.saturation_mode.name),
        )

    def weights(self, name: str) -> tuple[np.ndarray, int]:
        """Codes and fraction bits of weights as the C++ holds them: printed as decimals, then cast."""
        variable = self.source.weights[name]
        if type(variable).__name__.endswith(("CompressedWeightVariable", "ExponentWeightVariable")):
            raise self.refuse(f"has compressed or exponent-coded {name} values")
        to = self._format(variable.type.precision)
        distinct, places = np.unique(variable.data, return_inverse=True)
        codes = self.codes([float(variable.precision_fmt.format(value)) for value in distinct], to)
        return codes[places].reshape(variable.data.shape), to.fraction

    def codes(self, values: Any, to: Format) -> np.ndarray:
        codes = cast_reals(np.asarray(values, np.float64), to)
        if np.abs(codes).max() >> 62:
            raise self.refuse("has constants wider than 62 bits")
        return codes.astype(np.int64)

    def result(self, op: ops.Op, *operands: Node, order: np.ndarray | None = None) -> Node:
        """The layer's own node. With `order`, its output is the operation's, gathered in that order."""
        to = self.result_format
        if order is not None and not _is_identity(order, order.size):
            op, operands = ops.Gather(order.ravel()), (self.part(op, operands, order.size, to),)
        return self.named(op, operands, to)

    def named(self, op: ops.Op, operands: tuple[Node, ...], to: Format) -> Node:
        self._nodes.append(Node(self.name, op, tuple(x.name for x in operands), self.shape, to))
        return self._nodes[-1]

    def part(self, op: ops.Op, operands: tuple[Node, ...], size: int, to: Format) -> Node:
        name = f"{self.name}#{next(self._parts)}"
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
        return self.part(ops.Concat(), self._aligned(a, b), a.size + b.size, _holding(a.format, b.format))

    def extreme(self, a: Node, b: Node, largest: bool = True) -> Node:
        return self.part(ops.Extreme(largest), self._aligned(a, b), a.size, _holding(a.format, b.format))

    def add(self, a: Node, b: Node, subtract: bool = False, to: Format | None = None) -> Node:
        both = _holding(a.format, b.format)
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
        return self.add(a, b, subtract=True, to=_SIGN)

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


def places(shape: Any, axes: Any = None) -> np.ndarray:
    """Each element's place in the flat tensor, with its axes in the order `axes`."""
    numbered = np.arange(prod(shape)).reshape(shape)
    return numbered if axes is None else numbered.transpose(axes)


def _is_identity(index: np.ndarray, size: int) -> bool:
    return np.array_equal(index.ravel(), np.arange(size))
