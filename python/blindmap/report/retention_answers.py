"""The first screen's answers, as far as a retention analysis gives them. They are for its tightest alpha."""

import numpy as np

from blindmap.metrics import Analysis
from blindmap.metrics.results import Row
from blindmap.metrics.working_points import Share, WorkingPoint
from blindmap.report import plots, review_plots
from blindmap.report.answer_plots import efficiency_curves, stage_bars
from blindmap.report.answers import BLIND, EQUAL, rate_answer, signal_answer
from blindmap.report.page import Answer, Plot, State, Verdict
from blindmap.report.review import cuts_in_words
from blindmap.report.tables import shown
from blindmap.report.wording import joined, named, operating_point, points

MOST_SELECTORS = 3


def retention_opening(analysis: Analysis) -> tuple[Verdict, list[Answer]]:
    """Stages are judged by their drift from the baseline. With none, the best selector is named."""
    alpha = min(analysis.alphas)
    rows = shown(analysis, alpha=alpha).rows
    mean = {name: np.mean([x.detection for x in rows if x.selector == name]) for name in analysis.distinct}
    if analysis.baseline:
        names = list(dict.fromkeys([analysis.baseline, analysis.distinct[-1]]))
    else:
        names = sorted(mean, key=mean.__getitem__)[-MOST_SELECTORS:]
    versions = {name: _working_points(analysis, name) for name in names}
    point = analysis.operating_points[0]
    answers = [
        _stage_answer(analysis, alpha) if analysis.baseline else _choice_answer(analysis, names[-1], alpha),
        rate_answer(
            versions,
            analysis.reference,
            point.rate_hz and point.rate_hz / point.alpha,
            advice="--input-rate gives it in kHz.",
        ),
        signal_answer(versions, analysis.reference),
        blind_answer(analysis, names[-1]),
    ]
    doubts = "; ".join(each.reason for each in answers if each.state is State.DOUBT)
    at = f"At a rate of {operating_point(analysis, alpha)}"
    if analysis.baseline:
        said = (
            f"{at}, {doubts}."
            if doubts
            else f"{at}, no stage keeps measurably less than {analysis.baseline}."
        )
        return Verdict(said, State.DOUBT if doubts else State.GOOD), answers
    best = ("the most signal, " if len(mean) > 1 else "") + f"{mean[names[-1]]:.1%}"
    best += " on average" if len(analysis.partners) > 1 else f" of {named(analysis.partners[0])}"
    said = f"{at}, {names[-1]} keeps {best}" + (f", but {doubts}." if doubts else ".")
    return Verdict(said, State.DOUBT if doubts else State.PLAIN), answers


def _working_points(analysis: Analysis, selector: str) -> list[WorkingPoint]:
    def at(alpha: float, rows: list[Row]) -> WorkingPoint:
        first, events = rows[0], analysis.calibration_events
        achieved = Share.counted(round(first.achieved_alpha * events), events)._replace(
            value=first.achieved_alpha
        )
        total = {
            analysis.reference: achieved
            if first.evaluation_alpha is None
            else Share.estimated(first.evaluation_alpha)
        }
        total |= {row.partner: Share.estimated(row.detection) for row in rows}
        pure = {analysis.reference: first.pure_alpha} | {row.partner: row.pure_detection for row in rows}
        known = {name: Share.estimated(each) for name, each in pure.items() if each is not None}
        return WorkingPoint(f"rate {alpha:.3g}", total, known)

    return [
        at(alpha, [row for row in analysis.rows if (row.selector, row.alpha) == (selector, alpha)])
        for alpha in sorted(analysis.alphas)
    ]


def loss_from_baseline(analysis: Analysis, selectors: list[str]) -> str:
    """The greatest that the whole interval supports, at any alpha. Empty if there is none."""
    losses = [row for row in analysis.drift if row.selector in selectors and row.drift.ci[0] > 0]
    if not (worst := max(losses, key=lambda row: row.drift, default=None)):
        return ""
    return (
        f"{worst.selector} keeps {100 * worst.drift:.2g} points less of {named(worst.partner)} than "
        f"{worst.baseline} at a rate of {worst.alpha:.3g}"
    )


