"""Plain CSV. Wide: a row for each lumisection and a column for each channel. Long: a row for each of both."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from blindmap.dqm.geometry import Detector, hcal_endcap
from blindmap.dqm.hcal import is_hcal, neighbours_of, place_in
from blindmap.dqm.readers.columns import LumisectionTable
from blindmap.dqm.readers.dqm_csv import is_dqm_export, open_dqm_csv
from blindmap.dqm.readers.exposures import NUMBER_KEYS, RUN_KEYS, exposure_names, first_named, key_of
from blindmap.dqm.readers.histograms import only_match
from blindmap.dqm.readers.layout import Layout, Piece, RunSource, require_short, require_small
from blindmap.errors import InputError
from blindmap.progress import log

_VALUE_KEYS = ("count", "counts", "value", "occupancy", "hits", "content", "entries")
_CHANNEL_KEYS = ("channel", "bin", "sensor", "name", "id")
_HISTOGRAM_KEYS = ("hname", "me")
_NO_CHANNEL = re.compile(
    r"entries|metype|[xy](min|max|bins?)|y|label|good\w*|time(stamp)?|fill|index|unnamed\d*"
)


@contextmanager
def open_csv(path: Path, layout: Layout) -> Iterator[RunSource]:
    """CMS DQM's export, or a plain table."""
    if is_dqm_export(path):
        with open_dqm_csv(path, layout) as source:
            yield source
        return
    table = LumisectionTable(path)
    runs, numbers = table.runs_and_numbers()
    rows = np.arange(len(runs))
    histograms: tuple[str, ...] = ()
    if column := first_named(table.names, _HISTOGRAM_KEYS):
        names = table.text(column)
        present = set(names.tolist())
        if len(layout.histograms or present) > 1:
            raise InputError(f"choose one of its histograms with --histogram: {sorted(present)[:8]}.")
        histograms = layout.histograms or (*present,)
        rows = rows[names == only_match(histograms[0], present)]
    labels = np.stack([runs, numbers], axis=1)[rows]
    value = first_named(table.names, _VALUE_KEYS)
    if value and (where := _coordinates(table)):
        labels, first, places = np.unique(labels, axis=0, return_index=True, return_inverse=True)
        require_short(len(labels))
        detector, values, outside = _long(table, layout, where, value, rows, places, labels)
        rows = rows[first]
    else:
        require_short(len(labels))
        detector, values, outside = _wide(table, layout, rows)
    each = zip(labels.tolist(), values, outside.tolist(), table.exposure(len(runs))[rows], strict=True)
    pieces = (Piece(run, number, 0, own, lost, exposure) for (run, number), own, lost, exposure in each)
    yield RunSource(detector, pieces, [np.arange(detector.size)], histograms)


def _coordinates(table: LumisectionTable) -> list[str]:
    """The columns that say which channel a row of a long table is about."""
    for axes in (("ieta", "iphi", "depth"), ("row", "column", "depth"), ("row", "column")):
        if all(found := [first_named(table.names, [axis]) or "" for axis in axes]):
            return found
    return [name] if (name := first_named(table.names, _CHANNEL_KEYS)) else []


def _wide(
    table: LumisectionTable, layout: Layout, rows: np.ndarray
) -> tuple[Detector, np.ndarray, np.ndarray]:
    used = {
        *exposure_names(table.names).values(),
        *(first_named(table.names, k) for k in (RUN_KEYS, NUMBER_KEYS)),
    }
    names = [name for name in table.numeric if name not in used and not _NO_CHANNEL.fullmatch(key_of(name))]
    known, extra = layout.detector.names if layout.detector else None, list[str]()
    # Columns that the store does not watch are counts outside its mask, which a scan reports.
    if known is not None and set(known.tolist()) < set(names):
        names, extra = known.tolist(), sorted(set(names) - set(known.tolist()))
    if not names:
        raise InputError("it has no column of numbers to take as a channel.")
    if passed := [name for name in table.names if name not in used | set(names)]:
        log.info("Columns of %s that are not taken as channels: %s.", table.path.name, ", ".join(passed[:20]))
    names.sort(key=_natural)
    detector = _listed(layout, names)
    values = np.stack([table.column(name)[rows] for name in names], axis=1)
    kept = detector.mask.ravel()
    outside = np.column_stack([values[:, ~kept], *(table.column(name)[rows] for name in extra)])
    return detector, values[:, kept], np.nansum(np.abs(outside), axis=1)


