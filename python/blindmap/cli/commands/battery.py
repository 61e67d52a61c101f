import os
from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import ForceOption, JsonOption, print_blocks, print_json, print_line
from blindmap.errors import CheckFailed


def battery(
    plan: Annotated[str, typer.Argument(help="A TOML file, or a shipped plan: quick or registered.")],
    out: Annotated[Path, typer.Option(help="Where to write, and where to resume.")] = Path("build/battery"),
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes to run at once.")] = min(
        os.cpu_count() or 1, 16
    ),
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, in place of local workers.")
    ] = None,
    registered: Annotated[
        str | None, typer.Option(metavar="HASH", help="Refuse a plan and data with any other hash.")
    ] = None,
    amend: Annotated[
        bool, typer.Option("--amend", help="Let a changed plan reuse the folder's cells, marked as amended.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the plan and its data, and print their hash.")
    ] = False,
    json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Train every family in both directions, deploy them, and judge the hypotheses of a plan."""
    from blindmap.battery.reading import find_plan

    path = find_plan(plan)
    if dry_run:
        _describe(path, workers, registered, json)
        return
    from blindmap.battery.report.findings import faults, findings, notes
    from blindmap.battery.report.tables import verdicts
    from blindmap.battery.run import run_battery
    from blindmap.files import forcing

    with forcing(force):
        summary = run_battery(
            path, out, workers=workers, scheduler=scheduler, registered=registered, amend=amend
        )
    if json:
        print_json(summary)
    else:
        print_blocks(
            verdicts(summary), "", *findings(summary), *notes(summary), f"\nReport: {out / 'report.html'}"
        )
    if problems := faults(summary):
        raise CheckFailed(" ".join(problems))


def _describe(path: Path, workers: int, registered: str | None, json: bool) -> None:
    from blindmap.battery.run import prepare

    layout, frozen = prepare(path, workers, registered)
    checks = sum(map(len, layout.checks.values()))
    if json:
        print_json(
            {"format": 1, "cells": layout.cells, "checks": checks, **frozen.model_dump(exclude={"time"})}
        )
    else:
        print_line(f"{frozen.plan['name']}: {layout.cells:,} cells and {checks} checks. Hash: {frozen.hash}")


def register(app: typer.Typer) -> None:
    app.command(
        cls=grouped(
            "battery quick --out build/battery",
            {"Registration": "dry-run registered amend", "Workers": "workers scheduler"},
        )
    )(battery)
