"""The paper's rule: a window is faulty if any member's sorted Z-scores have a wide gap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blindmap.dqm.monitor.baseline import Baseline
from blindmap.dqm.monitor.comparison import Groups
from blindmap.dqm.monitor.robust import width
from blindmap.dqm.monitor.verdict import BoxFault, Predictor, Verdict, worst_first
from blindmap.dqm.zscores import GAP_THRESHOLD, ResidualStatistics, channels_above_gap, gap_score, z_scores
from blindmap.errors import InputError


@dataclass(frozen=True, eq=False)
class GapRule:
    baseline: Baseline
    """Decides nothing here. It says how far a flagged channel has moved."""
    members: Sequence[Predictor]
    statistics: Sequence[ResidualStatistics]
    gap: float = GAP_THRESHOLD

    def __post_init__(self) -> None:
        if not 0 < self.gap < 1:
            raise InputError(f"The gap threshold lies between 0 and 1, not at {self.gap:g}.")

    def judge(self, counts: np.ndarray) -> list[Verdict]:
        """One verdict for each of (windows, T, channels) counts, in the many-fault form."""
        pairs = zip(self.members, self.statistics, strict=True)
        z = [z_scores(member.residuals(counts), statistics) for member, statistics in pairs]
        return gap_verdicts(z, self.baseline.factors(counts), counts.shape[1], self.baseline, self.gap)


def gap_verdicts(
    z: Sequence[np.ndarray],
    factors: np.ndarray,
    length: int,
    baseline: Baseline,
    gap: float,
    faults: int | None = None,
) -> list[Verdict]:
    """From each member's (windows, channels) Z. With `faults`, only gaps after that many largest count."""
    live = baseline.live
    scores = np.array(z, np.float32).compress(live, axis=-1)
    faults = faults or scores.shape[-1]
    gaps = gap_score(scores, faults)
    misfit = np.sqrt(np.maximum(width(scores).min(axis=0)[:, 0] ** 2 - 1, 0) / length)
    numbers, boxes = np.flatnonzero(live), baseline.compare.boxes
    verdicts = []
    for row in range(len(factors)):
        named = np.zeros(len(numbers), np.float32)
        for own in scores[gaps[:, row] > gap, row]:
            named = np.maximum(named, _above_gap(own, faults))
        faulty = worst_first(named, named > 0)
        whole = _whole_boxes(boxes, named, factors[row]) if len(faulty) > 1 else ()
        score = float(gaps[:, row].max())
        verdicts.append(
            Verdict(
                score, gap, numbers[faulty], named[faulty], factors[row, faulty], whole, float(misfit[row])
            )
        )
    return verdicts


def _whole_boxes(boxes: Groups, z: np.ndarray, factors: np.ndarray) -> tuple[BoxFault, ...]:
    """A box is faulty if most of its channels are."""
    box_z, box_factors = boxes.medians(np.stack([z, factors]))
    return boxes.faults(box_z, box_factors, 0)


def _above_gap(z: np.ndarray, faults: int) -> np.ndarray:
    """Z for the channels above the widest gap, and 0 for the rest."""
    return np.where(z >= np.sort(z)[-channels_above_gap(z, faults)], z, 0)
