"""The maps that a deployment trains on, and the windows that it is judged on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from blindmap.dqm.faults import inject_windows, live_channels, random_channels
from blindmap.dqm.geometry import Detector
from blindmap.dqm.readers import open_run
from blindmap.dqm.runs import Run
from blindmap.dqm.simulate import simulate_run
from blindmap.dqm.zscores import windows
from blindmap.errors import InputError

FACTORS = (1.0, 0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.1, 1.25, 1.5, 2.0)
"""Every window is judged with each. The first is no fault, and the rest are those of the paper's table 1."""
CLEAN, DEAD = FACTORS.index(1), FACTORS.index(0)
MIN_WINDOWS = 2
# A longer run is thinned evenly to this, which gives more windows than any recipe here asks for.
MAX_LUMISECTIONS = 30_000


@dataclass(frozen=True, eq=False)
class MapSample:
    source: str
    simulated: bool
    detector: Detector
    training: np.ndarray
    validation: np.ndarray
    """Sets each channel's mean and spread."""
    live: np.ndarray
    counts: np.ndarray
    """(windows, T, channels), used for nothing but judging."""
    expected: np.ndarray | None
    faulty: np.ndarray
    """(windows,): the channel that takes each window's fault."""

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def window(self) -> int:
        return self.counts.shape[1]

    def part(self, which: slice) -> "MapSample":
        expected = None if self.expected is None else self.expected[which]
        return replace(self, counts=self.counts[which], expected=expected, faulty=self.faulty[which])

    def with_fault(self, factor: float) -> np.ndarray:
        return inject_windows(self.counts, self.faulty, factor)


def simulated_sample(lumisections: int, count: int, window: int, seed: int) -> MapSample:
    """The campaign's first run. Windows come from further recordings of it, since one has too few."""
    training, validation, _ = simulate_run(0, lumisections, seed).split(seed)
    recordings = -(-count // (lumisections // window))
    runs = [simulate_run(0, lumisections, seed, repeat) for repeat in range(1, recordings + 1)]
    expected = np.concatenate([windows(run.expected, window) for run in runs if run.expected is not None])
    counts = np.concatenate([windows(run.counts, window) for run in runs])
    return _sample(f"simulated HE run, seed {seed}", training, validation, counts, expected, count, seed)


def recorded_sample(file: Path, count: int, window: int, seed: int) -> MapSample:
    """A good run, split 60/20/20 at random. Lumisections without beam are left out."""
    with open_run(file) as recording:
        run = recording.take(slice(None, None, -(-len(recording) // MAX_LUMISECTIONS)))
    run = run.take(np.flatnonzero(run.counts.any(axis=1)))
    if len(run) < (needed := 5 * MIN_WINDOWS * window):
        raise InputError(f"{file} has {len(run)} lumisections with counts, and deploying needs {needed}.")
    training, validation, test = run.split(seed)
    return _sample(file.name, training, validation, windows(test.counts, window), None, count, seed)


def _sample(
    source: str,
    training: Run,
    validation: Run,
    counts: np.ndarray,
    expected: np.ndarray | None,
    count: int,
    seed: int,
) -> MapSample:
    rng = np.random.default_rng(seed)
    # In random order, so that the first few, which the slow stages get, come from all through the run.
    chosen = rng.permutation(len(counts))[:count]
    live = live_channels(validation.counts)
    return MapSample(
        source,
        training.simulated,
        training.detector,
        training.counts,
        validation.counts,
        live,
        counts[chosen],
        None if expected is None else expected[chosen],
        random_channels(live, len(chosen), 1, rng)[:, 0],
    )
