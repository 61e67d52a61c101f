"""A model's inputs in HDF5: one dataset of arrays, or several datasets side by side."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from blindmap.data.hdf5 import open_whole
from blindmap.data.inputs.file import InputFile, chosen, joined_shape, joined_type
from blindmap.errors import InputError
from blindmap.labels import listing

# A compressed chunk that does not fit would be unpacked again for each part that is read from it.
_CHUNK_CACHE_BYTES = 1 << 26


class Hdf5Inputs(InputFile):
    """With no `columns`, the file's one dataset of numbers that has an array for each event."""

    def __init__(self, path: Path, columns: Sequence[str], files: ExitStack) -> None:
        file = files.enter_context(open_whole(path, rdcc_nbytes=_CHUNK_CACHE_BYTES))
        datasets = {}

        def note(name: str, item: Any) -> None:
            if "pandas_type" in item.attrs:
                raise InputError(f"{path} is in pandas' own layout. Save it with to_parquet.")
            if isinstance(item, h5py.Dataset) and item.shape:
                datasets[name] = item

        file.visititems(note)
        names = chosen(path, [each.lstrip("/") for each in columns], list(datasets), "dataset")
        names = names or [name for name, each in datasets.items() if each.ndim > 1 and _is_real(each)]
        if not columns and len(names) != 1:
            raise InputError(
                f"{path} has {len(names)} datasets with an array of numbers for each event. Name the model's "
                f"inputs, in order, with --column. It holds {listing(datasets) or 'nothing'}."
            )
        self._datasets = [datasets[name] for name in names]
        count = len(self._datasets[0])
        for name, each in zip(names, self._datasets, strict=True):
            if not _is_real(each):
                raise InputError(f"{path}: {name!r} holds {each.dtype}, not real numbers.")
            if len(each) != count:
                raise InputError(f"{path}: {name!r} has {len(each):,} events, and {names[0]!r} {count:,}.")
        shape = joined_shape([each.shape[1:] for each in self._datasets])
        super().__init__(path, (count, *shape), joined_type(each.dtype for each in self._datasets), names)

    def _read(self, first: int, end: int) -> list[np.ndarray]:
        return [each[first:end].reshape(end - first, *each.shape[1:] or (1,)) for each in self._datasets]


def _is_real(dataset: Any) -> bool:
    return dataset.dtype.kind in "biuf"
