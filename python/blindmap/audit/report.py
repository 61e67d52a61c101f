"""An audit's report.html and summary.json."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from blindmap.audit.census import Census
from blindmap.audit.part import AuditPart, counted
from blindmap.audit.scores_file import write_scores
from blindmap.audit.stages import StageAudit
from blindmap.deploy.agreement import RTL_CAVEAT, stage_table
from blindmap.deploy.recipe import Deployment
from blindmap.files import write_json
from blindmap.progress import step
from blindmap.report import Page, Section, Table, write_page
from blindmap.report.wording import joined

AUDIT_FORMAT = 1
RESULTS = ("summary.json", "scores.parquet", "report.html", "report_figures")
_IN_WORDS = {
    "quantized": "the saved model",
    "emulator": "the emulator",
    "rtl": "blindmap's RTL",
    "netlist": "its netlist",
}


@dataclass(frozen=True)
class Audit(Deployment):
    """What an audit found. Its files are already written, and a notebook shows its report."""

    warnings: Sequence[str] = ()
    """What could not be checked."""


def stages_part(result: StageAudit) -> AuditPart:
    """The comparison of one design's stages."""
    design, stages = result.audited.design, result.stages
    table = replace(stage_table(stages), title=f"Stages of {design.name} (mismatches are against hls)")
    claim = f"This holds for the {counted(len(result.claim['files']), 'file')} with digest "
    claim += f"{result.claim['digest']}, and lapses if one changes. summary.json has the SHA-256 of each."
    blocks: list[str | Table] = [table, claim, *[RTL_CAVEAT] * ("rtl" in stages)]
    if simulator := stages.get("vendor", {}).get("simulator"):
        blocks.append(f"The vendor's {design.vendor.top} ran under {simulator}.")
    summary = {"name": design.name, "agree": result.agree, "stages": stages, "failures": result.failures}
    summary |= {"unread": design.hls.unread, "score": str(result.audited.rule), **result.claim}
    findings = [f"{design.name}: {each}" for each in result.failures] or [_agreement(result)]
    if "compared_events" in stages.get("emulator", {}):
        findings.append(f"{design.name}: rates and counts of kept events are from the emulator's scores.")
    notes = [f"{design.name}: {each}" for each in result.notes]
    return AuditPart(summary, findings, notes, [Section(f"Stages: {design.name}", blocks)], [table])


def _agreement(result: StageAudit) -> str:
    name, stages = result.audited.design.name, result.stages
    events, vendor = len(result.all_scores), stages.get("vendor")
    if not result.agree:
        return f"{name}: its C++ ran on {counted(events)}, and nothing was compared with it."
    by_count: dict[int, list[str]] = {}
    for stage in filter(stages.__contains__, _IN_WORDS):
        facts = stages[stage]
        by_count.setdefault(facts.get("compared_events", facts["events"]), []).append(_IN_WORDS[stage])
    said = [
        f"its C++ equals {joined(ours)} bit for bit on "
        f"{'all' if n == events else f'{n:,} of the'} {counted(events)}"
        for n, ours in by_count.items()
    ]
    if vendor:
        language = "VHDL" if vendor["language"] == "vhdl" else "Verilog"
        said.append(
            f"the vendor's {language} equals the C++ bit for bit on {counted(vendor['events'])}, with a "
            f"latency of {counted(vendor['latency_cycles'], 'cycle')} and an interval of "
            f"{vendor['interval_cycles']:,}"
        )
    return f"{name}: {', and '.join(said)}."


def write_audit(
    out: Path,
    results: Sequence[StageAudit],
    parts: Sequence[Sequence[AuditPart]],
    changes: AuditPart | None,
    answers: AuditPart | None,
    census: Census,
) -> Audit:
    """`parts` has those of each design, `stages_part` first.

    A failure opens the report; otherwise what changed does.
    """
    write_scores(out, results, census)
    opening = [part for part in (changes, answers) if part]
    ordered = [*opening, *(part for group in parts for part in group)]
    failures = [f"{result.audited.design.name}: {each}" for result in results for each in result.failures]
    findings = list(dict.fromkeys([*failures, *(text for part in ordered for text in part.findings)]))
    notes = list(dict.fromkeys(text for part in ordered for text in part.notes))
    verdicts = {result.agree for result in results}
    summary = {
        "format": AUDIT_FORMAT,
        "agree": False if False in verdicts else None if None in verdicts else True,
        "data": {"origin": census.origin, "classes": dict(census.sizes)},
        "designs": [{key: value for part in group for key, value in part.summary.items()} for group in parts],
        "changes": changes and changes.summary,
        **(answers.summary if answers else {}),
        "warnings": notes,
        "versions": {"blindmap": metadata.version("blindmap")},
    }
    names = joined([result.audited.design.name for result in results])
    sections = [section for part in ordered for section in part.sections]
    subtitle = f"{counted(len(census))}: {census.origin}."
    with step("Writing the report"):
        write_page(Page(f"Audit of {names}", subtitle, notes, findings, sections), out / "report.html")
    write_json(out / "summary.json", summary)
    tables = [table for part in ordered for table in part.tables]
    said = [f"Data: {census.origin}.", *findings[len(failures) :]]
    warnings = [text for group in parts for text in group[0].notes]
    said += [f"Note: {text}" for text in notes if text not in warnings]
    return Audit(summary, tables, said, "\n".join(failures) or None, out / "report.html", warnings)
