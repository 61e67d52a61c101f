from pathlib import Path
from typing import Annotated, Any

import typer

from blindmap.cli.commands.dqm.learn import (
    AllCellsOption,
    HistogramOption,
    MaskOption,
    RepeatsOption,
    SeedOption,
    Size,
)
from blindmap.cli.commands.dqm.store import if_stopped
from blindmap.cli.help import grouped
from blindmap.cli.output import ForceOption, JsonOption, print_blocks, print_json


def study(
    runs: Annotated[
        list[Path] | None, typer.Argument(help="Good runs in time order. Without any, 6 + 20 simulated ones.")
    ] = None,
    out: Annotated[
        Path, typer.Option(help="The folder for the report, and the cache that resumes it.")
    ] = Path("build/dqm"),
    quick: Annotated[
        bool, typer.Option("--quick", help="Less training, and 2 + 2 short simulated runs.")
    ] = False,
    size: Annotated[Size | None, typer.Option(help="The networks, as for dqm learn.")] = None,
    mask: MaskOption = None,
    all_cells: AllCellsOption = False,
    histogram: HistogramOption = None,
    repeats: RepeatsOption = "refuse",
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Compare static and continual monitors over a campaign of runs, with injected faults."""
    from blindmap.dqm.monitor.options import LearnOptions, refuse_given
    from blindmap.dqm.study.campaign import run_study
    from blindmap.dqm.study.plan import plan_for_files, simulated_plan
    from blindmap.dqm.study.tables import findings, overview
    from blindmap.files import forcing

    reading: dict[str, Any] = {"mask": mask, "all_cells": all_cells}
    if not runs:
        refuse_given(
            "Simulated runs read no file", **reading, histogram=histogram, repeats=repeats != "refuse"
        )
    elif size not in (None, "quick"):
        refuse_given("--size sets the training, and your own runs are not shortened", quick=quick)
    size = size or ("quick" if quick else "full")
    options = LearnOptions(**reading, histograms=histogram or (), repeats=repeats, size=size, seed=seed)
    plan = plan_for_files(runs, options) if runs else simulated_plan(quick, seed, size)
    with (
        if_stopped(f"Finished trainings and runs are saved in {out}; the same command resumes."),
        forcing(force),
    ):
        summary = run_study(plan, out)
    if as_json:
        print_json(summary.document())
        return
    print_blocks(*findings(summary), overview(summary), f"\nWrote {out / 'report.html'}")


def register(group: typer.Typer) -> None:
    group.command(
        cls=grouped(
            "dqm study --quick",
            {"Networks": "quick size seed", "Your own runs": "mask all-cells histogram repeats"},
        )
    )(study)
