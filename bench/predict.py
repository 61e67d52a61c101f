"""`predict` beside merely reading its file, and its start-up beside importing NumPy and PyArrow.

The events are random, and the files are in the page cache. Times are wall-clock, the best of some rounds.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet as pq
from blindmap.predict_file import score_file

from _commands import INPUTS, command, python, random_blocks, save_events, save_network
from blindmap.design import Design
from blindmap.sources.opening import convert

EVENTS, ROUNDS, START_ROUNDS = 4_000_000, 5, 15
# Each reader is timed with all of these, and its best counts.
READ_EVENTS = (4096, 32768)
MAX_START_UP = 5


def read_npy(path: Path, size: int) -> None:
    block = np.empty((size, INPUTS), np.float32)
    with path.open("rb", buffering=0) as file:
        while file.readinto(block.data):
            pass


def read_hdf5(path: Path, size: int) -> None:
    with h5py.File(path) as file:
        dataset = file["x"]
        for first in range(0, EVENTS, size):
            dataset[first : first + size]


def read_parquet(path: Path, size: int) -> None:
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 18) as file:
        for _ in file.iter_batches(size, use_threads=False):
            pass


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def cores_used(work: Callable[..., object], *arguments: object) -> float:
    """CPU time over time. Near 1, the threads did not overlap, as on a machine that is busy."""
    start = time.process_time()
    taken = seconds(work, *arguments)
    return (time.process_time() - start) / taken


def file_speed(design: Design, folder: Path) -> bool:
    x, out = np.concatenate(list(random_blocks(EVENTS))), folder / "y.npy"
    expected = design.predict(x)
    scoring = min(seconds(design.predict, x) for _ in range(ROUNDS))
    print(f"{EVENTS:,} events of {INPUTS} float32 inputs, in millions a second")
    print(f"  Scoring them in memory: {EVENTS / scoring / 1e6:.1f}")
    print(
        f"  {'file':28} {'reading':>8} {'predict':>8} {'of reading':>11} {'of the slower':>14} {'cores':>6}"
    )
    equal = len(np.unique(expected)) > 1
    for label, name, read in (
        (".npy", "x.npy", read_npy),
        ("HDF5", "x.h5", read_hdf5),
        ("Parquet, a column of lists", "lists.parquet", read_parquet),
        (f"Parquet, {INPUTS} columns", "x.parquet", read_parquet),
    ):
        path = save_events(folder / name, EVENTS, as_lists=name.startswith("lists"))
        rounds = [
            (
                min(seconds(read, path, size) for size in READ_EVENTS),
                seconds(score_file, design, path, out, "emulator"),
            )
            for _ in range(ROUNDS)
        ]
        cores = max(cores_used(score_file, design, path, out, "emulator") for _ in range(2))
        reading, whole = np.min(rounds, axis=0)
        print(
            f"  {label:28} {EVENTS / reading / 1e6:8.1f} {EVENTS / whole / 1e6:8.1f} {reading / whole:11.0%} "
            f"{max(reading, scoring) / whole:14.0%} {cores:6.1f}"
        )
        equal &= np.array_equal(np.load(out), expected)
        path.unlink()
    return equal


def start_up(model: Path, folder: Path) -> float:
    words = "predict", model, save_events(folder / "five.npy", 5), "--out", folder / "y.npy"
    command(*words)
    rounds = [
        (command(*words).seconds, python("-c", "import numpy, pyarrow").seconds) for _ in range(START_ROUNDS)
    ]
    ours, theirs = np.min(rounds, axis=0)
    print(
        f"A second predict of five events: {ours:.2f} s. Imports: {theirs:.2f} s. Ratio {ours / theirs:.1f}"
    )
    if sys.dont_write_bytecode:
        print("  Python may not keep bytecode here, so a checkout's source is compiled at every start.")
    return ours / theirs


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="blindmap-") as scratch:
        folder = Path(scratch)
        model = save_network(folder / "vae.keras")
        ratio = start_up(model, folder)
        if not file_speed(convert(model, emulator_only=True), folder):
            sys.exit("The outputs from a file differ from those from memory.")
    if ratio >= MAX_START_UP:
        sys.exit(f"Start-up takes {MAX_START_UP} times as long as the imports, or more.")


if __name__ == "__main__":
    main()
