"""The paper's rule: a window is faulty if any member's sorted Z-scores have a wide gap."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from blindmap.dqm.member import Member, NoNetwork
from blindmap.dqm.monitor.reference import Reference
from blindmap.dqm.monitor.robust import width
from blindmap.dqm.monitor.verdict import Verdict, strangeness_of, worst_first
from blindmap.dqm.zscores import GAP_THRESHOLD, ResidualStatistics, channels_above_gap, gap_score, z_scores


@dataclass(frozen=True, eq=False)
class GapRule:
    baseline: Reference
    """Decides nothing here. It says how far a flagged channel has moved."""
    members: Sequence[Member | NoNetwork]
    statistics: Sequence[ResidualStatistics]
    gap: float = GAP_THRESHOLD
    faults: int | None = None
    """Only gaps after this many largest Z count. 1 is the paper's top-two form; None allows any number."""
    masked: np.ndarray | None = None
    """(channels,), true for those that are not judged."""

    def judge(self, counts: np.ndarray) -> list[Verdict]:
        """One verdict for each of (windows, T, channels) counts."""
        residuals = (member.residuals(counts) for member in self.members)
        return self.decide(residuals, self.baseline.factors(counts), counts.shape[1])

    def decide(self, residuals: Iterable[np.ndarray], factors: np.ndarray, length: int) -> list[Verdict]:
        """`judge`, from each member's residuals and the baseline's factors."""
        live, boxes = self.baseline.live, self.baseline.boxes
        scores = np.array([*map(z_scores, residuals, self.statistics)], np.float32).compress(live, axis=-1)
        if self.masked is not None:
            scores *= ~self.masked[live]
        numbers, faults = np.flatnonzero(live), self.faults or scores.shape[-1]
        gaps = gap_score(scores, faults)
        misfits = np.sqrt(np.maximum(width(scores).min(axis=0)[:, 0] ** 2 - 1, 0) / length)
        verdicts = []
        for row, (factor, misfit) in enumerate(zip(factors, misfits.tolist(), strict=True)):
            z = np.zeros(len(numbers), np.float32)
            for own in scores[gaps[:, row] > self.gap, row]:
                z = np.maximum(z, np.where(own >= np.sort(own)[-channels_above_gap(own, faults)], own, 0))
            faulty, score = worst_first(z, z > 0), float(gaps[:, row].max())
            # A box is faulty if most of its channels are.
            whole = boxes.faults(*boxes.medians(np.stack([z, factor]))) if len(faulty) > 1 else ()
            verdicts.append(
                Verdict(
                    score,
                    self.gap,
                    numbers[faulty],
                    z[faulty],
                    factor[faulty],
                    whole,
                    misfit,
                    strangeness=strangeness_of(score / self.gap),
                )
            )
        return verdicts
