"""How far good data stray from a reference that never saw them, and so where faults begin.

Deficits and excesses are measured apart: bursts of noise must not hide a channel that dies.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from blindmap.dqm.monitor.reference import LEAK, SETTLED, Deviations
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE, RATES, normal_threshold, tail_scales
from blindmap.dqm.zscores import WINDOW

LENGTHS = (1, WINDOW, 20)
MARGIN = 1.25
"""A few runs do not show the most that the next can differ, so what they show is stretched by this."""
SMALLEST_CHANGES = (0.15, 0.1, 0.25, 0.15, 0.05)
"""For each of `Deviations.changes`: anything less is never a change of conditions."""
# The distance takes in every channel of a burst, and so has the longest tail.
_CHANGE_MARGINS = np.array([MARGIN] * 4 + [1.5])
_SECOND_LOOK = 1.1
"""Raises the threshold of every view of the channels but one, so that together they keep the stated rate."""
_USUAL_SHARE = 0.95
_UNSTABLE_SHARE, _UNSTABLE_BEYOND = 0.01, 2
MIN_STALE_DRIFT = 0.02

Folds = Mapping[int, Sequence[Deviations]]
"""Window length -> the deviations of each part that was left out."""


@dataclass(frozen=True, eq=False)
class Calibration:
    lengths: np.ndarray
    """The window lengths that were calibrated. Others are interpolated."""
    scales: np.ndarray
    """(lengths, RATES, views + 1, 2): divides the Z of deficits and of excesses. The last view is boxes."""
    widths: np.ndarray
    """(live channels,): divides the Z of the few channels that strayed far beyond all others."""
    box_widths: np.ndarray
    limits: np.ndarray
    """(lengths, 5): for each of `Deviations.changes`."""
    stale_drift: np.ndarray

    @classmethod
    def fit(cls, folds: Folds, smallest_changes: Sequence[float] = SMALLEST_CHANGES) -> "Calibration":
        lengths = sorted(folds)
        usual = folds[min(lengths, key=lambda length: abs(length - WINDOW))]
        normal = normal_threshold(FALSE_ALARM_RATE, usual[0].factor.shape[1])
        box_widths = _widths(np.concatenate([fold.box_z for fold in usual]), normal)
        widths = _widths(
            np.concatenate([_outside_boxes(fold, box_widths, normal)[0] for fold in usual]), normal
        )
        scales, limits = [], []
        for length in lengths:
            channels = np.concatenate(
                [_outside_boxes(fold, box_widths, normal) for fold in folds[length]], axis=1
            )
            views = [*channels / widths, np.concatenate([fold.box_z for fold in folds[length]]) / box_widths]
            found = np.array([[tail_scales(sign * z, len(widths)) for sign in (-1, 1)] for z in views])
            scales.append(stretched(found.transpose(2, 0, 1)))
            reached = [
                np.quantile(np.nan_to_num(fold.changes), _USUAL_SHARE, axis=0) for fold in folds[length]
            ]
            limits.append(np.maximum(_CHANGE_MARGINS * np.max(reached, axis=0), smallest_changes))
        drift = max(np.quantile(fold.drift, _USUAL_SHARE) for fold in usual)
        stale = np.array(max(MARGIN * drift, MIN_STALE_DRIFT))
        return cls(np.array(lengths), np.array(scales), widths, box_widths, np.array(limits), stale)

    def scales_at(self, length: int, rate: float) -> np.ndarray:
        """(views + 1, 2)."""
        return _between(rate, np.array(RATES), _between(length, self.lengths, self.scales))

    def limits_at(self, length: int, rate: float = FALSE_ALARM_RATE) -> np.ndarray:
        """A limit that good data set, and no floor, widens for a lower rate as normal noise would."""
        limits = _between(length, self.lengths, self.limits)
        wider = max(1, normal_threshold(rate, 1) / normal_threshold(FALSE_ALARM_RATE, 1))
        return np.where(limits > np.multiply(SMALLEST_CHANGES, 1.001), wider * limits, limits)

    def scaled(self, found: Deviations, length: int, rate: float) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's and each box's |Z|, on a scale where good data reach as far as normal noise does."""
        *views, boxes = self.scales_at(length, rate).astype(np.float32)

        def size(z: np.ndarray, scale: np.ndarray) -> np.ndarray:
            return np.maximum(-z / scale[0], z / scale[1])

        channels = np.max(list(map(size, found.z, views)), axis=0) / self.widths
        return np.maximum(channels, found.silent_z), size(found.box_z, boxes) / self.box_widths


def stretched(reach: np.ndarray) -> np.ndarray:
    """One length's `scales`, from (RATES, views + 1, 2): how far good data reached beyond normal noise."""
    scales = 1 + MARGIN * (reach - 1)
    scales = np.maximum(scales, LEAK * scales[..., ::-1])
    scales[:, np.delete(np.arange(reach.shape[1] - 1), SETTLED)] *= _SECOND_LOOK
    return scales


def _widths(z: np.ndarray, normal: float) -> np.ndarray:
    """One faulty or unstable channel in a good run must blunt only itself."""
    reach = np.abs(z).max(axis=0)
    if len(reach) < 2:
        return np.ones_like(reach)
    others = max(normal, np.sort(reach)[-2 - int(_UNSTABLE_SHARE * len(reach))])
    return np.where(reach > _UNSTABLE_BEYOND * others, MARGIN * reach / others, 1).astype(np.float32)


def _outside_boxes(found: Deviations, box_widths: np.ndarray, normal: float) -> np.ndarray:
    """The channels' Z, less those of the boxes that `_widths` singled out, while they were out of line."""
    return np.where(found.boxes.to_channels((box_widths > 1) & (np.abs(found.box_z) > normal)), 0, found.z)


def _between(x: float, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values` along their first axis, linear in log x and constant beyond the ends."""
    weights = [np.interp(np.log(x), np.log(known), unit) for unit in np.eye(len(known))]
    return np.tensordot(weights, values, 1)
