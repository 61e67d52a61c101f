"""The maps that a deployment trains on, and the windows that it is judged on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from blindmap.dqm.deploy.settings import MIN_WINDOWS, DepthVitSettings
from blindmap.dqm.evaluation import FAULT_FACTORS, FaultyWindows
from blindmap.dqm.faults import live_channels, random_channels
from blindmap.dqm.readers import Layout, open_run
from blindmap.dqm.runs import Run
from blindmap.dqm.simulate import simulate_run
from blindmap.dqm.zscores import windows
from blindmap.errors import InputError

FACTORS = (1.0, *FAULT_FACTORS)
"""Every window is judged with each. The first is no fault."""
CLEAN, DEAD = FACTORS.index(1), FACTORS.index(0)
# A longer run is thinned evenly to this, which gives more windows than any recipe here asks for.
MAX_LUMISECTIONS = 30_000


@dataclass(frozen=True, eq=False)
class MapSample(FaultyWindows):
    """Each window's fault is in one channel. Nothing is fitted to the windows."""

    source: str
    simulated: bool
    training: np.ndarray
    validation: np.ndarray
    """Sets each channel's mean and spread."""
    live: np.ndarray


def simulated_sample(recipe: DepthVitSettings) -> MapSample:
    """The campaign's first run. Windows come from further recordings of it, since one has too few."""
    recordings = -(-recipe.windows // (recipe.lumisections // recipe.window))
    good, *tests = (
        simulate_run(0, recipe.lumisections, recipe.seed, at, ideal=True) for at in range(recordings + 1)
    )
    return _sample(f"simulated HE run, seed {recipe.seed}", good, tests, recipe)


def recorded_sample(file: Path, recipe: DepthVitSettings) -> MapSample:
    """A good run, split 60/20/20 at random. Lumisections without beam are left out."""
    with open_run(file, Layout(signed=False)) as recording:
        run = recording.take(slice(None, None, -(-len(recording) // MAX_LUMISECTIONS)))
    run = run.take(np.flatnonzero(run.counts.any(axis=1)))
    if len(run) < (needed := 5 * MIN_WINDOWS * recipe.window):
        raise InputError(f"{file} has {len(run)} lumisections with counts, and deploying needs {needed}.")
    return _sample(file.name, run, [], recipe)


def _sample(source: str, good: Run, tests: list[Run], recipe: DepthVitSettings) -> MapSample:
    """Without `tests`, the windows come from the good run's own test part."""
    training, validation, test = good.split(recipe.seed)
    counts = np.concatenate([windows(run.counts, recipe.window) for run in tests or [test]])
    means = [windows(run.expected, recipe.window) for run in tests if run.expected is not None]
    rng, live = np.random.default_rng(recipe.seed), live_channels(validation.counts)
    # In random order, so that the first few, which the slow stages get, come from all through the run.
    chosen = rng.permutation(len(counts))[: recipe.windows]
    expected = np.concatenate(means)[chosen] if means else None
    judged = good.detector, counts[chosen], expected, random_channels(live, len(chosen), 1, rng)[:, 0]
    return MapSample(*judged, source, good.simulated, training.counts, validation.counts, live)
