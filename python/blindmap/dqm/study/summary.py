"""Rates with their 95% intervals, from the windows' outcomes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.dqm.study.campaign import StudyResults
from blindmap.dqm.study.plan import FaultCase
from blindmap.dqm.study.trials import OUTCOME
from blindmap.metrics import binomial_interval

STUDY_FORMAT = 1
ALL_RUNS = slice(None)


@dataclass(frozen=True)
class Share:
    count: int
    total: int

    @classmethod
    def of(cls, flags: np.ndarray) -> "Share":
        return cls(int(flags.sum()), len(flags))

    @property
    def value(self) -> float:
        return self.count / self.total if self.total else np.nan

    @property
    def interval(self) -> tuple[float, float]:
        return binomial_interval(self.count, self.total)

    @property
    def short(self) -> str:
        return f"{self.value:.3f}" if self.total else "-"

    def __str__(self) -> str:
        return "{} [{:.3f}, {:.3f}]".format(self.short, *self.interval) if self.total else "-"


@dataclass(frozen=True)
class Summary:
    results: StudyResults

    def windows(self, strategy: str, case: FaultCase, runs: slice = ALL_RUNS) -> np.ndarray:
        """The OUTCOME of each window; none if that pairing was not tried."""
        none = np.zeros(0, OUTCOME)
        return np.concatenate(
            [none, *(run.get((strategy, case.name), none) for run in self.results.outcomes[runs])]
        )

    def flagged(self, strategy: str, case: FaultCase, runs: slice = ALL_RUNS) -> Share:
        return Share.of(self.windows(strategy, case, runs)["flagged"])

    def advantage(self, strategy: str, other: str, case: FaultCase) -> tuple[float, float, float]:
        """The first's recall less the second's, and its interval, paired by window."""
        ours, theirs = (self.windows(name, case)["flagged"] for name in (strategy, other))
        gained, lost = Share.of(ours & ~theirs), Share.of(theirs & ~ours)
        value = gained.value - lost.value
        # Newcombe's way of joining two exact intervals, which stays honest at zero counts.
        below = np.hypot(gained.value - gained.interval[0], lost.interval[1] - lost.value)
        above = np.hypot(gained.interval[1] - gained.value, lost.value - lost.interval[0])
        return value, value - float(below), value + float(above)

    def document(self) -> dict[str, Any]:
        results, rows = self.results, []
        for strategy, name in dict.fromkeys(key for run in results.outcomes for key in run):
            case = FaultCase(name)
            found, flagged = self.windows(strategy, case), self.flagged(strategy, case)
            by_run = [self.flagged(strategy, case, slice(at, at + 1)) for at in range(len(results.outcomes))]
            rows.append(
                {"strategy": strategy, "case": name, "windows": flagged.total}
                | {
                    key: int(found[key].sum())
                    for key in ("flagged", "first_right", "located", "wrong", "stale")
                }
                | {"rate": flagged.value, "rate_ci": list(flagged.interval)}
                | {"by_run": [[share.count, share.total] for share in by_run]}
            )
        return {
            "format": STUDY_FORMAT,
            "simulated": results.simulated,
            "size": results.plan.size,
            "seed": results.plan.seed,
            "runs": list(results.plan.names),
            "lumisections": results.lumisections,
            "rows": rows,
        }
