"""Fitting a `Reference` to good runs. Each run weighs the same, however long it is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from blindmap.dqm.exposure import EVENTS, LUMINOSITY
from blindmap.dqm.monitor.groups import Groups
from blindmap.dqm.monitor.reference import (
    LEAK,
    MIN_GROUPS,
    MIN_SPREAD,
    NO_EXPOSURE,
    Reference,
    rough_level,
    soft_log,
)
from blindmap.dqm.monitor.robust import median, shrink, width
from blindmap.dqm.monitor.stretches import Stretches
from blindmap.dqm.runs import Run
from blindmap.dqm.zscores import windows
from blindmap.errors import InputError

LIVE_SHARE = 0.05
"""A channel that counts in no more than this share of the last run's lumisections is known to be dead."""
MIN_LIVE_CHANNELS = 8
MAX_MODES = 6
_CHANNELS_A_MODE = 12
_SATURATION_CHANNELS, _SATURATION_DEGREE = 500, 3
_SATURATION_SHARES, _MAX_LEVERAGE = (0.999, 0.99, 0.95, 0.9), 0.1
_BUSIEST = 1.25
_STRETCHES = 40
"""Each run is summed into about this many stretches, from which the mean and the modes are found."""
_MAX_PAIRS = 800
_OUTLIER_Z = 5
_ABOVE_NOISE = 1.15
_MIN_MODE_SHARE = 0.15
"""A mode that moves fewer of the channels than this is a local event, and no running condition."""
_MIN_LEVEL_SPREAD = 0.01
_FLICKER_COUNTS, _FLICKER_SHARE = 20, 0.02
_WANDER_SHARE, _WANDERING = 0.05, 2.5**2
_KNOWN_SHARE = 0.9
_NOISY = np.log(3**2)
_TINY = 1e-10


def counting(run: Run) -> np.ndarray:
    """(channels,), true for a channel that is live in this run."""
    return np.asarray((run.counts > 0).mean(axis=0) > LIVE_SHARE)


