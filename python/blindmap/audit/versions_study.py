"""Everything that is measured for one newer version against the baseline, and its JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blindmap.audit.versions_changes import BASES, Change, KinematicBin, Version, binned, measure_changes
from blindmap.audit.versions_menu import OtherTriggers, sort_bits


@dataclass(frozen=True, eq=False)
class VersionStudy:
    """Arrays are (events,), over all classes. `classes` holds each one's rows, the reference first."""

    baseline: Version
    newer: Version
    classes: Mapping[str, np.ndarray]
    reference: str
    kinematics: Mapping[str, np.ndarray]
    bits: Mapping[str, np.ndarray]
    own_bits: tuple[str, ...]

    @cached_property
    def changes(self) -> list[Change]:
        """By basis, then working point, then class."""
        return list(measure_changes(self.baseline, self.newer, self.classes, self.reference))

    def select(self, basis: str, name: str) -> list[Change]:
        """One class at each working point of one basis."""
        return [each for each in self.changes if (each.point.basis, each.name) == (basis, name)]

    def leading(self, name: str) -> list[Change]:
        """One class at the first working point of each basis, which the sentences and maps describe."""
        return [each for basis in BASES for each in self.select(basis, name)[:1]]

    @cached_property
    def bins(self) -> dict[Change, dict[str, list[KinematicBin]]]:
        """Each leading change by kinematic column. A class has the same bins under both bases."""
        found = {}
        for name, rows in self.classes.items():
            leading = self.leading(name)
            kept = np.any([each.before | each.after for each in leading], axis=0)
            for change in leading:
                found[change] = {c: binned(change, c, v[rows], kept) for c, v in self.kinematics.items()}
        return found

    @cached_property
    def with_bits(self) -> list[str]:
        """The classes in which any recorded bit is ever set."""
        return [name for name, rows in self.classes.items() if any(b[rows].any() for b in self.bits.values())]

    @cached_property
    def others(self) -> OtherTriggers | None:
        """The recorded bits, sorted, if there are any."""
        if not self.with_bits:
            return None
        rows = np.concatenate([self.classes[name] for name in self.with_bits])
        on_reference = [each.counts for each in self.changes if each.name == self.reference]
        return sort_bits(
            {name: fired[rows] for name, fired in self.bits.items()},
            self.own_bits,
            [self.baseline.name, self.newer.name],
            np.isin(rows, self.classes[self.reference]),
            max((counts[key] for counts in on_reference for key in ("before", "after")), default=0),
        )

    @cached_property
    def _uncovered(self) -> dict[str, np.ndarray]:
        assert self.others
        groups = {"any": self.others.counted}
        if self.reference in self.with_bits:
            groups["rare"] = self.others.rare
        nothing = np.zeros(len(self.baseline.codes), bool)
        return {
            key: ~np.any([nothing, *(self.bits[b] for b in bits)], axis=0) for key, bits in groups.items()
        }

    def pure(self, change: Change) -> dict[str, dict[str, int]]:
        """For `any` other trigger, and for the `rare` ones: each outcome's events that none of them keeps."""
        if change.name not in self.with_bits:
            return {}
        return {
            key: {
                outcome: int((mask & alone[change.rows]).sum()) for outcome, mask in change.outcomes.items()
            }
            for key, alone in self._uncovered.items()
        }

    def summary(self, full_names: Mapping[str, str]) -> dict[str, Any]:
        """As JSON, with each class under its full name."""
        return {
            "baseline": self.baseline.name,
            "version": self.newer.name,
            "rows": [self._row(change, full_names[change.name]) for change in self.changes],
            "other_triggers": asdict(self.others) if self.others else None,
        }

    def _row(self, change: Change, name: str) -> dict[str, Any]:
        row: dict[str, Any] = {
            "basis": change.point.basis,
            "working_point": change.point.number,
            "thresholds": list(change.point.thresholds),
            "class": name,
            "events": len(change.rows),
        }
        for outcome, count in change.counts.items():
            part = change.share(outcome)
            row[outcome] = {"events": count, "share": float(part), "ci": list(part.ci)}
        row["net"] = None if change.net is None else {"share": float(change.net), "ci": list(change.net.ci)}
        row["no_other_trigger"] = self.pure(change) or None
        if change in self.bins:
            row["kinematics"] = {
                column: list(map(asdict, bins)) for column, bins in self.bins[change].items()
            }
        return row
