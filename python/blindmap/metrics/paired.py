"""Two selectors on the same events: drift, miss overlap, and what the second adds to the first.

Each function takes `reference` and `partner` as pairs of score arrays, `(first, second)`, in which equal
positions are the same event. High scores are anomalous; negate a selector that works the other way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from blindmap.errors import InputError
from blindmap.metrics.estimate import SIGNED, Estimate
from blindmap.metrics.rates import threshold
from blindmap.metrics.resampling import (
    JEFFREYS,
    SharedReference,
    Trials,
    candidates,
    draw_weights,
    joint_misses,
    joint_thresholds,
)
from blindmap.metrics.sample import COUNT, SQUARES, WEIGHT, ScoreSample

Pair = tuple[ScoreSample, ScoreSample]


@dataclass(frozen=True, kw_only=True)
class Drift:
    """Drift is the rise in assimilation, so a positive one is a loss. `fixed_` keeps the first threshold."""

    alpha: float
    """The share of the background that may be kept."""
    drift: Estimate
    """With each stage calibrated to the rate."""
    lost: int
    """Signal events that only the first stage keeps."""
    gained: int
    """Signal events that only the second stage keeps."""
    fixed_drift: Estimate
    """With the first stage's threshold for both."""
    fixed_lost: int
    """As `lost`, with that threshold."""
    fixed_gained: int
    """As `gained`, with that threshold."""
    fixed_alpha: Estimate
    """The rate to which the second stage then moves."""
    tail_survival: Estimate
    """Of the signal events that the first keeps, the share that the second keeps."""
    reference_tail_survival: Estimate
    """The same for background events."""
    inherited_misses: Estimate
    """Of the signal events that the first misses, the share the second misses."""


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """How far two selectors miss the same partner events."""

    alpha: float
    """The share of the background that each may keep."""
    q_a: Estimate
    """The share of signal events that the first selector misses."""
    q_b: Estimate
    """The share that the second misses."""
    q_ab: Estimate
    """The share that both miss."""
    excess: Estimate
    """Q_ab - q_a q_b: zero for independent misses."""
    phi: Estimate
    """The correlation of the misses; NaN if a selector misses all events or none."""


@dataclass(frozen=True, kw_only=True)
class SecondSelector:
    """The first selector at half of alpha, or the second with the rest of the rate."""

    alpha: float
    """The share of the background that they may keep together."""
    first_threshold: float
    """At half of the rate."""
    second_threshold: float
    """At what is left of it."""
    achieved_alpha: float
    """The share that they do keep."""
    detection: Estimate
    """The share of the signal that either keeps."""
    gain: Estimate
    """Over the first selector alone at the whole rate."""


def checked_pair(scores: Sequence[ArrayLike], weights: ArrayLike | None, role: str) -> Pair:
    if len(scores) != 2:
        raise InputError(f"Give the {role} scores as two arrays, (first, second), not {len(scores):,}.")
    first, second = (ScoreSample.checked(each, weights, role) for each in scores)
    if first.size != second.size:
        raise InputError(
            f"Paired scores must be of the same events, but the {role} arrays have "
            f"{first.size:,} and {second.size:,}."
        )
    return first, second


def drift(
    reference: Sequence[ArrayLike],
    partner: Sequence[ArrayLike],
    alpha: float = 1e-3,
    seed: int = 0,
    *,
    reference_weights: ArrayLike | None = None,
    partner_weights: ArrayLike | None = None,
) -> Drift:
    """What changes from a float model to its firmware, or from a teacher to its student."""
    references = checked_pair(reference, reference_weights, "reference")
    return measure_drift(references, checked_pair(partner, partner_weights, "partner"), alpha, seed)


def overlap(
    reference: Sequence[ArrayLike],
    partner: Sequence[ArrayLike],
    alpha: float = 1e-3,
    seed: int = 0,
    *,
    reference_weights: ArrayLike | None = None,
    partner_weights: ArrayLike | None = None,
) -> Overlap:
    """Whether two selectors, each calibrated to `alpha`, miss the same partner events."""
    references = checked_pair(reference, reference_weights, "reference")
    return Overlaps(references, checked_pair(partner, partner_weights, "partner"), alpha, seed).of(0, 1)


