from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from blindmap.cli.model_options import (
    RUNS_CODE,
    ApproximateOption,
    ConfigOption,
    ErrorBudgetOption,
    PrecisionOption,
    RtlStyle,
    ScoreOption,
    ThreadsOption,
)
from blindmap.cli.output import JsonOption, print_json, print_line
from blindmap.errors import InputError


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
        typer.Argument(help=f"A saved model, a recipe of a trained one, or an hls4ml project. {RUNS_CODE}"),
    ],
    events: Annotated[Path, typer.Argument(help="An .npy file with one row for each event.")],
    out: Annotated[Path, typer.Option(help="The .npy file to write.")],
    stage: Annotated[Stage, typer.Option(help="Whose outputs to give.")] = Stage.emulator,
    score: ScoreOption = None,
    precision: PrecisionOption = None,
    approximate: ApproximateOption = False,
    rtl: Annotated[RtlStyle, typer.Option(help="The style of RTL.")] = RtlStyle.unrolled,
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
) -> None:
    """Write one stage's outputs as real numbers, one row for each event."""
    import numpy as np

    from blindmap.data.arrays import map_array
    from blindmap.deploy.recipe import load_recipe
    from blindmap.design import convert
    from blindmap.discriminant import ScoreRule
    from blindmap.files import require_writable
    from blindmap.predict_file import score_file

    require_writable(out)
    if vendor and stage is not Stage.vendor:
        raise InputError("--vendor names the RTL that --stage vendor runs. Add that, or leave it out.")
    if port and stage is not Stage.board:
        raise InputError("--port names the serial port of --stage board. Add that, or leave it out.")
    rows = np.atleast_2d(map_array(events))  # A bad file is refused before a framework takes seconds to load.
    rule = ScoreRule.parse(score) if score else None
    given = _trained(load_recipe(model)) if model.suffix == ".py" and model.is_file() else {"model": model}
    design = convert(
        **given,
        rtl=rtl.value,
        precision=precision,
        events=rows if len(rows) else None,
        error_budget=error_budget,
        approximate=approximate,
        config=config,
        vendor=vendor,
        port=port,
    )
    count = score_file(design, events, out, stage.value, threads, rule)
    if json:
        print_json({"format": 1, "stage": stage.value, "events": count, "out": str(out)})
    else:
        print_line(f"Wrote the {stage.value} outputs of {count:,} events to {out}")


def _trained(recipe: object) -> dict[str, Any]:
    from blindmap.deploy.trigger import Trained

    if not isinstance(recipe, Trained):
        raise InputError("That recipe trains a model. Deploy it, and give the model file that it writes.")
    return {"model": recipe.model, "input_shape": recipe.input_shape, "float_model": recipe.float_model}


def register(app: typer.Typer) -> None:
    app.command()(predict)
