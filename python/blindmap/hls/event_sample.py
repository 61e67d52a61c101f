"""The events on which a precision is derived, and how far outputs are from the model's on them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blindmap.errors import InputError

SAMPLED_EVENTS = 1024
# The highest-scoring events are looked for among so many.
POOL_EVENTS, POOL_VALUES = 1 << 18, 1 << 23
TAIL_EVENTS, TAIL_OUTPUTS = 32, 16
# The budget holds for the first share of outputs, and FAR_OUT times it for the second: a later quantizer
# turns a few tiny errors into a whole step.
BUDGETED_SHARE, RARE_SHARE, FAR_OUT = 0.95, 0.995, 10
# A threshold parts the tail's own scores. This many of their spreads stand for the spread of all, so that
# the default budget is a tenth of one. A score that saturates asks for at most FINEST_TAIL of that of all.
TAIL_SPREADS, FINEST_TAIL = 32, 2.0**-6


@dataclass(frozen=True, eq=False)
class EventSample:
    """Each is (events, inputs) of float32."""

    typical: np.ndarray
    """Some from all over, and those in which an input is most extreme."""
    pool: np.ndarray
    """Many more from all over."""

    @classmethod
    def of(cls, count: int, size: int, blocks: Iterable[np.ndarray]) -> "EventSample":
        """`blocks` are (events, `size`), and hold `count` events in all. They may be cut anywhere."""
        strides = [-(-count // most) for most in (SAMPLED_EVENTS, min(POOL_EVENTS, POOL_VALUES // size or 1))]
        some, pool, seen = list[np.ndarray](), list[np.ndarray](), 0
        peaks, extremes = np.full(size, -1, np.float32), dict[int, tuple[int, np.ndarray]]()
        for block in blocks:
            with np.errstate(over="ignore"):
                rows = np.asarray(block, np.float32)
            for kept, stride in zip((some, pool), strides, strict=True):
                kept.append(_finite(rows[-seen % stride :: stride]).copy())
            sizes = np.abs(rows)
            if not np.isfinite(most := sizes.max(axis=0, initial=-1)).all():
                sizes[~np.isfinite(sizes).all(axis=1)] = -1
                most = sizes.max(axis=0)
            for column in np.flatnonzero(most > peaks).tolist():
                row = int(sizes[:, column].argmax())
                extremes[column] = seen + row, rows[row].copy()
            peaks, seen = np.maximum(peaks, most), seen + len(rows)
            loudest = np.argsort(-peaks, kind="stable")[: SAMPLED_EVENTS // 4].tolist()
            extremes = {column: extremes[column] for column in loudest if column in extremes}
        if not extremes:
            raise InputError("Every event holds a NaN or an infinity.")
        return cls(np.vstack([*some, *dict(extremes.values()).values()]), np.vstack(pool))


class Errors(NamedTuple):
    """The least budgets that outputs keep to."""

    typical: float
    tail: float


class Yardstick:
    """A model's own outputs on typical events, and on those that it scores highest.

    Its score may be chosen later, so each output has a tail, as do their squares and their errors.
    """

    def __init__(self, typical: np.ndarray, pool: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]):
        pool = pool if len(pool) > len(typical) else typical
        outputs = np.asarray(predict(pool), np.float64)
        scores = np.nan_to_num(_scores(pool, outputs), nan=np.inf)
        highest = np.argsort(-scores, axis=0, kind="stable")[:TAIL_EVENTS]
        chosen, places = np.unique(highest, return_inverse=True)
        self.events = np.vstack([typical, pool[chosen]]).astype(np.float64)
        self.expected = np.vstack([outputs if pool is typical else predict(typical), outputs[chosen]])
        if not np.isfinite(self.expected).all():
            raise InputError(
                "The model gives NaN or infinity on these events, so no precision can follow it."
            )
        self._typical, self._tails = len(typical), len(typical) + places.reshape(highest.shape)

    def errors(self, got: np.ndarray) -> Errors:
        """`got` are outputs for `events`."""
        ours, theirs = (_scores(self.events, each) for each in (got, self.expected))
        usual = theirs[: self._typical]
        ours, theirs = (np.take_along_axis(each, self._tails, axis=0) for each in (ours, theirs))
        spread = _spreads(usual, self.expected.shape[1])
        # Far out, rounded weights leave an error that grows with the score. Equal scores need no parting.
        scale = np.maximum(spread, np.abs(theirs - np.median(usual, axis=0)))
        own = np.where(np.ptp(theirs, axis=0) > 0, TAIL_SPREADS * theirs.std(axis=0), np.inf)
        scale = np.minimum(scale, np.maximum(own, FINEST_TAIL * scale))
        return Errors(
            output_error(got[: self._typical], self.expected[: self._typical]),
            _least_budget(np.abs(ours - theirs) / scale),
        )


def output_error(got: np.ndarray, expected: np.ndarray) -> float:
    """The least budget that every output keeps to, in its own standard deviations."""
    return _least_budget(np.abs(got - expected) / _output_spreads(expected))


def _least_budget(errors: np.ndarray) -> float:
    usual, rare = np.quantile(errors, [BUDGETED_SHARE, RARE_SHARE], axis=0, method="lower")
    return float(max(usual.max(), rare.max() / FAR_OUT))


def _output_spreads(expected: np.ndarray) -> np.ndarray:
    floor = max(0.05 * expected.std(), np.abs(expected).max() * 2.0**-14, np.finfo(float).tiny)
    spreads = np.maximum(expected.std(axis=0), floor)
    # Outputs that vary only by float32's rounding have no spread to resolve, so their size serves.
    if np.ptp(expected, axis=0).max() <= np.abs(expected).max() * 2.0**-20:
        return np.maximum(spreads, np.abs(expected).max())
    return spreads


def _spreads(scores: np.ndarray, outputs: int) -> np.ndarray:
    """Of `_scores`. Outputs are measured together, and each sum on its own."""
    first = min(outputs, TAIL_OUTPUTS)
    parts = np.split(scores, range(first, scores.shape[1]), axis=1)
    return np.concatenate([_output_spreads(part) for part in parts])


def _scores(events: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """(events, scores). Sums of squares are given as their roots, which are in the outputs' units."""
    scores = [outputs[:, :TAIL_OUTPUTS]]
    if outputs.shape[1] > 1:
        scores.append(np.linalg.norm(outputs, axis=1, keepdims=True))
    if outputs.shape[1] == events.shape[1] > 1:
        scores.append(np.linalg.norm(outputs - events, axis=1, keepdims=True))
    return np.hstack(scores)


def _finite(rows: np.ndarray) -> np.ndarray:
    return rows if np.isfinite(rows).all() else rows[np.isfinite(rows).all(axis=1)]