def second_selector(
    reference: Sequence[ArrayLike],
    partner: Sequence[ArrayLike],
    alpha: float = 1e-3,
    seed: int = 0,
    *,
    reference_weights: ArrayLike | None = None,
    partner_weights: ArrayLike | None = None,
) -> SecondSelector:
    """What the first selector gains by sharing its rate with the second."""
    references = checked_pair(reference, reference_weights, "reference")
    return measure_second(references, checked_pair(partner, partner_weights, "partner"), alpha, seed)


def _outcomes(a: Trials, b: Trials) -> np.ndarray:
    """Tallies of the events kept by both, the first only, the second only and neither: (3, 4, trials)."""
    total, neither = a.sample.total[:, None], joint_misses(a, b)
    only_a, only_b = total - b.kept - neither, total - a.kept - neither
    return np.stack([a.kept - only_a, only_a, only_b, neither], axis=1)


def _shares(
    outcomes: np.ndarray, partner: Pair, rng: np.random.Generator, prior: float | np.ndarray = JEFFREYS
) -> np.ndarray:
    weights = draw_weights(outcomes, partner[0], rng, prior)
    return weights / weights.sum(axis=0)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full_like(part, np.nan), where=whole > 0)


def _contrast(trials: np.ndarray, tied: bool) -> Estimate:
    """A signed comparison of the two selectors.

    Resampling averages over the few events near the thresholds, which pulls a comparison of like selectors
    toward the truth, and plain percentiles then cover it nearly always. So the draws are moved back to the
    observed value, unless scores tie: then the draws are jumps between codes, and their places matter.
    """
    shift = 0.0 if tied else trials[0] - np.median(trials[1:])
    return Estimate.from_draws(trials[0], trials[1:] + shift, SIGNED)


def _is_tied(reference: ScoreSample, thresholds: np.ndarray) -> bool:
    """Whether the threshold usually falls on a score that several events share."""
    return bool((reference.at_or_above(thresholds) - reference.above(thresholds))[COUNT].mean() > 1.5)


def measure_drift(reference: Pair, partner: Pair, alpha: float, seed: int) -> Drift:
    rng = np.random.default_rng(seed)
    a, b = reference
    observed_a, observed_b = threshold(a, alpha), threshold(b, alpha)
    near_a = candidates(a, observed_a)
    shared = SharedReference([(a, near_a), (b, candidates(b, observed_b)), (b, near_a)], rng)
    thresholds_a = shared.thresholds(0, alpha, observed_a)
    thresholds_b = shared.thresholds(1, alpha, observed_b)

    # Bit-exact stages cannot disagree on an event, so their drift is zero with no interval around it.
    identical = all(np.array_equal(first.values, second.values) for first, second in (reference, partner))
    disagreeing = 0.0 if identical else JEFFREYS
    prior = np.array([[JEFFREYS], [disagreeing], [disagreeing], [JEFFREYS]])

    first = Trials(partner[0], thresholds_a)
    recalibrated = _outcomes(first, Trials(partner[1], thresholds_b))
    both, lost, gained, neither = _shares(recalibrated, partner, rng, prior)
    fixed = _outcomes(first, Trials(partner[1], thresholds_a))
    _, fixed_lost, fixed_gained, _ = _shares(fixed, partner, rng, prior)

    kept_a, kept_b = shared.kept(0, thresholds_a), shared.kept(1, thresholds_b)
    tail = a.at_or_above(observed_a)
    unseen = rng.gamma(prior[:2], tail[SQUARES] / tail[WEIGHT], size=(2, len(thresholds_a)))
    unseen[:, 0] = 0
    survived, dropped = unseen + np.array([shared.weight_of(kept_a & each) for each in (kept_b, ~kept_b)])
    rate = shared.weight_of(shared.kept(2, thresholds_a)) + unseen[1]
    tied = _is_tied(a, thresholds_a) or _is_tied(b, thresholds_b)
    return Drift(
        alpha=alpha,
        drift=_contrast(lost - gained, tied),
        lost=int(recalibrated[COUNT, 1, 0]),
        gained=int(recalibrated[COUNT, 2, 0]),
        fixed_drift=_contrast(fixed_lost - fixed_gained, tied),
        fixed_lost=int(fixed[COUNT, 1, 0]),
        fixed_gained=int(fixed[COUNT, 2, 0]),
        fixed_alpha=Estimate.of(rate / shared.total),
        tail_survival=Estimate.of(_ratio(both, both + lost)),
        reference_tail_survival=Estimate.of(_ratio(survived, survived + dropped)),
        inherited_misses=Estimate.of(_ratio(neither, neither + gained)),
    )


