from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import blindmap
from blindmap.cli.commands.dqm.store import StoreOption, if_stopped
from blindmap.cli.help import grouped
from blindmap.cli.output import JsonOption, print_blocks, print_json

if TYPE_CHECKING:
    from blindmap.dqm.monitor.status import MonitorStatus

GoodRunsArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="RUN...", help="Good runs, oldest first: .npy, .npz, .h5, .parquet, .root or .csv."
    ),
]
DetectorOption = Annotated[
    Literal["HE", "HB", "HO", "HF", "HE17", "HB17"] | None,
    typer.Option(help="The part of HCAL, if not HE. HE17 and HB17 are those of 2017."),
]
ExposureOption = Annotated[
    Path | None,
    typer.Option(help="A CSV of each lumisection's events, luminosity or beam, if not NAME.exposure.csv."),
]
KeepOption = Annotated[
    int | None,
    typer.Option(min=1, max=16, help="How many good runs the reference uses. Default: as last time, or 4."),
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
    typer.Option(
        help="The histogram of each depth, in order; or names and patterns of histograms to watch separately."
    ),
]
RunOption = Annotated[int | None, typer.Option(help="The run to take from a file that holds several.")]
RunsOption = Annotated[
    list[int] | None,
    typer.Option("--run", help="A run to take from a file that holds several. May be repeated."),
]
RepeatsOption = Annotated[
    Literal["refuse", "first", "last", "sum"],
    typer.Option(help="What to do with copies of a lumisection that differ."),
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")]
GoldenOption = Annotated[
    Path | None, typer.Option(metavar="JSON", help="A certification JSON. Only its lumisections are learned.")
]
TrustOption = Annotated[bool, typer.Option("--force", help="Learn a run that is bad, or cannot be judged.")]
Size = Literal["full", "quick", "tiny"]
_WHOLE = "{} is in its last complete state; dqm status shows it."


def learn(
    paths: GoodRunsArgument,
    store: StoreOption,
    detector: DetectorOption = None,
    mask: MaskOption = None,
    all_cells: AllCellsOption = False,
    signed: Annotated[
        bool, typer.Option("--signed", help="The values are pedestals, times or the like, and not counts.")
    ] = False,
    histogram: HistogramOption = None,
    runs: RunsOption = None,
    repeats: RepeatsOption = "refuse",
    exposure: ExposureOption = None,
    keep: KeepOption = None,
    members: Annotated[
        Literal["pairs", "none"] | None,
        typer.Option(help="Train a pair of networks on each run, or none. Default: as last time, or pairs."),
    ] = None,
    pairs: Annotated[
        int | None,
        typer.Option(
            min=1, max=16, help="How many pairs of networks to store. Older ones are dropped. Default: 4."
        ),
    ] = None,
    size: Annotated[
        Size | None,
        typer.Option(help="The paper's network (the default); that, trained less; or a small one."),
    ] = None,
    seed: SeedOption = 0,
    golden: GoldenOption = None,
    force: TrustOption = False,
    as_json: JsonOption = False,
) -> None:
    """Scan good runs, add them to the reference, set the thresholds, and train two networks on each."""
    from blindmap.dqm.monitor.options import PAIRS, refuse_given

    if members == "none":
        refuse_given("No network is trained", pairs=pairs, size=size)
    layout = {"detector": detector, "mask": mask, "all_cells": all_cells, "signed": signed}
    reading = {"histograms": histogram or (), "runs": runs or (), "repeats": repeats, "exposure": exposure}
    training = {"members": members, "pairs": pairs or PAIRS, "size": size or "full", "seed": seed}
    with if_stopped(_WHOLE.format(store)):
        status = blindmap.learn_run(
            paths, store, **layout, **reading, **training, keep=keep, golden=golden, force=force
        )
    _print(status, "Learned up to", store, as_json)


def refresh(
    paths: GoodRunsArgument,
    store: StoreOption,
    histogram: HistogramOption = None,
    runs: RunsOption = None,
    repeats: RepeatsOption = "refuse",
    exposure: ExposureOption = None,
    keep: KeepOption = None,
    seed: SeedOption = 0,
    golden: GoldenOption = None,
    force: TrustOption = False,
    as_json: JsonOption = False,
) -> None:
    """As learn, with no training."""
    reading = {"histograms": histogram or (), "repeats": repeats, "exposure": exposure}
    with if_stopped(_WHOLE.format(store)):
        status = blindmap.refresh_run(
            paths, store, **reading, runs=runs or (), keep=keep, seed=seed, golden=golden, force=force
        )
    _print(status, "Refreshed on", store, as_json)


def forget(
    run: Annotated[str, typer.Argument(help="Its number; or its file, or what dqm status calls it.")],
    store: StoreOption,
    as_json: JsonOption = False,
) -> None:
    """Remove one good run and its members, and keep the others."""
    with if_stopped(_WHOLE.format(store)):
        status = blindmap.forget_run(run, store)
    _print(status, "The last good run is", store, as_json)


def _print(status: "MonitorStatus", done: str, store: Path, as_json: bool) -> None:
    from blindmap.dqm.monitor.ranking import Ranking

    summary = status.summary
    if as_json:
        print_json(summary)
        return
    lumisections = sum(run["lumisections"] for run in summary["history"][-1]["runs"])
    print_blocks(
        f"{done} {summary['statistics_from']}. {store} has {lumisections:,} good lumisections and "
        f"{len(summary['members'])} members.",
        *status.findings(),
        *([Ranking(**summary["ranking"]).table()] if summary["ranking"] else []),
    )


def register(group: typer.Typer) -> None:
    group.command(
        cls=grouped(
            "dqm learn run1.npz run2.npz --store store --members none",
            {
                "Store": "store keep force",
                "Detector": "detector mask all-cells signed",
                "Reading the runs": "histogram run repeats exposure golden",
                "Networks": "members pairs size seed",
            },
        )
    )(learn)
    group.command(
        cls=grouped(
            "dqm refresh run4.npz --store store",
            {"Store": "store keep force seed", "Reading the runs": "histogram run repeats exposure golden"},
        )
    )(refresh)
    group.command(cls=grouped("dqm forget 380360 --store store"))(forget)
