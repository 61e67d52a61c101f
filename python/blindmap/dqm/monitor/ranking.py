"""Which method finds most faults in held-out good data, when all flag the same share of the good windows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from scipy.special import bdtr

from blindmap.dqm.faults import inject_windows, random_channels
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.controls import BetaBinomial, PrincipalComponents
from blindmap.dqm.monitor.validation import CrossValidation
from blindmap.dqm.runs import Run
from blindmap.dqm.zscores import WINDOW, windows
from blindmap.metrics import binomial_interval
from blindmap.progress import track
from blindmap.report import Table

FACTORS = (0.5, 0.8, 0.9, 1.25)
FLAGGED_SHARE = 0.05
"""Far above the monitor's own rate, so that the few windows at hand can measure it."""
MIN_WINDOWS = round(1 / FLAGGED_SHARE)
METHODS = {
    "members": "the monitor with networks",
    "none": "the monitor without networks",
    "beta_binomial": "the beta-binomial test",
    "pca": "the PCA",
}
_SURPRISE = 0.025
_MAX_VALUES = 800_000
"""Windows x channels that `learn` compares on."""
Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(windows, T, channels) counts and their exposure -> a score for each of (windows, live channels)."""


def controls(
    good: Sequence[Run], live: np.ndarray, signed: bool = False, length: int = WINDOW
) -> dict[str, Scorer]:
    """Fitted to these runs. The beta-binomial test is for counts only."""

    def summed(counts: np.ndarray) -> np.ndarray:
        return counts.sum(axis=1, dtype=np.float64).compress(live, axis=1)

    def scorer(method: Callable[[np.ndarray], np.ndarray]) -> Scorer:
        return lambda counts, _: method(summed(counts))

    runs = [summed(windows(run.counts, length)) for run in good]
    counted = {} if signed else {"beta_binomial": scorer(BetaBinomial(runs))}
    return counted | {"pca": scorer(PrincipalComponents(runs))}


@dataclass(frozen=True, eq=False)
class InjectedFaults:
    """Each method's scores on the same windows."""

    good: Mapping[str, np.ndarray]
    """The largest in each good window."""
    faulty: Mapping[str, np.ndarray]
    """That of the faulty channel, for each fault."""
    factors: np.ndarray

    @classmethod
    def into(
        cls,
        counts: np.ndarray,
        exposure: np.ndarray,
        rule: CalibratedRule,
        methods: Mapping[str, Scorer],
        copies: int,
        rng: np.random.Generator,
    ) -> "InjectedFaults":
        """Each copy of a window has one fault, in any channel that `rule` watches."""
        live = rule.baseline.live
        watched = live if rule.masked is None else live & ~rule.masked
        rows = np.arange(len(counts))
        good = {
            name: score(counts, exposure)[:, watched[live]].max(axis=1) for name, score in methods.items()
        }
        faulty: dict[str, list[np.ndarray]] = {name: [] for name in methods}
        factors = np.array(FACTORS)[(rows + np.arange(copies)[:, None]) % len(FACTORS)]
        for own in factors:
            channels = random_channels(watched, len(counts), 1, rng)
            broken = inject_windows(counts, channels, own)
            for name, score in methods.items():
                faulty[name].append(score(broken, exposure)[rows, live.cumsum()[channels[:, 0]] - 1])
        return cls(good, {name: np.concatenate(each) for name, each in faulty.items()}, factors.ravel())


class MethodRecall(BaseModel):
    method: str
    threshold: float
    flagged: int
    """Good windows."""
    recall: float
    interval: tuple[float, float]
    by_factor: dict[str, float]


class Ranking(BaseModel):
    windows: int
    faults: int
    methods: list[MethodRecall]
    """Best first."""
    clear: bool
    """Whether the first beats the second by more than chance, fault by fault."""

    @classmethod
    def of(cls, trials: Sequence[InjectedFaults], share: float = FLAGGED_SHARE) -> "Ranking":
        """A fault is found if its own channel passes the score that `share` of the good windows pass."""
        factors, rows, found = np.concatenate([trial.factors for trial in trials]), [], {}
        for name in trials[0].good:
            good = np.concatenate([trial.good[name] for trial in trials])
            threshold = float(np.sort(good)[-1 - int(share * len(good))])
            hits = found[name] = np.concatenate([trial.faulty[name] for trial in trials]) > threshold
            rows.append(
                MethodRecall(
                    method=name,
                    threshold=threshold,
                    flagged=int((good > threshold).sum()),
                    recall=float(hits.mean()),
                    interval=binomial_interval(int(hits.sum()), len(hits)),
                    by_factor={
                        f"{each:g}": float(hits[factors == each].mean()) for each in np.unique(factors)
                    },
                )
            )
        rows.sort(key=lambda row: -row.recall)
        first, second = (found[row.method] for row in rows[:2])
        clear = bool(bdtr((second & ~first).sum(), (first != second).sum(), 0.5) < _SURPRISE)
        return cls(windows=len(good), faults=len(factors), methods=rows, clear=clear)

    def sentence(self) -> str:
        first, second = (f"{METHODS[row.method]} ({row.recall:.0%})" for row in self.methods[:2])
        if self.clear:
            return f"On held-out data, {first} is best at finding injected faults, ahead of {second}."
        return f"On held-out data, {first} is best at finding injected faults, but within chance of {second}."

    def table(self) -> Table:
        rows = [
            [
                METHODS[row.method].removeprefix("the "),
                f"{row.flagged} of {self.windows:,}",
                *(f"{recall:.2f}" for recall in row.by_factor.values()),
                "{:.2f} [{:.2f}, {:.2f}]".format(row.recall, *row.interval),
            ]
            for row in self.methods
        ]
        header = [
            "method",
            "good windows flagged",
            *(f"at {each}" for each in self.methods[0].by_factor),
            "all",
        ]
        return Table(f"Recall of {self.faults:,} faults of one channel, by factor", header, rows)


def rank_methods(checked: CrossValidation, signed: bool, seed: int) -> Ranking | None:
    """On the parts that every method can be tried on. None if those hold too few windows."""
    each = zip(checked.helped, checked.plain, checked.calibrations, checked.plain_calibrations(), strict=True)
    parts = [part for part in each if part[0].members or checked.corrections is None]
    rng, trials = np.random.default_rng(seed), []
    for helped, plain, calibration, plain_calibration in track(parts, "Comparing", len(parts)):
        budget, rule = _MAX_VALUES // len(parts), plain.rule(plain_calibration)
        counts, exposure = helped.windows(WINDOW, budget)
        methods: dict[str, Scorer] = {"none": rule.channel_scores}
        if helped.members:
            methods["members"] = helped.rule(calibration).channel_scores
        methods |= controls(plain.others, rule.baseline.live, signed)
        copies = int(np.clip(budget // counts[:, 0].size, 1, len(FACTORS)))
        if (rule.baseline.live & ~plain.masked).any():
            trials.append(InjectedFaults.into(counts, exposure, rule, methods, copies, rng))
    return Ranking.of(trials) if sum(len(trial.good["none"]) for trial in trials) >= MIN_WINDOWS else None
