"""Standard output: one JSON document, or tables and sentences in which users' text stays text."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blindmap.errors import CheckFailed
from blindmap.progress import log

if TYPE_CHECKING:
    from blindmap.report import Table

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace results even if they were edited by hand.")
]


def print_json(document: Any) -> None:
    sys.stdout.write(json.dumps(document, indent=2, allow_nan=False) + "\n")


def print_line(text: str = "") -> None:
    sys.stdout.write(text + "\n")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width if name else "" for name, width in zip(header, widths, strict=True)])
    print_line(f"\n{title}")
    for line in lines:
        print_line("  ".join(map(str.ljust, line, widths)).rstrip())


def print_blocks(*blocks: "str | Table") -> None:
    """Lines and tables, in order."""
    for block in blocks:
        if isinstance(block, str):
            print_line(block)
        else:
            print_table(block.title, block.header, block.rows)


def conclude(warnings: Iterable[str], failures: Sequence[str]) -> None:
    """End a command whose result has been printed: log the warnings, and exit 1 if anything failed."""
    for warning in warnings:
        log.warning("%s", warning)
    if failures:
        raise CheckFailed("\n".join(failures))
