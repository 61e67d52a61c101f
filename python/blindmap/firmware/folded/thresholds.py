"""The firmware's thresholds for each channel and box, equal to firmware/folded_thresholds.sv bit for bit."""

from dataclasses import dataclass

import numpy as np

from blindmap.errors import InputError
from blindmap.firmware.folded.records import BOX_SUM_WIDTH, BOX_WIDTH, LEVEL_WIDTH

MAX_LEVEL = (1 << LEVEL_WIDTH) - 1
MAX_BOX_SUM = (1 << (BOX_SUM_WIDTH - 1)) - 1
NO_BOX = MAX_BOXES = (1 << BOX_WIDTH) - 1
_MAX_SHIFT = 41


@dataclass(frozen=True, eq=False)
class LevelThresholds:
    """As they are loaded. A channel's level is its integer Z >> `level_shift`."""

    level_shift: int
    """One for all channels."""
    channels: np.ndarray
    """(live channels,): the greatest good level."""
    box_of: np.ndarray
    """(live channels,): each one's box, or 63 for none."""
    boxes: np.ndarray
    """(boxes,): the greatest good size of a box's sum."""

    def box_sums(self, z: np.ndarray) -> np.ndarray:
        """(windows, live channels) signed integer Z -> (windows, boxes) sums of signed, cut-off levels."""
        terms = np.sign(z) * np.minimum(np.abs(z) >> self.level_shift, self.channels)
        sums = np.zeros((len(z), len(self.boxes)), np.int64)
        for box in range(len(self.boxes)):
            sums[:, box] = terms[:, self.box_of == box].sum(axis=1)
        return sums

    def judge(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each window: whether a channel passes its threshold, how many boxes do, and the worst box."""
        channel_flag = (np.abs(z) >> self.level_shift > self.channels).any(axis=1)
        excess = np.maximum(np.abs(self.box_sums(z)) - self.boxes, 0)
        return channel_flag, (excess > 0).sum(axis=1), np.pad(excess, ((0, 0), (0, 1))).argmax(axis=1)


def level_thresholds(channel_z: np.ndarray, box_of: np.ndarray, box_z: np.ndarray) -> LevelThresholds:
    """From thresholds in steps of the integer Z. `box_of` has -1 for a channel that is in no box."""
    if not all(np.isfinite(each).all() and (each >= 0).all() for each in (channel_z, box_z)):
        raise InputError("Every threshold must be finite, and not negative.")
    if box_z.ndim != 1 or len(box_z) > MAX_BOXES:
        raise InputError(f"The folded engine takes a list of at most {MAX_BOXES} boxes, not {box_z.shape}.")
    if box_of.dtype.kind not in "iu" or not ((box_of >= -1) & (box_of < len(box_z))).all():
        raise InputError(f"A channel's box is a whole number under {len(box_z)}, or -1 for none.")
    shift = min(max(int(channel_z.max()).bit_length() - LEVEL_WIDTH, 0), _MAX_SHIFT)
    channels = np.minimum(channel_z / 2.0**shift, MAX_LEVEL).astype(np.int64)
    boxes = np.minimum(box_z / 2.0**shift, MAX_BOX_SUM).astype(np.int64)
    return LevelThresholds(shift, channels, np.where(box_of < 0, NO_BOX, box_of).astype(np.int64), boxes)
