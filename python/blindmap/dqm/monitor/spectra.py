"""In a spectrum, conditions move many bins smoothly, and a fault stands alone or has a sharp edge."""

import numpy as np
from scipy import ndimage

from blindmap.dqm.monitor.verdict import DEAD_BELOW

_SMOOTHED_BINS = 5
_MOVED_Z, _SHARP_Z = 1, 4


def follow_the_shape(factor: np.ndarray, variance: np.ndarray, passing: np.ndarray) -> np.ndarray:
    """Of the bins `passing` a threshold, those that are only part of a broad, smooth rise or fall.

    `factor` is seen over expected, and `variance` its relative noise.
    """
    if not passing.any():
        return passing
    # From -1 for nothing to 1 for a flood.
    size = np.where(factor < 1, factor - 1, 1 - 1 / np.maximum(factor, 1))
    smooth, noise = ndimage.median_filter(size, _SMOOTHED_BINS, mode="mirror"), np.sqrt(variance)
    alike = passing & (np.abs(size - smooth) < np.abs(size) / 2) & (factor >= DEAD_BELOW)
    jumps = np.abs(np.diff(smooth))
    jumps[jumps < _SHARP_Z * np.maximum(noise[1:], noise[:-1]) * (1 - np.abs(smooth[1:])).clip(0.5)] = 0
    found = np.zeros_like(passing)
    for sign in (-1, 1):
        for (span,) in ndimage.find_objects(ndimage.label(sign * smooth > _MOVED_Z * noise)[0]):
            if span.stop - span.start > _SMOOTHED_BINS and alike[span].any():
                edge = jumps[max(span.start - 1, 0) : span.stop].max()
                found[span] = alike[span] & (edge < np.abs(smooth[span][alike[span]]).max() / 2)
    return found


def at_the_ends(factor: np.ndarray) -> np.ndarray:
    """The outermost bins, unless dead. A threshold or an overflow moves them far more than the rest."""
    places = np.arange(len(factor))
    return (np.minimum(places, places[::-1]) <= _SMOOTHED_BINS // 2) & (factor >= DEAD_BELOW)
