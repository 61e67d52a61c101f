"""An audit's report.html, summary.json and scores.parquet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.audit.gathering import AuditEvents
from blindmap.audit.menu import MENU_COLUMN
from blindmap.audit.part import AuditPart, counted, short_names
from blindmap.comparison.result import Comparison
from blindmap.deployments.result import Deployment
from blindmap.design import Design
from blindmap.files import write_json
from blindmap.progress import step, track
from blindmap.questions.scores_file import stage_columns, write_scores
from blindmap.report import Page, write_page
from blindmap.report.answers import verdict
from blindmap.report.page import Answer
from blindmap.report.wording import joined

AUDIT_FORMAT = 1
RESULTS = ("summary.json", "scores.parquet", "report.html", "report_figures")
BATCH_EVENTS = 1 << 20
_OF_A_POINT = ("signals", "pileup")
MOST_CLASSES_SAID = 4


@dataclass(frozen=True)
class Audit(Deployment):
    """What an audit found. Its files are already written, and a notebook shows its report."""

    warnings: Sequence[str] = ()
    """What could not be checked."""

    def _tables(self) -> dict[str, Sequence[Mapping[str, Any]]]:
        points = [
            ({"design": design["name"], "threshold": point["threshold"]}, point)
            for design in self.summary["designs"]
            for point in design["working_points"]
        ]
        changes = self.summary["changes"] or {"comparisons": []}
        return {
            "working_points": [
                names | {key: value for key, value in point.items() if key not in _OF_A_POINT}
                for names, point in points
            ],
            **{key: [names | each for names, point in points for each in point[key]] for key in _OF_A_POINT},
            "changes": [
                {
                    "baseline": each["baseline"],
                    "version": each["version"],
                    **{key: value for key, value in row.items() if key != "kinematics"},
                }
                for each in changes["comparisons"]
                for row in each["rows"]
            ],
            **super()._tables(),
        }


def write_audit(
    out: Path,
    designs: Sequence[Design],
    comparisons: Mapping[str, Comparison],
    parts: Sequence[Sequence[AuditPart]],
    events: AuditEvents,
    changes: AuditPart | None,
    answers: Sequence[AuditPart],
    reviewed: str,
    opening: Sequence[Answer],
    menu: Mapping[str, np.ndarray],
) -> Audit:
    """`parts` has those of each design, and the verdict is on the one that is `reviewed`."""
    write_scores(out, _batches(designs, comparisons, events, menu))
    newest_first = [
        part
        for _, group in sorted(zip(designs, parts, strict=True), key=lambda x: x[0].name != reviewed)
        for part in group
    ]
    ordered = [*answers[:1], *filter(None, [changes]), *answers[1:], *newest_first]
    failures = [f"{name}: {each}" for name, comparison in comparisons.items() for each in comparison.failures]
    alarms = [text for part in ordered for text in part.alarms]
    findings = list(
        dict.fromkeys([*failures, *alarms, *(text for part in ordered for text in part.findings)])
    )
    notes = list(dict.fromkeys(text for part in ordered for text in part.notes))
    verdicts = {comparison.agree for comparison in comparisons.values()}
    of_designs = [{key: value for part in group for key, value in part.summary.items()} for group in parts]
    budget = next(each["hls_budget"] for each in of_designs if each["name"] == reviewed)
    judged = verdict(reviewed, opening, bool(budget and not budget["fits"]))
    sizes = [
        f"{size:,} of {name}"
        for name, size in zip(short_names(events.sizes).values(), events.sizes.values(), strict=True)
    ]
    is_simulated = "simulated" in " ".join([events.origin, *(x.origin for x in events.level1.values())])
    page = Page(
        f"Audit of {joined(list(comparisons))}",
        f"{counted(len(events))}: "
        + (f"{joined(sizes)}." if len(sizes) <= MOST_CLASSES_SAID else f"{len(sizes)} samples.")
        + (" Some or all are simulated." if is_simulated else ""),
        [f"Data: {events.origin}.", *notes],
        findings,
        [section for part in ordered for section in part.sections],
        judged,
        opening,
    )
    summary = {
        "format": AUDIT_FORMAT,
        #: Whether all stages of all designs are equal. Null if nothing could be compared.
        "agree": False if False in verdicts else None if None in verdicts else True,
        #: The words of the report's first screen.
        "verdict": page.opening_json(),
        "data": {"origin": events.origin, "classes": events.sizes},
        #: One for each folder. Each also has `hls_budget` and `overflows`, as for `deploy`, and its
        #: `ignored_inputs` and `clipped_inputs`.
        "designs": of_designs,
        #: With several folders, their `comparisons`.
        "changes": changes and changes.summary,
        **{key: value for part in answers for key, value in part.summary.items()},
        "warnings": notes,
        "versions": {"blindmap": metadata.version("blindmap")},
    }
    with step("Writing the report"):
        write_page(page, out / "report.html")
    write_json(out / "summary.json", summary)
    tables = [table for part in ordered for table in part.tables]
    warnings = [*answers[0].notes, *(text for group in parts for text in group[0].notes)]
    said = [f"Data: {events.origin}.", *findings[len(failures) :]]
    said += [*(f"Note: {text}" for text in notes if text not in warnings), judged.text]
    failure = "\n".join(failures) or None
    return Audit(
        summary,
        tables,
        said,
        failure,
        out / "report.html",
        warnings,
        comparisons=[*comparisons.values()],
        plots=page.plots,
    )


def _batches(
    designs: Sequence[Design],
    comparisons: Mapping[str, Comparison],
    events: AuditEvents,
    menu: Mapping[str, np.ndarray],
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
        if len(menu) == len(events.sizes):
            descriptive[MENU_COLUMN] = menu[name][first - start : end - start]
        yield columns, descriptive | {name: values[first:end] for name, values in events.columns.items()}
