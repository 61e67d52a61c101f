"""The monitor on real detectors, with and without networks, beside a beta-binomial test and a PCA.

python bench/_monitor_real.py FOLDER

FOLDER has the public files that docs/results.md names: cms_pixel_2017B.csv, HCAL_digi+rechit_occ.hdf5, and
km3net_pmt_counts.npz, whose `counts` are of 18 x 31 photomultipliers in 990 slices, decoded from their rates.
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
from _monitor_pixel import GOOD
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
from blindmap.dqm.runs import Run, save_run
from blindmap.dqm.scaling import SCALINGS, Scaling
from blindmap.dqm.zscores import windows
from blindmap.files import content_key

MODES: tuple[MemberChoice, ...] = ("none", "pairs")
COPIES, BLOCK = 8, 25
_trained: dict[str, Member] = {}


def train_once(run: Run, scaling: Scaling) -> Member:
    if (key := content_key(run.counts, scaling)) not in _trained:
        _trained[key] = learning.train(run, scaling)
    return _trained[key]


def read(path: Path, layout: Layout | None = None) -> learning.GivenRun:
    with open_run(path, layout) as recording:
        return learning.GivenRun.of(recording)


def learned(given: Sequence[learning.GivenRun], folder: Path) -> dict[str, MonitorStore]:
    stores = {mode: MonitorStore(folder / mode) for mode in MODES}
    for mode in MODES:
        learning.learn(given, stores[mode], train_once, LearnOptions(members=mode))
    print_blocks(*MonitorStatus.of(stores["pairs"]).findings()[3:])
    return {str(mode): store for mode, store in stores.items()}


def tally(scan: dict[str, Any]) -> str:
    return f"{scan['verdict']}, {scan['anomalous_windows']} of {len(scan['windows'])} windows anomalous"


def compare(good: Sequence[Run], test: Run, stores: dict[str, MonitorStore]) -> None:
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


def pixel(path: Path, scratch: Path) -> None:
    """No two of the good runs are alike, so each is dealt into two, which are."""
    for number in GOOD:
        print(f"\n== Pixel {number}, learning every other block of {BLOCK} lumisections")
        with open_run(path, reading=Reading(number)) as recording:
            run = recording.take(slice(None))
        for half, name in enumerate(("first", "second")):
            save_run(run.take(np.arange(len(run)) // BLOCK % 2 == half), scratch / f"{name}.npz")
        good, test = (read(scratch / f"{name}.npz") for name in ("first", "second"))
        stores = learned([good], scratch / str(number))
        for mode, store in stores.items():
            print(f"members {mode}: {tally(blindmap.scan_run(scratch / 'second.npz', store.folder).summary)}")
        compare([good.run], test.run, stores)


def photomultipliers(path: Path, scratch: Path) -> None:
    print("\n== KM3NeT, learning the first half")
    first, second = np.array_split(np.load(path)["counts"], 2)
    np.save(scratch / "first.npy", first)
    np.save(scratch / "second.npy", second)
    good, test = (read(scratch / f"{half}.npy", Layout(all_cells=True)) for half in ("first", "second"))
    stores = learned([good], scratch / "km3net")
    detector, length = good.run.detector, len(windows(second))
    for mode, store in stores.items():
        print(f"members {mode}: {tally(blindmap.scan_run(scratch / 'second.npy', store.folder).summary)}")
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
