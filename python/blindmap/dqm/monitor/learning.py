"""Taking in good runs: a new reference and thresholds, and a new pair of members for each run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from blindmap.dqm.exposure import BEAM, beam_state
from blindmap.dqm.geometry import Detector
from blindmap.dqm.member import Member
from blindmap.dqm.monitor.accepted import describe_accepted, describe_outliers
from blindmap.dqm.monitor.calibration import SMALLEST_CHANGES
from blindmap.dqm.monitor.ensemble import STATISTICS_FORMAT, Ensemble
from blindmap.dqm.monitor.fitted import FittedRule, false_alarms
from blindmap.dqm.monitor.fitting import MIN_LIVE_CHANNELS, counting
from blindmap.dqm.monitor.known import KnownChannels
from blindmap.dqm.monitor.options import KEPT_RUNS, MAX_RUNS, LearnOptions, Size
from blindmap.dqm.monitor.ranking import rank_methods
from blindmap.dqm.monitor.reference import NO_EXPOSURE
from blindmap.dqm.monitor.signed import SMALLEST_SHIFTS, SignedScale
from blindmap.dqm.monitor.silence import is_silent
from blindmap.dqm.monitor.store import Action, GoodRun, MonitorStore, Pair, State, new_id
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE
from blindmap.dqm.monitor.validation import blocks_of
from blindmap.dqm.readers import Layout, Recording
from blindmap.dqm.runs import Run
from blindmap.dqm.scaling import SCALINGS, Scaling
from blindmap.dqm.zscores import ResidualStatistics
from blindmap.errors import InputError
from blindmap.files import content_key
from blindmap.networks.depthvit.settings import QUICK, TINY, Schedule, Sizes
from blindmap.progress import log, step, track

MIN_LUMISECTIONS = 50
FEW_LUMISECTIONS = 300
MAX_VALUES = 20_000_000
"""Lumisections x channels of each run held in memory to learn from. A longer run is thinned evenly."""
_SHARED_ROWS, _NEVER_EMPTY = 0.1, 10

SIZES: dict[Size, tuple[Sizes, Schedule]] = {
    "full": (Sizes(), Schedule()),
    "quick": (Sizes(), QUICK),
    "tiny": (TINY, QUICK),
}
Trainer = Callable[[Run, Scaling], Member]


@dataclass(frozen=True, eq=False)
class GivenRun:
    """A good run, read."""

    facts: GoodRun
    run: Run
    layout: Layout

    @classmethod
    def of(cls, recording: Recording, name: str | None = None) -> "GivenRun":
        run = good_part(recording)
        facts = GoodRun(
            name=name or recording.name,
            number=run.number,
            lumisections=len(run),
            simulated=run.simulated,
            digest=content_key(run.counts),
            id=new_id(),
            outside_share=recording.outside_share,
        )
        return cls(facts, run, recording.layout)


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
    with_beam = beam_state(run.exposure) != 0
    if not recording.layout.signed:
        with_beam &= run.counts.any(axis=1) & ~is_silent(run.counts, run.counts.mean(axis=0))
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


def learn(
    given: Sequence[GivenRun], store: MonitorStore, train: Trainer | None, options: LearnOptions
) -> State:
    """Add the runs to the reference, with a pair for each. With no trainer the members stay as they are."""
    with store.writing() as history:
        last = store.current() if history.states or train is None else None
        before = store.ensemble(last) if last else None
        for each in given:
            require_same(before.detector if before else given[0].run.detector, each.run.detector)
        keep = _runs_to_keep(options.keep, last, len(given))
        earlier = [(good, store.run(good)) for good in last.runs] if last else []
        goods, stored = zip(*_joined(earlier, given)[-keep:], strict=True)
        scale = SignedScale.fit(stored) if given[0].layout.signed else None

        pairs, members = (list(last.pairs), list(before.members)) if last and before else ([], [])
        is_apart = bool(stored[0].detector.histograms)
        if train is not None and options.with_members(last.pairs if last else None, is_apart):
            _require_new(given, pairs)
            fresh = min(len(given), options.pairs)
            for good, run in zip(goods[-fresh:], stored[-fresh:], strict=True):
                pairs.append(Pair(id=new_id(), run=good, spared_last_block=len(stored) == 1))
                run = scale.as_counts(run) if scale else run
                training = _split(run, pairs[-1].spared_last_block, options.seed)[0]
                members += [train(training, scaling) for scaling in SCALINGS]
            pairs, members = pairs[-options.pairs :], members[-options.pairs * len(SCALINGS) :]
        elif train is not None:
            pairs, members = [], []

        histograms = given[-1].layout.histograms or (before.histograms if before else ())
        ensemble = Ensemble(stored[0].detector, members, {}, (), histograms, scale)
        action: Action = "refresh" if train is None else "learn"
        state, ensemble = _fitted(store, ensemble, goods, stored, pairs, options.seed, action, keep)
        describe_accepted(before, ensemble, stored[-1])
        if not before:
            describe_outliers(ensemble, goods, stored)
        store.commit(history, state, ensemble, stored)
    return state


def forget(store: MonitorStore, run: str) -> list[GoodRun]:
    """Fit the store again without one run and its members. `run` is as `MonitorStore.identify` takes it."""
    store.current()
    with store.writing() as history:
        last = store.current()
        wanted, before = store.identify(run, last.goods), store.ensemble(last)
        if not (goods := [good for good in last.runs if good.identity != wanted]):
            raise InputError(f"{store.folder} has no other good run to judge by. Learn one first.")
        stored = [*map(store.run, goods)]
        kept = [
            member
            for member, pair in zip(before.members, last.member_pairs, strict=True)
            if pair.run.identity != wanted
        ]
        pairs = [pair for pair in last.pairs if pair.run.identity != wanted]
        ensemble = replace(before, members=kept, scale=before.scale and SignedScale.fit(stored))
        state, ensemble = _fitted(store, ensemble, goods, stored, pairs, 0, "forget", last.keep)
        store.commit(history, state, ensemble, stored)
    return [*{good.digest: good for good in last.goods if good.identity == wanted}.values()]


def _fitted(
    store: MonitorStore,
    ensemble: Ensemble,
    goods: Sequence[GoodRun],
    stored: Sequence[Run],
    pairs: list[Pair],
    seed: int,
    action: Action,
    keep: int,
) -> tuple[State, Ensemble]:
    """`ensemble` with the rules and statistics of these runs."""
    scale, members, detector = ensemble.scale, ensemble.members, ensemble.detector
    runs = [scale.as_counts(run) if scale else run for run in stored]
    known = KnownChannels(store.known.read(), detector, runs[-1].number).covered
    trained = [_trained_on(pair, goods) for pair in pairs for _ in SCALINGS]
    helping = members, [at for at, _ in trained], [is_spared for _, is_spared in trained]
    floors, fitted = SMALLEST_SHIFTS if scale else SMALLEST_CHANGES, dict[str, FittedRule]()
    with step(f"Leaving out each {'run' if len(runs) > 1 else 'block of time'} in turn"):
        for name, (channels, _) in track(detector.sections.items(), "Histograms", len(detector.sections)):
            if not name:
                fitted[name] = FittedRule.of(runs, known, floors, *helping)
            elif own := _filled(name, runs, stored):
                fitted[name] = FittedRule.of([*own.values()], known[channels], floors).among([*own])
        if not fitted:
            raise InputError(f"No histogram has {MIN_LIVE_CHANNELS} bins that count in a good run.")
        alarms = false_alarms([*fitted.values()], runs, FALSE_ALARM_RATE / len(fitted))
    ranking, weights, statistics = None, None, []
    if checked := fitted[""].newest if "" in fitted else None:
        with step("Comparing methods on what was left out"):
            ranking, weights = rank_methods(checked, scale is not None, seed), checked.corrections
        spared = any(pair.spared_last_block and pair.run.digest == goods[-1].digest for pair in pairs)
        held_out, live = _split(runs[-1], spared, seed)[1].counts, checked.reference.live
        statistics = [ResidualStatistics.fit(member.residuals(held_out), live) for member in members]
        if checked.reference.per == NO_EXPOSURE and any((run.exposure[:, :BEAM] > 0).any() for run in runs):
            log.warning("Only some of the good data have an exposure, so it only says when there was beam.")
    state = State(
        id=new_id(),
        action=action,
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        run=goods[-1],
        pairs=pairs,
        check_windows=alarms.windows,
        check_alarms=alarms.flagged,
        statistics_format=STATISTICS_FORMAT,
        runs=list(goods),
        keep=keep,
        false_alarms=alarms,
        ranking=ranking,
        variance_explained=[] if weights is None else weights.explained.round(4).tolist(),
    )
    watched = {name: each.rule for name, each in fitted.items()}
    return state, replace(ensemble, watched=watched, statistics=statistics)


def _filled(name: str, runs: Sequence[Run], stored: Sequence[Run]) -> dict[int, Run]:
    """By their place, the runs in which one histogram can be learned, without where it is empty."""
    found = {}
    for at, (run, as_read) in enumerate(zip(runs, stored, strict=True)):
        own, counts = run.section(name), as_read.section(name).counts
        # A sparse histogram is often empty by chance.
        is_kept = counts.any(axis=1) | (np.abs(counts).sum(axis=1).mean() < _NEVER_EMPTY)
        if (
            is_kept.sum() >= MIN_LUMISECTIONS
            and counting(own := own.take(is_kept)).sum() >= MIN_LIVE_CHANNELS
        ):
            found[at] = own
    return found


def _runs_to_keep(asked: int | None, last: State | None, given: int) -> int:
    keep = asked or max(given, last.keep if last else KEPT_RUNS)
    if given > min(keep, MAX_RUNS):
        raise InputError(f"The reference keeps {min(keep, MAX_RUNS)} runs, and {given} were given.")
    return keep


def _joined(earlier: list[tuple[GoodRun, Run]], given: Sequence[GivenRun]) -> list[tuple[GoodRun, Run]]:
    """A run takes the place of one that it shares data with, or leaving one out would not leave those out."""
    for at, each in enumerate(given):
        if twin := next((other for other in given[:at] if _overlap(other.run, each.run)), None):
            raise InputError(
                f"{twin.facts.name} and {each.facts.name} hold the same lumisections. Give one of them."
            )
        replaced = [good for good, run in earlier if _overlap(run, each.run)]
        for good in replaced:
            log.info("%s shares lumisections with %s, and takes its place.", each.facts.name, good.name)
        digests = [digest for good in replaced for digest in (good.digest, *good.replaces)]
        earlier = [(good, run) for good, run in earlier if good not in replaced]
        earlier.append((each.facts.model_copy(update={"replaces": digests}), each.run))
    return earlier


def _overlap(first: Run, second: Run) -> bool:
    """By their lumisections' numbers where they are one numbered run, and otherwise by their counts."""
    ours, theirs = ({hash(row.tobytes()) for row in run.counts} for run in (first, second))
    if first.number and first.number == second.number and not first.simulated:
        ours, theirs = (set(run.lumisections.tolist()) for run in (first, second))
    return len(ours & theirs) > _SHARED_ROWS * min(len(ours), len(theirs))


def _split(run: Run, spare_last_block: bool, seed: int) -> tuple[Run, Run]:
    """The paper's random 60% to train on and 20% for the gap rule's statistics."""
    training, validation, _ = run.split(seed)
    if spare_last_block:
        training = training.take(training.lumisections < run.lumisections[blocks_of(run)[-1][0]])
    return training, validation


def _trained_on(pair: Pair, goods: Sequence[GoodRun]) -> tuple[int | None, bool]:
    """For `FittedRule.of`."""
    for place, good in enumerate(goods):
        if pair.run.digest in (good.digest, *good.replaces):
            return place, pair.spared_last_block and pair.run.digest == good.digest
    return None, False


def _require_new(given: Iterable[GivenRun], pairs: Sequence[Pair]) -> None:
    digests = {each.facts.digest for each in given}
    if twin := next((pair for pair in pairs if pair.run.digest in digests), None):
        raise InputError(f"The store has learned these counts already, from {twin.run.name}.")


def require_same(known: Detector, given: Detector) -> None:
    if not np.array_equal(known.mask, given.mask):
        raise InputError(
            f"The store watches {known.size:,} channels of {known.name}, and this run has another mask, with "
            f"{given.size:,}. Use a new store for a new mask."
        )
