"""An audit's answers about rates, maps, blind spots and the menu, from each design's scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from blindmap.audit.gathering import AuditEvents
from blindmap.audit.menu import MENU_COLUMN
from blindmap.audit.part import AuditPart
from blindmap.design import Design
from blindmap.questions.rates import Questions, operating_points, threshold_table
from blindmap.report import Section, tables
from blindmap.report.findings import retention_findings, sample_advice
from blindmap.report.page import Answer
from blindmap.report.retention import retention_sections
from blindmap.report.retention_answers import spot_answer
from blindmap.report.review import review_tables


def answer(
    questions: Questions,
    designs: Sequence[Design],
    scores: Mapping[str, np.ndarray],
    events: AuditEvents,
    reference: str,
    menu: Mapping[str, np.ndarray],
) -> tuple[AuditPart, Answer | None]:
    """Also the last design's blind spot, if one is confirmed. All of the background sets the thresholds."""
    scores = {name: each.astype(float, copy=False) for name, each in scores.items()}
    columns = dict(events.columns)
    if events.seeds:
        questions = replace(questions, menu=((MENU_COLUMN,) if len(menu) == len(events.sizes) else ()))
        columns |= {name: np.concatenate([menu[each] for each in events.sizes]) for name in questions.menu}
    analysis = questions.analyse(events.labels, scores, reference, columns, events.searched)
    setting, points = events.spans[reference], {}
    weights = events.columns[questions.weight][setting] if questions.weight else None
    for design in designs:
        own = scores[design.name]
        judged = {each: own[events.labels.rows(each)] for each in analysis.partners}
        points[design.name] = operating_points(
            analysis,
            design.name,
            design.score_step,
            design.thresholds,
            (own[setting], weights),
            judged,
            questions.input_rate,
        )
    loads = [threshold_table(each, f"Thresholds to load in {name}") for name, each in points.items() if each]
    part = AuditPart(
        {
            "retention": analysis.to_json(),
            "operating_points": [{"design": name, **p} for name in points for p in points[name]],
        },
        retention_findings(analysis),
        analysis.warnings + sample_advice(analysis),
        [*retention_sections(analysis), Section("Thresholds to load", loads)],
        [*tables.retention_tables(analysis), *review_tables(analysis), *loads],
    )
    return part, spot_answer(analysis, designs[-1].name)
