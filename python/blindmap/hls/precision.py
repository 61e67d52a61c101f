"""Formats for values that no quantizer bounds: as the user gave them, or derived.

Integer bits come from range analysis, or from the user's events with a margin, whichever is fewer. Fraction
bits are the fewest that keep the outputs inside the error budget, on typical events and on the tail.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import Format, Overflow, Rounding
from blindmap.graph.format import fraction_bits
from blindmap.graph.model import MAX_PORT_WIDTH
from blindmap.hls.event_sample import FAR_OUT, Errors, Yardstick
from blindmap.hls.exactness import DEFAULT_PRECISION, Approximation
from blindmap.hls.values import Values

Precisions = str | Iterable[str] | Mapping[str, str] | None
EVERY_INPUT = "input"
AS_GIVEN = "as given"
INPUT_MARGIN, LAYER_MARGIN = 2, 4
MAX_DERIVED_WIDTH, COUNT_BITS = 48, 24
# Fewer events could be whole numbers by chance.
FEWEST_COUNTED = 32
# Significant bits to try. The last few pass what RTL takes, so they serve only where the others are far out.
USUAL_BITS, WIDE_BITS = (8, 10, 12, 14, 16, 18, 20), (24, 30, 36)
_NEAREST = Rounding.RND_CONV, Overflow.SAT
Built = TypeVar("Built")


@dataclass(frozen=True)
class ChosenPrecision:
    """The formats that conversion chose or was given, where the model has no quantizer."""

    formats: Mapping[str, Format] = field(default_factory=dict)
    """By the name of the input or layer."""
    constant_bits: int = 0
    """Of weights that have no quantizer."""
    basis: str = ""
    """Where they come from, in words."""
    error: float | None = None
    """On the events: what 95% of the outputs stay within, as a share of each output's standard deviation."""
    tail_error: float | None = None
    """The same for the highest-scoring events, whose scores must also be told apart."""

    def __str__(self) -> str:
        shown = [f"{name} {str(to).partition(',AP')[0]}>" for name, to in list(self.formats.items())[:12]]
        if len(self.formats) > 12:
            shown.append(f"{len(self.formats) - 12:,} more")
        if self.constant_bits:
            shown.append(f"unquantized weights up to {self.constant_bits} bits")
        error = "" if self.error is None else f" 95% of outputs are within {self.error:.2g} of their spread."
        if self.tail_error is not None:
            error = f"{error[:-1]}, and of the highest-scoring events within {self.tail_error:.2g}."
        return f"Precision {self.basis}: {', '.join(shown)}.{error}"


def parse_precisions(given: Precisions) -> tuple[Format | None, dict[str, Format]]:
    """`TYPE` for every such value, and `NAME=TYPE` for an input or a layer. Several may be joined by `;`."""
    if isinstance(given, Mapping):
        return None, {name: Format.parse(text) for name, text in given.items()}
    texts = [given] if isinstance(given, str) else given or ()
    parts = [part.rpartition("=") for text in texts for part in text.split(";")]
    named = {name.strip(): Format.parse(text) for name, _, text in parts}
    if len(named) < len(parts):
        raise InputError("Two precisions are given for the same values. Write NAME=TYPE for a layer's own.")
    return named.pop("", None), named


def integer_bits(magnitude: float) -> int:
    return int(np.frexp(magnitude)[1])


def derived_format(values: Values, approximation: Approximation, is_input: bool = False) -> Format:
    if approximation.precision:
        return approximation.precision
    default, seen = (
        Format.parse(DEFAULT_PRECISION),
        values.seen.reshape(len(values.seen), values.bounds[0].size),
    )
    if not seen.size or not np.isfinite(seen).all() or not seen.any():
        if not np.isfinite(values.magnitude):
            return default
        integer = int(np.clip(integer_bits(values.magnitude), 0, MAX_DERIVED_WIDTH - 1 - default.fraction))
        return replace(default, integer=integer)
    largest = np.abs(seen).max()
    integer = integer_bits(min(values.magnitude, largest * (INPUT_MARGIN if is_input else LAYER_MARGIN)))
    # Spreads under float32's own rounding are none.
    spreads = seen.std(axis=0)
    spreads = spreads[spreads > np.abs(seen).max(axis=0) * 2.0**-23]
    fraction = approximation.bits - integer_bits(np.median(spreads) if spreads.size else largest)
    # Counts are kept whole.
    if is_input and len(seen) >= FEWEST_COUNTED:
        exact = max(fraction_bits(seen), 0)
        fraction = 0 if not exact and integer < COUNT_BITS else min(fraction, exact)
    return Format(
        True, integer, int(np.clip(fraction, 1 - integer, MAX_DERIVED_WIDTH - 1 - integer)), *_NEAREST
    )


def covering_format(formats: Sequence[Format]) -> Format | None:
    """A port after which each of these quantizers gives what it would for the float32 itself."""
    if len(set(formats)) == 1:
        return formats[0]
    roundings, wraps = (
        {each.rounding for each in formats},
        {each.overflow is Overflow.WRAP for each in formats},
    )
    # One more bit settles a tie that goes up. Other ties need all of float32's.
    extra = 0 if roundings == {Rounding.TRN} else 1 if roundings <= {Rounding.TRN, Rounding.RND} else 24
    integer, fraction = max(each.integer for each in formats), max(each.fraction for each in formats) + extra
    if len(wraps) > 1 or integer + fraction + 2 > MAX_PORT_WIDTH:
        return None
    overflow = Overflow.WRAP if True in wraps else Overflow.SAT
    return Format(True, integer + (False in wraps), fraction, Rounding.TRN, overflow)


def fewest_bits(
    build: Callable[[int], tuple[Built, np.ndarray]], yardstick: Yardstick, budget: float
) -> tuple[Built, Errors]:
    """`build(bits)` gives a design and its outputs. Takes the first in budget, or one near the best."""
    tried: list[tuple[Built, Errors]] = []
    for bits in (*USUAL_BITS, *WIDE_BITS):
        if bits in WIDE_BITS and max(tried[-1][1]) <= FAR_OUT * budget:
            break
        built, outputs = build(bits)
        tried.append((built, yardstick.errors(outputs)))
        if max(tried[-1][1]) <= budget:
            return tried[-1]
    best = min(max(errors) for _, errors in tried)
    return next((each for each in tried if max(each[1]) <= 1.5 * best), tried[len(tried) // 2])
