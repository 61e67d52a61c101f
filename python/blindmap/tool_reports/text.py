"""The fields and ruled tables that the vendor's text reports are made of."""

import re

from blindmap.tool_reports.model import Unreadable

_UNKNOWN = {"", "-", "?", "na", "n/a", "undef", "inf"}
_RULE = re.compile(r"\+[-+]+\+")
Row = list[str]


def after(text: str, heading: str) -> str:
    """What follows the first line that starts with `heading`."""
    found = re.search(rf"^[ \t]*{re.escape(heading)}.*$", text, re.MULTILINE)
    if not found:
        raise Unreadable(f"it has no part {heading.lstrip('=+| ')!r}")
    return text[found.end() :]


def field(text: str, name: str) -> str | None:
    found = re.search(rf"^[ \t]*[*|]?[ \t]*{name}[ \t]*:[ \t]*(\S.*)$", text, re.MULTILINE)
    return found[1].strip() if found else None


def first_table(text: str) -> list[Row]:
    """The rows of the first table, header included. It must end in a rule."""
    lines: list[str] = []
    for line in map(str.strip, text.splitlines()):
        if _RULE.fullmatch(line) or (lines and line.startswith(("|", "+ "))):
            lines.append(line)
        elif lines:
            break
    if len(lines) < 3 or lines[-1] != lines[0]:
        raise Unreadable("a table is missing or cut short")
    return [cells(line) for line in lines if line.startswith("|")]


def cells(line: str) -> Row:
    return [cell.strip() for cell in line.strip().strip("|").split("|")]


def require_closed(text: str) -> None:
    """The last table of `text` must end in a rule like its first."""
    lines = [line for line in map(str.strip, text.splitlines()) if line.startswith(("+-", "|"))]
    if len(lines) < 3 or not lines[-2].startswith("|") or lines[-1] not in lines[:-1]:
        raise Unreadable("its last table is cut short")


def labelled(header: Row, row: Row) -> dict[str, str]:
    if len(header) != len(row):
        raise Unreadable(f"a row has {len(row)} cells under {len(header)} headings")
    return dict(zip(header, row, strict=True))


def number(cell: str | None) -> float | None:
    """None where the tool says that it does not know."""
    if cell is None or cell.strip().lower() in _UNKNOWN:
        return None
    found = re.fullmatch(r"(-?\d+(?:\.\d+)?)(?:\s*ns|\s*\(~?\d+%\))?", cell.strip(), re.ASCII)
    if not found:
        raise Unreadable(f"it has {cell[:40]!r} where a number belongs")
    return float(found[1])


def count(cell: str | None) -> int | None:
    value = number(cell)
    if value is not None and (value < 0 or not value.is_integer()):
        raise Unreadable(f"it has {cell!r} where a count belongs")
    return None if value is None else int(value)
