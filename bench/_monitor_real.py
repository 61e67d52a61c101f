"""The monitor on real detectors, with and without networks, beside a beta-binomial test and a PCA.

python bench/_monitor_real.py FOLDER

docs/monitor-study.md says which public files FOLDER must hold.
"""

import logging
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import blindmap
from blindmap.cli.output import print_blocks
from blindmap.dqm.hcal import subdetector
from blindmap.dqm.member import Member
from blindmap.dqm.monitor import learning
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.calibration import SMALLEST_CHANGES, Calibration
from blindmap.dqm.monitor.corrections import Corrections, departures
from blindmap.dqm.monitor.fitting import fit_reference
from blindmap.dqm.monitor.options import LearnOptions, MemberChoice
from blindmap.dqm.monitor.ranking import InjectedFaults, Ranking, Scorer, controls
from blindmap.dqm.monitor.status import MonitorStatus
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.monitor.threshold import RATES
from blindmap.dqm.monitor.validation import CrossValidation
from blindmap.dqm.readers import Layout, Reading, open_run
from blindmap.dqm.runs import Run
from blindmap.dqm.scaling import SCALINGS, Scaling
from blindmap.dqm.zscores import windows
from blindmap.files import content_key

GOOD, BAD = (297050, 297178, 297675), (297047, 297048, 297049, 297171, 297281)
MODES: tuple[MemberChoice, ...] = ("none", "pairs")
COPIES = 8
_trained: dict[str, Member] = {}


def train_once(run: Run, scaling: Scaling) -> Member:
    if (key := content_key(run.counts, scaling)) not in _trained:
        _trained[key] = learning.train(run, scaling)
    return _trained[key]


def read(path: Path, layout: Layout | None = None, run: int | None = None) -> learning.GivenRun:
    with open_run(path, layout, Reading(run)) as recording:
        return learning.GivenRun.of(recording)


def learned(given: Sequence[learning.GivenRun], folder: Path) -> dict[str, MonitorStore]:
    stores = {mode: MonitorStore(folder / mode) for mode in MODES}
    for mode in MODES:
        learning.learn(given, stores[mode], train_once, LearnOptions(members=mode))
    print_blocks(*MonitorStatus.of(stores["pairs"]).findings()[3:])
    return {str(mode): store for mode, store in stores.items()}


def tally(scans: Sequence[dict[str, Any]]) -> str:
    every = [window for scan in scans for window in scan["windows"]]
    counts = [sum(bool(window[key]) for window in every) for key in ("anomalous", "changed", "channels")]
    return "{} of {} anomalous ({} changed, {} with channels named), {} alarms; {}".format(
        counts[0],
        len(every),
        *counts[1:],
        sum(scan["alarm_windows"] for scan in scans),
        ", ".join(scan["verdict"] for scan in scans),
    )


def compare(good: Sequence[Run], test: Run, stores: dict[str, MonitorStore], bad: Sequence[Run] = ()) -> None:
    """The networks are tried even where `learn` would do without them."""
    members = stores["pairs"].members(stores["pairs"].current().pairs)
    checked = CrossValidation(good, members, [at for at in range(len(good)) for _ in SCALINGS])
    rules = {
        "none": CrossValidation(good).rule,
        "members": replace(checked.rule, members=members, corrections=checked.corrections),
    }
    methods: dict[str, Scorer] = {name: rule.channel_scores for name, rule in rules.items()}
    methods |= controls(good, checked.reference.live)
    cut = windows(test.counts), windows(test.exposure)
    ranking = Ranking.of(
        [InjectedFaults.into(*cut, rules["none"], methods, COPIES, np.random.default_rng(0))]
    )
    print_blocks(ranking.table(), ranking.sentence())
    for row in ranking.methods if bad else ():
        if row.method not in rules:
            scores = [
                methods[row.method](windows(run.counts), windows(run.exposure)).max(axis=1) for run in bad
            ]
            passed = np.concatenate(scores) > row.threshold
            print(f"{row.method} flags {passed.sum()} of the bad runs' {len(passed)} whole windows.")


