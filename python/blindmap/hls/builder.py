"""Builds an hls4ml layer list for either front end, and notes where it cannot equal the framework."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from math import prod
from typing import Any

import numpy as np

from blindmap.errors import BlindmapError, InputError, brief
from blindmap.graph import Format
from blindmap.graph.read.layer import holding, places
from blindmap.graph.read.moves import ElementGroup
from blindmap.hls.exactness import (
    DEFAULT_PRECISION,
    MAX_WEIGHT_BITS,
    Approximation,
    Departure,
    is_fixed_point,
    rounded,
)
from blindmap.hls.layer_list import LayerList, dense_entry, rounds_to
from blindmap.hls.precision import EVERY_INPUT, ChosenPrecision, covering_format, derived_format
from blindmap.hls.quantizer import quantizer_entry
from blindmap.hls.values import Values, propagate, quantized_values, rounded_to
from blindmap.labels import find

# A float that happens to be this short is as good as quantized.
SHORT_BITS = 12
MAX_RTL_WEIGHT_BITS = 24
# QKeras gives x + (q - x), which in float32 can miss q by this much.
STRAIGHT_THROUGH_ERROR = 2.0**-22
MOVES = ("Reshape", "KeptReshape", "Transpose", "Concatenate", "ElementMap")
_ROLES = {"weights": "weight", "factors": "weight", "biases": "bias", "offsets": "bias"}
_FREE_INPUT = "an input with no quantizer of its own is rounded"


@dataclass(frozen=True, eq=False)
class Tensor:
    entry: dict[str, Any]
    shape: tuple[int, ...]
    values: Values
    format: Format | None = None
    """Known where the values are a quantizer's."""
    inexact: bool = False
    """Holds products with rounded floats, and must be narrowed before it is multiplied again."""


