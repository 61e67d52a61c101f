"""What a store holds."""

from dataclasses import dataclass

import numpy as np

from blindmap.dqm.monitor.results import Document
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.zscores import WINDOW
from blindmap.report import Page, Section, Table

_FLAGGED = "{check_alarms} of {check_windows}"


@dataclass(frozen=True)
class MonitorStatus:
    """A store's members, threshold and history. In a notebook it shows them as tables."""

    summary: Document
    """The document of `dqm status --json`. `threshold` is a Z, for windows of `window` lumisections."""

    @classmethod
    def of(cls, store: MonitorStore) -> "MonitorStatus":
        """Of the store's current state."""
        state = store.current()
        rule = store.ensemble(state).calibrated
        members = [
            {"run": pair.run.name, "scaling": member.scaling}
            | pair.run.model_dump(include={"lumisections", "simulated"})
            | {"variance_explained": round(1 - float(np.median(correction.variance_ratio)), 4)}
            for pair, member, correction in zip(
                state.member_pairs, rule.members, rule.corrections, strict=True
            )
        ]
        summary = {
            "format": 1,
            "detector": rule.baseline.detector.name,
            "channels": rule.baseline.detector.size,
            "known_dead_channels": int((~rule.baseline.live).sum()),
            "statistics_from": state.run.name,
            "window": WINDOW,
            "false_alarm_rate": rule.rate,
            "threshold": round(rule.threshold(WINDOW), 4),
            "members": members,
            "history": [state.model_dump() for state in store.history().states],
        }
        return cls(summary)

    def findings(self) -> list[str]:
        """The detector and the threshold, in sentences."""
        sentences = (
            "{detector}, {channels:,} channels, {known_dead_channels:,} known to be dead.",
            "The default rule flags a window of {window} above Z = {threshold:.2f}, for a false-alarm rate "
            "of {false_alarm_rate:g}.",
        )
        return [sentence.format_map(self.summary) for sentence in sentences]

    def tables(self) -> list[Table]:
        """The members, and then the history."""
        members = [
            [
                member["run"] + " (simulated)" * member["simulated"],
                member["scaling"],
                f"{member['lumisections']:,}",
                f"{member['variance_explained']:.1%}",
            ]
            for member in self.summary["members"]
        ]
        history = [
            [state["time"], state["action"], state["run"]["name"], _FLAGGED.format_map(state)]
            for state in self.summary["history"]
        ]
        title = f"Members, oldest first, with statistics from {self.summary['statistics_from']}"
        header = ["trained on", "scaling", "lumisections", "variance explained beyond the baseline"]
        return [
            Table(title, header, members),
            Table("History", ["time", "action", "run", "test windows flagged"], history),
        ]

    def _repr_html_(self) -> str:
        return Page("Monitor", "", (), self.findings(), [Section("The store", self.tables())])._repr_html_()
