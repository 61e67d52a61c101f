"""Every strategy's verdicts on one run's test windows, with and without faults."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np

from blindmap.dqm.evaluation import FaultyWindows
from blindmap.dqm.faults import live_channels, random_channels
from blindmap.dqm.member import Member, NoNetwork
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.gap import GapRule
from blindmap.dqm.monitor.options import PAIRS
from blindmap.dqm.monitor.reference import Reference
from blindmap.dqm.monitor.validation import CrossValidation
from blindmap.dqm.monitor.verdict import Verdict
from blindmap.dqm.runs import Run
from blindmap.dqm.scaling import SCALINGS
from blindmap.dqm.study.pairs import StudyMember
from blindmap.dqm.study.plan import AHEAD, BY_LENGTH, CLEAN, LENGTHS, MANY, SINGLE, FaultCase, StudyPlan
from blindmap.dqm.zscores import WINDOW, ResidualStatistics, windows

Judge = CalibratedRule | GapRule
Outcomes = dict[tuple[str, str], np.ndarray]
"""(strategy, case) -> an OUTCOME for each window."""
LENGTH_SCAN_EVERY = 4
"""Window lengths are compared on one run in this many."""


def try_run(
    plan: StudyPlan, place: int, pairs: Sequence[Sequence[StudyMember]], run: Run, following: Run | None
) -> Outcomes:
    """`pairs` are the first run's, and then the latest ones up to this run's."""
    _, validation, test = run.split(plan.seed)
    recent = pairs[-PAIRS:]
    earlier = [plan.runs[at]() for at in range(place + 1 - len(recent), place)]
    good = [_without_test(each, plan.seed) for each in (*earlier, run)]
    by_length = place % LENGTH_SCAN_EVERY == 0
    members = [each.member for each in chain(*recent)]
    trained_on = [
        at if len(good) > 1 else CrossValidation.SAW_ALL for at in range(len(good)) for _ in SCALINGS
    ]
    checked = CrossValidation(good, members, trained_on, lengths=LENGTHS if by_length else [WINDOW])
    control = CrossValidation(good, lengths=[WINDOW]).rule if checked.uses_members else checked.rule
    baseline = checked.reference
    rules = _gap_rules(pairs, baseline, validation.counts) | {"calibrated": checked.rule, "control": control}
    rounds = [(rules, test, (CLEAN, *SINGLE.values(), *MANY))]
    if by_length:
        both = {name: rules[name] for name in ("latest", "calibrated")}
        rounds.append((both, test, tuple(chain(*BY_LENGTH.values()))))
    if following is not None:
        ahead = {f"{name} ahead": rules[name] for name in ("gap", "calibrated")}
        rounds.append((ahead, replace(following.split(plan.seed)[2], expected=None), AHEAD))
    outcomes: Outcomes = {}
    for tried, data, cases in rounds:
        for case, trial in _trials(cases, data, baseline.live & live_channels(data.counts), plan, place):
            counts = trial.with_fault(case.factor, case.duration)
            limit = {} if trial.expected is None else {"limit": trial.counting_limit(counts)}
            for strategy, verdicts in (_verdicts(tried, baseline, counts) | limit).items():
                outcomes[strategy, case.name] = trial.graded(verdicts, case.channels == "box")
    return outcomes


def _without_test(run: Run, seed: int) -> Run:
    return replace(run, expected=None).take(~np.isin(run.lumisections, run.split(seed)[2].lumisections))


def _gap_rules(
    pairs: Sequence[Sequence[StudyMember]], baseline: Reference, held_out: np.ndarray
) -> dict[str, Judge]:
    """As they stand after learning one run, by their keys in STRATEGIES."""
    static = {each.member: each.first_statistics for each in chain(*pairs)}
    first, recent = ([each.member for each in some] for some in (pairs[0], chain(*pairs[-PAIRS:])))
    control = [NoNetwork(scaling) for scaling in SCALINGS]

    @cache
    def refreshed(member: Member | NoNetwork) -> ResidualStatistics:
        return ResidualStatistics.fit(member.residuals(held_out), baseline.live)

    def with_refreshed(members: Sequence[Member | NoNetwork], faults: int | None = 1) -> GapRule:
        return GapRule(baseline, members, [*map(refreshed, members)], faults=faults)

    return {
        "static": GapRule(baseline, first, [static[member] for member in first], faults=1),
        "refreshed": with_refreshed(first),
        "ensemble": GapRule(baseline, recent, [static[member] for member in recent], faults=1),
        "both": with_refreshed(recent),
        "latest": with_refreshed(recent[-len(SCALINGS) :]),
        "gap control": with_refreshed(control),
        "gap": with_refreshed(recent, faults=None),
    }


def _verdicts(rules: dict[str, Judge], baseline: Reference, counts: np.ndarray) -> dict[str, list[Verdict]]:
    """The gap rules share their members, so each member's residuals are computed once."""
    residuals, factors = cache(lambda member: member.residuals(counts)), baseline.factors(counts)
    judged = cache(lambda rule: rule.judge(counts))
    return {
        name: rule.decide(map(residuals, rule.members), factors, counts.shape[1])
        if isinstance(rule, GapRule)
        else judged(rule)
        for name, rule in rules.items()
    }


def _trials(
    cases: Sequence[FaultCase], run: Run, live: np.ndarray, plan: StudyPlan, place: int
) -> Iterator[tuple[FaultCase, FaultyWindows]]:
    """A case that the run is too short for, or the detector too small, is left out."""
    boxes = [box[live[box]] for box in map(run.detector.box, run.detector.box_names) if live[box].any()]
    for case in cases:
        total = len(run) // case.length
        possible = bool(boxes) if case.channels == "box" else case.channels <= live.sum()
        if not (total and possible):
            continue
        number = min(total, plan.faulty_windows) if case.channels else total
        chosen = np.arange(number) * total // number
        faulty = [np.zeros(0, int)] * number
        if case.channels == "box":
            # In turn, so that every box has its share.
            faulty = [boxes[(place * number + row) % len(boxes)] for row in range(number)]
        elif case.channels:
            # Every factor hits the same channels, so that the columns of a table are paired.
            faulty = [
                *random_channels(live, number, case.channels, np.random.default_rng([plan.seed, place]))
            ]
        expected = None if run.expected is None else windows(run.expected, case.length)[chosen]
        yield case, FaultyWindows(run.detector, windows(run.counts, case.length)[chosen], expected, faulty)
