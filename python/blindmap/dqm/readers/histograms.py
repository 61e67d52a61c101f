"""Files of named histograms: one for each depth of each lumisection."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain
from typing import NamedTuple

import numpy as np

from blindmap.dqm.exposure import EVENTS, unknown
from blindmap.dqm.geometry import HE_SHAPE, Detector, hcal_endcap
from blindmap.dqm.hcal import FORWARD_BINS, HISTOGRAM_BINS, events_in, is_hcal
from blindmap.dqm.readers.layout import Layout, Piece, RunSource, require_short, require_small
from blindmap.errors import InputError
from blindmap.labels import listing
from blindmap.progress import log

_NAMES_SHOWN = 8


class Histogram(NamedTuple):
    run: int
    lumisection: int
    name: str
    bins: np.ndarray
    """[x][y], without overflow bins. A 1-D histogram has one y."""
    exposure: np.ndarray | None = None


Read = Callable[[Collection[str]], Iterator[Histogram]]


def hcal_histograms(detector: Detector, kind: str = "OccupancyCut", own_ho: bool = True) -> tuple[str, ...]:
    """The name of each of its depths. HO has had a histogram of its own since HB gained a depth 4."""
    depths = detector.ticks[2].tolist() if detector.ticks else []
    return tuple(
        f"Hcal/DigiTask/{kind}/depth/depth{at}"
        for at in (["HO"] if detector.name == "HO" and own_ho else depths)
    )


def assemble(
    index: Iterable[tuple[int, int, str]],
    read: Read,
    layout: Layout,
) -> RunSource:
    """`index` has each histogram's run, lumisection and name. `read` yields those of the names given."""
    present, listed = set(), set()
    for run, lumisection, name in index:
        present.add(name)
        listed.add((run, lumisection))
    if not any(present):
        raise InputError("it holds no named histogram for single lumisections.")
    require_short(len(listed))
    if bins := _separate(present, read, layout):
        return _each_apart(bins, read, listed)
    wanted = layout.histograms or _usual(present, layout)
    depths = {only_match(name, present): depth for depth, name in enumerate(wanted)}
    if len(depths) < len(wanted):
        raise InputError("--histogram names one histogram twice.")
    histograms = read(depths)
    first = next(histograms)
    detector, own, surprising = _cells(first.bins.shape, len(wanted), layout)

    def pieces() -> Iterator[Piece]:
        for run, lumisection, name, bins, exposure in chain([first], histograms):
            if bins.shape != first.bins.shape:
                raise InputError(
                    f"{name} has {bins.shape} bins in lumisection {lumisection}, not {first.bins.shape}."
                )
            exposure, depth = unknown() if exposure is None else exposure.copy(), depths[name]
            if bins.shape == HISTOGRAM_BINS and depth == 0 and np.isnan(exposure[EVENTS]):
                exposure[EVENTS] = events_in(bins)
            yield Piece.of(run, lumisection, depth, bins, own[..., depth], surprising[..., depth], exposure)

    depth_of = np.nonzero(detector.mask)[2]
    parts = [np.flatnonzero(depth_of == depth) for depth in range(len(wanted))]
    return RunSource(detector, pieces(), parts, wanted, listed=listed)


def _separate(present: Collection[str], read: Read, layout: Layout) -> dict[str, tuple[int, int]]:
    """The bins of each histogram that is watched on its own. Empty if they are one detector's depths."""
    if known := layout.detector:
        if not known.histograms and any(map(_is_pattern, set(layout.histograms) - set(present))):
            raise InputError(
                "a pattern picks separate histograms. Leave out --mask and --detector, in a new store."
            )
        found = {name: only_match(name, present) for name, _ in known.histograms if _matches(name, present)}
        if known.histograms and not found:
            only_match(known.histograms[0][0], present)
        if found and (others := sorted(set(present) - set(found.values()))):
            log.warning("The store does not watch %s. To watch more, learn a new one.", listing(others))
        return {found.get(name, name): bins for name, bins in known.histograms}
    patterns = [name for name in layout.histograms if _is_pattern(name) and not _matches(name, present)]
    names = {only_match(name, present) for name in layout.histograms if name not in patterns}
    for pattern in patterns:
        if not (fitting := {name for name in present if fits(name, pattern)}):
            raise InputError(f"none of its histograms fits {pattern}. It has: {listing(sorted(present))}.")
        names |= fitting
    is_every = not layout.histograms and not any(_matches(name, present) for name in _usual(present, layout))
    names = set(present) if is_every else names
    if len(names) < 2 and not patterns:
        return {}
    bins: dict[str, tuple[int, int]] = {}
    for histogram in read(names):
        bins.setdefault(histogram.name, (histogram.bins.shape[0], histogram.bins.shape[1]))
        if len(bins) == len(names):
            break
    require_small((sum(x * y for x, y in bins.values()), 1, 1))
    return dict(sorted(bins.items())) if patterns or is_every or len(set(bins.values())) > 1 else {}


