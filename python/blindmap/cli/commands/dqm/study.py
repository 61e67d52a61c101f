from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.commands.dqm.learn import (
    AllCellsOption,
    HistogramOption,
    MaskOption,
    RepeatsOption,
    SeedOption,
    Size,
    layout_from,
)
from blindmap.cli.commands.dqm.store import if_stopped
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
    from blindmap.dqm.readers import Reading
    from blindmap.dqm.study.campaign import run_campaign
    from blindmap.dqm.study.page import write_study
    from blindmap.dqm.study.plan import plan_for_files, simulated_plan
    from blindmap.dqm.study.tables import findings, overview
    from blindmap.files import Outputs, forcing, sole_use

    size = size or ("quick" if quick else "full")
    if runs:
        plan = plan_for_files(
            runs, layout_from(mask, all_cells, histogram), Reading(None, repeats), size, seed
        )
    else:
        plan = simulated_plan(quick, seed, size)
    with (
        if_stopped(f"Finished trainings and runs are kept in {out}; the same command goes on."),
        forcing(force),
    ):
        names = ("summary.json", "report.html", "report_figures")
        (outputs := Outputs(out, names, "study", adopt=(out / "cache" / "outcomes").is_dir())).check()
        summary = run_campaign(plan, out / "cache")
        with sole_use(out), outputs.replacing():
            document = write_study(summary, out)
    if as_json:
        print_json(document)
        return
    print_blocks(*findings(summary), overview(summary), f"\nWrote {out / 'report.html'}")


def register(group: typer.Typer) -> None:
    group.command()(study)
