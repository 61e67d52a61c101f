"""Several designs as versions of one trigger: what each keeps, loses and gains against the first.

`compare_versions` takes arrays. `level1_columns` makes its kinematics and bits from Level-1 events.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from blindmap.audit.part import AuditPart, counted, short_names, short_names_note
from blindmap.audit.versions_changes import BASES, Change, Version
from blindmap.audit.versions_findings import sample_note, version_findings, version_notes
from blindmap.audit.versions_menu import ALWAYS_ON_SHARE
from blindmap.audit.versions_study import VersionStudy
from blindmap.data.level1 import Level1Events
from blindmap.errors import InputError
from blindmap.labels import Labels, find
from blindmap.metrics.events import require_length
from blindmap.report import Plot, Section, Table
from blindmap.report.wording import percent, points

__all__ = ["Version", "compare_versions", "level1_columns"]

MAX_CLASSES_DRAWN, MAX_COLUMNS_DRAWN = 6, 12
METHOD = (
    "Both versions score the same events. An event is lost if only {old} keeps it, and gained if only {new} "
    "does. At equal rate, each version takes the lowest threshold that keeps no more of {reference} than the "
    "working point allows. There the interval of the net change includes the noise of both thresholds; all "
    "other intervals take the thresholds as fixed."
)


def level1_columns(
    classes: Mapping[str, Level1Events],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The kinematics and the recorded bits, as (events,) columns over all of `classes` in order."""
    each_kinematics = [events.kinematics() for events in classes.values()]
    return (
        {name: np.concatenate([each[name] for each in each_kinematics]) for name in each_kinematics[0]},
        level1_bits(classes),
    )


def level1_bits(classes: Mapping[str, Level1Events]) -> dict[str, np.ndarray]:
    """The recorded bits alone."""
    groups = list(classes.values())
    names = dict.fromkeys(name for events in groups for name in events.bits)
    return {
        name: np.concatenate([e.bits.get(name, np.zeros(len(e), bool)) for e in groups]) for name in names
    }


def compare_versions(
    versions: Sequence[Version],
    classes: ArrayLike | Labels,
    reference: str,
    kinematics: Mapping[str, np.ndarray] | None = None,
    bits: Mapping[str, np.ndarray] | None = None,
    own_bits: Collection[str] = (),
    test_vectors: bool = False,
) -> AuditPart:
    """Each later version against the first. Every array is (events,), over the same events.

    Thresholds pair up in order, and the sentences and maps describe the first pair. `own_bits` names those
    of `bits` that are this trigger's. With `test_vectors`, the notes say that shares are not rates.
    """
    labels, kinematics, bits = Labels.of(classes), kinematics or {}, bits or {}
    if len(versions) < 2 or len({each.name for each in versions}) < len(versions):
        raise InputError("Comparing versions takes at least two, each with a name of its own.")
    for what, column in (*((each.name, each.codes) for each in versions), *kinematics.items(), *bits.items()):
        require_length(column, len(labels), repr(what))
    if fractional := [each.name for each in versions if np.any(each.codes % 1)]:
        raise InputError(f"The scores of {fractional[0]} must be integer codes, as its thresholds are.")
    reference = find(reference, labels.names, "class")
    short = short_names([reference, *labels.names])
    rows = {alias: np.flatnonzero(labels.rows(name)) for name, alias in short.items()}
    varying = {name: values for name, values in kinematics.items() if values.min() < values.max()}
    studies = [
        VersionStudy(
            versions[0], newer, rows, short[reference], varying, bits, tuple(dict.fromkeys(own_bits))
        )
        for newer in versions[1:]
    ]
    notes = [
        *short_names_note(short),
        sample_note(short[reference], len(rows[short[reference]]), test_vectors),
    ]
    full_names = {alias: name for name, alias in short.items()}
    return AuditPart(
        {"reference": reference, "comparisons": [study.summary(full_names) for study in studies]},
        [text for study in studies for text in version_findings(study)],
        notes + list(dict.fromkeys(text for study in studies for text in version_notes(study))),
        [section for study in studies if study.changes for section in _sections(study, len(studies) > 1)],
        [table for study in studies for table in _change_tables(study)],
    )


