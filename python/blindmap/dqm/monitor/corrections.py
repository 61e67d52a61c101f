"""What the networks add to the reference: they may know which channels rise and fall together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.reference import Reference, WindowFit
from blindmap.dqm.monitor.robust import median, width

SCREEN_Z = 5
_MAX_DEPARTURE_SPREADS = 4
_MAX_DEPARTURE = 0.5
_MIN_VARIANCE_RATIO = 0.05
_TINY = 1e-14


def departures(
    members: Sequence[Member], reference: Reference, counts: np.ndarray, fit: WindowFit
) -> np.ndarray:
    """(members, windows, live channels): each prediction over the expectation, less the level and modes.

    Gross faults are put back to their expected values first, or they would spoil the networks' scaling and
    spread over a whole patch.
    """
    found = reference.deviations(fit)
    gross = fit.ignored | (np.abs(found.z[0]) > SCREEN_Z)
    seen = counts.compress(reference.live, axis=-1)
    healthy = (seen * ~gross[:, None]).sum(axis=2, keepdims=True) + _TINY
    expected = fit.expected[:, None] * healthy / healthy.sum(axis=1, keepdims=True)
    screened = np.zeros(counts.shape, np.float32)
    screened[..., reference.live] = np.where(gross[:, None], expected, seen)
    predicted = np.array([member.expected_counts(screened).sum(axis=1) for member in members])
    departure = (predicted[..., reference.live] / fit.expected - 1).clip(-1, 1)
    return departure - departure @ np.linalg.pinv(reference.basis) @ reference.basis


@dataclass(frozen=True, eq=False)
class Corrections:
    """A row for each member."""

    offset: np.ndarray
    """Its usual departure, which says nothing new."""
    limit: np.ndarray
    """A member is not believed beyond the departures that it showed on good data."""
    slope: np.ndarray
    """The regression slope of held-out counts on the departure: 0 for a network that knows nothing more."""
    explained: np.ndarray
    """The share of the held-out variance that it takes away."""
    together: np.ndarray
    """The share that all of them take away."""
    variance_ratio: np.ndarray
    """The variance from window to window with all the members, over that without."""

    @classmethod
    def centred_on(cls, usual: np.ndarray) -> "Corrections":
        """From the departures on data that the reference was fitted to. No member is believed yet."""
        offset = median(usual.transpose(0, 2, 1))[..., 0]
        spread = width((usual - offset[:, None]).transpose(0, 2, 1))[..., 0]
        limit = np.minimum(_MAX_DEPARTURE_SPREADS * spread, _MAX_DEPARTURE)
        return cls(offset, limit, np.zeros(len(usual)), np.zeros(len(usual)), np.array(0.0), np.array(1.0))

    def weighed(self, departure: np.ndarray, reference: Reference, fit: WindowFit) -> "Corrections":
        """With the slopes that suit these windows, which neither a member nor the reference has seen."""
        z = reference.deviations(fit).z[0]
        error = fit.seen / fit.expected - 1
        weight = np.where(fit.ignored | (np.abs(z) > SCREEN_Z), 0, 1 / (fit.noise + width(error) ** 2))
        moved = self._moved(departure)
        slope = (weight * moved * error).sum(axis=(1, 2)) / ((weight * moved**2).sum(axis=(1, 2)) + _TINY)
        weighed = replace(self, slope=slope.clip(0, 1))

        def left(change: np.ndarray, error: np.ndarray = error) -> np.ndarray:
            return ((weight * (error - change) ** 2).sum(axis=(-2, -1)) + _TINY) / (
                (weight * error**2).sum() + _TINY
            )

        change = weighed._change(departure)
        ratio = left(change - change.mean(axis=0), error - error.mean(axis=0))
        return replace(
            weighed,
            explained=1 - left(weighed.slope[:, None, None] * moved),
            together=np.array(1 - left(change)),
            variance_ratio=np.array(np.clip(ratio, _MIN_VARIANCE_RATIO, 1)),
        )

    def applied(self, departure: np.ndarray, fit: WindowFit) -> WindowFit:
        expected = fit.expected * (1 + self._change(departure)).astype(np.float32)
        return replace(fit, expected=expected, variance_ratio=float(self.variance_ratio))

    def _moved(self, departure: np.ndarray) -> np.ndarray:
        return (departure - self.offset[:, None]).clip(-self.limit[:, None], self.limit[:, None])

    def _change(self, departure: np.ndarray) -> np.ndarray:
        """The members' mean, so that more of them raise no more false alarms."""
        return (self.slope[:, None, None] * self._moved(departure)).mean(axis=0)
