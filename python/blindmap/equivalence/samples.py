"""Values on which to simulate a number's logic, chosen so that different bits seldom look alike."""

from collections.abc import Mapping
from random import Random

import numpy as np

from blindmap.equivalence.forms import Range
from blindmap.equivalence.gates import SAMPLES


def unpacked(samples: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(samples.to_bytes(SAMPLES // 8), np.uint8))


def sampled_bits(span: Range, centre: int, fixed: Mapping[int, int], random: Random) -> list[int]:
    """The samples of each bit. Those of the places in `fixed` are given."""
    low, high, width = *span, span.width
    centre = min(max(centre, low), high)

    def drawn(sample: int) -> int:
        # Every size of number is as likely as any other, from the centre and from both ends.
        step = random.getrandbits(random.randrange(width + 1))
        value = (centre + step, centre - step, centre + step, (low + step, high - step)[sample >> 2 & 1])
        return value[sample & 3] if low <= value[sample & 3] <= high else random.randint(low, high)

    def with_fixed(values: np.ndarray) -> np.ndarray:
        for place, samples in fixed.items():
            bits = unpacked(samples).astype(object)
            worth = -(1 << place) if place == width - 1 else 1 << place
            values = values + (bits - (values >> place & 1)) * worth
        return values

    values = with_fixed(np.array([*map(drawn, range(SAMPLES))], object))
    if (outside := (values < low) | (values > high)).any():
        values[outside] = with_fixed(np.full(SAMPLES, (low + high) // 2, object))[outside]
    return [int.from_bytes(np.packbits((values >> p & 1).astype(bool)).tobytes()) for p in range(width)]
