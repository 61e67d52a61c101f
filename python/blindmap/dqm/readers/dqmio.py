"""CMSSW's DQMIO ROOT files: `Indices` gives each lumisection's range of entries in each type's tree."""

import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import uproot

from blindmap.dqm.readers.histograms import Histogram, assemble
from blindmap.dqm.readers.layout import Layout, RunSource
from blindmap.errors import InputError

_FIRST_TYPES = ("Ints", "Floats", "Strings", "TH1Fs", "TH1Ss", "TH1Ds", "TH2Fs", "TH2Ss", "TH2Ds")
_LATER_TYPES = ("TH3Fs", "TProfiles", "TProfile2Ds", "TH1Is", "TH2Is")
# CMSSW's format.h numbers the trees in this order. TH2Polys came in the middle of it.
_NUMBERINGS = (*_FIRST_TYPES, *_LATER_TYPES), (*_FIRST_TYPES, "TH2Polys", *_LATER_TYPES)
_UNREAD = ("Ints", "Floats", "Strings", "TH2Polys", "TH3Fs")
_WHOLE_RUN = 0


@contextmanager
def open_dqmio(path: Path, layout: Layout) -> Iterator[RunSource]:
    # An open file, so that uproot cannot take a colon in the name for a URL or an object.
    with path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
        if (size := path.stat().st_size) < file.file.fEND:
            raise EOFError(f"it has {size:,} of its {file.file.fEND:,} bytes.")
        if "Indices" not in file:
            raise InputError("it lacks the tree Indices, so it is not a DQMIO file.")
        index = file["Indices"].arrays(["Run", "Lumi", "Type", "FirstIndex", "LastIndex"], library="np")
        rows = np.stack(
            [index[key].astype(np.int64) for key in ("Run", "Lumi", "FirstIndex", "LastIndex")], 1
        )
        numbered = enumerate(_numbering(file, index["Type"], (rows[:, 3] - rows[:, 2] + 1).clip(0)))
        trees = {kind: file[name] for kind, name in numbered if name in file and name not in _UNREAD}
        spans = {kind: _spans(rows[index["Type"] == kind], tree.num_entries) for kind, tree in trees.items()}

        def entries(kind: int) -> Iterator[tuple[int, int, int, str]]:
            names = _Entries(trees[kind]["FullName"])
            for run, lumisection, first, last in spans[kind].tolist():
                if lumisection != _WHOLE_RUN:
                    yield from ((run, lumisection, at, names.text(at)) for at in range(first, last + 1))

        def read(names: Collection[str]) -> Iterator[Histogram]:
            for kind, tree in trees.items():
                values = _Entries(tree["Value"])
                for run, lumisection, entry, name in entries(kind):
                    if name in names:
                        yield Histogram(run, lumisection, name, values.bins(entry, name))

        listed = ((run, lumisection, name) for kind in trees for run, lumisection, _, name in entries(kind))
        yield assemble(listed, read, layout)


def _numbering(file: Any, types: np.ndarray, entries: np.ndarray) -> tuple[str, ...]:
    """A file does not state its version. It is that under which the index counts each tree's entries."""

    def fit(names: tuple[str, ...]) -> tuple[int, bool]:
        held = [file[name].num_entries if name in file else 0 for name in names]
        wrong = sum(entries[types == kind].sum() != count for kind, count in enumerate(held))
        return -wrong - (types == len(names)).any(), ("TH2Polys" in names) == ("TH2Polys" in file)

    return max(_NUMBERINGS, key=fit)


def _spans(rows: np.ndarray, entries: int) -> np.ndarray:
    """One tree's rows of the index. `hadd` joins trees, and leaves each file's indices counting from 0."""
    rows = rows[rows[:, 3] >= rows[:, 2]]
    first, last = rows[np.argsort(rows[:, 2], kind="stable"), 2:].T
    if (first[1:] > last[:-1]).all() and (last < entries).all():
        return rows
    first, last = rows[:, 2:].T
    before = np.r_[-1, last[:-1]] + 1
    moved = rows + np.outer(np.cumsum(before * (first == 0)), [0, 0, 1, 1])
    if (moved[:, 2] != np.r_[0, moved[:-1, 3] + 1]).any() or moved[-1, 3] != entries - 1:
        raise InputError(
            "its Indices do not fit its histograms, as after a merge that changed their order. "
            "Give the files from before the merge."
        )
    return moved


class _Entries:
    """One branch, a basket at a time."""

    def __init__(self, branch: uproot.TBranch) -> None:
        self._branch, self._starts = branch, np.array(branch.entry_offsets)
        self._loaded, self._data, self._offsets = -1, np.zeros(0, np.uint8), np.zeros(0, int)
        self._texts: dict[int, np.ndarray] = {}
        self._layouts: dict[str, tuple[np.dtype, tuple[int, ...]] | None] = {}

    def text(self, entry: int) -> str:
        if (basket := self._basket_of(entry)) not in self._texts:
            self._texts = {basket: self._array(*self._starts[basket : basket + 2])}
        return str(self._texts[basket][entry - self._starts[basket]])

    def bins(self, entry: int, name: str) -> np.ndarray:
        """[x][y], without overflow.

        uproot takes far longer over an axis's labels than over the bins, which end the entry as one plain
        array. So it reads only the first histogram of each name, and that shows how to read the others.
        """
        cells = self._last_array(entry, self._layouts.get(name))
        if cells is None:
            histogram = self._histogram(entry)
            cells = histogram.values(flow=True)
            layout = cells.dtype.newbyteorder(">"), cells.shape
            quick = self._last_array(entry, layout)
            same = quick is not None and "Profile" not in histogram.classname and np.array_equal(quick, cells)
            self._layouts[name] = layout if same else None
        return cells[1:-1, None] if cells.ndim == 1 else cells[1:-1, 1:-1]

    def _last_array(self, entry: int, layout: tuple[np.dtype, tuple[int, ...]] | None) -> np.ndarray | None:
        """None unless the entry ends with the number of cells and then the cells."""
        if layout is None:
            return None
        (dtype, shape), data = layout, self._bytes(entry)
        start = len(data) - (size := int(np.prod(shape))) * dtype.itemsize
        if start < 4 or int.from_bytes(data[start - 4 : start].tobytes()) != size:
            return None
        return data[start:].view(dtype).reshape(shape[::-1]).T

    def _histogram(self, entry: int) -> Any:
        branch = self._branch
        if branch.classname != "TBranchElement":
            return self._array(entry, entry + 1)[0]
        # ROOT writes TH1F and others with no streamer of their own without the header that uproot expects.
        data, file = self._bytes(entry).tobytes(), branch.file
        header = struct.pack(
            ">IH", uproot.const.kByteCountMask | (len(data) + 2), branch.member("fClassVersion")
        )
        chunk = uproot.source.chunk.Chunk.wrap(file.source, header + data)
        model = file.class_named(branch.member("fClassName"))
        return model.read(chunk, uproot.Cursor(0), {}, file, file.detached, None)

    def _bytes(self, entry: int) -> np.ndarray:
        if (basket := self._basket_of(entry)) != self._loaded:
            stored = self._branch.basket(basket)
            self._loaded, self._data, self._offsets = basket, stored.data, stored.byte_offsets
        row = entry - self._starts[basket]
        return self._data[self._offsets[row] : self._offsets[row + 1]]

    def _basket_of(self, entry: int) -> int:
        return int(np.searchsorted(self._starts, entry, "right")) - 1

    def _array(self, start: int, stop: int) -> np.ndarray:
        return self._branch.array(entry_start=start, entry_stop=stop, library="np")
