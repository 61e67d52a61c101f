from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import ForceOption, JsonOption, print_json, print_line
from blindmap.quiet import natively_quiet


def example(
    folder: Annotated[Path, typer.Argument(help="Where to write.")],
    jets: Annotated[int, typer.Option(min=500, max=25_000, help="How many of each class.")] = 25_000,
    json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Write the tutorials' files: simulated jets, and two versions of a top tagger as C++ and Verilog."""
    with natively_quiet():
        from blindmap.example import write_example

    names = write_example(folder, jets, force)
    if json:
        print_json({"format": 1, "out": str(folder), "files": names})
    else:
        print_line(f"Wrote {', '.join(names)} to {folder}")


def register(app: typer.Typer) -> None:
    app.command(cls=grouped("example build/example"))(example)
