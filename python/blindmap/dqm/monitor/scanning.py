"""Judging a run window by window, and keeping each fault's history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from blindmap.dqm.exposure import beam_state
from blindmap.dqm.monitor.certification import LASTING_WINDOWS
from blindmap.dqm.monitor.conditions import LikeConditions, RunState
from blindmap.dqm.monitor.ensemble import Rule
from blindmap.dqm.monitor.gap import GapRule
from blindmap.dqm.monitor.known import KnownChannels, KnownFault
from blindmap.dqm.monitor.reference import SILENT_Z, Reference, rough_level
from blindmap.dqm.monitor.signed import SignedScale
from blindmap.dqm.monitor.together import OUT_OF_STEP
from blindmap.dqm.monitor.verdict import (
    ALARM_FACTOR,
    DEAD_BELOW,
    STRANGE_DISTANCE,
    Severity,
    Verdict,
    severity_of,
    strangeness_of,
    worst,
)
from blindmap.dqm.monitor.windowing import Window, Windowing, counting_part
from blindmap.dqm.readers import Recording
from blindmap.dqm.zscores import WINDOW

MAX_LISTED = 1000
"""Channels kept for each window. A run's `faults` hold them all."""
REVIVED_LEVEL = 0.05
"""A known-dead channel is back when it counts this share of what the median channel does."""
MAPS_KEPT = 3
_TINY = 1e-3
Condition = Literal["outage", "changed", "level"]
"""What can be wrong with the whole detector: it is silent, or its shape or its overall level has moved."""


@dataclass(frozen=True)
class ScannedWindow:
    numbers: list[int]
    """Of its lumisections."""
    verdict: Verdict
    severity: Severity
    silent: int
    faulty_channels: int
    revived_channels: int


class When(NamedTuple):
    place: int
    """Among the run's windows."""
    first_ls: int
    last_ls: int


@dataclass
class FaultHistory:
    """One channel's, box's or condition's flags over a run."""

    windows: int = 0
    z: float = 0
    factor: float = 1
    """In the window with the largest Z. A window that a fault only partly covers dilutes it."""
    severity: Severity = "ok"
    spans: list[list[int]] = field(default_factory=list)
    """The first and last lumisection of each stretch of flagged windows."""
    longest: int = 0
    """The most windows in one stretch."""
    clearest: int = 0
    """The place of the window with the largest Z in the last stretch."""
    _stretch: int = 0
    _stretch_z: float = 0
    _last_place: int = -2

    def add(self, when: When, z: float = 0, factor: float = 1, severity: Severity = "ok") -> None:
        if when.place != self._last_place + 1:
            self.spans.append([when.first_ls, when.last_ls])
            self._stretch, self._stretch_z = 0, -1
        self.spans[-1][1] = when.last_ls
        self.windows, self._stretch, self._last_place = self.windows + 1, self._stretch + 1, when.place
        self.longest, self.severity = max(self.longest, self._stretch), worst([self.severity, severity])
        if z > self._stretch_z:
            self._stretch_z, self.clearest = z, when.place
        if z > self.z:
            self.z, self.factor = z, factor


class WindowMap(NamedTuple):
    window: ScannedWindow
    factors: np.ndarray
    """(channels,): seen over expected, and NaN for a known-dead channel."""
    seen: np.ndarray
    expected: np.ndarray
    pulls: np.ndarray
    """Their difference, in standard deviations."""


