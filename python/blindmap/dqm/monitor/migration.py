"""An earlier store's statistics as today's rule. They are converted when read, and never rewritten.

Format 1 kept no runs to fit again. It gave each channel's count as a function of the overall level:

    log expected = log usual + level + [1, level, level squared] @ mixing @ trend
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.calibration import MIN_STALE_DRIFT, SMALLEST_CHANGES, Calibration, stretched
from blindmap.dqm.monitor.conditions import LikeConditions, like_runs
from blindmap.dqm.monitor.fitted import FittedRule
from blindmap.dqm.monitor.fitting import shape_modes
from blindmap.dqm.monitor.groups import boxes_of
from blindmap.dqm.monitor.reference import MIN_SPREAD, NO_EXPOSURE, Reference
from blindmap.dqm.monitor.stretches import Stretches
from blindmap.dqm.monitor.threshold import RATES, normal_threshold
from blindmap.dqm.runs import Run
from blindmap.files import cached_arrays, result_key
from blindmap.progress import log

_LEVELS, _FITTED_LENGTH = 40, 50


def rule_of_format_2(
    pooled: CalibratedRule, runs: Sequence[Run], known: np.ndarray, floors: Sequence[float]
) -> LikeConditions:
    """It pooled all its runs. Unless they are alike, they are fitted again, with no members."""
    key = result_key([(run.counts, run.exposure) for run in runs], floors, like_runs)
    if cached_arrays("monitor", key, lambda: {"sets": like_runs(runs, floors)})["sets"][0].any():
        log.info(
            "This store pooled runs that are unlike, so each scan sorts them first. dqm refresh saves that."
        )
        return FittedRule.of(runs, known, floors).rule
    limits = np.column_stack(
        [pooled.calibration.limits, np.maximum(pooled.calibration.limits[:, 1] / 2, floors[-1])]
    )
    calibration = replace(pooled.calibration, limits=limits)
    return LikeConditions.of_one(replace(pooled, calibration=calibration), [run.number for run in runs])


def rule_of_format_1(detector: Detector, arrays: Mapping[str, np.ndarray]) -> LikeConditions:
    """Without members: what they add is measured against a reference, which the next learning does."""
    reference = _reference(detector, {name.removeprefix("reference."): arrays[name] for name in arrays})
    calibration = _calibration(reference, arrays["thresholds.lengths"], arrays["thresholds.tails"])
    return LikeConditions.of_one(CalibratedRule(reference, calibration), [0])


def _reference(detector: Detector, old: Mapping[str, np.ndarray]) -> Reference:
    lowest, highest = old["level_range"]
    levels = np.linspace(lowest, highest, _LEVELS)
    terms = np.vander(levels, 3, increasing=True) @ old["mixing"]
    shapes = terms @ old["trend"]
    growth, usual_shape = levels[:, None] + shapes, shapes.mean(axis=0)
    # Today's variance is proportional to the count. Where the old one was not, its noisiest level counts.
    dispersion = (old["noise"] * old["usual"] * np.exp((1 - old["noise_power"]) * growth)).max(axis=0)
    moved = shapes - usual_shape
    moved -= moved.mean(axis=1, keepdims=True)
    # The old shapes are a fit and hold no noise, so each that moves the channels at all is a mode.
    modes = shape_modes(moved, np.full(len(usual_shape), MIN_SPREAD), len(usual_shape))
    slope, offset = np.polyfit(levels, moved @ np.linalg.pinv(modes), 1) if len(modes) else np.zeros((2, 0))
    box_noise = boxes_of(detector, old["live"]).means(old["noise"][None])[0][0]
    counts = np.zeros((_LEVELS, detector.size), np.float32)
    counts[:, old["live"]] = old["usual"] * np.exp(growth)
    return Reference(
        detector=detector,
        stretches=Stretches(
            counts, np.full(_LEVELS, _FITTED_LENGTH), np.full(_LEVELS, np.nan), np.zeros(_LEVELS, int)
        ),
        live=old["live"],
        mean_counts=(old["usual"] * np.exp(usual_shape)).astype(np.float32),
        modes=modes.astype(np.float32),
        dispersion=dispersion.astype(np.float32),
        coherence=(old["box_noise"] / box_noise).astype(np.float32),
        # The error of the old fit does not average out over a window, and nor does wander.
        wander=np.tile((terms**2 @ old["trend_variance"]).mean(axis=0), (2, 1)).astype(np.float32),
        flickers=np.zeros(len(usual_shape), bool),
        binomial=np.array(False),
        per=np.array(NO_EXPOSURE),
        mean_exposure=np.array(1.0),
        mean_luminosity=np.array(np.nan),
        trend=np.stack([offset, slope]),
        trend_per_exposure=np.array(False),
        luminosity_power=np.array(np.nan),
        rate_ranges=np.full((2, 2), np.nan),
    )


def _calibration(reference: Reference, lengths: np.ndarray, tails: np.ndarray) -> Calibration:
    """`tails` has, for each length, one line of |Z| against normal quantiles. It serves every view."""
    channels = len(reference.mean_counts)
    normal = np.array([normal_threshold(rate, channels) for rate in RATES])
    reach = np.maximum(1, tails[:, :1] / normal + tails[:, 1:])
    return Calibration(
        lengths=lengths,
        scales=np.array(
            [stretched(np.tile(each[:, None, None], (reference.views + 1, 2))) for each in reach]
        ),
        widths=np.ones(channels, np.float32),
        box_widths=np.ones(len(reference.boxes), np.float32),
        limits=np.tile(SMALLEST_CHANGES, (len(lengths), 1)),
        stale_drift=np.array(MIN_STALE_DRIFT),
    )
