"""Users' files of jets and events. The suffix chooses the library, and the names inside the layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from blindmap.data.readers.source import Contents, collect
from blindmap.errors import InputError

# By name, so that reading an array does not load h5py and uproot.
_MODULES = {
    **dict.fromkeys((".npy", ".npz"), "numpy"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5"),
    ".root": "root",
    **dict.fromkeys((".txt", ".dat", ".parquet"), "level1"),
}


def require_file(path: Path) -> None:
    """Refuse a path that is absent or a folder."""
    if not path.is_file():
        what = (
            "a folder, not a data file or a split of the open Level-1 data" if path.is_dir() else "not there"
        )
        raise InputError(f"{path} is {what}.")


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Turn a library's failure to parse the file into an InputError that names it."""
    try:
        yield
    except InputError:
        raise
    # Several libraries parse these bytes, and each raises errors of its own on a damaged file.
    except Exception as error:
        cause, suffix = " ".join(str(error).split())[:200], path.suffix.lower()
        raise InputError(
            f"{path} is not a complete {suffix} file. It may be cut short or of another kind: {cause}"
        ) from error


def read_file(path: Path, limit: int | None = None) -> Contents:
    """The first `limit` events of each class, or all of them."""
    require_file(path)
    suffix = path.suffix.lower()
    if suffix not in _MODULES:
        raise InputError(
            f"Cannot tell the format of {path}. A data file's name ends in {', '.join(_MODULES)}."
        )
    reader = import_module(f"{__name__}.{_MODULES[suffix]}_files")
    with parsing(path), reader.open_source(path) as source:
        return collect(path, source, limit)
