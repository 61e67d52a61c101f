"""One run's counts, and the .npz file that holds them with their detector."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.dqm.exposure import NAMES, unknown
from blindmap.dqm.geometry import Detector
from blindmap.errors import InputError
from blindmap.files import atomic_path
from blindmap.files.archives import open_described

RUN_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Run:
    detector: Detector
    counts: np.ndarray
    """(lumisections, channels)."""
    lumisections: np.ndarray
    """The number of each row."""
    number: int = 0
    simulated: bool = False
    expected: np.ndarray | None = None
    """The true mean of each count, without faults. Only the simulator knows it; files do not keep it."""
    exposure: np.ndarray = field(default_factory=lambda: unknown(0))
    """(lumisections, 3): events, luminosity and beam, as `blindmap.dqm.exposure` describes them."""

    def __post_init__(self) -> None:
        shape = (len(self.lumisections), self.detector.size)
        if self.counts.shape != shape:
            raise InputError(f"The run's counts must be shaped {shape}, not {self.counts.shape}.")
        if not len(self.exposure):
            object.__setattr__(self, "exposure", unknown(len(self)))

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, rows: np.ndarray | slice) -> "Run":
        expected = None if self.expected is None else self.expected[rows]
        parts = {name: getattr(self, name)[rows] for name in ("counts", "lumisections", "exposure")}
        return replace(self, **parts, expected=expected)

    def section(self, name: str) -> "Run":
        """One of `Detector.sections`."""
        channels, detector = self.detector.sections[name]
        return replace(self, detector=detector, counts=self.counts[:, channels]) if name else self

    def split(self, seed: int = 0) -> tuple["Run", "Run", "Run"]:
        """A random 60/20/20 for training, statistics and testing, each in time order."""
        order = np.random.default_rng(seed).permutation(len(self))
        parts = np.split(order, [len(self) * 3 // 5, len(self) * 4 // 5])
        training, validation, test = (self.take(np.sort(rows)) for rows in parts)
        return training, validation, test


def save_run(run: Run, path: Path) -> None:
    description = {"format": RUN_FORMAT, "number": run.number, "simulated": run.simulated}
    known = {name: row for name, row in zip(NAMES, run.exposure.T, strict=True) if not np.isnan(row).all()}
    save_archive(path, description, run.detector, counts=run.counts, lumisections=run.lumisections, **known)


def save_archive(path: Path, description: dict[str, Any], detector: Detector, **arrays: Any) -> None:
    """One JSON description and plain arrays, so that loading runs no code."""
    arrays["mask"] = detector.mask
    if detector.ticks is not None:
        arrays["ticks"] = np.concatenate(detector.ticks)
    if detector.boxes is not None:
        arrays["boxes"] = detector.boxes
    if detector.names is not None:
        arrays["names"] = detector.names
    if detector.histograms:
        description = description | {"bins": detector.histograms}
    text = json.dumps(description | {"detector": detector.name, "axes": detector.axis_names})
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, description=text, **arrays)


@contextmanager
def open_archive(path: Path, holding: str, version: int) -> Iterator[tuple[dict[str, Any], Detector, Any]]:
    """Yield the description, detector and arrays. A key missing in the block is the file's fault too."""
    with open_described(path, holding, version) as (description, arrays):
        mask, ticks = arrays["mask"], arrays.get("ticks")
        if ticks is not None:
            ticks = tuple(np.split(ticks, np.cumsum(mask.shape[:2])))
        axes, labels = tuple(description["axes"]), (arrays.get("boxes"), arrays.get("names"))
        bins = tuple((name, (x, y)) for name, (x, y) in description.get("bins", ()))
        yield description, Detector(mask, description["detector"], axes, ticks, *labels, bins), arrays