def fit_reference(runs: Sequence[Run], live: np.ndarray | None = None) -> Reference:
    """From runs in time order, without their lumisections that have no beam."""
    live = counting(runs[-1]) if live is None else live
    if live.sum() < MIN_LIVE_CHANNELS:
        raise InputError(f"Only {live.sum()} channels count anything; the monitor needs {MIN_LIVE_CHANNELS}.")
    lengths = [max(1, len(run) // _STRETCHES) for run in runs]
    stretches = [windows(run.counts, length) for run, length in zip(runs, lengths, strict=True)]
    exposures = [windows(run.exposure, length) for run, length in zip(runs, lengths, strict=True)]
    sums = [each.sum(axis=1, dtype=np.float32).compress(live, axis=1) for each in stretches]
    mean_counts = np.mean([each.mean(axis=0) / n for each, n in zip(sums, lengths, strict=True)], axis=0)
    mean_counts = np.maximum(mean_counts, LIVE_SHARE / sum(map(len, runs)))
    size, (per, mean_exposure, binomial) = len(mean_counts), _exposure_kind(runs)
    luminosities = np.concatenate([run.exposure[:, LUMINOSITY] for run in runs])
    reference = Reference(
        detector=runs[-1].detector,
        stretches=Stretches.of(runs),
        live=live,
        mean_counts=mean_counts,
        modes=np.zeros((0, size), np.float32),
        dispersion=np.ones(size, np.float32),
        coherence=np.zeros(0, np.float32),
        wander=np.zeros((2, size), np.float32),
        flickers=np.zeros(size, bool),
        binomial=np.array(binomial),
        per=np.array(per),
        mean_exposure=np.array(mean_exposure),
        mean_luminosity=np.array(
            luminosities[luminosities > 0].mean() if (luminosities > 0).any() else np.nan
        ),
        trend=np.zeros((2, 0)),
        trend_per_exposure=np.array(False),
        luminosity_power=np.array(np.nan),
        rate_ranges=np.full((2, 2), np.nan),
    )
    reference = _with_shape(_with_noise(reference, runs), sums, lengths)
    return _with_trends(_centred(reference, stretches, exposures), stretches, exposures)


def noisy_channels(reference: Reference) -> np.ndarray:
    """(channels,), true where a channel was several times noisier than others that count as much."""
    logs = np.log(reference.dispersion)
    excess = logs - _noise_line(logs, reference.mean_counts)
    found = np.zeros_like(reference.live)
    found[reference.live] = excess > np.median(excess) + max(_NOISY, _OUTLIER_Z * width(excess).item())
    return found


def _exposure_kind(runs: Sequence[Run]) -> tuple[int, float, bool]:
    """The column that every run has, its mean, and whether the counts are binomial in it."""
    for column in (EVENTS, LUMINOSITY):
        if all((run.exposure[:, column] > 0).mean() >= _KNOWN_SHARE for run in runs):
            mean = float(np.mean([np.nanmean(run.exposure[:, column]) for run in runs]))
            beyond = any((run.counts.max(axis=1) > run.exposure[:, column]).any() for run in runs)
            whole = not any((np.nan_to_num(run.exposure[:, column]) % 1).any() for run in runs)
            return column, mean, column == EVENTS and whole and not beyond
    return NO_EXPOSURE, 1.0, False


def _with_noise(reference: Reference, runs: Sequence[Run]) -> Reference:
    """From neighbouring lumisections, which differ by noise and hardly by drift."""
    pulls, silences = [], []
    for run in runs:
        first = np.unique(np.linspace(0, len(run) - 2, _MAX_PAIRS // len(runs)).astype(int))[: len(run) - 1]
        pair = [
            run.counts[rows].compress(reference.live, axis=1).astype(np.float32)
            for rows in (first, first + 1)
        ]
        both = pair[0] + pair[1]
        # The first's share of the pair, from sums in which no channel can stand out far.
        usual = reference.mean_counts * np.exp(rough_level(both, reference.mean_counts))
        plain = both < _OUTLIER_Z * (usual + 1)
        share = (pair[0] * plain).sum(axis=1, keepdims=True) / (
            (both * plain).sum(axis=1, keepdims=True) + _TINY
        )
        share = share.clip(0.01, 0.99)
        own = median(both.T / usual.T).T
        expected = np.where(usual > _FLICKER_COUNTS, np.maximum(both, usual * own / 2), usual) + np.float32(
            _TINY
        )
        events = (run.exposure[first] + run.exposure[first + 1])[:, [EVENTS]].astype(np.float32)
        variance = share * (1 - share) * reference.noise(expected, events) * expected**2
        alive = counting(run)[reference.live]
        pulls.append(np.where(alive, (pair[0] - share * both) / np.sqrt(variance), np.nan))
        silences.append(alive & (pair[0] == 0) & (usual * share > _FLICKER_COUNTS))
    pooled = np.concatenate(pulls).T ** 2
    # Small counts often tie, and then the median says nothing.
    typical = np.maximum(median(pooled) / 0.455, reference.mean_counts[:, None] < _FLICKER_COUNTS)
    count = np.count_nonzero(pooled == pooled, axis=1)
    dispersion = np.nansum(np.minimum(pooled, _OUTLIER_Z**2 * typical), axis=1) / np.maximum(count, 1)
    # Overlapping pairs share a lumisection.
    dispersion = _shrunk(dispersion, reference.mean_counts, np.maximum(count * 2 / 3, 1))
    flickers = np.concatenate(silences).mean(axis=0) > _FLICKER_SHARE
    by_box = reference.boxes.means(
        (np.concatenate(pulls) / np.sqrt(dispersion)).clip(-_OUTLIER_Z, _OUTLIER_Z)
    )[0]
    coherence = (width(by_box.T)[:, 0] ** 2).astype(np.float32)
    return replace(reference, dispersion=dispersion, coherence=coherence, flickers=flickers)


def _with_shape(reference: Reference, sums: list[np.ndarray], lengths: list[int]) -> Reference:
    """Principal components of the stretches' shapes, as many as stand above the noise."""
    mean_counts, shapes, noises = reference.mean_counts, [], []
    for seen in sums:
        expected = mean_counts * np.exp(rough_level(seen, mean_counts))
        shape = soft_log(seen, expected)
        noise = reference.dispersion / expected.mean(axis=0)
        centre = median(shape.T).T
        reach = _OUTLIER_Z * np.maximum(width((shape - centre).T).T, np.sqrt(noise))
        shape = shape.clip(centre - reach, centre + reach)
        # A channel that is dead in this run says nothing of its shape.
        shapes.append(np.where((seen == 0) & (noise < 0.1), np.nan, shape))
        noises.append(noise)
    weight = np.concatenate([np.full(len(shape), 1 / len(shape), np.float32) for shape in shapes])[:, None]
    every = np.concatenate(shapes)
    mean = np.nansum(every * weight, axis=0) / np.maximum(((every == every) * weight).sum(axis=0), _TINY)
    spread = np.sqrt(np.mean(noises, axis=0) + MIN_SPREAD**2)
    shape = np.nan_to_num(every - mean) * np.sqrt(weight / weight.mean())
    shape -= np.average(shape, axis=1, weights=1 / spread**2, keepdims=True)
    # Small counts are left to `_centred`: the logarithm does not describe them.
    mean_counts = mean_counts * np.exp(mean * (mean_counts * min(lengths) > _FLICKER_COUNTS))
    rings = reference.rings
    if len(saturation := _saturation(mean_counts)):
        if len(within := _saturation_within(rings, mean_counts)):
            saturation = np.concatenate([rings.to_channels(rings.means(saturation)[0]), within])
        shape -= (shape / spread) @ np.linalg.pinv(saturation / spread) @ saturation
    # Apart, or a new run that lies far along the rings' pattern would drag each channel's own drift with it.
    parts = [(shape, len(spread))]
    if len(rings) >= MIN_GROUPS:
        by_ring = rings.to_channels(rings.means(shape / spread**2)[0] / rings.means(1 / spread[None] ** 2)[0])
        parts = [(by_ring, len(rings)), (shape - by_ring, len(spread))]
    modes = np.concatenate([saturation[1:], *(shape_modes(part, spread, freedom) for part, freedom in parts)])
    return replace(reference, mean_counts=mean_counts, modes=modes.astype(np.float32))


def _saturation(mean_counts: np.ndarray) -> np.ndarray:
    """A constant, and orthogonal polynomials in the count; none for a small detector.

    A busy channel follows the luminosity less than a quiet one. A mode that was learned says so only for the
    luminosities that the good runs had.
    """
    if len(mean_counts) < _SATURATION_CHANNELS:
        return np.zeros((0, len(mean_counts)))
    for share in _SATURATION_SHARES:
        busy = np.minimum(mean_counts / np.quantile(mean_counts, share), 1).astype(np.float64)
        terms = np.linalg.qr(np.vander(busy, _SATURATION_DEGREE + 1, increasing=True))[0].T * np.sqrt(
            len(busy)
        )
        # The fit would extrapolate to a few channels far busier than the rest, so those count as equal.
        if (terms**2).sum(axis=0).max() / len(busy) <= _MAX_LEVERAGE:
            return terms
    return np.zeros((0, len(mean_counts)))


def _saturation_within(rings: Groups, mean_counts: np.ndarray) -> np.ndarray:
    """The same among the channels of each ring. Across rings, a run's own tilt would pass for it."""
    busy = np.minimum(mean_counts / np.quantile(mean_counts, _SATURATION_SHARES[1]), _BUSIEST)
    terms = np.stack([busy, busy**2]).astype(np.float64)
    within, strengths = np.linalg.qr((terms - rings.to_channels(rings.means(terms)[0])).T)
    is_useful = len(rings) >= MIN_GROUPS and np.abs(np.diag(strengths)).min() > MIN_SPREAD
    is_safe = (within**2).sum(axis=1).max() <= _MAX_LEVERAGE
    return within.T[: 2 * int(is_useful and is_safe)] * np.sqrt(len(busy))


def shape_modes(shape: np.ndarray, spread: np.ndarray, freedom: int) -> np.ndarray:
    """Of (stretches, channels) shapes with so many independent columns. Each has a mean square of 1."""
    _, strengths, modes = np.linalg.svd(shape / spread, full_matrices=False)
    sides = np.sqrt([len(shape), freedom])
    # Marchenko and Pastur's edge: the largest singular value of pure noise.
    edge = sides.sum() * max(1, np.median(strengths[:freedom]) / sides.max())
    widespread = 1 / (modes**4).sum(axis=1) / len(spread) >= _MIN_MODE_SHARE
    modes = modes[(strengths > _ABOVE_NOISE * edge) & widespread] * spread
    modes = modes[: min(MAX_MODES, freedom // _CHANNELS_A_MODE)]
    return modes / np.sqrt((modes**2).mean(axis=1, keepdims=True))


def _centred(reference: Reference, stretches: list[np.ndarray], exposures: list[np.ndarray]) -> Reference:
    """Moves each channel's mean to the bulk of its good data, clear of bursts and drop-outs, and sees how far
    the channel wanders from it."""
    errors, weights, noises = [], [], []
    for fit in map(reference.fit, stretches, exposures):
        errors.append(np.where((fit.seen == 0) & (fit.noise < 0.1), np.nan, fit.seen / fit.expected - 1))
        weights.append(1 / fit.noise / (1 / fit.noise).sum(axis=0))
        noises.append(fit.noise.mean(axis=0))
    error, weight, noise = np.concatenate(errors), np.concatenate(weights), np.max(noises, axis=0)
    centre = median(error.T).T
    reach = _OUTLIER_Z * np.maximum(width((error - centre).T).T, np.sqrt(noise) + noise)
    weight *= np.abs(error - centre) <= reach
    shift = 1 + (np.nansum(error * weight, axis=0) / np.maximum(weight.sum(axis=0), _TINY)).clip(-0.9, None)
    reached = np.quantile(np.nan_to_num((1 + error) / shift - 1), [_WANDER_SHARE, 1 - _WANDER_SHARE], axis=0)
    variance = (reached / ndtri(_WANDER_SHARE)) ** 2
    usual = np.maximum(noise + noise**2, np.median(variance, axis=1, keepdims=True))
    wander = np.where(variance > _WANDERING * usual, variance, 0).astype(np.float32)
    wander = np.maximum(wander, LEAK**2 * wander[::-1])
    return replace(reference, mean_counts=reference.mean_counts * shift, wander=wander)


def _with_trends(reference: Reference, stretches: list[np.ndarray], exposures: list[np.ndarray]) -> Reference:
    """How the shape follows the level, and the level the luminosity, within a run."""
    fits = list(map(reference.fit, stretches, exposures))
    scores, levels = [fit.scores for fit in fits], [fit.level for fit in fits]
    per_exposure = [reference.rates(level, each)[:, 0] for level, each in zip(levels, exposures, strict=True)]
    (trend, left), (other, other_left) = _line(levels, scores), _line(per_exposure, scores)
    # An exposure that the level merely repeats, such as a histogram's entries, explains nothing.
    if better := bool(reference.per != NO_EXPOSURE and other_left <= left):
        trend = other
    power = np.nan
    luminosities = [each[..., LUMINOSITY].mean(axis=1) for each in exposures]
    if reference.per == EVENTS and all((each > 0).mean() >= _KNOWN_SHARE for each in luminosities):
        logs = [np.log(np.where(each > 0, each, np.nan)) for each in luminosities]
        # A luminosity that was levelled throughout does not show what a change in it does.
        power = _line(logs, [rate[:, None] for rate in per_exposure])[0][1, 0] or np.nan
    reference = replace(
        reference, trend=trend, trend_per_exposure=np.array(better), luminosity_power=np.array(power)
    )
    rates = np.concatenate(list(map(reference.rates, levels, exposures)))
    known = [rate[rate == rate] for rate in rates.T]
    ranges = [np.quantile(rate, [0.02, 0.98]) if len(rate) else [np.nan] * 2 for rate in known]
    return replace(reference, rate_ranges=np.array(ranges))


def _line(x: list[np.ndarray], y: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The (2, columns) line with the slope within runs and their mean offset; and what it leaves."""
    known = [
        (own[own == own], other[own == own]) for own, other in zip(x, y, strict=True) if (own == own).any()
    ]
    if not known:
        return np.zeros((2, y[0].shape[1])), np.inf
    dx, dy = (
        np.concatenate([part - part.mean(axis=0) for part in parts]) for parts in zip(*known, strict=True)
    )
    slope = dx @ dy / (dx @ dx) if dx.std() >= _MIN_LEVEL_SPREAD else np.zeros(dy.shape[1])
    offset = np.mean([other.mean(axis=0) - slope * own.mean() for own, other in known], axis=0)
    return np.stack([offset, slope]), float(((dy - dx[:, None] * slope) ** 2).sum() / len(dx))


def _shrunk(dispersion: np.ndarray, mean_counts: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Each channel's dispersion, drawn towards that of channels which count as much."""
    logs = np.log(dispersion + _TINY) + 1 / freedom
    line = _noise_line(logs, mean_counts)
    own, _ = shrink(logs - line, 2 / freedom)
    # A stuck channel has no spread of its own, and would raise an alarm at any rounding.
    return np.exp(line + np.maximum(own, -_NOISY)).astype(np.float32)


def _noise_line(logs: np.ndarray, mean_counts: np.ndarray) -> np.ndarray:
    """Log variance, as a line in log count. Clipped, so that stuck and wild channels do not tilt it."""
    design = np.stack([np.ones_like(mean_counts), np.log(mean_counts)], axis=1)
    return design @ np.linalg.lstsq(design, logs.clip(*np.median(logs) + np.array([-4, 4])))[0]