def pixel(path: Path, scratch: Path) -> None:
    given, bad = {number: read(path, run=number) for number in GOOD}, []
    for number in BAD:
        with open_run(path, reading=Reading(number)) as recording:
            bad.append(recording.take(slice(None)))
    for left_out in GOOD:
        print(f"\n== Pixel, leaving out {left_out}")
        others = [given[number] for number in GOOD if number != left_out]
        stores = learned(others, scratch / str(left_out))
        for mode, store in stores.items():
            scans = [blindmap.scan_run(path, store.folder, run=number).summary for number in (left_out, *BAD)]
            print(f"members {mode}: {tally(scans[:1])}. Bad runs: {tally(scans[1:])}")
        compare([each.run for each in others], given[left_out].run, stores, bad)
    store = MonitorStore(scratch / "all")
    learning.learn([*given.values()], store, train_once, LearnOptions(members="none"))
    scans = [blindmap.scan_run(path, store.folder, run=number).summary for number in BAD]
    print_blocks(
        "\n== Pixel, learning all three", *MonitorStatus.of(store).findings()[3:], f"Bad runs: {tally(scans)}"
    )


def photomultipliers(path: Path, scratch: Path) -> None:
    print("\n== KM3NeT, learning the first half")
    first, second = np.array_split(np.load(path)["counts"], 2)
    np.save(scratch / "first.npy", first)
    np.save(scratch / "second.npy", second)
    good, test = (read(scratch / f"{half}.npy", Layout(all_cells=True)) for half in ("first", "second"))
    stores = learned([good], scratch / "km3net")
    detector, length = good.run.detector, len(windows(second))
    for mode, store in stores.items():
        print(f"members {mode}: {tally([blindmap.scan_run(scratch / 'second.npy', store.folder).summary])}")
        named = 0
        for start in range(0, detector.size, length):
            channels, counts = range(start, min(start + length, detector.size)), test.run.counts.copy()
            windows(counts)[np.arange(len(channels)), :, channels] = 0
            np.save(scratch / "dead.npy", detector.to_maps(counts))
            found = blindmap.scan_run(scratch / "dead.npy", store.folder).summary["windows"]
            for channel, window in zip(channels, found, strict=False):
                named += any(each.items() >= detector.cell(channel).items() for each in window["channels"])
        print(f"  names {named} of {detector.size} photomultipliers, each set to zero for one window")
    compare([good.run], test.run, stores)


def calorimeter(path: Path) -> None:
    """Ten lumisections are too few for `learn`. Four make the reference, one weighs the networks, and the
    five after the step in events are judged singly, against the threshold for normal noise."""
    print("\n== HE in 2017, across a step in the number of events")
    with open_run(path, Layout(subdetector("HE17"))) as recording:
        good, weighing, test = (recording.take(rows) for rows in (slice(4), slice(4, 5), slice(5, None)))
    reference, members = fit_reference([good]), [train_once(good, scaling) for scaling in SCALINGS]
    usual, held_out = (reference.fit(run.counts[:, None], run.exposure[:, None]) for run in (good, weighing))
    corrections = Corrections.centred_on(departures(members, reference, good.counts[:, None], usual)).weighed(
        departures(members, reference, weighing.counts[:, None], held_out), reference, held_out
    )
    widths = np.ones(reference.live.sum()), np.ones(len(reference.boxes))
    normal = Calibration(
        np.array([1]), np.ones((1, len(RATES), 3, 2)), *widths, np.array([SMALLEST_CHANGES]), np.array(0)
    )
    rule, cut = CalibratedRule(reference, normal), (test.counts[:, None], test.exposure[:, None])
    print("Events:", *np.r_[good.exposure[:, 0], weighing.exposure[:, 0], test.exposure[:, 0]].astype(int))
    print(f"Channels named, of {reference.live.sum()}:", *(len(each.channels) for each in rule.judge(*cut)))
    helped = replace(rule, members=members, corrections=corrections)
    methods: dict[str, Scorer] = {"none": rule.channel_scores, "members": helped.channel_scores}
    methods |= controls([good], reference.live, length=1)
    ranking = Ranking.of([InjectedFaults.into(*cut, rule, methods, 10 * COPIES, np.random.default_rng(0))])
    print_blocks(ranking.table(), ranking.sentence())


def main(folder: Path) -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        pixel(folder / "cms_pixel_2017B.csv", Path(scratch))
        photomultipliers(folder / "km3net_pmt_counts.npz", Path(scratch))
    calorimeter(folder / "HCAL_digi+rechit_occ.hdf5")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
