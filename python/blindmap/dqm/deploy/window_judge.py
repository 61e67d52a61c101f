"""The verdicts on windows that follow from each stage's outputs for their patches."""

from functools import partial

import numpy as np

from blindmap.comparison.run import StageComparer
from blindmap.dqm.deploy.builds import Build
from blindmap.dqm.deploy.judging import (
    DistinctPatches,
    GapDecisions,
    by_gap,
    from_verdicts,
    in_parts,
    stacked,
)
from blindmap.dqm.deploy.sample import MapSample
from blindmap.dqm.deploy.thresholds import calibrated
from blindmap.dqm.zscores import ResidualStatistics
from blindmap.firmware import folded


class WindowJudge:
    """The fixed-point stages share the emulator's statistics, and the firmware's integer decision."""

    def __init__(
        self, build: Build, sample: MapSample, threshold: float, threads: int, against: str = "quantized"
    ) -> None:
        self.build, self.threads, self._threshold = build, threads, threshold
        member = build.member
        self._float_statistics = ResidualStatistics.fit(
            build.float_member.residuals(sample.validation, partial(build.design.predict, stage="float")),
            sample.live,
        )
        residuals = member.residuals(sample.validation, build.design.predict)
        real = ResidualStatistics.fit(residuals, sample.live)
        mean, spread, live = member.patches.cut(np.stack([real.mean, real.spread, real.judged]))
        statistics = folded.quantize_statistics(
            member.graph, mean * member.gain, spread * member.gain, live > 0, sample.window, threshold
        )
        self.statistics = calibrated(statistics, member, residuals, sample)
        self.comparer = StageComparer(build.design, against, threads)

    def run(self, stage: str, sample: MapSample) -> GapDecisions:
        def judge(part: MapSample) -> GapDecisions:
            patches = DistinctPatches(self.build.member, part)
            return self._in_float(patches) if stage == "float" else self._in_fixed_point(stage, patches)

        return in_parts(sample, judge, f"Judging with {stage}")

    def _in_float(self, patches: DistinctPatches) -> GapDecisions:
        member = self.build.float_member
        errors = (self.comparer.run("float", patches.rows(member.positions)) - patches.pixels) / member.gain
        return stacked(
            by_gap(
                member.patches.join(errors[index]).reshape(*index.shape[:2], -1),
                self._float_statistics,
                self._threshold,
            )
            for index in patches.index
        )

    def _in_fixed_point(self, stage: str, patches: DistinctPatches) -> GapDecisions:
        member, comparer = self.build.member, self.comparer
        rows = patches.rows(member.positions)
        outputs = (
            comparer.run(stage, rows) if stage in ("quantized", "emulator") else comparer.compare(stage, rows)
        )
        # QKeras is too slow for all of the emulator's windows, so those two are compared on its own.
        if stage == "quantized":
            comparer.compare("emulator", rows, outputs)
        return stacked(from_verdicts(each, member) for each in self.verdicts(patches, outputs))

    def verdicts(self, patches: DistinctPatches, outputs: np.ndarray) -> list[folded.Verdicts]:
        """Those of the decision's model on a stage's outputs, for each factor."""
        step = folded.residual_step(self.build.member.graph)
        codes = np.rint((outputs - patches.pixels) / step).astype(np.int32)
        return [folded.decide(self.statistics, codes[index]) for index in patches.index]
