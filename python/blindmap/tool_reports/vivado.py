"""Vivado's report_utilization and report_timing_summary."""

import re
from typing import Any

from blindmap.tool_reports.model import Report, Unreadable, excesses
from blindmap.tool_reports.text import after, cells, count, field, first_table, labelled, number

# A block RAM tile is two 18 kb blocks, so Vivado counts tiles in halves.
_SITES = {
    "CLB LUTs": ("lut", 1),
    "Slice LUTs": ("lut", 1),
    "CLB Registers": ("ff", 1),
    "Slice Registers": ("ff", 1),
    "Registers": ("ff", 1),
    "DSPs": ("dsp", 1),
    "DSP Slices": ("dsp", 1),
    "Block RAM Tile": ("bram_18k", 2),
    "URAM": ("uram", 1),
}
_SLACKS = {"WNS(ns)": "Setup", "WHS(ns)": "Hold", "WPWS(ns)": "Pulse-width"}


def read_utilization(text: str) -> Report:
    if "-hierarchical" in (field(text, "Command") or ""):
        raise Unreadable("it is by hierarchy. Run report_utilization without -hierarchical")
    titles = re.findall(r"^[ \t]*(\d+\. \S.*?)[ \t]*$", after(text, "Table of Contents"), re.MULTILINE)
    # Each title stands in the contents, and again over its section.
    if missing := [title for title in titles if titles.count(title) < 2]:
        raise Unreadable(f"it has no part {missing[0]!r}")
    first_table(text.rpartition(titles[-1])[2] if titles else "")

    used: dict[str, Any] = {}
    available: dict[str, int] = {}
    header: list[str] = []
    for row in (cells(line) for line in text.splitlines() if line.lstrip().startswith("|")):
        header = row if row[0] == "Site Type" else header
        name, scale = _SITES.get(row[0].rstrip("*"), ("", 0))
        if name and name not in used and "Used" in header:
            values = labelled(header, row)
            if (sites := number(values["Used"])) is not None:
                used[name] = round(scale * sites)
            if (total := count(values.get("Available"))) is not None:
                available[name] = scale * total
    if missing := [name for name in ("lut", "ff") if name not in used]:
        raise Unreadable(f"it gives no {missing[0].upper()} total")
    return Report(
        kind="utilization", **_heading(text), **used, available=available, failures=excesses(used, available)
    )


def read_timing(text: str) -> Report:
    _require_whole_timing(text)
    header, _, values, *_ = _plain_table(text, "| Design Timing Summary", 3)
    row = labelled(re.split(r"\s{2,}", header), values.split())
    if not set(_SLACKS) & set(row):
        raise Unreadable("its summary gives no slack")
    slacks = {name: number(row.get(column)) for column, name in _SLACKS.items()}
    failures = [
        f"{name} timing fails: the worst slack is {slack:g} ns."
        for name, slack in slacks.items()
        if slack is not None and slack < 0
    ]
    if not failures and "Timing constraints are not met" in text:
        failures.append("Timing constraints are not met.")
    periods = set(re.findall(r"\}\s+(\d+\.\d+)", "\n".join(_plain_table(text, "| Clock Summary"))))
    unconstrained = ("No path is constrained, so this says nothing of timing.",)
    return Report(
        kind="timing",
        **_heading(text),
        clock_ns=float(periods.pop()) if len(periods) == 1 else None,
        wns_ns=slacks["Setup"],
        tns_ns=number(row.get("TNS(ns)")),
        whs_ns=slacks["Hold"],
        wpws_ns=slacks["Pulse-width"],
        failures=tuple(failures),
        warnings=unconstrained if slacks["Setup"] is slacks["Hold"] is None else (),
    )


def _heading(text: str) -> dict[str, Any]:
    version = re.search(r"\d{4}\.[\d.]*\d", field(text, "Tool Version") or "")
    return {
        "tool": "Vivado",
        "version": version and version[0],
        "design": field(text, "Design"),
        "part": field(text, "Device"),
        "state": field(text, "Design State"),
    }


def _plain_table(text: str, heading: str, at_least: int = 0) -> list[str]:
    """The lines of one section of a timing summary, between its banner and the next."""
    parts = re.split(r"^[ \t]*-{40,}[ \t]*$", after(text, heading), maxsplit=2, flags=re.MULTILINE)
    lines = [line.strip() for part in parts[1:2] for line in part.splitlines() if line.strip()]
    if len(lines) < at_least:
        raise Unreadable(f"its part {heading.lstrip('| ')!r} is cut short")
    return lines


def _require_whole_timing(text: str) -> None:
    """The report has no last line, so each thing that it announces must be seen to follow."""
    after(text, "| Other Path Groups Table")
    if "-no_detailed_paths" in (field(text, "Command") or ""):
        return
    details = after(text, "| Timing Details")

    def lines(pattern: str) -> int:
        return len(re.findall(rf"^[ \t]*{pattern}", details, re.MULTILINE))

    clocks, crossings, others = (
        len(_plain_table(text, f"| {name} Table")[2:])
        for name in ("Intra Clock", "Inter Clock", "Other Path Groups")
    )
    announced_and_seen = [
        (clocks + crossings + others, lines(r"Setup\s*:\s+\w")),
        (clocks * ("WPWS(ns)" in text), lines(r"PW\s*:\s+\w")),
        (lines(r"Setup\s*:\s+\d"), lines("Max Delay Paths")),
        (lines(r"Hold\s*:\s+\d"), lines("Min Delay Paths")),
        (lines(r"PW\s*:\s+\d"), lines("Pulse Width Checks")),
        (lines(r"Slack \((MET|VIOLATED)\)"), lines(r"slack\s+-?\d")),
    ]
    if any(announced > seen for announced, seen in announced_and_seen):
        raise Unreadable("its timing details are cut short")
