"""The study in tables and sentences."""

import numpy as np

from blindmap.dqm.evaluation import Proportion, decimals, precision
from blindmap.dqm.study.paper import TABLES, Published
from blindmap.dqm.study.plan import AHEAD, BY_LENGTH, CLEAN, MANY, SINGLE, STRATEGIES
from blindmap.dqm.study.summary import ALL_RUNS, StudyResults
from blindmap.dqm.study.trials import LENGTH_SCAN_EVERY
from blindmap.report import Table

OURS = ("calibrated", "control", "limit", "gap", "gap control")
BY_LENGTH_STRATEGIES = ("latest", "calibrated", "limit")
SUBTLE = (SINGLE[0.8], SINGLE[0.9], SINGLE[1.1])


def overview(results: StudyResults) -> Table:
    rows = [
        [
            STRATEGIES[name],
            str(results.flagged(name, CLEAN)),
            *(decimals(results.flagged(name, case).value) for case in SINGLE.values()),
        ]
        for name in _tried(results, *STRATEGIES)
    ]
    title = results.labelled("False alarms, and recall by fault factor")
    return Table(title, ["strategy", "FPR", *(case.name for case in SINGLE.values())], rows)


def paper_tables(results: StudyResults) -> list[Table]:
    return [_paper_table(results, number, published) for number, published in enumerate(TABLES, start=1)]


def _paper_table(results: StudyResults, number: int, published: Published) -> Table:
    runs = slice(1) if published.first_run_only else ALL_RUNS
    alarms, rows = results.flagged(published.strategy, CLEAN, runs), []
    for factor, case in SINGLE.items():
        recall = results.flagged(published.strategy, case, runs)
        f1 = 2 * recall.value / (1 + recall.value + alarms.value)
        controls = (results.flagged(name, case, runs).value for name in ("gap control", "limit"))
        others = f1, 1 - recall.value, *controls, published.recall.get(factor)
        rows.append([case.name, decimals(precision(recall, alarms)), str(recall), *map(decimals, others)])
    title = f"Table {number}. {published.title}: FPR {alarms} (the paper: {published.false_alarms:.3f})"
    beside = "recall, no network", "counting limit", "the paper's recall"
    return Table(title, ["factor", "precision", "recall", "F1", "FNR", *beside], rows)


def rule_table(results: StudyResults) -> Table:
    names = _tried(results, *OURS)
    rows = [
        ["none (FPR)" if case is CLEAN else case.name, *(str(results.flagged(name, case)) for name in names)]
        for case in (CLEAN, *SINGLE.values())
    ]
    return Table(
        "One faulty channel: share of windows flagged", ["factor", *map(STRATEGIES.__getitem__, names)], rows
    )


def many_table(results: StudyResults) -> Table:
    rows = []
    for case in MANY:
        for name in ("calibrated", "control", "gap", "both"):
            if len(found := results.windows(name, case)):
                worst = min(
                    Proportion.of(found["located"][found["box"] == box]).value
                    for box in np.unique(found["box"])
                )
                shares = (str(Proportion.of(found[key])) for key in ("flagged", "located"))
                by_box = f"{worst:.3f}" if case.channels == "box" else "-"
                rows.append([case.name, STRATEGIES[name], *shares, by_box, f"{found['wrong'].mean():.3f}"])
    header = ["fault", "strategy", "flagged", "located", "located, worst box", "good channels named a window"]
    return Table("Many faulty channels", header, rows)


def ahead_table(results: StudyResults) -> Table:
    rows = []
    for name in _tried(results, "calibrated ahead", "gap ahead"):
        for label, stale in (("fit", False), ("stale", True)):
            each = (results.windows(name, case) for case in AHEAD)
            shares = [Proportion.of(found["flagged"][found["stale"] == stale]) for found in each]
            rows.append([STRATEGIES[name], label, shares[0].total, *map(str, shares)])
    header = [
        "strategy",
        "members said to be",
        "good windows",
        "FPR",
        *(f"recall at {case.name}" for case in AHEAD[1:]),
    ]
    return Table("Each run scanned before it is learned", header, rows)


def length_table(results: StudyResults) -> Table:
    rows = [
        [length, STRATEGIES[name], *(str(results.flagged(name, case)) for case in cases)]
        for length, cases in BY_LENGTH.items()
        for name in BY_LENGTH_STRATEGIES
        if results.flagged(name, cases[0]).total
    ]
    return Table(
        f"Window length, on one run in {LENGTH_SCAN_EVERY}",
        ["T", "strategy", "FPR", "persistent, 0.9", "one lumisection, 0.8"],
        rows,
    )


def findings(results: StudyResults) -> list[str]:
    def rates(name: str) -> str:
        dead, weak = (decimals(results.flagged(name, SINGLE[factor]).value) for factor in (0.0, 0.8))
        return (
            f"finds {dead} of dead channels and {weak} at factor 0.8, with FPR {results.flagged(name, CLEAN)}"
        )

    single = np.concatenate([results.windows("calibrated", case) for case in SINGLE.values()])
    first = Proportion.of(single["first_right"][single["flagged"]])
    found = [
        f"With the paper's rule, a static pair {rates('static')}. "
        f"An ensemble with refreshed statistics {rates('both')}.",
        f"The default rule {rates('calibrated')}. It names the right channel first in {first} of detections.",
        _against(results, "the default rule's recall less the gap rule's", "calibrated", "gap"),
        _against(results, "the networks add to the default rule's recall", "calibrated", "control"),
        "Where the networks explain nothing in held-out runs, the default rule does without them.",
        _against(results, "the networks add to the gap rule's recall", "both", "gap control"),
    ]
    if _tried(results, "limit"):
        found.append(
            _against(results, "the default rule's recall less the counting limit", "calibrated", "limit")
        )
    return found


def _against(results: StudyResults, what: str, strategy: str, other: str) -> str:
    steps = [results.advantage(strategy, other, case) for case in SUBTLE]
    listed = ", ".join("{:+z.3f} [{:+z.3f}, {:+z.3f}]".format(*step) for step in steps)
    level = all(low <= 0 <= high for _, low, high in steps)
    caveat = " None of these differs measurably from 0." if level else ""
    return f"At factors 0.8, 0.9 and 1.1, {what}: {listed}.{caveat}"


def _tried(results: StudyResults, *strategies: str) -> list[str]:
    return [name for name in strategies if results.flagged(name, CLEAN).total]
