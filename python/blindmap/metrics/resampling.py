"""The Bayesian bootstrap, at a cost that does not grow with the sample.

That bootstrap gives each event an exponential weight. Events that no plausible threshold separates only
ever enter as a sum, so one gamma draw stands for them all.

The last axis of every array here runs over *trials*: the observed sample, then `DRAWS` resampled ones.
"""

from collections.abc import Sequence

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
    """Resamples of reference events that several cuts share, so that their thresholds move together.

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


def joint_misses(
    a: ScoreSample, b: ScoreSample, thresholds_a: np.ndarray, thresholds_b: np.ndarray
) -> np.ndarray:
    """The tally of events that both selectors miss in each trial, from one two-way histogram."""
    cuts_a, trial_a = np.unique(thresholds_a, return_inverse=True)
    cuts_b, trial_b = np.unique(thresholds_b, return_inverse=True)
    rows, columns = len(cuts_a) + 1, len(cuts_b) + 1
    cells = np.searchsorted(cuts_a, a.values) * columns + np.searchsorted(cuts_b, b.values)
    table = a.tally(cells, rows * columns).reshape(3, rows, columns)
    return table.cumsum(axis=1).cumsum(axis=2)[:, trial_a, trial_b]
