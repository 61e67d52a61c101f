"""A release gate on drift and on rate."""

from dataclasses import dataclass
from enum import StrEnum

from blindmap.errors import InputError
from blindmap.metrics.results import Analysis

DEFAULT_RATE_FACTOR = 1.5


class ThresholdMode(StrEnum):
    RECALIBRATED = "recalibrated"
    FIXED = "fixed"
    BOTH = "both"


@dataclass(frozen=True)
class Breach:
    selector: str
    partner: str
    alpha: float
    reading: ThresholdMode
    drift: float
    drift_ci: tuple[float, float]

    def __str__(self) -> str:
        return (
            f"{self.selector} loses {self.drift:.4g} [{self.drift_ci[0]:.4g}, {self.drift_ci[1]:.4g}] of "
            f"{self.partner} at a rate of {self.alpha:g} ({self.reading} threshold)"
        )


@dataclass(frozen=True)
class RateBreach:
    selector: str
    alpha: float
    fixed_alpha: float
    rate_hz: float | None

    def __str__(self) -> str:
        factor = self.fixed_alpha / self.alpha
        rates = f"{self.alpha:g} to {self.fixed_alpha:.3g} of the background"
        rates = f"{self.rate_hz:,.0f} to {self.rate_hz * factor:,.0f} Hz" if self.rate_hz else rates
        return f"{self.selector}'s rate at the same threshold rises {factor:,.1f}-fold, from {rates}"


def rate_breaches(analysis: Analysis, factor: float = DEFAULT_RATE_FACTOR) -> list[RateBreach]:
    """The stages whose rate at the baseline's threshold is over `factor` times alpha, beyond chance."""
    if not factor >= 1:
        raise InputError(f"The limit on the rate is a factor of 1 or more, not {factor:g}.")
    rates = {point.alpha: point.rate_hz for point in analysis.operating_points}
    over = (
        row
        for row in analysis.drift
        if row.fixed_alpha > factor * row.alpha and row.fixed_alpha.ci[0] > row.alpha
    )
    return list(
        dict.fromkeys(RateBreach(r.selector, r.alpha, float(r.fixed_alpha), rates[r.alpha]) for r in over)
    )


def drift_breaches(
    analysis: Analysis, limit: float, reading: ThresholdMode = ThresholdMode.RECALIBRATED
) -> list[Breach]:
    """The stages whose measured drift is above `limit`, for any class and alpha."""
    if not 0 <= limit < 1:
        raise InputError(
            f"The drift limit is a share of events, from 0 to under 1, not {limit:g}. 2% is 0.02."
        )
    if not analysis.drift:
        raise InputError("There is no drift to check: that needs a baseline and at least one other selector.")
    return [
        Breach(row.selector, row.partner, row.alpha, kind, float(drift), drift.ci)
        for row in analysis.drift
        for kind, drift in ((ThresholdMode.RECALIBRATED, row.drift), (ThresholdMode.FIXED, row.fixed_drift))
        # A difference of shares rounds, and a loss of exactly the limit is allowed.
        if reading in (kind, ThresholdMode.BOTH) and round(drift, 12) > limit
    ]
