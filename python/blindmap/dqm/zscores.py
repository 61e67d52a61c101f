"""From residuals to a decision: `ResidualStatistics.fit` on good data, `z_scores` a window, then `gap_score`.

>>> gap_score(np.array([1.0, 8.0, 2.0])).item()
0.75
"""

from dataclasses import dataclass

import numpy as np

from blindmap.errors import InputError

WINDOW = 5
GAP_THRESHOLD = 0.3


@dataclass(frozen=True, eq=False)
class ResidualStatistics:
    """Each channel's mean residual and spread. A channel with zero spread is not judged."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, residuals: np.ndarray, live: np.ndarray | None = None) -> "ResidualStatistics":
        """From (lumisections, channels) residuals of good data. Channels not `live` get zero spread."""
        if len(residuals) < 2:
            raise InputError(f"A spread needs 2 lumisections or more, not {len(residuals)}.")
        # The mean of equal numbers can round, and leave a tiny spread where there is none.
        varies = np.ptp(residuals, axis=0) > 0
        judged = varies if live is None else varies & live
        spread = residuals.std(axis=0, ddof=1, dtype=np.float64)
        return cls(residuals.mean(axis=0, dtype=np.float64), np.where(judged, spread, 0))

    @property
    def judged(self) -> np.ndarray:
        return self.spread > 0


def windows(values: np.ndarray, length: int = WINDOW) -> np.ndarray:
    """(lumisections, ...) -> (windows, length, ...), without the last short window."""
    if length < 1:
        raise InputError(f"A window holds 1 lumisection or more, not {length}.")
    whole = len(values) // length
    return values[: whole * length].reshape(whole, length, *values.shape[1:])


def signed_z_scores(residuals: np.ndarray, statistics: ResidualStatistics) -> np.ndarray:
    """(..., T, channels) -> (..., channels). Residuals are prediction - data: a dead channel is positive."""
    length = residuals.shape[-2]
    excess = residuals.sum(axis=-2, dtype=np.float64) - length * statistics.mean
    return _ratio(excess, np.sqrt(length) * statistics.spread)


def z_scores(residuals: np.ndarray, statistics: ResidualStatistics) -> np.ndarray:
    """Equation 4.11, on (..., T, channels) residuals."""
    return np.abs(signed_z_scores(residuals, statistics))


def counting_z_scores(
    counts: np.ndarray, expected: np.ndarray, events: np.ndarray | None = None
) -> np.ndarray:
    """The Z-scores of one who knows the true means of (..., T, channels) counts: the counting limit.

    The counts are Poisson, or binomial in (..., T) `events`.
    """
    variance = expected if events is None else expected * (1 - expected / events[..., None])
    seen, mean, variance = (part.sum(axis=-2, dtype=np.float64) for part in (counts, expected, variance))
    return _ratio(np.abs(seen - mean), np.sqrt(variance))


def gap_score(z: np.ndarray, faults: int = 1) -> np.ndarray:
    """Equation 4.12, (Z1 - Z2) / Z1, over the last axis; 0 where every Z is 0.

    With `faults` above 1, the widest gap that follows any of that many largest Z-scores, over Z1.
    """
    return _gaps(z, faults).max(axis=-1)


def channels_above_gap(z: np.ndarray, faults: int = 1) -> np.ndarray:
    """How many channels lie above the gap that `gap_score` measures."""
    return _gaps(z, faults).argmax(axis=-1) + 1


def _gaps(z: np.ndarray, faults: int) -> np.ndarray:
    if faults < 1 or z.shape[-1] < 2:
        raise InputError(f"A gap needs 2 channels and 1 fault or more, not {z.shape[-1]} and {faults}.")
    largest = np.sort(z, axis=-1)[..., ::-1][..., : faults + 1]
    return _ratio(-np.diff(largest, axis=-1), largest[..., :1])


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)
