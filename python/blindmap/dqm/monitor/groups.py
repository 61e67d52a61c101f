"""Channels that move together: rings (a row at one depth) and readout boxes."""

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.robust import VARIANCE_OF_MEDIAN, median
from blindmap.dqm.monitor.verdict import BoxFault, worst_first

_MIN_RING_CHANNELS = 12
_MIN_BOX_CHANNELS = 4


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

    def means(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(rows, channels) -> (rows, groups) means that skip NaN, and how many values each has."""
        grouped = _padded(values, np.nan).take(self._channels, axis=1)
        count = np.maximum(np.count_nonzero(grouped == grouped, axis=-1), 1).astype(values.dtype)
        return np.nansum(grouped, axis=-1) / count, count

    def variance_of_medians(self, variance: np.ndarray) -> np.ndarray:
        return VARIANCE_OF_MEDIAN * self.medians(variance) / self.sizes.astype(variance.dtype)

    def to_channels(self, values: np.ndarray) -> np.ndarray:
        """(rows, groups) -> (rows, channels), with 0 for a channel in no group."""
        return _padded(values, 0).take(self._group, axis=1)

    def faults(self, z: np.ndarray, factors: np.ndarray, threshold: float = 0) -> tuple[BoxFault, ...]:
        """The groups whose Z passes the threshold, worst first."""
        found = worst_first(z, z > threshold)
        return tuple(BoxFault(str(self.names[at]), float(z[at]), float(factors[at])) for at in found)


def rings_of(detector: Detector, live: np.ndarray) -> Groups:
    """Among the live channels."""
    row, _, depth = np.nonzero(detector.mask)
    return Groups((row * detector.shape[2] + depth)[live], _MIN_RING_CHANNELS)


def boxes_of(detector: Detector, live: np.ndarray) -> Groups:
    """Among the live channels."""
    if detector.boxes is None:
        return Groups(np.zeros(live.sum()), detector.size + 1)
    return Groups(detector.boxes[live], _MIN_BOX_CHANNELS)


def _padded(values: np.ndarray, fill: float) -> np.ndarray:
    return np.concatenate([values, np.full((len(values), 1), fill, values.dtype)], axis=1)
