"""A comparison of stages in words and as a table, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence

from blindmap.comparison.result import Comparison, StageResult
from blindmap.equivalence.result import Status
from blindmap.report import Plot, Table
from blindmap.report.answers import EQUAL
from blindmap.report.page import Answer, State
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
    if result.proof:
        remark += (
            "proved equal; " if result.proof.status is Status.EQUAL else f"proof: {result.proof.status}; "
        )
    if result.latency_cycles is not None:
        remark += f"latency {result.latency_cycles:,} cycles, interval {result.interval_cycles:,g}"
        return remark + (f"; {result.cocotb_events:,} events under cocotb" if result.cocotb_events else "")
    return (remark + (f"{result.compared_events:,} compared" if result.compared_events else "")).rstrip("; ")


def stage_in_words(stage: str, result: StageResult) -> str:
    by_language = {"vhdl": "the project's VHDL", "verilog": "the project's Verilog"}
    return by_language.get(result.language or "") or IN_WORDS.get(stage, f"the {stage}")


def proof_sentences(comparison: Comparison, status: Status) -> list[str]:
    """For each proof that is equal, or each that is undecided. One that differs is among the failures."""
    said = []
    for stage, result in comparison.stages.items():
        if (proof := result.proof) and proof.status is status:
            called, proved = stage_in_words(stage, result), len(proof.proved_layers)
            if status is Status.EQUAL:
                said.append(f"{called} is proved to equal the graph for every input.")
                continue
            said.append(f"the proof of {called} is undecided. {proof.reason}")
            if left := proof.unproved_layers:
                said[-1] += (
                    f" {proved} of {proved + len(left)} layers are proved, and the first that is not is "
                    f"{left[0]!r}."
                )
    return said


def proof_blocks(comparison: Comparison) -> list[str | Table]:
    """What each proof assumes, and any event that it found."""
    blocks: list[str | Table] = []
    for stage, result in comparison.stages.items():
        if (proof := result.proof) and proof.assumptions:
            called = stage_in_words(stage, result)
            blocks.append(f"What the proof of {called} assumes: {' '.join(proof.assumptions)}")
            if example := proof.counterexample:
                rows = [
                    (n, repr(example.inputs[n]) if example.inputs else "unknown", code)
                    for n, code in enumerate(example.codes)
                    if code
                ]
                title = f"An event on which {called} differs (other inputs have the code 0)"
                blocks.append(Table(title, ("input", "value", "code"), rows))
    return blocks


def skipped_note(skipped: Sequence[str]) -> list[str]:
    """A finding, if any stage was left out."""
    if not skipped:
        return []
    said = f"Skipped by --stages, and so not checked: {joined(list(skipped))}."
    return [f"{said} No RTL was written." if "rtl" in skipped else said]


def firmware_answer(comparisons: Mapping[str, Comparison], events: int, kind: str = "") -> Answer:
    """The words are of the last design, or of one whose stages differ. `kind` goes before "events"."""
    from blindmap.report.answer_plots import stage_bars

    def counts(stage: str, result: StageResult) -> tuple[str, int, int]:
        return (
            stage_in_words(stage, result).removeprefix("the "),
            result.compared_events or result.events,
            result.mismatches or 0,
        )

    bars = [(name, *counts(x, each.stages[x])) for name, each in comparisons.items() for x in each.compared]
    plot = (
        Plot("first-stages", stage_bars(bars), "Events on which each stage was compared.") if bars else None
    )
    name, comparison = next((x for x in comparisons.items() if x[1].failures), list(comparisons.items())[-1])
    against, own = IN_WORDS.get(comparison.against, comparison.against), [x[1:] for x in bars if x[0] == name]
    if comparison.failures:
        wrong = [f"the {stage} differs from {against} on {k:,} of {n:,} events" for stage, n, k in own if k]
        said = f"No. In {name}, {joined(wrong)}." if wrong else f"No. {name}: {comparison.failures[0]}"
        departures = (x.proof.departure for x in comparison.stages.values() if x.proof and wrong)
        said += next((f" At layer {each.layer!r}, {each.text}." for each in departures if each), "")
        whose = f"the stages of {name}" if len(comparisons) > 1 else "its stages"
        return Answer(EQUAL, said, plot, State.BAD, f"{whose} do not agree")
    if not own:
        return Answer(EQUAL, NOTHING_COMPARED, plot, State.UNKNOWN, "no two stages were compared")
    fewest = min(n for _, n, _ in own)
    said = (
        f"In {name}, the {joined([stage for stage, _, _ in own])} "
        f"{'equals' if len(own) == 1 else 'equal'} {against} "
        f"bit for bit, on {'all' if fewest == events else f'at least {fewest:,} of the'} {events:,} "
        f"{kind}events."
    )
    if not {"rtl", "vendor", "netlist", "board"} & set(comparison.compared):
        return Answer(EQUAL, f"{said} No RTL was run.", plot, State.UNKNOWN, "no RTL was run")
    undecided = proof_sentences(comparison, Status.UNDECIDED)
    for each in (*proof_sentences(comparison, Status.EQUAL), *undecided):
        said += f" T{each[1:].partition('. ')[0].rstrip('.')}."
    if undecided:
        return Answer(EQUAL, said, plot, State.UNKNOWN, "the proof of its RTL is undecided")
    return Answer(EQUAL, f"Yes. {said}", plot, State.GOOD)
