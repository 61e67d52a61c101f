"""The options of every command that converts a model."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from blindmap.errors import InputError


class RtlStyle(StrEnum):
    unrolled = "unrolled"
    folded = "folded"


ScoreOption = Annotated[
    str | None,
    typer.Option(help="output:N (counted from 0), squares (their sum) or error (of reconstruction)."),
]
PrecisionOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]TYPE",
        help=(
            "An ap_fixed type for all unquantized values, or for `input` or a layer. Repeatable. Default: "
            "derived from the events."
        ),
    ),
]
ErrorBudgetOption = Annotated[
    float | None,
    typer.Option(
        help=(
            "The rounding error that a derived precision may cause, as a share of each output's spread. "
            "Default: 0.003."
        )
    ),
]
ApproximateOption = Annotated[
    bool, typer.Option("--approximate", help="Round quantizer scales that are not powers of two.")
]
ThreadsOption = Annotated[int, typer.Option(min=1, max=256, help="Cores to use.")]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        metavar="TOML",
        help="A TOML file with its inputs, scaling, score and thresholds, in place of a blindmap.toml.",
    ),
]
RUNS_CODE = "A folder is compiled, so its code runs."


def data_files(data: list[Path] | None, more: list[Path] | None) -> list[Path]:
    """In `--data A B`, B arrives as an argument."""
    if more and not data:
        raise InputError(f"Put --data before {more[0]}, or give one model only.")
    return [*(data or ()), *(more or ())]
