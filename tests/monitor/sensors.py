"""A small detector and its runs, for the monitor's tests."""

import json
from dataclasses import dataclass, replace

import numpy as np

import blindmap
from blindmap.cli import run as cli
from blindmap.dqm.geometry import Detector
from blindmap.dqm.runs import Run

SHAPE = (12, 24, 2)
BOX_NUMBERS = np.broadcast_to((np.arange(24) // 2 + 1)[:, None], SHAPE).copy()
BOX_NUMBERS[0, :, 1] = 0
DETECTOR = Detector(
    BOX_NUMBERS > 0, "mask", boxes=np.char.add("BOX", BOX_NUMBERS[BOX_NUMBERS > 0].astype(str))
)
KNOWN_DEAD = DETECTOR.find(5, 5, 0)


def good_run(seed, lumisections=300, events=3000, drift=0.0, level=1.0, dead=(KNOWN_DEAD,)):
    """Poisson counts that saturate as a falling rate rises. `drift` scatters the gains."""
    rng = np.random.default_rng(seed)
    gains = np.random.default_rng(0).lognormal(0, 0.1, DETECTOR.size) * rng.lognormal(0, drift, DETECTOR.size)
    gains[list(dead)] = 0
    rates = 0.3 * 1.15 ** DETECTOR.coordinates[:, 0]
    expected = events * gains * -np.expm1(-level * np.linspace(1, 0.6, lumisections)[:, None] * rates)
    return Run(
        DETECTOR,
        rng.poisson(expected).astype(np.float32),
        np.arange(1, lumisections + 1),
        seed,
        True,
        expected,
    )


def with_fault(run, channels, factor, rows=slice(None)):
    counts = run.counts.copy()
    counts[rows, channels] *= factor
    return replace(run, counts=counts)


@dataclass
class Neighbourly:
    """A member that knows that channels rise and fall with the others in their box."""

    mean_counts: np.ndarray

    def expected_counts(self, counts):
        expected = np.empty(counts.shape, np.float32)
        for box in map(DETECTOR.box, DETECTOR.box_names):
            expected[..., box] = (
                self.mean_counts[box] * counts[..., box].sum(-1, keepdims=True) / self.mean_counts[box].sum()
            )
        return expected


def spectrum(seed, length=200, tilt=0.0):
    """A 1-D histogram, whose slope differs from run to run."""
    x = np.linspace(-1, 1, 60)
    return np.random.default_rng(seed).poisson(3000 * np.exp(tilt * x - x**2), (length, 60))


def saved(name, counts, **beside):
    np.savez(f"{name}.npz", counts=counts, **beside)
    return f"{name}.npz"


def scanned(counts, **beside):
    return blindmap.scan_run(saved("next", counts, **beside), "store").summary


def run_of(counts):
    return Run(DETECTOR, counts.astype(np.float32), np.arange(1, len(counts) + 1))


def save_maps(run, path):
    np.save(path, DETECTOR.to_maps(run.counts))
    return path


def dqm(*arguments):
    return cli(["dqm", *map(str, arguments)])


def dqm_json(capsys, *arguments):
    capsys.readouterr()
    assert dqm(*arguments, "--json") == 0
    return json.loads(capsys.readouterr().out)


def refusal(capsys, *arguments):
    capsys.readouterr()
    assert dqm(*arguments) == 2
    return capsys.readouterr().err
