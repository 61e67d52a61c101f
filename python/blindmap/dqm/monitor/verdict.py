"""What a rule says of one window."""

from dataclasses import dataclass, field

import numpy as np

DEAD_BELOW = 0.05
STALE_MISFIT = 1.0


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
    """How far the bulk of channels strays from the best member, in units of one lumisection's noise."""

    @property
    def anomalous(self) -> bool:
        return bool(len(self.channels) or self.boxes)

    @property
    def stale(self) -> bool:
        return self.misfit > STALE_MISFIT


def kind_of(factor: float) -> str:
    return "dead" if factor < DEAD_BELOW else "degraded" if factor < 1 else "hot"


def worst_first(z: np.ndarray, faulty: np.ndarray) -> np.ndarray:
    found = np.flatnonzero(faulty)
    return found[np.argsort(-z[found], kind="stable")]
