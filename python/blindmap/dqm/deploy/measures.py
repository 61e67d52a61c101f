"""Verdicts counted up, as the rows of summary.json."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from blindmap.comparison.result import Comparison
from blindmap.dqm.deploy.monitor import MonitorCheck
from blindmap.dqm.deploy.sample import CLEAN, FACTORS, MapSample
from blindmap.dqm.deploy.settings import DepthVitSettings
from blindmap.dqm.evaluation import LIMIT_RATE, Proportion, precision
from blindmap.metrics import drift, events_needed, retention
from blindmap.stages.rtl import bench_facts
from blindmap.stages.stage import STAGES

BOTH, CONTROL, LIMIT = "both", "control", "counting_limit"

Outcomes = Mapping[str, Mapping[str, np.ndarray]]
"""(factors, windows) OUTCOMEs, by selector (a stage, CONTROL or LIMIT), then by scaling or BOTH."""
Row = dict[str, Any]

_FULL = ("float", "emulator", CONTROL, LIMIT)
"""The selectors that judge every window."""
_FAULTS = [(row, factor) for row, factor in enumerate(FACTORS) if row != CLEAN]


def detection_rows(outcomes: Outcomes) -> list[Row]:
    rows = []
    for selector, by_scaling in outcomes.items():
        for (scaling, outcome), (row, factor) in product(by_scaling.items(), _FAULTS):
            recall, alarms = (Proportion.of(outcome["flagged"][at]) for at in (row, CLEAN))
            rows.append(
                {"selector": selector, "scaling": scaling, "factor": factor, "windows": recall.total}
                | {"precision": precision(recall, alarms), **recall.to_json("recall")}
                | {"located": Proportion.of(outcome["first_right"][row]).value, **alarms.to_json("fpr")}
            )
    return rows


def drift_rows(outcomes: Outcomes) -> list[Row]:
    """From float to the emulator, with the pair's score cut at LIMIT_RATE. Empty if windows are too few."""
    scores = {name: outcomes[name][BOTH]["score"] for name in _FULL if name in outcomes}
    pair = scores["float"], scores["emulator"]
    if pair[0].shape[1] < events_needed(LIMIT_RATE, 1):
        return []
    rows = []
    for row, factor in _FAULTS:
        moved = drift([each[CLEAN] for each in pair], [each[row] for each in pair], LIMIT_RATE)
        kept = {name: float(retention(s[CLEAN], s[row], LIMIT_RATE).detection) for name, s in scores.items()}
        facts: Row = {"factor": factor, "alpha": LIMIT_RATE, "detection": kept}
        for name in ("drift", "fixed_drift", "fixed_alpha"):
            estimate = getattr(moved, name)
            facts |= {name: float(estimate), f"{name}_ci": list(estimate.ci)}
        rows.append(facts | {"lost": moved.lost, "gained": moved.gained})
    return rows


def stage_facts(
    comparisons: Sequence[Comparison],
    monitors: Sequence[MonitorCheck],
    outcomes: Outcomes,
    recipe: DepthVitSettings,
) -> dict[str, Row]:
    """An event is one patch through one network. Windows and lumisections went whole through both."""
    stages: dict[str, Row] = {}
    for stage in filter(outcomes.__contains__, STAGES):
        windows = outcomes[stage][BOTH].shape[1]
        results = [each.stages[stage] for each in comparisons]
        stages[stage] = facts = next((each.to_json() for each in results if each.mismatches), {})
        facts |= {"events": sum(each.events for each in results), "windows": windows}
        facts["lumisections"] = windows * recipe.window
        if stage in comparisons[0].compared:
            facts["compared_events"] = sum(each.compared_events or each.events for each in results)
            facts["mismatches"] = sum(each.mismatches or 0 for each in results)
    if not monitors:
        return stages
    bench = monitors[0].result
    stages["rtl"] |= {
        "style": "folded",
        "multipliers": recipe.engine.multipliers,
        "cocotb_lumisections": len(bench.codes),
        **bench_facts(bench, bench.codes.shape[0] * bench.codes.shape[1]),
    }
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
            "equals_reference": not monitor.failure,
        }
        for monitor in monitors
        for faulty, (gap, flag, channel) in enumerate(zip(*monitor.outcome, strict=True))
    ]


def score_columns(outcomes: Outcomes, sample: MapSample) -> dict[str, np.ndarray]:
    """A row for each window at each factor. Only scores are numbers, as `blindmap retention` expects."""
    classes = ["clean" if row == CLEAN else f"factor {factor:g}" for row, factor in enumerate(FACTORS)]
    channels = [sample.detector.label(int(channel)) for channel in sample.faulty]
    columns = {
        "class": np.repeat(classes, len(sample)),
        "channel": np.concatenate(
            [[""] * len(sample) if row == CLEAN else channels for row in range(len(FACTORS))]
        ),
    }
    for selector, by_scaling in outcomes.items():
        score = by_scaling[BOTH]["score"]
        column = np.ma.masked_all((len(FACTORS), len(sample)))
        column[:, : score.shape[1]] = score
        columns[selector] = column.ravel()
    return columns
