"""CMS's open Level-1 data as events: only the columns that are asked for, a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from blindmap.data.arrays import require_small
from blindmap.data.level1.events import (
    INPUT_SLOTS,
    NO_CROSSING,
    PILEUP,
    Level1Events,
    crossings,
    input_integers,
    require_collections,
)
from blindmap.data.level1.open_tables import OpenTables, plain_array
from blindmap.data.level1.words import SUM_WORD, SUMS, WORDS, ObjectWord, empty_words
from blindmap.data.readers import parsing
from blindmap.errors import InputError
from blindmap.integer_rows import IntegerRows
from blindmap.progress import track

BATCH_EVENTS = 1 << 16
ANY_SEED = "L1bit"
_OBJECTS = {
    "mu": ("muons", ("muonIEt", "muonIEtaAtVtx", "muonIPhiAtVtx")),
    "eg": ("egammas", ("egIEt", "egIEta", "egIPhi")),
    "tau": ("taus", ("tauIEt", "tauIEta", "tauIPhi")),
    "jet": ("jets", ("jetIEt", "jetIEta", "jetIPhi")),
}
_SUMS = dict(zip(SUMS, ("ET", "HT", "MET", "MHT", "FET", "FHT"), strict=True))
_NOT_SEEDS = (ANY_SEED, "event", "order", "dataset", "split")


class OpenData:
    """A split's folder, or a file of the mirror. `limit` is the most events that are read."""

    def __init__(self, path: Path, limit: int | None = None) -> None:
        with parsing(path):
            files = OpenTables(path, [*(folder for folder, _ in _OBJECTS.values()), *_SUMS.values()])
            self._tables, self._info = files.tables, files.tables.get("event_info")
            seeds = self._tables["seeds"].columns if "seeds" in self._tables else {}
        self.path, self.name, self._count = path, files.name, min(files.events, limit or files.events)
        self._seeds = [name for name in seeds if name not in _NOT_SEEDS]
        needed = [*(_OBJECTS[kind][0] for kind in INPUT_SLOTS), _SUMS["etm"]]
        self._about = Level1Events(
            {},
            np.broadcast_to(np.int32(NO_CROSSING), self._count),
            f"{files.called}: CMS's open Level-1 data{(', simulated' if files.is_simulated else '')}",
            files.called,
            menu=dict.fromkeys(self._seeds),
            missing=tuple(folder for folder in needed if folder not in self._tables),
            are_unprescaled=bool(self._seeds),
        )

    def __len__(self) -> int:
        return self._count

    @property
    def decisions(self) -> Level1Events:
        """Without objects or pile-up. A seed is read when it is asked for."""
        return replace(self._about, bits=_Seeds(self, self._seeds))

    def batches(self, doing: str) -> Iterator[slice]:
        firsts = range(0, len(self), BATCH_EVENTS)
        for first in track(firsts, f"{doing} {self._about.where}", len(firsts)):
            yield slice(first, min(first + BATCH_EVENTS, len(self)))

    def integers(self, rows: slice) -> IntegerRows:
        """A network's 57 inputs."""
        require_collections(self._about.missing, self.path)
        rows = slice(*rows.indices(len(self))[:2])
        met = self._slots(_SUMS["etm"], ("Et", "phi"), SUM_WORD, 1, rows)
        columns = {f"met_{name}": values[0] for name, values in met.items()}
        for kind, slots in INPUT_SLOTS.items():
            for name, values in self._slots(*_OBJECTS[kind], WORDS[kind], slots, rows).items():
                columns |= {f"{kind}{slot}_{name}": each for slot, each in enumerate(values)}
        return input_integers(columns)

    def events(self, rows: slice, with_seeds: bool = True) -> Level1Events:
        """With every object."""
        raw = empty_words(rows.stop - rows.start)
        for kind, (folder, branches) in _OBJECTS.items():
            if folder in self._tables:
                raw[kind][:] = (
                    WORDS[kind].pack(self._slots(folder, branches, WORDS[kind], WORDS[kind].slots, rows)).T
                )
        for slot, folder in enumerate(_SUMS.values()):
            if folder in self._tables:
                values = self._slots(
                    folder, ("Et",) if folder in ("ET", "HT") else ("Et", "phi"), SUM_WORD, 1, rows
                )
                raw["sums"][:, slot] = SUM_WORD.pack({"phi": 0 * values["pt"]} | values)[0]
        bx = self._of_event("bx", rows)
        return replace(
            self._about,
            raw=raw,
            bx=self._about.bx[rows] if bx is None else crossings(bx),
            bits=dict(zip(self._seeds, self._fired(self._seeds, rows), strict=True)) if with_seeds else {},
            pileup=self._of_event(PILEUP, rows),
        )

    def whole(self) -> Level1Events:
        require_small(
            self.path, len(self) * (8 * sum(word.slots for word in WORDS.values()) + len(self._seeds))
        )
        return self.events(slice(0, len(self)))

    def pileup(self) -> np.ndarray | None:
        if not self._info or PILEUP not in self._info.columns:
            return None
        parts = [next(self._one_each("event_info", [PILEUP], rows)) for rows in self.batches("Pile-up of")]
        return np.concatenate(parts, dtype=np.float32)

    def any_of(self, seeds: Sequence[str]) -> np.ndarray:
        """(events,) of bool: whether any of these seeds fired."""
        fired = np.zeros(len(self), bool)
        for rows in self.batches("Seeds of"):
            for each in self._fired(seeds, rows):
                fired[rows] |= each
        return fired

    def _read(self, folder: str, names: Sequence[str], rows: slice) -> list[pa.Array]:
        with parsing(self._tables[folder].files[0]):
            columns = self._tables[folder].read(names, rows)
        for name, column in zip(names, columns, strict=True):
            if column.null_count or (hasattr(column, "offsets") and column.values.null_count):
                raise InputError(f"{self.path}: {name!r} has missing values. Remove or repair those events.")
        return columns

    def _one_each(self, folder: str, names: Sequence[str], rows: slice) -> Iterator[np.ndarray]:
        """The record keeps even these as lists."""
        for name, column in zip(names, self._read(folder, names, rows), strict=True):
            if hasattr(column, "offsets") and (np.diff(column.offsets.to_numpy()) != 1).any():
                raise InputError(f"{self.path}: {name!r} should have one value for each event.")
            yield _values(column)

    def _fired(self, seeds: Sequence[str], rows: slice) -> Iterator[np.ndarray]:
        return (
            (each.astype(bool, copy=False) for each in self._one_each("seeds", seeds, rows))
            if seeds
            else iter(())
        )

    def _of_event(self, name: str, rows: slice) -> np.ndarray | None:
        return (
            next(self._one_each("event_info", [name], rows))
            if self._info and name in self._info.columns
            else None
        )

    def _slots(
        self, folder: str, branches: Sequence[str], word: ObjectWord, slots: int, rows: slice
    ) -> dict[str, np.ndarray]:
        """(slots, events) for each field, with 0 where there is no object. The order is the hardware's."""
        columns, found = self._read(folder, branches, rows), {}
        ends = _ends(columns[0])
        places = ends[:-1] + np.arange(slots)[:, None]
        places[places >= ends[1:]] = ends[-1]
        for (name, field), branch, column in zip(word.fields.items(), branches, columns, strict=False):
            if not np.array_equal(_ends(column), ends):
                raise InputError(
                    f"{self.path}: {branch!r} and {branches[0]!r} differ in their numbers of objects."
                )
            flat = _values(column)
            least, most = field.limits
            is_whole = flat.dtype.kind in "iu" or np.array_equal(flat, np.floor(flat))
            if not (is_whole and least <= int(flat.min(initial=0)) and int(flat.max(initial=0)) <= most):
                at = int(np.argmax((flat < least) | (flat > most) | (flat != np.floor(flat))))
                raise InputError(
                    f"{self.path}: row {rows.start + np.searchsorted(ends, at, 'right') - 1} of "
                    f"{branch!r} holds "
                    f"{flat[at]:g}, and the hardware holds whole numbers from {least} to {most}."
                )
            found[name] = np.concatenate([flat, np.zeros(1, flat.dtype)], dtype=np.int16, casting="unsafe")[
                places
            ]
        return found


def _values(column: pa.Array) -> np.ndarray:
    """Of all its events, one after another."""
    return plain_array(column.flatten() if hasattr(column, "offsets") else column).to_numpy(
        zero_copy_only=False
    )


def _ends(column: pa.Array) -> np.ndarray:
    """Where each event's values start, and the last one's end."""
    ends = column.offsets.to_numpy() if hasattr(column, "offsets") else np.arange(len(column) + 1)
    return ends - np.intp(ends[0])


class _Seeds(Mapping[str, np.ndarray]):
    def __init__(self, data: OpenData, names: Sequence[str]) -> None:
        self._data, self._names = data, names

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return self._data.any_of([name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
