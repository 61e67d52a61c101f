"""What a synthesis run has found so far, and its place in the deployment's summary.json and report.html."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from blindmap.budget.result import HlsBudget
from blindmap.deployments.folder import read_summary
from blindmap.deployments.summary import publish
from blindmap.hls.settings import Target
from blindmap.report import Page, Section, Table
from blindmap.synthesis.routing import Routed
from blindmap.tool_reports import Report
from blindmap.tool_reports.overview import report_tables

SYNTHESIS_FORMAT = 1
DESIGNS = {"rtl": "blindmap's RTL", "hls": "the HLS project", "board": "the board design"}
CAVEAT = (
    "blindmap's RTL and the HLS project compute the same numbers with different circuits. Yosys's figures "
    "are estimates for the first, before placement, and say nothing of the second."
)


@dataclass
class Step:
    name: str
    design: Literal["rtl", "hls", "board"]
    title: str
    status: Literal["passed", "failed", "skipped", "unfinished"] = "unfinished"
    reason: str | None = None
    """Why it was skipped, or how its tool failed."""
    reports: list[Report] = field(default_factory=list)

    @property
    def failures(self) -> list[str]:
        crashed = [self.reason] if self.status == "failed" and self.reason else []
        found = [failure for report in self.reports for failure in report.failures]
        return [f"{DESIGNS[self.design]}: {failure}" for failure in crashed + found]


@dataclass
class Synthesis:
    folder: Path
    target: Target
    steps: dict[str, Step]
    netlist: dict[str, Any] | None = None
    """`stages.netlist` of the summary."""
    routed: Routed | None = None
    board: dict[str, Any] | None = None
    budget: HlsBudget | None = None
    misses: list[Routed] = field(default_factory=list)
    """Earlier cuts of the pipeline, which were routed and missed the clock."""

    @property
    def failures(self) -> list[str]:
        return [failure for step in self.steps.values() for failure in step.failures]

    @property
    def warnings(self) -> list[str]:
        return [warning for step in self.steps.values() for r in step.reports for warning in r.warnings]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": SYNTHESIS_FORMAT,
            "target": {"part": self.target.part, "clock_mhz": self.target.clock_mhz},
            "passed": all(step.status in ("passed", "skipped") for step in self.steps.values()),
            #: Yosys's.
            "estimate": self._estimate_json(),
            "hls_budget": self.budget and self.budget.to_json(),
            "netlist": self.netlist,
            "routed": self.routed and asdict(self.routed),
            #: Earlier pipelines that were routed and missed the clock.
            "missed_cuts": [
                {"latency_cycles": m.latency_cycles, "fmax_mhz": m.fmax_mhz} for m in self.misses
            ],
            "board": self.board,
            "failures": self.failures,
            "warnings": self.warnings,
            #: Each with its `status` and `reports`.
            "steps": {name: asdict(step) for name, step in self.steps.items()},
        }

    def tables(self) -> list[Table]:
        steps = self.steps.values()
        rows = [(DESIGNS[step.design], report) for step in steps for report in step.reports]
        outcomes = [
            (s.title, s.status.upper() if s.status == "failed" else s.status, (s.reason or "").split("\n")[0])
            for s in steps
        ]
        title = f"Steps, for {self.target.part} at {self.target.clock_mhz:g} MHz"
        tables = [Table(title, ("step", "result", ""), outcomes), *report_tables(rows, "design")]
        tables += [self.budget.table()] if self.budget else []
        if routed := self.routed:
            path = [(p.layer, f"{p.logic_ns:.2f}", f"{p.routing_ns:.2f}") for p in routed.critical_path]
            header = ("layer or module", "logic, ns", "routing, ns")
            tables.append(Table(f"The critical path on {routed.part}", header, path))
        return tables

    def findings(self) -> list[str]:
        findings = self.budget.findings() if self.budget and self.budget.excesses else []
        if estimate := self._report("yosys"):
            fit = "does not fit" if estimate.failures else "fits" if estimate.available else "is for"
            findings.append(
                f"Yosys estimates {estimate.lut:,} LUT, {estimate.ff:,} FF, {estimate.dsp:,} DSP and "
                f"{estimate.bram_18k:,} BRAM (18 kb), with a logic depth of {estimate.logic_depth} cells. "
                f"That {fit} {self.target.part}."
            )
        if self.netlist and not self.netlist["mismatches"]:
            findings.append(f"The netlist gave the RTL's bits on all {self.netlist['events']:,} events.")
        if routed := self.routed:
            outcome = "meets" if routed.timing_met else "MISSES"
            latency = (
                f" Its {routed.latency_cycles:,} cycles take {routed.latency_ns:,g} ns."
                if routed.latency_ns
                else ""
            )
            findings.append(
                f"Routed on {routed.part}, it reaches {routed.fmax_mhz:.1f} MHz and {outcome} "
                f"{routed.clock_mhz:g} MHz, with {routed.lut:,} LUT4, {routed.ff:,} FF, {routed.dsp:,} "
                f"multipliers and {routed.bram_18k:,} RAM blocks.{latency} That says nothing exact of any "
                "other part."
            )
        findings += [
            f"An earlier cut, of {miss.latency_cycles} cycles, reached only {miss.fmax_mhz:.1f} MHz."
            for miss in self.misses
        ]
        if self.board:
            findings.append(
                f"The bitstream for a ULX3S is {self.board['bitstream']}. It has not been tested on a board."
            )
        if (outputs := self._report("cosim_outputs")) and outputs.mismatches == 0:
            findings.append(f"Vitis's co-simulation gave the expected bits on all {outputs.events:,} events.")
        return findings

    def publish(self) -> None:
        """Replaces whatever an earlier run put there."""
        summary = read_summary(self.folder)
        summary["stages"].pop("cosim", None)
        summary["stages"].pop("netlist", None)
        summary["stages"] |= {"netlist": self.netlist} if self.netlist else {}
        if (outputs := self._report("cosim_outputs")) and outputs.mismatches is not None:
            summary["stages"]["cosim"] = {"events": outputs.events, "mismatches": outputs.mismatches}
        failed = [f"Synthesis FAILED for {failure}" for failure in self.failures]
        section = Section("Synthesis", [CAVEAT, *self.tables()])
        page = Page("", "", self.warnings, failed + self.findings(), [section])
        publish(self.folder, summary | {"synthesis": self.to_json()}, page)

    def _report(self, kind: str) -> Report | None:
        return next((r for step in self.steps.values() for r in step.reports if r.kind == kind), None)

    def _estimate_json(self) -> dict[str, Any] | None:
        if not (report := self._report("yosys")):
            return None
        figures = {name: getattr(report, name) for name in ("lut", "ff", "dsp", "bram_18k", "logic_depth")}
        return figures | {"fits": not report.failures if report.available else None}
