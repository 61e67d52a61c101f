"""Every strategy's verdicts on one run's test windows, with and without faults."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from blindmap.dqm.faults import inject_windows, live_channels, random_channels
from blindmap.dqm.monitor.baseline import Baseline
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.gap import GapRule, gap_verdicts
from blindmap.dqm.monitor.learning import PAIRS
from blindmap.dqm.monitor.threshold import normal_threshold
from blindmap.dqm.monitor.verdict import Verdict, worst_first
from blindmap.dqm.runs import Run
from blindmap.dqm.scaling import SCALINGS, scale
from blindmap.dqm.study.pairs import StudyMember
from blindmap.dqm.study.plan import (
    AHEAD,
    BY_LENGTH,
    CLEAN,
    LENGTHS,
    LIMIT_RATE,
    MANY,
    SINGLE,
    FaultCase,
    StudyPlan,
)
from blindmap.dqm.zscores import (
    GAP_THRESHOLD,
    WINDOW,
    ResidualStatistics,
    counting_z_scores,
    windows,
    z_scores,
)

OUTCOME = np.dtype(
    [("flagged", "?"), ("first_right", "?"), ("located", "?"), ("wrong", "i4"), ("stale", "?"), ("box", "i4")]
)
"""Of one window. `wrong` counts the good channels that were named, and `box` is the faulty one or -1."""
Outcomes = dict[tuple[str, str], np.ndarray]
"""(strategy, case) -> an OUTCOME for each window."""
LENGTH_SCAN_EVERY = 4
"""Window lengths are compared on one run in this many."""
_PAIR = len(SCALINGS)


@dataclass(frozen=True, eq=False)
class FaultyWindows:
    counts: np.ndarray
    expected: np.ndarray | None
    channels: Sequence[np.ndarray]
    boxes: Sequence[str | None]


class Contenders:
    """All strategies as they stand after learning one run."""

    def __init__(
        self, first: Sequence[StudyMember], recent: Sequence[StudyMember], training: Run, validation: Run
    ) -> None:
        self.baseline = Baseline.fit(training.counts, training.detector)
        held_out, live = validation.counts, self.baseline.live
        trained = list(dict.fromkeys([*first, *recent]))
        self._first, self._recent = ([trained.index(each) for each in some] for some in (first, recent))
        self._members = [each.member for each in trained]
        self._static = [each.first_statistics for each in trained]
        self._fresh = [ResidualStatistics.fit(member.residuals(held_out), live) for member in self._members]
        self._plain = [ResidualStatistics.fit(scale(held_out, scaling), live) for scaling in SCALINGS]
        ensemble = [self._members[place] for place in self._recent]
        self.gap = GapRule(self.baseline, ensemble, [self._fresh[place] for place in self._recent])
        self.calibrated = CalibratedRule.fit(self.baseline, ensemble, held_out, [WINDOW])
        self._held_out = held_out
        self._control = CalibratedRule.fit(self.baseline, [], held_out, [WINDOW])

    @cached_property
    def _latest(self) -> CalibratedRule:
        return CalibratedRule.fit(self.baseline, self.calibrated.members[-_PAIR:], self._held_out, LENGTHS)

    def judge_all(self, trial: FaultyWindows) -> dict[str, list[Verdict]]:
        counts = trial.counts
        residuals = [member.residuals(counts) for member in self._members]
        static, fresh = (
            list(map(z_scores, residuals, statistics)) for statistics in (self._static, self._fresh)
        )
        top_two = {
            "static": [static[place] for place in self._first],
            "refreshed": [fresh[place] for place in self._first],
            "ensemble": [static[place] for place in self._recent],
            "both": [fresh[place] for place in self._recent],
            "latest": [fresh[place] for place in self._recent[-_PAIR:]],
            "gap control": list(map(z_scores, (scale(counts, scaling) for scaling in SCALINGS), self._plain)),
        }
        factors = self.baseline.factors(counts)
        return {
            **{
                name: gap_verdicts(z, factors, WINDOW, self.baseline, GAP_THRESHOLD, 1)
                for name, z in top_two.items()
            },
            "gap": gap_verdicts(top_two["both"], factors, WINDOW, self.baseline, GAP_THRESHOLD),
            "calibrated": self.calibrated.judge(counts),
            "control": self._control.judge(counts),
            **_limit(trial),
        }

    def judge_with_latest(self, trial: FaultyWindows) -> dict[str, list[Verdict]]:
        counts, latest = trial.counts, self._recent[-_PAIR:]
        z = [z_scores(self._members[place].residuals(counts), self._fresh[place]) for place in latest]
        gap = gap_verdicts(z, self.baseline.factors(counts), counts.shape[1], self.baseline, GAP_THRESHOLD, 1)
        return {"latest": gap, "calibrated latest": self._latest.judge(counts), **_limit(trial)}

    def judge_ahead(self, trial: FaultyWindows) -> dict[str, list[Verdict]]:
        return {
            "gap ahead": self.gap.judge(trial.counts),
            "calibrated ahead": self.calibrated.judge(trial.counts),
        }


def try_run(
    plan: StudyPlan, place: int, pairs: Sequence[Sequence[StudyMember]], run: Run, following: Run | None
) -> Outcomes:
    """`pairs` are the first run's, and then the latest ones up to this run's."""
    training, validation, test = run.split(plan.seed)
    recent = [trained for pair in pairs[-PAIRS:] for trained in pair]
    contenders = Contenders(pairs[0], recent, training, validation)
    live = contenders.baseline.live
    rounds = [(contenders.judge_all, test, (CLEAN, *SINGLE.values(), *MANY))]
    if place % LENGTH_SCAN_EVERY == 0:
        rounds.append((contenders.judge_with_latest, test, tuple(chain(*BY_LENGTH.values()))))
    if following is not None:
        rounds.append((contenders.judge_ahead, following.split(plan.seed)[2], AHEAD))
    outcomes: Outcomes = {}
    for judge, data, cases in rounds:
        for case, trial in _trials(cases, data, live & live_channels(data.counts), plan, place):
            for strategy, verdicts in judge(trial).items():
                outcomes[strategy, case.name] = _outcomes(verdicts, trial, data.detector.box_names)
    return outcomes


def _trials(
    cases: Sequence[FaultCase], run: Run, live: np.ndarray, plan: StudyPlan, place: int
) -> Iterator[tuple[FaultCase, FaultyWindows]]:
    """A case that the run is too short for, or the detector too small, is left out."""
    detector = run.detector
    live_boxes = [name for name in detector.box_names if live[detector.box(name)].any()]
    for case in cases:
        total = len(run) // case.length
        possible = bool(live_boxes) if case.channels == "box" else case.channels <= live.sum()
        if not (total and possible):
            continue
        number = min(total, plan.faulty_windows) if case.channels else total
        chosen = np.arange(number) * total // number
        counts = windows(run.counts, case.length)[chosen].astype(np.float32)
        boxes: Sequence[str | None] = [None] * number
        channels: Sequence[np.ndarray] = [np.zeros(0, int)] * number
        if case.channels == "box":
            # In turn, so that every box has its share.
            names = [live_boxes[(place * number + row) % len(live_boxes)] for row in range(number)]
            boxes, channels = names, [detector.box(name)[live[detector.box(name)]] for name in names]
        elif case.channels:
            # Every factor hits the same channels, so that the columns of a table are paired.
            channels = list(
                random_channels(live, number, case.channels, np.random.default_rng([plan.seed, place]))
            )
        for row, faulty in enumerate(channels if case.channels else []):
            counts[row] = inject_windows(counts[row : row + 1], faulty, case.factor, case.duration)[0]
        expected = None if run.expected is None else windows(run.expected, case.length)[chosen]
        yield case, FaultyWindows(counts, expected, channels, boxes)


def _limit(trial: FaultyWindows) -> dict[str, list[Verdict]]:
    """The verdicts of one who knows every true mean, which only a simulation does."""
    if trial.expected is None:
        return {}
    threshold = normal_threshold(LIMIT_RATE, int(live_channels(trial.expected[0]).sum()))
    verdicts = []
    for z in counting_z_scores(trial.counts, trial.expected):
        faulty = worst_first(z, z > threshold)
        verdicts.append(Verdict(z.max(), threshold, faulty, z[faulty], np.full(len(faulty), np.nan), (), 0))
    return {"limit": verdicts}


def _outcomes(verdicts: Sequence[Verdict], trial: FaultyWindows, box_names: Sequence[str]) -> np.ndarray:
    rows = []
    for verdict, faulty, box in zip(verdicts, trial.channels, trial.boxes, strict=True):
        right = np.isin(verdict.channels, faulty)
        located = [found.name for found in verdict.boxes] == [box] if box else right.sum() == len(faulty)
        number = box_names.index(box) if box else -1
        rows.append((verdict.anomalous, right[:1].any(), located, (~right).sum(), verdict.stale, number))
    return np.array(rows, OUTCOME)
