"""Builds an hls4ml layer list for either front end, and notes where it cannot equal the framework."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from math import prod
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import Format
from blindmap.hls.exactness import Approximation, Departure, is_fixed_point, rounded
from blindmap.hls.layer_list import LayerList, dense_entry
from blindmap.hls.quantizer import quantizer_entry

# A float that happens to be this short is as good as quantized.
SHORT_BITS = 12
# QKeras gives x + (q - x), which in float32 can miss q by this much.
STRAIGHT_THROUGH_ERROR = 2.0**-22
_MOVES = ("Reshape", "KeptReshape", "Transpose")


@dataclass(frozen=True, eq=False)
class Tensor:
    entry: dict[str, Any]
    shape: tuple[int, ...]
    format: Format | None = None
    """Known where the values are a quantizer's."""
    inexact: bool = False
    """Holds products with rounded floats, and must be narrowed before it is multiplied again."""


class Builder:
    def __init__(self, approximation: Approximation) -> None:
        self.approximation = approximation
        self.layer = ""
        self._entries: list[dict[str, Any]] = []
        self._inputs: list[dict[str, Any]] = []
        self._narrowed: dict[int, Tensor] = {}
        self._departures: list[tuple[Departure, Tensor | None, int]] = []

    @contextmanager
    def making(self, layer: str) -> Iterator[None]:
        """The last entry made here takes the layer's name, since it has the values that users know by it."""
        self.layer, first = layer, len(self._entries)
        yield
        if len(self._entries) > first:
            self._entries[-1]["name"] = layer

    def refuse(self, reason: str) -> InputError:
        return InputError(f"Layer {self.layer!r} {reason}.")

    def depart(self, reason: str, unless_read: Tensor | None = None, coarser_than: int = 0) -> None:
        """It does not count if only quantizers with fewer fraction bits than that read `unless_read`."""
        self._departures.append((Departure(self.layer, reason), unless_read, coarser_than))

    def require_rounded_scales(self, reason: str) -> None:
        if not self.approximation.scales:
            raise self.refuse(
                f"{reason}, so firmware cannot equal the framework. Use powers of two (QKeras: alpha=1 or "
                '"auto_po2"; Brevitas: a *FixedPoint quantizer), or give --approximate to round them and '
                "measure the drift"
            )

    def constants(self, values: Any, what: str, quantized: bool = False) -> tuple[np.ndarray, bool]:
        """Fixed-point values for these, and whether they had to be rounded."""
        values, bits = np.atleast_1d(np.asarray(values, np.float64)), self.approximation.precision.width
        if not np.isfinite(values).all():
            raise self.refuse(f"has {what} that are NaN or infinite. Its training diverged")
        if is_fixed_point(values) if quantized else is_fixed_point(values, SHORT_BITS):
            return values, False
        if quantized:
            short = rounded(values, SHORT_BITS)
            if np.allclose(short, values, STRAIGHT_THROUGH_ERROR, 0):
                self.depart(f"{what} that the framework's float32 leaves a last bit off their grid")
                return short, False
            self.require_rounded_scales(f"has {what} whose quantizer's scale is no power of two")
        self.depart(f"constants with no quantizer, or no fixed-point one, are rounded to {bits} bits")
        return rounded(values, bits - 1), True

    def add(
        self, entry: dict[str, Any], shape: Any, *inputs: Tensor, part: str = "", inexact: bool = False
    ) -> Tensor:
        named = {"name": f"{self.layer}:{part or entry['class_name'].lower()}", "options_of": self.layer}
        self._entries.append(entry | named | {"inputs": [x.entry for x in inputs]})
        return Tensor(self._entries[-1], tuple(shape), entry.get("format"), inexact)

    def input(self, shape: Any) -> Tensor:
        if not all(isinstance(length, int) and length > 0 for length in shape):
            raise self.refuse(f"takes events of the open shape {tuple(shape)}. Firmware needs a fixed one")
        port = self.add({"class_name": "InputLayer", "input_shape": list(shape)}, shape)
        self._inputs.append(port.entry)
        return port

    def quantize(self, x: Tensor, to: Format, relu: bool = False) -> Tensor:
        return self.add(quantizer_entry(to, relu), x.shape, x)

    def narrow(self, x: Tensor) -> Tensor:
        if x.inexact and id(x.entry) not in self._narrowed:
            narrowed = self._narrowed[id(x.entry)] = self.quantize(x, self.approximation.precision)
            narrowed.entry["name"] = f"{x.entry['name']}:rounded"
        return self._narrowed[id(x.entry)] if x.inexact else x

    def relu(self, x: Tensor) -> Tensor:
        return self.add({"class_name": "Activation", "activation": "relu"}, x.shape, x, inexact=x.inexact)

    def reshape(self, x: Tensor, shape: Any) -> Tensor:
        kind = "KeptReshape" if x.entry["class_name"] == "Transpose" else "Reshape"
        return replace(x, **_place(self.add({"class_name": kind, "target_shape": list(shape)}, shape, x)))

    def transpose(self, x: Tensor, axes: list[int]) -> Tensor:
        shape = [x.shape[axis] for axis in axes]
        moved = [axis for axis in axes if x.shape[axis] > 1]
        if moved == sorted(moved):
            return self.reshape(x, shape)
        return replace(x, **_place(self.add({"class_name": "Transpose", "perm": axes}, shape, x)))

    def dense(self, x: Tensor, weights: np.ndarray, bias: np.ndarray | None, inexact: bool = False) -> Tensor:
        shape = (*x.shape[:-1], weights.shape[1])
        return self.add(
            dense_entry(weights, bias, x.shape), shape, self.narrow(x), part="sum", inexact=inexact
        )

    def affine(self, x: Tensor, scale: Any = 1, shift: Any = 0) -> Tensor:
        """x * scale + shift, where both broadcast to its shape."""
        given = [np.broadcast_to(values, x.shape).reshape(-1, x.shape[-1]) for values in (scale, shift)]
        by_channel = all((values == values[0]).all() for values in given)
        scale, shift = (values[0] if by_channel else values.ravel() for values in given)
        (scale, scale_rounded), (shift, _) = (
            self.constants(scale, "factors"),
            self.constants(shift, "offsets"),
        )
        x = x if np.all(np.abs(scale) == 1) else self.narrow(x)
        entry = {"class_name": "ApplyAlpha", "scale_data": scale, "bias_data": shift}
        entry["n_filt"] = x.shape[-1] if by_channel else -1
        if by_channel or len(x.shape) == 1:
            return self.add(entry, x.shape, x, inexact=x.inexact or scale_rounded)
        flat = self.add(
            entry, [scale.size], self.reshape(x, [scale.size]), inexact=x.inexact or scale_rounded
        )
        return self.reshape(flat, x.shape)

    def merge(self, function: str, first: Tensor, *others: Tensor) -> Tensor:
        """`function` is add, subtract, multiply, maximum or minimum."""
        for other in others:
            short, long = sorted((_without_leading_ones(x.shape) for x in (first, other)), key=prod)
            if long[len(long) - len(short) :] != short or (short != long and function.endswith("imum")):
                raise self.refuse(f"broadcasts {first.shape} with {other.shape}, which is not supported")
            shape = np.broadcast_shapes(first.shape, other.shape)
            first = self.add(
                {"class_name": "Merge", "op": function}, shape, *map(self.narrow, (first, other))
            )
        return first

    def concatenate(self, axis: int, first: Tensor, *others: Tensor) -> Tensor:
        """hls4ml's bit-exact flow is right only about the last axis, so the others are flattened into it."""
        shape = list(first.shape)
        shape[axis] += sum(x.shape[axis] for x in others)
        rows = prod(shape[:axis])
        first, *rest = (self.reshape(self.narrow(x), (rows, prod(x.shape) // rows)) for x in (first, *others))
        for other in rest:
            entry = {"class_name": "Concatenate", "op": "Concatenate2d", "axis": -1}
            first = self.add(entry, (rows, first.shape[1] + other.shape[1]), first, other)
        return self.reshape(first, shape)

    def finish(self, outputs: list[Tensor]) -> LayerList:
        results = [self.narrow(x).entry for x in outputs]
        for port in self._inputs:
            port["format"] = self._port_format(port)
            if port["format"] is None:
                port["format"] = self.approximation.precision
                reason = f"an input with no quantizer of its own is read as {port['format']}"
                self._departures.insert(0, (Departure(port["name"], reason), None, 0))
        departures = [
            departure
            for departure, x, fraction in self._departures
            if x is None or any(x.entry is result for result in results) or not self._is_rounded(x, fraction)
        ]
        taken: set[str] = set()
        for entry in self._entries:
            names = (f"{entry['name']}:{n}" if n else entry["name"] for n in count())
            entry["name"] = next(name for name in names if name not in taken)
            taken.add(entry["name"])
        layers = [entry | {"inputs": _names(entry["inputs"])} for entry in self._entries]
        return LayerList(layers, _names(self._inputs), _names(results), tuple(dict.fromkeys(departures)))

    def _readers(self, source: dict[str, Any]) -> list[dict[str, Any]]:
        return [entry for entry in self._entries if any(source is read for read in entry["inputs"])]

    def _is_rounded(self, x: Tensor, fraction: int) -> bool:
        return all("format" in e and e["format"].fraction < fraction for e in self._readers(x.entry))

    def _port_format(self, entry: dict[str, Any]) -> Format | None:
        """The format of the quantizer that reads an input. With any other, the firmware would round twice."""
        while len(readers := self._readers(entry)) == 1:
            if (entry := readers[0])["class_name"] not in _MOVES:
                return entry.get("format")
        return None


def _place(x: Tensor) -> dict[str, Any]:
    return {"entry": x.entry, "shape": x.shape}


def _names(entries: list[dict[str, Any]]) -> list[str]:
    return [entry["name"] for entry in entries]


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return _without_leading_ones(shape[1:]) if shape[:1] == (1,) else shape
