"""Columns of names, such as classes, in which letter case and stray spaces do not count."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from blindmap.errors import InputError

MAX_LISTED = 30


def spelling(value: object) -> str:
    """A label as text. The class 1 is the same whether stored as 1, 1.0 or b"1"."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split())


def folded(name: object) -> str:
    return spelling(name).casefold()


def listing(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - MAX_LISTED:,} more" if len(quoted) > MAX_LISTED else ""
    return ", ".join(quoted[:MAX_LISTED]) + more


def find(wanted: object, known: Iterable[str], what: str) -> str:
    """The known name that `wanted` means. An unknown one is refused with the list."""
    names = list(known)
    if wanted in names:
        return str(wanted)
    matches = [name for name in names if folded(name) == folded(wanted)]
    if len(matches) == 1:
        return matches[0]
    close = matches or difflib.get_close_matches(spelling(wanted), names, n=1)
    hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    raise InputError(f"There is no {what} {spelling(wanted)!r}. There are: {listing(names)}.{hint}")


@dataclass(frozen=True)
class Labels:
    """Each event's label, as an index into `names`: one byte an event where strings would take dozens."""

    codes: np.ndarray
    """(events,) places in `names`."""
    names: tuple[str, ...]
    merged: tuple[str, ...] = ()
    """Other spellings that were taken to mean one of the names."""

    @classmethod
    def of(cls, values: "ArrayLike | Labels") -> "Labels":
        """From (events,) names or numbers."""
        if isinstance(values, Labels):
            return values
        array = np.asarray(values)
        if array.ndim != 1:
            raise InputError(f"Labels must be one an event, but their shape is {array.shape}.")
        if array.dtype == object:
            array = np.array(["" if value is None else spelling(value) for value in array], dtype=str)
        distinct, codes = np.unique(array, return_inverse=True)
        return cls.from_codes(codes, distinct.tolist())

    @classmethod
    def from_codes(cls, codes: np.ndarray, values: Sequence[object]) -> "Labels":
        """Merge the values that differ only in case or spaces, under the first spelling. NaN is no name."""
        spellings = ["" if value != value else spelling(value) for value in values]
        names: dict[str, str] = {}
        for each in spellings:
            names.setdefault(each.casefold(), each)
        position = {key: index for index, key in enumerate(sorted(names))}
        recode = np.array([position[each.casefold()] for each in spellings], np.min_scalar_type(len(names)))
        merged = sorted(set(spellings) - set(names.values()))
        return cls(recode[codes], tuple(names[key] for key in position), tuple(merged))

    def __len__(self) -> int:
        return len(self.codes)

    def rows(self, name: str) -> np.ndarray:
        """(events,) of bool: those with this label."""
        return self.codes == self.names.index(name)
