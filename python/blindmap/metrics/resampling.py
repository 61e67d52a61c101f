"""The Bayesian bootstrap, at a cost that does not grow with the sample.

That bootstrap gives each event an exponential weight. Events that no plausible threshold separates only
ever enter as a sum, so one gamma draw stands for them all.

The last axis of every array here runs over *trials*: the observed sample, then `DRAWS` resampled ones.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from blindmap.metrics.estimate import DRAWS
from blindmap.metrics.rates import threshold
from blindmap.metrics.sample import COUNT, SQUARES, WEIGHT, ScoreSample

TRIALS = DRAWS + 1
# Half an event in each outcome, so that seeing none of something does not rule it out.
JEFFREYS = 0.5
# Resampled thresholds are followed this many standard deviations out, in at most this many steps.
REACH, MAX_CANDIDATES = 5, 512


def draw_weights(
    tallies: np.ndarray, whole: ScoreSample, rng: np.random.Generator, prior: float | np.ndarray = JEFFREYS
) -> np.ndarray:
    """Resample the weight in disjoint cells of `whole`: (3, cells, trials or 1) -> (cells, trials).

    The gamma has the mean and variance of the cell's sum, and is exact for equal weights.
    """
    if whole.is_signed:
        return _draw_signed(tallies, whole, rng, prior)
    # Differences of tallies leave rounding dust in empty cells; the count is exact.
    filled = (tallies[COUNT] > 0) & (tallies[WEIGHT] > 0) & (tallies[SQUARES] > 0)
    weight = np.where(filled, tallies[WEIGHT], 0.0)
    typical = np.full(weight.shape, whole.total[SQUARES] / whole.total[WEIGHT])
    scale = np.divide(tallies[SQUARES], weight, out=typical, where=filled)
    drawn = rng.standard_gamma(weight / scale + prior, size=(len(weight), TRIALS))
    drawn *= scale
    drawn[:, 0] = weight[:, 0]
    return drawn


def _draw_signed(
    tallies: np.ndarray, whole: ScoreSample, rng: np.random.Generator, prior: float | np.ndarray
) -> np.ndarray:
    """For sums that may be negative: a gamma's noise, of the cell's variance and sign, about its sum."""
    filled = (tallies[COUNT] > 0) & (tallies[SQUARES] > 0)
    weight, squares = np.where(filled, tallies[WEIGHT:], 0.0)
    events = np.maximum(np.divide(weight**2, squares, out=np.ones(weight.shape), where=filled), 1)
    size = (len(weight), TRIALS)
    drawn = weight + np.copysign(np.sqrt(squares / events), weight) * (
        rng.standard_gamma(events, size) - events
    )
    drawn += rng.standard_gamma(prior, size) * np.sqrt(whole.total[SQUARES] / whole.total[COUNT])
    drawn[:, 0] = weight[:, 0]
    return drawn


def share_above(sample: ScoreSample, thresholds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The share of `sample` above each trial's threshold, with the sample's own noise."""
    above = sample.above(thresholds)
    kept, missed = draw_weights(np.stack([above, sample.total[:, None] - above], axis=1), sample, rng)
    return kept / (kept + missed)


