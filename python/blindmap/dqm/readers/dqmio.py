"""CMSSW's DQMIO ROOT files: `Indices` gives each lumisection's range of entries in `TH2Fs`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import uproot

from blindmap.dqm.readers.histograms import Histogram, assemble
from blindmap.dqm.readers.layout import Layout, RunSource
from blindmap.errors import InputError

_TH2F = 6
_WHOLE_RUN = 0


@contextmanager
def open_dqmio(path: Path, layout: Layout) -> Iterator[RunSource]:
    # An open file, so that uproot cannot take a colon in the name for a URL or an object.
    with path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
        if (size := path.stat().st_size) < file.file.fEND:
            raise EOFError(f"it has {size:,} of its {file.file.fEND:,} bytes.")
        if "Indices" not in file or "TH2Fs" not in file:
            raise InputError("it lacks the trees Indices and TH2Fs, so it is not a DQMIO file.")
        index = file["Indices"].arrays(["Run", "Lumi", "Type", "FirstIndex", "LastIndex"], library="np")
        used = (index["Type"] == _TH2F) & (index["Lumi"] != _WHOLE_RUN)
        spans = np.stack(
            [index[key][used].astype(np.int64) for key in ("Run", "Lumi", "FirstIndex", "LastIndex")], 1
        )
        tree = file["TH2Fs"]

        def entries() -> Iterator[tuple[int, int, int, str]]:
            for run, lumisection, first, last in spans.tolist():
                names = tree["FullName"].array(entry_start=first, entry_stop=last + 1, library="np")
                yield from ((run, lumisection, entry, name) for entry, name in enumerate(names, first))

        def read(names: Collection[str]) -> Iterator[Histogram]:
            for run, lumisection, entry, name in entries():
                if name in names:
                    (value,) = tree["Value"].array(entry_start=entry, entry_stop=entry + 1, library="np")
                    yield Histogram(run, lumisection, name, value.values())

        yield assemble(((run, lumisection, name) for run, lumisection, _, name in entries()), read, layout)