class Builder:
    def __init__(self, approximation: Approximation, free_inputs: Collection[str] = ()) -> None:
        """`free_inputs` are those that no quantizer bounds, as an earlier pass found."""
        self.approximation, self._free = approximation, free_inputs
        self.layer = ""
        self._entries: list[dict[str, Any]] = []
        self._inputs: list[dict[str, Any]] = []
        self._narrowed: dict[int, Tensor] = {}
        self._departures: list[tuple[Departure, Tensor | None, int]] = []
        self._chosen: list[dict[str, Any]] = []
        self._layers, self._columns, self._constant_bits = {EVERY_INPUT}, 0, 0
        self._honoured: set[tuple[str, str]] = set()
        self._unbounded = ""

    @contextmanager
    def making(self, layer: str) -> Iterator[None]:
        """The last entry made here takes the layer's name, since it has the values that users know by it."""
        self.layer, first = layer, len(self._entries)
        self._layers.add(layer)
        try:
            yield
        except BlindmapError:
            raise
        except Exception as error:  # A framework's layers have more settings than can be foreseen.
            raise self.refuse(f"cannot be converted as it is set up ({brief(error)})") from error
        if len(self._entries) > first:
            self._entries[-1]["name"] = layer

    def as_named(self, result: Tensor) -> Tensor:
        """The layer's result, in the precision that the user gave for it, if any."""
        if not (to := self.approximation.named.get(self.layer)):
            return result
        self.depart(f"the result is cast to {to}, as asked")
        self._chosen.append((result := self.quantize(result, to)).entry)
        return result

    def settle(
        self, keys: Sequence[Hashable], results: list[Tensor], operands: Sequence[Tensor]
    ) -> list[Tensor]:
        """A layer's results, which are `Network.tensors` at these keys. A check compares them here."""
        return results

    def evaluated(self, x: Tensor, function: Callable[[np.ndarray], np.ndarray]) -> Tensor | None:
        """A check applies a function as it is. Firmware cannot, and needs a table."""
        return None

    def refuse(self, reason: str) -> InputError:
        return InputError(f"Layer {self.layer!r} {reason}.")

    def needs_events(self, reason: str) -> None:
        """The layer is refused if no later pass has events."""
        self._unbounded = self._unbounded or str(self.refuse(reason))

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
        values, bits = np.atleast_1d(np.asarray(values, np.float64)), self.approximation.constant_bits
        if not np.isfinite(values).all():
            raise self.refuse(f"has {what} that are NaN or infinite. Its training diverged")
        if to := self.approximation.constants.get(role := (self.layer, _ROLES.get(what, ""))):
            self._honoured.add(role)
            self.depart(f"the {what} are cast to {to}, as asked")
            return rounded_to(values, to), False
        if is_fixed_point(values) if quantized else is_fixed_point(values, SHORT_BITS):
            return values, False
        if quantized:
            short = rounded(values, SHORT_BITS)
            if np.allclose(short, values, STRAIGHT_THROUGH_ERROR, 0):
                self.depart(f"{what} that the framework's float32 leaves a last bit off their grid")
                return short, False
            if is_fixed_point(np.frexp(values)[0].reshape(1, -1), SHORT_BITS):
                self.depart(f"{what} too small to count in the framework's float32 sums are 0")
                return rounded(values, MAX_WEIGHT_BITS + 3), False
            self.require_rounded_scales(f"has {what} whose quantizer's scale is no power of two")
        self.depart("constants with no quantizer, or no fixed-point one, are rounded")
        if not self.approximation.precision:
            # A few large ones, such as the factors of dead channels, must not round the others away.
            sizes = np.abs(values[values != 0])
            least = sizes.min() if what == "factors" else np.median(sizes)
            bits = max(bits, min(bits + int(np.log2(sizes.max() / least)), MAX_RTL_WEIGHT_BITS))
        self._constant_bits = max(self._constant_bits, bits)
        return rounded(values, bits - 1), True

    def add(
        self, entry: dict[str, Any], shape: Any, *inputs: Tensor, part: str = "", inexact: bool = False
    ) -> Tensor:
        named = {"name": f"{self.layer}:{part or entry['class_name'].lower()}", "options_of": self.layer}
        shape = tuple(map(int, shape))
        self._entries.append(entry | named | {"inputs": [x.entry for x in inputs], "event_shape": shape})
        values = propagate(entry, shape, [x.values for x in inputs]) if inputs else self._port_values(shape)
        return Tensor(self._entries[-1], shape, values, entry.get("format"), inexact)

    def input(self, shape: Any, dtype: Any) -> Tensor:
        if not all(isinstance(length, int) and length > 0 for length in shape):
            raise self.refuse(f"takes events of the open shape {tuple(shape)}. Firmware needs a fixed one")
        port = self.add({"class_name": "InputLayer", "input_shape": list(shape)}, shape)
        self._inputs.append(port.entry)
        if (kind := np.dtype(dtype).kind) in "biu":
            self.takes_whole(port, *((0, 1) if kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)))
        named = self.approximation.named
        to = named.get(self.layer) or named.get(EVERY_INPUT)
        if not to and self.layer not in self._free:
            return port
        self.depart(f"an input is read as {to}, as asked" if to else _FREE_INPUT)
        port.entry["format"] = to = to or derived_format(port.values, self.approximation, is_input=True)
        self._chosen.append(port.entry)
        return replace(port, values=quantized_values(port.values, to), format=to)

    def takes_whole(self, x: Tensor, low: int, high: int) -> None:
        """The framework takes only whole numbers in this range, at the inputs that `x` comes from."""
        reached = {id(x.entry)}
        for entry in reversed(self._entries):
            if id(entry) in reached:
                reached.update(map(id, entry["inputs"]))
                if not entry["inputs"]:
                    least, most = entry.get("whole", (low, high))
                    entry["whole"] = max(low, least), min(high, most)

    def _port_values(self, shape: tuple[int, ...]) -> Values:
        events, size = self.approximation.events, prod(shape)
        self._columns += size
        seen = np.zeros((0, size)) if events is None else events[:, self._columns - size : self._columns]
        return Values(np.stack([np.full(shape, -np.inf), np.full(shape, np.inf)]), seen.reshape(-1, *shape))

    def quantize(self, x: Tensor, to: Format, relu: bool = False) -> Tensor:
        return self.add(quantizer_entry(to, relu), x.shape, x)

    def quantize_each(self, x: Tensor, groups: Sequence[ElementGroup]) -> Tensor:
        """Each group of elements to its own format. Elements in no group become 0."""
        formats = [to for to, _, _ in groups if to]
        if len(formats) == 1 and len(groups[0][1]) == prod(x.shape):
            return self.quantize(x, formats[0])
        entry = {"class_name": "ElementMap", "groups": groups, "target_shape": list(x.shape)}
        return replace(self.add(entry, x.shape, x), format=holding(*formats) if formats else None)

    def narrow(self, x: Tensor) -> Tensor:
        if x.inexact and id(x.entry) not in self._narrowed:
            narrowed = self.quantize(x, derived_format(x.values, self.approximation))
            narrowed.entry["name"] = f"{x.entry['name']}:rounded"
            self._narrowed[id(x.entry)] = narrowed
            self._chosen.append(narrowed.entry)
            if not self._departures:
                self.depart("values that grow with each step are rounded")
        return self._narrowed[id(x.entry)] if x.inexact else x

    def gather(self, x: Tensor, index: np.ndarray) -> Tensor:
        """The flat `x` at each of `index`, which also gives the shape. -1 gives a zero."""
        if not index.size:
            raise self.refuse("gives an empty tensor")
        flat = index.ravel()
        if np.array_equal(flat, np.arange(prod(x.shape))):
            return x if index.shape == x.shape else self.reshape(x, index.shape)
        return self._copied(x, index)

    def _copied(self, x: Tensor, index: np.ndarray) -> Tensor:
        targets = np.flatnonzero(index >= 0)
        groups = [(None, targets, index.ravel()[targets])] if targets.size else []
        entry = {"class_name": "ElementMap", "groups": groups, "target_shape": list(index.shape)}
        return replace(x, **_place(self.add(entry, index.shape, x)))

    def broadcast(self, x: Tensor, shape: Any) -> Tensor:
        return self.gather(x, np.broadcast_to(places(x.shape), shape))

    def constant(self, values: np.ndarray, beside: Tensor) -> Tensor:
        """hls4ml has no layer without an input, so it takes none of `beside`'s elements."""
        zeros = replace(self.gather(beside, np.full(values.shape or 1, -1)), inexact=False)
        return self.affine(zeros, shift=values)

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
            shape, inexact = np.broadcast_shapes(first.shape, other.shape), first.inexact or other.inexact
            first, other = (self._for_merge(self.narrow(x), shape, function) for x in (first, other))
            entry = {"class_name": "Merge", "op": function}
            first = self.add(entry, shape, first, other, inexact=inexact and function == "multiply")
        return first

    def _for_merge(self, x: Tensor, shape: tuple[int, ...], function: str) -> Tensor:
        """hls4ml repeats a shorter operand, which is broadcasting along leading axes."""
        repeats = len(x.shape) < len(shape) and shape[-len(x.shape) :] == x.shape
        return x if repeats and not function.endswith("imum") else self.broadcast(x, shape)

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
        finals = [self.narrow(x) for x in outputs]
        results = [self._own_output(x, finals).entry for x in finals]
        self._require_all_used()
        free = []
        for port in (port for port in self._inputs if "format" not in port):
            formats = self._formats_reading(port, results)
            port["format"] = covering_format(formats) if formats else None
            if port["format"] is None:
                port["format"] = Format.parse(DEFAULT_PRECISION)
                free.append(port["name"])
        departures = [
            departure
            for departure, x, fraction in self._departures
            if x is None or any(x.entry is result for result in results) or not self._is_rounded(x, fraction)
        ]
        # hls4ml cannot order a layer that leads to no output.
        needed = {id(entry) for entry in (*results, *self._inputs)}
        for entry in reversed(self._entries):
            needed |= set(map(id, entry["inputs"] if id(entry) in needed else ()))
        self._entries = [entry for entry in self._entries if id(entry) in needed]
        taken: set[str] = set()
        for entry in self._entries:
            names = (f"{entry['name']}:{n}" if n else entry["name"] for n in count())
            entry["name"] = next(name for name in names if name not in taken)
            taken.add(entry["name"])
        layers = [entry | {"inputs": _names(entry["inputs"])} for entry in self._entries]
        chosen = {entry["name"]: entry["format"] for entry in self._chosen if id(entry) in needed}
        return LayerList(
            layers,
            _names(self._inputs),
            _names(results),
            tuple(dict.fromkeys(departures)),
            tuple(free),
            np.hstack([x.values.seen.reshape(-1, prod(x.shape)) for x in finals]),
            ChosenPrecision(chosen, self._constant_bits),
            self._unbounded,
        )

    def _own_output(self, x: Tensor, outputs: list[Tensor]) -> Tensor:
        """In hls4ml a port is an array of its own, which no layer reads, and a reshape is no array."""
        source, is_shared = x.entry, sum(x.entry is other.entry for other in outputs) > 1
        is_shared |= bool(self._readers(source))
        while source["class_name"].endswith("Reshape"):
            source = source["inputs"][0]
            is_shared |= len(outputs) > 1 or len(self._readers(source)) > 1
        if not is_shared and source["class_name"] != "InputLayer":
            return x
        copy = self._copied(x, places(x.shape))
        copy.entry["name"] = f"{x.entry['name']}:output"
        return copy

    def _require_all_used(self) -> None:
        approximation = self.approximation
        for name in approximation.named:
            if find(name, sorted(self._layers), "input or layer for a precision called") != name:
                raise InputError(
                    f"A precision names {name!r}, and the model spells it in another letter case."
                )
        for layer, role in approximation.constants.keys() - self._honoured:
            if (layer, "weight" if role == "bias" else "bias") not in approximation.constants:
                raise InputError(f"A {role} precision is given for {layer!r}, which has no such values.")

    def _readers(self, source: dict[str, Any]) -> list[dict[str, Any]]:
        return [entry for entry in self._entries if any(source is read for read in entry["inputs"])]

    def _is_rounded(self, x: Tensor, fraction: int) -> bool:
        formats = [rounds_to(entry) for entry in self._readers(x.entry)]
        return all(each and max(to.fraction for to in each) < fraction for each in formats)

    def _formats_reading(self, entry: dict[str, Any], results: list[dict[str, Any]]) -> list[Format] | None:
        """Of the quantizers that an entry's values reach by moves alone. None if anything else reads them."""
        found: list[Format] = []
        for reader in self._readers(entry):
            is_move = reader["class_name"] in MOVES and not rounds_to(reader)
            if reader.get("groups") == []:
                continue
            if (
                more := self._formats_reading(reader, results) if is_move else rounds_to(reader) or None
            ) is None:
                return None
            found += more
        return None if any(entry is result for result in results) else found


Reader = Callable[[Builder], list[Tensor]]
"""Reads a model's layers into a builder, and gives its outputs."""


def _place(x: Tensor) -> dict[str, Any]:
    return {"entry": x.entry, "shape": x.shape, "values": x.values}


def _names(entries: list[dict[str, Any]]) -> list[str]:
    return [entry["name"] for entry in entries]
