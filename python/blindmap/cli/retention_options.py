"""From the options of `blindmap retention` to the columns and operating points that they mean."""

from collections.abc import Collection, Sequence

from blindmap.errors import InputError
from blindmap.labels import folded, listing
from blindmap.metrics import Labels
from blindmap.metrics.analysis import MAX_SELECTORS
from blindmap.metrics.binning import DEFAULT_BINS, parse_binning
from blindmap.progress import log
from blindmap.scores.table import ScoreTable, is_identifier

# Columns that are never scores, and the option that would put each to use.
OPTION_FOR = {"weight": "--weight", "weights": "--weight", "genweight": "--weight", "seed": "--seed-column"}


def default_selectors(table: ScoreTable, in_use: Collection[str | None], gated: bool = False) -> list[str]:
    """Every numeric column that has no other job. What is passed over is said, and for a gate refused."""
    free = [name for name in table.names if name not in in_use and not is_identifier(name)]
    unread = [
        name
        for name in (*free, *table.unreadable)
        if name not in table.numeric and folded(name) not in OPTION_FOR
    ]
    if gated and unread:
        raise InputError(
            f"The gate would leave {listing(unread)} unread, as not one number an event. Mend that, or name "
            "the stages to check with --score."
        )
    for name in table.unreadable:
        log.info("The column %r does not have one value an event, so it is not a selector.", name)
    for name in free:
        if folded(name) in OPTION_FOR:
            log.warning("The column %r is not used. To use it, give %s.", name, OPTION_FOR[folded(name)])
        elif name not in table.numeric:
            log.info("The column %r is not numeric, so it is not a selector.", name)
    selectors = [name for name in free if name in table.numeric and folded(name) not in OPTION_FOR]
    if not 1 <= len(selectors) <= MAX_SELECTORS:
        raise InputError(
            f"{table.path} has {len(selectors):,} columns that could be scores; 1 to {MAX_SELECTORS} can be "
            f"compared. Pick them with --score from: {listing(table.names)}."
        )
    return selectors


def binnings(table: ScoreTable, options: Sequence[str]) -> dict[str, int | list[float]]:
    """COLUMN, COLUMN:BINS or COLUMN:EDGE,EDGE,..."""
    parsed = ((each, DEFAULT_BINS) if table.optional(each) else parse_binning(each) for each in options)
    return {table.find(name): edges for name, edges in parsed}


def reversals(
    table: ScoreTable, options: Sequence[str], partners: Sequence[str]
) -> dict[tuple[str, str], str]:
    """SELECTOR=COLUMN@CLASS, where the class may be left out if there is only one partner."""
    found = {}
    for option in options:
        selector, _, trained = option.partition("=")
        column, _, partner = trained.partition("@")
        if not column or not (partner or len(partners) == 1):
            raise InputError(
                f"--reverse {option} is not like SELECTOR=COLUMN@CLASS, as in ae_qcd=ae_top@top."
            )
        found[table.find(selector), partner or partners[0]] = table.find(column)
    return found


def other_classes(classes: Labels, reference: str) -> list[str]:
    return [name for name in classes.names if folded(name) != folded(reference)]
