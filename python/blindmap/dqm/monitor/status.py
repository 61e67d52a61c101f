"""What a store holds, as a JSON document and as tables."""

import numpy as np

from blindmap.dqm.monitor.results import Document
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.zscores import WINDOW
from blindmap.report import Table


def status_of(store: MonitorStore) -> Document:
    state = store.current()
    ensemble = store.ensemble(state)
    rule, baseline = ensemble.calibrated, ensemble.baseline
    members = [
        {
            "run": pair.run.name,
            "scaling": member.scaling,
            "lumisections": pair.run.lumisections,
            "simulated": pair.run.simulated,
            "variance_explained": round(1 - float(np.median(correction.variance_ratio)), 4),
        }
        for pair, member, correction in zip(
            state.member_pairs, ensemble.members, rule.corrections, strict=True
        )
    ]
    return {
        "format": 1,
        "detector": baseline.detector.name,
        "channels": baseline.detector.size,
        "known_dead_channels": int((~baseline.live).sum()),
        "statistics_from": state.run.name,
        "window": WINDOW,
        "false_alarm_rate": rule.rate,
        "threshold": round(rule.threshold(WINDOW), 4),
        "members": members,
        "history": [state.model_dump() for state in store.history().states],
    }


def status_tables(status: Document) -> list[Table]:
    members = [
        [
            m["run"] + " (simulated)" * m["simulated"],
            m["scaling"],
            f"{m['lumisections']:,}",
            f"{m['variance_explained']:.1%}",
        ]
        for m in status["members"]
    ]
    history = [
        [
            state["time"],
            state["action"],
            state["run"]["name"],
            f"{state['check_alarms']} of {state['check_windows']}",
        ]
        for state in status["history"]
    ]
    return [
        Table(
            f"Members, oldest first, with statistics from {status['statistics_from']}",
            ["trained on", "scaling", "lumisections", "variance explained beyond the baseline"],
            members,
        ),
        Table("History", ["time", "action", "run", "test windows flagged"], history),
    ]
