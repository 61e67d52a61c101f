"""A project's budget, and its three views: JSON, tables and sentences."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from blindmap.report import Section, Table
from blindmap.report.wording import joined

RESOURCES = {"dsp": "DSP", "bram_18k": "BRAM (18 kb)", "lut": "LUT"}
CAVEAT = (
    "The HLS budget is counted from the C++ as written. Its cycles, DSP, BRAM and LUT are blindmap's "
    "estimates. No figure in it comes from Vitis or Vivado."
)


@dataclass(frozen=True)
class LayerBudget:
    name: str
    function: str
    """Its C++ template."""
    reuse_factor: int
    multipliers: int
    ram_bits: int
    """Of its weights, its tables and the FIFOs that it writes."""
    cycles: int | None
    """An estimate of how long an event keeps it busy."""
    largest_partition: int
    largest_unrolled_loop: int
    estimate: Mapping[str, int]


@dataclass(frozen=True)
class Excess:
    of: str
    """"tool" if HLS refuses it, "part" if the chip cannot hold it, or "fifo" if it would deadlock."""
    layer: str
    reason: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.reason} {self.remedy}"


@dataclass(frozen=True)
class HlsBudget:
    """What an hls4ml project asks of the vendor's tool and of the part."""

    tool: str
    """Whose limits apply."""
    part: str
    """What it is to fit."""
    available: Mapping[str, int]
    """The part's DSP, BRAM and LUT. Empty if they are not known."""
    layers: tuple[LayerBudget, ...]
    """In the order of their calls."""
    widest_port: int
    """In bits."""
    latency_cycles: int | None
    """An estimate, for a streamed project whose layers are all known. Otherwise None."""
    interval_cycles: int | None
    """Likewise, of the cycles between events."""
    deadlocks: bool | None
    """None without FIFOs, or if some layer's order of reads and writes is not known."""
    excesses: tuple[Excess, ...]
    """Each limit that is passed, with its layer and a remedy."""
    cautions: tuple[str, ...]
    """What will only be slow, and what could not be counted."""
    uncounted: tuple[str, ...]
    """The layers whose C++ is not hls4ml's."""

    @property
    def fits(self) -> bool | None:
        """None if nothing is passed, but a layer or the part is not known."""
        return False if self.excesses else None if self.uncounted or not self.available else True

    def total(self, name: str) -> int:
        """Over its layers: "multipliers", "ram_bits", or the estimate of "dsp", "bram_18k" or "lut"."""
        return sum(x.estimate[name] if name in RESOURCES else getattr(x, name) for x in self.layers)

    def _largest(self, name: str) -> int:
        return max((getattr(each, name) for each in self.layers), default=0)

    def cycles_for(self, events: int) -> int | None:
        """An estimate, for so many events in a row."""
        if self.latency_cycles is None or self.interval_cycles is None:
            return None
        return self.latency_cycles + (events - 1) * self.interval_cycles

    def to_json(self) -> dict[str, Any]:
        """`hls_budget` of a summary."""
        timing = {"latency_cycles": self.latency_cycles, "interval_cycles": self.interval_cycles}
        return {
            #: False with any excess. Null if the part is unknown or a layer is uncounted.
            "fits": self.fits,
            "basis": CAVEAT,
            "tool": self.tool,
            "part": self.part,
            **{name: self.total(name) for name in ("multipliers", "ram_bits")},
            **{name: self._largest(name) for name in ("largest_partition", "largest_unrolled_loop")},
            #: In bits.
            "widest_port": self.widest_port,
            #: Null if the FIFOs were not simulated.
            "deadlocks": self.deadlocks,
            #: Of `dsp`, `bram_18k`, `lut`, `latency_cycles` and `interval_cycles`.
            "estimate": {name: self.total(name) for name in RESOURCES} | timing,
            "available": dict(self.available),
            #: Each limit that is passed, with its `layer`, `reason` and `remedy`.
            "excesses": list(map(asdict, self.excesses)),
            "cautions": list(self.cautions),
            #: Recurrent layers, and those whose C++ is not hls4ml's.
            "uncounted": list(self.uncounted),
            "layers": list(map(asdict, self.layers)),
        }

    def findings(self) -> list[str]:
        """A sentence for each excess, or one for the whole."""
        if self.excesses:
            return [f"The hls4ml project is over budget. {each}" for each in self.excesses]
        needs = joined([f"{self.total(name):,} {label}" for name, label in RESOURCES.items()])
        if self.fits:
            return [
                f"The hls4ml project is within the limits of {self.tool}, and by estimate fits "
                f"{self.part}: {needs}."
            ]
        return []

    def table(self) -> Table:
        """The whole project's figures."""
        rows = [
            ("Multipliers", f"{self.total('multipliers'):,}", "count", ""),
            ("RAM bits", f"{self.total('ram_bits'):,}", "count", ""),
            ("Largest partitioned array", f"{self._largest('largest_partition'):,}", "count", ""),
            ("Largest unrolled loop", f"{self._largest('largest_unrolled_loop'):,}", "count", ""),
            ("Widest port, bits", f"{self.widest_port:,}", "count", ""),
        ]
        for name, label in RESOURCES.items():
            has = self.available.get(name)
            rows.append(
                (label, f"{self.total(name):,}", "estimate", f"{self.total(name) / has:.0%}" if has else "")
            )
        for label, cycles in (("Latency", self.latency_cycles), ("Interval", self.interval_cycles)):
            rows += [(f"{label}, cycles", f"{cycles:,}", "estimate", "")] if cycles is not None else []
        return Table(
            f"HLS budget, for {self.tool} and {self.part}", ("", "value", "kind", "of the part"), rows
        )

    def section(self, title: str = "HLS budget") -> Section:
        """For a report. Layers that only pass or round their input are left out."""
        header = (
            "layer",
            "C++",
            "reuse",
            "multipliers",
            "RAM bits",
            "partitioned",
            "unrolled",
            "cycles (estimate)",
        )
        rows = [
            (
                x.name,
                x.function,
                *(
                    "" if n is None else f"{n:,}"
                    for n in (
                        x.reuse_factor,
                        x.multipliers,
                        x.ram_bits,
                        x.largest_partition,
                        x.largest_unrolled_loop,
                        x.cycles,
                    )
                ),
            )
            for x in self.layers
            if x.multipliers or x.estimate["bram_18k"]
        ]
        fifos = (
            ["With its FIFOs at their written depths, it cannot deadlock."] if self.deadlocks is False else []
        )
        said = [CAVEAT, *map(str, self.excesses), *self.cautions, *fifos]
        return Section(title, [*said, self.table(), *([Table("By layer", header, rows)] if rows else [])])
