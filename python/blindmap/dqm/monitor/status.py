"""What a store holds."""

from collections.abc import Sequence
from dataclasses import dataclass

from blindmap.dqm.monitor.conditions import LikeConditions
from blindmap.dqm.monitor.false_alarms import FalseAlarms
from blindmap.dqm.monitor.options import ScanOptions
from blindmap.dqm.monitor.ranking import Ranking
from blindmap.dqm.monitor.results import Document, known_fault
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.zscores import WINDOW
from blindmap.report import Page, Section, Table

_FLAGGED = "{check_alarms} of {check_windows}"


@dataclass(frozen=True)
class MonitorStatus:
    """A store's good runs, members, false-alarm rate and history. In a notebook it shows them as tables."""

    summary: Document
    """The document of `dqm status --json`. `threshold` is a Z, for windows of `window` lumisections."""

    @classmethod
    def of(cls, store: MonitorStore) -> "MonitorStatus":
        """Of the store's current state."""
        state = store.current()
        ensemble = store.ensemble(state)
        rules, goods = ensemble.rules(ScanOptions()), state.runs or [state.run]
        rule = next(iter(ensemble.watched.values()))
        explained: Sequence[float | None] = state.variance_explained or [None] * len(ensemble.members)
        members = [
            {"run": pair.run.name, "scaling": member.scaling}
            | pair.run.model_dump(include={"lumisections", "simulated"})
            | {"variance_explained": share}
            for pair, member, share in zip(state.member_pairs, ensemble.members, explained, strict=True)
        ]
        facts = state.model_dump(mode="json")
        summary = {
            "format": 1,
            "detector": ensemble.detector.name,
            "channels": ensemble.detector.size,
            "signed": ensemble.scale is not None,
            "known_dead_channels": sum(
                int((~each.baseline.live).sum()) for each in ensemble.watched.values()
            ),
            "statistics_from": state.run.name,
            "reference_runs": [good.name for good in goods],
            "runs": [
                {"identity": good.identity, "name": good.name, "lumisections": good.lumisections}
                | {
                    "conditions": {
                        name: found + 1
                        for name, own in ensemble.watched.items()
                        if (found := own.set_of(at)) is not None
                    }
                }
                for at, good in enumerate(goods)
            ],
            "histograms": [name for name in ensemble.watched if name],
            "unwatched": ensemble.unwatched,
            "instructions": store.instructions.read(),
            "window": WINDOW,
            #: The rate aimed at.
            "false_alarm_rate": rule.rate,
            #: The measured one. Its `rate` is null with under 200 independent windows.
            "false_alarms": facts["false_alarms"],
            "threshold": round(
                max(each.threshold(WINDOW) for each in rules.values() if isinstance(each, LikeConditions)), 4
            ),
            #: The monitor beside other methods, on held-out data.
            "ranking": facts["ranking"],
            "members": members,
            "members_used": bool(rule.newest.members),
            "known_faults": [
                known_fault(each) | {"ended": not each.holds_for(None)} for each in store.known.read()
            ],
            "history": [state.model_dump(mode="json") for state in store.history().states],
        }
        return cls(summary)

    def findings(self) -> list[str]:
        """The detector, the false-alarm rate and the best method, in sentences."""
        summary = self.summary
        found = [
            "{detector}, {channels:,} channels, {known_dead_channels:,} known to be dead.".format_map(
                summary
            ),
            f"The reference is from {', '.join(summary['reference_runs'])}.",
            "The default rule flags a window of {window} above Z = {threshold:.2f}, and aims at a "
            "false-alarm rate of {false_alarm_rate:g}.".format_map(summary),
        ]
        if summary["histograms"]:
            found.append(f"{len(summary['histograms']):,} histograms are judged apart, and share that rate.")
        if (sets := max(max(run["conditions"].values(), default=0) for run in summary["runs"])) > 1:
            found.append(
                f"The good runs were taken in {sets} sets of conditions, each with its own reference."
            )
        if summary["false_alarms"] is None:
            return [
                *found,
                "That rate is from a random split of one run, and the rule does without the networks. "
                "Learn or refresh to have both measured.",
            ]
        found += FalseAlarms(**summary["false_alarms"]).sentences()
        if summary["ranking"]:
            two = len(summary["reference_runs"]) == 2
            caveat = " With two runs, a third may well change that order." if two else ""
            found.append(Ranking(**summary["ranking"]).sentence() + caveat)
        elif not summary["histograms"]:
            found.append("There is too little held-out data to say which method is best.")
        if summary["members"] and not summary["members_used"]:
            found.append(
                "The networks explain nothing measurable in held-out data, so the default rule does without "
                "them. --members none saves their training."
            )
        return found

    def tables(self) -> list[Table]:
        """The runs, the members and the history; then any ranking, known faults and instructions."""
        members = [
            [
                member["run"] + (" (simulated)" if member["simulated"] else ""),
                member["scaling"],
                f"{member['lumisections']:,}",
                "not measured" if (share := member["variance_explained"]) is None else f"{share:.1%}",
            ]
            for member in self.summary["members"]
        ]
        history = [
            [
                state["time"],
                state["action"],
                ", ".join(run["name"] for run in state["runs"] or [state["run"]]),
                _FLAGGED.format_map(state),
            ]
            for state in self.summary["history"]
        ]
        known = [
            [
                fault["where"],
                fault["treatment"],
                fault["end"] + (" (ended)" if fault["ended"] else ""),
                fault["reason"],
            ]
            for fault in self.summary["known_faults"]
        ]
        title = f"Members, oldest first, with statistics from {self.summary['statistics_from']}"
        header = ["trained on", "scaling", "lumisections", "variance explained beyond the reference"]
        runs = [
            [
                run["identity"],
                run["name"],
                f"{run['lumisections']:,}",
                max(run["conditions"].values(), default=0),
            ]
            for run in self.summary["runs"]
        ]
        tables = [
            Table("Good runs, oldest first", ["run", "file", "lumisections", "conditions"], runs),
            Table(title, header, members),
            Table("History", ["time", "action", "reference", "held-out windows flagged"], history),
            *([Ranking(**ranking).table()] if (ranking := self.summary["ranking"]) else []),
            Table("Known faults", ["where", "treatment", "until", "reason"], known),
            Table("Instructions", ["histogram", "text"], [*self.summary["instructions"].items()]),
        ]
        return [table for table in tables if table.rows]

    def _repr_html_(self) -> str:
        return Page("Monitor", "", (), self.findings(), [Section("The store", self.tables())])._repr_html_()
