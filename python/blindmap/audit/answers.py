"""An audit's answers about rates, maps, blind spots and the menu, from each design's scores."""

from collections.abc import Sequence

from blindmap.audit.census import Census
from blindmap.audit.part import AuditPart
from blindmap.audit.stages import StageAudit
from blindmap.deploy.questions import Questions, operating_points, threshold_table
from blindmap.report import Section, tables
from blindmap.report.findings import retention_findings, sample_advice
from blindmap.report.retention import retention_sections
from blindmap.report.review import review_tables


def answer(questions: Questions, results: Sequence[StageAudit], census: Census, reference: str) -> AuditPart:
    """Thresholds are set on all of the reference's events, since an audit trains nothing."""
    scores = {result.audited.design.name: result.all_scores.astype(float, copy=False) for result in results}
    columns, spans = census.columns, census.spans
    analysis, points = questions.analyse(census.labels, scores, reference, columns, census.searched), {}
    for result, (name, own) in zip(results, scores.items(), strict=True):
        weights = columns[questions.weight][spans[reference]] if questions.weight else None
        judged, audited = {each: own[census.labels.rows(each)] for each in analysis.partners}, result.audited
        step, setting = audited.rule.step(audited.design.graph), (own[spans[reference]], weights)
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
