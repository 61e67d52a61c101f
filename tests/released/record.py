"""`python tests/released/record.py OUT` records files that the imported blindmap stores.

Run it once for each release, with that release and its tests/ on the path. All the data are simulated.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from blindmap import cli
from monitor.sensors import BOX_NUMBERS, good_run, save_maps, saved, spectrum, with_fault
from support.networks import tiny_trigger


def run(command, printed=os.devnull):
    with Path(printed).open("w") as file, contextlib.redirect_stdout(file):
        assert cli.run(command.split()) == 0


out = Path(sys.argv[1]).absolute()
with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
    np.save("mask.npy", BOX_NUMBERS)
    save_maps(good_run(1, 150), "good.npy")
    save_maps(with_fault(good_run(2, 10), 7, 0, slice(5, 10)), "next.npy")
    run("dqm learn good.npy --store store --mask mask.npy --size tiny")
    run("dqm scan next.npy --store store --out scan --no-page")
    for number, tilt in enumerate((0, 0, 1), 1):
        saved(number, spectrum(number, 60, tilt), run=number)
    run("dqm learn 1.npz 2.npz --store spectra --members none --all-cells")
    run("dqm learn 3.npz --store spectra --force")

    rng = np.random.default_rng(0)
    np.savez("events.npz", background=rng.normal(size=(300, 4)), signal=2 * rng.normal(size=(90, 4)))
    np.save("x.npy", rng.normal(size=(50, 4)).astype(np.float32))
    tiny_trigger().save("tiny.keras")
    run("deploy tiny.keras --data events.npz --out deployment")
    run("predict deployment/model.keras x.npy --out y.npy")
    run("retention deployment/scores.parquet --reference background --alpha 0.05 --json", "retention.json")

    # The page and the hls4ml project are large, and the record of the options names this machine's folders.
    origin = Path("deployment/origin.json")
    origin.write_text(origin.read_text().replace(f"{Path.cwd()}/", ""))
    left_out = (
        "hls",
        "report*",
        "*.lock",
        "mask.npy",
        "good.npy",
        "?.npz",
        "events.npz",
        "tiny.keras",
        "sim",
        "*.v",
        "*.sv",
    )
    shutil.copytree(".", out, ignore=shutil.ignore_patterns(*left_out))
