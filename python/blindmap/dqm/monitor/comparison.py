"""Counts against what was expected, allowing for what the whole detector has done since it was learned.

Three things are measured on the other channels of the same window, and are no fault: a common factor, a
small shift of each ring (a row at one depth), and `drift`, the scatter of gains beyond counting noise.
"""

from dataclasses import dataclass

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.robust import VARIANCE_OF_MEDIAN, excess_variance, median, shrink, width
from blindmap.dqm.monitor.verdict import BoxFault, worst_first

FREE_RING_SHIFT = 0.05
_RING_SPREADS = 4
MIN_BOX_SHIFT = 0.05
# Even at this drift a dead channel stands 7.5 sigma out.
MAX_DRIFT = 0.2
_MIN_RING_CHANNELS = 12
_MIN_BOX_CHANNELS = 4
_MIN_GROUPS_FOR_SPREAD = 8
# Silence is plain death where noise is under a fifth of the expected count.
_PLAIN_VARIANCE = 0.2**2


class Groups:
    """Channels that share a label. Groups under `smallest` are left out."""

    def __init__(self, labels: np.ndarray, smallest: int) -> None:
        names, sizes = np.unique(labels, return_counts=True)
        self.names, self.sizes = names[sizes >= smallest], sizes[sizes >= smallest]
        # Both tables point one past the end for "none".
        self._channels = np.full((len(self.names), self.sizes.max(initial=1)), len(labels))
        self._group = np.full(len(labels), len(self.names))
        for group, name in enumerate(self.names):
            channels = np.flatnonzero(labels == name)
            self._channels[group, : len(channels)] = channels
            self._group[channels] = group

    def __len__(self) -> int:
        return len(self.names)

    def medians(self, values: np.ndarray) -> np.ndarray:
        """(rows, channels) -> (rows, groups)."""
        return median(_padded(values, np.nan).take(self._channels, axis=1))[..., 0]

    def variance_of_medians(self, variance: np.ndarray) -> np.ndarray:
        return VARIANCE_OF_MEDIAN * self.medians(variance) / self.sizes.astype(variance.dtype)

    def to_channels(self, values: np.ndarray) -> np.ndarray:
        """(rows, groups) -> (rows, channels), with 0 for a channel in no group."""
        return _padded(values, 0).take(self._group, axis=1)

    def faults(self, z: np.ndarray, factors: np.ndarray, threshold: float = 0) -> tuple[BoxFault, ...]:
        """The groups whose Z passes the threshold, worst first."""
        found = worst_first(z, z > threshold)
        return tuple(BoxFault(str(self.names[at]), float(z[at]), float(factors[at])) for at in found)


@dataclass(frozen=True)
class WindowComparison:
    """A row for each window. A factor is seen over expected, and Z is positive for an excess."""

    z: np.ndarray
    factor: np.ndarray
    box_z: np.ndarray
    """0 for a box that has moved by less than MIN_BOX_SHIFT."""
    box_factor: np.ndarray
    misfit: np.ndarray
    """Drift, ring shifts and the expectation's own error together, over the median channel's noise."""


class Comparer:
    """Works on the live channels only."""

    def __init__(self, detector: Detector, live: np.ndarray) -> None:
        row, _, depth = np.nonzero(detector.mask)
        self.rings = Groups((row * detector.shape[2] + depth)[live], _MIN_RING_CHANNELS)
        if detector.boxes is None:
            self.boxes = Groups(np.zeros(live.sum()), detector.size + 1)
        else:
            self.boxes = Groups(detector.boxes[live], _MIN_BOX_CHANNELS)

    def __call__(
        self,
        seen: np.ndarray,
        expected: np.ndarray,
        noise: np.ndarray,
        model_error: np.ndarray,
        box_noise: np.ndarray,
    ) -> WindowComparison:
        """`noise` and `model_error` are the relative variances of (rows, channels) `seen` and `expected`.

        `box_noise` is that of each box as a whole on good data.
        """
        factor, variance = seen / expected, noise + model_error
        # However many channels are dead, they have no say in the common factor.
        skip = np.where((seen == 0) & (variance < _PLAIN_VARIANCE), np.float32(np.nan), np.float32(0))
        common = median(factor + skip)
        factor /= np.where(common > 0, common, 1)
        # Anscombe's power makes counting noise normal far into both tails.
        deviation = 1.5 * (factor ** np.float32(2 / 3) - 1)
        shifts, ring_spread = self._ring_shifts(deviation + skip, variance)
        deviation -= self.rings.to_channels(shifts)
        drift = np.minimum(excess_variance(deviation + skip, variance), MAX_DRIFT**2)
        total = variance + drift
        return WindowComparison(
            deviation / np.sqrt(total),
            factor,
            self._box_z(deviation, total, box_noise),
            self.boxes.medians(factor),
            np.sqrt((drift + ring_spread**2 + median(model_error)) / median(noise))[:, 0],
        )

    def _ring_shifts(self, deviation: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each ring's harmless shift, and their spread. A ring far from the others keeps the rest."""
        shifts = self.rings.medians(deviation)
        if len(self.rings) < _MIN_GROUPS_FOR_SPREAD:
            return np.zeros_like(shifts), np.zeros((len(shifts), 1), shifts.dtype)
        shifts, _ = shrink(shifts, self.rings.variance_of_medians(variance))
        spread = width(shifts)
        limit = np.clip(_RING_SPREADS * spread, FREE_RING_SHIFT, 2 * MAX_DRIFT)
        return shifts.clip(-limit, limit), spread

    def _box_z(self, deviation: np.ndarray, variance: np.ndarray, box_noise: np.ndarray) -> np.ndarray:
        shifts = self.boxes.medians(deviation)
        spread = np.sqrt(np.maximum(self.boxes.variance_of_medians(variance), box_noise))
        if len(self.boxes) >= _MIN_GROUPS_FOR_SPREAD:
            spread = np.maximum(spread, np.minimum(width(shifts), MAX_DRIFT))
        return np.where(np.abs(shifts) >= MIN_BOX_SHIFT, shifts / spread, 0)


def _padded(values: np.ndarray, fill: float) -> np.ndarray:
    return np.concatenate([values, np.full((len(values), 1), fill, values.dtype)], axis=1)
