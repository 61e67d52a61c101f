"""The menu: the seeds that run unprescaled, less those under review."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from blindmap.data.level1.events import Level1Events, bit_number
from blindmap.data.level1.menu import BIT_HEADINGS, MAX_MENU_BYTES, NAME_HEADINGS
from blindmap.data.readers import require_file
from blindmap.errors import InputError
from blindmap.files.delimited import find_header, read_rows
from blindmap.labels import find, folded, spelling

ORBIT_HZ = 11_245.6
# A bit can mean another seed in the next version: 278 does between v1_0_0 and v1_1_1 of 2025.
_MENU_VERSION = re.compile(r"L1Menu_[A-Za-z]+\d{4}_v\d+_\d+_\d+")


class Seeds(NamedTuple):
    """The menu in one sample."""

    present: list[str]
    """As the sample names them."""
    absent: list[str]
    by_index: bool = False
    """Whether the sample's bits have no names, and were taken to be numbered as in the table."""


@dataclass(frozen=True)
class Menu:
    """With no table, only a sample that records nothing but unprescaled seeds has a menu."""

    replaces: tuple[str, ...] = ()
    """Names of seeds, with * and ? as wildcards."""
    unprescaled: tuple[tuple[str, int | None], ...] | None = None
    """Each one's name, and its bit if the table gives it. A table may list a name under two bits."""
    table: str = ""
    column: str = ""

    @classmethod
    def read(cls, table: Path | None, column: str | None, replaces: Sequence[str]) -> "Menu":
        patterns = tuple(word for each in replaces for word in each.replace(",", " ").split())
        if not table:
            if column:
                raise InputError("--prescale-column names a column of --prescales. Give that too.")
            return cls(patterns)
        column, rows = _read_prescales(table, column)
        for pattern in patterns:
            if not any(_matches(name, pattern) for name, _, _ in rows):
                raise InputError(f"--replaces {pattern} matches no seed of {table}.")
        unprescaled = tuple((name, bit) for name, bit, prescale in rows if prescale == 1)
        if not unprescaled:
            raise InputError(f"No seed has a prescale of 1 in column {column} of {table}.")
        return cls(patterns, unprescaled, table.name, column)

    def is_replaced(self, seed: str) -> bool:
        return any(_matches(seed, pattern) for pattern in self.replaces)

    def seeds_in(self, events: Level1Events) -> Seeds | None:
        """None if the sample does not say what the menu decided."""
        if self.unprescaled is None:
            own = [name for name in events.menu if not self.is_replaced(name)]
            return Seeds(own, []) if events.are_unprescaled else None
        rows = [(name, bit) for name, bit in self.unprescaled if not self.is_replaced(name)]
        wanted, bits = dict(rows), [bit for _, bit in rows]
        if not events.has_bits:
            return None
        if any(bit_number(name) is None for name in events.menu):
            if wanted and not wanted.keys() & events.menu.keys():
                raise InputError(f"{events.where} records none of the unprescaled seeds of {self.table}.")
            return Seeds([x for x in wanted if x in events.menu], [x for x in wanted if x not in events.menu])
        versions = {found[0] for text in (self.table, events.origin) if (found := _MENU_VERSION.search(text))}
        if len(versions) > 1 or None in bits:
            raise InputError(
                f"The bits of {events.where} have no names, and {self.table} does not number them for that "
                "version of the menu. Give its own names with --menu-names."
            )
        return Seeds([f"bit_{bit}" for bit in bits], [], by_index=True)


def _matches(seed: str, pattern: str) -> bool:
    return fnmatchcase(seed.casefold(), pattern.casefold())


def _read_prescales(path: Path, wanted: str | None) -> tuple[str, list[tuple[str, int | None, float]]]:
    """The column's name, and each seed's name, bit and prescale."""
    require_file(path)
    if path.stat().st_size > MAX_MENU_BYTES:
        raise InputError(f"{path} is over 1 MiB, so it is not a menu's table of prescales.")
    try:
        delimiter, header = find_header(
            path, lambda cells: bool(set(map(folded, cells)) & set(NAME_HEADINGS))
        )
        rows = [row for row in read_rows(path, delimiter) if row.line > header.line]
    except csv.Error:
        raise InputError(f"{path} is not UTF-8 text in columns. Save it as 'CSV UTF-8'.") from None
    headings = list(map(spelling, header.cells))
    name_at, bit_at = (
        next((n for n, each in enumerate(headings) if folded(each) in known), None)
        for known in (NAME_HEADINGS, BIT_HEADINGS)
    )
    columns = [each for n, each in enumerate(headings) if each and n not in (name_at, bit_at)]
    if name_at is None or not columns:
        raise InputError(f"{path} needs a column headed `Name`, and a column of prescales beside it.")
    if not wanted and len(columns) > 1:
        raise InputError(f"Give --prescale-column with one of: {', '.join(columns)}.")
    column = find(wanted or columns[0], columns, f"column in {path.name} called")
    seeds = []
    if columns.count(column) > 1:
        raise InputError(f"{path} has two columns headed {column}.")
    for line, given in rows:
        cells = [*map(spelling, given), *[""] * len(headings)]
        name, text = cells[name_at], cells[headings.index(column)]
        if not name or name == headings[name_at]:
            continue
        if not re.fullmatch(r"\d+([.,]\d*)?([eE]\+?\d+)?", text):
            raise InputError(
                f"{path}, line {line}: the prescale of {name} is {text[:40]!r}, and not a number."
            )
        bit = None if bit_at is None else bit_number(re.sub(r"[.,]0*$", "", cells[bit_at]))
        # A comma is a decimal one, unless it sets off thousands.
        comma = "" if re.fullmatch(r"\d+,\d{3}", text) and delimiter != ";" else "."
        seeds.append((name, bit, float(text.replace(",", comma))))
    return column, seeds
