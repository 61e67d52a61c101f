import itertools
import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import (
    ForceOption,
    JsonOption,
    conclude,
    print_blocks,
    print_json,
)
from blindmap.errors import InputError


def _axis(what: str) -> Any:
    return typer.Option(metavar="LIST", help=f"{what}, with commas between.")


def _numbers(option: str, text: str, kind: type) -> list[Any]:
    try:
        return sorted({kind(word) for word in text.split(",")})
    except ValueError as error:
        example = "4,6,8" if kind is int else "0.5,0.8"
        raise InputError(f"{option} takes a list such as {example}, not {text!r}.") from error


def sweep(
    model: Annotated[str, typer.Argument(help="A trigger's name in models/, or its recipe file.")],
    more_data: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    weight_bits: Annotated[str, _axis("Widths of weights")] = "3,4,6",
    activation_bits: Annotated[str, _axis("Widths of inputs and activations")] = "4,6",
    sparsity: Annotated[str, _axis("Shares of the weights to prune")] = "0.5,0.7,0.8,0.9",
    alpha: Annotated[float, typer.Option(help="The rate: the share of background kept.")] = 1e-2,
    max_drift: Annotated[float, typer.Option(help="The efficiency that any class may lose.")] = 0.01,
    max_auc_loss: Annotated[float, typer.Option(help="The AUC that may be lost.")] = 0.01,
    min_correlation: Annotated[float, typer.Option(help="The least rank correlation with float.")] = 0.95,
    max_latency: Annotated[
        int | None, typer.Option(min=1, help="The longest latency allowed, in cycles.")
    ] = None,
    max_lut: Annotated[int | None, typer.Option(min=1, help="Fail if Yosys maps the choice to more.")] = None,
    data: Annotated[list[Path] | None, typer.Option(metavar="FILE...", help="Your own events.")] = None,
    reference: Annotated[
        str | None, typer.Option(help="The background class, which sets thresholds.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Where to write. Default: build/MODEL_sweep.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The seed of the fine-tuning.")] = 0,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes to run at once.")] = min(
        os.cpu_count() or 1, 8
    ),
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler, in place of --workers.")] = None,
    json: JsonOption = False,
    force: ForceOption = False,
    weight: Annotated[
        Literal["none"] | None, typer.Option(help="Leave events unweighted, though their files have weights.")
    ] = None,
) -> None:
    """Narrow and prune a trigger, and name the cheapest design that keeps what its float model keeps."""
    from blindmap.files import forcing
    from blindmap.networks.compression import Compression
    from blindmap.sweep.choice import Budget
    from blindmap.sweep.flow import run_sweep
    from blindmap.sweep.outcome import SweepOptions

    if more_data and not data:
        raise InputError(f"{more_data[0]} belongs to no option. Lists take commas, and files follow --data.")
    axes = (
        _numbers("--weight-bits", weight_bits, int),
        _numbers("--activation-bits", activation_bits, int),
        _numbers("--sparsity", sparsity, float),
    )
    options = SweepOptions(
        model=model,
        grid=list(itertools.starmap(Compression, itertools.product(*axes))),
        budget=Budget(max_drift, max_auc_loss, min_correlation, max_latency, max_lut),
        out=out or Path("build") / f"{Path(model).stem}_sweep",
        alpha=alpha,
        data=(*(data or ()), *(more_data or ())),
        reference=reference,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        is_unweighted=bool(weight),
    )
    with forcing(force):
        outcome = run_sweep(options)

    if json:
        print_json(outcome.to_json())
    else:
        print_blocks(outcome.point_table(), *outcome.held_out_tables(), "", *outcome.findings(), "")
        recipe = [f"Recipe: {options.out / 'chosen.py'}"] if outcome.choice else []
        print_blocks(*recipe, f"Report: {options.out / 'report.html'}")
    conclude(outcome.warnings, outcome.failures)


def register(app: typer.Typer) -> None:
    app.command(
        cls=grouped(
            "sweep vae_q8 --max-latency 8 --max-lut 10000",
            {
                "Grid": "weight-bits activation-bits sparsity seed",
                "Limits": "alpha max-drift max-auc-loss min-correlation max-latency max-lut",
                "Events": "data reference weight",
                "Workers": "workers scheduler",
            },
        )
    )(sweep)
