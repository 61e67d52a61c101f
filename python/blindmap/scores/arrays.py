"""Formats that hold one array per column: Parquet, npz, HDF5 and ROOT."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.arrays import ArrayHeader, NumpyFile
from blindmap.data.inputs.file import held
from blindmap.errors import InputError
from blindmap.labels import Labels, find, listing
from blindmap.reals import as_reals
from blindmap.scores.table import ScoreTable


class ArrayTable(ScoreTable):
    """Of the arrays described in `headers`, those with one value an event are the columns."""

    def __init__(
        self,
        path: Path,
        headers: Mapping[str, ArrayHeader],
        load: Callable[[str], Any],
        load_labels: Callable[[str], Labels] | None = None,
    ) -> None:
        flat = {name: each for name, each in headers.items() if each.shape and each.shape[1:] in ((), (1,))}
        if not flat:
            raise InputError(f"{path} has no array with one value an event.")
        numeric = [name for name, each in flat.items() if each.dtype.kind in "iuf"]
        super().__init__(path, list(flat), numeric, max(each.shape[0] for each in flat.values()))
        self._headers, self._load, self._load_labels = flat, load, load_labels
        lengths = {each.shape[0] for each in flat.values()}
        self.unreadable = [
            n for n, each in headers.items() if n not in flat and set(each.shape[:1]) & lengths
        ]

    def _read_numbers(self, name: str) -> np.ndarray:
        if (dtype := self._headers[name].dtype).kind not in "biuf":
            raise InputError(f"{self.path}: {name!r} holds {held(dtype)}, not numbers.")
        return as_reals(np.ravel(self._load(name)), f"{self.path}: {name!r}")

    def _read_labels(self, name: str) -> Labels:
        return self._load_labels(name) if self._load_labels else Labels.of(np.ravel(self._load(name)))


def _choose(path: Path, wanted: str | None, found: Sequence[str], what: str) -> str:
    if wanted is not None:
        return find(wanted.strip("/") or "/", found, what)
    if len(found) != 1:
        advice = f"Pick one with --tree: {listing(found)}." if found else "A table needs one."
        raise InputError(f"{path} has {len(found)} {what}s. {advice}")
    return found[0]


def open_npz(path: Path, files: ExitStack) -> ArrayTable:
    file = NumpyFile(path, files)
    return ArrayTable(path, file.headers, file.read)


def open_parquet(path: Path, files: ExitStack) -> ArrayTable:
    from blindmap.data.inputs.parquet import ParquetColumns

    file = ParquetColumns(path, files)
    table = ArrayTable(path, file.headers, file.floats, file.labels)
    table.descriptive = json.loads((file.schema.metadata or {}).get(b"blindmap.descriptive", "[]"))
    return table


def open_hdf5(path: Path, group: str | None, files: ExitStack) -> ArrayTable:
    """A table is a group of datasets, or one dataset with named fields."""
    from blindmap.data.inputs.hdf5 import Hdf5Columns

    file = Hdf5Columns(path, files)
    tables: dict[str, dict[str, str]] = {}
    for place in file.headers:
        parent, _, name = place.rpartition("/")
        tables.setdefault(parent or "/", {})[name] = place
    places = tables[_choose(path, group, list(tables), "table")]
    headers = {name: file.headers[place] for name, place in places.items()}
    return ArrayTable(path, headers, lambda name: file.read([places[name]], 0, headers[name].shape[0])[0])


def open_root(path: Path, tree: str | None, files: ExitStack) -> ArrayTable:
    """A TTree or an RNTuple."""
    import awkward
    import uproot

    # An open file, because uproot would read a colon in a name as a path inside it, or as a URL.
    file = files.enter_context(uproot.open(files.enter_context(path.open("rb"))))
    kinds = file.classnames(cycle=False)
    trees = [
        name for name, kind in kinds.items() if kind.endswith(("TTree", "TNtuple", "TNtupleD", "RNTuple"))
    ]
    events = file[_choose(path, tree, trees, "tree")]
    headers = {}
    for name in events.keys(recursive=False):
        kind = events[name].typename.lower().removeprefix("std::")
        if kind in ("string", "char*", "tstring", "bool"):
            headers[name] = ArrayHeader((events.num_entries,), np.dtype(bool if kind == "bool" else object))
        elif kind.startswith(("float", "double", "int", "uint")) and "[" not in kind:
            headers[name] = ArrayHeader((events.num_entries,), np.dtype(float))
        else:
            counts = (
                np.ravel(awkward.to_list(awkward.num(x, axis=1)))
                if (x := events[name].array(entry_stop=1)).ndim == 2
                else [0]
            )
            headers[name] = ArrayHeader((events.num_entries, *counts), np.dtype(float))
    return ArrayTable(path, headers, lambda name: np.asarray(events[name].array()))
