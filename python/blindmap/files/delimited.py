"""The rows of a CSV or TSV file, and the search for its separator and its header."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from blindmap.errors import InputError

DELIMITERS = ",;\t|"
# The header is looked for in so many rows, of the lines that start within so many characters.
_ROWS_SEARCHED, _CHARACTERS_SEARCHED = 200, 1 << 18


class TextRow(NamedTuple):
    """A row that is not blank."""

    line: int
    """The number of its last line."""
    cells: list[str]


def read_rows(path: Path, delimiter: str, after: int = 0) -> Iterator[TextRow]:
    """Those below the line `after`."""
    with _opened(path) as text:
        yield from (row for row in _split(text, delimiter) if row.line > after)


def find_header(path: Path, is_header: Callable[[list[str]], bool]) -> tuple[str, TextRow]:
    """The separator, and the fullest row whose cells pass `is_header`. If none does, the fullest of all."""
    with _opened(path) as text:
        lines = text.readlines(_CHARACTERS_SEARCHED)
    rows = []
    for delimiter in DELIMITERS:
        # Under the wrong separator, a long line is one cell and passes the csv module's limit.
        with suppress(csv.Error):
            for row in islice(_split(lines, delimiter), _ROWS_SEARCHED):
                rows.append((delimiter, row))
    if not rows:
        raise InputError(f"{path} is empty, or not text in columns.")

    def rank(candidate: tuple[str, TextRow]) -> tuple[bool, int, int]:
        line, cells = candidate[1]
        # pandas leaves its index without a heading.
        return is_header(cells), 1 + sum(map(bool, cells[1:])), -line

    return max(rows, key=rank)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as text:
            yield text
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _split(lines: Iterable[str], delimiter: str) -> Iterator[TextRow]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return (TextRow(reader.line_num, cells) for cells in reader if "".join(cells).strip())
