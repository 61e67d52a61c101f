"""One run's counts, and the .npz file that holds them with their detector."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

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

    def __post_init__(self) -> None:
        shape = (len(self.lumisections), self.detector.size)
        if self.counts.shape != shape:
            raise InputError(f"The run's counts must be shaped {shape}, not {self.counts.shape}.")

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, rows: np.ndarray | slice) -> "Run":
        expected = None if self.expected is None else self.expected[rows]
        return replace(
            self, counts=self.counts[rows], lumisections=self.lumisections[rows], expected=expected
        )

    def split(self, seed: int = 0) -> tuple["Run", "Run", "Run"]:
        """A random 60/20/20 for training, statistics and testing, each in time order."""
        order = np.random.default_rng(seed).permutation(len(self))
        parts = np.split(order, [len(self) * 3 // 5, len(self) * 4 // 5])
        training, validation, test = (self.take(np.sort(rows)) for rows in parts)
        return training, validation, test


def save_run(run: Run, path: Path) -> None:
    description = {"format": RUN_FORMAT, "number": run.number, "simulated": run.simulated}
    save_archive(path, description, run.detector, counts=run.counts, lumisections=run.lumisections)


def save_archive(path: Path, description: dict[str, Any], detector: Detector, **arrays: Any) -> None:
    """One JSON description and plain arrays, so that loading runs no code."""
    arrays["mask"] = detector.mask
    if detector.ticks is not None:
        arrays["ticks"] = np.concatenate(detector.ticks)
    if detector.boxes is not None:
        arrays["boxes"] = detector.boxes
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
        axes = tuple(description["axes"])
        yield description, Detector(mask, description["detector"], axes, ticks, arrays.get("boxes")), arrays
