"""A model's inputs in Parquet: a column of lists, a column for each input, or what `events` wrote."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from blindmap.data.inputs.file import InputFile, chosen, joined_shape, joined_type
from blindmap.data.level1 import LEVEL1_INPUT_NAMES, stored
from blindmap.errors import InputError
from blindmap.labels import listing

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
# For each column. With none, a whole row group is read at once; with `pre_buffer`, the whole file.
_BUFFER_BYTES = 1 << 18


def open_parquet(path: Path, columns: Sequence[str], files: ExitStack) -> InputFile:
    """With no `columns`: Level-1 events' 57 inputs, or the one column of lists, or else every column."""
    file = files.enter_context(
        pq.ParquetFile(files.enter_context(pa.OSFile(str(path))), pre_buffer=False, buffer_size=_BUFFER_BYTES)
    )
    schema = file.schema_arrow
    if not columns and stored.holds_level1(path):
        return _Level1Inputs(path, file)
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    offered = [name for name in schema.names if name not in index]
    names = chosen(path, columns, offered, "column")
    lists = [each.name for each in schema if isinstance(each.type, _LISTS)]
    if not names and (len(lists) > 1 or not offered):
        raise InputError(
            f"{path} has {len(lists)} columns of lists. Name the model's inputs, in order, with --column. "
            f"It holds {listing(offered) or 'nothing'}."
        )
    return _ColumnInputs(path, file, names or lists or offered)


class _Cursor:
    """Ranges of rows from a format that can only be read onwards."""

    def __init__(self, file: pq.ParquetFile, names: Sequence[str]) -> None:
        self._file, self._names = file, list(dict.fromkeys(names))
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._held: list[pa.RecordBatch] = []
        self._first = 0

    def read(self, first: int, end: int) -> pa.Table:
        if self._batches is None or first < self._first or first == 0:
            self._batches = self._file.iter_batches(end - first, columns=self._names, use_threads=False)
            self._held, self._first = [], 0
        while self._first + sum(map(len, self._held)) < end:
            self._held.append(next(self._batches))
        table = pa.Table.from_batches(self._held).slice(first - self._first)
        self._held, self._first = [each for each in table.slice(end - first).to_batches() if len(each)], end
        return table.slice(0, end - first)


class _Level1Inputs(InputFile):
    def __init__(self, path: Path, file: pq.ParquetFile) -> None:
        stored.require_format(path, file.schema_arrow)
        self._cursor = _Cursor(file, [name for name in file.schema_arrow.names if name in LEVEL1_INPUT_NAMES])
        super().__init__(path, (file.metadata.num_rows, len(LEVEL1_INPUT_NAMES)), np.dtype(float), ())

    def _read(self, first: int, end: int) -> list[np.ndarray]:
        return [stored.stored_inputs(self.path, self._cursor.read(first, end), first)]


class _ColumnInputs(InputFile):
    def __init__(self, path: Path, file: pq.ParquetFile, names: Sequence[str]) -> None:
        self._cursor, schema, count = _Cursor(file, names), file.schema_arrow, file.metadata.num_rows
        for name in names:
            if schema.names.count(name) > 1:
                raise InputError(f"{path} has more than one column named {name!r}. Rename one.")
        dtypes = [_number_type(path, schema.field(name)) for name in names]
        # Lists must all be as long as the first event's.
        first = (self._cursor.read(0, 1) if count else schema.empty_table()).select(
            list(dict.fromkeys(names))
        )
        self._shapes = [_shape(first[name].combine_chunks()) for name in names]
        super().__init__(path, (count, *joined_shape(self._shapes)), joined_type(dtypes), names)

    def _read(self, first: int, end: int) -> list[np.ndarray]:
        table = self._cursor.read(first, end)
        columns = zip(self.columns, self._shapes, strict=True)
        return [self._numbers(name, table[name], shape, first) for name, shape in columns]

    def _numbers(self, name: str, column: pa.ChunkedArray, shape: tuple[int, ...], first: int) -> np.ndarray:
        values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

        def refuse(marks: np.ndarray, fault: str) -> InputError:
            row = first + int(marks.argmax()) * len(column) // len(marks)
            return InputError(f"{self.path}: row {row} of {name!r} {fault}. Remove or repair that event.")

        for length in (*shape, None):
            if values.null_count:
                raise refuse(values.is_null().to_numpy(zero_copy_only=False), "has a missing value")
            if length is not None:
                is_fixed = isinstance(values.type, pa.FixedSizeListType)
                if not is_fixed and (odd := np.diff(values.offsets.to_numpy()) != length).any():
                    raise refuse(odd, f"has a list that is not {length} long, as the first is")
                values = values.flatten()
        return values.to_numpy(zero_copy_only=False).reshape(len(column), *shape or (1,))


def _number_type(path: Path, column: pa.Field) -> np.dtype:
    kind = column.type
    while isinstance(kind, _LISTS):
        kind = kind.value_type
    if not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        raise InputError(
            f"{path}: {column.name!r} holds {column.type}, not real numbers. Name the model's inputs, in "
            "order, with --column."
        )
    return np.dtype(kind.to_pandas_dtype())


def _shape(values: pa.Array) -> tuple[int, ...]:
    """Of the first of these values."""
    if not isinstance(values.type, _LISTS):
        return ()
    inner = values[:1].flatten()
    return (getattr(values.type, "list_size", len(inner)), *_shape(inner))
