"""The default rule: each window is judged against the good runs that were taken in like conditions.

Every set of like runs has its own reference and thresholds, so an unusual good run changes no other's.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from blindmap.dqm.exposure import EVENTS
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.calibration import MIN_STALE_DRIFT
from blindmap.dqm.monitor.fitting import counting, fit_reference
from blindmap.dqm.monitor.memory import RunMemory
from blindmap.dqm.monitor.reference import STRAY_Z, Reference
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE
from blindmap.dqm.monitor.verdict import STRANGE_DISTANCE, Verdict
from blindmap.dqm.runs import Run
from blindmap.dqm.zscores import WINDOW, windows

MIN_SCATTERED = 3
"""So many sets of runs that differ only by a scatter of gains show that to be usual, and are also pooled."""
NO_WIDER = -1
_WINDOWS_COMPARED = 12
_STRAY_SHARE, _DEAD_SHARE, _LEVELS_APART = 0.01, 0.01, 5


@dataclass
class RunState:
    """What one run has shown so far."""

    number: int = 0
    memories: defaultdict[int, RunMemory] = field(default_factory=lambda: defaultdict(RunMemory))
    home: int | None = None
    """The set that first found nothing wrong with a window."""


@dataclass(frozen=True, eq=False)
class LikeConditions:
    rules: Sequence[CalibratedRule]
    """One for each set of like runs, and then any that pool several sets."""
    wider: np.ndarray
    """For each set: the pooled rule that takes the windows which it cannot judge, or NO_WIDER."""
    runs: np.ndarray
    """(good runs, 4), oldest first: its set, its place there, its number or 0, and its place overall."""
    rate: float = FALSE_ALARM_RATE
    masked: np.ndarray | None = None

    @classmethod
    def of_one(cls, rule: CalibratedRule, numbers: Sequence[int]) -> "LikeConditions":
        return cls(
            [rule], np.array([NO_WIDER]), np.array([(0, at, number, at) for at, number in enumerate(numbers)])
        )

    @property
    def newest(self) -> CalibratedRule:
        """The rule of the last good run."""
        return self.rules[self.runs[-1, 0]]

    def set_of(self, place: int) -> int | None:
        """Of one of the store's runs. None if this histogram was empty in it."""
        return next((int(own) for own, _, _, at in self.runs if at == place), None)

    @property
    def baseline(self) -> Reference:
        return self.newest.baseline

    def threshold(self, length: int) -> float:
        return replace(self.newest, rate=self.rate).threshold(length)

    def judge(self, counts: np.ndarray, exposure: np.ndarray, state: RunState) -> list[Verdict]:
        """One verdict for each of (windows, T, channels) counts of one run, in time order."""
        seen, verdicts = counts.sum(axis=1, dtype=np.float32), dict[int, Verdict]()

        def judged(place: int, rows: np.ndarray) -> Iterator[tuple[int, Verdict]]:
            if len(rows):
                rule = replace(self.rules[place], rate=self.rate, masked=self.masked)
                found = rule.judge(counts[rows], exposure[rows], state.memories[place])
                yield from (
                    (row, replace(each, rule=place)) for row, each in zip(rows.tolist(), found, strict=True)
                )

        kept = np.ones(seen.shape[1], bool) if self.masked is None else ~self.masked
        nearest = self._nearest(seen / counts.shape[1], kept)
        for place in range(len(self.wider)):
            verdicts.update(judged(place, np.flatnonzero(nearest == place)))
        # A channel that dies is a fault, even if some good run was taken without it.
        strayed = []
        for row, place in enumerate(nearest.tolist()):
            if state.home is None and not (verdicts[row].anomalous or verdicts[row].stale):
                state.home = place
            strayed += [row] if state.home not in (None, place) else []
        at_home = judged(state.home or 0, np.array(strayed, int))
        verdicts.update((row, each) for row, each in at_home if len(each.channels) or each.boxes)
        stale = np.array([verdicts[row].stale for row in range(len(seen))])
        for place in range(len(self.wider), len(self.rules)):
            pooled = judged(place, np.flatnonzero(stale & (self.wider[nearest] == place)))
            verdicts.update((row, each) for row, each in pooled if not each.stale)

        if unlike := [row for row in range(len(seen)) if verdicts[row].stale]:
            reference, chosen = self.last_good(counts[unlike], exposure[unlike], state.number)
            far = reference.distances(seen[unlike][:, reference.live], kept[None, reference.live], chosen)
            for row, distance in zip(unlike, far.tolist(), strict=True):
                strangeness = max(verdicts[row].strangeness, 1 + distance / STRANGE_DISTANCE)
                verdicts[row] = replace(verdicts[row], strangeness=strangeness)
        return [verdicts[row] for row in range(len(seen))]

    def last_good(
        self, counts: np.ndarray, exposure: np.ndarray, number: int
    ) -> tuple[Reference, np.ndarray]:
        """For windows like no good run: a stretch each of the last one before them, at a like level."""
        numbers = self.runs[:, 2]
        if not (number and numbers.all()):
            at = len(numbers) - 1
        else:
            order = np.argsort(numbers, kind="stable")
            at = order[max(int(np.searchsorted(numbers[order], number, "right")) - 1, 0)]
        reference, seen = self.rules[self.runs[at, 0]].baseline, counts.sum(axis=1, dtype=np.float32)
        # A lumisection that was cut short does not move a median.
        totals, events = (np.median(each, axis=1) for each in (counts.sum(axis=2), exposure[..., EVENTS]))
        allowed = reference.stretches.at_like_level(self.runs[at, 1], totals, events)
        return reference, np.where(allowed, reference.stretches.likeness(seen, reference.live), -1).argmax(
            axis=1
        )

    def _nearest(self, seen: np.ndarray, kept: np.ndarray) -> np.ndarray:
        if len(self.wider) == 1:
            return np.zeros(len(seen), int)
        likeness = []
        for stretches in (rule.baseline.stretches for rule in self.rules[: len(self.wider)]):
            gaps = np.log((seen.sum(axis=1, keepdims=True) + 1) / (stretches.counts.sum(axis=1) + 1))
            likeness.append(
                (stretches.likeness(seen, kept) - (np.abs(gaps) > np.log(_LEVELS_APART))).max(axis=1)
            )
        return np.argmax(likeness, axis=0)


