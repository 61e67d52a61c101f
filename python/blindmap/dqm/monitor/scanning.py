"""Judging a run window by window, a few dozen lumisections at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from blindmap.dqm.monitor.baseline import Baseline, has_beam
from blindmap.dqm.monitor.ensemble import Rule
from blindmap.dqm.monitor.robust import median
from blindmap.dqm.monitor.verdict import Verdict
from blindmap.dqm.readers import Recording
from blindmap.dqm.zscores import WINDOW
from blindmap.progress import track

MAX_LISTED = 1000
"""Channels kept for each window. A run's `faults` hold them all."""
REVIVED_LEVEL = 0.05
"""A known-dead channel is back when it counts this share of what the median channel does."""
_BLOCK_VALUES = 1 << 19


@dataclass(frozen=True)
class ScannedWindow:
    first_ls: int
    last_ls: int
    lumisections: int
    verdict: Verdict
    faulty_channels: int
    revived_channels: int


@dataclass
class FaultHistory:
    """One channel's or box's flags over a run."""

    windows: int = 0
    z: float = 0
    factor: float = 1
    """In the window with the largest Z. A window that a fault only partly covers dilutes it."""
    spans: list[list[int]] = field(default_factory=list)
    """The first and last lumisection of each stretch of flagged windows."""
    _last_place: int = -2

    def add(self, place: int, first_ls: int, last_ls: int, z: float = 0, factor: float = 1) -> None:
        if place != self._last_place + 1:
            self.spans.append([first_ls, last_ls])
        self.spans[-1][1] = last_ls
        self.windows, self._last_place = self.windows + 1, place
        if z > self.z:
            self.z, self.factor = z, factor


class Scan:
    """What a rule found in one run. Faults are kept apart by whether they are hot."""

    def __init__(self, recording: Recording, rule: Rule, length: int = WINDOW) -> None:
        self.recording, self.rule, self.length = recording, rule, length
        self.baseline: Baseline = rule.baseline
        self.windows: list[ScannedWindow] = []
        self.no_beam: list[int] = []
        self.channel_faults: dict[tuple[int, bool], FaultHistory] = {}
        """Outside the windows in which the channel's whole box was faulty."""
        self.box_faults: dict[tuple[str, bool], FaultHistory] = {}
        self.revived: dict[int, FaultHistory] = {}
        self.flags = np.zeros(recording.detector.size, int)
        self._seen, self._expected = np.zeros((2, self.baseline.live.sum()))
        for ready in self._blocks():
            for _, group in groupby(ready, key=lambda window: len(window[0])):
                numbers, counts = map(np.array, zip(*group, strict=True))
                self._judge(numbers, counts)

    @property
    def factors(self) -> np.ndarray:
        """(channels,): seen over expected through the whole run, and NaN for a known-dead channel."""
        factors = np.full(self.recording.detector.size, np.nan)
        factors[self.baseline.live] = self._seen / np.maximum(self._expected, np.finfo(float).tiny)
        return factors

    def _blocks(self) -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
        """Whole windows' numbers and counts. A gap as long as a window, or the end, closes one early."""
        recording, baseline = self.recording, self.baseline
        size = max(1, _BLOCK_VALUES // recording.detector.size)
        starts = range(0, len(recording), size)
        numbers: list[int] = []
        rows: list[np.ndarray] = []
        for start in track(starts, f"Scanning {recording.name}, in blocks", len(starts)):
            block = recording.take(slice(start, start + size))
            with_beam = has_beam(block.counts[:, baseline.live], baseline.mean_counts)
            self.no_beam += block.lumisections[~with_beam].tolist()
            ready = []
            for number, row in zip(
                block.lumisections[with_beam].tolist(), block.counts[with_beam], strict=True
            ):
                if numbers and (len(numbers) == self.length or number - numbers[-1] > self.length):
                    ready.append((np.array(numbers), np.array(rows)))
                    numbers, rows = [], []
                numbers.append(number)
                rows.append(row)
            yield ready
        if numbers:
            yield [(np.array(numbers), np.array(rows))]

    def _judge(self, numbers: np.ndarray, counts: np.ndarray) -> None:
        expectation = self.baseline.expectation(counts)
        self._seen += expectation.seen.sum(axis=(0, 1))
        self._expected += expectation.expected.sum(axis=(0, 1))
        dead = np.flatnonzero(~self.baseline.live)
        levels = counts[..., dead].sum(axis=1) / median(expectation.expected.sum(axis=1))
        verdicts = self.rule.judge(counts)
        for lumisections, verdict, level in zip(numbers.tolist(), verdicts, levels, strict=True):
            when = (len(self.windows), lumisections[0], lumisections[-1])
            self._record(when, verdict)
            back = dead[level > REVIVED_LEVEL].tolist()
            for channel in back:
                self.revived.setdefault(channel, FaultHistory()).add(*when)
            listed = {
                name: getattr(verdict, name)[:MAX_LISTED].copy() for name in ("channels", "z", "factors")
            }
            short = replace(verdict, **listed)
            self.windows.append(
                ScannedWindow(*when[1:], len(lumisections), short, len(verdict.channels), len(back))
            )

    def _record(self, when: tuple[int, int, int], verdict: Verdict) -> None:
        self.flags[verdict.channels] += 1
        boxes = self.recording.detector.boxes
        whole = {box.name for box in verdict.boxes}
        for box in verdict.boxes:
            self.box_faults.setdefault((box.name, box.factor > 1), FaultHistory()).add(
                *when, box.z, box.factor
            )
        for channel, z, factor in zip(
            verdict.channels.tolist(), verdict.z.tolist(), verdict.factors.tolist(), strict=True
        ):
            if boxes is None or boxes[channel] not in whole:
                self.channel_faults.setdefault((channel, factor > 1), FaultHistory()).add(*when, z, factor)
