"""Counts against what was expected, allowing for what the whole detector has done since it was learned.

Three things are measured on the other channels of the same window, and are no fault: a common factor, a
small shift of each ring (a row at one depth), and `drift`, the scatter of gains beyond counting noise.
"""

from dataclasses import dataclass

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.groups import boxes_of, rings_of
from blindmap.dqm.monitor.robust import excess_variance, median, shrink, width

FREE_RING_SHIFT = 0.05
_RING_SPREADS = 4
MIN_BOX_SHIFT = 0.05
# Even at this drift a dead channel stands 7.5 sigma out.
MAX_DRIFT = 0.2
_MIN_GROUPS_FOR_SPREAD = 8
# Silence is plain death where noise is under a fifth of the expected count.
_PLAIN_VARIANCE = 0.2**2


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
        self.rings, self.boxes = rings_of(detector, live), boxes_of(detector, live)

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
