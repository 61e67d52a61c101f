"""One set of like good runs' rule: each channel, each box and the whole, against what held-out data did.

With no members it runs on the reference alone, which is the no-network control.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.calibration import Calibration
from blindmap.dqm.monitor.corrections import Corrections, departures
from blindmap.dqm.monitor.memory import GROSS_FACTOR, RunMemory
from blindmap.dqm.monitor.reference import MIN_SPREAD, SETTLED, Deviations, Reference
from blindmap.dqm.monitor.spectra import at_the_ends, follow_the_shape
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE, normal_threshold
from blindmap.dqm.monitor.verdict import ALARM_MARGIN, Verdict, is_large, strangeness_of, worst_first

_FEWER_COUNTS = 4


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
        memory = memory or RunMemory()
        return self.decide(self._deviations(counts, exposure, memory), counts.shape[1], memory)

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

    def decide(self, found: Deviations, length: int, memory: RunMemory | None = None) -> list[Verdict]:
        """`judge`, from the windows' deviations."""
        scores, box_scores = self.calibration.scaled(found, length, self.rate)
        threshold, numbers = self.threshold(length), np.flatnonzero(self.baseline.live)
        changes = found.changes / self.calibration.limits_at(length, self.rate)
        misfits = found.drift / np.maximum(found.noise * np.sqrt(length), self.calibration.stale_drift)
        watched = np.ones(len(numbers), bool) if self.masked is None else ~self.masked[numbers]
        watched_boxes = found.boxes.medians(watched[None].astype(np.float32))[0] >= 0.5
        losses, too_few = self._smallest_losses(found, length)
        deficit, excess = self.calibration.scales_at(length, self.rate)[SETTLED]
        memory, verdicts, is_spectrum = memory or RunMemory(), [], self.baseline.is_spectrum
        for row, (z, box_z, factor) in enumerate(zip(scores, box_scores, found.factor, strict=True)):
            shape, scatter, rate, at_luminosity, distance = changes[row].tolist()
            change, passing, misfit = max(shape, scatter, distance), z > threshold, float(misfits[row])
            if is_spectrum and (following := follow_the_shape(factor, found.variance[row], passing)).any():
                change, passing = max(change, float(z[following].max()) / threshold), passing & ~following
            score = float(max(z[watched].max(initial=0), box_z[watched_boxes].max(initial=0)))
            if change > 1:
                # Channels that follow a change of conditions are not faulty.
                passing &= (factor < 1 / GROSS_FACTOR) | (factor > GROSS_FACTOR)
                box_z = box_z * [*map(is_large, found.box_factor[row])]
            if step := memory.step(
                found.unfitted[row], found.variance[row], max(change, misfit) > 1, is_spectrum
            ):
                size = np.maximum(-step[0] / deficit, step[0] / excess) / self.calibration.widths
                stepped = (size > threshold) & ~passing
                z, factor = np.where(stepped, size, z), np.where(stepped, step[1], factor)
                passing |= stepped
            if is_spectrum and change > 1:
                passing &= ~at_the_ends(factor)
            faulty = worst_first(z, passing)
            off, overall = rate if np.isnan(at_luminosity) else at_luminosity, float(found.overall[row])
            named = max(z[passing & watched].max(initial=0), box_z[watched_boxes].max(initial=0))
            sizes = [
                named / threshold,
                np.nan_to_num(off),
                *([score / threshold, change] if change <= 1 else []),
            ]
            verdicts.append(
                Verdict(
                    max(score, float(named)),
                    threshold,
                    numbers[faulty],
                    z[faulty],
                    factor[faulty],
                    found.boxes.faults(box_z, found.box_factor[row], threshold),
                    misfit,
                    change,
                    overall if off > 1 else None,
                    # Without the luminosity, the beam may be what has changed.
                    at_luminosity > ALARM_MARGIN and is_large(overall),
                    strangeness_of(max(sizes)),
                    max(float(losses[row]), 1 - 1 / GROSS_FACTOR if change > 1 else 0),
                    bool(too_few[row]),
                )
            )
        return verdicts

    def _smallest_losses(self, found: Deviations, length: int) -> tuple[np.ndarray, np.ndarray]:
        """For `Verdict.smallest_fault`, of a fault that was there from the run's start, and `too_few`."""
        reference, scale = self.baseline, self.calibration.scales_at(length, self.rate)[0, 0]
        reach = self.threshold(length) * scale * np.maximum(np.hypot(found.noise, found.drift), MIN_SPREAD)
        losses = 1 - (1 - reach / 1.5).clip(0) ** 1.5
        usual = np.median(reference.dispersion / reference.mean_counts) / length
        return losses, (losses == 1) & (found.noise**2 > _FEWER_COUNTS * usual)
