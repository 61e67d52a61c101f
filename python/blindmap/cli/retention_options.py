"""From the options of `blindmap retention` to the columns and operating points that they mean."""

from collections.abc import Collection, Sequence

import numpy as np

from blindmap.errors import InputError
from blindmap.labels import folded, listing
from blindmap.metrics import Labels
from blindmap.metrics.analysis import MAX_SELECTORS
from blindmap.metrics.binning import DEFAULT_BINS, parse_binning
from blindmap.progress import log
from blindmap.scores.names import NO_COLUMN, is_identifier, is_seed, is_truth, is_weight
from blindmap.scores.table import ScoreTable


def seed_column(table: ScoreTable, given: str | None, in_use: Collection[str]) -> str | None:
    """The column of training seeds. One that holds several and was not named is refused."""
    if given is not None:
        return None if folded(given) == NO_COLUMN else given
    for name in table.names:
        if is_seed(name) and name not in in_use and (count := len(table.labels(name).names)) > 1:
            raise InputError(
                f"{table.path} has {count:,} values in {name!r}. If they are trainings, give --seed-column "
                f"{name} to average over them. To pool all the rows, give --seed-column {NO_COLUMN}."
            )
    return None


def default_selectors(
    table: ScoreTable, classes: Labels, in_use: Collection[str], gated: bool = False
) -> dict[str, np.ndarray]:
    """Every numeric column that has no other job. What is passed over is said, and for a gate refused."""
    free = [
        name for name in (*table.names, *table.unreadable) if name not in in_use and not is_identifier(name)
    ]
    described = [name for name in free if is_weight(name) or is_seed(name) or is_truth(name)]
    if described:
        log.info("Not selectors, by their names: %s. --score can name them.", listing(described))
    free = [name for name in free if name not in described]
    numeric = [name for name in free if name in table.numeric]
    scores = {name: table.numbers(name) for name in numeric} if len(numeric) <= MAX_SELECTORS else {}
    passed_over = {name: "not one number an event" for name in free if name not in numeric}
    passed_over |= {name: "a code for the class" for name in scores if _codes_class(scores[name], classes)}
    for name, reason in passed_over.items():
        if gated:
            raise InputError(
                f"The gate would leave {name!r} unread, as {reason}. Fix that, or name the stages to check "
                "with --score."
            )
        log.info("The column %r is %s, so it is not a selector.", name, reason)
    selectors = [name for name in numeric if name not in passed_over]
    if not 1 <= len(selectors) <= MAX_SELECTORS:
        raise InputError(
            f"{table.path} has {len(selectors):,} columns that could be scores; 1 to {MAX_SELECTORS} can be "
            f"compared. Pick them with --score from: {listing(table.names)}."
        )
    return {name: scores[name] for name in selectors}


def _codes_class(values: np.ndarray, classes: Labels) -> bool:
    """Whether the class alone decides the value. A column of one value is a dead selector, and is judged."""
    if len(values) != len(classes):
        return False
    of_class = np.empty(len(classes.names))
    of_class[classes.codes] = values
    return len(set(of_class)) > 1 and np.array_equal(of_class[classes.codes], values)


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
