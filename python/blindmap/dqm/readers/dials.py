"""Parquet as saved from CMS DIALS: a row for each histogram, with `data` as [y][x] or [x]."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from blindmap.dqm.readers.histograms import Histogram, assemble
from blindmap.dqm.readers.layout import Layout, RunSource
from blindmap.errors import InputError

_LABELS = ("run_number", "ls_number", "me")
COLUMNS = (*_LABELS, "data")
_BATCH_ROWS = 64


@contextmanager
def open_dials(path: Path, layout: Layout) -> Iterator[RunSource]:
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        if absent := [name for name in COLUMNS if name not in file.schema_arrow.names]:
            raise InputError(f"it lacks the DIALS columns {', '.join(absent)}.")

        def read(names: Collection[str]) -> Iterator[Histogram]:
            for batch in file.iter_batches(_BATCH_ROWS, columns=COLUMNS, use_threads=False):
                for run, lumisection, name, data in zip(*batch.select(COLUMNS).columns, strict=True):
                    if name.as_py() in names:
                        yield _histogram(run.as_py(), lumisection.as_py(), name.as_py(), data)

        yield assemble(_index(file), read, layout)


def _index(file: pq.ParquetFile) -> Iterator[tuple[int, int, str]]:
    for batch in file.iter_batches(columns=_LABELS, use_threads=False):
        for run, lumisection, name in zip(*batch.select(_LABELS).to_pydict().values(), strict=True):
            if None in (run, lumisection, name):
                raise InputError("a row has no run_number, ls_number or me.")
            yield int(run), int(lumisection), name


def _histogram(run: int, lumisection: int, name: str, data: pa.Scalar) -> Histogram:
    rows = getattr(data, "values", None)
    if rows is not None and (pa.types.is_floating(rows.type) or pa.types.is_integer(rows.type)):
        return Histogram(int(run), int(lumisection), name, rows.to_numpy(zero_copy_only=False)[:, None])
    if rows is None or not pa.types.is_nested(rows.type) or len(pc.list_value_length(rows).unique()) != 1:
        raise InputError(f"`data` of {name} in lumisection {lumisection} is not a list of equally long rows.")
    bins = rows.flatten().to_numpy(zero_copy_only=False).reshape(len(rows), -1)
    return Histogram(int(run), int(lumisection), name, bins.T)
