"""The sections of a page that show a retention analysis."""

from blindmap.metrics import Analysis
from blindmap.report import plots, tables
from blindmap.report.figures import coloured
from blindmap.report.findings import describe_sample, retention_findings, sample_advice
from blindmap.report.page import Page, Plot, Section
from blindmap.report.retention_answers import retention_opening
from blindmap.report.review import review_sections

DETECTION = (
    "A rate is the share of the background that a threshold keeps. Efficiency is the share of another "
    "class that it keeps, and the rest is missed. The paper and the JSON say detection and assimilation."
)
DRIFT = (
    "Drift is the loss of efficiency from the baseline, on the same events. Recalibrating compares the "
    "stages at one rate. Keeping the baseline's threshold shows what happens if nobody recalibrates, and "
    "means something only if the scores share a scale."
)
OVERLAP = (
    "Selectors back each other up only if they miss different events. Phi is the correlation of their "
    "misses: 1 if they are the same, 0 if independent. For a second selector, the first gives up half of "
    "its rate, and an event is kept if either keeps it."
)
GAP = "The same model is judged both ways: each class in turn is the background, and sets its own threshold."


def retention_page(analysis: Analysis, title: str) -> Page:
    """The findings, tables and figures of `analysis`, for `write_page`."""
    with coloured(analysis.distinct):
        verdict, answers = retention_opening(analysis) if analysis.rows else (None, [])
        notes = analysis.warnings + sample_advice(analysis)
        findings, sections = retention_findings(analysis), retention_sections(analysis)
    return Page(title, describe_sample(analysis), notes, findings, sections, verdict, answers)


def retention_sections(analysis: Analysis) -> list[Section]:
    """Those sections for which the analysis has something to show."""
    sections = []
    if analysis.distributions:
        caption = "Scores by class, with the thresholds. The outer bins also hold what lies beyond them."
        sections.append(Section("Scores", [Plot("scores", plots.score_distributions(analysis), caption)]))
    if analysis.rows:
        caption = "Efficiency against rate. Bands are 95% intervals at each rate."
        curves = [Plot("detection", plots.detection_curves(analysis), caption)] if analysis.curves else []
        sections.append(Section("Efficiency", [DETECTION, *curves, *tables.retention_tables(analysis)]))
    sections += review_sections(analysis)
    if drift := tables.drift_tables(analysis):
        figures = [
            Plot(
                f"drift-{partner}",
                plots.drift_by_stage(analysis, partner),
                f"Drift on {partner} from {analysis.baseline}, with paired 95% intervals.",
            )
            for partner in analysis.partners
        ]
        sections.append(Section("Drift", [DRIFT, *figures, *drift]))
    if gaps := tables.gap_tables(analysis):
        sections.append(Section("Direction", [GAP, *gaps]))
    if overlap := tables.overlap_tables(analysis):
        figures = [
            Plot(
                f"overlap-{partner}",
                plots.overlap_map(analysis, partner),
                f"Miss overlap on {partner}. Red pairs fail together; grey is undefined.",
            )
            for partner in analysis.partners
        ]
        sections.append(Section("Shared misses", [OVERLAP, *figures, *overlap]))
    if analysis.bins:
        figures = [
            Plot(
                f"map-{column}-{partner}",
                plots.blind_spot_map(analysis, column, partner),
                f"Efficiency for {partner} by {column}, with one threshold for all bins. Dark is blind.",
            )
            for column, partner in dict.fromkeys((row.column, row.partner) for row in analysis.bins)
        ]
        sections.append(Section("Blind-spot maps", [*figures, *tables.bin_tables(analysis)]))
    return sections