def _long(
    table: LumisectionTable,
    layout: Layout,
    where: list[str],
    value: str,
    rows: np.ndarray,
    places: np.ndarray,
    labels: np.ndarray,
) -> tuple[Detector, np.ndarray, np.ndarray]:
    """`places` gives each row's lumisection among `labels`. A channel with no row counted nothing."""
    values = table.numbers(value)[rows]
    detector, cells, surprising = _cells(table, layout, where, rows)
    channels = np.where(cells >= 0, detector.to_maps(np.arange(detector.size), -1).flat[cells], -1)
    inside = channels >= 0
    slots, copies = np.unique(places[inside] * detector.size + channels[inside], return_counts=True)
    if (copies > 1).any():
        place, channel = divmod(int(slots[copies.argmax()]), detector.size)
        raise InputError(
            f"it has {copies.max()} rows for {detector.label(channel)} in lumisection {labels[place, 1]}."
        )
    if len(labels) * detector.size > 100 * len(rows) + 10**7:
        raise InputError("it has rows for under 1% of its lumisections and channels. Check its columns.")
    signed = layout.signed or (values < 0).any()
    counts = np.full((len(labels), detector.size), np.nan if signed else 0, np.float32)
    counts[places[inside], channels[inside]] = values[inside]
    return detector, counts, np.bincount(places, np.abs(values) * (~inside & surprising), len(labels))


def _cells(
    table: LumisectionTable, layout: Layout, where: list[str], rows: np.ndarray
) -> tuple[Detector, np.ndarray, np.ndarray | bool]:
    """The detector; each row's cell in its flattened map, or -1; and whether counts there surprise."""
    if len(where) == 1 and where[0] not in table.numeric:
        names, cells = np.unique(table.text(where[0])[rows], return_inverse=True)
        known = layout.detector.names if layout.detector else None
        listed = sorted({*names.tolist(), *([] if known is None else known.tolist())}, key=_natural)
        order = {name: at for at, name in enumerate(listed)}
        return _listed(layout, listed), np.array([order[name] for name in names.tolist()])[cells], True
    given = np.stack([table.whole(name)[rows] for name in where], axis=1)
    if key_of(where[0]) == "ieta":
        return _hcal_cells(layout.detector or hcal_endcap(), given)
    given = np.pad(given, ((0, 0), (0, 3 - len(where))))
    if (given < 0).any():
        raise InputError(f"{', '.join(where)} count from 0, and one is {given.min()}.")
    shape = tuple((given.max(axis=0) + 1).tolist())
    if (detector := layout.detector) is None:
        require_small(shape)
        mask = np.zeros(shape, bool)
        mask[tuple(given.T)] = True
        detector = layout.detector_for(shape) if layout.all_cells else Detector(mask)
    within = (given < detector.shape).all(axis=1)
    return (
        detector,
        np.where(within, np.ravel_multi_index(tuple(given.T), detector.shape, mode="clip"), -1),
        True,
    )


def _hcal_cells(detector: Detector, given: np.ndarray) -> tuple[Detector, np.ndarray, np.ndarray]:
    if not is_hcal(detector):
        raise InputError("it has HCAL's coordinates, and the store or mask is of another detector.")
    shape = (84, 72, 7)
    own, others = place_in(detector, shape), neighbours_of(detector, shape)
    assert own is not None
    ieta, iphi, depth = given.T
    forward = (abs(ieta) > 29) | ((abs(ieta) == 29) & (detector.name == "HF"))
    index = np.stack([np.where(ieta < 0, ieta + 42 - forward, ieta + 41 + forward), iphi - 1, depth - 1])
    valid = (ieta != 0) & (index >= 0).all(axis=0) & (shape > index.T).all(axis=1)
    flat = np.ravel_multi_index(tuple(index), shape, mode="clip")
    cells = np.full(shape, -1)
    cells[own] = np.flatnonzero(detector.mask)
    return detector, np.where(valid, cells.flat[flat], -1), ~(valid & others.flat[flat])


def _listed(layout: Layout, names: list[str]) -> Detector:
    """The detector whose cells have these names, in order."""
    known = layout.detector
    if known is None:
        require_small((len(names), 1, 1))
        return Detector(np.ones((len(names), 1, 1), bool), names=np.array(names))
    if known.names is not None and (odd := sorted(set(names) ^ set(known.names.tolist()))):
        raise InputError(f"its channels are not the store's. Only one of the two has {', '.join(odd[:8])}.")
    if len(names) != known.mask.size:
        raise InputError(
            f"it has {len(names):,} channels, and the store's or mask's map {known.mask.size:,} cells."
        )
    return known if known.names is not None else replace(known, names=np.array(names))


def _natural(name: str) -> list[tuple[int, str]]:
    """Puts bin_2 before bin_10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name)]
