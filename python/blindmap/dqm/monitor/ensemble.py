"""The members with everything that both rules have measured on the good runs, and its file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.member import Member
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.calibration import SMALLEST_CHANGES, Calibration
from blindmap.dqm.monitor.conditions import LikeConditions
from blindmap.dqm.monitor.corrections import Corrections
from blindmap.dqm.monitor.gap import GapRule
from blindmap.dqm.monitor.migration import rule_of_format_1, rule_of_format_2
from blindmap.dqm.monitor.options import ScanOptions
from blindmap.dqm.monitor.reference import Reference
from blindmap.dqm.monitor.signed import SMALLEST_SHIFTS, SignedScale
from blindmap.dqm.monitor.stretches import Stretches
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE, RATES
from blindmap.dqm.readers import Layout
from blindmap.dqm.runs import Run, open_archive, save_archive
from blindmap.dqm.zscores import GAP_THRESHOLD, ResidualStatistics
from blindmap.errors import InputError

STATISTICS_FORMAT = 3
Rule = LikeConditions | GapRule
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Ensemble:
    detector: Detector
    members: Sequence[Member]
    watched: Mapping[str, LikeConditions]
    """The default rule of each of `Detector.sections`, but for those with too few bins that count."""
    statistics: Sequence[ResidualStatistics]
    histograms: tuple[str, ...] = ()
    scale: SignedScale | None = None
    """For values that are no counts."""

    @property
    def layout(self) -> Layout:
        return Layout(self.detector, self.histograms, signed=bool(self.scale))

    @property
    def live(self) -> np.ndarray:
        """(channels,): those that count in the last good run, and are watched."""
        live = np.zeros(self.detector.size, bool)
        for name, rule in self.watched.items():
            live[self.detector.sections[name][0]] = rule.baseline.live
        return live

    @property
    def unwatched(self) -> list[str]:
        return [name for name in self.detector.sections if name not in self.watched]

    def scale_of(self, name: str) -> SignedScale | None:
        channels = self.detector.sections[name][0]
        return self.scale and SignedScale(self.scale.centre[channels], self.scale.spread[channels])

    def rules(self, options: ScanOptions) -> dict[str, Rule]:
        """By section. They share the false-alarm rate equally."""

        def threaded(members: Sequence[Member]) -> list[Member]:
            return [replace(member, threads=options.threads) for member in members]

        if options.rule == "gap":
            self.require_members("The gap rule")
            gap = options.gap or GAP_THRESHOLD
            return {"": GapRule(self.watched[""].baseline, threaded(self.members), self.statistics, gap)}
        rate = max((options.false_alarm_rate or FALSE_ALARM_RATE) / len(self.watched), RATES[0])
        return {
            name: replace(
                own, rules=[replace(each, members=threaded(each.members)) for each in own.rules], rate=rate
            )
            for name, own in self.watched.items()
        }

    def require_members(self, use: str) -> None:
        if not self.members:
            raise InputError(f"{use} needs networks, and this store has none. Learn with --members pairs.")

    def save(self, path: Path) -> None:
        """All but the members, which outlive any one state."""
        parts: dict[str, Any] = {"scale": self.scale}
        parts |= {f"statistics{place}": part for place, part in enumerate(self.statistics)}
        for section, own in enumerate(self.watched.values()):
            parts[f"{section}"] = own
            for place, rule in enumerate(own.rules):
                named = {"reference": rule.baseline, "stretches": rule.baseline.stretches}
                named |= {"calibration": rule.calibration, "corrections": rule.corrections}
                parts |= {f"{section}.{place}.{name}": part for name, part in named.items()}
        arrays = {
            f"{prefix}.{name}": getattr(part, name)
            for prefix, part in parts.items()
            if part is not None
            for name in _array_fields(type(part))
        }
        rules = {name: len(own.rules) for name, own in self.watched.items()}
        facts = {"format": STATISTICS_FORMAT, "histograms": self.histograms, "rules": rules}
        save_archive(path, facts, self.detector, **arrays)

    @classmethod
    def load(
        cls,
        path: Path,
        members: Sequence[Member],
        version: int,
        good: Callable[[Detector], tuple[list[Run], np.ndarray]],
    ) -> "Ensemble":
        """`good` gives the state's runs and the channels with known faults, which format 2 needs."""
        with open_archive(path, "a store's statistics", version) as (facts, detector, arrays):

            def part(kind: type[T], prefix: str, *first: object) -> T:
                return kind(*first, *(arrays[f"{prefix}.{n}"] for n in _array_fields(kind)))

            def rule(prefix: str, own: Detector, stretches: Stretches | None = None) -> CalibratedRule:
                reference = part(
                    Reference, f"{prefix}reference", own, stretches or part(Stretches, f"{prefix}stretches")
                )
                found = CalibratedRule(reference, part(Calibration, f"{prefix}calibration"))
                if f"{prefix}corrections.slope" not in arrays:
                    return found
                return replace(found, members=members, corrections=part(Corrections, f"{prefix}corrections"))

            scale, watched = part(SignedScale, "scale") if "scale.centre" in arrays else None, {}
            if version == 1:
                watched[""] = rule_of_format_1(detector, arrays)
            elif version == 2:
                runs, known = good(detector)
                runs, floors = (
                    [*map(scale.as_counts, runs)] if scale else runs,
                    SMALLEST_SHIFTS if scale else SMALLEST_CHANGES,
                )
                watched[""] = rule_of_format_2(rule("", detector, Stretches.of(runs)), runs, known, floors)
            for section, (name, count) in enumerate(facts.get("rules", {}).items()):
                rules = [rule(f"{section}.{place}.", detector.sections[name][1]) for place in range(count)]
                watched[name] = part(LikeConditions, f"{section}", rules)
            statistics = [part(ResidualStatistics, f"statistics{place}") for place in range(len(members))]
            return cls(detector, members, watched, statistics, tuple(facts["histograms"]), scale)


def _array_fields(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.type is np.ndarray]
