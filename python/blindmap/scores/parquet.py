"""Parquet, read in batches so that a column costs little more memory than its own numbers."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from blindmap.errors import InputError
from blindmap.labels import Labels
from blindmap.progress import track
from blindmap.scores.arrow import to_labels
from blindmap.scores.table import ScoreTable

BATCH_ROWS = 1 << 20


class ParquetTable(ScoreTable):
    def __init__(self, path: Path, files: ExitStack) -> None:
        from pyarrow.parquet import ParquetFile

        source = files.enter_context(path.open("rb"))
        self._file = ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
        self._schema, self._rows = self._file.schema_arrow, self._file.metadata.num_rows
        kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
        # A model's (events, 1) output is often saved as lists of one.
        types = {
            each.name: each.type.value_type if self._holds_lists_of_one(each) else each.type
            for each in self._schema
        }
        numeric = [name for name, kind in types.items() if any(is_kind(kind) for is_kind in kinds)]
        super().__init__(path, self._schema.names, numeric, self._rows)
        self.descriptive = json.loads((self._schema.metadata or {}).get(b"blindmap.descriptive", "[]"))

    def _holds_lists_of_one(self, column: pa.Field) -> bool:
        lists = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
        first = (
            self._file.iter_batches(1, columns=[column.name])
            if any(is_list(column.type) for is_list in lists)
            else iter(())
        )
        return any(len(batch.column(0).flatten()) == 1 for batch in islice(first, 1))

    def _chunks(self, name: str) -> Iterator[pa.Array]:
        batches = self._file.iter_batches(BATCH_ROWS, columns=[name], use_threads=False)
        for batch in track(batches, f"reading {name}", -(-self._rows // BATCH_ROWS)):
            yield batch.column(name)

    def _read_numbers(self, name: str) -> np.ndarray:
        kind = self._schema.field(name).type
        if name not in self.numeric and not pa.types.is_boolean(kind):
            raise InputError(f"{self.path}: {name!r} holds {kind}, not one number an event.")
        values, start = np.empty(self._rows), 0
        for chunk in self._chunks(name):
            if pa.types.is_nested(kind):
                if (chunk.value_lengths().fill_null(0).to_numpy() != 1).any():
                    raise InputError(f"{self.path}: {name!r} holds lists, and not each has one number.")
                chunk = chunk.flatten()
            values[start : start + len(chunk)] = chunk.to_numpy(zero_copy_only=False)
            start += len(chunk)
        return values

    def _read_labels(self, name: str) -> Labels:
        return to_labels(self._chunks(name))