class Overlaps:
    """The overlap of any two of many selectors. What concerns one selector alone is done once."""

    def __init__(
        self, references: Sequence[ScoreSample], partners: Sequence[ScoreSample], alpha: float, seed: int
    ) -> None:
        self._alpha, self._rng = alpha, np.random.default_rng(seed)
        thresholds = joint_thresholds(references, alpha, self._rng)
        self._trials = list(map(Trials, partners, thresholds))
        self._tied = list(map(_is_tied, references, thresholds))

    def of(self, a: int, b: int) -> Overlap:
        pair = self._trials[a], self._trials[b]
        shares = _shares(_outcomes(*pair), (pair[0].sample, pair[1].sample), self._rng)
        return _overlap(shares, self._alpha, self._tied[a] or self._tied[b])


def _overlap(shares: np.ndarray, alpha: float, tied: bool) -> Overlap:
    both, only_a, only_b, neither = shares
    q_a, q_b = neither + only_b, neither + only_a
    # Equal to q_ab - q_a q_b, without its cancellation when nearly everything is missed.
    excess = both * neither - only_a * only_b
    return Overlap(
        alpha=alpha,
        q_a=Estimate.of(q_a),
        q_b=Estimate.of(q_b),
        q_ab=Estimate.of(neither),
        excess=_contrast(excess, tied),
        phi=_contrast(_ratio(excess, np.sqrt(q_a * (both + only_a) * q_b * (both + only_b))), tied),
    )


def measure_second(reference: Pair, partner: Pair, alpha: float, seed: int) -> SecondSelector:
    rng = np.random.default_rng(seed)
    a, b = reference
    # The split is fixed beforehand: one chosen for the best detection would be tuned on the partner.
    observed_alone, observed_a = threshold(a, alpha), a.cut(a.budget(alpha / 2))
    rest = ScoreSample(b.values, b.weights, a.values <= observed_a)
    observed_b = rest.cut(a.budget(alpha) - a.above(observed_a)[WEIGHT])
    cuts = [(a, observed_alone), (a, observed_a), (b, observed_b)]
    shared = SharedReference([(sample, candidates(sample, at)) for sample, at in cuts], rng)
    alone = shared.thresholds(0, alpha, observed_alone)
    thresholds_a = np.maximum(shared.thresholds(1, alpha / 2, observed_a), alone)
    kept_a = shared.kept(1, thresholds_a)
    thresholds_b = shared.thresholds(2, alpha, observed_b, beside=kept_a)

    # Events that the first keeps alone but the pair misses move from "first only" to "lost".
    second = Trials(partner[1], thresholds_b)
    both, only_a, gained, neither = _outcomes(Trials(partner[0], alone), second).swapaxes(0, 1)
    lost = joint_misses(Trials(partner[0], thresholds_a), second) - neither
    kept, lost, gained, _ = _shares(np.stack([both + only_a - lost, lost, gained, neither], 1), partner, rng)
    return SecondSelector(
        alpha=alpha,
        first_threshold=observed_a,
        second_threshold=observed_b,
        achieved_alpha=float(shared.weight_of(kept_a | shared.kept(2, thresholds_b))[0] / shared.total[0]),
        detection=Estimate.of(kept + gained),
        gain=Estimate.of(gained - lost, SIGNED),
    )
