"""How long the monitor takes to learn a run, and how fast and in how much memory each rule scans one."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from math import prod
from pathlib import Path
from typing import NamedTuple

SECONDS_A_LUMISECTION = 23
LONG, SHORT = 1500, 200
MEMORY_GROWTH = 1.1
HISTOGRAMS, SHAPES = 50, ((1, 100), (1, 50), (1, 200), (20, 20), (36, 42))
SUBSYSTEM_RUN, SUBSYSTEM_SECONDS, SUBSYSTEM_MEGABYTES = 1000, 30, 1000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measured(*arguments: object) -> Cost:
    """Each step is a process of its own, so that its peak memory is its own."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {arguments}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def learn_as_fourth_run(folder: Path) -> None:
    """Train one pair and let it stand in for the three before it, which costs the same to scan with."""
    from blindmap.dqm.monitor import learning
    from blindmap.dqm.monitor.options import LearnOptions
    from blindmap.dqm.monitor.store import MonitorStore
    from blindmap.dqm.readers import open_run
    from blindmap.dqm.runs import save_run
    from blindmap.dqm.scaling import SCALINGS
    from blindmap.dqm.simulate import simulate_run

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), time.process_time()

    # The stand-in runs are as short as can be, and would be warned about.
    logging.disable(logging.WARNING)
    for name, length, repeat in (("good", LONG, 0), ("long", LONG, 1), ("short", SHORT, 2)):
        save_run(simulate_run(0, length, repeat=repeat), folder / f"{name}.npz")
    store, start = MonitorStore(folder / "store"), clocks()
    with open_run(folder / "good.npz") as good:
        training = learning.good_part(good).split()[0]
        pair = {scaling: learning.train(training, scaling) for scaling in SCALINGS}
        paused = clocks()
        for repeat in (3, 4, 5):
            save_run(simulate_run(0, learning.MIN_LUMISECTIONS, repeat=repeat), folder / "earlier.npz")
            with open_run(folder / "earlier.npz") as earlier:
                learning.learn(
                    [learning.GivenRun.of(earlier)], store, lambda _, scaling: pair[scaling], LearnOptions()
                )
        resumed = clocks()
        learning.learn([learning.GivenRun.of(good)], store, lambda _, scaling: pair[scaling], LearnOptions())
    seconds, cpu = (b - a + d - c for a, b, c, d in zip(start, paused, resumed, clocks(), strict=True))
    (folder / "learned.txt").write_text(f"{seconds:.0f} s ({cpu:.0f} CPU-s)")


def write_subsystem(path: Path, run: int, lumisections: int) -> None:
    """Simulated, as DIALS gives them: spectra, and maps of two sizes."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng, numbers, tables = np.random.default_rng(run), np.arange(1, lumisections + 1), []
    for place in range(HISTOGRAMS):
        rows, columns = SHAPES[place % len(SHAPES)]
        means = np.random.default_rng(place).uniform(100, 1000, rows * columns)
        data = pa.array(rng.poisson(np.outer(np.linspace(1, 0.6, lumisections), means)).ravel())
        for size in (columns, rows):
            data = pa.ListArray.from_arrays(np.arange(0, len(data) + 1, size), data)
        names = [f"Subsystem/h{place}"] * lumisections
        tables.append(
            pa.table({"me": names, "run_number": 0 * numbers + run, "ls_number": numbers, "data": data})
        )
    pq.write_table(pa.concat_tables(tables), path, row_group_size=lumisections)


def scan_subsystem(folder: Path) -> None:
    good, later, store = folder / "good.parquet", folder / "later.parquet", ("--store", folder / "subsystem")
    measured(__file__, "subsystem", folder)
    learned = measured("-m", "blindmap", "dqm", "learn", good, *store, "--members", "none")
    cost = measured("-m", "blindmap", "dqm", "scan", later, *store, "--out", folder)
    result = json.loads((folder / f"{later.name}.json").read_text())
    bins = sum(prod(SHAPES[place % len(SHAPES)]) for place in range(HISTOGRAMS))
    print(
        f"{len(result['histograms'])} simulated histograms with {bins:,} bins. Learning {2 * SHORT} "
        f"lumisections: {learned.cpu_seconds:.0f} CPU-s, {learned.megabytes:,.0f} MB. Scanning "
        f"{SUBSYSTEM_RUN:,}: {cost.cpu_seconds:.1f} CPU-s, {cost.megabytes:,.0f} MB; {result['verdict']}, "
        f"with {result['anomalous_windows']} of {len(result['windows'])} windows flagged"
    )
    if cost.cpu_seconds > SUBSYSTEM_SECONDS or cost.megabytes > SUBSYSTEM_MEGABYTES:
        sys.exit(f"That is over {SUBSYSTEM_SECONDS} CPU-seconds or {SUBSYSTEM_MEGABYTES:,} MB.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        scan_subsystem(folder := Path(scratch))
        learned = measured(__file__, "learn", folder)
        print(
            f"Learning {LONG:,} simulated lumisections, with eight members to measure: "
            f"{(folder / 'learned.txt').read_text()}, {learned.megabytes:,.0f} MB"
        )
        print("Scanning; the whole command, with its start and its page:")
        costs, windows = {}, {}
        scans = (("gap", SHORT, 1), ("gap", SHORT, 2), ("calibrated", SHORT, 2), ("calibrated", LONG, 2))
        for rule, length, threads in scans:
            name = "long" if length == LONG else "short"
            command = ("dqm", "scan", folder / f"{name}.npz", "--store", folder / "store", "--out", folder)
            cost = costs[name] = measured("-m", "blindmap", *command, "--rule", rule, "--threads", threads)
            result = json.loads((folder / f"{name}.npz.json").read_text())
            windows[rule, threads] = result["windows"]
            speed = length * SECONDS_A_LUMISECTION / cost.seconds
            print(
                f"  {length:5,} lumisections, {rule} rule, {result['members']} members, {threads} threads: "
                f"{cost.seconds:5.1f} s ({cost.cpu_seconds:.1f} CPU-s), {speed:5,.0f} times faster than data "
                f"arrive, {cost.megabytes:,.0f} MB"
            )
    growth = costs["long"].megabytes / costs["short"].megabytes
    print(f"Memory for {LONG / SHORT:g} times the run: {growth:.2f} times")
    if windows["gap", 1] != windows["gap", 2]:
        sys.exit("One thread and two gave different verdicts.")
    if growth > MEMORY_GROWTH:
        sys.exit("Memory grows with the run.")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["learn", given]:
            learn_as_fourth_run(Path(given))
        case ["subsystem", given]:
            write_subsystem(Path(given, "good.parquet"), 1, 2 * SHORT)
            write_subsystem(Path(given, "later.parquet"), 2, SUBSYSTEM_RUN)
        case _:
            main()
