"""Numbers as people write them. 1.250 and 1,250 can each be read two ways, and most others only one."""

from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

MARKS = ".,"
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
Cells: TypeAlias = pa.Array | pa.ChunkedArray


def _thousands(mark: str) -> str:
    return f"[{MARKS.replace(mark, '')}{_SPACES}]"


def are_numbers(cells: Cells, mark: str) -> Cells:
    """For each cell, whether it is a number where `mark` is the decimal mark."""
    whole = rf"\d+|[1-9]\d{{0,2}}({_thousands(mark)}\d{{3}})+"
    number = rf"(({whole})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?"
    return pc.match_substring_regex(cells, rf"(?i)^[+-]?({number}|inf|infinity|nan)$")


def are_ambiguous(cells: Cells) -> Cells:
    """For each cell, whether its value depends on which is the decimal mark."""
    return pc.match_substring_regex(cells, r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")


def marks_shown(cells: Cells) -> set[str]:
    """The decimal marks that some cell proves, as 0.5 and 1,250,000 prove the point."""
    marked = cells.filter(pc.match_substring_regex(cells, f"[{MARKS}]"))
    telling = marked.filter(pc.invert(are_ambiguous(marked)))
    return {mark for mark in MARKS if len(telling) and pc.any(are_numbers(telling, mark)).as_py()}


def as_floats(cells: Cells, mark: str) -> Cells:
    """Of cells that are all numbers under `mark`."""
    return pc.replace_substring(pc.replace_substring_regex(cells, _thousands(mark), ""), mark, ".").cast(
        pa.float64()
    )
