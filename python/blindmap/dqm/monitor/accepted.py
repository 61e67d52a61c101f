"""Whatever is learned stops raising alarms, so learning says what that is."""

from collections.abc import Sequence

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.conditions import RunState
from blindmap.dqm.monitor.ensemble import Ensemble
from blindmap.dqm.monitor.fitting import counting, noisy_channels
from blindmap.dqm.monitor.store import GoodRun
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE
from blindmap.dqm.runs import Run
from blindmap.dqm.zscores import WINDOW, windows
from blindmap.labels import listing
from blindmap.progress import log

_HEAVY_TAIL = 2
_WINDOWS_JUDGED = 8
_BOXES_SHOWN = 6


def describe_accepted(before: Ensemble | None, now: Ensemble, newest: Run) -> None:
    def say(sentence: str, channels: np.ndarray, warn: bool = True) -> None:
        if channels.any():
            (log.warning if warn else log.info)("%s: %s.", sentence, _listed(now.detector, channels))

    dead, blunt = np.zeros((2, now.detector.size), bool)
    for name, rule in now.watched.items():
        channels, reference = now.detector.sections[name][0], rule.baseline
        dead[channels], blunt[channels] = ~reference.live, noisy_channels(reference)
        blunt[channels][reference.live] |= rule.newest.calibration.widths > 1
        _describe_reach(rule.newest, f"{name}: " if name else "")
    say("Channels that count nothing, and are now known to be dead", dead & (before.live if before else True))
    say("Channels so noisy or unsteady in the good data that faults in them will be missed", blunt)
    if now.unwatched:
        log.warning(
            "Histograms with too few bins that count, which are not watched: %s.", listing(now.unwatched)
        )
    if before:
        say("Channels that are back to life, and now watched", now.live & ~before.live, warn=False)
        say(
            "Channels that were out of line until now, and now count as good",
            _moved(before, newest) & now.live,
        )


def describe_outliers(ensemble: Ensemble, goods: Sequence[GoodRun], runs: Sequence[Run]) -> None:
    """A store's first runs are taken on trust, so those that stand out from the rest are named."""
    live = np.array([counting(run) for run in runs])
    for at, good in enumerate(goods if len(goods) > 1 else ()):
        alone = [
            name for name, rule in ensemble.watched.items() if (rule.runs[:, 0] == rule.set_of(at)).sum() <= 1
        ]
        # Where counts are sparse, a channel falls on either side of live by chance.
        dead = np.asarray(~runs[at].counts.any(axis=0) & np.delete(live, at, axis=0).all(axis=0))
        causes = [f"it is like no other{f' in {listing(alone)}' if any(alone) else ''}"] if alone else []
        causes += [f"channels count nothing: {_listed(ensemble.detector, dead)}"] if dead.any() else []
        if causes:
            said = "%s (%s) stands out: %s. If it is not good, remove it with dqm forget %s."
            log.warning(said, good.name, good.identity, "; ".join(causes), good.identity)


def _describe_reach(rule: CalibratedRule, where: str) -> None:
    *views, _ = rule.calibration.scales_at(WINDOW, FALSE_ALARM_RATE)
    deficit, excess = np.min(views, axis=0)
    if max(deficit, excess) > _HEAVY_TAIL:
        log.warning(
            "%sThe good data stray far beyond their noise: a deficit must be %.1f times, and an excess %.1f "
            "times, as large as normal noise would need. If they have faults, roll back.",
            where,
            deficit,
            excess,
        )


def _moved(before: Ensemble, run: Run) -> np.ndarray:
    """(channels,), true for those that the store flagged in most of this run."""
    run, moved = before.scale.as_counts(run) if before.scale else run, np.zeros(run.detector.size, bool)
    stride = -(-len(run) // WINDOW // _WINDOWS_JUDGED)
    for name, rule in before.watched.items():
        own = run.section(name)
        verdicts = rule.judge(windows(own.counts)[::stride], windows(own.exposure)[::stride], RunState())
        flags = np.bincount(np.concatenate([each.channels for each in verdicts]), minlength=own.detector.size)
        moved[run.detector.sections[name][0]] = flags > len(verdicts) / 2
    return moved


def _listed(detector: Detector, channels: np.ndarray) -> str:
    numbers = np.flatnonzero(channels)
    where = detector.label(numbers[0]) + (", and others" if len(numbers) > 1 else "")
    if len(numbers) > 1 and detector.boxes is not None:
        boxes: Sequence[str] = np.unique(detector.boxes[numbers]).tolist()
        where = "in " + ", ".join(boxes[:_BOXES_SHOWN]) + (", ..." if len(boxes) > _BOXES_SHOWN else "")
    return f"{len(numbers):,} ({where})"
