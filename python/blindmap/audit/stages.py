"""Run every stage of one design on the events, and hold each to the project's own C++."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.audit.census import Census, FileScores
from blindmap.audit.deployed import DeployedDesign
from blindmap.audit.designs import Audited
from blindmap.audit.events import AuditEvents
from blindmap.audit.exported import ExportedDesign
from blindmap.audit.options import AuditOptions
from blindmap.deploy.agreement import StageComparison, spread
from blindmap.deploy.claim import design_files, file_claim, named_from
from blindmap.deploy.stage_choice import no_rtl
from blindmap.errors import CheckFailed, InputError
from blindmap.labels import listing
from blindmap.toolchain.yosys import NETLIST

# cocotb drives some thousands of cycles a second, so this is minutes. --vendor-events asks for more.
VENDOR_CYCLES = 200_000
FEWEST_VENDOR_EVENTS = 16


@dataclass
class StageAudit:
    """What the stages of one design gave."""

    audited: Audited
    rows: np.ndarray
    claim: dict[str, Any]
    stages: dict[str, dict[str, Any]]
    """As in summary.json."""
    scores: dict[str, tuple[np.ndarray | None, np.ndarray]] = field(default_factory=dict)
    """For each stage: the numbers of the events that it ran, or None for all; and their scores."""
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def all_scores(self) -> np.ndarray:
        """(events,): the C++'s if it scored them all, and otherwise the emulator's."""
        return next(scores for ran, scores in self.scores.values() if ran is None)

    @property
    def agree(self) -> bool | None:
        """None if only the C++ could run, so that nothing was compared."""
        return False if self.failures else (len(self.stages) > 1 or None)


def audit_stages(audited: Audited, events: AuditEvents, census: Census, options: AuditOptions) -> StageAudit:
    design, rows = audited.design, events.rows(audited.design)
    comparison = StageComparison(design, "hls", options.threads)
    result = StageAudit(audited, rows, file_claim(_files(audited)), comparison.stages)
    if isinstance(design, DeployedDesign) and "quantized" in audited.stages:
        design.load_model()
    truth = comparison.run(rows, ["hls"])["hls"]

    def keep(stage: str, chosen: np.ndarray, outputs: np.ndarray) -> None:
        ran = None if len(chosen) == len(census) else events.among_all(chosen)
        result.scores[stage] = ran, audited.rule(rows[chosen] if len(chosen) < len(rows) else rows, outputs)

    keep("hls", np.arange(len(rows)), truth)
    faults = []
    for stage in audited.stages[1:]:
        chosen = spread(len(rows), _share(stage, audited, options) or len(rows))
        try:
            if stage == "rtl" and not _has_rtl(result, options):
                continue
            if stage == "vendor":
                got = _run_vendor(result, comparison, events, chosen, truth[chosen])
            else:
                cocotb = len(rows) > 1 and design.rtl_style == "unrolled"
                got = comparison.run_on(chosen, rows, stage, truth, cocotb)
        except CheckFailed as error:
            result.stages[stage] = {"events": 0, "mismatches": None, "failure": str(error)}
        else:
            keep(stage, chosen, got)
        if first := result.stages[stage].get("first_mismatch"):
            event = chosen[first["event"]] if stage == "vendor" else first["event"]
            first |= {
                "event": int(events.among_all(np.array(event))),
                "event_place": events.place(int(event)),
                "source": design.hls.place_of(first["layer"]),
            }
        faults += [f"{stage}: {said}" for said in [result.stages[stage].get("failure")] if said]
    if isinstance(design, ExportedDesign) and design.manifest.kind == "patterns" and "rtl" in audited.stages:
        result.stages["patterns"] = facts = design.check_patterns()
        faults += [f"patterns: {facts['failure']}"] if "failure" in facts else []
    result.failures += [*comparison.failures, *faults, *design.hls.stale_weights, *_timing_faults(result)]
    if isinstance(design, DeployedDesign) and design.edited:
        (result.failures or result.notes).append(f"Changed since the deployment: {listing(design.edited)}.")
    if isinstance(design, DeployedDesign) and design.lacks_rtl and not options.stage:
        result.notes.append(no_rtl(audited.folder))
    if audited.not_installed:
        result.notes.append(
            f"Skipped by the light install, and so not checked: {', '.join(audited.not_installed)}. "
            "Install it all: make setup."
        )
    if scored := census.scored.get(design.name):
        _add_the_rest(result, scored, events.among_all(np.arange(len(rows))))
    if design.hls.unread:
        result.notes.append(design.hls.unread if "rtl" in result.stages else design.hls.limitation)
    if file_claim(_files(audited)) != result.claim:
        raise InputError(f"The files of {design.name} changed during the audit. Run it again.")
    return result


def _add_the_rest(result: StageAudit, scored: FileScores, held: np.ndarray) -> None:
    """One stage scored every event of the files. It must have given the `held` ones what it gives here."""
    stage, scores = scored.stage, scored.readings["half"]
    if stage in result.scores and not np.array_equal(scores[held], result.scores[stage][1], equal_nan=True):
        raise CheckFailed(
            f"The {stage} scores that were kept of the files are not those that it gives here. Give every "
            "worker the same blindmap and project, and choose another --out."
        )
    result.scores[stage] = None, scores
    if len(held) < len(scores):
        facts = result.stages[stage]
        facts |= {"compared_events": facts["events"]} if stage != "hls" else {}
        facts["events"] = len(scores)


def _files(audited: Audited) -> dict[str, Path]:
    design = audited.design
    files = named_from(audited.folder, design.hls.files)
    if isinstance(design, DeployedDesign):
        files |= design_files(audited.folder)
    if isinstance(design, DeployedDesign) and "netlist" in design.stages and "netlist" in audited.stages:
        files |= named_from(design.folder, [design.netlist.folder / NETLIST])
    if isinstance(design, ExportedDesign):
        files |= named_from(audited.folder, design.files)
    elif "vendor" in audited.stages:
        files |= named_from(design.vendor.folder, design.vendor.files, "vendor/")
    return files


def _has_rtl(result: StageAudit, options: AuditOptions) -> bool:
    """Our generators have limits that a project need not keep to. A deployment's RTL exists already."""
    design = result.audited.design
    try:
        design.write_rtl()
    except InputError as error:
        if options.stage or options.rtl or options.rtl_events or isinstance(design, DeployedDesign):
            raise
        result.notes.append(f"There is no rtl stage. {error}")
        return False
    return True


