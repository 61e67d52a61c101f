"""What each channel counts on good data, and how noisily, as a function of the detector's overall level."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.format1.comparison import Comparer, WindowComparison
from blindmap.dqm.monitor.groups import Groups
from blindmap.dqm.monitor.robust import median

SCREEN_Z = 5
_MIN_LEVEL_SPREAD = 0.01
_NO_BEAM_LEVEL, _NO_BEAM_SHARE = 0.05, 0.1


@dataclass(frozen=True)
class Expectation:
    """(..., live channels) counts and what the baseline makes of them."""

    seen: np.ndarray
    expected: np.ndarray
    variance: np.ndarray
    """Of `seen`."""
    terms: np.ndarray
    """(..., 3): the functions of the level in which trends are linear."""
    in_range: np.ndarray
    """(..., 1): whether the level is among those that were learned."""

    def each(self, change: Callable[[np.ndarray], np.ndarray]) -> "Expectation":
        return Expectation(*map(change, vars(self).values()))


@dataclass(frozen=True, eq=False)
class Baseline:
    """log expected = log mean_counts + level + terms(level) . trend. Only `live` spans all channels."""

    detector: Detector
    live: np.ndarray
    mean_counts: np.ndarray
    level_range: np.ndarray
    mixing: np.ndarray
    """Turns the powers of the level into terms that are orthogonal on the data learned from."""
    trend: np.ndarray
    trend_variance: np.ndarray
    noise: np.ndarray
    """Relative variance at the mean count."""
    noise_power: np.ndarray
    """Relative variance falls as this power of the count: 1 for counting noise, 2 for a fixed noise."""
    box_noise: np.ndarray
    """Relative variance of each box as a whole, whose channels may well move together."""

    @cached_property
    def compare(self) -> Comparer:
        return Comparer(self.detector, self.live)

    def expectation(self, counts: np.ndarray) -> Expectation:
        seen = counts.compress(self.live, axis=-1).astype(np.float32)
        level = _level(seen, self.mean_counts)
        terms = _powers(level, self.level_range) @ self.mixing
        growth = level + terms @ self.trend
        expected = self.mean_counts * np.exp(growth)
        variance = self.noise * expected**2 * np.exp(-self.noise_power * growth)
        return Expectation(seen, expected, variance, terms, _in_range(level, self.level_range))

    def compared(self, expectation: Expectation) -> WindowComparison:
        """Of (windows, T, live channels). The baseline's own error does not average out over a window."""
        expected = expectation.expected.sum(axis=1)
        noise = expectation.variance.sum(axis=1) / expected**2
        weights = expectation.expected.sum(axis=2, keepdims=True)
        model_error = (
            (weights * expectation.terms).sum(axis=1) / weights.sum(axis=1)
        ) ** 2 @ self.trend_variance
        box_noise = self.box_noise / expectation.seen.shape[1]
        return self.compare(expectation.seen.sum(axis=1), expected, noise, model_error, box_noise)

    @property
    def boxes(self) -> Groups:
        return self.compare.boxes

    def factors(self, counts: np.ndarray) -> np.ndarray:
        """(windows, T, channels) counts -> (windows, live channels), seen over expected."""
        return self.compared(self.expectation(counts)).factor

    def faulty(self, expectation: Expectation) -> np.ndarray:
        """Where a fault is gross enough to show in one lumisection, shaped like the expectation."""
        found = self.compared(expectation.each(lambda part: part.reshape(-1, 1, part.shape[-1])))
        in_box = self.compare.boxes.to_channels(np.abs(found.box_z) > SCREEN_Z)
        return ((np.abs(found.z) > SCREEN_Z) | in_box).reshape(expectation.seen.shape)

    def screened(self, expectation: Expectation) -> np.ndarray:
        """(..., channels) counts, with gross faults at their expected values and known-dead channels at 0."""
        counts = np.zeros((*expectation.seen.shape[:-1], self.detector.size), np.float32)
        counts[..., self.live] = np.where(self.faulty(expectation), expectation.expected, expectation.seen)
        return counts


def has_beam(counts: np.ndarray, mean_counts: np.ndarray) -> np.ndarray:
    """(lumisections, channels) -> (lumisections,). A detector that is switched off looks the same."""
    counting = (counts > _NO_BEAM_LEVEL * mean_counts).sum(axis=1, where=mean_counts > 0)
    return counting > _NO_BEAM_SHARE * (mean_counts > 0).sum()


def _level(seen: np.ndarray, mean_counts: np.ndarray) -> np.ndarray:
    """The logarithm of the overall rate, from the channels that count."""
    level = median(np.where(seen > 0, seen / mean_counts, np.nan))
    return np.log(np.where(level > 0, level, 1))


def _in_range(level: np.ndarray, level_range: np.ndarray) -> np.ndarray:
    """With a margin, or a steady detector would be out of range at each new extreme of its noise."""
    return np.abs(level - level.clip(*level_range)) <= _MIN_LEVEL_SPREAD


def _powers(level: np.ndarray, level_range: np.ndarray) -> np.ndarray:
    """1, x and x squared. The last carries on as its tangent beyond the levels that were learned."""
    held = level.clip(*level_range)
    return np.concatenate([np.ones_like(level), level, held * (2 * level - held)], axis=-1)
