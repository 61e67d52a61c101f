"""Arrays of maps, shaped (time, height, width, depth), or a run that `dqm simulate` wrote."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blindmap.data.arrays import NumpyFile
from blindmap.dqm.geometry import Detector
from blindmap.dqm.readers.exposures import NUMBER_KEYS, RUN_KEYS, first_named, read_exposure
from blindmap.dqm.readers.layout import Layout, Piece, RunSource, require_short
from blindmap.dqm.runs import RUN_FORMAT, open_archive
from blindmap.errors import InputError

MAX_UNPACKED_BYTES = 64 << 30
_BYTES_MAPPED = 8 << 20


class Arrays(NamedTuple):
    """A file's arrays by name."""

    shapes: Mapping[str, tuple[int, ...]]
    mapped: Callable[[str], Any]
    """Gives one that is read only as it is sliced."""


@contextmanager
def open_numpy(path: Path, layout: Layout) -> Iterator[RunSource]:
    """An .npy of maps, or an .npz that holds them."""
    with ExitStack() as files:
        file = NumpyFile(path, files)
        if file.is_archive and file.unpacked_bytes > MAX_UNPACKED_BYTES:
            raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB. Split it.")
        arrays = Arrays({name: header.shape for name, header in file.headers.items()}, file.mapped)
        keys = list(arrays.shapes)
        if "description" in keys and "counts" in keys:
            yield _own_run(path, arrays, layout)
            return
        if len(maps := keys if len(keys) == 1 else maps_among(arrays)) != 1:
            raise InputError(f"it holds {len(keys)} arrays {keys[:8]}. Name the one with the maps `counts`.")
        yield open_maps(arrays, maps[0], layout)


def maps_among(arrays: Arrays) -> list[str]:
    """The names that could hold the maps."""
    named = [name for name in arrays.shapes if name in ("counts", "maps")]
    return named or [name for name, shape in arrays.shapes.items() if len(shape) > 1]


def open_maps(arrays: Arrays, name: str, layout: Layout) -> RunSource:
    stored = arrays.mapped(name).shape
    shape = stored[:-1] if len(stored) == 5 and stored[-1] == 1 else stored
    one_map = len(shape) == 3 and (layout.detector.shape if layout.detector else None) == shape
    if len(shape) == 2 and not (
        layout.all_cells or (layout.detector and layout.detector.shape[1:] == (1, 1))
    ):
        raise InputError(
            f"its array is shaped {stored}, not (lumisections, height, width, depth). "
            "If each row is a 1-D histogram, learn with --all-cells."
        )
    if not 2 <= len(shape) <= 4:
        raise InputError(f"its array is shaped {stored}, not (lumisections, height, width, depth).")
    shape = (1, *shape) if one_map else (*shape, 1, 1)[:4]
    detector, own, surprising = layout.cells_of(shape[1:])
    maps = [np.asarray(arrays.mapped(name))] if one_map else _rows(arrays, name, shape)
    return _source(detector, maps, own, surprising, labels_of(arrays, shape[0]))


def labels_of(arrays: Arrays, length: int, run: int = 0) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each row's run, lumisection and exposure, from the arrays beside the maps."""
    require_short(length)
    names = [name for name, shape in arrays.shapes.items() if len(shape) < 2 or shape[1:] == (1,)]

    def read(name: str) -> np.ndarray:
        values = np.asarray(arrays.mapped(name)[...])
        return np.full(length, values) if not values.ndim else values.reshape(len(values))

    def whole(keys: tuple[str, ...], default: np.ndarray) -> list[int]:
        values = read(name) if (name := first_named(names, keys)) else default
        if values.shape != (length,) or values.dtype.kind not in "uif" or (values % 1 != 0).any():
            raise InputError(
                f"its {length:,} maps need as many whole numbers in `{name}`, not {values.shape}."
            )
        return list(map(int, values))

    runs, numbers = whole(RUN_KEYS, np.full(length, run)), whole(NUMBER_KEYS, np.arange(1, length + 1))
    return zip(runs, numbers, read_exposure(names, read, length), strict=True)


def _own_run(path: Path, arrays: Arrays, layout: Layout) -> RunSource:
    with open_archive(path, "a run", RUN_FORMAT) as (description, own, _):
        run, simulated = int(description["number"]), bool(description["simulated"])
    detector = layout.detector_for(own.shape) if layout.detector else own
    if (detector.mask & ~own.mask).any():
        raise InputError(f"it lacks some of the channels of {detector.name}.")
    length = len(arrays.mapped("counts"))
    rows, kept = _rows(arrays, "counts", (length, own.size)), own.to_channels(detector.mask)
    return _source(detector, rows, kept, np.zeros_like(kept), labels_of(arrays, length, run), simulated)


def _source(
    detector: Detector,
    maps: Iterator[np.ndarray] | list[np.ndarray],
    own: np.ndarray,
    surprising: np.ndarray,
    labels: Iterator[tuple[int, int, np.ndarray]],
    simulated: bool = False,
) -> RunSource:
    pieces = (
        Piece.of(run, lumisection, 0, cells, own, surprising, exposure)
        for (run, lumisection, exposure), cells in zip(labels, maps, strict=True)
    )
    return RunSource(detector, pieces, [np.arange(detector.size)], (), simulated)


def _rows(arrays: Arrays, name: str, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    step = max(1, _BYTES_MAPPED // (8 * int(np.prod(shape[1:]))))
    for first in range(0, shape[0], step):
        # Mapped afresh for each block, or the pages already read would stay in memory.
        array = arrays.mapped(name)
        if array.dtype.kind not in "uif":
            raise InputError(f"its array holds {array.dtype}, not counts.")
        yield from np.array(array[first : first + step]).reshape(-1, *shape[1:])
