"""What each channel has done so far in the run that is being judged.

Gains differ a little from run to run. Once a run's earlier windows have shown by how much, that no longer
has to be allowed for, and a weak fault stands out almost as far as counting noise lets it.
"""

from collections import deque

import numpy as np

from blindmap.dqm.monitor.robust import VARIANCE_OF_MEDIAN, densest, excess_variance, median
from blindmap.dqm.monitor.spectra import follow_the_shape

WINDOWS_KEPT = 64
_MAX_OFFSET_Z = 5.5
_HARMLESS_OFFSET = 0.05
_REFRESH = 8
_STEP_WINDOWS, _FEWEST_STEP_WINDOWS = 8, 2
_HELD_Z, _MOVED_Z = 4, 2
_LEAST_STEP_SPREAD, _TINY = 0.01, 1e-6
GROSS_FACTOR = 3
"""In changed conditions a channel is named only if it steps, or is out by this factor."""


class RunMemory:
    """Give it one run's windows in time order, in batches of any size."""

    def __init__(self) -> None:
        self._recent: deque[np.ndarray] = deque(maxlen=WINDOWS_KEPT)
        self._seen, self._used, self._median = 0, 0, np.zeros(1, np.float32)
        self._factors: deque[np.ndarray] = deque(maxlen=WINDOWS_KEPT)

    def step(
        self, factor: np.ndarray, variance: np.ndarray, wanted: bool, is_spectrum: bool
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """One window's Z and factor for each channel, against the few windows before it and no reference.

        A channel that has stepped is remembered as it was, so it stands out until it comes back.
        """
        if not wanted or len(self._factors) < _FEWEST_STEP_WINDOWS:
            self._factors.append(factor)
            return None
        latest = list(self._factors)[-_STEP_WINDOWS:]
        before = median(np.stack(latest, axis=1))[:, 0]
        was_working = (before > 1 / GROSS_FACTOR) & (before < GROSS_FACTOR)
        before = np.where(before > 0, before, 1)
        if is_spectrum:
            # A block that drops takes the level with it, but not the bins that stay as they were.
            factor = factor / max(
                densest(np.where(was_working, factor / before, np.nan), 0.5)[0].item(), _TINY
            )
        ratio = factor / before
        deviation = np.where(was_working, 1.5 * (ratio ** (2 / 3) - 1), np.nan)
        variance = variance / before * (1 + VARIANCE_OF_MEDIAN / len(latest))
        variance += np.maximum(excess_variance(deviation, variance), _LEAST_STEP_SPREAD**2)
        z = np.nan_to_num(deviation / np.sqrt(variance))
        if is_spectrum:
            z[follow_the_shape(ratio, variance, np.abs(z) > _MOVED_Z)] = 0
        else:
            # The end of a burst is no fault: it takes a channel back towards where it has mostly been.
            usual = median(np.stack(self._factors, axis=1))[:, 0]
            z[(factor * before - usual**2) * (factor - before) < 0] = 0
        self._factors.append(np.where(np.abs(z) > _HELD_Z, before, factor))
        return z, ratio

    def offsets(self, deviation: np.ndarray, noise: np.ndarray, drift: np.ndarray) -> np.ndarray:
        """For each of (windows, channels) deviations, the part that the windows before it put down to drift.

        An offset too large to be drift is a lasting fault, and none of it is forgiven.
        """
        offsets = np.zeros_like(deviation)
        for row, window in enumerate(deviation):
            if self._used:
                error = noise[row] * (VARIANCE_OF_MEDIAN if self._used > 2 else 1) / self._used
                reach = np.maximum(_MAX_OFFSET_Z**2 * (drift[row] + error), _HARMLESS_OFFSET**2)
                plausible = self._median**2 < reach
                offsets[row] = plausible * self._median * drift[row] / (drift[row] + error)
            self._recent.append(window.copy())
            self._seen += 1
            if self._seen < _REFRESH or not self._seen % _REFRESH:
                self._median, self._used = median(np.stack(self._recent, axis=1))[:, 0], len(self._recent)
        return offsets
