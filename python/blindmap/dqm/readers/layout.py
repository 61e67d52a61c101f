"""What a file is expected to hold, and what every format hands on."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from blindmap.dqm.geometry import HE_SHAPE, Detector, hcal_endcap
from blindmap.dqm.hcal import neighbours_of, place_in
from blindmap.errors import InputError

Repeats = Literal["refuse", "first", "last", "sum"]
"""What to do with a lumisection that a file has twice."""
MAX_CELLS = 1_000_000
MAX_DEPTHS = 32
MAX_LUMISECTIONS = 200_000


@dataclass(frozen=True)
class Layout:
    """How a run file's histograms make up a detector."""

    detector: Detector | None = None
    """None leaves it to the file: its own detector, or HE if the maps have that shape."""
    histograms: tuple[str, ...] = ()
    """A name for each depth, or names and patterns of separate ones. None means HCAL's maps, or all."""
    all_cells: bool = False
    """With no detector, take every cell of the map as a channel."""
    signed: bool | None = None
    """Whether the values may be negative, unlike counts. None leaves it to the file."""

    def cells_of(self, shape: tuple[int, ...]) -> tuple[Detector, np.ndarray, np.ndarray]:
        """The detector in a file's maps of this shape, its cells there, and those where no counts belong.

        A part of HCAL may lie in a map that holds the other parts too.
        """
        if self.detector and self.detector.histograms:
            raise InputError("it holds no named histograms, and the store watches such.")
        part = self.detector or (None if self.all_cells else hcal_endcap())
        if part is not None and (own := place_in(part, shape)) is not None:
            return part, own, ~neighbours_of(part, shape)
        detector = self.detector_for(shape)
        return detector, detector.mask, ~detector.mask

    def detector_for(self, shape: tuple[int, ...]) -> Detector:
        """The detector whose maps have this (height, width, depth)."""
        if self.detector is not None:
            if shape != self.detector.shape:
                raise InputError(
                    f"its maps are shaped {shape}, and those of the store or mask {self.detector.shape}."
                    + _order_hint(shape, self.detector.shape)
                )
            return self.detector
        if self.all_cells:
            require_small(shape)
            return Detector(np.ones(shape, bool))
        if shape != HE_SHAPE:
            raise InputError(
                f"its maps are shaped {shape}, and those of HE {HE_SHAPE}.{_order_hint(shape, HE_SHAPE)} "
                "For another detector, learn with --detector, --mask FILE.npy or --all-cells."
            )
        return hcal_endcap()


@dataclass(frozen=True)
class Reading:
    """How to settle what a file leaves open."""

    run: int | None = None
    """The number of the run to take, if a file has several."""
    repeats: Repeats = "refuse"
    """What to do with copies of a lumisection that differ. Equal copies count once, unless summed."""
    exposure: Path | None = None
    """A CSV of each lumisection's events, luminosity or beam state. None takes NAME.exposure.csv, if any."""


class Piece(NamedTuple):
    run: int
    lumisection: int
    part: int
    values: np.ndarray
    """The counts of the channels in `RunSource.parts[part]`."""
    outside: float = 0
    """The counts in cells where none belong."""
    exposure: np.ndarray | None = None
    """(3,), as far as the file gives it."""

    @classmethod
    def of(
        cls,
        run: int,
        lumisection: int,
        part: int,
        cells: np.ndarray,
        own: np.ndarray,
        surprising: np.ndarray,
        exposure: np.ndarray,
    ) -> "Piece":
        """From a map, with the two masks of `Layout.cells_of`. Negative numbers there mark empty cells."""
        outside = cells.sum(where=surprising & (cells > 0) & (cells < np.inf), dtype=np.float64)
        return cls(run, lumisection, part, cells[own], float(outside), exposure)


@dataclass(frozen=True)
class RunSource:
    detector: Detector
    pieces: Iterator[Piece]
    parts: list[np.ndarray]
    """The channel numbers of each part of a lumisection: one part for an array, one a depth otherwise."""
    histograms: tuple[str, ...] = ()
    simulated: bool = False
    listed: Collection[tuple[int, int]] = ()
    """The (run, lumisection) of every histogram in the file, wanted or not."""
    signed: bool | None = False
    """As in `Layout`."""


def read_mask(path: Path) -> Detector:
    """A .npy array shaped as one map: 0 where there is no channel, else 1 or the number of its box."""
    try:
        with path.open("rb") as file:
            labels = np.lib.format.read_array(file)
    except ValueError as error:
        raise InputError(f"The mask {path} is not a .npy array of numbers ({error}).") from error
    if (
        labels.dtype.kind not in "buif"
        or not np.isfinite(labels).all()
        or (labels < 0).any()
        or (labels % 1).any()
    ):
        raise InputError(f"The mask {path} must hold true and false, or whole numbers from 0.")
    if labels.ndim == 4 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    if labels.ndim == 2:
        labels = labels[..., None]
    require_small(labels.shape)
    mask, he = labels > 0, hcal_endcap()
    numbers = labels[mask].astype(np.int64)
    if len(np.unique(numbers)) > 1:
        return Detector(mask, path.name, boxes=np.char.add("BOX", numbers.astype(str)))
    if mask.shape == HE_SHAPE and he.boxes is not None and not (mask & ~he.mask).any():
        return replace(he, mask=mask, boxes=he.boxes[he.to_channels(mask)])
    return Detector(mask, path.name)


def require_short(lumisections: int) -> None:
    if lumisections > MAX_LUMISECTIONS:
        raise InputError(
            f"it holds {lumisections:,} lumisections, and the limit is {MAX_LUMISECTIONS:,}. Split it."
        )


def require_small(shape: tuple[int, ...]) -> None:
    if np.prod(shape) > MAX_CELLS:
        raise InputError(f"A map has at most {MAX_CELLS:,} cells; {shape} is too large.")
    if len(shape) == 3 and shape[2] > MAX_DEPTHS:
        raise InputError(
            f"A map has at most {MAX_DEPTHS} depths, and {shape} has {shape[2]:,}. "
            "Lay many sensors out along the height and width."
        )


def _order_hint(shape: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    return " Its axes are in another order: transpose them." if sorted(shape) == sorted(wanted) else ""
