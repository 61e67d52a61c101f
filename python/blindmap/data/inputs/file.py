"""What every file of inputs offers, and the plainest of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from math import prod
from pathlib import Path

import numpy as np

from blindmap.data.arrays import ArrayHeader, map_array
from blindmap.data.readers import parsing
from blindmap.errors import InputError
from blindmap.labels import find

# Of the result, at a time: columns are laid into rows several times faster while those stay in the cache.
_TILE_BYTES = 1 << 19


class InputFile(ABC):
    """An array on disk, with events along its first axis."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype, columns: Sequence[str]) -> None:
        self.path = path
        """The file."""
        self.shape = shape
        """Of the whole array."""
        self.dtype = dtype
        """Of what `read` gives."""
        self.columns = tuple(columns)
        """Those that were chosen, in order. There are none if the format leaves no choice."""

    def read(self, rows: slice) -> np.ndarray:
        """These consecutive events. Reading is fastest in the file's order."""
        return side_by_side(self.read_columns(rows))

    def read_columns(self, rows: slice) -> list[np.ndarray]:
        """The first half of `read`, for a caller that leaves `side_by_side` to another thread."""
        first, end, _ = rows.indices(self.shape[0])
        if first >= end:
            return [np.empty((0, *self.shape[1:]), self.dtype)]
        with parsing(self.path):
            return self._read(first, end)

    @abstractmethod
    def _read(self, first: int, end: int) -> list[np.ndarray]:
        """At least one event, and none past the last. A column of plain numbers is (events, 1)."""


class NumpyInputs(InputFile):
    """An .npy file, which is mapped and not copied."""

    def __init__(self, path: Path) -> None:
        array = map_array(path)
        super().__init__(path, array.shape, array.dtype, ())

    def _read(self, first: int, end: int) -> list[np.ndarray]:
        # A new mapping for each part, since the pages read through one stay counted against the process.
        array = map_array(self.path)
        if (array.shape, array.dtype) != (self.shape, self.dtype):
            raise InputError(f"{self.path} changed while it was read.")
        return [np.asarray(array[first:end])]


class ColumnFile(ABC):
    """The named columns of a Parquet or HDF5 file, from which a model's inputs and tables are both read."""

    path: Path
    headers: dict[str, ArrayHeader]
    """Each column's shape, with events first, and its type."""

    @abstractmethod
    def read(self, names: Sequence[str], first: int, end: int) -> list[np.ndarray]:
        """These columns of the events from `first` up to `end`."""


class ColumnInputs(InputFile):
    """Columns of real numbers, side by side."""

    def __init__(self, file: ColumnFile, names: Sequence[str]) -> None:
        self._file, headers = file, [file.headers[name] for name in names]
        count = headers[0].shape[0]
        for name, (shape, dtype) in zip(names, headers, strict=True):
            if dtype.kind not in "biuf":
                raise InputError(
                    f"{file.path}: {name!r} holds {held(dtype)}, not real numbers. Name the model's inputs, "
                    "in order, with --column."
                )
            if shape[0] != count:
                raise InputError(
                    f"{file.path}: {name!r} has {shape[0]:,} events, and {names[0]!r} {count:,}."
                )
        shape = joined_shape([each.shape[1:] for each in headers])
        super().__init__(file.path, (count, *shape), joined_type(each.dtype for each in headers), names)

    def _read(self, first: int, end: int) -> list[np.ndarray]:
        return [
            each if each.ndim > 1 else each[:, None] for each in self._file.read(self.columns, first, end)
        ]


def held(dtype: np.dtype) -> str:
    """What a column of this type holds, for a message."""
    return "strings or other objects" if dtype.kind in "OSU" else str(dtype)


def chosen(path: Path, wanted: Sequence[str], names: Sequence[str], what: str) -> list[str]:
    """The names that are wanted. A pattern gives those that match it, in the file's order."""
    found = []
    for each in wanted:
        matches = [each] if each in names else [name for name in names if fnmatchcase(name, each)]
        found += matches or [find(each, names, f"{what} in {path} called")]
    return found


def joined_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """Of one event, as `side_by_side` gives it from columns whose events have these shapes."""
    return shapes[0] if len(shapes) == 1 and shapes[0] else (sum(map(prod, shapes)),)


def side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One column is itself. Otherwise each event is a flat row of them all."""
    if len(columns) == 1:
        return columns[0]
    flat = [each.reshape(len(each), -1).T for each in columns]
    rows = np.empty((len(columns[0]), sum(map(len, flat))), joined_type(each.dtype for each in flat))
    size = max(1, _TILE_BYTES // max(1, rows[0].nbytes))
    for first in range(0, len(rows), size):
        rows[first : first + size] = np.concatenate([each[:, first : first + size] for each in flat]).T
    return rows


def joined_type(dtypes: Iterable[np.dtype]) -> np.dtype:
    """The type of `side_by_side`'s rows."""
    return np.result_type(*set(dtypes))
