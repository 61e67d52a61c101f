"""The members with everything that both rules have measured on the latest good run, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.baseline import Baseline
from blindmap.dqm.monitor.calibrated import CalibratedRule, Correction
from blindmap.dqm.monitor.gap import GapRule
from blindmap.dqm.monitor.options import ScanOptions
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE, Thresholds
from blindmap.dqm.readers import Layout
from blindmap.dqm.runs import open_archive, save_archive
from blindmap.dqm.zscores import GAP_THRESHOLD, ResidualStatistics

STATISTICS_FORMAT = 1
Rule = CalibratedRule | GapRule
T = TypeVar("T")
# Fields that the file knows by another name.
_STORED_AS = {"mean_counts": "usual", "slope": "trust", "variance_ratio": "noise_left"}


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: Sequence[Member]
    calibrated: CalibratedRule
    statistics: Sequence[ResidualStatistics]
    histograms: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls,
        members: Sequence[Member],
        baseline: Baseline,
        held_out: np.ndarray,
        histograms: tuple[str, ...] = (),
    ) -> "Ensemble":
        statistics = [ResidualStatistics.fit(member.residuals(held_out), baseline.live) for member in members]
        return cls(members, CalibratedRule.fit(baseline, members, held_out), statistics, histograms)

    @property
    def baseline(self) -> Baseline:
        return self.calibrated.baseline

    @property
    def layout(self) -> Layout:
        return Layout(self.baseline.detector, self.histograms)

    def rule(self, options: ScanOptions) -> Rule:
        members = [replace(member, threads=options.threads) for member in self.members]
        if options.rule == "gap":
            return GapRule(self.baseline, members, self.statistics, options.gap or GAP_THRESHOLD)
        return replace(self.calibrated, members=members, rate=options.false_alarm_rate or FALSE_ALARM_RATE)

    def save(self, path: Path) -> None:
        """All but the members, which outlive any one run's statistics."""
        parts: dict[str, Any] = {"reference": self.baseline, "thresholds": self.calibrated.thresholds}
        parts |= {f"correction{place}": part for place, part in enumerate(self.calibrated.corrections)}
        parts |= {f"statistics{place}": part for place, part in enumerate(self.statistics)}
        arrays = {
            f"{prefix}.{_STORED_AS.get(field.name, field.name)}": getattr(part, field.name)
            for prefix, part in parts.items()
            for field in fields(part)
            if field.type is np.ndarray
        }
        facts = {"format": STATISTICS_FORMAT, "histograms": self.histograms}
        save_archive(path, facts, self.baseline.detector, **arrays)

    @classmethod
    def load(cls, path: Path, members: Sequence[Member]) -> "Ensemble":
        with open_archive(path, "a store's statistics", STATISTICS_FORMAT) as (facts, detector, arrays):

            def part(kind: type[T], prefix: str, *first: object) -> T:
                names = [field.name for field in fields(kind) if field.type is np.ndarray]  # type: ignore[arg-type]
                return kind(*first, *(arrays[f"{prefix}.{_STORED_AS.get(name, name)}"] for name in names))

            places = range(len(members))
            corrections = [part(Correction, f"correction{place}") for place in places]
            rule = CalibratedRule(
                part(Baseline, "reference", detector), members, corrections, part(Thresholds, "thresholds")
            )
            statistics = [part(ResidualStatistics, f"statistics{place}") for place in places]
            return cls(members, rule, statistics, tuple(facts["histograms"]))
