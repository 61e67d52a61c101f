"""An audit's report.html, summary.json and scores.parquet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.audit.gathering import AuditEvents
from blindmap.audit.part import AuditPart, counted
from blindmap.comparison.result import Comparison
from blindmap.deployments.result import Deployment
from blindmap.design import Design
from blindmap.files import write_json
from blindmap.progress import step, track
from blindmap.questions.scores_file import stage_columns, write_scores
from blindmap.report import Page, Section, write_page
from blindmap.report.wording import joined

AUDIT_FORMAT = 1
RESULTS = ("summary.json", "scores.parquet", "report.html", "report_figures")
BATCH_EVENTS = 1 << 20


@dataclass(frozen=True)
class Audit(Deployment):
    """What an audit found. Its files are already written, and a notebook shows its report."""

    warnings: Sequence[str] = ()
    """What could not be checked."""


def write_audit(
    out: Path,
    designs: Sequence[Design],
    comparisons: Mapping[str, Comparison],
    parts: Sequence[Sequence[AuditPart]],
    events: AuditEvents,
    changes: AuditPart | None = None,
    answers: AuditPart | None = None,
) -> Audit:
    """`parts` has those of each design. A failure opens the report; otherwise what changed does."""
    write_scores(out, _batches(designs, comparisons, events))
    ordered = [*filter(None, (changes, answers)), *(part for group in parts for part in group)]
    ordered.sort(key=lambda part: not part.headline)
    failures = [f"{name}: {each}" for name, comparison in comparisons.items() for each in comparison.failures]
    findings = list(dict.fromkeys([*failures, *(text for part in ordered for text in part.findings)]))
    notes = list(dict.fromkeys(text for part in ordered for text in part.notes))
    verdicts = {comparison.agree for comparison in comparisons.values()}
    summary = {
        "format": AUDIT_FORMAT,
        "agree": False if False in verdicts else None if None in verdicts else True,
        "data": {"origin": events.origin, "classes": events.sizes},
        "designs": [{key: value for part in group for key, value in part.summary.items()} for group in parts],
        "changes": changes and changes.summary,
        **(answers.summary if answers else {}),
        "warnings": notes,
        "versions": {"blindmap": metadata.version("blindmap")},
    }
    sections = [section for part in ordered for section in part.sections]
    sections[:0] = (
        [Section("", headlines)] if (headlines := [x.headline for x in ordered if x.headline]) else []
    )
    title, subtitle = f"Audit of {joined(list(comparisons))}", f"{counted(len(events))}: {events.origin}."
    with step("Writing the report"):
        write_page(Page(title, subtitle, notes, findings, sections), out / "report.html")
    write_json(out / "summary.json", summary)
    tables = [table for part in ordered for table in part.tables]
    warnings = [text for group in parts for text in group[0].notes]
    said = [f"Data: {events.origin}.", *findings[len(failures) :]]
    said += [f"Note: {text}" for text in notes if text not in warnings]
    failure = "\n".join(failures) or None
    return Audit(
        summary, tables, said, failure, out / "report.html", warnings, comparisons=[*comparisons.values()]
    )


def _batches(
    designs: Sequence[Design], comparisons: Mapping[str, Comparison], events: AuditEvents
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    import pyarrow as pa

    batches = [
        (name, span.start, first, min(first + BATCH_EVENTS, span.stop))
        for name, span in events.spans.items()
        for first in range(span.start, span.stop, BATCH_EVENTS)
    ]
    for name, start, first, end in track(batches, "Writing the scores", len(batches)):
        columns = {"event": np.arange(first - start, end - start), "class": pa.repeat(name, end - first)}
        descriptive: dict[str, Any] = {}
        for design in designs:
            prefix = f"{design.name}:" if len(designs) > 1 else ""
            selectors, others = stage_columns(
                comparisons[design.name].scores, bool(design.score), first, end, prefix
            )
            columns |= selectors
            descriptive |= others
        yield columns, descriptive | {name: values[first:end] for name, values in events.columns.items()}