class Scan:
    """What a rule found in one run. Faults are kept apart by whether they are hot."""

    def __init__(
        self,
        recording: Recording,
        rule: Rule,
        length: int = WINDOW,
        scale: SignedScale | None = None,
        known: Sequence[KnownFault] = (),
        out_of_step: Mapping[int, float] | None = None,
    ) -> None:
        """`out_of_step` has the level of each lumisection in which it does not follow other histograms'."""
        self._out_of_step = out_of_step or {}
        self.recording, self.length, self.scale, self.baseline = recording, length, scale, rule.baseline
        self.known = KnownChannels(known, recording.detector, recording.number)
        self.rule = replace(rule, masked=self.known.covered)
        self.windows: list[ScannedWindow] = []
        self.silent: list[int] = []
        self.channel_faults: dict[tuple[int, bool], FaultHistory] = {}
        """Without the windows in which the channel only followed its faulty box."""
        self.box_faults: dict[tuple[str, bool], FaultHistory] = {}
        self.conditions: dict[Condition, FaultHistory] = {}
        self.acknowledged = [FaultHistory() for _ in self.known.faults]
        self.revived: dict[int, FaultHistory] = {}
        self._came_back: dict[int, float] = {}
        self._state = RunState(recording.number)
        self._references = (
            [each.baseline for each in rule.rules] if isinstance(rule, LikeConditions) else [rule.baseline]
        )
        windowing = Windowing(recording, self._references, scale, length)
        for ready in windowing:
            for _, alike in groupby(ready, key=lambda window: sum(not each.silent for each in window)):
                self._judge(list(alike))
        judged = [number for window in self.windows for number in window.numbers]
        self.no_beam: list[int] = np.setdiff1d(recording.lumisections, judged).tolist()
        self.maps = [self._map(windowing, self.windows[place]) for place in self._places_to_map()]
        """The windows of the most urgent faults, or else the strangest."""

    def histories(self) -> list[FaultHistory]:
        return [*self.conditions.values(), *self.box_faults.values(), *self.channel_faults.values()]

    def _judge(self, windows: list[Window]) -> None:
        rule = self.rule
        counts, exposure = map(np.array, zip(*map(counting_part, windows), strict=True))
        if not counts.size:
            threshold = rule.gap if isinstance(rule, GapRule) else rule.threshold(self.length)
            for window in windows:
                self._record(window, Verdict(0, threshold, np.zeros(0, int)), [])
            return
        verdicts = (
            rule.judge(counts) if isinstance(rule, GapRule) else rule.judge(counts, exposure, self._state)
        )
        for window, verdict, seen in zip(windows, verdicts, counts.sum(axis=1), strict=True):
            revived, length = _revived(seen, self._references[verdict.rule]), counts.shape[1]
            self._record(window, self._with_relapses(verdict, seen / length, length), revived)
            self._came_back |= {
                at: float(seen[at]) / length
                for at in revived
                if self.revived[at].longest >= LASTING_WINDOWS and seen[at] >= SILENT_Z**2 / 2
            }

    def _with_relapses(self, verdict: Verdict, seen: np.ndarray, length: int) -> Verdict:
        """A known-dead channel that has counted in this run, and stops, is a fault like any other."""
        lost = {
            at: was
            for at, was in self._came_back.items()
            if seen[at] < DEAD_BELOW * was and at not in verdict.channels
        }
        if not lost:
            return verdict
        before = np.array([*lost.values()])
        z = np.r_[verdict.z, np.sqrt(2 * before * length)]
        order = np.argsort(-z, kind="stable")
        return replace(
            verdict,
            channels=np.r_[verdict.channels, [*lost]][order],
            z=z[order],
            factors=np.r_[verdict.factors, seen[[*lost]] / before][order],
            score=max(verdict.score, float(z.max())),
            strangeness=max(verdict.strangeness, strangeness_of(z.max() / verdict.threshold)),
        )

    def _record(self, window: Window, verdict: Verdict, revived: list[int]) -> None:
        numbers = [each.number for each in window]
        when = When(len(self.windows), numbers[0], numbers[-1])
        if lacking := [each for each in window if self.recording.lacks(each.number)]:
            window = [each for each in window if not self.recording.lacks(each.number)]
            verdict = replace(
                verdict, too_few=True, strangeness=max(verdict.strangeness, len(lacking) / len(numbers))
            )
        if (
            verdict.overall is None
            and (level := np.median([self._out_of_step.get(n, 1) for n in numbers])) != 1
        ):
            size = strangeness_of(max(level, 1 / level) / OUT_OF_STEP)
            verdict = replace(verdict, overall=float(level), strangeness=max(verdict.strangeness, size))
        for channel in revived:
            self.revived.setdefault(channel, FaultHistory()).add(when)
        for place in self.known.seen_in(verdict):
            self.acknowledged[place].add(when)
        verdict = self.known.without(verdict, self._against_boxes(verdict)[1])
        in_box, apart = self._against_boxes(verdict)
        found = self._record_conditions(when, window, verdict)
        for box in verdict.boxes:
            found.append(severity_of(box.z, box.factor, verdict.threshold))
            history = self.box_faults.setdefault((box.name, box.factor > 1), FaultHistory())
            history.add(when, box.z, box.factor, found[-1])
        each = (part[~in_box | apart].tolist() for part in (verdict.channels, verdict.z, verdict.factors))
        for channel, z, factor in zip(*each, strict=True):
            found.append(severity_of(z, factor, verdict.threshold))
            history = self.channel_faults.setdefault((channel, factor > 1), FaultHistory())
            history.add(when, z, factor, found[-1])
        listed = {name: getattr(verdict, name)[:MAX_LISTED].copy() for name in ("channels", "z", "factors")}
        if silent := sum(each.silent for each in window):
            verdict = replace(
                verdict, strangeness=max(verdict.strangeness, 1 + silent / len(window) / STRANGE_DISTANCE)
            )
        self.windows.append(
            ScannedWindow(
                numbers, replace(verdict, **listed), worst(found), silent, len(verdict.channels), len(revived)
            )
        )

    def _record_conditions(self, when: When, window: Window, verdict: Verdict) -> list[Severity]:
        found: dict[Condition, tuple[float, float, Severity]] = {}
        if silent := [each for each in window if each.silent]:
            self.silent += [each.number for each in silent]
            with_beam = any(beam_state(each.exposure) == 1 for each in silent)
            found["outage"] = len(silent), 0, "alarm" if with_beam else "warning"
        if verdict.changed:
            found["changed"] = verdict.strangeness, 1, "warning"
        if (overall := verdict.overall) is not None:
            found["level"] = abs(np.log(overall)), overall, "alarm" if verdict.overall_is_large else "warning"
        for condition, size in found.items():
            self.conditions.setdefault(condition, FaultHistory()).add(when, *size)
        return [severity for _, _, severity in found.values()]

    def _against_boxes(self, verdict: Verdict) -> tuple[np.ndarray, np.ndarray]:
        """For each faulty channel: whether its box is faulty, and whether it is far worse than that box."""
        of_box = np.full(len(verdict.channels), np.nan)
        for box in verdict.boxes:
            of_box[np.isin(verdict.channels, self.recording.detector.box(box.name))] = box.factor
        in_box, factor = of_box == of_box, verdict.factors
        if isinstance(self.rule, GapRule):
            return in_box, np.zeros_like(in_box)
        ratio = factor / np.where(of_box > DEAD_BELOW, of_box, np.nan)
        further = (factor - of_box) * np.sign(factor - 1)
        significant = verdict.z * further > verdict.threshold * np.abs(factor - 1)
        return in_box, significant & ((ratio <= ALARM_FACTOR) | (ratio >= 1 / ALARM_FACTOR))

    def _places_to_map(self) -> list[int]:
        urgent = sorted(self.histories(), key=lambda each: urgency(each.severity, each.spans), reverse=True)
        places = list(dict.fromkeys(each.clearest for each in urgent))[:MAPS_KEPT]
        by_strangeness = sorted(
            range(len(self.windows)), key=lambda at: -self.windows[at].verdict.strangeness
        )
        return places or by_strangeness[:1]

    def _map(self, windowing: Windowing, scanned: ScannedWindow) -> WindowMap:
        window = windowing.read(np.searchsorted(self.recording.lumisections, scanned.numbers))
        verdict, reference = scanned.verdict, self._references[scanned.verdict.rule]
        z = None
        if silent := [each.counts for each in window if each.silent]:
            seen, expected = np.sum(silent, axis=0), len(silent) * reference.mean_counts
        else:
            counts, exposure = (each[None] for each in counting_part(window))
            seen = counts[0].sum(axis=0)
            if verdict.changed and isinstance(self.rule, LikeConditions):
                # The fit would follow the change, which the picture is there to show.
                reference, (chosen,) = self.rule.last_good(counts, exposure, self.recording.number)
                shape = reference.stretches.counts[chosen, reference.live]
                expected = shape * seen[reference.live].sum() / shape.sum()
            else:
                fit = reference.fit(counts, exposure, self.known.covered)
                expected = fit.expected[0] / (verdict.overall or 1)
                # Harmless shifts of whole rings are far beyond the counting noise, and would hide the fault.
                z = None if verdict.overall else reference.deviations(fit).z[0, 0]
        factors, shown, pulls = np.full((3, len(seen)), np.nan)
        live, expected = reference.live, np.maximum(expected, _TINY)
        factors[live], shown[live] = seen[live] / expected, expected
        noise = np.sqrt(reference.dispersion * np.maximum(expected, 1))
        pulls[live] = (seen[live] - expected) / noise if z is None else z
        return WindowMap(scanned, factors, np.where(live, seen, np.nan), shown, pulls)


def _revived(seen: np.ndarray, reference: Reference) -> list[int]:
    """The known-dead channels that count in one window."""
    if not len(dead := np.flatnonzero(~reference.live & (seen > 0))):
        return []
    level = np.exp(rough_level(seen[None, reference.live], reference.mean_counts))[0, 0]
    return list(dead[seen[dead] > REVIVED_LEVEL * np.median(reference.mean_counts) * level].tolist())


def urgency(severity: Severity, spans: Sequence[Sequence[int]]) -> tuple[bool, int]:
    """Alarms before warnings, and then whatever began last."""
    return severity == "alarm", spans[-1][0]