def _is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def fits(name: str, pattern: str) -> bool:
    """Whether a histogram's name, with or without its first folders, is or fits the pattern."""
    return any(name == each or fnmatchcase(name, each) for each in (pattern, f"*/{pattern}"))


def _each_apart(
    bins: dict[str, tuple[int, int]], read: Read, listed: Collection[tuple[int, int]]
) -> RunSource:
    detector, places = Detector.of_histograms(bins), {name: place for place, name in enumerate(bins)}

    def pieces() -> Iterator[Piece]:
        for run, lumisection, name, cells, exposure in read(places):
            if cells.shape != bins[name]:
                raise InputError(
                    f"{name} has {cells.shape} bins in lumisection {lumisection}, not {bins[name]}."
                )
            yield Piece(run, lumisection, places[name], cells.ravel(), 0, exposure)

    parts = [np.arange(channels.start, channels.stop) for channels, _ in detector.sections.values()]
    return RunSource(detector, pieces(), parts, tuple(bins), listed=listed)


def _cells(bins: tuple[int, ...], depths: int, layout: Layout) -> tuple[Detector, np.ndarray, np.ndarray]:
    """As `Layout.cells_of`, for histograms that are the detector's own depths and no others."""
    known = layout.detector
    if bins[1] == 1 and known is None:
        layout = replace(layout, all_cells=True)
    if known is not None and known.ticks and is_hcal(known) and depths == known.shape[2]:
        detector, *cells = layout.cells_of((*bins, HE_SHAPE[2]))
        return detector, cells[0][..., known.ticks[2] - 1], cells[1][..., known.ticks[2] - 1]
    if bins == HISTOGRAM_BINS and known is not None and known.shape[:2] == HE_SHAPE[:2]:
        detector, *cells = layout.cells_of((*HE_SHAPE[:2], depths))
        own, surprising = (np.pad(each, ((FORWARD_BINS, FORWARD_BINS), (0, 0), (0, 0))) for each in cells)
        return detector, own, surprising
    return layout.cells_of((*bins, depths))


def _usual(present: Collection[str], layout: Layout) -> tuple[str, ...]:
    """HCAL's occupancy maps, or the only histogram that there is."""
    detector = layout.detector if layout.detector and is_hcal(layout.detector) else hcal_endcap()
    kinds = ("OccupancyCut", "Occupancy")
    families = [hcal_histograms(detector, kind, own_ho) for own_ho in (True, False) for kind in kinds]
    for enough in (all, any):
        for names in families:
            if enough(_matches(name, present) for name in names):
                return names
    return tuple(present) if len(present) == 1 else families[0]


def _matches(name: str, present: Collection[str]) -> list[str]:
    """Some exports drop the folders of a name, or join them with underscores, and so do users."""
    if name in present:
        return [name]
    return sorted(
        other
        for other in present
        if any(
            whole.endswith((f"/{end}", f"/{end.replace('_', '/')}"))
            for whole, end in ((name, other), (other, name))
        )
    )


def only_match(name: str, present: Collection[str]) -> str:
    """The histogram in the file that a name means."""
    found = _matches(name, present)
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{name} could be {' or '.join(found)}. Give --histogram the whole name.")
    shown = ", ".join(sorted(present)[:_NAMES_SHOWN]) + (", ..." if len(present) > _NAMES_SHOWN else "")
    raise InputError(
        f"it has no histogram {name} for single lumisections. It has: {shown}. "
        "To monitor others, learn with --histogram and their names, or a pattern."
    )
