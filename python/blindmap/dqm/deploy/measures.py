"""Verdicts counted up, as the rows of summary.json."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from blindmap.design import STAGES
from blindmap.dqm.deploy.judging import FALSE_ALARMS, GapDecisions
from blindmap.dqm.deploy.monitor import MonitorCheck
from blindmap.dqm.deploy.sample import CLEAN, FACTORS, MapSample
from blindmap.dqm.deploy.stages import Stages
from blindmap.firmware.folded import Engine
from blindmap.metrics import binomial_interval, drift, events_needed, retention

BOTH, CONTROL, LIMIT = "both", "control", "counting_limit"

Outcomes = Mapping[str, Mapping[str, GapDecisions]]
"""By selector (a stage, CONTROL or LIMIT), then by scaling or BOTH."""
Row = dict[str, Any]

_FAULTS = [(row, factor) for row, factor in enumerate(FACTORS) if row != CLEAN]


def detection_rows(selector: str, scaling: str, outcome: GapDecisions, sample: MapSample) -> list[Row]:
    """Precision is for as many faulty windows as clean ones, as in the paper."""
    windows = outcome.flag.shape[1]
    alarms = outcome.flag.sum(axis=1).tolist()
    located = (outcome.flag & (outcome.channel == sample.faulty[:windows])).sum(axis=1).tolist()
    false = alarms[CLEAN]
    return [
        {
            "selector": selector,
            "scaling": scaling,
            "factor": factor,
            "windows": windows,
            "precision": alarms[row] / (alarms[row] + false) if alarms[row] + false else None,
            "recall": alarms[row] / windows,
            "recall_ci": list(binomial_interval(alarms[row], windows)),
            "located": located[row] / windows,
            "fpr": false / windows,
            "fpr_ci": list(binomial_interval(false, windows)),
        }
        for row, factor in _FAULTS
    ]


def drift_rows(outcomes: Outcomes) -> list[Row]:
    """From float to the emulator, with the pair's score cut at FALSE_ALARMS. Empty if windows are too few."""
    scores = {
        name: by[BOTH].score for name, by in outcomes.items() if name in ("float", "emulator", CONTROL, LIMIT)
    }
    pair = scores["float"], scores["emulator"]
    if pair[0].shape[1] < events_needed(FALSE_ALARMS, 1):
        return []
    rows = []
    for row, factor in _FAULTS:
        moved = drift([each[CLEAN] for each in pair], [each[row] for each in pair], FALSE_ALARMS)
        kept = {
            name: float(retention(s[CLEAN], s[row], FALSE_ALARMS).detection) for name, s in scores.items()
        }
        facts: Row = {"factor": factor, "alpha": FALSE_ALARMS, "detection": kept}
        for name in ("drift", "fixed_drift", "fixed_alpha"):
            estimate = getattr(moved, name)
            facts |= {name: float(estimate), f"{name}_ci": list(estimate.ci)}
        rows.append(facts | {"lost": moved.lost, "gained": moved.gained})
    return rows


def stage_facts(
    runs: Sequence[Stages], monitors: Sequence[MonitorCheck], outcomes: Outcomes, window: int
) -> dict[str, Row]:
    """An event is one patch through one network. Windows and lumisections went whole through both."""
    stages: dict[str, Row] = {}
    for stage in STAGES:
        windows = outcomes[stage][BOTH].flag.shape[1]
        events = sum(run.events[stage] for run in runs)
        stages[stage] = facts = {"events": events, "windows": windows, "lumisections": windows * window}
        if checks := [check for run in runs for check in run.checks if check.stage == stage]:
            facts |= next((check for check in checks if check.first), checks[0]).to_json()
            facts["events"] = events
            facts["compared_events"] = sum(check.events for check in checks)
            facts["mismatches"] = sum(check.mismatches for check in checks)
    rtl, bench = stages["rtl"], monitors[0].result
    patches = bench.codes.shape[0] * bench.codes.shape[1]
    for key in ("events", "compared_events"):
        rtl[key] += patches * len(monitors)
    rtl["mismatches"] += sum(monitor.mismatches for monitor in monitors)
    rtl |= {
        "style": "folded",
        "multipliers": Engine().multipliers,
        "cocotb_events": patches,
        "cocotb_lumisections": len(bench.codes),
        "cocotb_tests": list(bench.tests),
    }
    rtl |= {"latency_cycles": bench.latency_cycles, "interval_cycles": bench.interval_cycles}
    return stages


def monitor_rows(monitors: Sequence[MonitorCheck], sample: MapSample) -> list[Row]:
    label = sample.detector.label
    return [
        {
            "scaling": monitor.scaling,
            "simulator": "cocotb" if monitor.result.tests else "C++ harness",
            "dead_channel": label(monitor.dead_channel) if faulty else None,
            "flag": bool(flag),
            "gap": float(gap),
            "worst_channel": label(channel) if gap else None,
            "equals_reference": monitor.verdicts_agree,
        }
        for monitor in monitors
        for faulty, (gap, flag, channel) in enumerate(zip(*monitor.outcome, strict=True))
    ]


def score_columns(outcomes: Outcomes, sample: MapSample) -> dict[str, np.ndarray]:
    """A row for each window at each factor. Only scores are numbers, as `blindmap retention` expects."""
    classes = ["clean" if row == CLEAN else f"factor {factor:g}" for row, factor in enumerate(FACTORS)]
    channels = [sample.detector.label(channel) for channel in sample.faulty]
    columns = {
        "class": np.repeat(classes, len(sample)),
        "channel": np.concatenate(
            [[""] * len(sample) if row == CLEAN else channels for row in range(len(FACTORS))]
        ),
    }
    for selector, by_scaling in outcomes.items():
        score = by_scaling[BOTH].score
        column = np.ma.masked_all((len(FACTORS), len(sample)))
        column[:, : score.shape[1]] = score
        columns[selector] = column.ravel()
    return columns
