"""A CSV file with a lumisection's number in each row, as spreadsheets, pandas and brilcalc write it."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from blindmap.dqm.exposure import unknown
from blindmap.dqm.readers.exposures import (
    BESIDE,
    EXPOSURE_KEYS,
    NUMBER_KEYS,
    RUN_KEYS,
    exposure_names,
    first_named,
    read_exposure,
)
from blindmap.errors import InputError
from blindmap.scores.delimited import DelimitedTable
from blindmap.scores.table import reading

MAX_BYTES = 1 << 30


class LumisectionTable(DelimitedTable):
    """Held in memory and parsed once, since a wide table has thousands of columns."""

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a table holds at most {MAX_BYTES >> 30} GB. Split it, or save it as .npz.")
        with reading(path):
            super().__init__(path, "ls")

    @cached_property
    def _columns(self) -> list[pa.ChunkedArray]:
        return super()._parse(list(range(len(self._header))))

    def _parse(self, positions: list[int]) -> list[pa.ChunkedArray]:
        return [self._columns[at] for at in positions]

    def column(self, name: str) -> np.ndarray:
        """Numbers, with NaN for an empty cell, or else text."""
        with reading(self.path):
            return self._read_numbers(name) if name in self.numeric else self.text(name)

    def text(self, name: str) -> np.ndarray:
        with reading(self.path):
            return np.array(self._text(name).to_pylist(), str)

    def whole(self, name: str) -> np.ndarray:
        """A column of whole numbers. Of brilcalc's `run:fill` and `ls:cmsls`, the first."""
        text = self.text(name)
        values = np.strings.partition(text, ":")[0].astype(float) if ":" in text[0] else self.numbers(name)
        if (values % 1 != 0).any():
            raise InputError(
                f"{name!r} holds {text[np.argmax(values % 1 != 0)]!r}, which is no whole number."
            )
        return values.astype(np.int64)

    def runs_and_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's run, or 0, and its lumisection."""
        if not (number := first_named(self.names, NUMBER_KEYS)):
            raise InputError(
                f"it has no column that numbers the lumisections; name it `ls`. It has: {self.names[:8]}."
            )
        numbers, run = self.whole(number), first_named(self.names, RUN_KEYS)
        return self.whole(run) if run else np.zeros_like(numbers), numbers

    def exposure(self, rows: int) -> np.ndarray:
        return read_exposure(self.names, self.column, rows)


class _ExposureTable(LumisectionTable):
    @cached_property
    def _columns(self) -> list[pa.ChunkedArray]:
        """brilcalc ends with a summary, in comments of other widths."""
        rows = [(line, cells) for line, cells in self._records() if not cells[0].startswith("#")]
        for line, cells in rows:
            if len(cells) != len(self._header):
                raise InputError(f"line {line} has {len(cells)} values, and the header {len(self._header)}.")
        return [
            pa.chunked_array([[cells[at].strip() for _, cells in rows]]) for at in range(len(self._header))
        ]


def require_by_run(path: Path, run: int) -> None:
    """For a table that several runs share."""
    if not (run and first_named(_ExposureTable(path).names, RUN_KEYS)):
        raise InputError(
            f"{path} can serve several runs only if it and they have run numbers. "
            f"Put a NAME{BESIDE} beside each run."
        )


def exposure_from(path: Path, run: int, numbers: np.ndarray) -> np.ndarray:
    """(len(numbers), 3) for these lumisections of a run, with NaN for those that the table lacks."""
    try:
        if not path.is_file():
            raise InputError("it is not there.")
        table = _ExposureTable(path)
        if not exposure_names(table.names):
            wanted = ", ".join(keys[0] for keys in EXPOSURE_KEYS.values())
            raise InputError(f"it has none of the columns {wanted}.")
        runs, listed = table.runs_and_numbers()
        if not run and len(set(runs.tolist())) > 1:
            raise InputError("it holds several runs, and the run's own file has no run number.")
        rows: dict[int, np.ndarray] = {}
        for own, number, row in zip(runs.tolist(), listed.tolist(), table.exposure(len(runs)), strict=True):
            if (own == run or not (own and run)) and not np.array_equal(
                rows.setdefault(number, row), row, True
            ):
                raise InputError(f"it holds lumisection {number} twice, with different values.")
        if not rows.keys() & set(numbers.tolist()):
            raise InputError(f"it has none of the lumisections of run {run}.")
    except ValueError as error:
        raise InputError(f"its exposure table {path} cannot be used: {error}") from error
    return np.array([rows.get(number, unknown()) for number in numbers.tolist()])
