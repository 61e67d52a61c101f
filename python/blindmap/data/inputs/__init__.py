"""Files that hold a model's own inputs, a row for each event. They are read in parts, so have no limit.

with open_inputs(path) as events:
    first = events.read(slice(0, 1000))
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from blindmap.data.inputs.file import InputFile, NumpyInputs, side_by_side
from blindmap.data.readers import parsing, require_file
from blindmap.errors import InputError

__all__ = ["InputFile", "format_of", "open_inputs", "side_by_side"]

_FORMATS = dict.fromkeys((".parquet", ".pq"), "parquet") | dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5")


def format_of(path: Path) -> str:
    """By the suffix: parquet, hdf5, or for any other npy."""
    return _FORMATS.get(path.suffix.lower(), "npy")


@contextmanager
def open_inputs(path: Path, columns: Sequence[str] = ()) -> Iterator[InputFile]:
    """`columns` are names or patterns of Parquet's columns or HDF5's datasets, in the model's order."""
    if format_of(path) == "npy":
        if columns:
            raise InputError(f"--column chooses from Parquet and HDF5 files, and {path} is one array.")
        yield NumpyInputs(path)
        return
    require_file(path)
    with ExitStack() as files:
        events: InputFile
        # Each library is loaded only for its own files.
        with parsing(path):
            if format_of(path) == "parquet":
                from blindmap.data.inputs.parquet import ParquetColumns

                events = ParquetColumns(path, files).inputs(columns)
            else:
                from blindmap.data.inputs.hdf5 import Hdf5Columns

                events = Hdf5Columns(path, files).inputs(columns)
        yield events
