"""Rates with their 95% intervals, from the windows' outcomes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.dqm.evaluation import OUTCOME, Proportion
from blindmap.dqm.study.plan import FaultCase, StudyPlan
from blindmap.dqm.study.trials import Outcomes

STUDY_FORMAT = 1
ALL_RUNS = slice(None)
_COUNTED = ("flagged", "first_right", "located", "wrong", "stale")


@dataclass(frozen=True)
class StudyResults:
    plan: StudyPlan
    outcomes: list[Outcomes]
    """For each run."""
    lumisections: list[int]
    simulated: bool

    def labelled(self, title: str) -> str:
        return f"{title} (simulated)" if self.simulated else title

    def windows(self, strategy: str, case: FaultCase, runs: slice = ALL_RUNS) -> np.ndarray:
        """The OUTCOME of each window; none if that pairing was not tried."""
        none = np.zeros(0, OUTCOME)
        return np.concatenate([none, *(run.get((strategy, case.name), none) for run in self.outcomes[runs])])

    def flagged(self, strategy: str, case: FaultCase, runs: slice = ALL_RUNS) -> Proportion:
        return Proportion.of(self.windows(strategy, case, runs)["flagged"])

    def by_run(self, strategy: str, case: FaultCase, missed: bool = False) -> list[Proportion]:
        """The windows of each run that were flagged, or with `missed` those that were not."""
        runs = (slice(at, at + 1) for at in range(len(self.outcomes)))
        return [Proportion.of(self.windows(strategy, case, run)["flagged"] != missed) for run in runs]

    def advantage(self, strategy: str, other: str, case: FaultCase) -> tuple[float, float, float]:
        """The first's recall less the second's, and its interval, paired by window."""
        ours, theirs = (self.windows(name, case)["flagged"] for name in (strategy, other))
        gained, lost = Proportion.of(ours & ~theirs), Proportion.of(theirs & ~ours)
        value = gained.value - lost.value
        # Newcombe's way of joining two exact intervals, which stays honest at zero counts.
        below = np.hypot(gained.value - gained.interval[0], lost.interval[1] - lost.value)
        above = np.hypot(gained.interval[1] - gained.value, lost.value - lost.interval[0])
        return value, value - float(below), value + float(above)

    def document(self) -> dict[str, Any]:
        rows = []
        for strategy, name in dict.fromkeys(key for run in self.outcomes for key in run):
            found, by_run = self.windows(strategy, FaultCase(name)), self.by_run(strategy, FaultCase(name))
            rows.append(
                {"strategy": strategy, "case": name, "windows": len(found)}
                | {key: int(found[key].sum()) for key in _COUNTED}
                | Proportion.of(found["flagged"]).to_json("rate")
                | {"by_run": [[share.count, share.total] for share in by_run]}
            )
        return {
            "format": STUDY_FORMAT,
            "simulated": self.simulated,
            "size": self.plan.size,
            "seed": self.plan.seed,
            "runs": list(self.plan.names),
            "lumisections": self.lumisections,
            "rows": rows,
        }