def like_runs(runs: Sequence[Run], floors: Sequence[float]) -> np.ndarray:
    """(2, runs): each one's set of like runs; and its set if a scatter of gains is allowed too.

    Two are alike if one would pass against the other at the least limits, `floors`.
    """
    links = np.zeros((2, len(runs), len(runs)), bool)
    references = [fit_reference([run]) for run in runs] if len(runs) > 1 else []
    for a, b in combinations(range(len(runs)), 2):
        links[:, a, b] = _passes(runs[b], references[a], floors)
        if not links[0, a, b]:
            links[:, a, b] |= _passes(runs[a], references[b], floors)
        links[:, a, b] &= _same_reach(references[a], references[b])
    return np.array([connected_components(each, directed=False)[1] for each in links])


def _same_reach(first: Reference, second: Reference) -> bool:
    """A run with a part of the detector off, or at a small share of the rate, would blunt the other."""
    totals = first.mean_counts.sum(), second.mean_counts.sum()
    lost = max(
        a.mean_counts[~b.live[a.live]].sum() / a.mean_counts.sum()
        for a, b in ((first, second), (second, first))
    )
    return bool(lost <= _DEAD_SHARE and max(totals) <= _LEVELS_APART * min(totals))


def _passes(run: Run, reference: Reference, floors: Sequence[float]) -> np.ndarray:
    """As it is, and but for a scatter of gains. Channels that are dead in either do not count."""
    stride, dead = max(1, len(run) // WINDOW // _WINDOWS_COMPARED), ~counting(run)
    counts, exposure = (windows(each)[::stride] for each in (run.counts, run.exposure))
    found = reference.deviations(reference.fit(counts, exposure, dead))
    shape, scatter, _, _, distance = np.median(found.changes, axis=0) / floors
    strays = (np.abs(np.median(found.z[0], axis=0)) > STRAY_Z) & ~dead[reference.live]
    is_near = max(shape, scatter) <= 1 and strays.sum() <= max(_STRAY_SHARE * len(strays), 1)
    drift = np.median(found.drift / np.maximum(found.noise * np.sqrt(WINDOW), MIN_STALE_DRIFT))
    return np.array([is_near and max(distance, drift) <= 1, is_near])
