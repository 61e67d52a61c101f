"""The firmware's thresholds for each channel and box: set on good windows, then tried on faulty boxes."""

import numpy as np
from scipy import stats

from blindmap.dqm.deploy.sample import MapSample
from blindmap.dqm.member import Member
from blindmap.firmware import folded
from blindmap.firmware.folded.decision import signed_z
from blindmap.firmware.folded.thresholds import MAX_BOXES

FALSE_ALARM_RATE = 0.005
"""Of windows, shared equally among the channels and the boxes of both networks."""
_SHARES = 4


def box_numbers(sample: MapSample) -> np.ndarray | None:
    """(channels,): each one's place in the detector's `box_names`. None if the engine cannot judge boxes."""
    detector = sample.detector
    if detector.boxes is None or len(detector.box_names) > MAX_BOXES:
        return None
    return np.searchsorted(detector.box_names, detector.boxes)


def calibrated(
    statistics: folded.Statistics, member: Member, residuals: np.ndarray, sample: MapSample
) -> folded.Statistics:
    """With thresholds from the (lumisections, channels) `residuals` of good data, in time order.

    Each is a multiple of the spread over whole windows, so it allows for residuals that move together.
    """
    live, window = statistics.live, statistics.window
    codes = np.rint(member.patches.cut(residuals) * member.gain / folded.residual_step(member.graph))
    codes = codes[: len(codes) // window * window, live].astype(np.int64)
    z = signed_z(statistics, codes.reshape(-1, window, codes.shape[1]).sum(axis=1))
    channel_z = np.zeros(live.shape)
    channel_z[live] = _beyond_chance(z * statistics.z_step)
    if (numbers := box_numbers(sample)) is None:
        return folded.add_thresholds(statistics, channel_z)
    box_of, boxes = member.patches.cut(numbers[None])[0], len(sample.detector.box_names)
    levels = folded.add_thresholds(statistics, channel_z, box_of, np.zeros(boxes)).thresholds
    assert levels
    box_z = _beyond_chance(levels.box_sums(z) * statistics.z_step * 2.0**levels.level_shift)
    return folded.add_thresholds(statistics, channel_z, box_of, box_z)


def _beyond_chance(good: np.ndarray) -> np.ndarray:
    """For each column, the size that a new row passes at its share of the rate. Few rows widen it."""
    windows, columns = good.shape
    return np.sqrt((good**2).mean(axis=0)) * stats.t.isf(FALSE_ALARM_RATE / _SHARES / columns / 2, windows)
