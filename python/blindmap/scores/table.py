"""What every format offers: named columns, checked as they are read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from blindmap.errors import BlindmapError, InputError
from blindmap.labels import Labels, find, folded, listing

MAX_ROWS = 2_000_000_000
_FLAGS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Each library has its own exceptions for a damaged file; users get one message."""
    try:
        yield
    except BlindmapError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{path} cannot be read as a {path.suffix} file: {reason}") from error


class ScoreTable(ABC):
    """A file with a row for each event. A name is found whatever its letter case."""

    def __init__(self, path: Path, names: Sequence[str], numeric: Sequence[str], rows: int = 0) -> None:
        if repeated := sorted({name for name in names if name and names.count(name) > 1}):
            raise InputError(f"{path} has more than one column named {listing(repeated)}. Rename one.")
        if rows > MAX_ROWS:
            raise InputError(f"{path} has {rows:,} rows, and the limit is {MAX_ROWS:,}.")
        self.path = path
        """The file."""
        self.names = [name for name in names if name]
        """Of all its columns."""
        self.numeric = [name for name in numeric if name]
        """The columns that hold numbers."""
        self.descriptive: list[str] = []
        """Columns that the file itself marks as no scores, such as kinematics."""
        self.unreadable: list[str] = []
        """Columns with several values an event."""

    @abstractmethod
    def _read_numbers(self, name: str) -> np.ndarray:
        """As floats, with NaN where a value is missing."""

    @abstractmethod
    def _read_labels(self, name: str) -> Labels:
        """With an empty name where a value is missing."""

    def _place(self, row: int) -> str:
        return f"row {row:,} (counting from 0)"

    def find(self, name: str) -> str:
        """The column that `name` means. Raises InputError with the list if there is none."""
        if name in self.unreadable:
            raise InputError(f"{self.path}: {name!r} does not hold one value an event.")
        return find(name, self.names, "column")

    def optional(self, name: str) -> str | None:
        """As `find`, or None."""
        return self.find(name) if folded(name) in map(folded, self.names) else None

    def numbers(self, name: str) -> np.ndarray:
        """A column as (events,) float64, or longdouble for integers past 2^53. NaN or no value is refused."""
        name = self.find(name)
        with reading(self.path):
            values = self._read_numbers(name)
        if values.size and np.isnan(values.min()):
            raise self._missing(name, np.isnan(values))
        return values

    def labels(self, name: str) -> Labels:
        """A column as names. An empty cell is refused."""
        name = self.find(name)
        with reading(self.path):
            labels = self._read_labels(name)
        if "" in labels.names:
            raise self._missing(name, labels.rows(""))
        return labels

    def flags(self, name: str) -> np.ndarray:
        """A column of true and false, however they are spelled."""
        labels = self.labels(name)
        if odd := [each for each in labels.names if folded(each) not in _FLAGS]:
            raise InputError(f"{self.path}: {name!r} holds {odd[0]!r}. It must be true or false, 1 or 0.")
        return np.array([_FLAGS[folded(each)] for each in labels.names])[labels.codes]

    def numbers_or_labels(self, name: str) -> np.ndarray | Labels:
        """Whichever the column holds."""
        return self.numbers(name) if self.find(name) in self.numeric else self.labels(name)

    def _missing(self, name: str, rows: np.ndarray) -> InputError:
        return InputError(
            f"{self.path}: {name!r} is empty or NaN for {np.count_nonzero(rows):,} of {len(rows):,} events, "
            f"first at {self._place(int(np.argmax(rows)))}. Dropping them would bias the rates: give them "
            "a value, or remove those rows yourself."
        )
