"""Standard output: one JSON document, or tables and sentences in which users' text stays text."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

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
    lines.insert(1, ["-" * width * bool(name) for name, width in zip(header, widths, strict=True)])
    print_line(f"\n{title}")
    for line in lines:
        print_line("  ".join(map(str.ljust, line, widths)).rstrip())
