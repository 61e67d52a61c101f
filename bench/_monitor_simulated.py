"""The default rule on simulated HE runs that it has not learned: false alarms, weak faults and large ones.

python bench/_monitor_simulated.py [SEED]
"""

import logging
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import blindmap
from blindmap.dqm.evaluation import LIMIT_RATE, Proportion
from blindmap.dqm.exposure import EVENTS, unknown
from blindmap.dqm.faults import Fault, inject, inject_windows, live_channels, random_channels
from blindmap.dqm.monitor.threshold import normal_threshold
from blindmap.dqm.runs import Run, save_run
from blindmap.dqm.simulate import RUNS_2018, simulate_run
from blindmap.dqm.zscores import counting_z_scores, windows

LUMISECTIONS, RUNS, SHORT = 1000, 12, 100
WEAK = (0.9, 0.95)
BLOCKS = {9: (0, 0.1, 0.3, 0.5, 0.7, 0.9), 12: (0.7,), 18: (0.5,)}
"""HEM01 up to this box, at these factors."""


def scanned(run: Run, folder: Path) -> list[dict[str, Any]]:
    save_run(run, folder / "next.npz")
    return list(blindmap.scan_run(folder / "next.npz", folder / "store").summary["windows"])


def weak_faults(
    run: Run, live: np.ndarray, factor: float, folder: Path, rng: np.random.Generator
) -> list[np.ndarray]:
    """Another channel in each window. Whether the monitor names it, and whether the counting limit does."""
    assert run.expected is not None
    channels = random_channels(live, len(windows(run.counts)), 1, rng)[:, 0]
    counts = np.rint(inject_windows(windows(run.counts), channels, factor))
    found = scanned(replace(run, counts=counts.reshape(run.counts.shape)), folder)
    named = [
        any(each.items() >= run.detector.cell(channel).items() for each in window["channels"])
        for channel, window in zip(channels, found, strict=True)
    ]
    z = counting_z_scores(counts, windows(run.expected), windows(run.exposure[:, EVENTS]))
    return [np.array(named), z[np.arange(len(z)), channels] > normal_threshold(LIMIT_RATE, int(live.sum()))]


def large_faults(run: Run, live: np.ndarray, folder: Path) -> dict[str, list[bool]]:
    right = {}
    for last, factors in BLOCKS.items():
        boxes = {name for n in range(1, last + 1) if live[run.detector.box(name := f"HEM{n:02}")].any()}
        channels = np.concatenate([*map(run.detector.box, boxes)])
        for factor in factors:
            found = scanned(inject(run, [Fault(channels, factor)]), folder)
            right[f"HEM01-{last:02} at {factor:g}, and no other box"] = [
                window["anomalous"] and {box["box"] for box in window["boxes"]} == boxes for window in found
            ]
    dark = replace(run, counts=0 * run.counts)
    for name, own, severity in (
        ("with", dark, "alarm"),
        ("without", replace(dark, exposure=unknown(0)), "warning"),
    ):
        right[f"An outage {name} exposure: {severity}"] = [
            w["severity"] == severity for w in scanned(own, folder)
        ]
    return right


def main(seed: int) -> None:
    logging.disable(logging.WARNING)
    rng, rows, large = np.random.default_rng(seed), [], dict[str, list[bool]]()
    print("run  runs learned  false alarms  without exposure  then recall and the counting limit, by factor")
    with tempfile.TemporaryDirectory() as scratch:
        folder, run = Path(scratch), simulate_run(0, LUMISECTIONS, seed)
        for index in range(1, RUNS):
            save_run(run, folder / "good.npz")
            learned = blindmap.learn_run(
                folder / "good.npz", folder / "store", members="none", force=True
            ).summary
            live, run = live_channels(run.counts), simulate_run(index, LUMISECTIONS, seed)
            bare = replace(run, exposure=unknown(0))
            clean = [
                np.array([window["anomalous"] for window in scanned(own, folder)]) for own in (run, bare)
            ]
            row = [*clean, *(own for factor in WEAK for own in weak_faults(run, live, factor, folder, rng))]
            print(f"{index + 1:3}  {len(learned['reference_runs']):12}", *(f"{x.mean():14.3f}" for x in row))
            if index != RUNS_2018:
                rows.append(row)
                for name, flags in large_faults(run.take(slice(SHORT)), live, folder).items():
                    large.setdefault(name, []).extend(flags)
    print(f"Without run {RUNS_2018 + 1}, which follows the shutdown:")
    names = (
        "False alarms",
        "The same without exposure",
        *(f"{what} at {factor}" for factor in WEAK for what in ("Recall", "The counting limit")),
    )
    for name, each in (
        *zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True),
        *large.items(),
    ):
        share = Proportion.of(np.array(each))
        print(f"  {name}: {share}, {share.count} of {share.total}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2027)
