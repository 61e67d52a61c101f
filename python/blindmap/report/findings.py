"""An analysis in sentences. A failure is named only where its whole 95% interval supports it."""

from collections.abc import Callable, Iterator

from blindmap.metrics import Analysis, events_needed
from blindmap.metrics.results import WEAK_AUC, BinRow, Row
from blindmap.report.review import review_findings
from blindmap.report.tables import shown
from blindmap.report.wording import joined, named, number, operating_point, percent, points

POINTS = " points"


def retention_findings(analysis: Analysis) -> list[str]:
    """Sentences on each signal class at the tightest alpha; the tables hold the other alphas."""
    if not analysis.alphas:
        return ["No efficiency was measured: there are too few background events for any rate asked for."]
    alpha = min(analysis.alphas)
    kinds = (_failures, _drift, _gaps, _shared_misses, _second_selector, _blind_spots)
    cases = [(shown(analysis, partner, alpha), partner) for partner in analysis.partners]
    found = [text for case in cases for text in _detection(*case, alpha)] + list(review_findings(analysis))
    found += [text for case in cases for kind in kinds for text in kind(*case, alpha)]
    for source in dict.fromkeys(analysis.same_as.values()):
        twins = [name for name, twin in analysis.same_as.items() if twin == source]
        found.append(
            f"The scores of {joined(twins)} equal those of {source} on every event, "
            f"so {source} stands for them."
        )
    return found


def describe_sample(analysis: Analysis) -> str:
    judged = joined([f"{analysis.evaluation_events[name]:,} {named(name)}" for name in analysis.partners])
    weighted = "weighted " if analysis.weighted else ""
    seeds = f" Each figure is the mean over {len(analysis.seeds)} seeds." if len(analysis.seeds) > 1 else ""
    return (
        f"Thresholds are set on {analysis.calibration_events:,} "
        f"{weighted}{named(analysis.reference)} events, and "
        f"efficiency is measured on {judged} events.{seeds} Brackets are 95% intervals that include the "
        "threshold's own noise."
    )


def sample_advice(analysis: Analysis) -> list[str]:
    """How many events the tightest alpha needs, if there are fewer."""
    if analysis.weighted or not analysis.alphas:
        return []
    alpha = min(analysis.alphas)
    if analysis.calibration_events >= events_needed(alpha):
        return []
    error = (alpha * analysis.calibration_events) ** -0.5
    return [
        f"At a rate of {alpha:.4g}, the true rate of a threshold has a relative error of {error:.0%}; "
        f"{events_needed(alpha):,} background events would bring that to 10%."
    ]


def _detection(analysis: Analysis, partner: str, alpha: float) -> Iterator[str]:
    rows = analysis.rows
    best, worst = max(rows, key=lambda row: row.detection), min(rows, key=lambda row: row.detection)
    text = (
        f"At a rate of {operating_point(analysis, alpha)}, {best.selector} keeps {percent(best.detection)} "
        f"of {named(partner)} events"
    )
    if worst is not best:
        most, least = (", the most of any selector", " the least,") if len(rows) > 2 else ("", "")
        text += f"{most}; {worst.selector} keeps{least} {percent(worst.detection)}"
    yield f"{text}."


def _failures(analysis: Analysis, partner: str, alpha: float) -> Iterator[str]:
    signal, ordinary = named(partner), named(analysis.reference)

    def failing(mode: str, figure: Callable[[Row], str] = lambda row: f"AUC {number(row.auc)}") -> str:
        names = [f"{row.selector} ({figure(row)})" for row in analysis.rows if mode in row.failure_modes]
        return joined(names) if names else ""

    if who := failing("directional inversion"):
        yield f"Directional inversion: {signal} scores lower than {ordinary}, with {who}."
    if who := failing("weak discrimination"):
        yield f"Weak discrimination: {signal} and {ordinary} overlap (AUC under {WEAK_AUC}), with {who}."
    if who := failing("rate-budget assimilation", lambda row: f"misses {percent(row.assimilation)}"):
        yield (
            f"Most {signal} events fall under the threshold at a rate of {alpha:.4g} with {who}, though they "
            f"rank above {ordinary} on the whole."
        )


