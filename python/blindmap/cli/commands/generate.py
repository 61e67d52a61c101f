import os
from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import print_line


def generate(
    classes: Annotated[
        list[str],
        typer.Argument(
            help="Jets: qcd, top, w, z, quark, gluon, higgs. Or whole events: dijet, ttbar, wlnu."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The .npz file to write.")] = Path("build/jets.npz"),
    jets: Annotated[int, typer.Option("--jets", "--events", help="How many of each class.")] = 25_000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same jets.")] = 0,
    workers: Annotated[int, typer.Option(min=1, help="Processes to run at once.")] = os.cpu_count() or 1,
) -> None:
    """Simulate jets, or events as trigger objects, with Pythia 8 and FastJet."""
    from blindmap.data.generate import generate as write_jets

    write_jets(out, classes, jets, seed, workers)
    print_line(f"Wrote {out}")


def register(app: typer.Typer) -> None:
    app.command(cls=grouped("generate qcd top --jets 5000 --out jets.npz"))(generate)
