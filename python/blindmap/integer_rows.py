"""Events as hardware gives them: small whole numbers, which the emulator reads with no floats between."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

TILE_EVENTS = 64
"""As in emulation/kernel_inputs.h."""


class IntegerColumn(NamedTuple):
    """An input is its whole number, over 2 to the power `fraction`."""

    least: int
    most: int
    fraction: int


@dataclass(frozen=True, eq=False)
class IntegerRows:
    """Stands for an (events, inputs) array of real numbers, which `numpy.asarray` gives."""

    tiles: np.ndarray
    """(tiles, inputs, TILE_EVENTS) of int16, so that the kernels transpose nothing."""
    events: int
    grid: tuple[IntegerColumn, ...]
    """Every value lies within it, and the emulator relies on that. `of` checks it."""

    @classmethod
    def of(cls, columns: Iterable[np.ndarray], events: int, grid: tuple[IntegerColumn, ...]) -> "IntegerRows":
        """From the (events,) whole numbers of each input."""
        whole, rest = divmod(events, TILE_EVENTS)
        tiles = _aligned((whole + bool(rest), len(grid), TILE_EVENTS))
        for tiled, column, (least, most, _) in zip(tiles.swapaxes(0, 1), columns, grid, strict=True):
            if events and not max(least, -(1 << 15)) <= column.min() <= column.max() <= min(
                most, (1 << 15) - 1
            ):
                raise ValueError(f"An input lies outside its limits, {least} to {most}.")
            tiled[:whole] = column[: events - rest].reshape(whole, TILE_EVENTS)
            tiled[whole:] = np.resize(column[events - rest :], TILE_EVENTS)
        return cls(tiles, events, grid)

    def __len__(self) -> int:
        return self.events

    @property
    def shape(self) -> tuple[int, int]:
        return self.events, len(self.grid)

    def __getitem__(self, rows: slice | np.ndarray) -> "IntegerRows":
        if isinstance(rows, slice):
            first, end, step = rows.indices(self.events)
            if step == 1 and first % TILE_EVENTS == 0 and first <= end:
                tiles = self.tiles[first // TILE_EVENTS : -(-end // TILE_EVENTS)]
                return replace(self, tiles=tiles, events=end - first)
        tile, place = np.divmod(np.arange(self.events)[rows], TILE_EVENTS)
        return self.of(self.tiles[tile, :, place].T, len(tile), self.grid)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        steps = np.ldexp(np.float32(1), [-each.fraction for each in self.grid], dtype=np.float32)
        rows = np.multiply(self.tiles.swapaxes(1, 2), steps, order="C").reshape(-1, len(self.grid))
        return rows[: self.events].astype(dtype or np.float32, copy=False)


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """A vector that straddles two cache lines takes twice as long to load."""
    room = np.empty(prod(shape) + 32, np.int16)
    return room[-room.ctypes.data % 64 // 2 :][: prod(shape)].reshape(shape)
