"""The files of CMS's open Level-1 data (DOI 10.5281/zenodo.21787779), in both of its layouts.

The record has a folder for each kind of object, and the mirror one table with a twin for the seeds. Each
table is cut into files of its own length, and rows correspond by position alone.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from blindmap.data.parquet_rows import Cursor, open_parquet
from blindmap.data.readers import parsing
from blindmap.errors import InputError

ZERO_BIAS = "zerobias"
_SHARD = re.compile(r"(.+)-(\d+)-of-(\d+)")
_JETS = ("jets", "jetIEt")


def is_open_data(path: Path) -> bool:
    """Whether it is a split's folder, or a file of the mirror. One kind of object alone is refused."""
    if path.is_dir():
        return bool(_shards(path / _JETS[0]))
    if path.suffix.lower() != ".parquet" or not path.is_file():
        return False
    with parsing(path), open_parquet(path) as file:
        names = file.schema_arrow.names
    if {"jetIEt", "egIEt", "muonIEt"} & set(names):
        raise InputError(f"{path} holds one kind of object. Give the split's folder, {path.parent.parent}.")
    return "_".join(_JETS) in names


def source_files(path: Path) -> list[Path]:
    """Every file that reading this path can depend on."""
    if path.is_dir():
        return [file for folder in sorted(path.iterdir()) for file in _shards(folder)]
    return [path, *_shards(path.parent / "seeds")]


def _shards(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(file for file in folder.glob(f"{pattern}.parquet") if not file.name.startswith("."))


def _rows(files: Sequence[Path]) -> int:
    count = 0
    for path in files:
        with open_parquet(path) as file:
            count += file.metadata.num_rows
    return count


def plain_array(array: pa.Array) -> pa.Array:
    """Awkward wraps what it writes in types of its own, which Arrow restores once Awkward is imported."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array


class Table:
    """Its columns go by the record's names. The events start at row `first` of its files."""

    def __init__(self, files: Sequence[Path], prefix: str = "", first: int = 0) -> None:
        self.files, self._prefix, self._first, self._cursors = files, prefix, first, dict[tuple, Cursor]()

    @cached_property
    def columns(self) -> dict[str, pa.DataType]:
        with open_parquet(self.files[0]) as file:
            fields = [each for each in file.schema_arrow if each.name.startswith(self._prefix)]
        return {each.name.removeprefix(self._prefix): each.type for each in fields}

    def read(self, names: Sequence[str], rows: slice) -> list[pa.Array]:
        stored = tuple(self._prefix + name for name in names)
        if lacking := [each for name, each in zip(names, stored, strict=True) if name not in self.columns]:
            raise InputError(f"{self.files[0]} lacks the column {lacking[0]!r}, which its layout needs.")
        cursor = self._cursors.setdefault(stored, Cursor(self.files, stored))
        table = cursor.read(self._first + rows.start, self._first + rows.stop)
        columns = (x.chunk(0) if x.num_chunks == 1 else x.combine_chunks() for x in map(table.column, stored))
        return list(map(plain_array, columns))


class OpenTables:
    """`tables` has those of `folders` that are there, and `event_info` and `seeds` if they are."""

    def __init__(self, path: Path, folders: Sequence[str]) -> None:
        self.path, self.is_simulated = path, False
        if path.is_dir():
            self._open_record(folders)
        else:
            self._open_mirror(folders)
        if not self.events:
            raise InputError(f"{path} holds no events.")

    def _open_record(self, folders: Sequence[str]) -> None:
        files = {name: _shards(self.path / name) for name in (*folders, "event_info", "seeds")}
        self.tables = {name: Table(found) for name, found in files.items() if found}
        self.events = _rows(files[_JETS[0]])
        for name, table in self.tables.items():
            if (count := _rows(table.files)) != self.events:
                raise InputError(
                    f"In {self.path}, {name} has {count:,} events and jets has {self.events:,}. Rows "
                    "correspond by position, so every file is needed."
                )
        here = self.path.resolve()
        is_split = here.name in ("train", "valid", "test")
        self.name = _class_name(here.parent.name, here.parent.parent.name) if is_split else here.name
        self.called = "/".join(here.parts[-1 - is_split :])
        self.is_simulated = is_split and self.name != ZERO_BIAS

    def _open_mirror(self, folders: Sequence[str]) -> None:
        path = self.path
        tables = {name: Table([path], f"{name}_") for name in folders} | {"event_info": Table([path])}
        self.tables = {name: table for name, table in tables.items() if table.columns}
        self.events, self.name, self.called = _rows([path]), path.stem, path.name
        if self.events and _SHARD.fullmatch(path.stem):
            info, sample = tables["event_info"], path.resolve().parent.name
            if "dataset" in info.columns:
                sample = str(info.read(["dataset"], slice(0, 1))[0][0].as_py())
            self.name, self.called = _class_name(sample), f"{sample}/{path.name}"
            self.is_simulated = self.name != ZERO_BIAS
        if self.events and (seeds := self._twin()):
            self.tables["seeds"] = seeds

    def _twin(self) -> Table | None:
        path, folder = self.path, self.path.parent / "seeds"
        twins, first, shard = [folder / path.name], 0, _SHARD.fullmatch(path.stem)
        if shard and not (twins[0].is_file() and _rows(twins) == self.events):
            # The seeds are cut elsewhere than the objects, so the files before this one must be counted.
            twins, own = (_shards(each, f"{shard[1]}-*-of-*") for each in (folder, path.parent))
            if twins and (len(own) != int(shard[3]) or _rows(own) != _rows(twins)):
                raise InputError(
                    f"The seeds of {path} are found by position, which needs every file of the split, in "
                    f"{path.parent} and in {folder}. Fetch the rest, or move the seeds away."
                )
            first = _rows(own[: own.index(path)])
        elif twins[0].is_file() and _rows(twins) != self.events:
            raise InputError(f"{twins[0]} has {_rows(twins):,} events, and {path} has {self.events:,}.")
        if not twins or not twins[0].is_file():
            return None
        seeds, info, some = (
            Table(twins, first=first),
            self.tables["event_info"],
            slice(0, min(self.events, 100)),
        )
        keys = [name for name in ("event", "order") if name in seeds.columns and name in info.columns]
        if keys and any(
            a.to_pylist() != b.to_pylist()
            for a, b in zip(*(x.read(keys, some) for x in (seeds, info)), strict=True)
        ):
            raise InputError(f"The seeds in {folder} are not of the events in {path}: their numbers differ.")
        return seeds


def _class_name(sample: str, kind: str = "") -> str:
    """Every run of zero bias is one class."""
    return ZERO_BIAS if kind == ZERO_BIAS or re.match("(?i)(eph)?zb_", sample) else sample
