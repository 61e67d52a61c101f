from collections.abc import Callable
from enum import StrEnum
from functools import partial
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from blindmap.progress import hushed, log

if TYPE_CHECKING:
    from blindmap.data.inputs import InputFile
    from blindmap.design import Design

# Of a file that cannot be mapped, so many are read before the model is converted.
FIRST_VALUES = 1 << 20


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
    events: Annotated[
        Path, typer.Argument(help="An .npy, Parquet or HDF5 file with a row for each event, or a glob.")
    ],
    out: Annotated[Path, typer.Option(help="The .npy file to write; for several, the folder.")],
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
    more_events: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    workers: Annotated[int | None, typer.Option(min=1, max=256, help="Processes, for several files.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler, in place of --workers.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A column or dataset of inputs, or a pattern; repeat it in order."),
    ] = None,
) -> None:
    """Write one stage's outputs as real numbers, one row for each event."""
    from blindmap.data.inputs import format_of, open_inputs
    from blindmap.discriminant import ScoreRule
    from blindmap.files import require_writable
    from blindmap.files.globs import matching
    from blindmap.labels import listing
    from blindmap.predict_file import score_file

    files = [file for pattern in (events, *(more_events or ())) for file in matching(pattern)]
    if workers and scheduler:
        raise InputError("Give --workers or --scheduler, not both.")
    if several := bool(files != [events] or workers or scheduler):
        from blindmap.predict_files import output_name, require_places, score_files

        require_places(files, out)
    elif format_of(out) != "npy":
        log.warning("%s is written as an .npy file, whatever its name.", out)
    require_writable(out / output_name(files[0]) if several else out)
    if vendor and stage is not Stage.vendor:
        raise InputError("--vendor names the RTL that --stage vendor runs. Add that, or leave it out.")
    if port and stage is not Stage.board:
        raise InputError("--port names the serial port of --stage board. Add that, or leave it out.")
    if several and stage is Stage.board:
        raise InputError("A board takes one file at a time, from this process.")
    rule = ScoreRule.parse(score) if score else None
    convert = partial(
        _design,
        model,
        stage,
        rtl=rtl.value,
        precision=precision,
        error_budget=error_budget,
        approximate=approximate,
        config=config,
        vendor=vendor,
        port=port,
    )
    # A bad file is refused before a framework takes seconds to load.
    with open_inputs(files[0], column or ()) as inputs:
        if inputs.columns:
            log.info("The inputs are, in this order: %s.", listing(inputs.columns))
        design = _design_for(inputs, convert)
    if several:
        if design.depends_on_events:
            log.info("One firmware scores every file. Its precision comes from the first, %s.", files[0])
        counts = score_files(
            design,
            files,
            out,
            stage.value,
            threads,
            rule,
            workers=workers or 1,
            scheduler=scheduler,
            columns=column or (),
        )
        count = sum(counts.values())
    else:
        count = score_file(design, events, out, stage.value, threads, rule, column or ())
    if json:
        print_json({"format": 1, "stage": stage.value, "events": count, "files": len(files), "out": str(out)})
    else:
        print_line(f"Wrote the {stage.value} outputs of {count:,} events to {out}")


def _design_for(inputs: "InputFile", convert: Callable[..., "Design"]) -> "Design":
    """Any precision comes from all the events, so that the file's format does not change the outputs."""
    import numpy as np

    from blindmap.data.arrays import map_array
    from blindmap.data.inputs import format_of
    from blindmap.predict_file import mapped_copy

    size = max(1, FIRST_VALUES // max(1, prod(inputs.shape[1:])))
    is_mapped = format_of(inputs.path) == "npy"
    rows = np.atleast_2d(map_array(inputs.path)) if is_mapped else inputs.read(slice(size))
    if is_mapped or len(rows) == inputs.shape[0]:
        return convert(events=rows if len(rows) else None)
    # Most models fix their own precision, and then the file need not be copied.
    with hushed() as said:
        design = convert(events=rows)
    if not design.depends_on_events:
        said.release()
        return design
    with mapped_copy(inputs, size) as rows:
        return convert(events=rows)


def _design(model: Path, stage: Stage, **options: Any) -> "Design":
    from blindmap.design.kept import emulated

    if stage is Stage.emulator and model.is_file() and model.suffix != ".py" and not options["config"]:
        return emulated(model, **options)
    if stage is Stage.emulator and model.is_dir():
        from blindmap.design.kept_projects import emulated_project

        return emulated_project(model, **options)
    from blindmap.design import convert

    if model.suffix == ".py" and model.is_file():
        from blindmap.deploy.recipe import load_recipe

        return convert(**_trained(load_recipe(model)), **options)
    return convert(model, **options)


def _trained(recipe: object) -> dict[str, Any]:
    from blindmap.deploy.trigger import Trained

    if not isinstance(recipe, Trained):
        raise InputError("That recipe trains a model. Deploy it, and give the model file that it writes.")
    return {"model": recipe.model, "input_shape": recipe.input_shape, "float_model": recipe.float_model}


def register(app: typer.Typer) -> None:
    app.command()(predict)
