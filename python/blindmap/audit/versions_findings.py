"""A comparison of two versions in sentences. A change is called one only where its interval supports it."""

import re
from collections.abc import Iterator

from blindmap.audit.part import counted
from blindmap.audit.versions_changes import BASES, EQUAL, OWN, Change, Contrast, contrasts
from blindmap.audit.versions_study import VersionStudy
from blindmap.metrics import binomial_interval
from blindmap.metrics.rates import FEW_TAIL_EVENTS
from blindmap.report.wording import joined, named, percent, points


def version_findings(study: VersionStudy) -> Iterator[str]:
    """What changed at the first working point, whether the others agree, and who else keeps those events."""
    old, new = study.baseline, study.newer
    if (old.codes == new.codes).all():
        yield f"{new.name} gives the same score as {old.name} on all {counted(len(old.codes))}."
        if not any(each.counts["lost"] or each.counts["gained"] for each in study.changes):
            return
    if not study.changes:
        yield f"{new.name} and {old.name} have no pair of thresholds, and the events are too few to set any."
    for basis in BASES:
        for name in study.classes:
            if changes := study.select(basis, name):
                yield " ".join(
                    [_opening(study, changes[0]), *_exchange(study, changes[0]), *_trend(study, changes)]
                )
    for name in study.classes:
        for change in study.leading(name)[-1:]:
            yield from _where(study, change)
    for name in study.menu:
        for change in study.leading(name)[-1:]:
            yield from _cover(study, change)


def _opening(study: VersionStudy, change: Change) -> str:
    old, new, counts = study.baseline.name, study.newer.name, change.counts
    (a, b), before, after = change.point.thresholds, change.share("before"), change.share("after")
    if change.point.basis == OWN:
        start = f"At their own thresholds ({a} and {b}),"
    elif change.name != study.reference:
        start = "At that equal rate,"
    else:
        start = f"Set to equal rate on {named(change.name)} (thresholds {a} and {b}),"
        if change.weights is not None:
            return f"{start} {old} keeps {before:.2%} of its weight and {new} keeps {after:.2%}."
        if counts["before"] == counts["after"]:
            return f"{start} {old} and {new} each keep {counted(counts['before'])}, or {before:.2%}."
        return (
            f"{start} {old} keeps {counted(counts['before'])} and {new} keeps {counts['after']:,}: tied "
            "scores allow nothing closer, which favours the one that keeps more."
        )
    return f"{start} {old} keeps {percent(before)} of {named(change.name)} and {new} keeps {percent(after)}."


def _exchange(study: VersionStudy, change: Change) -> Iterator[str]:
    both, lost, gained = (change.counts[each] for each in ("both", "lost", "gained"))
    if not lost and not gained:
        yield f"They decide alike on all {counted(len(change.rows))}."
        return
    text = f"Both keep {counted(both)}; {study.newer.name} loses {lost:,} and gains {gained:,}"
    if change.net is None:
        yield f"{text}."
    else:
        doubt = "" if change.net.excludes_zero else ", which these events cannot tell from none"
        yield f"{text}, a net {points(change.net, ' points')}{doubt}."


def _trend(study: VersionStudy, changes: list[Change]) -> Iterator[str]:
    nets = [each.net for each in changes if each.net is not None]
    if len(nets) < 2:
        return
    tally = {
        "more": sum(net.ci[0] > 0 for net in nets),
        "fewer": sum(net.ci[1] < 0 for net in nets),
        "about as many": sum(not net.excludes_zero for net in nets),
    }
    seen = {verdict: count for verdict, count in tally.items() if count}
    if len(seen) == 1:
        yield f"It keeps {next(iter(seen))} at each of the {len(nets)} working points."
    else:
        parts = [f"{verdict} at {count}" for verdict, count in seen.items()]
        yield f"Of the {len(nets)} working points, {study.newer.name} keeps {joined(parts)}."


def _where(study: VersionStudy, change: Change) -> Iterator[str]:
    """The lost against the gained or, if one of them is few, the other against those that both keep."""
    rows = {outcome: change.rows[mask] for outcome, mask in change.outcomes.items()}
    most, fewest = sorted(("lost", "gained"), key=lambda outcome: -len(rows[outcome]))
    others = {fewest: f"the {len(rows[fewest]):,} {fewest}", "both": "those that both keep"}
    for other, words in others.items():
        if found := contrasts(rows[most], rows[other], study.kinematics):
            yield (
                f"In {named(change.name)} {BASES[change.point.basis]}, the {len(rows[most]):,} {most} events "
                f"have {joined([_contrast_in_words(each) for each in found])} than {words}."
            )
            return


def _contrast_in_words(found: Contrast) -> str:
    with_unit = re.fullmatch(r"(.*) \[(.*)\]", found.column)
    column, unit = (with_unit[1], f" {with_unit[2]}") if with_unit else (found.column, "")
    side = "higher" if found.median > found.other_median else "lower"
    return f"a {side} {column} (median {found.median:.4g} against {found.other_median:.4g}{unit})"


def _cover(study: VersionStudy, change: Change) -> Iterator[str]:
    pure, moved = study.pure(change), [each for each in ("lost", "gained") if change.counts[each]]
    if moved:
        parts = [f"{pure[each]:,} of the {change.counts[each]:,} {each}" for each in moved]
        yield (
            f"In {named(change.name)} {BASES[change.point.basis]}, {joined(parts)} are kept by no seed "
            "of the menu."
        )


def sample_note(reference: str, events: int, test_vectors: bool) -> str:
    """What so many background events can and cannot show."""
    bias = (
        "Test vectors are not an unbiased sample of known rate, so no share here is a trigger rate, and "
        "versions may rank differently at equal rate on zero-bias data. "
    )
    proviso = "A share of it is a trigger rate only if it is an unbiased sample. "
    return (
        f"{bias if test_vectors else ''}The background, {reference}, has {counted(events)}. "
        f"{'' if test_vectors else proviso}They can show shares down to about "
        f"{min(FEW_TAIL_EVENTS / events, 1):.1g}, and cannot rule out a change that touches fewer than "
        f"{binomial_interval(0, events)[1]:.1g} of such events. Brackets are 95% intervals."
    )


def version_notes(study: VersionStudy) -> Iterator[str]:
    """What was left out of this comparison, and where it rests on few events."""
    old, new = study.baseline, study.newer
    paired = min(len(old.thresholds), len(new.thresholds))
    if not paired:
        lacking = joined([each.name for each in (old, new) if not len(each.thresholds)])
        yield f"No threshold was given for {lacking}, so only equal rates are compared."
    for each in (old, new):
        if paired and (spare := [str(cut) for cut in each.thresholds[paired:]]):
            yield f"Thresholds pair up in order, which leaves out {joined(spare)} of {each.name}."
    equal = {each.point.number: each for each in study.select(EQUAL, study.reference)}
    given = len(old.thresholds) or len(new.thresholds)
    if unmatched := [str(number) for number in range(1, given + 1) if number not in equal]:
        yield (
            f"Working point {joined(unmatched)} keeps none or all of {named(study.reference)}, "
            "so there is no rate to match."
        )
    if few := [
        str(n)
        for n, each in equal.items()
        if min(each.counts["before"], each.counts["after"]) < FEW_TAIL_EVENTS
    ]:
        yield (
            f"At working point {joined(few)}, equal rate rests on fewer than {FEW_TAIL_EVENTS} background "
            "events, so even the intervals are rough."
        )
    if len(study.classes) == 1:
        yield "With one class, equal rate shows which events are exchanged, but not which version is better."
