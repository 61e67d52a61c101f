"""Ranges of rows from Parquet, which can only be read onwards, in memory that does not grow with the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

# For each column. With none, a whole row group is read at once; with `pre_buffer`, the whole file.
_BUFFER_BYTES = 1 << 18
_MOST_SKIPPED = 1 << 16


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    with (
        pa.OSFile(str(path)) as source,
        pq.ParquetFile(source, pre_buffer=False, buffer_size=_BUFFER_BYTES) as file,
    ):
        yield file


class Cursor:
    """Some columns of files that follow one another. Going back starts again from the top."""

    def __init__(self, paths: Sequence[Path], names: Sequence[str]) -> None:
        self._paths, self.names = paths, names
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._held: list[pa.RecordBatch] = []
        self._first = 0

    def read(self, first: int, end: int) -> pa.Table:
        if self._batches is None or first < self._first or first == 0:
            self._batches = _every_batch(self._paths, self.names, max(end - first, min(first, _MOST_SKIPPED)))
            self._held, self._first = [], 0
        while self._first + sum(map(len, self._held)) < end:
            self._held.append(next(self._batches))
            if self._first + len(self._held[0]) <= first:
                self._first += len(self._held.pop(0))
        table = pa.Table.from_batches(self._held).slice(first - self._first)
        self._held, self._first = [each for each in table.slice(end - first).to_batches() if len(each)], end
        return table.slice(0, end - first)


def _every_batch(paths: Sequence[Path], names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
    """No method, or it and its cursor would hold each other, and Arrow's buffers, until a collection."""
    for path in paths:
        with open_parquet(path) as file:
            yield from file.iter_batches(rows, columns=list(dict.fromkeys(names)), use_threads=False)
