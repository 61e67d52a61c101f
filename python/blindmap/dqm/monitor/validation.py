"""Leaving out whole runs, or whole blocks of time, to see what the rule will meet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.calibration import LENGTHS, SMALLEST_CHANGES, Calibration
from blindmap.dqm.monitor.corrections import Corrections, departures
from blindmap.dqm.monitor.fitting import counting, fit_reference
from blindmap.dqm.monitor.reference import Deviations, Reference
from blindmap.dqm.runs import Run
from blindmap.dqm.zscores import WINDOW, windows
from blindmap.progress import track

BLOCKS = 4
"""A single run is left out in this many blocks of time."""
MIN_EXPLAINED = 0.02
"""The members take part in the default rule only if they take away this share of the held-out variance."""
_MAX_VALUES = {WINDOW: 2_000_000}
_MAX_OTHER_VALUES = 700_000
"""Windows x channels judged in each part, at WINDOW and at the other lengths."""
_WEIGHING_SHARE, _MIN_WEIGHING_WINDOWS = 0.2, 2
_NETWORK_VALUES = 150_000


@dataclass(frozen=True, eq=False)
class LeftOut:
    """One run or block, with a reference and members that never saw it."""

    run: Run
    others: Sequence[Run]
    reference: Reference
    masked: np.ndarray
    """(channels,): known faults, and channels that have died or been repaired. Neither is a false alarm."""
    members: Sequence[Member] = ()
    corrections: Corrections | None = None

    @classmethod
    def of(cls, run: Run, others: Sequence[Run], live: np.ndarray, known: np.ndarray) -> "LeftOut":
        masked = known | ~counting(run) | ~np.any([*map(counting, others)], axis=0)
        return cls(run, others, fit_reference(others, live), masked)

    def helped_by(self, members: Sequence[Member]) -> "LeftOut":
        """The members are weighed on the part's first fifth, which is then not judged."""
        count = min(int(_WEIGHING_SHARE * len(self.run)) // WINDOW, _network_windows(self.reference))
        if not members or count < _MIN_WEIGHING_WINDOWS:
            return self
        first, rest = self.run.take(slice(count * WINDOW)), self.run.take(slice(count * WINDOW, None))
        counts = windows(first.counts)
        fit = self.reference.fit(counts, windows(first.exposure), self.masked)
        corrections = _centred(members, self.reference, self.others).weighed(
            departures(members, self.reference, counts, fit), self.reference, fit
        )
        return replace(self, run=rest, members=members, corrections=corrections)

    def windows(self, length: int, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The counts and exposure of windows from all through the part, `most` values at most."""
        stride = self._stride(length, most)
        return windows(self.run.counts, length)[::stride], windows(self.run.exposure, length)[::stride]

    def first_lumisections(self) -> np.ndarray:
        """Of the windows that are judged at WINDOW."""
        return windows(self.run.lumisections)[:: self._stride(WINDOW), 0]

    def _stride(self, length: int, most: int | None = None) -> int:
        return -(-self.run.counts.size // length // (most or _MAX_VALUES.get(length, _MAX_OTHER_VALUES)))

    def deviations(self, length: int) -> Deviations:
        counts, exposure = self.windows(length)
        fit = self.reference.fit(counts, exposure, self.masked)
        if self.corrections is not None:
            fit = self.corrections.applied(departures(self.members, self.reference, counts, fit), fit)
        found, kept = self.reference.deviations(fit), ~self.masked[self.reference.live]
        whole = self.reference.boxes.medians(kept[None].astype(np.float32)) > 0.5
        return replace(found, z=found.z * kept, silent_z=found.silent_z * kept, box_z=found.box_z * whole)

    def rule(self, calibration: Calibration) -> CalibratedRule:
        return CalibratedRule(self.reference, calibration, self.members, self.corrections, masked=self.masked)


class CrossValidation:
    """The default rule of some good runs, and what each of their parts did when it was left out."""

    SAW_ALL = -1

    def __init__(
        self,
        runs: Sequence[Run],
        members: Sequence[Member] = (),
        trained_on: Sequence[int | None] = (),
        known: np.ndarray | None = None,
        smallest_changes: Sequence[float] = SMALLEST_CHANGES,
        lengths: Sequence[int] = LENGTHS,
    ) -> None:
        """`trained_on` has the place in `runs` of each member's run, or None for a run that is not there.

        A member of the only run has not seen the last of its `blocks_of`, or else is marked SAW_ALL.
        """
        self.reference, self._smallest_changes = fit_reference(runs), smallest_changes
        known = np.zeros_like(self.reference.live) if known is None else known
        self.plain: list[LeftOut] = []
        self.helped: list[LeftOut] = []
        self._unseen: list[list[int]] = []
        parts = _parts(runs)
        for at, (run, others) in enumerate(track(parts, "Leaving out", len(parts))):
            seen = {self.SAW_ALL, at if len(runs) > 1 else 0 if at < len(parts) - 1 else self.SAW_ALL}
            self._unseen.append([place for place, own in enumerate(trained_on) if own not in seen])
            self.plain.append(LeftOut.of(run, others, self.reference.live, known))
            self.helped.append(self.plain[-1].helped_by([members[place] for place in self._unseen[-1]]))
        self.corrections = self._pooled(_centred(members, self.reference, runs)) if members else None
        """For all the members, whether or not the rule uses them."""
        self.uses_members = self.corrections is not None and bool(self.corrections.together >= MIN_EXPLAINED)
        used = self.helped if self.uses_members else self.plain
        lengths = [length for length in lengths if all(len(part.run) >= length for part in used)]
        folds = {n: [part.deviations(n) for part in track(used, f"T = {n}", len(used))] for n in lengths}
        self._found, self._used = folds[WINDOW], used
        self.rule = CalibratedRule(
            self.reference,
            Calibration.fit(folds, smallest_changes),
            members if self.uses_members else (),
            self.corrections if self.uses_members else None,
        )

    @cached_property
    def calibrations(self) -> list[Calibration]:
        """For each part, the thresholds that the other parts alone set."""
        return self._nested(self._found)

    def plain_calibrations(self) -> list[Calibration]:
        """The same without members."""
        if not self.uses_members:
            return self.calibrations
        return self._nested([part.deviations(WINDOW) for part in self.plain])

    def false_alarms(self, rate: float) -> list[dict[int, bool]]:
        """For each part: whether those thresholds flag each window, by its first lumisection."""
        found = []
        for part, used, own, deviations in zip(
            self.plain, self._used, self.calibrations, self._found, strict=True
        ):
            verdicts = replace(part.rule(own), rate=rate).decide(deviations, WINDOW)
            firsts = used.first_lumisections().tolist()
            found.append({first: each.anomalous for first, each in zip(firsts, verdicts, strict=True)})
        return found

    def _nested(self, found: list[Deviations]) -> list[Calibration]:
        return [
            Calibration.fit({WINDOW: [*found[:at], *found[at + 1 :]]}, self._smallest_changes)
            for at in track(range(len(found)), "Calibrating", len(found))
        ]

    def _pooled(self, centred: Corrections) -> Corrections:
        """Each member's slope is its mean over the parts that it had not seen."""
        weighed = [
            (part.corrections, unseen)
            for part, unseen in zip(self.helped, self._unseen, strict=True)
            if part.corrections is not None
        ]
        if not weighed:
            return centred
        slope, explained, parts = np.zeros((3, len(centred.slope)))
        for own, unseen in weighed:
            slope[unseen] += own.slope
            explained[unseen] += own.explained
            parts[unseen] += 1
        return replace(
            centred,
            slope=slope / np.maximum(parts, 1),
            explained=explained / np.maximum(parts, 1),
            together=np.array(np.mean([own.together for own, _ in weighed])),
            variance_ratio=np.array(np.mean([own.variance_ratio for own, _ in weighed])),
        )


def blocks_of(run: Run) -> list[np.ndarray]:
    """The rows of each block of time."""
    return np.array_split(np.arange(len(run)), min(BLOCKS, len(run) // WINDOW))


def _parts(runs: Sequence[Run]) -> list[tuple[Run, list[Run]]]:
    """Each run in turn, or each block of a single run, with the rest."""
    if len(runs) > 1:
        return [(run, [*runs[:at], *runs[at + 1 :]]) for at, run in enumerate(runs)]
    (run,) = runs
    return [(run.take(rows), [run.take(np.delete(np.arange(len(run)), rows))]) for rows in blocks_of(run)]


def _network_windows(reference: Reference) -> int:
    """How many windows the members are run on for one measurement."""
    return max(_NETWORK_VALUES // reference.detector.size, 20)


def _centred(members: Sequence[Member], reference: Reference, runs: Sequence[Run]) -> Corrections:
    stride = -(-sum(map(len, runs)) // WINDOW // _network_windows(reference))
    counts = np.concatenate([windows(run.counts)[::stride] for run in runs])
    exposure = np.concatenate([windows(run.exposure)[::stride] for run in runs])
    return Corrections.centred_on(departures(members, reference, counts, reference.fit(counts, exposure)))
