"""Files of named two-dimensional histograms: one for each depth of each lumisection."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from blindmap.dqm.geometry import HE_SHAPE
from blindmap.dqm.readers.layout import Layout, Piece, RunSource, require_short
from blindmap.errors import InputError

HCAL_HISTOGRAMS = tuple(
    tuple(f"Hcal/DigiTask/{kind}/depth/depth{depth}" for depth in range(1, 8))
    for kind in ("Occupancy", "OccupancyCut")
)
# HCAL's histograms reach into the forward calorimeter, ten bins beyond the maps on each side.
_FORWARD_BINS = 10
_HCAL_BINS = (HE_SHAPE[0] + 2 * _FORWARD_BINS, HE_SHAPE[1])
_NAMES_SHOWN = 8


class Histogram(NamedTuple):
    run: int
    lumisection: int
    name: str
    bins: np.ndarray
    """[x][y], without overflow bins."""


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
    wanted = layout.histograms or next(
        (names for names in HCAL_HISTOGRAMS if any(_matches(name, present) for name in names)),
        HCAL_HISTOGRAMS[0],
    )
    depths = {_only_match(name, present): depth for depth, name in enumerate(wanted)}
    if len(depths) < len(wanted):
        raise InputError("--histogram names one histogram twice.")
    histograms = read(depths)
    first = next(histograms)
    cropped = first.bins.shape == _HCAL_BINS and not layout.all_cells
    if layout.detector is not None:
        cropped &= layout.detector.shape[:2] == HE_SHAPE[:2]
    inside = slice(_FORWARD_BINS, -_FORWARD_BINS) if cropped else slice(None)
    detector = layout.detector_for((*first.bins[inside].shape, len(wanted)))

    def pieces() -> Iterator[Piece]:
        for run, lumisection, name, bins in chain([first], histograms):
            if bins.shape != first.bins.shape:
                raise InputError(
                    f"{name} has {bins.shape} bins in lumisection {lumisection}, not {first.bins.shape}."
                )
            yield Piece(run, lumisection, depths[name], bins[inside][detector.mask[..., depths[name]]])

    depth_of = np.nonzero(detector.mask)[2]
    parts = [np.flatnonzero(depth_of == depth) for depth in range(len(wanted))]
    return RunSource(detector, pieces(), parts, wanted, listed=listed)


def _matches(name: str, present: Collection[str]) -> list[str]:
    """Some exports drop the folders of a name, and so do users."""
    if name in present:
        return [name]
    return sorted(other for other in present if name.endswith(f"/{other}") or other.endswith(f"/{name}"))


def _only_match(name: str, present: Collection[str]) -> str:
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
