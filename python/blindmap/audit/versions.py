"""Several designs as versions of one trigger: what each keeps, loses and gains against the first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from blindmap.audit.part import AuditPart, counted, short_names, short_names_note
from blindmap.audit.versions_changes import BASES, Change, Version
from blindmap.audit.versions_findings import sample_note, version_findings, version_notes
from blindmap.audit.versions_study import VersionStudy
from blindmap.errors import InputError
from blindmap.labels import Labels, find
from blindmap.metrics.events import require_length
from blindmap.report import Plot, Section, Table
from blindmap.report.wording import percent, points

__all__ = ["Version", "compare_versions"]

MAX_CLASSES_DRAWN, MAX_COLUMNS_DRAWN = 6, 12
METHOD = (
    "Both versions score the same events. An event is lost if only {old} keeps it, and gained if only {new} "
    "does. At equal rate, each version takes the lowest threshold that keeps no more of {reference} than the "
    "working point allows. There the interval of the net change includes the noise of both thresholds; all "
    "other intervals take the thresholds as fixed."
)


@dataclass(frozen=True)
class VersionChanges(AuditPart):
    """With what was measured for each later version."""

    studies: Sequence[VersionStudy] = ()


def compare_versions(
    versions: Sequence[Version],
    classes: ArrayLike | Labels,
    reference: str,
    kinematics: Mapping[str, np.ndarray] | None = None,
    *,
    menu: Mapping[str, np.ndarray] | None = None,
    test_vectors: bool = False,
    weights: np.ndarray | None = None,
    alphas: Sequence[float] = (),
) -> VersionChanges:
    """Each later version against the first. Every array is (events,), over the same events.

    Thresholds pair up in order, and the sentences and maps describe the first pair. `menu` has the menu's
    decision on each event of some classes. With `test_vectors`, the notes say that shares are not rates.
    With `weights`, shares and rates are of weight, and counts are still of events. Versions with no
    thresholds are compared at the rates `alphas`.
    """
    labels, kinematics = Labels.of(classes), kinematics or {}
    if len(versions) < 2 or len({each.name for each in versions}) < len(versions):
        raise InputError("Comparing versions takes at least two, each with a name of its own.")
    for what, column in (*((each.name, each.codes) for each in versions), *kinematics.items()):
        require_length(column, len(labels), repr(what))
    if fractional := [
        each.name for each in versions if each.codes.dtype.kind == "f" and np.any(each.codes % 1)
    ]:
        raise InputError(f"The scores of {fractional[0]} must be integer codes, as its thresholds are.")
    reference = find(reference, labels.names, "class")
    short = short_names([reference, *labels.names])
    rows = {alias: np.flatnonzero(labels.rows(name)) for name, alias in short.items()}
    varying = {name: values for name, values in kinematics.items() if values.min() < values.max()}
    in_menu = {short[name]: fired for name, fired in (menu or {}).items()}
    studies = [
        VersionStudy(versions[0], newer, rows, short[reference], varying, in_menu, weights, alphas)
        for newer in versions[1:]
    ]
    notes = [
        *short_names_note(short),
        sample_note(short[reference], len(rows[short[reference]]), test_vectors),
    ]
    full_names = {alias: name for name, alias in short.items()}
    return VersionChanges(
        {"reference": reference, "comparisons": [study.summary(full_names) for study in studies]},
        [text for study in studies for text in version_findings(study)],
        notes + list(dict.fromkeys(text for study in studies for text in version_notes(study))),
        [section for study in studies if study.changes for section in _sections(study, len(studies) > 1)],
        [table for study in studies for table in _change_tables(study)],
        studies=studies,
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
    if study.menu:
        yield Section(f"Lost and gained beyond the menu{suffix}", list(_menu_blocks(study)))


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


def _menu_blocks(study: VersionStudy) -> Iterator[str | Table]:
    yield "A lost event is gone only if the menu does not keep it, and a gained one is new only then."
    header = ["Class", "Point", "Thresholds", "Both", "pure", "Lost", "pure", "Gained", "pure"]
    for basis, words in BASES.items():
        rows = [
            [
                *_place(change),
                *(f"{x[each]:,}" for each in change.outcomes for x in (change.counts, study.pure(change))),
            ]
            for name in study.menu
            for change in study.select(basis, name)
        ]
        if rows:
            yield Table(f"Events, and those of them that the menu does not keep, {words}", header, rows)
