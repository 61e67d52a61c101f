"""The columns of an HDF5 file, and which of them are a model's inputs."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from blindmap.data.arrays import ArrayHeader
from blindmap.data.hdf5 import open_whole
from blindmap.data.inputs.file import ColumnFile, ColumnInputs, InputFile, chosen
from blindmap.errors import InputError
from blindmap.labels import listing

# A compressed chunk that does not fit would be unpacked again for each part that is read from it.
_CHUNK_CACHE_BYTES = 1 << 26


class Hdf5Columns(ColumnFile):
    """Each dataset under its path, and each field of a dataset of records as DATASET/FIELD."""

    def __init__(self, path: Path, files: ExitStack) -> None:
        self.path, self.headers = path, {}
        self._columns: dict[str, Any] = {}
        file = files.enter_context(open_whole(path, rdcc_nbytes=_CHUNK_CACHE_BYTES))
        self._note("", file)
        file.visititems(self._note)

    def _note(self, place: str, group: Any) -> None:
        if "pandas_type" in group.attrs:
            raise InputError(
                f"{self.path} is in pandas' own layout, which uses pickles. Save it with to_parquet."
            )
        # By its group, since HDF5's own walk passes over links.
        for leaf, item in group.items() if isinstance(group, h5py.Group) else ():
            if isinstance(item, h5py.Dataset) and item.shape:
                for field in item.dtype.names or [""]:
                    name, kind = (
                        f"{place}/{leaf}/{field}".strip("/"),
                        item.dtype[field] if field else item.dtype,
                    )
                    self._columns[name] = item.fields(field) if field else item
                    self.headers[name] = ArrayHeader(item.shape + kind.shape, kind.base)

    def read(self, names: Sequence[str], first: int, end: int) -> list[np.ndarray]:
        return [self._columns[name][first:end] for name in names]

    def inputs(self, wanted: Sequence[str]) -> InputFile:
        """With none `wanted`, the file's one dataset of numbers that has an array for each event."""
        names = chosen(self.path, [each.lstrip("/") for each in wanted], list(self.headers), "dataset")
        arrays = {
            column: name
            for name, column in self._columns.items()
            if isinstance(column, h5py.Dataset) and column.ndim > 1 and column.dtype.kind in "biuf"
        }
        if not names and len(arrays) != 1:
            raise InputError(
                f"{self.path} has {len(arrays)} datasets with an array of numbers for each event. Name the "
                f"model's inputs, in order, with --column. It holds {listing(self.headers) or 'nothing'}."
            )
        return ColumnInputs(self, names or list(arrays.values()))
