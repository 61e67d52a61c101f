"""What each channel has done so far in the run that is being judged.

Gains differ a little from run to run. Once a run's earlier windows have shown by how much, that no longer
has to be allowed for, and a weak fault stands out almost as far as counting noise lets it.
"""

from collections import deque

import numpy as np

from blindmap.dqm.monitor.robust import VARIANCE_OF_MEDIAN, median

WINDOWS_KEPT = 64
_MAX_OFFSET_Z = 5.5
_HARMLESS_OFFSET = 0.05
_REFRESH = 8


class RunMemory:
    """Give it one run's windows in time order, in batches of any size."""

    def __init__(self) -> None:
        self._recent: deque[np.ndarray] = deque(maxlen=WINDOWS_KEPT)
        self._seen, self._used, self._median = 0, 0, np.zeros(1, np.float32)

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
