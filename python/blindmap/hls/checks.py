"""Compare a conversion with the user's own model: first as it was read, then as hls4ml compiled it."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.hls.builder import MOVES, Builder, Tensor
from blindmap.hls.exactness import Approximation
from blindmap.hls.layer_list import LayerList, rounds_to
from blindmap.hls.precision import derived_format
from blindmap.hls.values import Values, propagate

# The framework's float32 leaves so much of a layer's outputs, and of its inputs, which may cancel.
OF_OUTPUTS, OF_INPUTS = 2e-4, 2.0**-18
# It also tips a few values over a step, or across a steep function: of a bare quantizer, and of a layer that
# computes before one.
TIPPED_ALONE, TIPPED_AFTER_SUMS = 0.002, 0.02
_MISREAD = "It has a setting or a behaviour that blindmap does not follow. Build it from other layers."
_MISCOMPILED = "hls4ml builds it wrongly. Give it narrower types, or build it from other layers."


class UnroundedReading(Builder):
    """A model as a reader understands it, in float64, with no departure.

    Each layer is compared with the framework's, and the next starts from the framework's values. So the
    first wrong layer is named, and neither a low precision nor an earlier tipped quantizer can hide it.
    """

    def __init__(self, rows: np.ndarray, theirs: Mapping[Hashable, np.ndarray]) -> None:
        super().__init__(Approximation(scales=True, events=rows.astype(np.float64)))
        self._theirs, self._is_finite = theirs, np.ones(len(rows), bool)
        self._settled, self._has_table = 0, False
        self.unfollowed: list[str] = []
        """The layers that someone else's handler converted, whose values are not known."""

    def constants(self, values: Any, what: str, quantized: bool = False) -> tuple[np.ndarray, bool]:
        return np.atleast_1d(np.asarray(values, np.float64)), False

    def narrow(self, x: Tensor) -> Tensor:
        if not x.inexact:
            return x
        return replace(x, inexact=False, format=derived_format(x.values, self.approximation))

    def takes_whole(self, x: Tensor, low: int, high: int) -> None:
        if (odd := x.values.seen[(x.values.seen <= low - 1) | (x.values.seen >= high + 1)]).size:
            raise self.refuse(f"is given {odd[0]:g}, and takes {low} to {high}. Give it events in that range")

    def evaluated(self, x: Tensor, function: Callable[[np.ndarray], np.ndarray]) -> Tensor:
        self._has_table = True
        with np.errstate(all="ignore"):
            return _holding(
                replace(x, format=None), np.nan_to_num(function(x.values.seen), posinf=0, neginf=0)
            )

    def settle(
        self, keys: Sequence[Hashable], results: list[Tensor], operands: Sequence[Tensor]
    ) -> list[Tensor]:
        entries, self._settled = self._entries[self._settled :], len(self._entries)
        computes = any(
            not rounds_to(each) and each["class_name"] not in (*MOVES, "InputLayer") for each in entries
        )
        rounds, has_table, self._has_table = any(map(rounds_to, entries)), self._has_table, False
        tipped = TIPPED_AFTER_SUMS if has_table or (rounds and computes) else TIPPED_ALONE * rounds
        noise = OF_INPUTS * np.max([_sizes(x.values.seen) for x in operands], axis=0)
        return [
            self._compared(y, self._theirs[key], noise, tipped) if key in self._theirs else y
            for key, y in zip(keys, results, strict=True)
        ]

    def _compared(self, y: Tensor, theirs: np.ndarray, noise: np.ndarray, tipped: float) -> Tensor:
        if theirs.shape[1] != prod(y.shape):
            raise self.refuse(
                f"would give {prod(y.shape):,} values, and the model's gives {theirs.shape[1]:,}"
            )
        self._is_finite &= np.isfinite(theirs).all(axis=1)
        theirs, ours = np.where(self._is_finite[:, None], theirs, 0.0), y.values.seen.reshape(theirs.shape)
        if np.isnan(ours[self._is_finite]).any():
            self.unfollowed.append(self.layer)
        elif self._is_finite.any():
            sizes = _sizes(theirs)
            allowed = OF_OUTPUTS * np.maximum(sizes, np.median(sizes[self._is_finite])) + noise
            kept = self._is_finite
            require_close(self.layer, ours[kept], theirs[kept], allowed[kept], tipped)
        return _holding(y, theirs)


def require_compiled(
    layers: LayerList, rows: np.ndarray, held: Mapping[str, np.ndarray], cast: Collection[str]
) -> None:
    """`held` has the values of the graph that hls4ml made of `layers`. The sums of those `cast` depart."""
    values: dict[str, np.ndarray] = {}
    for entry in layers.layers:
        name, shape = entry["name"], entry["event_shape"]
        if name in layers.inputs:
            seen = held[name].reshape(-1, *shape)
        else:
            given = [values[each] for each in entry["inputs"]]
            operands = [Values(np.zeros((2, *each.shape[1:])), each) for each in given]
            seen = propagate(entry, shape, operands).seen
        is_modelled = entry["class_name"] != "Softmax" and entry["options_of"] not in cast
        if name in held and not (is_modelled and np.isfinite(seen).all()):
            seen = held[name].reshape(seen.shape)
        values[name] = seen

    def compare(name: str) -> None:
        expected = values[name].reshape(len(rows), -1)
        if name in held and held[name].shape == expected.shape:
            # float64 holds 53 bits of a wider sum.
            allowed = 2.0**-30 * np.abs(expected).max()
            require_close(name, held[name], expected, allowed, TIPPED_ALONE, _MISCOMPILED)

    # hls4ml joins some layers, so those inside are compared only to name a fault that reaches an output.
    try:
        for name in layers.outputs:
            compare(name)
    except InputError:
        for name in values:
            compare(name)
        raise


def require_close(
    layer: str,
    ours: np.ndarray,
    theirs: np.ndarray,
    allowed: Any,
    tipped: float,
    cause: str = _MISREAD,
) -> None:
    """`allowed` is the difference for each event, and `tipped` the share of values that may pass it."""
    excess = np.abs(ours - theirs) - np.reshape(allowed, (-1, 1))
    if np.mean(excess > 0) > tipped:
        raise InputError(
            f"Layer {layer!r} does not convert to its own function: for one event it would give "
            f"{ours.flat[excess.argmax()]:.7g}, and should give {theirs.flat[excess.argmax()]:.7g}. {cause}"
        )


def _sizes(values: np.ndarray) -> np.ndarray:
    return np.abs(values).reshape(len(values), -1).max(axis=1)


def _holding(x: Tensor, values: np.ndarray) -> Tensor:
    seen = np.asarray(values, np.float64).reshape(-1, *x.shape)
    return replace(x, values=Values(np.stack([seen.min(axis=0), seen.max(axis=0)]), seen))
