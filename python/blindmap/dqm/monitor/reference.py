"""What good data look like, and a window set against that. It needs no network.

    log expected = log mean_counts + level + scores . modes

The level and the scores are fitted afresh to the healthy channels of each window, so a change in the number
of events or in the running conditions moves no channel's Z. How far they have moved is judged apart.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blindmap.dqm.exposure import EVENTS, LUMINOSITY, unknown
from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.groups import Groups, boxes_of, rings_of
from blindmap.dqm.monitor.memory import RunMemory
from blindmap.dqm.monitor.robust import densest, excess_variance, median, shrink, width
from blindmap.dqm.monitor.spectra import follow_the_shape
from blindmap.dqm.monitor.stretches import Stretches, distances
from blindmap.dqm.monitor.verdict import DEAD_BELOW

MIN_SPREAD, MIN_BOX_SPREAD = 0.006, 0.01
"""However precise a channel or a box is, a shift under about five times this is no fault."""
LEAK = 0.1
"""Excursions one way pull the mean along, so this share of their size is allowed the other way too."""
FREE_RING_SHIFT = 0.05
MAX_DRIFT = 0.2
SILENT_Z = 8
"""A channel that should count this many sigma and counts next to nothing is dead, whatever else varies."""
STRAY_Z = 5
"""A channel so far out is a fault of its own, and no part of a change of shape."""
NO_EXPOSURE = -1
SETTLED = 1
_FIT_STEPS = 4
_INLIER_Z = 3.5
_RING_SPREADS, _BOX_SPREADS = 6, 4
MIN_GROUPS = 8
_MIN_BOXES = 3
_BAND_CHANNELS, _MAX_BANDS = 1000, 6
_MIN_BINS, _NEIGHBOURS = 24, 2
# Just under half, so that one of two equal halves can be the healthy one. Normal values span 1.2 sigma.
_HEALTHY_SHARE, _HEALTHY_SPAN = 0.45, 1.2
_SMOOTH_ERROR = 0.2
_MIN_Z = 2
_LINEAR_BELOW = 3
_MIN_MISS_CHANCE = 0.01
_SKIP, _KEEP = np.float32(np.nan), np.float32(0)


@dataclass(frozen=True)
class WindowFit:
    """A row for each window, and a column for each live channel."""

    seen: np.ndarray
    expected: np.ndarray
    noise: np.ndarray
    """The relative variance of `seen`."""
    level: np.ndarray
    """(windows,): the logarithm of the overall rate in one lumisection."""
    scores: np.ndarray
    """(windows, modes)."""
    ignored: np.ndarray
    """True for a channel that has no say in the fit: silent, masked, or in a box that is out of line."""
    exposure: np.ndarray
    """(windows, T, 3)."""
    variance_ratio: float = 1
    """The share of `noise` that is left after the members' corrections."""


@dataclass(frozen=True)
class Deviations:
    """A row for each window. A factor is seen over expected, and Z is positive for an excess."""

    z: np.ndarray
    """(views, windows, live channels): against the reference; against the run so far (SETTLED); and for a
    1-D histogram, against the neighbouring bins."""
    factor: np.ndarray
    silent_z: np.ndarray
    """By counting noise alone for a channel that is plainly dead, and otherwise 0."""
    boxes: Groups
    box_z: np.ndarray
    box_factor: np.ndarray
    changes: np.ndarray
    """(windows, 5), as shares of the counts: how far the shape is from that which goes with this level; the
    part of that which no mode describes; how far each of `Reference.rates` is out of range, or NaN; and how
    far the healthy channels are from the nearest good stretch."""
    overall: np.ndarray
    """(windows,): the whole detector's counts over those that its exposure calls for."""
    noise: np.ndarray
    """(windows,): the median channel's, as a share of its counts."""
    drift: np.ndarray
    """(windows,): the scatter of the healthy channels' gains, which widens every Z."""
    variance: np.ndarray
    """(windows, live channels): the relative variance of each factor from one window to the next."""
    unfitted: np.ndarray
    """`factor`, but in a spectrum without the modes, whose fit jumps about in changed conditions."""


