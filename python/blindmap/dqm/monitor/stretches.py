"""Good runs as short stretches of lumisections, and how far a window is from those that it resembles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blindmap.dqm.exposure import EVENTS
from blindmap.dqm.monitor.groups import Groups
from blindmap.dqm.runs import Run
from blindmap.dqm.zscores import WINDOW

STRETCHES = 20
"""Of each run."""
SYSTEMATIC = 0.02
"""No channel of a stretch counts as more precise than this."""
LIKE_LEVEL = 0.1
"""Stretches are at a like level if they are no further than this beyond the nearest."""
HARMLESS_SHARE = 0.25
"""Of a change of gain, or of whole rings, this much counts in a distance."""
_GAINS = np.exp(np.linspace(-0.3, 0.3, 31), dtype=np.float32)
_STEADY, _FLAT = 0.25, 0.01
_NOISE_SIGMAS = 3


@dataclass(frozen=True, eq=False)
class Stretches:
    """A row for each."""

    counts: np.ndarray
    """Each channel's mean in one lumisection."""
    lengths: np.ndarray
    events: np.ndarray
    """The mean in one lumisection, or NaN."""
    runs: np.ndarray
    """The place of its run among those given."""

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Stretches":
        """A lumisection far from its stretch's level, as in a scan of the beams, is no reference."""
        parts = []
        for place, run in enumerate(runs):
            totals, events = run.counts.sum(axis=1, dtype=np.float64), run.exposure[:, EVENTS]
            levels = totals / events if (events > 0).all() else totals
            for rows in np.array_split(np.arange(len(run)), np.clip(len(run) // WINDOW, 1, STRETCHES)):
                middle = np.sort(levels[rows])[len(rows) // 2]
                rows = rows[np.abs(levels[rows] - middle) <= _STEADY * middle]
                parts.append(
                    (run.counts[rows].mean(axis=0, dtype=np.float32), len(rows), events[rows].mean(), place)
                )
        return cls(*map(np.array, zip(*parts, strict=True)))

    def likeness(self, seen: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """(windows, stretches), Bhattacharyya's coefficient of the `kept` channels: 1 for the same shape."""
        ours, theirs = (
            np.sqrt(each[:, kept] / (each[:, kept].sum(axis=1, keepdims=True) + 1e-30), dtype=np.float64)
            for each in (seen, self.counts)
        )
        return ours @ theirs.T

    def continued(self, totals: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stretch nearest to each level, and its shape at that level, as late in a long fill.

        It follows the trend that the runs showed, for no more than they span.
        """
        gaps = self._gaps(totals, events)
        chosen, (slopes, span) = np.abs(gaps).argmin(axis=1), self._trend
        moved = gaps[np.arange(len(gaps)), chosen].clip(-span, span)
        return chosen, self.counts[chosen] * np.exp(moved[:, None].astype(np.float32) * slopes)

    @cached_property
    def _trend(self) -> tuple[np.ndarray, float]:
        """The slope of each channel's logarithm in the level, within runs; and the widest run's span."""
        totals = self.counts.sum(axis=1)
        levels = self._gaps(totals, self.events)[:, 0]
        logs, span = np.log((self.counts + 1) / (totals[:, None] + 1)), 0.0
        for run in np.unique(self.runs):
            own = self.runs == run
            levels[own] -= levels[own].mean()
            span = max(span, float(np.ptp(levels[own])))
        return (levels @ logs / (levels @ levels + _FLAT**2)).astype(np.float32), span

    def _gaps(self, totals: np.ndarray, events: np.ndarray) -> np.ndarray:
        """(windows, stretches): the logarithm of their levels' ratio, per event if events are known."""
        gaps = np.log((totals[:, None] + 1) / (self.counts.sum(axis=1) + 1), dtype=np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            return gaps - np.nan_to_num(np.log(events[:, None] / self.events), posinf=0, neginf=0)

    def at_like_level(self, run: int, totals: np.ndarray, events: np.ndarray) -> np.ndarray:
        """(windows, stretches), among that run's. `totals` and `events` are per lumisection."""
        gaps = np.abs(self._gaps(totals, events))
        gaps[:, self.runs != run] = np.inf
        return gaps <= gaps.min(axis=1, keepdims=True) + LIKE_LEVEL


def distances(
    seen: np.ndarray,
    shapes: np.ndarray,
    lengths: np.ndarray,
    dispersion: np.ndarray,
    kept: np.ndarray,
    freedom: Groups | bool,
) -> np.ndarray:
    """(windows,): by what share a typical channel differs from its stretch, beyond their noise.

    It is a chi-square, as a size. `seen`, `shapes` and `kept` are (windows, channels), and `lengths` are the
    stretches'. `freedom` is what changes from one good run to the next: rings, or if true a spectrum's gain.
    """

    def scale_of(shapes: np.ndarray) -> np.ndarray:
        return totals / ((shapes * kept).sum(axis=1, keepdims=True) + 1e-30)

    def from_shapes(shapes: np.ndarray) -> np.ndarray:
        scale = scale_of(shapes)
        expected = scale * shapes
        noise = dispersion * expected * (1 + scale / lengths[:, None])
        weights = kept / (noise + (SYSTEMATIC * expected) ** 2 + dispersion)
        excess = (weights * ((seen - expected) ** 2 - noise)).sum(axis=1)
        # Few counts must not pass for a distance.
        excess -= _NOISE_SIGMAS * np.sqrt(2 * ((weights * (noise + dispersion)) ** 2).sum(axis=1))
        return np.sqrt(excess.clip(0) / ((weights * expected**2).sum(axis=1) + 1e-30))

    seen, shapes = seen.astype(np.float64), shapes.astype(np.float64)
    totals = (seen * kept).sum(axis=1, keepdims=True)
    plain = from_shapes(shapes)
    if isinstance(freedom, Groups):
        ours, theirs = (freedom.means(each * kept)[0] for each in (seen, shapes))
        shifts = np.where(theirs > 0, ours / (scale_of(shapes) * theirs + 1e-30) - 1, 0)
        rest = from_shapes(shapes * (1 + freedom.to_channels(shifts)))
    else:
        rest = np.min([from_shapes(_at_gain(shapes, gain)) for gain in _GAINS], axis=0) if freedom else plain
    return np.maximum(np.minimum(rest, plain), HARMLESS_SHARE * plain)


def _at_gain(shapes: np.ndarray, gain: float) -> np.ndarray:
    """Spectra whose axis is stretched. The last bin is often the overflow, and follows the one before."""
    bins = shapes.shape[1] - 1
    places = ((np.arange(bins) + 0.5) / gain - 0.5).clip(0, bins - 1)
    below = np.minimum(places.astype(int), bins - 2)
    logs = np.log(shapes + 1e-3)
    moved = logs[:, below] + (places - below) * (logs[:, below + 1] - logs[:, below])
    return np.exp(np.column_stack([moved, logs[:, -1] + moved[:, -1] - logs[:, -2]]))
