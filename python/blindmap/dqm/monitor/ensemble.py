"""The members with everything that both rules have measured on the good runs, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.calibration import Calibration
from blindmap.dqm.monitor.corrections import Corrections
from blindmap.dqm.monitor.gap import GapRule
from blindmap.dqm.monitor.migration import rule_of_format_1
from blindmap.dqm.monitor.options import ScanOptions
from blindmap.dqm.monitor.reference import Reference
from blindmap.dqm.monitor.signed import SignedScale
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE
from blindmap.dqm.readers import Layout
from blindmap.dqm.runs import open_archive, save_archive
from blindmap.dqm.zscores import GAP_THRESHOLD, ResidualStatistics
from blindmap.errors import InputError

STATISTICS_FORMAT = 2
Rule = CalibratedRule | GapRule
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: Sequence[Member]
    calibrated: CalibratedRule
    statistics: Sequence[ResidualStatistics]
    histograms: tuple[str, ...] = ()
    scale: SignedScale | None = None
    """For values that are no counts."""

    @property
    def baseline(self) -> Reference:
        return self.calibrated.baseline

    @property
    def layout(self) -> Layout:
        return Layout(self.baseline.detector, self.histograms, signed=bool(self.scale))

    def rule(self, options: ScanOptions) -> Rule:
        def threaded(members: Sequence[Member]) -> list[Member]:
            return [replace(member, threads=options.threads) for member in members]

        if options.rule == "gap":
            self.require_members("The gap rule")
            return GapRule(
                self.baseline, threaded(self.members), self.statistics, options.gap or GAP_THRESHOLD
            )
        rate = options.false_alarm_rate or FALSE_ALARM_RATE
        return replace(self.calibrated, members=threaded(self.calibrated.members), rate=rate)

    def require_members(self, use: str) -> None:
        if not self.members:
            raise InputError(f"{use} needs networks, and this store has none. Learn with --members pairs.")

    def save(self, path: Path) -> None:
        """All but the members, which outlive any one state."""
        rule = self.calibrated
        parts: dict[str, Any] = {"reference": rule.baseline, "calibration": rule.calibration}
        parts |= {"corrections": rule.corrections, "scale": self.scale}
        parts |= {f"statistics{place}": part for place, part in enumerate(self.statistics)}
        arrays = {
            f"{prefix}.{name}": getattr(part, name)
            for prefix, part in parts.items()
            if part is not None
            for name in _array_fields(type(part))
        }
        facts = {"format": STATISTICS_FORMAT, "histograms": self.histograms}
        save_archive(path, facts, self.baseline.detector, **arrays)

    @classmethod
    def load(cls, path: Path, members: Sequence[Member], version: int = STATISTICS_FORMAT) -> "Ensemble":
        with open_archive(path, "a store's statistics", version) as (facts, detector, arrays):

            def part(kind: type[T], prefix: str, *first: object) -> T:
                return kind(*first, *(arrays[f"{prefix}.{n}"] for n in _array_fields(kind)))

            places = range(len(members))
            if version == 1:
                rule = rule_of_format_1(detector, arrays)
            else:
                rule = CalibratedRule(
                    part(Reference, "reference", detector), part(Calibration, "calibration")
                )
                if "corrections.slope" in arrays:
                    rule = replace(rule, members=members, corrections=part(Corrections, "corrections"))
            statistics = [part(ResidualStatistics, f"statistics{place}") for place in places]
            scale = part(SignedScale, "scale") if "scale.centre" in arrays else None
            return cls(members, rule, statistics, tuple(facts["histograms"]), scale)


def _array_fields(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.type is np.ndarray]
