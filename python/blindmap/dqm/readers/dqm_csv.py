"""CMS DQM's CSV export: a row for each histogram, with `histo` a flat list that includes overflow bins."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from blindmap.dqm.readers.histograms import Histogram, assemble
from blindmap.dqm.readers.layout import Layout, RunSource
from blindmap.errors import InputError
from blindmap.files.delimited import find_header, read_rows
from blindmap.labels import folded

COLUMNS = ("fromrun", "fromlumi", "hname", "histo", "Xbins", "Ybins")
MAX_FIELD_CHARACTERS = 1 << 25
_WHOLE = re.compile(r"\d+(?:\.0)?")


def is_dqm_export(path: Path) -> bool:
    """Whether one of its first lines is a header with `histo`."""
    return _is_header(find_header(path, _is_header)[1].cells)


def _is_header(cells: list[str]) -> bool:
    return "histo" in map(folded, cells)


@contextmanager
def open_dqm_csv(path: Path, layout: Layout) -> Iterator[RunSource]:
    def read(names: Collection[str]) -> Iterator[Histogram]:
        return (_histogram(line, cells) for line, cells in _rows(path) if cells["hname"] in names)

    limit = csv.field_size_limit(MAX_FIELD_CHARACTERS)
    try:
        yield assemble((_label(line, cells) for line, cells in _rows(path)), read, layout)
    finally:
        csv.field_size_limit(limit)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    delimiter, (header_line, headings) = find_header(path, _is_header)
    header = [folded(name) for name in headings]
    if absent := [name for name in COLUMNS if name.lower() not in header]:
        raise InputError(f"it lacks the DQM columns {', '.join(absent)}.")
    places = {name: header.index(name.lower()) for name in COLUMNS}
    for line, row in read_rows(path, delimiter, after=header_line):
        if len(row) <= max(places.values()):
            raise InputError(f"line {line} has {len(row)} fields, and the header {len(header)}.")
        # Files joined end to end repeat their header.
        if row[places["histo"]].strip().lower() != "histo":
            yield line, {name: row[place].strip() for name, place in places.items()}


def _label(line: int, cells: dict[str, str]) -> tuple[int, int, str]:
    run, lumisection = (_whole(line, name, cells[name]) for name in ("fromrun", "fromlumi"))
    return run, lumisection, cells["hname"]


def _histogram(line: int, cells: dict[str, str]) -> Histogram:
    x, y = (_whole(line, name, cells[name]) for name in ("Xbins", "Ybins"))
    try:
        flat = np.array(cells["histo"].strip("[]").replace(",", " ").split(), np.float64)
    except ValueError as error:
        raise InputError(f"`histo` on line {line} is not a list of numbers ({error}).") from error
    # A 1-D histogram states one bin in y, and has no overflow there.
    if y <= 1 and flat.size == x + 2:
        return Histogram(*_label(line, cells), flat[1:-1, None])
    if flat.size != (x + 2) * (y + 2):
        raise InputError(
            f"`histo` on line {line} has {flat.size:,} values, and {x} x {y} bins with their overflow make "
            f"{(x + 2) * (y + 2 if y > 1 else 1):,}. A spreadsheet cuts long cells short."
        )
    return Histogram(*_label(line, cells), flat.reshape(y + 2, x + 2)[1:-1, 1:-1].T)


def _whole(line: int, column: str, text: str) -> int:
    if not _WHOLE.fullmatch(text):
        raise InputError(f"{column} on line {line} is {text!r}. Write a whole number, in digits only.")
    return int(text.removesuffix(".0"))
