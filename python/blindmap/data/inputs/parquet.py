"""The columns of a Parquet file, and which of them are a model's inputs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from blindmap.data.arrays import ArrayHeader
from blindmap.data.inputs.arrow import to_labels
from blindmap.data.inputs.file import ColumnFile, ColumnInputs, InputFile, chosen
from blindmap.data.level1 import LEVEL1_INPUT_NAMES, stored
from blindmap.data.parquet_rows import Cursor, open_parquet
from blindmap.errors import InputError
from blindmap.files.formats import require_format
from blindmap.labels import Labels, listing
from blindmap.progress import track
from blindmap.reals import as_reals

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_BATCH_ROWS = 1 << 20


class ParquetColumns(ColumnFile):
    """A column of lists is an array for each event, and all must be as long as the first event's."""

    def __init__(self, path: Path, files: ExitStack) -> None:
        self._file = files.enter_context(open_parquet(path))
        self.path, self.schema, self._count = path, self._file.schema_arrow, self._file.metadata.num_rows
        require_format(path, (self.schema.metadata or {}).get(b"blindmap.format", b"1").decode())
        if repeated := [name for name, count in Counter(self.schema.names).items() if count > 1]:
            raise InputError(f"{path} has more than one column named {listing(repeated)}. Rename one.")
        self._lists = [each.name for each in self.schema if isinstance(each.type, _LISTS)]
        self._cursor = Cursor([path], self._lists)
        first = self._cursor.read(0, 1) if self._count and self._lists else self.schema.empty_table()
        shapes = {name: _shape(first[name].combine_chunks()) for name in self._lists}
        self.headers = {
            each.name: ArrayHeader((self._count, *shapes.get(each.name, ())), _number_type(each.type))
            for each in self.schema
        }

    def read(self, names: Sequence[str], first: int, end: int) -> list[np.ndarray]:
        if self._cursor.names != names:
            self._cursor = Cursor([self.path], names)
        table = self._cursor.read(first, end)
        columns = (table[name] for name in names)
        joined = (each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in columns)
        return [self._numbers(name, each, first) for name, each in zip(names, joined, strict=True)]

    def floats(self, name: str) -> np.ndarray:
        """A whole column as floats, with NaN for a missing number. It costs little more memory than that."""
        values, first = np.empty(self.headers[name].shape), 0
        for batch in self._batches(name):
            part = as_reals(self._numbers(name, batch, first, may_be_missing=True), f"{self.path}: {name!r}")
            values = values.astype(np.result_type(values, part), copy=False)
            values[first : first + len(batch)] = part
            first += len(batch)
        return values

    def labels(self, name: str) -> Labels:
        """A whole column as names."""
        return to_labels(self._batches(name))

    def inputs(self, wanted: Sequence[str]) -> InputFile:
        """With none `wanted`: Level-1 events' 57 inputs, or the one column of lists, or else every column."""
        if not wanted and stored.holds_level1(self.path):
            return _Level1Inputs(self.path, self._file)
        index = (self.schema.pandas_metadata or {}).get("index_columns", [])
        offered = [name for name in self.headers if name not in index]
        names = chosen(self.path, wanted, offered, "column")
        if not names and (len(self._lists) > 1 or not offered):
            raise InputError(
                f"{self.path} has {len(self._lists)} columns of lists. Name the model's inputs, in order, "
                f"with --column. It holds {listing(offered) or 'nothing'}."
            )
        return ColumnInputs(self, names or self._lists or offered)

    def _batches(self, name: str) -> Iterator[pa.Array]:
        batches = self._file.iter_batches(_BATCH_ROWS, columns=[name], use_threads=False)
        for batch in track(batches, f"reading {name}", -(-self._count // _BATCH_ROWS)):
            yield batch.column(name)

    def _numbers(self, name: str, values: pa.Array, first: int, may_be_missing: bool = False) -> np.ndarray:
        count, shape = len(values), self.headers[name].shape

        def refuse(marks: np.ndarray, fault: str) -> InputError:
            row = first + int(marks.argmax()) * count // len(marks)
            return InputError(f"{self.path}: row {row} of {name!r} {fault}. Remove or repair that event.")

        for length in (*shape[1:], None):
            if values.null_count and (length is not None or not may_be_missing):
                raise refuse(values.is_null().to_numpy(zero_copy_only=False), "has a missing value")
            if length is not None:
                is_fixed = isinstance(values.type, pa.FixedSizeListType)
                if not is_fixed and (odd := np.diff(values.offsets.to_numpy()) != length).any():
                    raise refuse(odd, f"has a list that is not {length} long, as the first is")
                values = values.flatten()
        numbers = values.to_numpy(zero_copy_only=False)
        # Decimals, and truth values of which some are missing, come as Python objects.
        return (numbers.astype(float) if numbers.dtype == object else numbers).reshape(count, *shape[1:])


class _Level1Inputs(InputFile):
    def __init__(self, path: Path, file: pq.ParquetFile) -> None:
        self._cursor = Cursor(
            [path], [name for name in file.schema_arrow.names if name in LEVEL1_INPUT_NAMES]
        )
        super().__init__(path, (file.metadata.num_rows, len(LEVEL1_INPUT_NAMES)), np.dtype(float), ())

    def _read(self, first: int, end: int) -> list[np.ndarray]:
        return [stored.stored_inputs(self.path, self._cursor.read(first, end), first)]


def _number_type(kind: pa.DataType) -> np.dtype:
    """`object` for anything but real numbers and lists of them."""
    while isinstance(kind, _LISTS):
        kind = kind.value_type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return np.dtype(kind.to_pandas_dtype())
    return np.dtype(float if pa.types.is_decimal(kind) else object)


def _shape(values: pa.Array) -> tuple[int, ...]:
    """Of the first of these values."""
    if not isinstance(values.type, _LISTS):
        return ()
    inner = values[:1].flatten()
    return (getattr(values.type, "list_size", len(inner)), *_shape(inner))
