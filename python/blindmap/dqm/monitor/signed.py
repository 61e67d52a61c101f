"""Measurements such as pedestals and times, which shift where counts would scale.

Each value is mapped to a stand-in count, on which one standard deviation is a factor of 1.02. The rules then
serve both kinds, and a factor is mapped back to a shift in the values' own unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blindmap.dqm.exposure import EVENTS, LUMINOSITY
from blindmap.dqm.monitor.robust import median, width
from blindmap.dqm.runs import Run

_STEP = 0.02
_COUNT = 1 / _STEP**2
"""Poisson noise at this count is one step."""
_LINEAR_WITHIN = 25
"""Standard deviations. Beyond them the map is logarithmic, so that no value overflows or reaches 0."""
_SMALLEST_SPREAD = 0.01
SMALLEST_SHIFTS = (3 * _STEP,) * 5
"""For `Calibration.fit`: a common shift of under three standard deviations is never a finding."""


@dataclass(frozen=True, eq=False)
class SignedScale:
    centre: np.ndarray
    spread: np.ndarray
    """Each channel's standard deviation in one lumisection."""

    @classmethod
    def fit(cls, runs: Sequence[Run]) -> "SignedScale":
        centres = [median(run.counts.T) for run in runs]
        noise = np.concatenate([run.counts.T - own for run, own in zip(runs, centres, strict=True)], axis=1)
        # Coarsely rounded values mostly tie, and a stuck channel has no spread at all.
        spread = np.where((robust := width(noise)[:, 0]) > 0, robust, noise.std(axis=1))
        smallest = _SMALLEST_SPREAD * np.median(spread[spread > 0]) if spread.any() else 1
        return cls(np.mean(centres, axis=0)[:, 0], np.maximum(spread, smallest))

    def as_counts(self, run: Run) -> Run:
        pulls = _LINEAR_WITHIN * np.arcsinh((run.counts - self.centre) / self.spread / _LINEAR_WITHIN)
        exposure = run.exposure.copy()
        # The same for all, so that a common shift shows. It is no whole number, and so no number of trials.
        exposure[:, EVENTS], exposure[:, LUMINOSITY] = 0.5, np.nan
        return replace(run, counts=(_COUNT * np.exp(_STEP * pulls)).astype(np.float32), exposure=exposure)

    def values(self, counts: np.ndarray) -> np.ndarray:
        """Undoes `as_counts`."""
        return self.centre + self.spread * pulls_of(counts / _COUNT)

    def shift(self, factor: float, channels: int | np.ndarray | slice) -> float:
        """In the values' unit. For several channels it is that of a typical one."""
        return float(pulls_of(np.array(factor)) * np.median(self.spread[channels]))


def pulls_of(factors: np.ndarray) -> np.ndarray:
    """Factors between stand-in counts -> shifts in standard deviations."""
    return _LINEAR_WITHIN * np.sinh(np.log(np.maximum(factors, 1e-12)) / _STEP / _LINEAR_WITHIN)