def _sections(study: VersionStudy, several: bool) -> Iterator[Section]:
    from blindmap.audit import versions_plots as plots

    old, new = study.baseline.name, study.newer.name
    names, suffix = list(study.classes)[:MAX_CLASSES_DRAWN], f": {new}" if several else ""
    caption = (
        f"What each version keeps. A bar is labelled with the thresholds of {old} and {new}, and ends "
        "with the numbers of events lost and gained."
    )
    if len(names) < len(study.classes):
        caption += f" Figures show the first {len(names)} classes, and tables all."
    figures = [Plot(f"changes-{new}", plots.overview(study, names), caption)]
    if names[1:]:
        caption = "Every threshold at once: at a given rate, the higher curve keeps more."
        figures.append(Plot(f"rates-{new}", plots.rate_curves(study, names[1:]), caption))
    first = [study.leading(name)[0] for name in names]
    caption = f"Each event's two scores, and the first working point {BASES[first[0].point.basis]}."
    scores = Plot(f"scores-{new}", plots.score_against_score(study, first), caption)
    method = METHOD.format(old=old, new=new, reference=study.reference)
    yield Section(f"What changed from {old} to {new}", [method, *figures, *_change_tables(study), scores])
    if study.kinematics:
        yield Section(f"Where in the kinematics{suffix}", list(_kinematic_blocks(study, names)))
    if study.others:
        yield Section(f"Other recorded triggers{suffix}", list(_other_trigger_blocks(study)))


def _place(change: Change) -> list[object]:
    return [change.name, change.point.number, "{} / {}".format(*change.point.thresholds)]


def _change_tables(study: VersionStudy) -> Iterator[Table]:
    old, new = study.baseline.name, study.newer.name
    for basis, words in BASES.items():
        rows = [
            [
                *_place(change),
                "{before:,} / {after:,} of {events:,}".format(**change.counts, events=len(change.rows)),
                *(percent(change.share(outcome)) for outcome in change.outcomes),
                "fixed by the rate" if change.net is None else points(change.net),
            ]
            for name in study.classes
            for change in study.select(basis, name)
        ]
        if rows:
            header = [
                "Class",
                "Point",
                "Thresholds",
                "Events kept",
                "By both",
                "Lost",
                "Gained",
                "Net, points",
            ]
            yield Table(f"{old} / {new}, {words}", header, rows)


def _kinematic_blocks(study: VersionStudy, names: Sequence[str]) -> Iterator[str | Plot]:
    from blindmap.audit import versions_plots as plots

    columns, new = list(study.kinematics)[:MAX_COLUMNS_DRAWN], study.newer.name
    more = len(study.kinematics) - len(columns)
    yield (
        "At the first working point. The bins share out the events that either version keeps. A range of "
        "counts holds both ends, and any other only its lower one. Error bars are 95% intervals."
        + (f" summary.json has {counted(more, 'more column')}." if more else "")
    )
    for name in names:
        caption = f"The share of {name} that each version keeps."
        yield Plot(f"kept-{new}-{name}", plots.turn_on_curves(study, name, columns), caption)
        for change in study.leading(name):
            lost, gained, basis = change.counts["lost"], change.counts["gained"], change.point.basis
            if lost or gained:
                caption = f"The {lost:,} lost and {gained:,} gained events of {name}, {BASES[basis]}."
                yield Plot(f"{basis}-{new}-{name}", plots.exchange_map(study, change, columns), caption)


def _other_trigger_blocks(study: VersionStudy) -> Iterator[str | Table]:
    others = study.others
    assert others
    has_rare = study.reference in study.with_bits
    yield (
        "A lost event is gone only if nothing else keeps it, and a gained one is new only then. The files do "
        f"not say which bits are prescaled, so counting all {counted(len(others.counted), 'other bit')} that "
        "ever fire gives the fewest such events."
    )
    if has_rare:
        yield (
            f"The rare bits are a rough stand-in for the unprescaled menu: the {len(others.rare):,} that "
            f"fire on at most {counted(others.rare_limit)} of {study.reference}, as the loosest working "
            "point here does."
        )
    header = ["Class", "Point", "Thresholds"]
    for outcome in ("Both", "Lost", "Gained"):
        header += [outcome, "no other", "no rare"][: 2 + has_rare]
    for basis, words in BASES.items():
        changes = [change for name in study.with_bits for change in study.select(basis, name)]
        rows = [[*_place(change), *_pure_cells(study, change)] for change in changes]
        if rows:
            yield Table(
                f"Events, and those of them that no other or no rare bit keeps, {words}", header, rows
            )
    for reason, names in (
        ("this trigger's own", others.own),
        ("the same trigger by name", others.same_trigger),
        (f"beam or unbiased triggers by name, or set on {ALWAYS_ON_SHARE:.0%} of events", others.always_on),
    ):
        if names:
            yield f"Left out as {reason}: {', '.join(names)}."


def _pure_cells(study: VersionStudy, change: Change) -> list[str]:
    groups = (change.counts, *study.pure(change).values())
    return [f"{group[outcome]:,}" for outcome in change.outcomes for group in groups]
