"""A number with its 95% interval, and the ways to combine such numbers."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import Self, TypeVar

import numpy as np

from blindmap.errors import InputError

TAIL = 0.025
# With 1,999 draws, the 50th from each end is exactly the 2.5% point.
DRAWS = 1999
_END = round(TAIL * (DRAWS + 1))

Bounds = tuple[float, float]
SHARE: Bounds = (0.0, 1.0)
SIGNED: Bounds = (-1.0, 1.0)
UNBOUNDED: Bounds = (-math.inf, math.inf)


class Estimate(float):
    """A float that knows its 95% interval, `ci`, and the resampled values, `draws`, that gave it.

    Arithmetic gives plain floats; `difference` and `across_seeds` carry the interval along.
    NaN stands for a quantity that the sample leaves undefined.
    """

    ci: tuple[float, float]
    draws: np.ndarray
    bounds: Bounds
    """The least and greatest that the quantity can be."""
    by_seed: tuple[float, ...] = ()
    """Each training's value, if it is their mean."""
    whole: int | None = None
    """Its value, if that is an integer score which a float rounds."""

    @classmethod
    def from_draws(cls, value: float, draws: np.ndarray, bounds: Bounds = SHARE) -> Self:
        """From the observed value and its `DRAWS` resampled ones."""
        estimate = cls(np.clip(value, *bounds))
        estimate.bounds = bounds
        if isinstance(value, np.longdouble) and np.isfinite(value) and value != float(value):
            estimate.whole = int(value)
        estimate.draws = np.sort(np.clip(draws, *bounds))
        low, high = float(estimate.draws[_END - 1]), float(estimate.draws[-_END])
        # The estimate comes first, so that an undefined one has an undefined interval.
        estimate.ci = (min(float(estimate), low), max(float(estimate), high))
        return estimate

    @classmethod
    def of(cls, trials: np.ndarray, bounds: Bounds = SHARE) -> Self:
        """From the observed value followed by its `DRAWS` resampled ones."""
        return cls.from_draws(trials[0], trials[1:], bounds)

    @property
    def excludes_zero(self) -> bool:
        """Whether the whole interval has one sign."""
        return self.ci[0] > 0 or self.ci[1] < 0


E = TypeVar("E", bound=Estimate)


@cache
def normal_draws() -> np.ndarray:
    """Evenly spaced quantiles of the unit normal, which turn a standard error into draws."""
    return np.array([NormalDist().inv_cdf(rank / (DRAWS + 1)) for rank in range(1, DRAWS + 1)])


def difference(first: Estimate, second: Estimate, seed: int = 0) -> Estimate:
    """`first - second`, for estimates with independent noise. On shared events, `drift` is tighter."""
    shuffled = np.random.default_rng(seed).permutation(second.draws)
    bounds = (first.bounds[0] - second.bounds[1], first.bounds[1] - second.bounds[0])
    return Estimate.from_draws(first - second, first.draws - shuffled, bounds)


def across_seeds(estimates: Sequence[E], seed: int = 0) -> E:
    """The mean over trainings of one quantity. Its interval resamples the seeds, then the events."""
    from scipy.special import stdtrit

    count = len(estimates)
    if count == 0:
        raise InputError("across_seeds needs at least one estimate.")
    if count == 1:
        return estimates[0]
    rng = np.random.default_rng(seed)
    values = np.array(estimates, dtype=float)
    picks = rng.integers(count, size=(DRAWS, count))
    # A bootstrap of a few seeds is too narrow, by the factor between Student's t and the normal.
    widening = math.sqrt(count / (count - 1)) * stdtrit(count - 1, TAIL) / NormalDist().inv_cdf(TAIL)
    with np.errstate(invalid="ignore"):  # Thresholds may be infinite.
        # Seeds are judged on the same events, so event noise does not average out: the sorted draws
        # move every seed together.
        event_noise = np.stack([each.draws - each for each in estimates], axis=1)
        mean = values.mean()
        draws = mean + widening * (values[picks].mean(axis=1) - mean)
        draws += np.take_along_axis(event_noise, picks, axis=1).mean(axis=1)
    pooled = type(estimates[0]).from_draws(mean, draws, estimates[0].bounds)
    pooled.by_seed = tuple(values.tolist())
    return pooled


def binomial_interval(successes: int, trials: int) -> tuple[float, float]:
    """The Clopper-Pearson 95% interval, for a cut that was fixed beforehand. No trials give (0, 1)."""
    from scipy.special import betaincinv

    if not 0 <= successes <= trials:
        raise InputError(f"{successes} successes in {trials} trials is not a count.")
    failures = trials - successes
    low = betaincinv(successes, failures + 1, TAIL) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - TAIL) if failures else 1.0
    return float(low), float(high)
