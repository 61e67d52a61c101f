from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.model_options import ApproximateOption, PrecisionOption, RtlStyle, ScoreOption
from blindmap.cli.output import ForceOption, JsonOption, print_blocks, print_json
from blindmap.errors import CheckFailed, InputError
from blindmap.toolchain.process import cores


def deploy(
    model: Annotated[str, typer.Argument(help="A name in models/, a recipe file, or a saved model.")],
    more_data: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    data: Annotated[
        list[Path] | None, typer.Option(metavar="FILE...", help="Your own events, in place of the recipe's.")
    ] = None,
    reference: Annotated[str | None, typer.Option(help="The ordinary class, which sets thresholds.")] = None,
    score: ScoreOption = None,
    precision: PrecisionOption = None,
    approximate: ApproximateOption = False,
    out: Annotated[Path | None, typer.Option(help="Where to write. Default: build/MODEL.")] = None,
    rtl: Annotated[RtlStyle | None, typer.Option(help="The style of RTL. Default: the recipe's.")] = None,
    threads: Annotated[int, typer.Option(min=1, max=256, help="Cores to use.")] = min(cores(), 16),
    waves: Annotated[bool, typer.Option("--waves", help="Also write the cocotb run's waves.vcd.")] = False,
    json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Take a model through every stage, prove that they agree, and measure what it keeps."""
    from blindmap.deploy import run
    from blindmap.deploy.recipe import DeployOptions, find_source

    if more_data and not data:
        raise InputError(f"Put --data before {more_data[0]}, or give one model only.")
    source = find_source(model)
    options = DeployOptions(
        name=source.stem,
        source=source,
        out=out or Path("build") / source.stem,
        data=(*(data or ()), *(more_data or ())),
        reference=reference,
        rtl=rtl and rtl.value,
        threads=threads,
        waves=waves,
        score=score,
        precision=precision,
        approximate=approximate,
    )
    deployment = run.deploy(options, force)
    if json:
        print_json(deployment.summary)
    else:
        print_blocks(*deployment.tables, "", *deployment.findings, f"\nReport: {options.out / 'report.html'}")
    if deployment.failure:
        raise CheckFailed(deployment.failure)


def register(app: typer.Typer) -> None:
    app.command()(deploy)
