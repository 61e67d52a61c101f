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
    ScoreOption,
    ThreadsOption,
    data_files,
)
from blindmap.cli.output import ForceOption, JsonOption, print_blocks, print_json
from blindmap.cli.question_options import (
    AlphaOption,
    ByOption,
    InputRateOption,
    MenuOption,
    RateOption,
    SearchOption,
    WeightOption,
    option,
)
from blindmap.errors import CheckFailed
from blindmap.toolchain.process import DEFAULT_THREADS


def deploy(
    model: Annotated[
        str,
        typer.Argument(help=f"A name in models/, a recipe, a saved model, or a folder of C++. {RUNS_CODE}"),
    ],
    more_data: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    data: Annotated[
        list[Path] | None, typer.Option(metavar="FILE...", help="Your own events, in place of the recipe's.")
    ] = None,
    reference: Annotated[
        str | None, typer.Option(help="The background class, which sets thresholds.")
    ] = None,
    score: ScoreOption = None,
    precision: PrecisionOption = None,
    approximate: ApproximateOption = False,
    out: Annotated[Path | None, typer.Option(help="Where to write. Default: build/MODEL.")] = None,
    rtl: Annotated[RtlStyle | None, typer.Option(help="The style of RTL. Default: the recipe's.")] = None,
    threads: ThreadsOption = DEFAULT_THREADS,
    waves: Annotated[bool, typer.Option("--waves", help="Also write the cocotb run's waves.vcd.")] = False,
    json: JsonOption = False,
    force: ForceOption = False,
    config: ConfigOption = None,
    error_budget: ErrorBudgetOption = None,
    min_rank_correlation: Annotated[
        float | None,
        typer.Option(
            help=(
                "The lowest rank correlation allowed between the firmware's score and the model's. "
                "Default: 0.99."
            )
        ),
    ] = None,
    max_changed: Annotated[
        float | None,
        typer.Option(
            help=(
                "The largest share of triggered events whose decision may differ from the model's. "
                "Default: 0.1."
            )
        ),
    ] = None,
    alpha: AlphaOption = None,
    rate: RateOption = None,
    input_rate: InputRateOption = None,
    by: ByOption = None,
    search: SearchOption = None,
    menu: MenuOption = None,
    weight: WeightOption = None,
    threshold: Annotated[
        list[int] | None, option("CODE", "Fire at or above this score code. Repeatable.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The part and clock, from hls/targets.toml. Default: the recipe's.")
    ] = None,
    register_inputs: Annotated[
        bool, typer.Option("--register-inputs", help="Give unrolled RTL a register at its port.")
    ] = False,
    stages: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Run only these, such as float,quantized,emulator. Default: all."),
    ] = None,
    rtl_events: Annotated[
        int | None, typer.Option(min=2, help="The most events that the RTL runs. Default: all.")
    ] = None,
) -> None:
    """Take a model through every stage, check that they agree, and measure what it keeps."""
    from blindmap.deploy.run import deploy_model

    deployment = deploy_model(
        model,
        out,
        data=data_files(data, more_data),
        force=force,
        reference=reference,
        rtl=rtl and rtl.value,
        threads=threads,
        waves=waves,
        target=target,
        register_inputs=register_inputs,
        stages=stages,
        rtl_events=rtl_events,
        score=score,
        precision=";".join(precision or ()) or None,
        error_budget=error_budget,
        min_rank_correlation=min_rank_correlation,
        max_changed=max_changed,
        approximate=approximate,
        config=config,
        threshold=threshold,
        alpha=alpha,
        rate=rate,
        input_rate=input_rate,
        by=by,
        search=search,
        menu=menu,
        weight=weight,
    )
    if json:
        print_json(deployment.summary)
    else:
        print_blocks(*deployment.tables, "", *deployment.findings, f"\nReport: {deployment.report}")
    if deployment.failure:
        raise CheckFailed(deployment.failure)


def register(app: typer.Typer) -> None:
    app.command(
        cls=grouped(
            "deploy model.keras --data background.npy signal.npy --score squares",
            {
                "Design": "config score threshold",
                "Events": "data reference weight",
                "Precision": "precision error-budget approximate min-rank-correlation max-changed",
                "Firmware": "target rtl register-inputs",
                "Stages": "stages rtl-events waves",
                "Rates and blind spots": "alpha rate input-rate by search menu",
            },
        )
    )(deploy)
