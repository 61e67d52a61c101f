"""Tables with a row per event, from CSV, TSV, Parquet, npz, HDF5 and ROOT files.

    with open_table(path) as table:
        classes, scores = table.labels("class"), table.numbers("vae")

A column is read when it is asked for, and its name may differ in letter case and spaces.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from blindmap.errors import InputError
from blindmap.scores.arrays import open_hdf5, open_npz, open_parquet, open_root
from blindmap.scores.delimited import DelimitedTable
from blindmap.scores.names import is_weight, weight_column
from blindmap.scores.table import ScoreTable, reading

__all__ = ["ScoreTable", "is_weight", "open_table", "weight_column"]

TEXT, PARQUET, HDF5 = (".csv", ".tsv", ".txt", ".tab"), (".parquet", ".pq"), (".h5", ".hdf5", ".hdf")
SUFFIXES = (*TEXT, *PARQUET, ".npz", *HDF5, ".root")


@contextmanager
def open_table(path: Path, *, class_column: str = "class", tree: str | None = None) -> Iterator[ScoreTable]:
    """`class_column` marks the header of a text file. `tree` picks a ROOT tree or an HDF5 group."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}.")
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a known kind of table. Its name must end in {', '.join(SUFFIXES)}.")
    if tree is not None and suffix not in (*HDF5, ".root"):
        raise InputError(f"{path} holds one table; only ROOT and HDF5 files have a tree or group to pick.")
    with ExitStack() as files:
        table: ScoreTable
        with reading(path):
            if suffix in TEXT:
                table = DelimitedTable(path, class_column)
            elif suffix in PARQUET:
                table = open_parquet(path, files)
            elif suffix == ".npz":
                table = open_npz(path, files)
            else:
                table = (open_hdf5 if suffix in HDF5 else open_root)(path, tree, files)
        yield table
