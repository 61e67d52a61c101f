"""One report's figures. A name ends in its unit; the resources are counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

RESOURCES = {"lut": "LUT", "ff": "FF", "dsp": "DSP", "bram_18k": "BRAM (18 kb)", "uram": "URAM"}
Kind = Literal["yosys", "csynth", "cosim", "cosim_outputs", "utilization", "timing", "nextpnr", "failure"]


class Unreadable(ValueError):
    """A report of a known kind that lacks a part. The text says which."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """The figures in one tool's report. None is what it does not state."""

    kind: Kind
    """Which report it is."""
    path: str = ""
    """The file."""
    tool: str
    """What wrote it."""
    version: str | None = None
    """The tool's."""
    design: str | None = None
    """The top's name."""
    part: str | None = None
    """The device."""
    state: str | None = None
    """How far Vivado had come, such as Synthesized or Routed."""
    estimate: bool = False
    """Whether its figures come before placement."""

    lut: int | None = None
    """Look-up tables."""
    ff: int | None = None
    """Flip-flops."""
    dsp: int | None = None
    """DSP blocks."""
    bram_18k: int | None = None
    """Block RAM, in halves of 18 kb."""
    uram: int | None = None
    """UltraRAM blocks."""
    available: Mapping[str, int] = field(default_factory=dict)
    """The part's resources, by kind."""
    logic_depth: int | None = None
    """The most cells in a row."""

    latency_cycles: int | None = None
    """The worst case, as is the interval."""
    best_latency_cycles: int | None = None
    """The shortest latency."""
    interval_cycles: int | None = None
    """Between events."""
    clock_ns: float | None = None
    """The period that was asked for."""
    estimated_clock_ns: float | None = None
    """The period that HLS expects."""
    fmax_mhz: float | None = None
    """The highest clock at which the routed design meets its timing."""
    wns_ns: float | None = None
    """Worst set-up slack."""
    tns_ns: float | None = None
    """Total negative slack."""
    whs_ns: float | None = None
    """Worst hold slack."""
    wpws_ns: float | None = None
    """Worst pulse-width slack."""

    events: int | None = None
    """Those that were co-simulated."""
    mismatches: int | None = None
    """Events on which co-simulation differs."""
    failures: tuple[str, ...] = ()
    """What makes the design unusable, as sentences."""
    warnings: tuple[str, ...] = ()
    """What a reader should know, as sentences."""


def excesses(used: Mapping[str, int | None], available: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(
        f"The design needs {count:,} {label}, and the part has {available[name]:,}."
        for name, label in RESOURCES.items()
        if name in available and (count := used.get(name) or 0) > available[name]
    )
