"""Address sequences as the nested strided loops that the engine's address generators run."""

import numpy as np

from blindmap.firmware.folded.engine import MAX_DEPTH
from blindmap.firmware.folded.records import AddressPattern

LEVELS = 4


def find_pattern(addresses: np.ndarray) -> AddressPattern | None:
    """The address pattern that visits these addresses in order, if there is one."""
    starts = addresses.ravel()
    steps, jumps, travelled = [0] * LEVELS, [0] * LEVELS, 0
    for level in range(LEVELS):
        if len(starts) == 1:
            break
        stride = int(starts[1] - starts[0])
        turns = np.flatnonzero(np.diff(starts) != stride)
        count = int(turns[0]) + 1 if len(turns) else len(starts)
        if count > MAX_DEPTH or len(starts) % count or (np.diff(starts.reshape(-1, count)) != stride).any():
            return None
        steps[level], jumps[level] = count - 1, (stride - travelled) % MAX_DEPTH
        travelled += stride * (count - 1)
        starts = starts[::count]
    return AddressPattern(int(starts[0]), *steps[:-1], *jumps) if len(starts) == 1 else None
