"""One selector's scores on one class of events, checked once and sorted once.

A *tally* of some events is an array whose first axis holds their number, their summed weight and their
summed squared weight. Tallies add and subtract like counts.
"""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from blindmap.errors import InputError
from blindmap.reals import as_reals

COUNT, WEIGHT, SQUARES = range(3)
# Sums of weights round, and a budget that is met exactly must still count as met.
ROUNDING = 1 + 1e-10


def as_numbers(values: ArrayLike, what: str) -> np.ndarray:
    """`as_scores`, always in float64."""
    return as_scores(values, what).astype(np.float64, copy=False)


def as_scores(values: ArrayLike, what: str) -> np.ndarray:
    """One float an event. NaN is refused, because dropping it would bias every rate."""
    if np.ma.is_masked(values):
        raise InputError(f"{what} has masked entries. Fill or remove those events.")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers, not {array.dtype}.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{what} must have one number an event, but the shape is {array.shape}.")
    array = as_reals(array, what)
    if array.size and np.isnan(array.min()):
        missing = np.flatnonzero(np.isnan(array))
        raise InputError(
            f"{what} is NaN for {missing.size:,} of {array.size:,} events, first at index {missing[0]}. "
            "Give those events a value, or remove them."
        )
    return array


def as_weights(weights: ArrayLike | None, events: int, what: str) -> np.ndarray | None:
    if weights is None:
        return None
    array = as_numbers(weights, what)
    if len(array) != events:
        raise InputError(f"{what} has {len(array):,} entries for {events:,} events.")
    unusable = np.flatnonzero(np.isinf(array))
    if unusable.size:
        raise InputError(f"{what} is {array[unusable[0]]:g} at index {unusable[0]}. Weights must be finite.")
    # Only their ratios count, and the squares of huge or tiny ones would overflow. A power of two is exact.
    exponent = int(np.frexp(np.abs(array).max(initial=0))[1])
    return array if abs(exponent) < 64 else np.ldexp(array, -exponent)


class ScoreSample:
    """The `rows` (a mask; all by default) of a checked score column. High scores are anomalous."""

    def __init__(
        self, column: np.ndarray, weights: np.ndarray | None = None, rows: np.ndarray | None = None
    ) -> None:
        self._column, self._rows = column, rows
        self.size = len(column) if rows is None else int(np.count_nonzero(rows))
        self.weights = weights if weights is None or rows is None else weights[rows]

    @classmethod
    def checked(cls, scores: ArrayLike, weights: ArrayLike | None, role: str, sign: int = 1) -> "ScoreSample":
        column = as_scores(scores, f"The {role} score")
        sample = cls(column if sign > 0 else -column, as_weights(weights, len(column), f"The {role} weight"))
        if sample.total[WEIGHT] <= 0:
            raise InputError(
                f"The {role} sample has no events, or none with any weight: their sum must be above 0."
            )
        return sample

    @cached_property
    def values(self) -> np.ndarray:
        """Scores in event order, which only paired statistics need."""
        return self._column if self._rows is None else self._column[self._rows]

    @cached_property
    def ascending(self) -> np.ndarray:
        scores = self._column.copy() if self._rows is None else self._column[self._rows]
        scores.sort()
        return scores

    @cached_property
    def ascending_weights(self) -> np.ndarray | None:
        return None if self.weights is None else self.weights[np.argsort(self.values)]

    @cached_property
    def _top_tallies(self) -> np.ndarray:
        # Summed from the top, so that a far tail keeps its precision.
        assert self.ascending_weights is not None
        weights = np.append(0.0, self.ascending_weights[::-1])
        return np.cumsum([weights != 0, weights, weights**2], axis=1)

    @cached_property
    def _most_above(self) -> np.ndarray:
        """Negative weights make the rate wander. A threshold stops where it first passes its budget."""
        return np.maximum.accumulate(self._top_tallies[WEIGHT])

    @cached_property
    def is_signed(self) -> bool:
        return self.weights is not None and bool((self.weights < 0).any())

    def _top(self, events: np.ndarray) -> np.ndarray:
        return np.array([events] * 3, dtype=float) if self.weights is None else self._top_tallies[:, events]

    @cached_property
    def total(self) -> np.ndarray:
        return self._top(np.array(self.size))

    def above(self, thresholds: ArrayLike) -> np.ndarray:
        """The tally of events strictly above each threshold."""
        return self._top(self.size - np.searchsorted(self.ascending, np.asarray(thresholds), side="right"))

    def at_or_above(self, thresholds: ArrayLike) -> np.ndarray:
        return self._top(self.size - np.searchsorted(self.ascending, np.asarray(thresholds), side="left"))

    def tally(self, cells: np.ndarray, count: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The tally of each of `count` cells, given the cell of each event in `rows`."""
        if self.weights is None:
            return np.array([np.bincount(cells, minlength=count)] * 3, dtype=float)
        weights = self.weights[rows]
        return np.array([np.bincount(cells, term, count) for term in (weights != 0, weights, weights**2)])

    def tally_of(self, rows: np.ndarray) -> np.ndarray:
        """The tally of the events that this mask marks."""
        if self.weights is None:
            return np.full(3, float(np.count_nonzero(rows)))
        weights = self.weights * rows
        return np.array([np.count_nonzero(weights != 0), weights.sum(), weights @ weights])

    def budget(self, alpha: float) -> float:
        """The most weight that may lie above the threshold."""
        if self.weights is None:
            # As the decimal that was written: in binary, 0.29 * 100 falls short of 29.
            return math.floor(Fraction(str(alpha)) * self.size)
        return alpha * float(self.total[WEIGHT]) * ROUNDING

    def cut(self, budget: float) -> float:
        """The smallest score with at most `budget` of weight strictly above it."""
        if self.weights is None:
            events = math.floor(budget)
        else:
            events = int(np.searchsorted(self._most_above, budget, side="right")) - 1
        return self.ascending[np.clip(self.size - 1 - events, 0, self.size - 1)].item()
