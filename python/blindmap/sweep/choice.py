"""What each point loses, the Pareto front, and the cheapest point within a budget."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from blindmap import metrics
from blindmap.data.panel import Panel
from blindmap.errors import InputError
from blindmap.metrics import Estimate
from blindmap.networks.compression import Compression
from blindmap.tasks import Result


@dataclass(frozen=True)
class Point:
    """Each loss is against the float model, for the class on which it is worst."""

    compression: Compression | None
    weights: int
    """Those that are not zero."""
    estimated_lut: int
    latency_cycles: int
    drift: Estimate
    auc_loss: float
    correlation: float

    @property
    def name(self) -> str:
        return str(self.compression or "original")

    @classmethod
    def of(cls, compression: Compression | None, result: Result, panel: Panel, alpha: float) -> "Point":
        pairs = {
            name: (result["float"][panel.classes == name], result["emulator"][panel.classes == name])
            for name in dict.fromkeys(panel.classes)
        }
        reference = pairs[panel.reference]
        partners = [pair for name, pair in pairs.items() if name != panel.reference]
        return cls(
            compression,
            result["weights"],
            result["estimated_lut"],
            result["latency_cycles"],
            max(metrics.drift(reference, partner, alpha).drift for partner in partners),
            max(-metrics.auc_change(reference, partner) for partner in partners),
            # A constant score has no correlation, and keeps nothing of the ordering.
            min(float(np.nan_to_num(metrics.rank_correlation(*pair))) for pair in pairs.values()),
        )


@dataclass(frozen=True)
class Budget:
    """What a design may lose against the float model, and its limits in cycles and LUT."""

    max_drift: float = 0.01
    max_auc_loss: float = 0.01
    min_correlation: float = 0.95
    max_latency: int | None = None
    max_lut: int | None = None
    """Checked on the choice alone, by Yosys."""

    def __post_init__(self) -> None:
        for name in ("max_drift", "max_auc_loss", "min_correlation"):
            if not 0 <= (value := getattr(self, name)) < 1:
                raise InputError(
                    f"--{name.replace('_', '-')} is from 0 to under 1, not {value:g}. 2% is 0.02."
                )

    def breaches(self, point: Point) -> list[str]:
        over = {
            "drift": round(point.drift, 12) > self.max_drift,
            "AUC": point.auc_loss > self.max_auc_loss,
            "correlation": point.correlation < self.min_correlation,
            "latency": point.latency_cycles > (self.max_latency or math.inf),
        }
        return [name for name, is_over in over.items() if is_over]

    def cheapest(self, points: Sequence[Point]) -> Point | None:
        within = [point for point in points if not self.breaches(point)]
        return min(within, key=lambda p: (p.estimated_lut, p.latency_cycles, p.drift), default=None)


def pareto_front(points: Sequence[Point], costs: Callable[[Point], Sequence[float]]) -> list[Point]:
    """Those that no other point beats in one cost without being worse in another, cheapest first."""
    table = np.array([costs(point) for point in points], float)
    beaten = [((table <= row).all(axis=1) & (table < row).any(axis=1)).any() for row in table]
    return sorted(
        (p for p, lost in zip(points, beaten, strict=True) if not lost), key=lambda p: tuple(costs(p))
    )
