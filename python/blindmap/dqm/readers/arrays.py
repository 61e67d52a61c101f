"""NumPy files: (time, height, width, depth) maps, or a run that `dqm simulate` wrote."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from blindmap.data.arrays import NumpyFile
from blindmap.dqm.readers.layout import Layout, Piece, RunSource, require_short
from blindmap.dqm.runs import RUN_FORMAT, open_archive
from blindmap.errors import InputError

NUMBER_KEYS = ("lumisections", "ls", "ls_number")
MAX_UNPACKED_BYTES = 64 << 30
_BYTES_MAPPED = 8 << 20


@contextmanager
def open_numpy(path: Path, layout: Layout) -> Iterator[RunSource]:
    """An .npy of maps, or an .npz that holds them."""
    with ExitStack() as files:
        file = NumpyFile(path, files)
        if file.is_archive and file.unpacked_bytes > MAX_UNPACKED_BYTES:
            raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB. Split it.")
        keys = list(file.headers)
        numbers = next((file.read(key) for key in NUMBER_KEYS if key in keys), None)
        if "description" in keys and "counts" in keys:
            yield _own_run(file, layout, numbers)
            return
        maps = [key for key in keys if key in ("counts", "maps")] or [k for k in keys if k not in NUMBER_KEYS]
        if len(maps) != 1:
            raise InputError(f"it holds {len(keys)} arrays {keys[:8]}. Name the one with the maps `counts`.")
        yield _maps(file, maps[0], layout, numbers)


def _maps(file: NumpyFile, name: str, layout: Layout, numbers: np.ndarray | None) -> RunSource:
    stored = file.mapped(name).shape
    shape = stored[:-1] if len(stored) == 5 and stored[-1] == 1 else stored
    if len(shape) == 3:
        one_map = (layout.detector.shape if layout.detector else None) == shape
        shape = (1, *shape) if one_map else (*shape, 1)
    if len(shape) != 4:
        raise InputError(f"its array is shaped {stored}, not (lumisections, height, width, depth).")
    detector = layout.detector_for(shape[1:])
    rows = (detector.to_channels(row) for row in _rows(file, name, shape))
    return RunSource(detector, _numbered(rows, numbers, shape[0], 0), [np.arange(detector.size)])


def _own_run(file: NumpyFile, layout: Layout, numbers: np.ndarray | None) -> RunSource:
    with open_archive(file.path, "a run", RUN_FORMAT) as (description, own, _):
        run, simulated = int(description["number"]), bool(description["simulated"])
    detector = layout.detector_for(own.shape) if layout.detector else own
    if (detector.mask & ~own.mask).any():
        raise InputError(f"it lacks some of the channels of {detector.name}.")
    kept = own.to_channels(detector.mask)
    length = len(file.mapped("counts"))
    rows = (row[kept] for row in _rows(file, "counts", (length, own.size)))
    return RunSource(
        detector, _numbered(rows, numbers, length, run), [np.arange(detector.size)], (), simulated
    )


def _rows(file: NumpyFile, name: str, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    step = max(1, _BYTES_MAPPED // (8 * int(np.prod(shape[1:]))))
    for first in range(0, shape[0], step):
        # Mapped afresh for each block, or the pages already read would stay in memory.
        array = file.mapped(name)
        if array.dtype.kind not in "uif":
            raise InputError(f"its array holds {array.dtype}, not counts.")
        yield from np.array(array.reshape(shape)[first : first + step])


def _numbered(
    rows: Iterator[np.ndarray], numbers: np.ndarray | None, length: int, run: int
) -> Iterator[Piece]:
    require_short(length)
    if numbers is not None and (numbers.shape != (length,) or (numbers % 1).any()):
        raise InputError(f"its {length:,} maps need as many whole lumisection numbers, not {numbers.shape}.")
    for index, row in enumerate(rows):
        yield Piece(run, index + 1 if numbers is None else int(numbers[index]), 0, row)
