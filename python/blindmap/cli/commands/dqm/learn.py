from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import blindmap
from blindmap.cli.commands.dqm.store import StoreOption, if_stopped
from blindmap.cli.output import JsonOption, print_json, print_line

GoodRunArgument = Annotated[
    Path, typer.Argument(metavar="RUN", help="A good run: .npy, .npz, .parquet, .root or .csv.")
]
MaskOption = Annotated[
    Path | None,
    typer.Option(
        help="For a detector other than HE: a .npy map with 0 for no channel, else 1 or a box number."
    ),
]
AllCellsOption = Annotated[bool, typer.Option("--all-cells", help="Take every cell of the map as a channel.")]
HistogramOption = Annotated[
    list[str] | None,
    typer.Option(help="The histogram of each depth, in order, if not HCAL's occupancy maps."),
]
RunOption = Annotated[int | None, typer.Option(help="The run to take from a file that holds several.")]
RepeatsOption = Annotated[
    Literal["refuse", "first", "last", "sum"], typer.Option(help="For copies of a lumisection that differ.")
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")]
Size = Literal["full", "quick", "tiny"]
_WHOLE = "{} keeps its last whole state; dqm status shows it."


def learn(
    path: GoodRunArgument,
    store: StoreOption,
    mask: MaskOption = None,
    all_cells: AllCellsOption = False,
    histogram: HistogramOption = None,
    run: RunOption = None,
    repeats: RepeatsOption = "refuse",
    pairs: Annotated[int, typer.Option(min=1, max=16, help="Pairs to keep; older ones retire.")] = 4,
    size: Annotated[
        Size, typer.Option(help="The paper's network; the same, trained less; or a small one.")
    ] = "full",
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train a pair of members on a good run, and refresh every member's statistics on it."""
    reading = {"mask": mask, "all_cells": all_cells, "histograms": histogram or (), "run": run}
    with if_stopped(_WHOLE.format(store)):
        status = blindmap.learn_run(
            path, store, **reading, repeats=repeats, pairs=pairs, size=size, seed=seed
        )
    _print(status.summary, "Learned", store, as_json)


def refresh(
    path: GoodRunArgument,
    store: StoreOption,
    histogram: HistogramOption = None,
    run: RunOption = None,
    repeats: RepeatsOption = "refuse",
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Refresh every member's statistics and the threshold on a good run, with no training."""
    with if_stopped(_WHOLE.format(store)):
        status = blindmap.refresh_run(
            path, store, histograms=histogram or (), run=run, repeats=repeats, seed=seed
        )
    _print(status.summary, "Refreshed on", store, as_json)


def _print(status: dict[str, Any], done: str, store: Path, as_json: bool) -> None:
    if as_json:
        print_json(status)
        return
    state = status["history"][-1]
    print_line(
        f"{done} {state['run']['name']}: {state['run']['lumisections']:,} lumisections. "
        f"{store} has {len(status['members'])} members, and flags {state['check_alarms']} of this run's "
        f"{state['check_windows']} test windows."
    )


def register(group: typer.Typer) -> None:
    group.command()(learn)
    group.command()(refresh)
