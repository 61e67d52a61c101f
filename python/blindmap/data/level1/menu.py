"""The names of a menu's algorithm bits, from a CSV as a program writes it or a spreadsheet saves it."""

import csv
import re
from pathlib import Path

from blindmap.data.level1.events import bit_number
from blindmap.data.level1.words import ALGORITHM_BITS, column_places
from blindmap.data.readers import require_file
from blindmap.errors import InputError
from blindmap.files.delimited import TextRow, find_header, read_rows
from blindmap.labels import folded, spelling

MAX_MENU_BYTES = 1 << 20
BIT_HEADINGS, NAME_HEADINGS = ("bit", "index", "number", "id"), ("name", "algorithm", "algo", "seed")


def read_menu(path: Path) -> dict[str, int]:
    """Each name's bit number. The columns are headed `bit` and `name`, or are the only two."""
    require_file(path)
    if path.stat().st_size > MAX_MENU_BYTES:
        raise InputError(
            f"{path} is over 1 MiB, so it is not a list of {ALGORITHM_BITS} bits and their names."
        )
    try:
        rows, bit_at, name_at = _table(path)
    except csv.Error:
        raise InputError(f"{path} is not UTF-8 text in columns. Save it as 'CSV UTF-8'.") from None
    taken = {"bx", "class", *(name for name, *_ in column_places())}
    menu: dict[str, int] = {}
    for line, cells in rows:
        written, name = (cells[at] if at < len(cells) else "" for at in (bit_at, name_at))
        number = bit_number(re.sub(r"[.,]0*$", "", written))
        if number is None or not 0 <= number < ALGORITHM_BITS:
            raise InputError(
                f"{path}, line {line}: {written[:40]!r} is not a bit from 0 to {ALGORITHM_BITS - 1}."
            )
        if not name or menu.get(name) == number:
            continue
        if name in menu or number in menu.values():
            raise InputError(f"{path}, line {line}: bit {number} or the name {name!r} is already listed.")
        if name in taken or name.endswith("_words") or bit_number(name) not in (None, number):
            raise InputError(f"{path}, line {line}: {name!r} already means another column. Rename that bit.")
        menu[name] = number
    if not menu:
        raise InputError(f"{path} names no bits.")
    return menu


def _table(path: Path) -> tuple[list[TextRow], int, int]:
    """The rows below any header, and the places of the bit and the name."""
    delimiter, header = find_header(path, lambda cells: bool(_headed(cells)))
    if not _headed(header.cells):
        delimiter, _ = find_header(path, lambda cells: bool(_bare(cells)))
    spelled = (TextRow(line, [*map(spelling, cells)]) for line, cells in read_rows(path, delimiter))
    rows = [row for row in spelled if not row.cells[0].startswith("# ")]
    if places := _headed(header.cells):
        return [row for row in rows if row.line > header.line and not _headed(row.cells)], *places
    if rows and (places := _bare(rows[0].cells)):
        return rows, *places
    raise InputError(
        f"{path} needs a column headed `bit` and one headed `name`, with rows like 421,L1_AXO_VLoose."
    )


def _headed(cells: list[str]) -> tuple[int, int] | None:
    """The places of the bit and the name, if this row is a header."""
    headings = [folded(cell) for cell in cells]
    bit, name = (
        [headings.index(h) for h in known if h in headings] for known in (BIT_HEADINGS, NAME_HEADINGS)
    )
    return (bit[0], name[0]) if bit and name and not cells[0].startswith("# ") else None


def _bare(cells: list[str]) -> tuple[int, int] | None:
    """The same, if this row is a number and a name."""
    numeric = [cell.strip().isdigit() for cell in cells]
    return (numeric.index(True), numeric.index(False)) if sorted(numeric) == [False, True] else None
