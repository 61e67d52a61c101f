"""What a column's name says it holds. Letter case, spaces and punctuation do not count."""

import re
from collections.abc import Iterable

from blindmap.errors import InputError
from blindmap.labels import folded, listing

NO_COLUMN = "none"
"""Given in place of a column's name, it says to use none."""

_NUMBER = "(id|index|idx|number|num|nr|no|code)"
# Numbers that name an event, and what pandas and R call a nameless index.
_IDENTIFIER = (
    rf"(event|evt|ev|run|lumi|luminosity|ls|entry|row|jet)(block|section)?{_NUMBER}?"
    r"|id|index|idx|i|unnamed\d*|(index)?level\d+"
)
_TRUTH = (
    rf"(true|truth|mc|gen|class)?(labels?|truth|class|category|process|sample|dataset|y){_NUMBER}?"
    r"|y(true|test|val)|groundtruth|targets?|is(signal|sig|background|bkg|bg|anomaly|data|mc)(new)?"
)
_SEED = rf"(random|rng|train|training|model|init|run)?seeds?{_NUMBER}?|randomstate"
_WHOLE_WEIGHT = r"(event|evt|ev|gen|generator|mc|total|final)?(weights?|wgt)"
_ANY_WEIGHT = (
    r".*((?<!light)weight(?!ed)|wgt|wght).*|(event|evt|ev|gen|mc|pu)?(w|wts?)|w(event|evt|gen|mc|pu)"
)


def _matches(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, re.sub(r"[\W_]", "", name.casefold())) is not None


def is_identifier(name: str) -> bool:
    """As `event`, `run` and `Unnamed: 0` are."""
    return _matches(_IDENTIFIER, name)


def is_truth(name: str) -> bool:
    """As `label`, `y` and `is_signal` are."""
    return _matches(_TRUTH, name)


def is_seed(name: str) -> bool:
    """As `seed` and `training_seed` are."""
    return _matches(_SEED, name)


def is_weight(name: str) -> bool:
    """As `weight`, `genWeight`, `puWeight` and `w` are."""
    return _matches(_ANY_WEIGHT, name)


def weight_column(names: Iterable[str], given: str | None, where: object) -> str | None:
    """The column that weights the events of the file `where`, from its `names` and the `--weight` given.

    With none given, a lone `weight`, `genWeight` or the like is taken. Several are refused, as is one such as
    `puWeight` or `w`, which may be only a factor of the weight or something else.
    """
    if given is not None:
        return None if folded(given) == NO_COLUMN else given
    found = [name for name in names if is_weight(name)]
    if len(found) == 1 and _matches(_WHOLE_WEIGHT, found[0]):
        return found[0]
    if found:
        raise InputError(
            f"{where} has {listing(found)}, which may weight its events. Name the column that holds the "
            f"whole weight with --weight, or give --weight {NO_COLUMN} to leave the events unweighted."
        )
    return None
