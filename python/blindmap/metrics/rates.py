"""Operating points: alpha from a trigger rate, and the background events that an alpha needs."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction

from blindmap.errors import InputError
from blindmap.metrics.sample import ScoreSample

# With fewer background events above a threshold, its interval is itself uncertain.
FEW_TAIL_EVENTS = 10
DEFAULT_ALPHAS = (1e-2, 1e-3)

_PREFIXES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "g": 10**9}
_RATE = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)\s*(?:([kKMGg]?)[hH][zZ])?\s*")


def hertz(rate: str | float) -> Fraction:
    """A rate such as "1kHz", "31.6 MHz" or 250, exactly."""
    match = _RATE.fullmatch(str(rate))
    if not match or not Fraction(match[1]):
        raise InputError(f"{rate!r} is not a rate above zero. Write it like 250Hz, 1.5kHz or 40MHz.")
    return Fraction(match[1]) * _PREFIXES[match[2] or ""]


def alpha_for_rate(rate: str | float, input_rate: str | float) -> float:
    """The share of background events that a trigger may keep."""
    alpha = hertz(rate) / hertz(input_rate)
    if alpha >= 1:
        raise InputError(f"The rate {rate} must be below the input rate {input_rate}.")
    return float(alpha)


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, not {alpha:g}. For 1%, give 0.01.")


def events_needed(alpha: float, tail_events: int = 100) -> int:
    """Reference events that put `tail_events` above the threshold.

    The true rate then has a relative error of 1 / sqrt(tail_events): 10% by default.
    """
    check_alpha(alpha)
    return math.ceil(tail_events / Fraction(str(alpha)))


def shortfall(reference: ScoreSample, alpha: float) -> str | None:
    """Why this sample cannot set a threshold at `alpha`, if it cannot."""
    check_alpha(alpha)
    weights = reference.weights
    if reference.budget(alpha) >= (1 if weights is None else weights[weights > 0].min()):
        return None
    if weights is not None:
        return (
            f"a rate of {alpha:g} allows less weight above the threshold than any one background event has."
        )
    return (
        f"a rate of {alpha:g} needs at least {events_needed(alpha, 1):,} background events, and "
        f"{events_needed(alpha, FEW_TAIL_EVENTS):,} for a sound interval; there are {reference.size:,}."
    )


def threshold(reference: ScoreSample, alpha: float) -> float:
    """The smallest reference score with at most a share `alpha` of the events strictly above it."""
    if reason := shortfall(reference, alpha):
        raise InputError(f"{reason} Use a higher rate or more events.")
    return reference.cut(reference.budget(alpha))


def operating_alphas(alphas: Sequence[float], rates: Sequence[str], input_rate: str | None) -> list[float]:
    if input_rate is None:
        if rates:
            raise InputError("--rate needs --input-rate, the rate of background events, such as 40MHz.")
        return list(alphas or DEFAULT_ALPHAS)
    return [*alphas, *(alpha_for_rate(rate, input_rate) for rate in rates)] or list(DEFAULT_ALPHAS)
