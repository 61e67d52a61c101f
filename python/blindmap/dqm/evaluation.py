"""How well a rule finds faults: inject them into good windows, grade each verdict, and count.

`deploy` and the study both measure in this way, beside the same counting limit and `member.NoNetwork`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blindmap.dqm.faults import inject_windows, live_channels
from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.threshold import normal_threshold
from blindmap.dqm.monitor.verdict import Verdict, worst_first
from blindmap.dqm.zscores import counting_z_scores
from blindmap.metrics import binomial_interval

FAULT_FACTORS = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.1, 1.25, 1.5, 2.0)
"""Those of the paper's table 1."""
LIMIT_RATE = 0.01
"""The false-alarm rate at which the counting limit is stated."""
_FLAGS = [(name, "?") for name in ("flagged", "first_right", "located", "stale")]
OUTCOME = np.dtype([("score", "f8"), *_FLAGS, ("wrong", "i4"), ("box", "i4")])
"""Of one window. `wrong` counts the good channels that were named, and `box` is the faulty one or -1."""


@dataclass(frozen=True, eq=False)
class FaultyWindows:
    """Windows of good data, each with the channels that take its fault."""

    detector: Detector
    counts: np.ndarray
    """(windows, T, channels), without faults."""
    expected: np.ndarray | None
    """Their true means, which only a simulation knows."""
    faulty: np.ndarray | list[np.ndarray]
    """For each window, the number of one channel, or an array of them."""

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def window(self) -> int:
        return self.counts.shape[1]

    def part(self, which: slice) -> Self:
        expected = None if self.expected is None else self.expected[which]
        return replace(self, counts=self.counts[which], expected=expected, faulty=self.faulty[which])

    def with_fault(self, factor: float, duration: int | None = None) -> np.ndarray:
        return inject_windows(self.counts, self.faulty, factor, duration)

    def counting_limit(self, counts: np.ndarray) -> list[Verdict]:
        """The verdicts on `with_fault`'s counts of one who knows every true mean."""
        assert self.expected is not None
        threshold = normal_threshold(LIMIT_RATE, int(live_channels(self.expected[0]).sum()))
        scores = counting_z_scores(counts, self.expected)
        return [Verdict(z.max(), threshold, worst_first(z, z > threshold)) for z in scores]

    def graded(self, verdicts: Iterable[Verdict], whole_boxes: bool = False) -> np.ndarray:
        """(windows,) OUTCOMEs. With `whole_boxes`, a fault is located if its box alone is named."""
        detector, rows = self.detector, []
        for verdict, faulty in zip(verdicts, map(np.ravel, self.faulty), strict=True):
            right = np.isin(verdict.channels, faulty)
            located, box = right.sum() == len(faulty), -1
            if whole_boxes and detector.boxes is not None:
                name = detector.boxes[faulty[0]]
                located, box = (
                    [found.name for found in verdict.boxes] == [name],
                    detector.box_names.index(name),
                )
            flags = verdict.anomalous, right[:1].any(), located, verdict.stale
            rows.append((verdict.score, *flags, (~right).sum(), box))
        return np.array(rows, OUTCOME)


@dataclass(frozen=True)
class Proportion:
    """So many windows out of so many, with a Clopper-Pearson 95% interval."""

    count: int
    total: int

    @classmethod
    def of(cls, flags: np.ndarray) -> Self:
        return cls(int(flags.sum()), len(flags))

    @property
    def value(self) -> float:
        return self.count / self.total if self.total else np.nan

    @property
    def interval(self) -> tuple[float, float]:
        return binomial_interval(self.count, self.total)

    def to_json(self, key: str) -> dict[str, object]:
        return {key: self.value, f"{key}_ci": list(self.interval)}

    def __str__(self) -> str:
        return "{:.3f} [{:.3f}, {:.3f}]".format(self.value, *self.interval) if self.total else "-"


def precision(recall: Proportion, false_alarms: Proportion) -> float | None:
    """For as many faulty windows as good ones, as in the paper. None if no window is flagged."""
    true, false = recall.count * false_alarms.total, false_alarms.count * recall.total
    return true / (true + false) if true + false else None


def decimals(value: float | None) -> str:
    """A table's cell."""
    return "-" if value is None or np.isnan(value) else f"{value:.3f}"
