"""What an audit says of each design once its stages have been compared, and of its versions together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from blindmap.audit.blind_map_views import BlindMap, blind_map
from blindmap.audit.gathering import AuditEvents, FileScores
from blindmap.audit.inputs import inspect_inputs
from blindmap.audit.part import AuditPart, counted, short_names
from blindmap.audit.recorded import READINGS, as_read, compare_recorded
from blindmap.audit.versions import Version, VersionChanges, compare_versions
from blindmap.comparison.result import Comparison, StageScores
from blindmap.comparison.views import RTL_CAVEAT, proof_blocks, proof_sentences, stage_in_words, stage_table
from blindmap.data.kinds import Kind
from blindmap.data.level1 import LEVEL1_INPUT_NAMES
from blindmap.design import Design
from blindmap.equivalence.result import Status
from blindmap.errors import CheckFailed
from blindmap.questions.rates import Questions
from blindmap.report import Section, Table
from blindmap.report.wording import joined

_IN_WORDS = {
    "quantized": "the saved model",
    "emulator": "the emulator",
    "rtl": "blindmap's RTL",
    "netlist": "its netlist",
}


def over_all_events(comparison: Comparison, events: AuditEvents, scored: FileScores | None) -> Comparison:
    """A comparison of the held events, numbered among them all, with the scores of the rest."""
    for first in filter(None, (each.first_mismatch for each in comparison.stages.values())):
        first.event = int(events.held[first.event])
        first.event_place = events.place(first.event)
    if not scored:
        return comparison
    stage, scores = scored.stage, scored.readings["half"]
    if stage in comparison.scores and not np.array_equal(
        scores[events.held], comparison.scores[stage].values
    ):
        raise CheckFailed(
            f"The {stage} scores that were stored for the files are not those that it gives here. Give every "
            "worker the same blindmap and project, and choose another --out."
        )
    if len(events.held) < len(events):
        for name, (values, ran) in comparison.scores.items():
            comparison.scores[name] = StageScores(values, events.held if ran is None else events.held[ran])
        if stage != comparison.against:
            comparison.stages[stage].compared_events = len(events.held)
        comparison.scores[stage], comparison.stages[stage].events = StageScores(scores), len(scores)
    return comparison


def design_parts(
    design: Design,
    comparison: Comparison,
    events: AuditEvents,
    bits: Sequence[str],
    has_data: bool,
    threads: int,
) -> list[AuditPart]:
    """The comparison of its stages comes first. `bits` are the recorded ones of its thresholds."""
    parts, scored = [_stages(design, comparison, len(events))], events.scored.get(design.name)
    parts.append(_budget(design))
    if bits:
        readings = {"half": comparison.firmware_scores, **(scored.readings if scored else {})}
        has_station = any(each.is_test_vector for each in events.level1.values())
        wanted = [reading for reading in READINGS if reading != "station" or has_station]
        for reading in {*wanted} - readings.keys():
            rows = as_read(events.rows, reading, events.station_phi)
            readings[reading] = design.scorer("hls", threads).scores(rows)
        codes = {reading: design.codes(readings[reading]) for reading in wanted}
        part = compare_recorded(
            design.name, codes, list(zip(design.thresholds, bits, strict=True)), events.level1
        )
        parts.append(replace(part, summary={"recorded": part.summary}))
    if "emulator" in design.stages:
        plain = [f"{port.name}[{i}]" for port in design.graph.inputs for i in range(port.size)]
        names = LEVEL1_INPUT_NAMES if events.level1 else design.inputs.names or plain
        parts.append(inspect_inputs(design, events.rows, names, has_data))
    return parts


def map_of(
    design: Design, comparison: Comparison, events: AuditEvents, reference: str | None, threads: int
) -> BlindMap | None:
    """`reference` is the background class: empty if none stands out, and None with no --data."""
    if "emulator" not in design.stages or not design.thresholds or comparison.failures:
        return None
    is_level1, base, into = (
        bool(events.level1) or design.inputs.kind is Kind.LEVEL1,
        events.rows,
        "the events",
    )
    if reference is None and is_level1:
        base, into = np.zeros((1, design.inputs.size)), "empty events (no --data was given)"
    elif reference is None:
        into = f"{events.origin.partition(',')[0]} (no --data was given)"
    elif reference:
        span, called = events.spans[reference], short_names(events.sizes)[reference]
        base, into = base[(events.held >= span.start) & (events.held < span.stop)], f"the events of {called}"
    return blind_map(design, base, into, is_level1, threads)


def version_changes(
    designs: Sequence[Design],
    scores: Mapping[str, np.ndarray],
    events: AuditEvents,
    reference: str,
    menu: Mapping[str, np.ndarray],
    questions: Questions,
) -> VersionChanges:
    versions = [Version(each.name, each.codes(scores[each.name]), each.thresholds) for each in designs]
    kinematics = {name: events.columns[name] for name in events.searched if events.level1}
    are_vectors = any(each.is_test_vector for each in events.level1.values())
    weights = events.columns[questions.weight] if questions.weight else None
    alphas = questions.alphas if questions.alpha or questions.rate else ()
    return compare_versions(
        versions,
        events.labels,
        reference,
        kinematics,
        menu=menu,
        test_vectors=are_vectors,
        weights=weights,
        alphas=alphas,
    )


def _stages(design: Design, comparison: Comparison, events: int) -> AuditPart:
    name, stages, digests = design.name, comparison.stages, comparison.digests
    table = stage_table(stages, comparison.against, f"Stages of {name}")
    blocks: list[str | Table] = [
        table,
        f"These results are for {counted(len(digests.files), 'file')} with the joint hash {digests.digest}. "
        "summary.json has the SHA-256 of each.",
    ]
    if "rtl" in stages:
        blocks.append(RTL_CAVEAT)
    if (vendor := stages.get("vendor")) and vendor.simulator:
        blocks.append(f"The project's RTL, {vendor.top}, ran under {vendor.simulator}.")
    blocks += proof_blocks(comparison)
    summary = {
        "name": name,
        "agree": comparison.agree,
        #: By name.
        "stages": comparison.stages_json(),
        #: Each difference, in a sentence.
        "failures": comparison.failures,
        #: Why the C++ could not be read into a graph, if it could not.
        "unread": design.hls.unread,
        "score": design.score and str(design.score),
        **digests.to_json(),
    }
    findings = [f"{name}: {each}" for each in comparison.failures or [_agreement(comparison, events)]]
    findings += [f"{name}: {each}" for each in proof_sentences(comparison, Status.EQUAL)]
    if comparison.firmware != "hls":
        findings.append(f"{name}: rates and counts of kept events are from the emulator's scores.")
    notes = [
        f"{name}: {each}" for each in (*proof_sentences(comparison, Status.UNDECIDED), *comparison.notes)
    ]
    return AuditPart(summary, findings, notes, [Section(f"Stages: {name}", blocks)], [table])


def _budget(design: Design) -> AuditPart:
    if not (budget := design.hls_budget()):
        return AuditPart({"hls_budget": None}, [], [], [], [])
    findings = [f"{design.name}: {each}" for each in budget.findings() if budget.excesses]
    notes = [f"{design.name}: {each}" for each in budget.cautions]
    return AuditPart(
        {"hls_budget": budget.to_json()},
        findings,
        notes,
        [budget.section(f"HLS budget: {design.name}")],
        [],
        findings[:1],
    )


def _agreement(comparison: Comparison, events: int) -> str:
    if not comparison.agree:
        return f"its C++ ran on {counted(events)}, and nothing was compared with it."
    by_count: dict[int, list[str]] = {}
    for stage, result in comparison.stages.items():
        if stage in _IN_WORDS:
            by_count.setdefault(result.compared_events or result.events, []).append(_IN_WORDS[stage])
    said = [
        f"its C++ equals {joined(ours)} bit for bit on "
        f"{'all' if n == events else f'{n:,} of the'} {counted(events)}"
        for n, ours in by_count.items()
    ]
    if vendor := comparison.stages.get("vendor"):
        said.append(
            f"{stage_in_words('vendor', vendor)} equals the C++ bit for bit on "
            f"{counted(vendor.events)}, with a "
            f"latency of {counted(vendor.latency_cycles or 0, 'cycle')} and an interval of "
            f"{vendor.interval_cycles:,}"
        )
    return f"{', and '.join(said)}."
