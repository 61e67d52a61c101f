"""A comparison of stages in words and as a table, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence

from blindmap.comparison.result import StageResult
from blindmap.report import Table
from blindmap.report.wording import joined

IN_WORDS = {
    "quantized": "the quantized model",
    "hls": "the C simulation",
    "emulator": "the emulator",
    "rtl": "the RTL",
}
NOTHING_COMPARED = "No two stages ran that must be equal, so no agreement was checked."
RTL_CAVEAT = "The RTL is built from hls4ml's graph with open tools, not by Vitis: its latency is not Vitis's."


def stage_table(stages: Mapping[str, StageResult], against: str, title: str = "Stages") -> Table:
    """Where firmware cannot equal the framework, it shows the differences from both that and `hls`."""
    departs = any(each.largest_difference is not None for each in stages.values())
    rows = []
    for stage, result in stages.items():
        counts = [result.mismatches_against_quantized if departs else result.mismatches]
        if departs and "hls" in stages:
            counts.append(result.mismatches_against_hls)
        cells = ("-" if count is None else f"{count:,}" for count in counts)
        rows.append((stage, f"{result.events:,}", *cells, stage_remark(result)))
    columns = ("mismatches", "against hls") if departs and "hls" in stages else ("mismatches",)
    title += f" (mismatches are against {'quantized' if departs else against})"
    return Table(title, ("stage", "events", *columns, ""), rows)


def stage_remark(result: StageResult) -> str:
    remark = "FAILED " if result.failure else ""
    if result.latency_cycles is not None:
        remark += f"latency {result.latency_cycles:,} cycles, interval {result.interval_cycles:,g}"
        return remark + (f"; {result.cocotb_events:,} events under cocotb" if result.cocotb_events else "")
    return remark + (f"{result.compared_events:,} compared" if result.compared_events else "")


def skipped_note(skipped: Sequence[str]) -> list[str]:
    """A finding, if any stage was left out."""
    if not skipped:
        return []
    said = f"Skipped by --stages, and so not checked: {joined(list(skipped))}."
    return [f"{said} No RTL was written." if "rtl" in skipped else said]
