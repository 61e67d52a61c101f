"""What each channel counts on good data, and how noisily, as a function of the detector's overall level.

It needs no network. It is the control against which the networks are measured, and it shields them from
gross faults, which would otherwise spoil their scaling and spread over a whole patch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.comparison import Comparer, WindowComparison
from blindmap.dqm.monitor.robust import median, shrink, width
from blindmap.errors import InputError

LIVE_SHARE = 0.05
"""A channel that counts in no more than this share of good lumisections is known to be dead."""
MIN_LIVE_CHANNELS = 8
SCREEN_Z = 5
_MIN_VARIANCE = 1e-10
_MIN_LEVEL_SPREAD = 0.01
_FIT_STEPS = 3
_NOISY = np.log(3**2)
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

    @classmethod
    def fit(cls, counts: np.ndarray, detector: Detector) -> "Baseline":
        live = (counts > 0).mean(axis=0) > LIVE_SHARE
        if live.sum() < MIN_LIVE_CHANNELS:
            raise InputError(
                f"Only {live.sum()} channels count anything; the monitor needs {MIN_LIVE_CHANNELS}."
            )
        seen = counts[:, live].astype(np.float32)
        mean_counts = seen.mean(axis=0, dtype=np.float64).astype(np.float32)
        level = _level(seen, mean_counts)
        level_range = np.array([level.min(), level.max()])
        powers, weights = _powers(level, level_range), np.exp(level)
        mixing = _orthogonalise(powers, weights)
        terms = powers @ mixing
        information = np.maximum((weights * terms**2).sum(axis=0), _MIN_VARIANCE)[:, None]
        trend = np.zeros((3, len(mean_counts)), np.float32)
        for _ in range(_FIT_STEPS):
            error = seen / (mean_counts * np.exp(level + terms @ trend)) - 1
            step = (weights * terms).T @ error / information
            scatter = (weights * (error - terms @ step) ** 2).mean(axis=0) + _MIN_VARIANCE
            trend_variance = scatter / information
            trend[0] += np.log1p(step[0])
            for term in np.flatnonzero(mixing.any(axis=0))[1:]:
                trend[term], trend_variance[term] = shrink(trend[term] + step[term], trend_variance[term])
        growth = np.exp(level + terms @ trend)
        error = seen / (mean_counts * growth) - 1
        squares = error**2
        box_noise = width(Comparer(detector, live).boxes.medians(error).T)[:, 0] ** 2
        power = _noise_power(squares / scatter, level[:, 0])
        freedom = len(seen) - 3
        noise = _shrunk_variance((squares * growth**power).sum(axis=0) / freedom, mean_counts, freedom)
        return cls(
            detector, live, mean_counts, level_range, mixing, trend, trend_variance, noise, power, box_noise
        )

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

    def noisy(self) -> np.ndarray:
        """(channels,), true where a channel was several times noisier than others that count as much."""
        excess = np.log(self.noise) - _noise_line(np.log(self.noise), self.mean_counts)
        found = np.zeros_like(self.live)
        found[self.live] = excess > np.median(excess) + max(_NOISY, SCREEN_Z * width(excess).item())
        return found


def has_beam(counts: np.ndarray, mean_counts: np.ndarray) -> np.ndarray:
    """(lumisections, channels) -> (lumisections,), false where nearly every channel is nearly silent."""
    return (counts > _NO_BEAM_LEVEL * mean_counts).sum(axis=1, where=mean_counts > 0) > _NO_BEAM_SHARE * (
        mean_counts > 0
    ).sum()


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


def _orthogonalise(powers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if powers[:, 1].std() < _MIN_LEVEL_SPREAD:
        return np.diag(np.array([1, 0, 0], np.float32))
    triangle = np.linalg.qr(np.sqrt(weights) * powers.astype(np.float64), mode="r")
    return (np.linalg.pinv(triangle) * np.diag(triangle)).astype(np.float32)


def _noise_power(squares: np.ndarray, level: np.ndarray) -> np.ndarray:
    if level.std() < _MIN_LEVEL_SPREAD:
        return np.array(1, np.float32)
    pooled = np.log(np.minimum(squares, SCREEN_Z**2).mean(axis=1) + _MIN_VARIANCE)
    return np.array(np.clip(-np.polyfit(level, pooled, 1)[0], 0, 2), np.float32)


def _shrunk_variance(noise: np.ndarray, mean_counts: np.ndarray, freedom: int) -> np.ndarray:
    """Each channel's variance, reconstruction towards that of channels which count as much."""
    logs = np.log(noise + _MIN_VARIANCE) + 1 / freedom
    line = _noise_line(logs, mean_counts)
    own, _ = shrink(logs - line, np.full_like(line, 2 / freedom))
    # A stuck channel has no spread of its own, and would raise an alarm at any rounding.
    return np.exp(line + np.maximum(own, -_NOISY)).astype(np.float32)


def _noise_line(logs: np.ndarray, mean_counts: np.ndarray) -> np.ndarray:
    """Log variance, as a line in log count. Clipped, so that stuck and wild channels do not tilt it."""
    design = np.stack([np.ones_like(mean_counts), np.log(mean_counts)], axis=1)
    return design @ np.linalg.lstsq(design, logs.clip(*np.median(logs) + np.array([-4, 4])))[0]
