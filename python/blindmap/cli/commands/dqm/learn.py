from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from blindmap.cli.commands.dqm.store import StoreOption, if_stopped
from blindmap.cli.output import JsonOption, print_json, print_line
from blindmap.errors import InputError

if TYPE_CHECKING:
    from blindmap.dqm.monitor.learning import Trainer
    from blindmap.dqm.readers import Layout, Reading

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
    from blindmap.dqm.monitor.learning import trainer
    from blindmap.dqm.readers import Reading

    layout = layout_from(mask, all_cells, histogram)
    _take_in(path, store, layout, Reading(run, repeats), trainer(size, seed), pairs, seed, as_json)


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
    from blindmap.dqm.monitor.learning import PAIRS
    from blindmap.dqm.readers import Reading

    _take_in(
        path, store, layout_from(None, False, histogram), Reading(run, repeats), None, PAIRS, seed, as_json
    )


def layout_from(mask: Path | None, all_cells: bool, histograms: list[str] | None) -> "Layout":
    from blindmap.dqm.readers import Layout, read_mask

    if mask and all_cells:
        raise InputError("Give --mask or --all-cells, not both.")
    return Layout(read_mask(mask) if mask else None, tuple(histograms or ()), all_cells)


def _take_in(
    path: Path,
    folder: Path,
    layout: "Layout",
    reading: "Reading",
    train: "Trainer | None",
    pairs: int,
    seed: int,
    as_json: bool,
) -> None:
    from blindmap.dqm.monitor import learning
    from blindmap.dqm.monitor.status import status_of
    from blindmap.dqm.monitor.store import MonitorStore
    from blindmap.dqm.readers import open_run

    store = MonitorStore(folder)
    if store.history().states or train is None:
        known = store.ensemble(store.current()).layout
        layout = replace(
            layout,
            detector=layout.detector or known.detector,
            histograms=layout.histograms or known.histograms,
        )
    whole = f"{folder} keeps its last whole state; dqm status shows it."
    with if_stopped(whole), open_run(path, layout, reading) as recording:
        state = learning.learn(recording, store, train, pairs, seed)
    if as_json:
        print_json(status_of(store))
        return
    print_line(
        f"{'Learned' if train else 'Refreshed on'} {path.name}: {state.run.lumisections:,} lumisections. "
        f"{folder} has {len(state.member_pairs)} members, and flags {state.check_alarms} of this run's "
        f"{state.check_windows} test windows."
    )


def register(group: typer.Typer) -> None:
    group.command()(learn)
    group.command()(refresh)
