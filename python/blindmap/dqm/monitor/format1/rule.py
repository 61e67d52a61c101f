"""Any member's Z, for any channel or box, above one threshold from a random split of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.format1.baseline import Baseline, Expectation
from blindmap.dqm.monitor.format1.comparison import WindowComparison
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE, normal_threshold
from blindmap.dqm.monitor.verdict import Verdict, worst_first

_MAX_CHANGE = 0.5


@dataclass(frozen=True, eq=False)
class Thresholds:
    lengths: np.ndarray
    """The window lengths that were calibrated. Others are interpolated."""
    tails: np.ndarray
    """(lengths, 2): the intercept and slope of held-out Z against normal quantiles."""

    def at(self, length: int, rate: float, channels: int) -> float:
        normal = normal_threshold(rate, channels)
        fitted = np.interp(length, self.lengths, self.tails @ [1, normal])
        # A tail lighter than normal is the luck of one sample.
        return max(normal, float(fitted))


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

    def applied(self, predicted: np.ndarray, expectation: Expectation) -> Expectation:
        departure = _relative(predicted, expectation) - expectation.terms @ self.trend
        change = self.slope * departure.clip(-self.limit, self.limit) + expectation.terms @ self.offset
        # Only the baseline knows its own error beyond the levels learned, so there it judges alone.
        expected = expectation.expected * (1 + expectation.in_range * change.clip(-_MAX_CHANGE, _MAX_CHANGE))
        variance = expectation.variance * np.where(expectation.in_range, self.variance_ratio, 1)
        return replace(expectation, expected=expected, variance=variance)


@dataclass(frozen=True, eq=False)
class Format1Rule:
    baseline: Baseline
    members: Sequence[Member]
    corrections: Sequence[Correction]
    thresholds: Thresholds
    rate: float = FALSE_ALARM_RATE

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
