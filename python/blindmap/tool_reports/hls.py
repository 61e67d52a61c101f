"""Vivado HLS and Vitis HLS: C synthesis as XML, text or summary, and co-simulation."""

import re
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from blindmap.tool_reports.model import Report, Unreadable, excesses
from blindmap.tool_reports.text import after, count, field, first_table, labelled, number, require_closed

_COLUMNS = {"LUT": "lut", "FF": "ff", "DSP": "dsp", "DSP48E": "dsp", "BRAM_18K": "bram_18k", "URAM": "uram"}


def read_csynth_xml(text: str) -> Report:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise Unreadable(f"its XML is incomplete ({error})") from error

    def children(path: str) -> dict[str, str]:
        if (element := root.find(path)) is None:
            raise Unreadable(f"it has no part {path!r}")
        return {child.tag: (child.text or "").strip() for child in element}

    given, latency = children("UserAssignments"), children("PerformanceEstimates/SummaryOfOverallLatency")
    return _csynth(
        children("AreaEstimates/Resources"),
        children("AreaEstimates/AvailableResources"),
        number(given.get("TargetClockPeriod")),
        number(children("PerformanceEstimates/SummaryOfTimingAnalysis").get("EstimatedClockPeriod")),
        tool="Vitis HLS" if "FlowTarget" in given else "Vivado HLS",
        version=root.findtext("ReportVersion/Version"),
        design=given.get("TopModelName"),
        part=given.get("Part"),
        latency_cycles=count(latency.get("Worst-caseLatency")),
        best_latency_cycles=count(latency.get("Best-caseLatency")),
        interval_cycles=count(latency.get("Interval-max")),
    )


def read_csynth_text(text: str) -> Report:
    require_closed(after(text, "== Interface"))
    clocks = first_table(after(text, "+ Timing"))
    clock = labelled(clocks[0], clocks[-1])
    # Since 2019.2 two columns of absolute latency lie between the cycles and the interval.
    latency = first_table(after(text, "+ Latency"))[-1]
    if len(latency) not in (5, 7):
        raise Unreadable(f"its latency table has {len(latency)} columns")
    header, *rows = first_table(after(text, "== Utilization Estimates"))
    by_name = {row[0]: labelled(header, row) for row in rows}
    if not {"Total", "Available"} <= set(by_name):
        raise Unreadable("its utilization table has no totals")
    return _csynth(
        by_name["Total"],
        by_name["Available"],
        number(clock.get("Target")),
        number(clock.get("Estimated")),
        **_heading(text),
        latency_cycles=count(latency[1]),
        best_latency_cycles=count(latency[0]),
        interval_cycles=count(latency[-2]),
    )


def read_csynth_summary(text: str) -> Report:
    """Vitis's csynth.rpt, whose first row is the top function. There a dash is none of a resource."""
    after(text, "== HW Interfaces")
    rows = first_table(after(text, "+ Performance & Resource Estimates"))
    top = next((place for place, row in enumerate(rows) if row[0].startswith("+")), 0)
    if not top:
        raise Unreadable("its table has no top function")
    header = [" ".join(filter(None, words)) for words in zip(*rows[:top], strict=False)]
    row = labelled(header, rows[top])
    used = {
        "BRAM_18K" if name == "BRAM" else name: "0" if cell == "-" else cell for name, cell in row.items()
    }
    slack = number(row.get("Slack")) or 0
    return _csynth(
        used,
        {},
        None,
        None,
        (f"HLS estimates a slack of {slack:g} ns.",) if slack < 0 else (),
        **_heading(text),
        latency_cycles=count(row.get("Latency (cycles)")),
        interval_cycles=count(row.get("Interval")),
    )


def read_cosim(text: str) -> Report:
    table = first_table(text)
    languages = {row[0]: row for row in table if row[0] in ("VHDL", "Verilog") and len(row) >= 8}
    if len(languages) < 2:
        raise Unreadable("it lacks the row for VHDL or for Verilog")
    ran = [row for row in languages.values() if row[1] != "NA"]
    if not ran or any(row[1] != "Pass" for row in ran):
        status = ", ".join(f"{row[0]}: {row[1]}" for row in ran) or "neither language ran"
        return Report(kind="cosim", tool="HLS", failures=(f"Co-simulation failed ({status}).",))
    best, _, worst, _, _, interval = map(count, ran[-1][2:8])
    return Report(
        kind="cosim", tool="HLS", latency_cycles=worst, best_latency_cycles=best, interval_cycles=interval
    )


def _heading(text: str) -> dict[str, Any]:
    title = re.search(r"== (Vivado HLS|Vitis HLS|Synthesis Summary) Report \w+ '(.*)'", text)
    if not title:
        raise Unreadable("its title is cut short")
    version = field(text, "Version")
    return {
        "tool": "Vivado HLS" if title[1] == "Vivado HLS" else "Vitis HLS",
        "version": version and version.split()[0],
        "design": title[2],
        "part": field(text, "Target device"),
    }


def _csynth(
    used: Mapping[str, str],
    available: Mapping[str, str],
    clock: float | None,
    estimated: float | None,
    warnings: tuple[str, ...] = (),
    **facts: Any,
) -> Report:
    """HLS's figures are often far above Vivado's, so what they exceed is a warning and not a failure."""
    needs, has = _resources(used), _resources(available)
    if missing := [name for name in ("lut", "ff", "dsp", "bram_18k") if name not in needs]:
        raise Unreadable(f"it gives no {missing[0].upper()} total")
    if clock and estimated and estimated > clock:
        warnings += (f"HLS estimates a clock period of {estimated:g} ns, and the target is {clock:g} ns.",)
    warnings += tuple(f"By HLS's estimate: {excess}" for excess in excesses(needs, has))
    facts |= needs | {"clock_ns": clock, "estimated_clock_ns": estimated}
    return Report(kind="csynth", estimate=True, available=has, warnings=warnings, **facts)


def _resources(row: Mapping[str, str]) -> dict[str, int]:
    counts = {name: count(row[column]) for column, name in _COLUMNS.items() if column in row}
    return {name: value for name, value in counts.items() if value is not None}
