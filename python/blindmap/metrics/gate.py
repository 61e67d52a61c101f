"""A release gate on drift."""

from dataclasses import dataclass
from enum import StrEnum

from blindmap.errors import InputError
from blindmap.metrics.results import Analysis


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
            f"{self.partner} at alpha = {self.alpha:g} ({self.reading} threshold)"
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
