"""What a rule says of one window, and how much that matters."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

DEAD_BELOW = 0.05
STALE_MISFIT = 1.0
ALARM_FACTOR = 0.75
"""A fault is an alarm at this factor or less, and at its inverse or more."""
ALARM_MARGIN = 1.25
"""It must also pass the threshold this many times over."""
STRANGE_DISTANCE = 0.05
"""A window like no good run gains 1 in strangeness for each such share by which a typical channel differs."""
Severity = Literal["ok", "warning", "alarm"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


@dataclass(frozen=True)
class BoxFault:
    name: str
    z: float
    factor: float


@dataclass(frozen=True, eq=False)
class Verdict:
    score: float
    threshold: float
    channels: np.ndarray
    """The numbers of the faulty channels, worst first."""
    z: np.ndarray = field(default_factory=lambda: np.empty(0))
    factors: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Seen over expected."""
    boxes: tuple[BoxFault, ...] = ()
    misfit: float = 0
    """How far the bulk of channels strays from its expectation. Above STALE_MISFIT, faults can be missed."""
    change: float = 0
    """How far the whole shape has moved, over the furthest that is put down to run-to-run variation."""
    overall: float | None = None
    """The whole detector's counts over those that its exposure calls for, if that is out of line."""
    overall_is_large: bool = False
    strangeness: float = 0
    """One number by which to rank windows. Under 1, nothing in it passes a limit."""
    smallest_fault: float | None = None
    """The least share that a typical channel would have to lose to be named. 1 if not even all would do."""
    too_few: bool = False
    """Whether it has so much fewer counts than the good runs that a dead channel would pass."""
    rule: int = 0
    """The place among `LikeConditions.rules` of the one that judged it."""

    @property
    def changed(self) -> bool:
        """Whether the conditions are other than those learned."""
        return self.change > 1

    @property
    def anomalous(self) -> bool:
        return bool(len(self.channels) or self.boxes or self.changed or self.overall is not None)

    @property
    def stale(self) -> bool:
        return self.misfit > STALE_MISFIT or self.changed or self.too_few


def is_large(factor: float) -> bool:
    """Whether an effect of this size can be an alarm."""
    return not ALARM_FACTOR < factor < 1 / ALARM_FACTOR


def severity_of(z: float, factor: float, threshold: float) -> Severity:
    """Of one fault that has passed the threshold."""
    return "alarm" if is_large(factor) and z >= ALARM_MARGIN * threshold else "warning"


def strangeness_of(size: float) -> float:
    """Of something at `size` times its limit. One huge Z must not outrank a whole detector that has moved."""
    return float(size if size <= 1 else 1 + np.log(size))


def worst(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index, default="ok")


def kind_of(factor: float) -> str:
    return "dead" if factor < DEAD_BELOW else "degraded" if factor < 1 else "hot"


def worst_first(z: np.ndarray, faulty: np.ndarray) -> np.ndarray:
    found = np.flatnonzero(faulty)
    return found[np.argsort(-z[found], kind="stable")]