def _stage_answer(analysis: Analysis, alpha: float) -> Answer:
    base, rows = str(analysis.baseline), shown(analysis, alpha=alpha).drift
    twins = [name for name, twin in analysis.same_as.items() if twin == base]
    said = [f"The scores of {joined(twins)} equal those of {base} on every event."] if twins else []
    if not (worst := max(rows, key=lambda row: row.drift, default=None)):
        events = sum(analysis.evaluation_events[name] for name in analysis.partners)
        plot = twins and Plot(
            "first-stages", stage_bars([(base, x, events, 0) for x in twins]), "Signal events compared."
        )
        return Answer(EQUAL, " ".join(said) or "There is no other stage.", plot or None, State.GOOD)
    said.append(
        f"{worst.selector} differs from {base}: at equal rate its loss is "
        f"{points(worst.drift, ' points')} of "
        f"{named(worst.partner)}, with {worst.lost:,} events lost and {worst.gained:,} gained."
    )
    figure = plots.drift_by_stage(analysis, worst.partner, alpha)
    loss = loss_from_baseline(shown(analysis, alpha=alpha), analysis.distinct).partition(" at a rate")[0]
    plot = Plot("first-stages", figure, "Efficiency lost from the baseline.")
    return Answer(EQUAL, " ".join(said), plot, State.DOUBT if loss else State.GOOD, loss)


def _choice_answer(analysis: Analysis, best: str, alpha: float) -> Answer:
    question, partner = "How well does it separate?", analysis.partners[0]
    row = next(x for x in analysis.rows if (x.selector, x.partner, x.alpha) == (best, partner, alpha))
    said = (
        f"{best} has an AUC of {row.auc:.3f} on {named(partner)}. Give --baseline to compare stages "
        "with a model."
    )
    curve = [each for each in analysis.curves if (each.selector, each.partner) == (best, partner)]
    values = np.log10([each.alpha for each in curve]), np.array([each.detection for each in curve])
    plot = Plot(
        "first-curve",
        efficiency_curves({best: values}, "log10 of the rate", partner),
        "Efficiency against rate.",
    )
    is_inverted = row.auc.inverted
    reason = f"it ranks {named(partner)} below the background"
    return Answer(
        question, said, plot if curve else None, State.DOUBT if is_inverted else State.PLAIN, reason
    )


def spot_answer(analysis: Analysis, selector: str) -> Answer | None:
    """Its first confirmed blind spot."""
    source = analysis.same_as.get(selector, selector)
    if spot := next((x for x in analysis.blind_spots if x.selector == source and not x.baseline), None):
        said = (
            f"Where {cuts_in_words(spot.cuts)}, it keeps {spot.detection:.1%} of "
            f"{named(spot.partner)}, against "
            f"{spot.elsewhere:.1%} elsewhere. That region is {spot.share:.0%} of the class."
        )
        plot = Plot("first-blind", review_plots.spot_map(spot, is_small=True), "The blind spot, in red.")
        return Answer(BLIND, said, plot, State.DOUBT, f"it has a blind spot in {named(spot.partner)}")
    return None


def blind_answer(analysis: Analysis, selector: str) -> Answer:
    if found := spot_answer(analysis, selector):
        return found
    source, alpha = analysis.same_as.get(selector, selector), min(analysis.alphas)
    worst = min(
        (x for x in analysis.rows if (x.selector, x.alpha) == (source, alpha)), key=lambda x: x.detection
    )
    said = f"It misses {worst.assimilation:.1%} of {named(worst.partner)} at a rate of {alpha:.3g}."
    has_scores = any(each.selector == source for each in analysis.distributions)
    figure = has_scores and plots.score_distributions(analysis, source, worst.partner)
    plot_of_scores = Plot("first-blind", figure, "Scores, and the thresholds.") if figure else None
    if analysis.searches:
        return Answer(BLIND, f"No blind spot was confirmed. {said}", plot_of_scores, State.PLAIN)
    said += " No search was made: --search names the columns for one."
    return Answer(BLIND, said, plot_of_scores, State.UNKNOWN, "no search for blind spots was made")
