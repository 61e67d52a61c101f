"""What HLS makes of products, memories and roundings. Everything here is an estimate of its report.

The constants come from public projects with their reports. docs/results.md has the error on others.
"""

from dataclasses import dataclass
from math import ceil, log2

import numpy as np

from blindmap.graph import Format, Overflow, Rounding

# A constant with more signed digits than this gets a multiplier. Others are shifts and an adder.
MOST_SHIFTS = 2
# Products of narrower numbers are made in logic.
DSP_FROM_BITS = 11
DSP_PORTS = (27, 18)
# A smaller memory is made in logic.
BRAM_FROM_BITS = 1025
BRAM_SHAPES = ((36, 512), (18, 1024), (9, 2048), (4, 4096), (2, 8192), (1, 16_384))
# LUTs for each bit.
ADDER_LUT, ROUNDING_LUT, SATURATING_SUM_LUT, MULTIPLEXER_LUT = 1.3, 3.5, 13, 0.5
MULTIPLIER_NS, ADDER_NS, SATURATING_ADDER_NS = 3.5, 1.0, 1.7
SERIES_7_SLOWER = 1.6


@dataclass(frozen=True)
class Needs:
    dsp: int = 0
    bram_18k: int = 0
    lut: int = 0

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(self.dsp + other.dsp, self.bram_18k + other.bram_18k, self.lut + other.lut)


@dataclass(frozen=True)
class Fabric:
    cycle_ns: float
    """What logic may take of a clock period, as time on an UltraScale+."""
    multipliers_in: str = ""
    """"dsp" or "fabric", if the project's script puts them all there."""

    def cycles(self, ns: float) -> int:
        return ceil(ns / self.cycle_ns)


@dataclass(frozen=True)
class Memory:
    depth: int
    width: int
    reads: int = 1
    """In a cycle. Each has a copy."""
    least_bram_depth: int = 0
    """Vivado HLS gives a FIFO blocks of this depth, however little it holds."""

    @property
    def bits(self) -> int:
        return self.depth * self.width

    @property
    def needs(self) -> Needs:
        if self.bits < BRAM_FROM_BITS and not self.least_bram_depth:
            return Needs(lut=self.reads * self.width * ceil(self.depth / 64))
        shapes = [shape for shape in BRAM_SHAPES if shape[1] >= self.least_bram_depth]
        blocks = min(ceil(self.width / width) * ceil(self.depth / depth) for width, depth in shapes)
        return Needs(bram_18k=self.reads * blocks)


@dataclass(frozen=True, eq=False)
class Products:
    """A layer's `n_out` sums of `n_in` products, `copies` times side by side."""

    n_in: int
    n_out: int
    bits: tuple[int, int]
    """Of the data, and of a weight."""
    accumulator: Format | None = None
    reuse: int = 1
    copies: int = 1
    constants: np.ndarray | None = None
    """(n_in, n_out) codes, where the weights are built into the logic."""
    stored: int = 0
    """How many weights lie in RAM, with the Resource strategy."""

    @property
    def multipliers(self) -> int:
        """As the C++ has them. HLS turns many of those by constants into adders."""
        count = self.n_in * self.n_out if self.constants is None else np.count_nonzero(self.constants)
        return self.copies * ceil(count / self.reuse)

    @property
    def memory(self) -> Memory | None:
        row = ceil(self.n_in * self.n_out / self.reuse)
        return Memory(ceil(self.stored / row), row * self.bits[1]) if self.stored > row else None

    @property
    def _is_stepwise(self) -> bool:
        return bool(self.accumulator and self.accumulator.overflow is not Overflow.WRAP)

    def _digits(self) -> np.ndarray:
        """The signed digits of each constant that an input is multiplied by. Equal ones share the product."""
        assert self.constants is not None
        rows = np.sort(self.constants, axis=1)
        sizes = np.abs(rows[np.diff(rows, axis=1, prepend=rows[:, :1] - 1) != 0])
        return np.bitwise_count(sizes ^ 3 * sizes)

    def _kept(self) -> int:
        return (
            self.multipliers
            if self.constants is None
            else self.copies * int((self._digits() > MOST_SHIFTS).sum())
        )

    def needs(self, fabric: Fabric) -> Needs:
        wide, narrow = sorted(self.bits, reverse=True)
        kept, sum_bits = (
            min(self._kept(), self.multipliers),
            self.accumulator.width if self.accumulator else 0,
        )
        # A DSP that also keeps the sum is worth it at any width.
        is_dsp = wide >= DSP_FROM_BITS or (bool(self.memory) and narrow > 4)
        is_dsp = fabric.multipliers_in == "dsp" if fabric.multipliers_in else is_dsp
        adder = sum_bits * (SATURATING_SUM_LUT if self._is_stepwise else ADDER_LUT)
        if self.constants is None:
            held = (self.n_in * self.bits[0] + self.n_out * sum_bits) * (self.reuse > 1)
            lut = self.multipliers * adder + self.copies * held * MULTIPLEXER_LUT
        else:
            shifted = (self._digits() == MOST_SHIFTS).sum() * (wide + narrow) * ADDER_LUT
            lut = self.copies * (np.count_nonzero(self.constants) * adder + shifted)
        each = (
            Needs(dsp=ceil(wide / DSP_PORTS[0]) * ceil(narrow / DSP_PORTS[1]))
            if is_dsp
            else Needs(lut=wide * narrow)
        )
        made = Needs(dsp=kept * each.dsp, lut=round(lut) + kept * each.lut)
        return made + self.memory.needs if self.memory else made

    def depth(self, fabric: Fabric) -> int:
        """Cycles through a product and its sum. A sum that saturates cannot be made as a tree."""
        terms = ceil(self.n_in / self.reuse) if self.stored else self.n_in
        adding = terms * SATURATING_ADDER_NS if self._is_stepwise else log2(terms + 1) * ADDER_NS
        return fabric.cycles(MULTIPLIER_NS + adding)


def rounding_needs(count: int, bits: int, to: Format | None) -> Needs:
    """Dropping bits is free."""
    is_free = not to or (to.rounding, to.overflow) == (Rounding.TRN, Overflow.WRAP)
    return Needs(lut=0 if is_free else round(count * bits * ROUNDING_LUT))
