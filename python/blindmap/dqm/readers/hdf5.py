"""HDF5: one dataset of maps, as in a NumPy archive, or a (lumisections, y, x) dataset for each histogram."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (registers the compression filters)
import numpy as np

from blindmap.dqm.hcal import HISTOGRAM_BINS
from blindmap.dqm.readers.arrays import Arrays, labels_of, maps_among, open_maps
from blindmap.dqm.readers.histograms import Histogram, assemble
from blindmap.dqm.readers.layout import Layout, RunSource
from blindmap.errors import InputError


@contextmanager
def open_hdf5(path: Path, layout: Layout) -> Iterator[RunSource]:
    with h5py.File(path, "r") as file:
        datasets: dict[str, h5py.Dataset] = {}
        file.visititems(
            lambda name, item: datasets.update({name: item} if isinstance(item, h5py.Dataset) else {})
        )
        if linked := [name for name, each in datasets.items() if each.is_virtual or each.external]:
            raise InputError(f"{linked[0]} keeps its data in other files. Copy them into one.")
        arrays = Arrays({name: each.shape or () for name, each in datasets.items()}, datasets.__getitem__)
        maps = maps_among(arrays)
        if len(maps) == 1 and not layout.histograms:
            yield open_maps(arrays, maps[0], layout)
            return
        if not maps or len({len(datasets[name]) for name in maps}) > 1:
            raise InputError("it needs datasets with a row for each lumisection, all equally long.")
        labels = list(labels_of(arrays, len(datasets[maps[0]])))

        def read(names: Collection[str]) -> Iterator[Histogram]:
            for name in names:
                for row, (run, lumisection, exposure) in enumerate(labels):
                    yield Histogram(run, lumisection, name, _bins(name, datasets[name][row]), exposure)

        yield assemble(((run, number, name) for run, number, _ in labels for name in maps), read, layout)


def _bins(name: str, stored: np.ndarray) -> np.ndarray:
    if stored.ndim > 2 or stored.dtype.kind not in "uif":
        raise InputError(
            f"{name} holds {stored.dtype} shaped {stored.shape} for each lumisection: no histogram."
        )
    return stored if stored.shape == HISTOGRAM_BINS else np.atleast_2d(stored).T
