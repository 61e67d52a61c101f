"""What a sweep found, as JSON, sentences and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from blindmap.hls.settings import Target
from blindmap.metrics import Analysis
from blindmap.metrics.results import Row
from blindmap.networks.compression import Compression
from blindmap.report import Table, tables
from blindmap.report.wording import number, percent
from blindmap.sweep.choice import Budget, Point, pareto_front
from blindmap.tool_reports import Report

SWEEP_FORMAT = 1


@dataclass(frozen=True)
class SweepOptions:
    """The options of `blindmap sweep`."""

    model: str
    grid: Sequence[Compression]
    budget: Budget
    out: Path
    alpha: float = 1e-2
    data: Sequence[Path] = ()
    reference: str | None = None
    seed: int = 0
    workers: int = 1
    scheduler: str | None = None
    is_unweighted: bool = False
    """Whether the events count alike even if their files have weights."""


@dataclass(frozen=True)
class Choice:
    point: Point
    held_out: Analysis
    """Of the selectors `float` and `chosen`."""
    yosys: Report

    def efficiencies(self) -> list[tuple[Row, Row]]:
        """The float model's row and the choice's, for each class."""
        rows = {(row.selector, row.partner): row for row in self.held_out.rows}
        return [(rows["float", name], rows["chosen", name]) for name in self.held_out.partners]


@dataclass(frozen=True)
class SweepResult:
    """`failed` says why each missing point is missing. `choice` is None if no point is within the budget."""

    options: SweepOptions
    origin: str
    target: Target
    points: Sequence[Point]
    failed: Mapping[str, str]
    choice: Choice | None

    @property
    def model(self) -> str:
        return Path(self.options.model).stem

    @property
    def front(self) -> list[Point]:
        return pareto_front(
            self.points, lambda p: (p.estimated_lut, p.latency_cycles, p.drift, p.auc_loss, -p.correlation)
        )

    @property
    def failures(self) -> list[str]:
        if not self.choice:
            return ["No design is within the budget. Loosen it, or add wider or denser points to the grid."]
        budget = self.options.budget
        failures, lut = list(self.choice.yosys.failures), self.choice.yosys.lut or 0
        if budget.max_lut and lut > budget.max_lut:
            failures.append(f"Yosys maps the choice to {lut:,} LUT, above the limit of {budget.max_lut:,}.")
        return failures + [
            f"On held-out events the choice loses {number(row.drift)} of {row.partner}, which is clearly "
            f"above the budget of {budget.max_drift:g}."
            for row in self.choice.held_out.drift
            if row.drift.ci[0] > budget.max_drift
        ]

    @property
    def warnings(self) -> list[str]:
        warnings = [f"{name} was left out. {why}" for name, why in self.failed.items()]
        if not self.choice:
            return warnings
        alpha, max_drift = self.options.alpha, self.options.budget.max_drift
        for first, _ in self.choice.efficiencies():
            if first.detection.ci[0] <= alpha or first.detection <= max_drift:
                warnings.append(
                    f"The float model itself keeps only {percent(first.detection)} of {first.partner}, "
                    f"where chance keeps {100 * alpha:g}% and the drift budget is {100 * max_drift:g}%. "
                    "Matching that shows little: only the limits on AUC and correlation bind. "
                    "Try a larger --alpha."
                )
        return [*warnings, *self.choice.yosys.warnings, *self.choice.held_out.warnings]

    def findings(self) -> list[str]:
        if not self.choice:
            return []
        point, mapped = self.choice.point, self.choice.yosys
        findings = [
            f"The cheapest design within the budget is {point.name}, with {point.weights:,} non-zero "
            f"weights. It takes {point.latency_cycles} cycles at interval 1. Yosys estimates {mapped.lut:,} "
            f"LUT, {mapped.ff:,} FF and {mapped.dsp:,} DSP; the quick estimate was "
            f"{point.estimated_lut:,} LUT."
        ]
        for first, second in self.choice.efficiencies():
            findings.append(
                f"On held-out events at a rate of {self.options.alpha:g} it keeps "
                f"{percent(second.detection)} of {first.partner}, "
                f"{'within' if _within(first, second) else 'outside'} the interval of "
                f"the float model's {percent(first.detection)}. Its AUC is {second.auc:.3f}, against "
                f"{first.auc:.3f}."
            )
        return findings

    def point_table(self) -> Table:
        front, chosen = self.front, self.choice.point if self.choice else None
        rows = [
            (
                point.name,
                f"{point.weights:,}",
                f"{point.estimated_lut:,}",
                point.latency_cycles,
                number(point.drift),
                f"{point.auc_loss:+.3f}",
                f"{point.correlation:.3f}",
                "yes" if point in front else "",
                "CHOSEN" if point is chosen else ", ".join(self.options.budget.breaches(point)) or "within",
            )
            for point in self.points
        ]
        header = ("design", "weights", "LUT (quick)", "cycles", "drift", "AUC loss", "correlation", "Pareto")
        return Table("Designs, on the training share (w, a: bits; p: % pruned)", (*header, "budget"), rows)

    def held_out_tables(self) -> list[Table]:
        if not self.choice:
            return []
        return [*tables.retention_tables(self.choice.held_out), *tables.drift_tables(self.choice.held_out)]

    def to_json(self) -> dict[str, Any]:
        front = self.front

        def described(point: Point) -> dict[str, Any]:
            settings = asdict(point.compression) if point.compression else None
            judged = {"pareto": point in front, "over_budget": self.options.budget.breaches(point)}
            return {
                "name": point.name,
                **vars(point),
                "compression": settings,
                "drift_ci": point.drift.ci,
                **judged,
            }

        chosen = self.choice and described(self.choice.point) | {
            "yosys": asdict(self.choice.yosys),
            "within_float_interval": all(_within(*pair) for pair in self.choice.efficiencies()),
            "held_out": self.choice.held_out.to_json(),
        }
        return {
            "format": SWEEP_FORMAT,
            "model": self.model,
            "data": self.origin,
            "target": {"part": self.target.part, "clock_mhz": self.target.clock_mhz},
            "alpha": self.options.alpha,
            "budget": asdict(self.options.budget),
            #: Every design.
            "points": list(map(described, self.points)),
            "failed_points": dict(self.failed),
            #: With `yosys`, `held_out` and `within_float_interval`.
            "chosen": chosen,
            "failures": self.failures,
            "warnings": self.warnings,
        }


def _within(first: Row, second: Row) -> bool:
    return first.detection.ci[0] <= second.detection <= first.detection.ci[1]