def candidates(reference: ScoreSample, observed: float) -> np.ndarray:
    """The ascending scores to which resampling could move the threshold `observed`."""
    _, weight, squares = reference.at_or_above(observed)
    # The second term covers the skew of a count of a few events.
    margin = REACH * np.sqrt(squares) + REACH * squares / weight if weight > 0 else 0.0
    lowest = reference.cut(weight + margin)
    highest = reference.cut(reference.above(observed)[WEIGHT] - margin)
    start, stop = np.searchsorted(reference.ascending, [lowest, highest])
    scores = np.unique(reference.ascending[start : stop + 1])
    return np.union1d(scores[:: len(scores) // MAX_CANDIDATES + 1], [observed])


class SharedReference:
    """Resamples of background events that several cuts share, so that their thresholds move together.

    A cut is a sample and its ascending candidate thresholds. Methods name a cut by its position.
    """

    def __init__(self, cuts: Sequence[tuple[ScoreSample, np.ndarray]], rng: np.random.Generator) -> None:
        events = cuts[0][0]
        self._candidates = [scores for _, scores in cuts]
        tail = np.flatnonzero(np.any([sample.values > scores[0] for sample, scores in cuts], axis=0))
        shape = [len(scores) + 1 for scores in self._candidates]
        passed = [np.searchsorted(scores, sample.values[tail]) for sample, scores in cuts]
        keys, cells = np.unique(np.ravel_multi_index(passed, shape), return_inverse=True)
        tallies = events.tally(cells, len(keys), tail)
        tallies = np.column_stack([events.total - tallies.sum(axis=1), tallies])
        # For each cut and cell, how many candidates its events lie above. The bulk, first, passes none.
        self._passed = np.unravel_index(np.append(0, keys), shape)
        self.weights = draw_weights(tallies[:, :, None], events, rng, prior=0.0)
        self.total = self.weights.sum(axis=0)

    def thresholds(
        self, cut: int, alpha: float, observed: float, beside: np.ndarray | None = None
    ) -> np.ndarray:
        """Each trial's threshold. Cells kept `beside` this cut use up its rate whatever their score."""
        budget, weights = alpha * self.total, self.weights
        if beside is not None:
            budget, weights = budget - self.weight_of(beside), weights * ~beside
        passed, scores = self._passed[cut], self._candidates[cut]
        order = np.argsort(-passed, kind="stable")
        fitting = np.logical_and.accumulate(np.cumsum(weights[order], axis=0) <= budget).sum(axis=0)
        # The first cell that overruns the budget must not pass.
        overrunning = passed[order][np.minimum(fitting, len(order) - 1)]
        found = scores[np.minimum(overrunning, len(scores) - 1)]
        found[0] = observed
        return found

    def kept(self, cut: int, thresholds: np.ndarray) -> np.ndarray:
        """Whether each cell is kept in each trial: (cells, trials)."""
        return self._passed[cut][:, None] > np.searchsorted(self._candidates[cut], thresholds)

    def weight_of(self, cells: np.ndarray) -> np.ndarray:
        return (self.weights * cells).sum(axis=0)


def draw_thresholds(reference: ScoreSample, alpha: float, rng: np.random.Generator) -> np.ndarray:
    """One selector's threshold in each trial."""
    observed = threshold(reference, alpha)
    if reference.weights is not None:
        shared = SharedReference([(reference, candidates(reference, observed))], rng)
        return shared.thresholds(0, alpha, observed)
    # The top j events hold a Beta(j, N - j) share of the weight, so the number that fit is binomial.
    above = rng.binomial(reference.size - 1, alpha, DRAWS)
    return np.append(observed, reference.ascending[reference.size - 1 - above])


def joint_thresholds(
    references: Sequence[ScoreSample], alpha: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """Each selector's threshold in each trial, at a cost that grows with the selectors and not their pairs.

    Each is drawn alone. Its draws are then put in the order of normal ones that are correlated as the
    selectors' kept weights are, which is how thresholds on shared events move together.
    """
    drawn = [draw_thresholds(each, alpha, rng) for each in references]
    events, cuts = references[0], list(zip(references, drawn, strict=True))
    tail = np.flatnonzero(reduce(np.logical_or, (each.values > at[0] for each, at in cuts)))
    shares = np.array([each.above(at[0])[WEIGHT] / each.total[WEIGHT] for each, at in cuts])
    squares = np.ones(len(tail)) if events.weights is None else events.weights[tail] ** 2
    excess = np.array([each.values[tail] > at[0] for each, at in cuts]) - shares[:, None]
    covariance = (excess * squares) @ excess.T + np.outer(shares, shares) * (
        events.total[SQUARES] - squares.sum()
    )
    # A selector that keeps nothing above its threshold moves on its own.
    covariance += np.diag(np.diag(covariance) <= 0)
    normal = rng.multivariate_normal(0 * shares, covariance, DRAWS, check_valid="ignore", method="eigh")
    ranks = normal.argsort(axis=0).argsort(axis=0).T
    return [np.append(at[0], np.sort(at[1:])[order]) for at, order in zip(drawn, ranks, strict=True)]


class Trials:
    """A sample against each trial's threshold. Most of its events are missed in every trial, or in none."""

    def __init__(self, sample: ScoreSample, thresholds: np.ndarray) -> None:
        self.sample, self.kept = sample, sample.above(thresholds)
        self.cuts, self.cut_of_trial = np.unique(thresholds, return_inverse=True)
        self.always_missed = sample.values <= self.cuts[0]
        self.is_between = ~self.always_missed & (sample.values <= self.cuts[-1])
        self.between = np.flatnonzero(self.is_between)
        self.first_missing = np.searchsorted(self.cuts, sample.values[self.between])
        """For each event `between`, the first cut that misses it."""

    def missed_of(self, chosen: np.ndarray) -> np.ndarray:
        """In each trial, the tally of those missed, among the `chosen` of the events `between`."""
        tallies = self.sample.tally(self.first_missing[chosen], len(self.cuts), self.between[chosen])
        return tallies.cumsum(axis=1)[:, self.cut_of_trial]


def joint_misses(a: Trials, b: Trials) -> np.ndarray:
    """The tally of events that both selectors miss in each trial."""
    missed = a.sample.tally_of(a.always_missed & b.always_missed)[:, None]
    missed = missed + a.missed_of(b.always_missed[a.between]) + b.missed_of(a.always_missed[b.between])
    in_a, in_b = b.is_between[a.between], a.is_between[b.between]
    # What both can decide either way goes in a two-way histogram.
    (rows, row), (columns, column) = (
        np.unique(each.first_missing[chosen], return_inverse=True) for each, chosen in ((a, in_a), (b, in_b))
    )
    height, width = len(rows) + 1, len(columns) + 1
    table = a.sample.tally((row + 1) * width + column + 1, height * width, a.between[in_a])
    table = table[: 1 if a.sample.weights is None else 3].reshape(-1, height, width).cumsum(1).cumsum(2)
    reach = (np.searchsorted(x, np.arange(len(each.cuts)), "right") for x, each in ((rows, a), (columns, b)))
    return missed + table[:, next(reach)[a.cut_of_trial], next(reach)[b.cut_of_trial]]
