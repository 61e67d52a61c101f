"""Taking in a good run: a new pair of members, and fresh statistics for all of them."""

from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
from scipy.special import bdtrc

from blindmap.dqm.geometry import Detector
from blindmap.dqm.member import Member
from blindmap.dqm.monitor.baseline import Baseline, has_beam
from blindmap.dqm.monitor.ensemble import Ensemble
from blindmap.dqm.monitor.options import LearnOptions, Size
from blindmap.dqm.monitor.store import GoodRun, MonitorStore, Pair, State, new_id
from blindmap.dqm.monitor.threshold import normal_threshold
from blindmap.dqm.readers import Recording
from blindmap.dqm.runs import Run
from blindmap.dqm.scaling import SCALINGS, Scaling
from blindmap.dqm.zscores import WINDOW, windows
from blindmap.errors import InputError
from blindmap.files import content_key
from blindmap.networks.depthvit.settings import QUICK, TINY, Schedule, Sizes
from blindmap.progress import log, step

MIN_LUMISECTIONS = 50
FEW_LUMISECTIONS = 300
MAX_VALUES = 20_000_000
"""Lumisections x channels held in memory to learn from. A longer run is thinned evenly."""
_SURPRISE = 0.01
_HEAVY_TAIL = 1.4

SIZES: dict[Size, tuple[Sizes, Schedule]] = {
    "full": (Sizes(), Schedule()),
    "quick": (Sizes(), QUICK),
    "tiny": (TINY, QUICK),
}
Trainer = Callable[[Run, Scaling], Member]


def train(run: Run, scaling: Scaling, size: Size = "full", seed: int = 0) -> Member:
    with step(f"Training the {scaling}-scaled member on {len(run):,} lumisections"):
        from blindmap.dqm.training import train_member

        return train_member(run.counts, run.detector, scaling, *SIZES[size], seed)


def good_part(recording: Recording) -> Run:
    """The lumisections with beam."""
    most = max(MAX_VALUES // recording.detector.size, FEW_LUMISECTIONS)
    stride = -(-len(recording) // most)
    if stride > 1:
        log.info("%s is long: learning from 1 lumisection in %s.", recording.name, stride)
    run = recording.take(slice(None, None, stride))
    with_beam = has_beam(run.counts, run.counts.mean(axis=0))
    if with_beam.sum() < MIN_LUMISECTIONS:
        raise InputError(
            f"{recording.name} is too short to learn from: {with_beam.sum()} of its {len(run):,} "
            f"lumisections have beam, and it takes {MIN_LUMISECTIONS}."
        )
    if not with_beam.all():
        log.info("Leaving out %s lumisections with no beam.", f"{(~with_beam).sum():,}")
    if with_beam.sum() < FEW_LUMISECTIONS:
        log.warning(
            "%s has under %s lumisections, so the monitor is less sensitive, and more alarms may be false.",
            recording.name,
            FEW_LUMISECTIONS,
        )
    return run.take(with_beam)


def learn(recording: Recording, store: MonitorStore, train: Trainer | None, options: LearnOptions) -> State:
    """Add a pair and keep the newest `options.pairs`, or with no trainer refresh the statistics only."""
    run = good_part(recording)
    good = GoodRun(
        name=recording.name,
        number=run.number,
        lumisections=len(run),
        simulated=run.simulated,
        digest=content_key(run.counts),
    )
    training, validation, test = run.split(options.seed)
    baseline = Baseline.fit(training.counts, run.detector)
    with store.writing() as history:
        before = store.ensemble(store.current()) if history.states or train is None else None
        kept = history.states[-1].pairs if before else []
        members = list(before.members) if before else []
        if before:
            _require_same(before.baseline.detector, run.detector)
        if train is not None:
            if twin := next((pair for pair in kept if pair.run.digest == good.digest), None):
                raise InputError(f"The store has learned these counts already, from {twin.run.name}.")
            kept = [*kept, Pair(id=new_id(), run=good)][-options.pairs :]
            members += [train(training, scaling) for scaling in SCALINGS]
            members = members[-len(SCALINGS) * len(kept) :]
        with step(f"Measuring {len(members)} members on {len(validation):,} held-out lumisections"):
            histograms = recording.layout.histograms or (before.histograms if before else ())
            ensemble = Ensemble.fit(members, baseline, validation.counts, histograms)
            checked, alarms = _check(ensemble, test)
        _describe_changes(before.baseline if before else None, baseline, validation)
        state = State(
            id=new_id(),
            action="refresh" if train is None else "learn",
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            run=good,
            pairs=kept,
            check_windows=checked,
            check_alarms=alarms,
        )
        store.commit(history, state, ensemble)
    return state


def _require_same(known: Detector, given: Detector) -> None:
    if not np.array_equal(known.mask, given.mask):
        raise InputError(
            f"The store watches {known.size:,} channels of {known.name}, and this run has another mask, with "
            f"{given.size:,}. Use a new store for a new mask."
        )


def _check(ensemble: Ensemble, test: Run) -> tuple[int, int]:
    rule = ensemble.calibrated
    threshold, normal = rule.threshold(WINDOW), normal_threshold(rule.rate, int(rule.baseline.live.sum()))
    if threshold > _HEAVY_TAIL * normal:
        log.warning(
            "This run needs a threshold of Z = %.1f, where normal noise needs %.1f. "
            "If it has faults, roll it back.",
            threshold,
            normal,
        )
    verdicts = rule.judge(windows(test.counts))
    alarms = sum(verdict.anomalous for verdict in verdicts)
    if alarms and bdtrc(alarms - 1, len(verdicts), rule.rate) < _SURPRISE:
        log.warning(
            "%s of %s held-out windows raise an alarm, too many for a good run. Scan it, and roll it back "
            "if it has faults.",
            alarms,
            len(verdicts),
        )
    return len(verdicts), alarms


def _describe_changes(old: Baseline | None, new: Baseline, run: Run) -> None:
    """Whatever is learned stops raising alarms, so say what that is."""

    def listed(channels: np.ndarray) -> str:
        numbers = np.flatnonzero(channels)
        where = new.detector.label(numbers[0]) + (", and others" if len(numbers) > 1 else "")
        if len(numbers) > 1 and new.detector.boxes is not None:
            boxes = np.unique(new.detector.boxes[numbers])
            where = "in " + ", ".join(boxes[:6]) + (", ..." if len(boxes) > 6 else "")
        return f"{len(numbers):,} ({where})"

    if (died := ~new.live & (True if old is None else old.live)).any():
        log.warning("Channels that count nothing, and are now known to be dead: %s.", listed(died))
    if (noisy := new.noisy()).any():
        log.warning("Channels so noisy in this run that faults in them will be missed: %s.", listed(noisy))
    if old is None:
        return
    if (revived := new.live & ~old.live).any():
        log.info("Channels that are back to life, and now watched: %s.", listed(revived))
    moved = np.zeros_like(old.live)
    moved[old.live] = old.faulty(old.expectation(run.counts)).mean(axis=0) > 0.5
    if (moved := moved & new.live).any():
        log.warning("Channels that were out of line until now, and now count as good: %s.", listed(moved))
