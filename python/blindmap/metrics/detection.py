"""Threshold, detection and assimilation of one selector, and the gap between its two directions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from blindmap.errors import InputError
from blindmap.metrics.estimate import UNBOUNDED, Estimate, difference
from blindmap.metrics.rates import FEW_TAIL_EVENTS, events_needed
from blindmap.metrics.resampling import draw_thresholds, share_above
from blindmap.metrics.sample import SQUARES, WEIGHT, ScoreSample

# Ties that hold the rate below this part of alpha earn a warning.
WELL_UNDER = 0.8


@dataclass(frozen=True, kw_only=True)
class Retention:
    """What one threshold keeps. Shares are 0 to 1."""

    alpha: float
    """The share of the background that may be kept."""
    threshold: Estimate
    """An event is kept if its score is strictly beyond this."""
    achieved_alpha: float
    """The share of background events kept; ties can hold it under alpha."""
    detection: Estimate
    """The share of signal events kept."""
    assimilation: Estimate
    """The inefficiency: the share of the signal that is missed."""
    warnings: tuple[str, ...]
    """Of too few events, or of ties."""

    @property
    def detection_ci(self) -> tuple[float, float]:
        """The 95% interval of `detection`."""
        return self.detection.ci


@dataclass(frozen=True, kw_only=True)
class Gap:
    """The shares missed in the two directions of a pair of classes."""

    alpha: float
    """The share of each background that is kept."""
    forward_assimilation: Estimate
    """The share of the signal that is missed."""
    reverse_assimilation: Estimate
    """The same, with the classes exchanged."""
    gap: Estimate
    """Forward minus reverse."""


def retention(
    reference_scores: ArrayLike,
    partner_scores: ArrayLike,
    alpha: float = 1e-3,
    seed: int = 0,
    *,
    reference_weights: ArrayLike | None = None,
    partner_weights: ArrayLike | None = None,
    low_is_anomalous: bool = False,
) -> Retention:
    """How much of the signal class a threshold keeps when it keeps a share `alpha` of the reference.

    The background events must be held out from training. `seed` moves the intervals only.

    >>> r = retention(range(1000), [500, 989, 990, 2000], alpha=0.01)
    >>> r.threshold, r.achieved_alpha, r.detection
    (989.0, 0.01, 0.5)
    """
    sign = -1 if low_is_anomalous else 1
    reference = ScoreSample.checked(reference_scores, reference_weights, "reference", sign)
    partner = ScoreSample.checked(partner_scores, partner_weights, "partner", sign)
    return measure_retention(reference, partner, alpha, seed, sign)


def measure_retention(
    reference: ScoreSample, partner: ScoreSample, alpha: float, seed: int, sign: int
) -> Retention:
    """`retention` of samples whose scores were multiplied by `sign`, which the threshold gives back."""
    rng = np.random.default_rng(seed)
    thresholds = draw_thresholds(reference, alpha, rng)
    kept = share_above(partner, thresholds, rng)
    achieved = float(reference.above(thresholds[0])[WEIGHT] / reference.total[WEIGHT])
    return Retention(
        alpha=alpha,
        threshold=Estimate.of(sign * thresholds, UNBOUNDED),
        achieved_alpha=achieved,
        detection=Estimate.of(kept),
        assimilation=Estimate.of(1 - kept),
        warnings=_warnings(reference, alpha, thresholds[0], achieved),
    )


def _warnings(reference: ScoreSample, alpha: float, threshold: float, achieved: float) -> tuple[str, ...]:
    found = []
    tail = reference.at_or_above(threshold)
    events = reference.budget(alpha) * tail[WEIGHT] / tail[SQUARES]
    if events < FEW_TAIL_EVENTS:
        remedy = (
            f"{events_needed(alpha, FEW_TAIL_EVENTS):,} events would give {FEW_TAIL_EVENTS}"
            if reference.weights is None
            else "that is an effective number, from the weights"
        )
        found.append(
            f"At a rate of {alpha:g} the threshold rests on only {events:.2g} of the background events, "
            f"so even its interval is rough; {remedy}."
        )
    tied = int((tail - reference.above(threshold))[0])
    if tied > 1 and achieved < WELL_UNDER * alpha:
        cause = "saturate at the most anomalous score" if achieved == 0 else "tie at the threshold"
        found.append(
            f"At a rate of {alpha:g} the achieved rate is only {achieved:.3g}, because {tied:,} background "
            f"events {cause}. A score with more {'range' if achieved == 0 else 'bits'} would use the rate."
        )
    return tuple(found)


def directional_gap(forward: Retention, reverse: Retention, seed: int = 0) -> Gap:
    """Assimilation with P as the background, less assimilation with the roles of P and Q exchanged."""
    if forward.alpha != reverse.alpha:
        raise InputError(f"The two directions need one alpha, not {forward.alpha:g} and {reverse.alpha:g}.")
    return Gap(
        alpha=forward.alpha,
        forward_assimilation=forward.assimilation,
        reverse_assimilation=reverse.assimilation,
        gap=difference(forward.assimilation, reverse.assimilation, seed),
    )
