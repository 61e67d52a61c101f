from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.model_options import (
    RUNS_CODE,
    ApproximateOption,
    ConfigOption,
    PrecisionOption,
    ScoreOption,
    data_files,
)
from blindmap.cli.output import ForceOption, JsonOption, conclude, print_blocks, print_json


def prove(
    design: Annotated[
        Path, typer.Argument(help=f"A deployment, a folder of C++, a saved model or its recipe. {RUNS_CODE}")
    ],
    requirements: Annotated[Path, typer.Argument(help="A TOML file of [[requirement]] tables.")],
    more_data: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    data: Annotated[
        list[Path] | None, typer.Option(metavar="FILE...", help='The events of others = "data".')
    ] = None,
    lowest: Annotated[
        str | None,
        typer.Option(
            metavar="INPUT",
            help="Also find the lowest value of this input from which each requirement holds.",
        ),
    ] = None,
    time_limit: Annotated[float, typer.Option(metavar="S", help="Seconds for each requirement.")] = 240,
    out: Annotated[Path, typer.Option(help="The folder for the report.")] = Path("build/prove"),
    score: ScoreOption = None,
    config: ConfigOption = None,
    precision: PrecisionOption = None,
    approximate: ApproximateOption = False,
    json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Prove that every event in a region fires, or that none does, or find a counterexample."""
    from blindmap.prove.run import prove_requirements

    proof = prove_requirements(
        design,
        requirements,
        out,
        data=data_files(data, more_data),
        lowest=lowest,
        time_limit=time_limit,
        force=force,
        score=score,
        config=config,
        precision=precision,
        approximate=approximate,
    )
    if json:
        print_json(proof.summary)
    else:
        print_blocks(*proof.tables, "", *proof.findings, f"\nReport: {proof.report}")
    if proof.was_stopped:
        raise KeyboardInterrupt
    conclude((), [proof.failure] if proof.failure else [])


def register(app: typer.Typer) -> None:
    app.command(
        cls=grouped(
            "prove build/l1_q8 needs.toml --lowest jet0_pt",
            {"Proof": "data lowest time-limit", "Design": "config score precision approximate"},
        )
    )(prove)
