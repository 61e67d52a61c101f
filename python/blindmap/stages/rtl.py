"""The stages that simulate logic: our RTL, its netlist, and the patterns of an export."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.emulation import Emulator
from blindmap.emulation.events import differing_events, spread
from blindmap.errors import CheckFailed, InputError
from blindmap.firmware import folded
from blindmap.firmware.folded.engine import DEFAULT_ENGINE, Engine
from blindmap.firmware.interface import BenchResult, Rtl
from blindmap.firmware.pipeline_ports import PipelinePorts, stream_ports
from blindmap.graph import Graph
from blindmap.hls.settings import Target
from blindmap.progress import step
from blindmap.stages.stage import BenchOptions, Stage, Tested
from blindmap.stages.workspace import Workspace

RTL_STYLES = ("unrolled", "folded")
"""One event a clock, or one engine that is used many times."""
COCOTB_EVENTS = 2500


@dataclass(frozen=True)
class RtlOptions:
    """How RTL is generated."""

    style: str | None = None
    """By default it is unrolled."""
    engine: Engine | None = None
    register_inputs: bool = False

    def __post_init__(self) -> None:
        if self.style not in (None, *RTL_STYLES):
            raise InputError(f"The RTL style is {' or '.join(RTL_STYLES)}, not {self.style!r}.")
        if self.engine and self.style != "folded":
            raise InputError(
                "An engine's size applies to folded RTL only. Choose that style, or leave the engine out."
            )
        if self.register_inputs and self.style == "folded":
            raise InputError("The folded engine always registers its inputs. Leave out --register-inputs.")

    def write(self, graph: Graph, workspace: Workspace, name: str, target: Target) -> Rtl:
        from blindmap.firmware.unrolled import UnrolledRtl

        rtl: Rtl
        if self.style == "folded":
            rtl = folded.FoldedRtl(graph, workspace.folder / "rtl", self.engine or DEFAULT_ENGINE)
        else:
            timing = target.clock_mhz, target.fabric, self.register_inputs
            rtl = UnrolledRtl(graph, workspace.folder / "rtl", name, *timing)
        with step(f"Writing {self.style or 'unrolled'} RTL"):
            rtl.write()
        return rtl


@dataclass(eq=False)
class RtlStage(Stage):
    """Any logic with our ports, which take and give integer codes."""

    style: str
    open: Callable[[], Any]
    """Writes the RTL, or opens what was written."""
    is_stored: bool = False
    """Whether it lay in the design's folder already."""
    built: Graph | None = None
    """The graph that stored RTL was made from, which names its layers."""
    stated: Mapping[str, float] = field(default_factory=dict)
    """The `latency_cycles` and `interval_cycles` that it must have."""
    own_files: Mapping[str, Path] = field(default_factory=dict)

    @classmethod
    def generated(
        cls, graph: Graph, options: RtlOptions, workspace: Workspace, top: str, target: Target
    ) -> "RtlStage":
        return cls(
            graph,
            options.style or "unrolled",
            partial(options.write, graph, workspace, top, target),
            built=graph,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("rtl", "_emulator")}

    @cached_property
    def rtl(self) -> Any:
        return self.open()

    @cached_property
    def _emulator(self) -> Emulator:
        return Emulator(self.graph)

    def prepare(self) -> None:
        self.rtl  # noqa: B018  It is written on first use.

    def files(self) -> dict[str, Path]:
        return dict(self.own_files)

    def run(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        return self.graph.decode(self.rtl.run(self._emulator.encode(rows), threads))

    def trace(self, rows: np.ndarray) -> Mapping[str, np.ndarray]:
        if not self.built:
            return {}
        seen = self.rtl.trace(self._emulator.encode(rows))
        return {name: codes * self.built[name].format.step for name, codes in seen.items()}

    def test(
        self, rows: np.ndarray, expected: np.ndarray, threads: int, bench: BenchOptions
    ) -> Tested | None:
        """The harness and cocotb drive the same RTL. A wrong result of cocotb's replaces the harness's."""
        if not bench.protocol_tests:
            return None
        outputs, benched = self.run(rows, threads), spread(len(rows), COCOTB_EVENTS)
        with step(f"Running {len(benched):,} events and the protocol tests under cocotb"):
            result = self.rtl.bench(self._emulator.encode(rows[benched]), bench.waves)
        seen = self.graph.decode(result.codes)
        wrong = differing_events(expected[benched], seen)
        outputs[benched[wrong]] = seen[wrong]
        facts = {"style": self.style, **bench_facts(result, len(benched))}
        for key, stated in self.stated.items():
            if facts[key] != stated:
                what = key.removesuffix("_cycles")
                facts["failure"] = (
                    f"the {what} is {facts[key]:g} cycles, and the deployment states {stated:g}."
                )
        return Tested(outputs, facts)

    def pipeline_ports(self, work: Path, latency: int | None, interval: float | None) -> PipelinePorts:
        if self.style != "unrolled":
            raise InputError(
                f"A proof needs a pipeline that takes an event every cycle, unlike {self.style} RTL."
            )
        return stream_ports(self.graph, self.rtl.hdl(), self.rtl.latency_cycles)

    def synthesized(self, target: Target) -> "RtlStage":
        """The stage of Yosys's cells for the target's part."""
        from blindmap.firmware.unrolled.netlist import UNROLLED_ONLY, Netlist

        if self.style != "unrolled":
            raise InputError(UNROLLED_ONLY)

        def mapped() -> Netlist:
            hdl = self.rtl.hdl()
            with step(f"Mapping {hdl.top} to the cells of {target.part}"):
                return Netlist.of(self.graph, hdl, target.fabric)

        return RtlStage(self.graph, self.style, mapped)


@dataclass(eq=False)
class PatternsStage(Stage):
    """An export's expected.hex, and the bench that it came with."""

    rtl: Any

    def run(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        raise InputError("An export's patterns hold the results of their own events only.")

    def own_events(self) -> np.ndarray:
        from blindmap.firmware.packaged import STIMULUS, from_hex

        return from_hex(self.rtl.folder / STIMULUS, self.graph.inputs) * self.graph.input_steps

    def test(self, rows: np.ndarray, expected: np.ndarray, threads: int, bench: BenchOptions) -> Tested:
        from blindmap.firmware.packaged import EXPECTED, STIMULUS, from_hex

        said = self.graph.decode(from_hex(self.rtl.folder / EXPECTED, self.graph.outputs))
        if len(said) != len(rows) or not len(rows):
            raise CheckFailed(f"{STIMULUS} has {len(rows):,} events, and {EXPECTED} {len(said):,}.")
        if (wrong := differing_events(expected, said)).size:
            failure = f"{EXPECTED} differs from the C++ on {len(wrong):,} lines, from line {wrong[0] + 1}."
            return Tested(said, {"failure": failure})
        self.rtl.run_own_bench()
        return Tested(said)


def bench_facts(bench: BenchResult | Any, events: int) -> dict[str, Any]:
    """What a cocotb run of so many events adds to a `StageResult`."""
    return {
        "cocotb_events": events,
        "cocotb_tests": list(bench.tests),
        "latency_cycles": bench.latency_cycles,
        "interval_cycles": bench.interval_cycles,
    }
