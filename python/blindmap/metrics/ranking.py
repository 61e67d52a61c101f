"""Statistics of the whole ordering, which need no threshold: AUC and rank correlation."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from blindmap.metrics.estimate import DRAWS, SIGNED, Estimate, normal_draws
from blindmap.metrics.paired import Pair, checked_pair
from blindmap.metrics.sample import COUNT, SQUARES, WEIGHT, ScoreSample

BLOCK = 1 << 20
JACKKNIFE_GROUPS = 20
# Student's t over the normal at 97.5%, for the jackknife's 19 degrees of freedom.
JACKKNIFE_WIDENING = 2.093 / 1.960


class Auc(Estimate):
    """The chance that a partner event outscores a reference event, a tie counting half."""

    @property
    def inverted(self) -> bool:
        """Whether the whole interval says that the partner ranks below the background."""
        return self.ci[1] < 0.5


def auc(
    reference_scores: ArrayLike,
    partner_scores: ArrayLike,
    *,
    reference_weights: ArrayLike | None = None,
    partner_weights: ArrayLike | None = None,
    low_is_anomalous: bool = False,
) -> Auc:
    """The area under the ROC curve, never flipped to lie above 0.5, with DeLong's interval."""
    sign = -1 if low_is_anomalous else 1
    reference = ScoreSample.checked(reference_scores, reference_weights, "reference", sign)
    return measure_auc(reference, ScoreSample.checked(partner_scores, partner_weights, "partner", sign))


def auc_change(
    reference: Sequence[ArrayLike],
    partner: Sequence[ArrayLike],
    *,
    reference_weights: ArrayLike | None = None,
    partner_weights: ArrayLike | None = None,
) -> Estimate:
    """The second selector's AUC less the first's, paired by event. Arguments are as for `drift`."""
    references = checked_pair(reference, reference_weights, "reference")
    return measure_auc_change(references, checked_pair(partner, partner_weights, "partner"))


def rank_correlation(
    first: ArrayLike, second: ArrayLike, seed: int = 0, *, weights: ArrayLike | None = None
) -> Estimate:
    """Spearman's correlation of two scores of the same events. NaN if either is constant."""
    return measure_rank_correlation(checked_pair((first, second), weights, "correlated"), seed)


def _outscored_by(other: ScoreSample, scores: np.ndarray) -> np.ndarray:
    """For each score, the share of `other` that lies above it, a tie counting half."""
    return (other.above(scores)[WEIGHT] + other.at_or_above(scores)[WEIGHT]) / (2 * other.total[WEIGHT])


def _squared_error(deviations: np.ndarray, weights: np.ndarray | None, whole: ScoreSample) -> float:
    """These events' part of the variance of a weighted mean over `whole`."""
    terms = deviations if weights is None else deviations * weights
    return float(np.square(terms).sum() / whole.total[WEIGHT] ** 2)


def measure_auc(reference: ScoreSample, partner: ScoreSample) -> Auc:
    below = 1 - _outscored_by(reference, partner.ascending)
    area = float(np.average(below, weights=partner.ascending_weights))
    variance = _squared_error(below - area, partner.ascending_weights, partner)
    for start in range(0, reference.size, BLOCK):
        block, weights = slice(start, start + BLOCK), reference.ascending_weights
        deviations = _outscored_by(partner, reference.ascending[block]) - area
        variance += _squared_error(deviations, None if weights is None else weights[block], reference)
    if 0 < area < 1:
        # On the logit scale, where the interval stays inside (0, 1) and is skewed as it should be.
        spread = math.sqrt(variance) / (area * (1 - area))
        return Auc.from_draws(area, area / (area + (1 - area) * np.exp(-spread * normal_draws())))
    # Perfect separation shows no variance. Bound it as so many independent pairs, all in order.
    pairs = min(each.total[WEIGHT] ** 2 / each.total[SQUARES] for each in (reference, partner))
    in_order = np.linspace(0, 1, DRAWS + 2)[1:-1] ** (1 / pairs)
    return Auc.from_draws(area, in_order if area >= 1 else 1 - in_order)


def measure_auc_change(reference: Pair, partner: Pair) -> Estimate:
    variance = 0.0
    for own, other in ((partner, reference), (reference, partner)):
        changes = _outscored_by(other[1], own[1].values) - _outscored_by(other[0], own[0].values)
        change = float(np.average(changes, weights=own[0].weights))
        variance += _squared_error(changes - change, own[0].weights, own[0])
    # The last mean is over background events, of the share of partner events above: the AUC itself.
    return Estimate.from_draws(change, change + math.sqrt(variance) * normal_draws(), SIGNED)


def _spearman(levels: Sequence[np.ndarray], weights: np.ndarray) -> float:
    centred = []
    for level in levels:
        at_level = np.bincount(level, weights)
        if np.count_nonzero(at_level) < 2:
            return math.nan
        centred.append((np.cumsum(at_level) - (at_level + at_level.sum()) / 2)[level])
    x, y = centred
    spreads = ((weights * x) @ x) * ((weights * y) @ y)
    return float((weights * x) @ y / math.sqrt(spreads)) if spreads > 0 else math.nan


def measure_rank_correlation(pair: Pair, seed: int) -> Estimate:
    levels = [np.unique(each.values, return_inverse=True)[1] for each in pair]
    weights = np.ones(pair[0].size) if pair[0].weights is None else pair[0].weights
    value = _spearman(levels, weights)
    groups = np.random.default_rng(seed).permutation(len(weights)) % JACKKNIFE_GROUPS
    left_out = [_spearman(levels, weights * (groups != group)) for group in range(JACKKNIFE_GROUPS)]
    error = float(np.std(left_out)) * math.sqrt(JACKKNIFE_GROUPS - 1) * JACKKNIFE_WIDENING
    if pair[0].total[COUNT] < JACKKNIFE_GROUPS or math.isnan(error):
        return Estimate.from_draws(value, np.sign(normal_draws()), SIGNED)
    return Estimate.from_draws(value, value + error * normal_draws(), SIGNED)
