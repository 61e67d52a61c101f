"""The options with which `retention`, `deploy` and `audit` are asked about rates, maps and the menu."""

from typing import Annotated, Any

import typer


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


AlphaOption = Annotated[
    list[float] | None, option("A", "Share of the reference kept; repeatable. [default: 0.01, 0.001]")
]
RateOption = Annotated[list[str] | None, option("HZ", "An operating point such as 1kHz; repeatable.")]
InputRateOption = Annotated[str | None, option("HZ", "The rate of reference events, such as 40MHz.")]
WeightOption = Annotated[
    str | None, option("COLUMN", "Holds event weights, or none. [default: weight or genWeight, if present]")
]
ByOption = Annotated[
    list[str] | None,
    option("COLUMN[:BINS]", "Map efficiency and rate: pt, pt:10 or pt:200,400,800; repeatable."),
]
SearchOption = Annotated[list[str] | None, option("COLUMN", "Search it for blind spots; repeatable.")]
MenuOption = Annotated[
    list[str] | None, option("COLUMN", "True where an existing trigger keeps the event; repeatable.")
]
