"""The options with which `retention`, `deploy` and `audit` are asked about rates, maps and the menu."""

from typing import Annotated, Any

import typer


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


AlphaOption = Annotated[
    list[float] | None,
    option("A", "A rate, as the share of background kept. Repeatable. [default: 0.01, 0.001]"),
]
RateOption = Annotated[
    list[str] | None, option("HZ", "A rate in hertz, such as 1kHz. It needs --input-rate. Repeatable.")
]
InputRateOption = Annotated[str | None, option("HZ", "The rate of background events, such as 40MHz.")]
WeightOption = Annotated[
    str | None,
    option(
        "COLUMN",
        "The column of event weights, or `none` to leave events unweighted. [default: weight or "
        "genWeight, if present]",
    ),
]
ByOption = Annotated[
    list[str] | None,
    option(
        "COLUMN[:BINS]",
        "Map efficiency and rate along a column: pt (8 equally filled bins), pt:20 or "
        "pt:200,400,800. Repeatable.",
    ),
]
SearchOption = Annotated[
    list[str] | None, option("COLUMN", "Search this column for blind spots. Repeatable.")
]
MenuOption = Annotated[
    list[str] | None,
    option("COLUMN", "A column that is true where an existing trigger keeps the event. Repeatable."),
]
