"""A member that never scores a recent patch twice. Most of the study's faults change one patch of many."""

from collections import OrderedDict
from functools import cached_property

import numpy as np

from blindmap.dqm.member import Member, Predict
from blindmap.dqm.patches import NO_CHANNEL

CACHED_VALUES = 15_000_000


class CachedMember(Member):
    """Gives a `Member`'s outputs exactly. It handles only the pixels that are channels, a quarter in HE."""

    @cached_property
    def _cache(self) -> OrderedDict[tuple[int, int], np.ndarray]:
        """(patch, hash of its pixels) -> its reconstruction, with the most recently used last."""
        return OrderedDict()

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which pixels are channels, those channels patch by patch, and the way back."""
        held = self.patches.channels != NO_CHANNEL
        order = self.patches.channels[held]
        return held, order, np.argsort(order)

    def _reconstruct(self, pixels: np.ndarray, predict: Predict) -> np.ndarray:
        known, (held, order, back) = self._cache, self._layout
        parts = np.split(pixels.take(order, axis=1), np.cumsum(held.sum(axis=1))[:-1], axis=1)
        keys = [
            (patch, hash(values.tobytes()))
            for lumisection in zip(*parts, strict=True)
            for patch, values in enumerate(lumisection)
        ]
        new = {key: place // len(parts) for place, key in enumerate(keys) if key not in known}
        if new:
            patches = [patch for patch, _ in new]
            rows = np.zeros((len(new), self.graph.input_size), np.float32)
            inputs = rows[:, : held.shape[1]]
            inputs[held[patches]] = np.concatenate([parts[key[0]][row] for key, row in new.items()])
            rows[:, held.shape[1] :] = self.positions[patches]
            for key, output in zip(new, predict(rows), strict=True):
                # Outputs have 16 bits, so float32 holds them exactly.
                known[key] = output[held[key[0]]].astype(np.float32)
        for key in keys:
            known.move_to_end(key)
        reconstruction = np.concatenate([known[key] for key in keys]).reshape(pixels.shape)
        while len(known) > CACHED_VALUES // self.detector.size * len(parts):
            known.popitem(last=False)
        return reconstruction.take(back, axis=1).astype(np.float64)
