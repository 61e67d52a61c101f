"""Everything that is measured for one newer version against the baseline, and its JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blindmap.audit.versions_changes import BASES, Change, KinematicBin, Version, binned, measure_changes


@dataclass(frozen=True, eq=False)
class VersionStudy:
    """Arrays are (events,), over all classes. `classes` holds each one's rows, the reference first."""

    baseline: Version
    newer: Version
    classes: Mapping[str, np.ndarray]
    reference: str
    kinematics: Mapping[str, np.ndarray]
    menu: Mapping[str, np.ndarray]
    """The menu's decision on each of a class's own events, for the classes in which it is known."""
    weights: np.ndarray | None = None
    alphas: Sequence[float] = ()

    @cached_property
    def changes(self) -> list[Change]:
        """By basis, then working point, then class."""
        return list(
            measure_changes(
                self.baseline, self.newer, self.classes, self.reference, self.weights, self.alphas
            )
        )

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

    def pure(self, change: Change) -> dict[str, int]:
        """Each outcome's events that the menu does not keep. Empty if its decisions are not known."""
        if change.name not in self.menu:
            return {}
        return {
            outcome: int((mask & ~self.menu[change.name]).sum()) for outcome, mask in change.outcomes.items()
        }

    def summary(self, full_names: Mapping[str, str]) -> dict[str, Any]:
        """As JSON, with each class under its full name."""
        return {
            "baseline": self.baseline.name,
            "version": self.newer.name,
            "rows": [self._row(change, full_names[change.name]) for change in self.changes],
        }

    def _row(self, change: Change, name: str) -> dict[str, Any]:
        row: dict[str, Any] = {
            #: `own_thresholds` or `equal_rate`. `before`, `after`, `both`, `lost`, `gained` and `net` follow,
            #: with `kinematics`, and `no_other_trigger` for the events that the menu does not keep.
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
        row["no_other_trigger"] = {"any": pure} if (pure := self.pure(change)) else None
        if change in self.bins:
            row["kinematics"] = {
                column: [each.to_json() for each in bins] for column, bins in self.bins[change].items()
            }
        return row
