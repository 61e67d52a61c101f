"""Whatever is learned stops raising alarms, so learning says what that is."""

from collections.abc import Sequence

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.calibration import WIDE_SHAPE_LIMIT
from blindmap.dqm.monitor.ensemble import Ensemble
from blindmap.dqm.monitor.fitting import noisy_channels
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE
from blindmap.dqm.runs import Run
from blindmap.dqm.zscores import WINDOW, windows
from blindmap.progress import log

_HEAVY_TAIL = 2
_WINDOWS_JUDGED = 8
_BOXES_SHOWN = 6


def describe_accepted(before: Ensemble | None, rule: CalibratedRule, newest: Run, runs: int) -> None:
    new, old = rule.baseline, before.baseline if before else None

    def say(sentence: str, channels: np.ndarray, warn: bool = True) -> None:
        if channels.any():
            (log.warning if warn else log.info)("%s: %s.", sentence, _listed(new.detector, channels))

    say("Channels that count nothing, and are now known to be dead", ~new.live & (old.live if old else True))
    blunt = noisy_channels(new)
    blunt[new.live] |= rule.calibration.widths > 1
    say("Channels so noisy or unsteady in the good data that faults in them will be missed", blunt)
    if before and old:
        say("Channels that are back to life, and now watched", new.live & ~old.live, warn=False)
        say(
            "Channels that were out of line until now, and now count as good",
            _moved(before, newest) & new.live,
        )
    _describe_reach(rule, runs)


def _describe_reach(rule: CalibratedRule, runs: int) -> None:
    *views, _ = rule.calibration.scales_at(WINDOW, FALSE_ALARM_RATE)
    deficit, excess = np.min(views, axis=0)
    if max(deficit, excess) > _HEAVY_TAIL:
        log.warning(
            "The good data stray far beyond their noise: a deficit must be %.1f times, and an excess %.1f "
            "times, as large as normal noise would need. If they have faults, roll back.",
            deficit,
            excess,
        )
    if (limit := rule.calibration.limits_at(WINDOW)[0]) > WIDE_SHAPE_LIMIT:
        log.warning(
            "The good data differ so much in shape that a change of under %.0f%% in a typical channel now "
            "passes as normal.%s",
            100 * limit,
            " Keep runs taken in other conditions in a store of their own." if runs > 1 else "",
        )


def _moved(before: Ensemble, run: Run) -> np.ndarray:
    """(channels,), true for those that the store flagged in most of this run."""
    counts = windows((before.scale.as_counts(run) if before.scale else run).counts)
    verdicts = before.calibrated.judge(counts[:: -(-len(counts) // _WINDOWS_JUDGED)])
    flags = np.bincount(np.concatenate([each.channels for each in verdicts]), minlength=run.detector.size)
    return flags > len(verdicts) / 2


def _listed(detector: Detector, channels: np.ndarray) -> str:
    numbers = np.flatnonzero(channels)
    where = detector.label(numbers[0]) + (", and others" if len(numbers) > 1 else "")
    if len(numbers) > 1 and detector.boxes is not None:
        boxes: Sequence[str] = np.unique(detector.boxes[numbers]).tolist()
        where = "in " + ", ".join(boxes[:_BOXES_SHOWN]) + (", ..." if len(boxes) > _BOXES_SHOWN else "")
    return f"{len(numbers):,} ({where})"