def _share(stage: str, audited: Audited, options: AuditOptions) -> int | None:
    """The most events that a stage runs."""
    if stage != "vendor":
        return options.rtl_events if stage in ("rtl", "netlist") else None
    affordable = VENDOR_CYCLES // audited.design.vendor.cycles_per_event
    return options.vendor_events or max(FEWEST_VENDOR_EVENTS, affordable)


def _run_vendor(
    result: StageAudit,
    comparison: StageComparison,
    events: AuditEvents,
    chosen: np.ndarray,
    truth: np.ndarray,
) -> np.ndarray:
    design, rows = result.audited.design, result.rows[chosen]
    steps = design.graph.decode(np.ones(design.graph.output_size))
    expected = (truth / steps).astype(np.int64)
    seen = design.run_vendor(rows, events.words(chosen), comparison.threads, expected=expected)
    comparison.add("vendor", rows, seen.codes * steps, truth)
    kept = ("latency_cycles", "interval_cycles", "stated_latency", "cocotb_events", "simulator", "failure")
    result.stages["vendor"] |= {key: getattr(seen, key) for key in kept}
    result.stages["vendor"] |= {"top": design.vendor.top, "language": design.vendor.language}
    result.notes += seen.notes
    return seen.codes * steps


def _timing_faults(result: StageAudit) -> Iterator[str]:
    design, measured = result.audited.design, result.stages.get("rtl", {})
    for key, stated in design.stated_timing().items() if isinstance(design, DeployedDesign) else ():
        if measured.get(key, stated) != stated:
            what = key.removesuffix("_cycles")
            yield f"rtl: the {what} is {measured[key]:g} cycles, and the deployment states {stated:g}."
