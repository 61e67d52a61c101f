"""An audit's answers about rates, maps, blind spots and the menu, from each design's own C++."""

from collections.abc import Mapping, Sequence

import numpy as np

from blindmap.audit.part import AuditPart
from blindmap.audit.stages import StageAudit
from blindmap.deploy.questions import Questions, operating_points, threshold_table
from blindmap.report import Section, tables
from blindmap.report.findings import retention_findings, sample_advice
from blindmap.report.retention import retention_sections
from blindmap.report.review import review_tables


def answer(
    questions: Questions,
    results: Sequence[StageAudit],
    classes: np.ndarray,
    reference: str,
    columns: Mapping[str, np.ndarray],
    searched: Sequence[str],
) -> AuditPart:
    """Thresholds are set on all of the reference's events, since an audit trains nothing."""
    scores = {result.audited.design.name: result.scores["hls"] for result in results}
    analysis, points = questions.analyse(classes, scores, reference, columns, searched), {}
    for result, (name, own) in zip(results, scores.items(), strict=True):
        weights = columns[questions.weight][classes == reference] if questions.weight else None
        judged, audited = {each: own[classes == each] for each in analysis.partners}, result.audited
        step, setting = audited.rule.step(audited.design.graph), (own[classes == reference], weights)
        points[name] = operating_points(
            analysis, name, step, audited.thresholds, setting, judged, questions.input_rate
        )
    loads = [threshold_table(each, f"Thresholds to load in {name}") for name, each in points.items() if each]
    return AuditPart(
        {
            "retention": analysis.to_json(),
            "operating_points": [{"design": name, **p} for name in points for p in points[name]],
        },
        retention_findings(analysis),
        analysis.warnings + sample_advice(analysis),
        [*retention_sections(analysis), Section("Thresholds to load", loads)],
        [*tables.retention_tables(analysis), *review_tables(analysis), *loads],
    )
