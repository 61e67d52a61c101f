"""The Z above which a window is flagged, for a stated false-alarm rate.

Good runs hold too few windows to show a rate of 1 in 200, but they hold windows x channels values of Z.
Their upper tail, against normal quantiles, is a line that reaches the rate wanted.
"""

import numpy as np
from scipy.special import bdtr, ndtri

from blindmap.errors import InputError

FALSE_ALARM_RATE = 0.005
RATES = (1e-9, 1e-5, 1e-3, FALSE_ALARM_RATE, 0.02, 0.1, 0.5)
"""Those that are calibrated. Others are interpolated."""
_TAIL_SHARE = 0.01
_FIRST_RANK, _MIN_LAST_RANK = 8, 32
_MIN_VALUES = 200


def fit_tail(z: np.ndarray) -> tuple[float, float]:
    """The intercept and slope of the tail of these |Z|."""
    ordered = np.sort(z, axis=None)[::-1]
    if len(ordered) < _MIN_VALUES:
        return 0.0, 1.0
    last = max(_MIN_LAST_RANK, _TAIL_SHARE * len(ordered))
    ranks = np.geomspace(_FIRST_RANK, last, 20).astype(int)
    slope, intercept = np.polyfit(-ndtri((ranks + 0.5) / len(ordered) / 2), ordered[ranks], 1)
    return float(intercept), float(slope)


def tail_scales(z: np.ndarray, channels: int) -> np.ndarray:
    """For each of RATES, how many times further than normal noise these (windows, values) Z reach upwards.

    Never under 1, since a tail lighter than normal is the luck of one sample.
    """
    if not z.size:
        return np.ones(len(RATES))
    intercept, slope = fit_tail(z[z > 0])
    normal = np.array([normal_threshold(rate, channels) for rate in RATES])
    # The line misses bursts that are rare and huge, so no more windows may pass than chance allows.
    largest, places = np.sort(z.max(axis=1))[::-1], np.arange(len(z))
    allowed = [np.count_nonzero(bdtr(places[:-1], len(z), rate / 2) < 0.95) for rate in RATES]
    return np.maximum(1, np.maximum(intercept + slope * normal, largest[allowed]) / normal)


def normal_threshold(rate: float, channels: int) -> float:
    """The |Z| that the largest of so many standard normal values passes at no more than this rate."""
    require_rate(rate)
    return float(-ndtri(rate / channels / 2))


def require_rate(rate: float) -> None:
    if not 1e-9 <= rate <= 0.5:
        raise InputError(f"A false-alarm rate is a share of windows from 1e-9 to 0.5, not {rate:g}.")
