"""How the firmware's two rules do on faulty readout boxes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blindmap.dqm.deploy.judging import WINDOWS_AT_ONCE, DistinctPatches
from blindmap.dqm.deploy.monitor import run_monitor
from blindmap.dqm.deploy.sample import MapSample
from blindmap.dqm.deploy.thresholds import box_numbers
from blindmap.dqm.deploy.window_judge import WindowJudge
from blindmap.dqm.evaluation import Proportion
from blindmap.firmware import folded
from blindmap.progress import track
from blindmap.report import Table

BOX_FACTORS = (1.0, 0.0, 0.8)
"""The first is no fault."""


def with_faulty_boxes(sample: MapSample) -> tuple[MapSample, np.ndarray] | None:
    """The same windows with a whole box as each one's fault, in turn, and those boxes' numbers."""
    if (numbers := box_numbers(sample)) is None:
        return None
    boxes = np.resize(np.unique(numbers[sample.live]), len(sample))
    return replace(sample, faulty=[np.flatnonzero(numbers == box) for box in boxes]), boxes


def box_rows(runs: Sequence[WindowJudge], sample: MapSample, boxes: np.ndarray) -> list[dict[str, Any]]:
    """By the emulator and the decision's bit-exact model. Either network may flag a window."""
    first, *others = (_verdicts(run, sample) for run in runs)
    rows = []
    for factor, *pair in zip(BOX_FACTORS, first, *others, strict=True):
        found = {
            "gap": [each.flag for each in pair],
            "thresholds": [each.alarm for each in pair],
            "box_flag": [each.faulty_boxes > 0 for each in pair],
            "box_named": [(each.faulty_boxes > 0) & (each.box == boxes) for each in pair],
        }
        row: dict[str, Any] = {"factor": factor, "windows": len(sample)}
        for key, flags in found.items():
            row |= Proportion.of(np.any(flags, axis=0)).to_json(key)
        rows.append(row)
    return rows


def check_box(run: WindowJudge, sample: MapSample) -> str | None:
    """One window with a degraded box through the written RTL. Returns a failure, if there is one."""
    _, failure = run_monitor(run, sample.part(slice(1)).with_fault(BOX_FACTORS[-1]))
    return failure and f"{failure} That is on a faulty box."


def box_table(rows: Sequence[dict[str, Any]]) -> Table:
    keys = ("gap", "thresholds", "box_flag", "box_named")
    cells = [
        ("none" if row["factor"] == 1 else f"a box at {row['factor']:g}", *(f"{row[k]:.3f}" for k in keys))
        for row in rows
    ]
    header = ("fault", "gap test", "thresholds", "a box's threshold", "that box named")
    return Table(f"Share of {rows[0]['windows']:,} windows that the firmware's rules flag", header, cells)


def _verdicts(run: WindowJudge, sample: MapSample) -> list[folded.Verdicts]:
    """One for each factor."""
    member, parts, firsts = run.build.member, [], range(0, len(sample), WINDOWS_AT_ONCE)
    for first in track(firsts, "Judging faulty boxes", len(firsts)):
        patches = DistinctPatches(member, sample.part(slice(first, first + WINDOWS_AT_ONCE)), BOX_FACTORS)
        outputs = run.build.design.predict(patches.rows(member.positions), "emulator", run.threads)
        parts.append(run.verdicts(patches, outputs))
    return [folded.Verdicts.joined(each) for each in zip(*parts, strict=True)]
