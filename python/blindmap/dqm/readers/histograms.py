"""Files of named histograms: one for each depth of each lumisection."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from blindmap.dqm.exposure import EVENTS, unknown
from blindmap.dqm.geometry import HE_SHAPE, Detector, hcal_endcap
from blindmap.dqm.hcal import FORWARD_BINS, HISTOGRAM_BINS, events_in, is_hcal
from blindmap.dqm.readers.layout import Layout, Piece, RunSource, require_short
from blindmap.errors import InputError

_NAMES_SHOWN = 8


class Histogram(NamedTuple):
    run: int
    lumisection: int
    name: str
    bins: np.ndarray
    """[x][y], without overflow bins. A 1-D histogram has one y."""
    exposure: np.ndarray | None = None


def hcal_histograms(detector: Detector, kind: str = "OccupancyCut", own_ho: bool = True) -> tuple[str, ...]:
    """The name of each of its depths. HO has had a histogram of its own since HB gained a depth 4."""
    depths = detector.ticks[2].tolist() if detector.ticks else []
    return tuple(
        f"Hcal/DigiTask/{kind}/depth/depth{at}"
        for at in (["HO"] if detector.name == "HO" and own_ho else depths)
    )


def assemble(
    index: Iterable[tuple[int, int, str]],
    read: Callable[[Collection[str]], Iterator[Histogram]],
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
        "To monitor others, learn with one --histogram NAME for each depth."
    )
