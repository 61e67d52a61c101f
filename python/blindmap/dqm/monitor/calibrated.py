"""The default rule: each channel, each box and the whole detector, against what held-out good runs did.

With no members it runs on the reference alone, which is the no-network control.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.calibration import Calibration
from blindmap.dqm.monitor.corrections import Corrections, departures
from blindmap.dqm.monitor.memory import RunMemory
from blindmap.dqm.monitor.reference import Deviations, Reference
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE, normal_threshold
from blindmap.dqm.monitor.verdict import ALARM_MARGIN, Verdict, is_large, worst_first

GROSS_FACTOR = 3
"""In changed conditions a channel is named only if it is out by this factor."""


@dataclass(frozen=True, eq=False)
class CalibratedRule:
    baseline: Reference
    calibration: Calibration
    members: Sequence[Member] = ()
    corrections: Corrections | None = None
    rate: float = FALSE_ALARM_RATE
    masked: np.ndarray | None = None
    """(channels,), true for those that have no say in the fit or the score."""

    def threshold(self, length: int) -> float:
        """The same for every length, since it is Z that is scaled."""
        return normal_threshold(self.rate, int(self.baseline.live.sum()))

    def judge(
        self, counts: np.ndarray, exposure: np.ndarray | None = None, memory: RunMemory | None = None
    ) -> list[Verdict]:
        """One verdict for each of (windows, T, channels) counts of one run, in time order.

        `exposure` is (windows, T, 3). `memory` carries on from the run's earlier windows.
        """
        return self.decide(self._deviations(counts, exposure, memory), counts.shape[1])

    def channel_scores(self, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """(windows, live channels): what `judge` sets against the threshold."""
        return self.calibration.scaled(self._deviations(counts, exposure), counts.shape[1], self.rate)[0]

    def _deviations(
        self, counts: np.ndarray, exposure: np.ndarray | None, memory: RunMemory | None = None
    ) -> Deviations:
        fit = self.baseline.fit(counts, exposure, self.masked)
        if self.corrections is not None:
            fit = self.corrections.applied(departures(self.members, self.baseline, counts, fit), fit)
        return self.baseline.deviations(fit, memory)

    def decide(self, found: Deviations, length: int) -> list[Verdict]:
        """`judge`, from the windows' deviations."""
        scores, box_scores = self.calibration.scaled(found, length, self.rate)
        threshold, numbers = self.threshold(length), np.flatnonzero(self.baseline.live)
        changes = found.changes / self.calibration.limits_at(length)
        misfits = found.drift / np.maximum(found.noise * np.sqrt(length), self.calibration.stale_drift)
        watched = np.ones(len(numbers), bool) if self.masked is None else ~self.masked[numbers]
        watched_boxes = found.boxes.medians(watched[None].astype(np.float32))[0] >= 0.5
        verdicts = []
        for row, (z, box_z, factor) in enumerate(zip(scores, box_scores, found.factor, strict=True)):
            shape, scatter, rate, at_luminosity = changes[row].tolist()
            change, passing = max(shape, scatter), z > threshold
            if change > 1:
                # Channels that follow a change of conditions are not faulty.
                passing &= (factor < 1 / GROSS_FACTOR) | (factor > GROSS_FACTOR)
                box_z = box_z * [*map(is_large, found.box_factor[row])]
            faulty = worst_first(z, passing)
            off, overall = rate if np.isnan(at_luminosity) else at_luminosity, float(found.overall[row])
            verdicts.append(
                Verdict(
                    float(max(z[watched].max(initial=0), box_scores[row, watched_boxes].max(initial=0))),
                    threshold,
                    numbers[faulty],
                    z[faulty],
                    factor[faulty],
                    found.boxes.faults(box_z, found.box_factor[row], threshold),
                    float(misfits[row]),
                    change,
                    overall if off > 1 else None,
                    # Without the luminosity, the beam may be what has changed.
                    at_luminosity > ALARM_MARGIN and is_large(overall),
                )
            )
        return verdicts
