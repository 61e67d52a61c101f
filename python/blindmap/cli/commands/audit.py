from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.model_options import RtlStyle, ScoreOption, ThreadsOption
from blindmap.cli.output import ForceOption, JsonOption, conclude, print_blocks, print_json
from blindmap.cli.question_options import (
    AlphaOption,
    ByOption,
    InputRateOption,
    MenuOption,
    RateOption,
    SearchOption,
    WeightOption,
)
from blindmap.toolchain.process import DEFAULT_THREADS

# An .h5 after the first argument is taken for data.
MODEL_SUFFIXES = (".keras", ".onnx", ".json", ".ubj", ".py")


class AuditedStage(StrEnum):
    hls = "hls"
    quantized = "quantized"
    emulator = "emulator"
    rtl = "rtl"
    netlist = "netlist"
    vendor = "vendor"


def _for_each(metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=f"{text} Once for each folder; `none` skips one.")


def audit(
    folders: Annotated[
        list[Path],
        typer.Argument(help="Projects, deployments, exports or models. Several are versions, oldest first."),
    ],
    data: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE...", help="Events, or quoted globs. Default: test vectors, else random ones."
        ),
    ] = None,
    vendor: Annotated[
        list[str] | None, _for_each("FOLDER", "RTL from Vitis. Default: the project's.")
    ] = None,
    threshold: Annotated[
        list[str] | None, _for_each("CODES", "Score codes at or above which the trigger fires: 2010,2375.")
    ] = None,
    recorded: Annotated[
        list[str] | None, _for_each("BITS", "The recorded trigger bit of each threshold: 421-422, or names.")
    ] = None,
    config: Annotated[
        list[str] | None, _for_each("TOML", "Settings, in place of the folder's blindmap.toml.")
    ] = None,
    menu_names: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Names for the recorded bits: a CSV with columns `bit` and `name`."),
    ] = None,
    reference: Annotated[
        str | None, typer.Option(help="The background class, whose rate is measured.")
    ] = None,
    score: ScoreOption = None,
    stage: Annotated[
        list[AuditedStage] | None, typer.Option(help="Compare only this stage with hls. Repeat it.")
    ] = None,
    events: Annotated[
        int | None,
        typer.Option(
            min=1, help="The most events of a class (with a glob, in each file), or how many random ones."
        ),
    ] = None,
    vendor_events: Annotated[
        int | None, typer.Option(min=1, help="Events for the vendor's RTL. Default: 200,000 cycles' worth.")
    ] = None,
    rtl: Annotated[
        RtlStyle | None, typer.Option(help="The style of blindmap's RTL. Default: by size.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Where to write.")] = Path("build/audit"),
    threads: ThreadsOption = DEFAULT_THREADS,
    json: JsonOption = False,
    force: ForceOption = False,
    alpha: AlphaOption = None,
    rate: RateOption = None,
    input_rate: InputRateOption = None,
    by: ByOption = None,
    search: SearchOption = None,
    menu: MenuOption = None,
    weight: WeightOption = None,
    prescales: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="A prescale table. Its seeds with a prescale of 1 are the menu."),
    ] = None,
    prescale_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The prescale table's column, such as 2p0E34.")
    ] = None,
    replaces: Annotated[
        list[str] | None,
        typer.Option(metavar="SEEDS", help='Seeds to leave out of the menu, such as "L1_AXO*".'),
    ] = None,
    bunches: Annotated[
        int | None, typer.Option(help="Colliding bunches, which turn shares into kHz.")
    ] = None,
    rtl_events: Annotated[
        int | None,
        typer.Option(min=2, help="The most events that blindmap's RTL runs. Default: all that hls does."),
    ] = None,
    hls_events: Annotated[
        int | None,
        typer.Option(
            min=1, help="The most events that the C++ runs. Default: all; with a glob or workers, 100,000."
        ),
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, max=256, help="Processes, for several files.")] = None,
    prove: Annotated[
        bool,
        typer.Option(
            "--prove",
            help=(
                "Prove that pipelined RTL equals the C++'s graph for every input, or find an event "
                "where it differs."
            ),
        ),
    ] = False,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Seconds that each proof may search. Default: 120."),
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler, in place of --workers.")] = None,
) -> None:
    """Compare a trigger's C++, RTL and recorded decisions, measure its rates, and compare its versions.

    The folder's C++ and RTL are compiled and run, so audit only code that you trust.
    """
    from blindmap.audit.run import audit_folders
    from blindmap.data.event_files import is_open_data
    from blindmap.files.globs import is_glob

    # In `--data A B`, B arrives as an argument.
    def is_data(path: Path) -> bool:
        if path.is_dir():
            return is_open_data(path)
        return bool(path.suffix or is_glob(path)) and path.suffix not in MODEL_SUFFIXES

    more_data = list(filter(is_data, folders[1:])) if data else []
    result = audit_folders(
        [each for each in folders if each not in more_data],
        out,
        data=[*(data or ()), *more_data],
        force=force,
        vendor=vendor,
        threshold=threshold,
        recorded=recorded,
        config=config,
        menu_names=menu_names,
        reference=reference,
        score=score,
        stage=stage,
        events=events,
        vendor_events=vendor_events,
        rtl=rtl and rtl.value,
        threads=threads,
        alpha=alpha,
        rate=rate,
        input_rate=input_rate,
        by=by,
        search=search,
        menu=menu,
        weight=weight,
        prescales=prescales,
        prescale_column=prescale_column,
        replaces=replaces,
        bunches=bunches,
        rtl_events=rtl_events,
        hls_events=hls_events,
        workers=workers,
        scheduler=scheduler,
        prove=prove,
        time_limit=time_limit,
    )
    if json:
        print_json(result.summary)
    else:
        print_blocks(*result.tables, "", *result.findings, f"\nReport: {result.report}")
    conclude(result.warnings, [result.failure] if result.failure else [])


def register(app: typer.Typer) -> None:
    app.command(
        cls=grouped(
            "audit my_project --data zerobias.root ttbar.root --threshold 2010 --prove",
            {
                "Design": "config score threshold vendor rtl",
                "Events": "data reference events weight menu-names recorded",
                "Stages and proof": "stage prove time-limit hls-events rtl-events vendor-events",
                "Rates and blind spots": "alpha rate input-rate bunches by search",
                "Menu": "menu prescales prescale-column replaces",
                "Many files": "workers scheduler",
            },
        )
    )(audit)