def _drift(analysis: Analysis, partner: str, alpha: float) -> Iterator[str]:
    for row in analysis.drift:
        verdict = f"keeps {'less' if row.drift > 0 else 'more'} {named(partner)} than"
        if not row.drift.excludes_zero:
            verdict = f"keeps neither measurably more nor less {named(partner)} than"
        yield (
            f"At the same rate, {row.selector} {verdict} {row.baseline}: the share missed moves by "
            f"{points(row.drift, POINTS)}, with {row.lost:,} events lost and {row.gained:,} gained. At the "
            f"threshold of {row.baseline}, it moves by {points(row.fixed_drift, POINTS)} and the rate "
            f"becomes {row.fixed_alpha:.3g}."
        )


def _gaps(analysis: Analysis, partner: str, alpha: float) -> Iterator[str]:
    for row in analysis.gaps:
        verdict = "Direction matters" if row.gap.excludes_zero else "No directional gap is measurable"
        yield (
            f"{verdict} for {row.selector}: it misses "
            f"{percent(row.forward_assimilation)} of {named(partner)}, and "
            f"reversed ({row.reverse_selector}) {percent(row.reverse_assimilation)} "
            f"of {named(analysis.reference)}, "
            f"a gap of {points(row.gap, POINTS)}."
        )
        if row.reverse_auc.inverted:
            yield (
                f"Directional inversion: {named(analysis.reference)} is "
                f"scored lower than {named(partner)}, "
                f"with {row.reverse_selector} (AUC {number(row.reverse_auc)})."
            )


def _shared_misses(analysis: Analysis, partner: str, alpha: float) -> Iterator[str]:
    # That a stage shares the misses of its own baseline is no news, and the drift says how far.
    pairs = [row for row in analysis.overlap if analysis.baseline not in (row.a, row.b)]
    if correlated := [row for row in pairs if row.failure_modes]:
        most = max(correlated, key=lambda row: row.phi)
        among = f" This holds for {len(correlated)} of the {len(pairs)} pairs, and most strongly for these."
        yield (
            f"Correlated blindness: {most.a} and {most.b} miss the "
            f"same {named(partner)} events more often than "
            f"independent selectors would (phi {number(most.phi)}).{among * (len(correlated) > 1)}"
        )
    if complementary := [row for row in pairs if row.excess.ci[1] < 0]:
        most = min(complementary, key=lambda row: row.phi)
        yield (
            f"{most.a} and {most.b} tend to miss different {named(partner)} events (phi {number(most.phi)})."
        )


def _second_selector(analysis: Analysis, partner: str, alpha: float) -> Iterator[str]:
    if not analysis.second_selectors:
        return
    best = max(analysis.second_selectors, key=lambda row: row.gain)
    if best.gain.ci[0] > 0:
        yield (
            f"With both thresholds set again for the same total rate, {best.second} adds "
            f"most to {best.first}: together they keep "
            f"{percent(best.detection)} of {named(partner)}, a gain of {points(best.gain, POINTS)}."
        )
    elif analysis.baseline is None:
        yield (
            "At the same total rate, no second selector measurably "
            f"adds {named(partner)} events to {best.first}."
        )


def _blind_spots(analysis: Analysis, partner: str, alpha: float) -> Iterator[str]:
    overall = {r.selector: r.detection for r in analysis.rows}
    blind: dict[str, dict[str, BinRow]] = {}
    for row in sorted(analysis.bins, key=lambda row: row.detection.ci[1]):
        if row.detection.ci[1] < overall[row.selector].ci[0] / 2:
            blind.setdefault(row.column, {}).setdefault(row.selector, row)
    for column, rows in blind.items():
        spots = [
            f"{name} keeps {percent(row.detection)} at {column} {row.label}" for name, row in rows.items()
        ]
        yield (
            f"Blind spot in {column}, with under half the overall share "
            f"of {named(partner)}: {'; '.join(spots)}."
        )
