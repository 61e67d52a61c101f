"""Where fixed point can equal a framework's float32 arithmetic, and what is done where it cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from blindmap.graph import Format
from blindmap.graph.format import fraction_bits

# For an input that no quantizer bounds, if there are no events to measure.
DEFAULT_PRECISION = "ap_fixed<16,6>"
DEFAULT_ERROR_BUDGET = 0.003
# float32 has 24. Weights that use nearly all of them leave none for the product.
MAX_WEIGHT_BITS = 20


@dataclass(frozen=True, eq=False)
class Approximation:
    precision: Format | None = None
    """For values that no quantizer bounds; weights without one get as many bits. By default it is derived."""
    scales: bool = False
    """Whether a quantizer's scale that is no power of two is rounded. If not, it is refused."""
    named: Mapping[str, Format] = field(default_factory=dict)
    """For an input or a layer's result, by its name."""
    constants: Mapping[tuple[str, str], Format] = field(default_factory=dict)
    """By a layer's name, and "weight" or "bias"."""
    events: np.ndarray | None = None
    """(events, inputs): some of the user's, while a precision is tried on them."""
    budget: float = DEFAULT_ERROR_BUDGET
    bits: int = 13
    """How many of a derived value's bits lie below its spread."""

    @property
    def constant_bits(self) -> int:
        return self.precision.width if self.precision else self.bits + 3


@dataclass(frozen=True)
class Departure:
    """A layer at which firmware cannot equal the framework."""

    layer: str
    reason: str


def describe(departures: Iterable[Departure]) -> list[str]:
    """A sentence for each reason."""
    layers: dict[str, list[str]] = {}
    for departure in departures:
        layers.setdefault(departure.reason, []).append(repr(departure.layer))
    return [f"Not bit-exact at {', '.join(names)}: {reason}." for reason, names in layers.items()]


def is_fixed_point(values: np.ndarray, bits: int = MAX_WEIGHT_BITS) -> bool:
    """Whether the values of each output (the last axis) lie on a binary grid of that many bits."""
    columns = values.reshape(-1, values.shape[-1]).T
    return all(np.abs(column).max() < 2.0 ** (bits - fraction_bits(column)) for column in columns)


def rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """To the finest grid on which they all fit `bits` bits and a sign."""
    step = grid_step(values, bits)
    return np.rint(values / step) * step


def rounded_to_odd(values: np.ndarray, step: float) -> np.ndarray:
    """Rounding these again, to a step at least 4 times as long, gives what rounding `values` would."""
    codes = np.floor(values / step)
    return np.where((codes * step == values) | (codes % 2 == 1), codes, codes + 1) * step


def grid_step(values: np.ndarray, bits: int) -> float:
    return 2.0 ** (int(np.frexp(np.abs(values).max())[1]) - bits)


def are_powers_of_two(values: np.ndarray | float) -> bool:
    return bool(np.all(np.frexp(values)[0] == 0.5))
