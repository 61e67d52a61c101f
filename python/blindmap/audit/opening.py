"""An audit's first screen. It judges the last design, and says what changed from the first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from blindmap.audit.blind_map import Sweep
from blindmap.audit.blind_map_views import BlindMap
from blindmap.audit.gathering import AuditEvents
from blindmap.audit.part import short_names
from blindmap.audit.rates import Rates
from blindmap.audit.versions_changes import EQUAL
from blindmap.audit.versions_study import VersionStudy
from blindmap.comparison.result import Comparison
from blindmap.comparison.views import firmware_answer
from blindmap.report import Plot
from blindmap.report.answers import BLIND, rate_answer, signal_answer
from blindmap.report.page import Answer, State
from blindmap.report.wording import joined, named, points

NOT_ZERO_BIAS = "Test vectors are not an unbiased sample, so these are not true rates."


def first_screen(
    comparisons: Mapping[str, Comparison],
    rates: Rates,
    study: VersionStudy | None,
    maps: Mapping[str, BlindMap | None],
    spot: Answer | None,
    events: AuditEvents,
    has_data: bool,
) -> list[Answer]:
    """`maps` has an entry for each version. `spot` is a blind spot that a search confirmed."""
    versions = rates.points if has_data else {}
    is_biased = any(
        x.is_test_vector
        for name, x in events.level1.items()
        if short_names(events.sizes)[name] == rates.reference
    )
    advice = "--bunches gives it in kHz." if events.level1 else "--input-rate gives it in kHz."
    change, doubt = _change(study) if study and has_data else ("", "")
    adds = signal_answer(versions, rates.reference, change, doubt)
    if is_biased and adds.state is State.DOUBT:
        adds = replace(adds, remark="That rate is of a test vector, so repeat this on zero-bias events.")
    blind = _blind_answer(maps)
    return [
        firmware_answer(comparisons, len(events), "" if has_data else "made-up "),
        rate_answer(versions, rates.reference, rates.input_hz, NOT_ZERO_BIAS if is_biased else "", advice),
        adds,
        spot if spot and blind.state is not State.DOUBT else blind,
    ]


def _change(study: VersionStudy) -> tuple[str, str]:
    """In words, and as a reason for doubt if any signal is measurably worse off."""
    old, new = study.baseline.name, study.newer.name
    if (study.baseline.codes == study.newer.codes).all():
        return f"Its scores are those of {old}.", ""
    firsts = (each for name in study.classes for each in study.select(EQUAL, name)[:1])
    nets = sorted(
        ((each.net, each.name) for each in firsts if each.net is not None), key=lambda pair: pair[0]
    )
    if not nets:
        return "", ""
    worse, better = [x for x in nets if x[0].ci[1] < 0], [x for x in nets if x[0].ci[0] > 0]
    if not (worse or better):
        return f"At equal rate, no signal's efficiency differs measurably from {old}'s.", ""
    changes = [f"{named(name)} by {points(net, ' points')}" for net, name in (*worse[:1], *better[-1:])]
    said = f"At {old}'s rate, {new} changes {joined(changes)}."
    if len(nets) > 2:
        said += f" Of {len(nets)} signals, {len(better)} gain and {len(worse)} lose."
    if not worse:
        return said, ""
    if pure := study.pure(study.select(EQUAL, worse[0][1])[0]):
        said += (
            " The menu keeps all "
            f"{'but ' + format(pure['lost'], ',') + ' ' if pure['lost'] else ''}of those lost."
        )
    return (
        said,
        f"at equal rate it keeps {-100 * worse[0][0]:.2g} points less of {named(worse[0][1])} than {old}",
    )


def _blind_answer(maps: Mapping[str, BlindMap | None]) -> Answer:
    from blindmap.report.answer_plots import efficiency_curves

    (name, newest), (old, oldest) = list(maps.items())[-1], next(iter(maps.items()))
    if not newest or not newest.sweeps:
        said = "No blind map was made. It takes a threshold, and an emulator that equals the C++."
        return Answer(BLIND, said, None, State.UNKNOWN, "no blind map was made")
    shown = newest.loss or (oldest and oldest.loss) or newest.leading
    curves = {each: (x.values, x.efficiency) for each, found in maps.items() for x in _same(found, shown)}
    along = f"{('added ' if newest.is_level1 else '')}{shown.name}" + (
        f" [{shown.unit}]" if shown.unit else ""
    )
    plot = Plot("first-blind", efficiency_curves(curves, along), "The share of background events that fire.")
    said = f"{name} {newest.in_words()}."
    if oldest and oldest is not newest and (oldest.loss or newest.loss):
        said += f" {old} {oldest.in_words(briefly=True)}."
    reason = f"it {newest.in_words(briefly=True)}" if newest.loss else ""
    has_recovered = oldest and oldest.loss and not newest.loss
    remark = f"It does close {old}'s blind spot." if has_recovered else ""
    return Answer(BLIND, said, plot, State.DOUBT if reason else State.GOOD, reason, remark)


def _same(found: BlindMap | None, sweep: Sweep) -> Sequence[Sweep]:
    return [each for each in found.sweeps if each.name == sweep.name] if found else []
