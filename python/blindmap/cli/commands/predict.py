from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.model_options import (
    RUNS_CODE,
    ApproximateOption,
    ConfigOption,
    ErrorBudgetOption,
    PrecisionOption,
    RtlStyle,
    ThreadsOption,
)
from blindmap.cli.output import JsonOption, print_json, print_line
from blindmap.errors import InputError

OWN_SCORE = "design"


class Stage(StrEnum):
    float = "float"
    quantized = "quantized"
    hls = "hls"
    emulator = "emulator"
    rtl = "rtl"
    netlist = "netlist"
    board = "board"
    vendor = "vendor"


def predict(
    model: Annotated[
        Path,
        typer.Argument(help=f"A saved model, a recipe of a trained one, or a folder of C++. {RUNS_CODE}"),
    ],
    events: Annotated[
        Path, typer.Argument(help="A file of events, such as .npy, Parquet or HDF5, or a glob.")
    ],
    out: Annotated[Path, typer.Option(help="The .npy file to write; for several, the folder.")],
    stage: Annotated[Stage, typer.Option(help="Whose outputs to give.")] = Stage.emulator,
    score: Annotated[
        str | None,
        typer.Option(
            help=f"Give scores, not outputs: output:N, squares, error, or {OWN_SCORE} for the design's own."
        ),
    ] = None,
    precision: PrecisionOption = None,
    approximate: ApproximateOption = False,
    rtl: Annotated[RtlStyle | None, typer.Option(help="The style of RTL. Default: the design's.")] = None,
    threads: ThreadsOption = 1,
    json: JsonOption = False,
    config: ConfigOption = None,
    error_budget: ErrorBudgetOption = None,
    vendor: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="RTL from Vitis. Default: the project's own.")
    ] = None,
    port: Annotated[
        str | None, typer.Option(help="The serial port of --stage board. Default: BLINDMAP_PORT.")
    ] = None,
    more_events: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    workers: Annotated[int | None, typer.Option(min=1, max=256, help="Processes, for several files.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler, in place of --workers.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A column or dataset of inputs, or a pattern; repeat it in order."),
    ] = None,
) -> None:
    """Write one stage's outputs as real numbers, one row for each event."""
    from blindmap import predict as predicting
    from blindmap.data.event_files import event_blocks, is_open_data
    from blindmap.data.readers import require_file
    from blindmap.files.globs import matching
    from blindmap.sources.opening import convert

    files = [file for pattern in (events, *(more_events or ())) for file in matching(pattern)]
    several, columns = bool(files != [events] or workers or scheduler), column or ()
    if workers and scheduler:
        raise InputError("Give --workers or --scheduler, not both.")
    if vendor and stage is not Stage.vendor:
        raise InputError("--vendor names the RTL that --stage vendor runs. Add that, or leave it out.")
    if port and stage is not Stage.board:
        raise InputError("--port names the serial port of --stage board. Add that, or leave it out.")
    if several and stage is Stage.board:
        raise InputError("A board takes one file at a time, from this process.")
    if several:
        outputs = predicting.folder_outputs(files, out)
    else:
        predicting.require_output(out, [events, model])
    # A missing file is refused before a framework takes seconds to load.
    for file in files:
        if not is_open_data(file):
            require_file(file)

    design = convert(
        model,
        score=None if score == OWN_SCORE else score,
        config=config,
        precision=precision,
        approximate=approximate,
        events=partial(event_blocks, files, columns),
        error_budget=error_budget,
        rtl=rtl and rtl.value,
        vendor=vendor,
        port=port,
        emulator_only=stage is Stage.emulator,
    )
    if score:
        design.require_score()
    if several:
        count = predicting.predict_files(
            design, stage.value, files, outputs, threads, bool(score), columns, workers or 1, scheduler
        )
    else:
        count = predicting.predict_file(design, stage.value, events, out, threads, bool(score), columns)
    if json:
        print_json({"format": 1, "stage": stage.value, "events": count, "files": len(files), "out": str(out)})
    else:
        print_line(f"Wrote the {stage.value} outputs of {count:,} events to {out}")


def register(app: typer.Typer) -> None:
    app.command(
        cls=grouped(
            "predict build/model events.npy --score design --out scores.npy",
            {
                "Design": "config score vendor rtl",
                "Events": "column",
                "Stage": "stage port",
                "Precision": "precision error-budget approximate",
                "Many files": "workers scheduler",
            },
        )
    )(predict)
