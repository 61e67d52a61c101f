"""An audit's working points: each design's rate, pure rate and efficiencies at each threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.audit.gathering import AuditEvents
from blindmap.audit.menu import MenuDecisions
from blindmap.audit.part import AuditPart, short_names
from blindmap.design import Design
from blindmap.metrics.rates import shortfall, threshold
from blindmap.metrics.sample import ScoreSample
from blindmap.metrics.working_points import ClassEvents, WorkingPoint, measure_point
from blindmap.questions.rates import Questions
from blindmap.questions.working_points import pileup_plots, point_tables
from blindmap.report import Section

METHOD = (
    "The rate is the share of {reference} that fires{scaled}. An event is pure, or added to the menu, if the "
    "design keeps it and the menu does not. Brackets are 95% intervals."
)


@dataclass(frozen=True)
class Rates:
    """Classes go by their short names."""

    points: Mapping[str, Sequence[WorkingPoint]]
    """By design."""
    summaries: Mapping[str, dict[str, Any]]
    reference: str
    input_hz: float | None
    part: AuditPart


def measure_rates(
    designs: Sequence[Design],
    scores: Mapping[str, np.ndarray],
    events: AuditEvents,
    reference: str,
    menu: MenuDecisions,
    questions: Questions,
    input_hz: float | None,
) -> Rates:
    """`reference` is empty if no class is known to be the background."""
    short, weights = short_names(events.sizes), events.columns.get(questions.weight or "")
    points, summaries = {}, {}
    for design in designs:
        classes = {
            name: ClassEvents(
                scores[design.name][span],
                None if weights is None else weights[span],
                menu.fired.get(name),
                events.pileup.get(name),
            )
            for name, span in events.spans.items()
        }
        codes: list[tuple[int, float | None]] = [(code, None) for code in design.thresholds]
        if questions.alpha or questions.rate or (questions.are_asked and not codes):
            codes += _set_for(questions.alphas, design, classes[reference], len(classes) > 1)
        measured = [
            measure_point(f"code {code}", (code - 0.5) * design.score_step, classes, reference)
            for code, _ in codes
        ]
        summaries[design.name] = {
            "working_points": [
                {"threshold": code, "alpha": alpha, **point.to_json(reference, input_hz)}
                for (code, alpha), point in zip(codes, measured, strict=True)
            ],
            **(_counts(design, classes) if design.thresholds else {}),
        }
        points[design.name] = [_renamed(point, short) for point in measured]
    called = short.get(reference, "")
    tables = point_tables(points, called, input_hz)
    method = METHOD.format(
        reference=called, scaled=f", times {input_hz:,.0f} crossings a second" if input_hz else ""
    )
    blocks = [f"{method} {menu.description}"] if called else []
    sections = [Section("Rates and efficiencies", [*blocks, *tables, *pileup_plots(points, input_hz)])]
    summary = {
        #: The seeds and columns that pure rates are measured against.
        "menu": menu.summary,
        #: What turns shares into rates.
        "input_rate_hz": input_hz,
    }
    part = AuditPart(summary, [], (menu.notes if tables else []), (sections if tables else []), tables)
    return Rates(points, summaries, called, input_hz, part)


def _set_for(
    alphas: Sequence[float], design: Design, reference: ClassEvents, may_skip: bool
) -> list[tuple[int, float]]:
    sample = ScoreSample(reference.scores, reference.weights)
    usable = [alpha for alpha in alphas if not (may_skip and shortfall(sample, alpha))]
    return [(round(threshold(sample, alpha) / design.score_step) + 1, alpha) for alpha in usable]


def _renamed(point: WorkingPoint, short: Mapping[str, str]) -> WorkingPoint:
    total, pure = ({short[name]: x for name, x in each.items()} for each in (point.total, point.pure))
    return WorkingPoint(point.label, total, pure, point.pileup)


def _counts(design: Design, classes: Mapping[str, ClassEvents]) -> dict[str, Any]:
    step = design.score_step
    counts = [
        {
            "threshold": code,
            "class": name,
            "kept": int(np.count_nonzero(events.scores >= np.float64((code - 0.5) * step))),
            "events": len(events.scores),
        }
        for code in design.thresholds
        for name, events in classes.items()
    ]
    return {"score_step": step, "thresholds": counts}
