"""Which cells of a (height, width, depth) map are channels, and what they are called.

>>> he = hcal_endcap()
>>> he.size, he.label(he.find(-29, 1, 1))
(6768, 'ieta -29, iphi 1, depth 1')
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from blindmap.errors import InputError

HE_SHAPE = (64, 72, 7)
_HE_DEPTHS = {16: (4, 4), 17: (2, 3), 18: (1, 5), 29: (1, 3)}
_HE_DEPTHS |= dict.fromkeys(range(19, 26), (1, 6)) | dict.fromkeys(range(26, 29), (1, 7))
# Beyond this ring a tower is twice as wide in phi, and takes the odd iphi.
_LAST_FINE_RING = 20


@dataclass(frozen=True, eq=False)
class Detector:
    """Channels are numbered in the C order of `mask`."""

    mask: np.ndarray
    """(height, width, depth), true where there is a channel."""
    name: str = "detector"
    axis_names: tuple[str, str, str] = ("row", "column", "depth")
    ticks: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """The coordinate of each index along each axis. Without them, indices count from 0."""
    boxes: np.ndarray | None = None
    """(channels,) names of the readout boxes."""
    names: np.ndarray | None = None
    """The name of each cell in C order, where a table gave them."""
    histograms: tuple[tuple[str, tuple[int, int]], ...] = ()
    """The name and bins of each, where the channels are those of separate histograms, end to end."""

    @classmethod
    def of_histograms(cls, bins: Mapping[str, tuple[int, int]]) -> "Detector":
        cells = sum(x * y for x, y in bins.values())
        return cls(np.ones((cells, 1, 1), bool), "histograms", histograms=tuple(bins.items()))

    @cached_property
    def sections(self) -> dict[str, tuple[slice, "Detector"]]:
        """What is judged apart: each histogram's channels and map, or else the whole, with no name."""
        sections, first = {}, 0
        for name, (x, y) in self.histograms:
            sections[name] = slice(first, first := first + x * y), Detector(np.ones((x, y, 1), bool), name)
        return sections or {"": (slice(0, self.size), self)}

    def __post_init__(self) -> None:
        mask = np.array(self.mask, dtype=bool)
        if mask.ndim != 3 or not mask.any():
            raise InputError(
                f"A detector's mask is shaped (height, width, depth) and holds a channel; this one is "
                f"shaped {mask.shape} and holds {mask.sum()}."
            )
        mask.flags.writeable = False
        object.__setattr__(self, "mask", mask)
        if self.ticks is not None and tuple(map(len, self.ticks)) != mask.shape:
            raise InputError(f"The coordinates of {self.name} do not fit its mask, shaped {mask.shape}.")
        if self.boxes is not None and self.boxes.shape != (self.size,):
            raise InputError(f"{self.name} has {self.size} channels, and boxes for {self.boxes.size}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mask.shape

    @property
    def is_line(self) -> bool:
        """Whether the map is a 1-D histogram."""
        return max(self.shape) == self.mask.size

    @cached_property
    def size(self) -> int:
        return int(self.mask.sum())

    @cached_property
    def coordinates(self) -> np.ndarray:
        """(channels, 3), along `axis_names`."""
        indices = np.nonzero(self.mask)
        if self.ticks is None:
            return np.stack(indices, axis=1)
        return np.stack([ticks[index] for ticks, index in zip(self.ticks, indices, strict=True)], axis=1)

    @cached_property
    def box_names(self) -> tuple[str, ...]:
        return () if self.boxes is None else tuple(np.unique(self.boxes).tolist())

    def to_channels(self, maps: np.ndarray) -> np.ndarray:
        """(..., height, width, depth) -> (..., channels)."""
        if maps.shape[-3:] != self.shape:
            raise InputError(f"Maps of {self.name} are shaped {self.shape}, not {maps.shape[-3:]}.")
        return maps[..., self.mask]

    def to_maps(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        """(..., channels) -> (..., height, width, depth), with `fill` where there is no channel."""
        maps = np.full((*values.shape[:-1], *self.shape), fill, np.result_type(values, fill))
        maps[..., self.mask] = values
        return maps

    def find(self, *coordinates: int) -> int:
        """The number of the channel at these coordinates."""
        found = np.flatnonzero((self.coordinates == coordinates).all(axis=1))
        if not found.size:
            raise InputError(f"{self.name} has no channel at {self._describe(coordinates)}.")
        return int(found[0])

    def box(self, name: str) -> np.ndarray:
        """The numbers of the channels in one readout box."""
        if name not in self.box_names:
            known = ", ".join(self.box_names) or "none"
            raise InputError(f"{self.name} has no readout box {name!r}. It has: {known}.")
        return np.flatnonzero(self.boxes == name)

    def cell(self, channel: int) -> dict[str, int]:
        """A channel's coordinates, by axis name."""
        return dict(zip(self.axis_names, self.coordinates[channel].tolist(), strict=True))

    @cached_property
    def channel_names(self) -> list[str]:
        """Empty unless the cells have names."""
        return [] if self.names is None else self.names[self.mask.ravel()].tolist()

    def label(self, channel: int) -> str:
        if self.channel_names:
            return self.channel_names[channel]
        for name, (channels, own) in self.sections.items():
            if name and channel < channels.stop:
                return f"{name}, {own.label(channel - channels.start)}"
        return self._describe(tuple(self.coordinates[channel]))

    def _describe(self, coordinates: tuple[int, ...]) -> str:
        return ", ".join(f"{axis} {value}" for axis, value in zip(self.axis_names, coordinates, strict=True))


@cache
def hcal_endcap() -> Detector:
    """The CMS hadron calorimeter's endcaps (HE), as read out since 2018."""
    ticks = (np.r_[-32:0, 1:33], np.arange(1, 73), np.arange(1, 8))
    ieta, iphi, depth = np.meshgrid(*ticks, indexing="ij")
    mask = np.zeros(HE_SHAPE, bool)
    for ring, (first, last) in _HE_DEPTHS.items():
        mask |= (abs(ieta) == ring) & (depth >= first) & (depth <= last)
    mask &= (abs(ieta) <= _LAST_FINE_RING) | (iphi % 2 == 1)
    # A box reads four iphi, and the first straddles the origin: 71, 72, 1, 2.
    wedges = (iphi[mask] + 1) % 72 // 4 + 1
    boxes = [f"HE{'P' if eta > 0 else 'M'}{wedge:02}" for eta, wedge in zip(ieta[mask], wedges, strict=True)]
    return Detector(mask, "HE", ("ieta", "iphi", "depth"), ticks, np.array(boxes))
