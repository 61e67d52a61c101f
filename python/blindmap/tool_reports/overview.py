"""Several reports as one document, and as tables."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from blindmap.report import Table
from blindmap.tool_reports.model import RESOURCES, Report

REPORTS_FORMAT = 1
_FIGURES = (*RESOURCES, "latency_cycles", "interval_cycles", "wns_ns")
# From the least to the most trusted. Co-simulation sees only some inputs, so HLS's worst case outranks it.
_KINDS = ("cosim_outputs", "cosim", "yosys", "csynth", "utilization", "timing", "nextpnr")
_STATES = ("synthesized", "optimized", "placed", "physopt", "routed", "postroute")
_NAMES = {
    "yosys": "estimate",
    "csynth": "estimate",
    "cosim": "co-simulation",
    "cosim_outputs": "co-simulation outputs",
    "utilization": "utilization",
    "timing": "timing",
    "nextpnr": "timing and utilization",
    "failure": "synth",
}


def overview(reports: Sequence[Report]) -> dict[str, Any]:
    """Each figure comes from the most trusted report that gives it, and is null if such reports differ."""
    figures: dict[str, Any] = dict.fromkeys(_FIGURES)
    sources, unclear = {}, []
    for name in _FIGURES:
        giving = [report for report in reports if getattr(report, name) is not None]
        best = [report for report in giving if _precedence(report) == max(map(_precedence, giving))]
        if len({getattr(report, name) for report in best}) > 1:
            unclear.append(name)
        elif best:
            figures[name], sources[name] = getattr(best[0], name), best[0].path
    failures = list(dict.fromkeys(failure for report in reports for failure in report.failures))
    warnings = list(dict.fromkeys(warning for report in reports for warning in report.warnings))
    if unclear:
        warnings.append(
            f"The reports are of several designs or runs, so there is no one {', '.join(unclear)}."
        )
    return {
        "format": REPORTS_FORMAT,
        #: `lut`, `ff`, `dsp`, `bram_18k`, `uram`, `latency_cycles`, `interval_cycles`, `wns_ns`: The worst
        #: case, or null where no report gives it. A 36 kb block is two of `bram_18k`.
        **figures,
        #: The file that gave each figure.
        "sources": sources,
        "passed": not failures,
        "failures": failures,
        "warnings": warnings,
        #: Each file's own figures.
        "reports": [asdict(report) for report in reports],
    }


def _precedence(report: Report) -> tuple[int, int]:
    # Older timing summaries give no state, but Vivado's own file names do.
    said = (report.state or report.path.rpartition("_")[2]).lower()
    return _KINDS.index(report.kind), max((i for i, state in enumerate(_STATES) if state in said), default=0)


def source(report: Report) -> str:
    words = " ".join(filter(None, [report.tool, report.version, _NAMES[report.kind]]))
    return f"{words} ({report.state.lower()})" if report.state else words


def report_tables(rows: Sequence[tuple[str, Report]], of: str) -> list[Table]:
    """`rows` name what each report is of, under the heading `of`."""
    area = [
        (name, source(report), *(_share(report, resource) for resource in RESOURCES))
        for name, report in rows
        if report.lut is not None
    ]
    speed = [
        (name, source(report), said, _verdict(report)) for name, report in rows if (said := _speed(report))
    ]
    tables = [
        Table("Resources, and their share of the part", (of, "source", *RESOURCES.values()), area),
        Table("Speed and checks", (of, "source", "figures", "result"), speed),
    ]
    return [table for table in tables if table.rows]


def _share(report: Report, resource: str) -> str:
    used, available = getattr(report, resource), report.available.get(resource)
    if used is None:
        return "-"
    return f"{used:,} ({used / available:.1%})" if used and available else f"{used:,}"


def _speed(report: Report) -> str:
    phrases = {
        "logic depth {:,} cells": report.logic_depth,
        "latency {:,} cycles": report.latency_cycles,
        "interval {:,}": report.interval_cycles,
        "clock {:g} ns": report.clock_ns,
        "estimated {:g} ns": report.estimated_clock_ns,
        "at most {:.1f} MHz": report.fmax_mhz,
        "WNS {:g} ns": report.wns_ns,
        "WHS {:g} ns": report.whs_ns,
        "events {:,}": report.events,
        "mismatches {:,}": report.mismatches,
    }
    said = ", ".join(phrase.format(value) for phrase, value in phrases.items() if value is not None)
    return said or ("none" if report.lut is None else "")


def _verdict(report: Report) -> str:
    if report.failures:
        return "FAILED"
    return "warning" if report.warnings else "-" if report.estimate else "passed"
