"""Estimates along the last axis that a minority of faulty channels cannot move. NaN marks a value to skip."""

import numpy as np

MEDIAN_OF_ABS_NORMAL = 0.6745
VARIANCE_OF_MEDIAN = np.pi / 2
"""Of normal values, in units of the variance of their mean."""
_OUTLIER = 3
_CLUSTERS_APART, _ABOUT_AS_DENSE = 2, 4
# The variance of a standard normal cut at 3, and how fast that follows the uncut variance.
_CUT_VARIANCE, _CUT_RESPONSE = 0.9733, 0.89


def median(values: np.ndarray) -> np.ndarray:
    """As np.nanmedian with the axis kept and 0 for no values, but many times faster."""
    ordered = np.sort(values, axis=-1)
    count = np.count_nonzero(ordered == ordered, axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, rank, -1) for rank in ((count - 1) // 2, count // 2))
    return np.where(count > 0, (low + high) / 2, 0)


def width(z: np.ndarray) -> np.ndarray:
    """The standard deviation of the bulk of values centred on 0."""
    return median(np.abs(z)) / MEDIAN_OF_ABS_NORMAL


def excess_variance(deviation: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The variance, common to all, that the bulk of deviations has beyond its own."""
    squares = deviation**2
    precision = (1 / variance).mean(axis=-1, keepdims=True)
    rough = np.maximum(median(squares / variance) / MEDIAN_OF_ABS_NORMAL**2 - 1, 0) / precision
    # A median is noisy, and noise here costs sensitivity. One Newton step on the inliers halves it.
    weights = 1 / (variance + rough)
    squares *= weights
    inliers = squares < _OUTLIER**2
    count = np.maximum(np.count_nonzero(inliers, axis=-1, keepdims=True), 1).astype(squares.dtype)
    spread = np.where(inliers, squares, 0).sum(axis=-1, keepdims=True) / count / _CUT_VARIANCE
    return np.maximum(rough + (spread - 1) / _CUT_RESPONSE / weights.mean(axis=-1, keepdims=True), 0)


def shrink(estimate: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Empirical Bayes towards 0: the posterior mean and variance. A plain outlier keeps its own value."""
    prior = np.maximum(excess_variance(estimate, variance), estimate**2 - _OUTLIER**2 * variance)
    weight = prior / (prior + variance)
    return weight * estimate, weight * variance


def densest(values: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the length of the shortest interval that holds this share of the values.

    Unlike a median, it stays put when a third of the values move together. Of two clusters that are about
    as dense it takes the higher, because most faults lose counts.
    """
    ordered = np.sort(values, axis=-1)
    count = np.count_nonzero(ordered == ordered, axis=-1, keepdims=True)
    reach = np.maximum(np.ceil(share * count).astype(int) - 1, 1)
    last = np.minimum(np.arange(values.shape[-1]) + reach, values.shape[-1] - 1)
    lengths = np.take_along_axis(ordered, last, -1) - ordered
    lengths[np.isnan(lengths) | (np.arange(values.shape[-1]) + reach >= count)] = np.inf
    first = lengths.argmin(axis=-1, keepdims=True)
    shortest = np.take_along_axis(lengths, first, -1)
    apart = ordered > np.take_along_axis(ordered, first, -1) + _CLUSTERS_APART * shortest
    rivals = np.where(apart & (lengths <= _ABOUT_AS_DENSE * shortest), lengths, np.inf)
    first = np.where(
        rivals.min(axis=-1, keepdims=True) < np.inf, rivals.argmin(axis=-1, keepdims=True), first
    )
    start, length = (np.take_along_axis(part, first, -1) for part in (ordered, lengths))
    found = length < np.inf
    return np.where(found, start + length / 2, 0), np.where(found, length, 0)