@dataclass(frozen=True, eq=False)
class Reference:
    """Only `live` spans all channels. `fitting.fit_reference` makes one."""

    detector: Detector
    stretches: Stretches
    live: np.ndarray
    mean_counts: np.ndarray
    modes: np.ndarray
    """(modes, live channels): the ways in which the whole shape moved, within and between good runs."""
    dispersion: np.ndarray
    """Each channel's variance, over that of Poisson or binomial counts."""
    coherence: np.ndarray
    """(boxes,): the variance of a box as a whole, over that of its mean channel. They may move together."""
    wander: np.ndarray
    """(2, live channels): the slow relative variance of an unsteady channel, downwards and upwards."""
    flickers: np.ndarray
    """True for a channel that falls silent now and then in good data."""
    binomial: np.ndarray
    """Whether a channel counts at most once in each event."""
    per: np.ndarray
    """The column of the exposure to which counts are proportional, or NO_EXPOSURE."""
    mean_exposure: np.ndarray
    mean_luminosity: np.ndarray
    """NaN if it is not known."""
    trend: np.ndarray
    """(2, modes): the scores as a line in the level."""
    trend_per_exposure: np.ndarray
    """Whether that level is taken for each unit of exposure."""
    luminosity_power: np.ndarray
    """The counts in one event rise as this power of the luminosity."""
    rate_ranges: np.ndarray
    """(2, 2): the lowest and the highest of each of `rates` in good data."""

    @cached_property
    def rings(self) -> Groups:
        return rings_of(self.detector, self.live)

    @cached_property
    def boxes(self) -> Groups:
        return boxes_of(self.detector, self.live)

    @cached_property
    def bands(self) -> list[np.ndarray]:
        """Channels that count about as much. A busy one saturates, and so drifts less than a quiet one."""
        order = np.argsort(self.mean_counts)
        return np.array_split(order, np.clip(len(order) // _BAND_CHANNELS, 1, _MAX_BANDS))

    @cached_property
    def basis(self) -> np.ndarray:
        """(1 + modes, live channels): the level, and then the modes."""
        return np.concatenate([np.ones((1, len(self.mean_counts)), np.float32), self.modes])

    @property
    def views(self) -> int:
        """How many `Deviations.z` has."""
        return 2 + self.is_spectrum

    @property
    def is_spectrum(self) -> bool:
        """Whether it is a line of bins whose neighbours can be expected to be alike."""
        return self.detector.is_line and len(self.mean_counts) >= _MIN_BINS

    def fit(
        self, counts: np.ndarray, exposure: np.ndarray | None = None, masked: np.ndarray | None = None
    ) -> WindowFit:
        """Of (windows, T, channels) counts and their (windows, T, 3) exposure."""
        exposure = unknown(*counts.shape[:2]) if exposure is None else exposure
        seen = counts.sum(axis=1, dtype=np.float32).compress(self.live, axis=-1)
        events = exposure[..., EVENTS].sum(axis=1, keepdims=True).astype(np.float32)
        weights = np.zeros((len(seen), len(self.basis)), np.float32)
        weights[:, :1] = rough_level(seen, self.mean_counts)
        pairs = (self.basis[:, None] * self.basis).reshape(-1, seen.shape[1]).T
        for step in range(_FIT_STEPS + 1):
            expected = self.mean_counts * np.exp((weights @ self.basis).clip(-60, 60))
            noise = self.noise(expected, events)
            ignored = self._silent_z(seen / expected, noise) > 0
            if masked is not None:
                ignored |= masked[self.live]
            deviation = soft_log(seen, expected) + np.where(ignored, _SKIP, _KEEP)
            ignored |= self.boxes.to_channels(self._healthy_boxes(deviation, noise)[0]) != 0
            if step == _FIT_STEPS:
                break
            deviation[ignored] = np.nan
            centred = deviation - densest(deviation, _HEALTHY_SHARE)[0] * (step == 0)
            variance = noise + excess_variance(centred, noise) + np.float32(MIN_SPREAD**2)
            precision = np.where(centred**2 < _INLIER_Z**2 * variance, 1 / variance, 0)
            # The unit matrix keeps a mode at rest when no healthy channel bears on it.
            normal = (precision @ pairs).reshape(len(seen), len(self.basis), -1) + np.eye(len(self.basis))
            # Near its mean the plain ratio is the unbiased one, which matters for small counts.
            error = np.nan_to_num(deviation if step < _FIT_STEPS - 1 else seen / expected - 1)
            weights += np.linalg.solve(normal, ((precision * error) @ self.basis.T)[..., None])[..., 0]
        level = weights[:, 0] - np.log(counts.shape[1])
        return WindowFit(seen, expected, noise, level, weights[:, 1:], ignored, exposure)

    def noise(self, expected: np.ndarray, events: np.ndarray) -> np.ndarray:
        """The relative variance of (rows, live channels) counts in (rows, 1) events, which may be NaN."""
        if not self.binomial:
            return self.dispersion / expected
        usual = (self.mean_counts / self.mean_exposure).astype(np.float32)
        chance = np.where(events > 0, expected / np.maximum(events, 1), usual)
        return self.dispersion * np.maximum(1 - chance, _MIN_MISS_CHANCE) / expected

    def deviations(self, fit: WindowFit, memory: RunMemory | None = None) -> Deviations:
        """Small shifts of whole rings are forgiven, and the scatter of healthy channels widens every Z."""
        factor, skip = fit.seen / fit.expected, np.where(fit.ignored, _SKIP, _KEEP)
        silent_z = self._silent_z(factor, fit.noise)
        fit = replace(fit, noise=fit.noise * np.float32(fit.variance_ratio))
        # Anscombe's power makes counting noise normal far into both tails.
        deviation = 1.5 * (factor ** np.float32(2 / 3) - 1) + np.minimum(fit.noise, 1) / 6
        shifts, ring_spread = self._ring_shifts(deviation + skip, fit.noise)
        deviation -= self.rings.to_channels(shifts)
        drift = self._drift(deviation + skip, fit.noise)
        variance = _total(fit.noise, drift)
        _, spread = self._healthy_boxes(deviation + np.where(silent_z > 0, _SKIP, _KEEP), fit.noise)
        own = np.maximum(self.boxes.variance_of_medians(variance), self._box_noise(fit.noise))
        box_spread = np.sqrt(np.maximum(own, spread**2))
        wander = np.where(deviation < 0, *self.wander)
        z = deviation / np.sqrt(variance + wander)
        rest = deviation - (memory or RunMemory()).offsets(deviation, fit.noise, drift)
        settled = rest / np.sqrt(_total(fit.noise, self._drift(rest + skip, fit.noise)) + wander)
        # A channel that returns to its reference value has no fault, whatever it did earlier in the run.
        views = [z, np.where(z * np.sign(rest) > _MIN_Z, settled, settled.clip(-_MIN_Z, _MIN_Z))]
        if self.views > len(views):
            views.append(_against_neighbours(deviation, skip, fit.noise + wander))
        scatter, rates = (
            np.sqrt(drift.mean(axis=1) + ring_spread[:, 0] ** 2),
            self.rates(fit.level, fit.exposure),
        )
        beyond = np.abs(rates - rates.clip(*self.rate_ranges.T))
        off = rates - self.rate_ranges.mean(axis=1)
        healthy = ~fit.ignored & (np.abs(z) <= STRAY_Z)
        for row in np.flatnonzero(~healthy.all(axis=1)) if self.is_spectrum else ():
            healthy[row] |= follow_the_shape(factor[row], fit.noise[row], ~healthy[row])
        mended = self._spread(np.where(healthy, fit.seen, fit.expected))
        distance = self.distances(
            fit.seen, healthy, self.stretches.likeness(mended, self.live).argmax(axis=1)
        )
        if distance.any():
            totals = mended.sum(axis=1) / fit.exposure.shape[1]
            continued = self.stretches.continued(totals, fit.exposure[..., EVENTS].mean(axis=1))
            distance = np.minimum(distance, self.distances(fit.seen, healthy, *continued))
        return Deviations(
            np.array(views),
            factor,
            np.where(self.flickers, 0, silent_z),
            self.boxes,
            self.boxes.medians(deviation) / box_spread.clip(MIN_BOX_SPREAD, None),
            self.boxes.medians(factor),
            np.column_stack(
                [np.hypot(self._shape_change(fit, rates[:, 0]), scatter), scatter, beyond, distance]
            ),
            np.exp(np.where(np.isnan(off[:, 1]), off[:, 0], off[:, 1])),
            np.sqrt(median(fit.noise))[:, 0],
            np.sqrt(median(drift))[:, 0],
            fit.noise + wander,
            fit.seen / self.mean_counts / np.exp(rough_level(fit.seen, self.mean_counts))
            if self.is_spectrum
            else factor,
        )

    def distances(
        self, seen: np.ndarray, kept: np.ndarray, chosen: np.ndarray, shapes: np.ndarray | None = None
    ) -> np.ndarray:
        """(windows,): of the `kept` live channels, from each window's `chosen` stretch, or `shapes`."""
        shapes = (self.stretches.counts[chosen] if shapes is None else shapes)[:, self.live]
        lengths = self.stretches.lengths[chosen]
        freedom = self.rings if len(self.rings) >= MIN_GROUPS else self.is_spectrum
        return distances(seen, shapes, lengths, self.dispersion, kept, freedom)

    def _spread(self, values: np.ndarray) -> np.ndarray:
        """(rows, live channels) -> (rows, channels)."""
        every = np.zeros((len(values), len(self.live)), values.dtype)
        every[:, self.live] = values
        return every

    def factors(self, counts: np.ndarray) -> np.ndarray:
        """(windows, T, channels) counts -> (windows, live channels), seen over expected."""
        fit = self.fit(counts)
        return fit.seen / fit.expected

    def least_expected(self, exposure: np.ndarray) -> np.ndarray:
        """(lumisections, live channels): the lowest stretch's counts, or less for a low exposure."""
        usual = np.array([self.mean_exposure if self.per == EVENTS else np.nan, self.mean_luminosity])
        shares = np.fmin(exposure[:, [EVENTS, LUMINOSITY]] / usual, 1)
        lowest = min(self.stretches.counts.sum(axis=1).min() / self.mean_counts.sum(), 1)
        return self.mean_counts * np.minimum(shares.prod(axis=1, keepdims=True), lowest).astype(np.float32)

    def rates(self, level: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """(windows, 2): the level for each unit of exposure, and that less the luminosity's part."""
        if self.per == NO_EXPOSURE:
            return np.full((len(level), 2), np.nan)
        mean = exposure.mean(axis=1)
        logs = np.log(np.where(mean > 0, mean, np.nan))
        rate = level - logs[:, self.per] + np.log(self.mean_exposure)
        return np.stack([rate, rate - self.luminosity_power * logs[:, LUMINOSITY]], axis=1)

    def _drift(self, deviation: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The variance beyond their noise that the channels of each band share."""
        drift = np.empty_like(deviation)
        for band in self.bands:
            drift[:, band] = excess_variance(deviation[:, band], noise[:, band])
        return drift

    def _shape_change(self, fit: WindowFit, rate: np.ndarray) -> np.ndarray:
        """(windows,): how far the modes move a typical channel from the shape that goes with this level."""
        level = np.nan_to_num(rate) if self.trend_per_exposure else fit.level
        return ((fit.scores - self.trend[0] - level[:, None] * self.trend[1]) @ self.modes).std(axis=1)

    def _silent_z(self, factor: np.ndarray, noise: np.ndarray) -> np.ndarray:
        # The likelihood ratio for no counts at all.
        return np.where((factor < DEAD_BELOW) & (noise < 2 / SILENT_Z**2), np.sqrt(2 / noise), 0)

    def _box_noise(self, noise: np.ndarray) -> np.ndarray:
        return self.coherence * self.boxes.means(noise)[0]

    def _healthy_boxes(self, deviation: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """1 for each box that is out of line with the densest cluster of boxes, and that cluster's spread."""
        shifts = self.boxes.medians(deviation)
        if len(self.boxes) < _MIN_BOXES:
            return np.zeros_like(shifts), np.zeros((len(shifts), 1), shifts.dtype)
        shifts[self.boxes.medians(np.isnan(deviation).astype(np.float32)) > 0.5] = np.nan
        centre, span = densest(shifts, _HEALTHY_SHARE)
        reach = _BOX_SPREADS * np.maximum(span / _HEALTHY_SPAN, np.sqrt(self._box_noise(noise))).clip(
            MIN_BOX_SPREAD, None
        )
        out = np.abs(shifts - centre) > reach
        healthy = np.where(out, np.nan, shifts)
        spread = np.minimum(width(healthy - median(healthy)), MAX_DRIFT) * (len(self.boxes) >= MIN_GROUPS)
        return out.astype(np.float32), spread

    def _ring_shifts(self, deviation: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each ring's harmless shift, and their spread. A ring far from the others keeps the rest."""
        shifts = self.rings.medians(deviation)
        if len(self.rings) < MIN_GROUPS:
            return np.zeros_like(shifts), np.zeros((len(shifts), 1), shifts.dtype)
        rest = deviation - self.rings.to_channels(shifts)
        variance = noise + excess_variance(rest, noise)
        shifts, count = self.rings.means(np.where(rest**2 < _INLIER_Z**2 * variance, deviation, np.nan))
        shifts, _ = shrink(shifts, self.rings.medians(variance) / count)
        spread = width(shifts)
        limit = np.clip(_RING_SPREADS * spread, FREE_RING_SHIFT, 2 * MAX_DRIFT)
        return shifts.clip(-limit, limit), spread


def _total(noise: np.ndarray, drift: np.ndarray) -> np.ndarray:
    return np.maximum(noise + np.minimum(drift, MAX_DRIFT**2), MIN_SPREAD**2)


def _against_neighbours(deviation: np.ndarray, skip: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A histogram's shape changes smoothly with the conditions, and a faulty bin stands out of that."""
    padded = np.pad(deviation + skip, ((0, 0), (_NEIGHBOURS, _NEIGHBOURS)), constant_values=np.nan)
    near = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1, axis=1)
    smooth = median(np.delete(near, _NEIGHBOURS, axis=-1))[..., 0]
    local = deviation - smooth
    # A bin is blamed only as far as it strays from the expectation too, and not for its neighbours' faults.
    local = local.clip(np.minimum(deviation, 0), np.maximum(deviation, 0))
    # Where the shape has moved far, or steeply, the neighbours say less.
    slope = np.nan_to_num(near[..., _NEIGHBOURS + 1] - near[..., _NEIGHBOURS - 1])
    variance = noise * (1 + 1 / (2 * _NEIGHBOURS)) + _SMOOTH_ERROR**2 * (smooth**2 + slope**2)
    z = local / np.sqrt(np.maximum(variance + excess_variance(local + skip, variance), MIN_SPREAD**2))
    # The outermost bins have neighbours on one side only, and are often under- and overflow.
    z[:, :_NEIGHBOURS] = z[:, -_NEIGHBOURS:] = 0
    return z


def soft_log(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """log(seen / expected) for large counts, and seen / expected - 1 for small ones."""
    softened = expected + _LINEAR_BELOW
    return np.log((seen + _LINEAR_BELOW) / softened) * softened / expected


def rough_level(seen: np.ndarray, mean_counts: np.ndarray) -> np.ndarray:
    """(rows, 1): the logarithm of the overall rate, from the channels that count."""
    level = median(np.where(seen > 0, seen / mean_counts, np.nan))
    return np.log(np.where(level > 0, level, 1))
