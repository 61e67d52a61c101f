"""The top-two gap test on every window at every fault factor, as the firmware gives it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from blindmap.dqm.deploy.sample import CLEAN, FACTORS, MapSample
from blindmap.dqm.member import Member, NoNetwork
from blindmap.dqm.monitor.verdict import Verdict
from blindmap.dqm.zscores import ResidualStatistics, gap_score, z_scores
from blindmap.firmware import folded
from blindmap.progress import track

WINDOWS_AT_ONCE = 20


class GapDecisions(NamedTuple):
    """Each array is (factors, windows), or (windows,) for one factor."""

    score: np.ndarray
    flag: np.ndarray
    channel: np.ndarray


def stacked(outcomes: Iterable[GapDecisions]) -> GapDecisions:
    return GapDecisions(*map(np.stack, zip(*outcomes, strict=True)))


def either(a: GapDecisions, b: GapDecisions) -> GapDecisions:
    """The paper's sub-ensemble: an alarm from either scaling. The wider gap names the channel."""
    return GapDecisions(
        np.maximum(a.score, b.score), a.flag | b.flag, np.where(a.score >= b.score, a.channel, b.channel)
    )


def in_parts(sample: MapSample, judge: Callable[[MapSample], GapDecisions], doing: str) -> GapDecisions:
    firsts = range(0, len(sample), WINDOWS_AT_ONCE)
    parts = [judge(sample.part(slice(i, i + WINDOWS_AT_ONCE))) for i in track(firsts, doing, len(firsts))]
    return GapDecisions(*map(np.hstack, zip(*parts, strict=True)))


def by_gap(residuals: np.ndarray, statistics: ResidualStatistics, threshold: float) -> GapDecisions:
    z = z_scores(residuals, statistics)
    gap = gap_score(z)
    return GapDecisions(gap, gap > threshold, z.argmax(axis=-1))


def from_verdicts(verdicts: folded.Verdicts, member: Member) -> GapDecisions:
    return GapDecisions(verdicts.gap, verdicts.flag, member.patches.channels.ravel()[verdicts.position])


def control(sample: MapSample, member: NoNetwork, threshold: float) -> GapDecisions:
    statistics = ResidualStatistics.fit(member.residuals(sample.validation), sample.live)

    def judge(part: MapSample) -> GapDecisions:
        return stacked(by_gap(member.residuals(part.with_fault(f)), statistics, threshold) for f in FACTORS)

    return in_parts(sample, judge, "Control")


def graded(decisions: GapDecisions, sample: MapSample, threshold: float) -> np.ndarray:
    """(factors, windows) OUTCOMEs, of the sample's first windows."""
    judged, rows = sample.part(slice(decisions.flag.shape[1])), []
    for scores, flags, channels in zip(*decisions, strict=True):
        named = map(np.extract, flags, channels)
        rows.append(judged.graded(map(Verdict, scores, repeat(threshold), named)))
    return np.stack(rows)


class DistinctPatches:
    """The patches of some windows at every factor. One that a fault leaves as it was is kept only once."""

    def __init__(self, member: Member, sample: MapSample, factors: Sequence[float] = FACTORS) -> None:
        def cut(factor: float) -> np.ndarray:
            pixels = member.pixels(sample.with_fault(factor)).reshape(-1, sample.detector.size)
            return member.patches.cut(pixels).reshape(-1, member.graph.output_size)

        clean = cut(FACTORS[CLEAN])
        numbers = np.arange(len(clean))
        index = np.tile(numbers, (len(factors), 1))
        pixels, origins = [clean], [numbers]
        for row, factor in zip(index, factors, strict=True):
            patches = cut(factor)
            changed = np.flatnonzero((patches != clean).any(axis=1))
            row[changed] = sum(map(len, pixels)) + np.arange(len(changed))
            pixels.append(patches[changed])
            origins.append(changed)
        self.pixels = np.concatenate(pixels)
        self.index = index.reshape(len(factors), len(sample), sample.window, len(member.patches))
        """Which of `pixels` lies at each (factor, window, lumisection, patch)."""
        self._places = np.concatenate(origins) % len(member.patches)

    def rows(self, positions: np.ndarray) -> np.ndarray:
        return np.hstack([self.pixels, positions[self._places]], dtype=np.float32)
