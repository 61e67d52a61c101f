"""The default rule: any member's Z, for any channel or box, above one threshold set on held-out good data.

A member's expectation is the baseline's, moved by how far the network departs from its own mean
prediction. With no members the rule runs on the baseline alone, which is the no-network control.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.baseline import Baseline, Expectation
from blindmap.dqm.monitor.comparison import WindowComparison
from blindmap.dqm.monitor.robust import shrink
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE, Thresholds, fit_tail
from blindmap.dqm.monitor.verdict import Verdict, worst_first
from blindmap.dqm.zscores import windows

CALIBRATED_LENGTHS = (1, 2, 5, 10, 20, 50)
_MAX_DEPARTURE_SPREADS = 4
_MAX_CHANGE = 0.5
_TINY = 1e-14


@dataclass(frozen=True, eq=False)
class Correction:
    """What one member adds to the baseline, measured on held-out data."""

    trend: np.ndarray
    limit: np.ndarray
    """A member is not believed beyond the departures that it showed on good data."""
    slope: np.ndarray
    """The regression slope of the counts on the departure: 0 for a network that knows nothing more."""
    offset: np.ndarray
    """The trend that is left in the counts after that."""
    variance_ratio: np.ndarray
    """Each channel's variance with the member, over that without."""

    @classmethod
    def fit(cls, predicted: np.ndarray, expectation: Expectation) -> "Correction":
        solve = np.linalg.pinv(expectation.terms)
        departure = _relative(predicted, expectation)
        trend = solve @ departure
        departure -= expectation.terms @ trend
        error = _relative(expectation.seen, expectation)
        weighted = departure * expectation.expected**2 / expectation.variance
        slope = np.clip((weighted * error).sum() / ((weighted * departure).sum() + _TINY), 0, 1)
        rest = error - slope * departure
        left, before = (
            ((part - expectation.terms @ (solve @ part)) ** 2).mean(axis=0) + _TINY for part in (rest, error)
        )
        offset, _ = shrink(solve @ rest, (solve**2).sum(axis=1, keepdims=True) * left + _TINY)
        limit = _MAX_DEPARTURE_SPREADS * departure.std(axis=0)
        return cls(trend, limit, np.array(slope, np.float32), offset, left / before)

    def applied(self, predicted: np.ndarray, expectation: Expectation) -> Expectation:
        departure = _relative(predicted, expectation) - expectation.terms @ self.trend
        change = self.slope * departure.clip(-self.limit, self.limit) + expectation.terms @ self.offset
        # Only the baseline knows its own error beyond the levels learned, so there it judges alone.
        expected = expectation.expected * (1 + expectation.in_range * change.clip(-_MAX_CHANGE, _MAX_CHANGE))
        variance = expectation.variance * np.where(expectation.in_range, self.variance_ratio, 1)
        return replace(expectation, expected=expected, variance=variance)


@dataclass(frozen=True, eq=False)
class CalibratedRule:
    baseline: Baseline
    members: Sequence[Member]
    corrections: Sequence[Correction]
    thresholds: Thresholds
    rate: float = FALSE_ALARM_RATE

    @classmethod
    def fit(
        cls,
        baseline: Baseline,
        members: Sequence[Member],
        held_out: np.ndarray,
        lengths: Sequence[int] = CALIBRATED_LENGTHS,
    ) -> "CalibratedRule":
        """`held_out` is (lumisections, channels) good counts that neither the baseline nor a member saw."""
        expectation = baseline.expectation(held_out)
        screened = baseline.screened(expectation)
        # A fault in the good run must not set the slope; it still reaches the tails below.
        clean = replace(expectation, seen=screened.compress(baseline.live, axis=-1))
        corrections, views = [], []
        for member in members:
            predicted = member.expected_counts(screened).compress(baseline.live, axis=-1)
            corrections.append(Correction.fit(predicted, clean))
            views.append(corrections[-1].applied(predicted, expectation))

        def tail(length: int) -> tuple[float, float]:
            cut = (view.each(partial(windows, length=length)) for view in views or [expectation])
            return fit_tail(reduce(np.maximum, (np.abs(baseline.compared(view).z) for view in cut)))

        lengths = [length for length in lengths if length <= len(held_out)]
        return cls(
            baseline, members, corrections, Thresholds(np.array(lengths), np.array([*map(tail, lengths)]))
        )

    def threshold(self, length: int) -> float:
        return self.thresholds.at(length, self.rate, int(self.baseline.live.sum()))

    def judge(self, counts: np.ndarray) -> list[Verdict]:
        """One verdict for each of (windows, T, channels) counts."""
        length, baseline = counts.shape[1], self.baseline
        found = self._comparisons(counts)
        scores, factors = _strongest([each.z for each in found], [each.factor for each in found])
        box_z, box_factor = _strongest([each.box_z for each in found], [each.box_factor for each in found])
        misfits = np.min([each.misfit for each in found], axis=0) / np.sqrt(length)
        threshold, numbers = self.threshold(length), np.flatnonzero(baseline.live)
        verdicts = []
        for row, (z, factor, misfit) in enumerate(zip(scores, factors, misfits.tolist(), strict=True)):
            faulty, score = worst_first(z, z > threshold), float(max(z.max(), box_z[row].max(initial=0)))
            boxes = baseline.compare.boxes.faults(box_z[row], box_factor[row], threshold)
            verdicts.append(
                Verdict(score, threshold, numbers[faulty], z[faulty], factor[faulty], boxes, misfit)
            )
        return verdicts

    def _comparisons(self, counts: np.ndarray) -> list[WindowComparison]:
        baseline = self.baseline
        expectation = baseline.expectation(counts)
        if not self.members:
            return [baseline.compared(expectation)]
        screened = baseline.screened(expectation)
        predictions = (
            member.expected_counts(screened).compress(baseline.live, axis=-1) for member in self.members
        )
        return [
            baseline.compared(correction.applied(predicted, expectation))
            for predicted, correction in zip(predictions, self.corrections, strict=True)
        ]


def _relative(counts: np.ndarray, expectation: Expectation) -> np.ndarray:
    """counts / expected, less what all channels of the lumisection share."""
    ratio = counts / expectation.expected
    return ratio - ratio.mean(axis=-1, keepdims=True)


def _strongest(z: list[np.ndarray], factors: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The OR of the members: the largest |Z|, and the factor that goes with it."""
    sizes = np.abs(z)
    return sizes.max(axis=0), np.take_along_axis(np.array(factors), sizes.argmax(axis=0)[None], 0)[0]
