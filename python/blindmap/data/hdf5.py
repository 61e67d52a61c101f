"""Opening users' HDF5 files of events, inputs or scores."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  Importing it registers the compression filters.

from blindmap.errors import InputError


@contextmanager
def open_whole(path: Path, **options: Any) -> Iterator[h5py.File]:
    """To read. HDF5 would silently fill in for a virtual dataset's missing source, so that is refused."""

    def require_sources(name: str, item: Any) -> None:
        for source in item.virtual_sources() if isinstance(item, h5py.Dataset) and item.is_virtual else ():
            # A name with %b is a pattern, and the dataset ends where its files do.
            if "%b" not in source.file_name and not _holds(path, source.file_name, source.dset_name):
                raise InputError(
                    f"{path}: the virtual dataset {name!r} takes its values from {source.dset_name!r} in "
                    f"{source.file_name}, which is missing. Put that file beside it."
                )

    with h5py.File(path, "r", **options) as file:
        file.visititems(require_sources)
        yield file


def _holds(path: Path, source: str, dataset: str) -> bool:
    named = path.absolute() if source == "." else Path(source)
    # Where HDF5 looks, in its order.
    places = (named, path.parent / named.name) if named.is_absolute() else (path.parent / named, named)
    for place in filter(Path.is_file, places):
        with h5py.File(place, "r") as file:
            return dataset in file
    return False
