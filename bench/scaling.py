"""How each command's CPU time and peak memory grow with ten times the job. Exits 1 if one grows much faster.

All data are random or simulated. Name commands, as in `scaling.py audit events`, to run only those.
"""

import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from _commands import command, python, save_events, save_network

TIMES, ROUNDS = 10, 3
# Sorting and the processor's caches make ten times the work cost a little over ten times. A square costs 100.
MAX_GROWTH = 20
MAX_GROWTH_OF_STREAMS = 2
# Less than this above start-up cannot be told from noise. It stands in, so such a growth is a lower bound.
LEAST_SECONDS, LEAST_MEGABYTES = 0.1, 10
EXAMPLE_INPUTS = 24
# Few, so that enough events to time fit in a file of modest size.
PREDICT_INPUTS = 8

Words = list[object]


class Job(NamedTuple):
    name: str
    unit: str
    least: int
    """A size at which the command does nothing but start."""
    size: int
    words: Callable[[Path, int], Words]
    """Writes an input of a size into a folder, and gives the command's arguments."""
    streams: bool = False
    """Whether the manual promises memory that does not grow."""


def retention(folder: Path, events: int) -> Words:
    rng = np.random.default_rng(0)
    is_top, (pt, eta, a, b) = np.arange(events) % 2, rng.normal(size=(4, events))
    columns = {
        "class": pa.DictionaryArray.from_arrays(is_top, ["qcd", "top"]),
        # The first selector is blind at low pt, so that a search has something to find.
        "a": a + 3 * is_top * (pt > -1),
        "b": b + 2 * is_top,
    }
    pq.write_table(pa.table(columns | {"pt": pt, "eta": eta}), path := folder / "scores.parquet")
    return ["retention", path, "--reference=qcd", "--alpha=0.01", "--score=a", "--score=b"]


def search(folder: Path, events: int) -> Words:
    return [*retention(folder, events), "--search=pt", "--search=eta"]


def predict(name: str) -> Callable[[Path, int], Words]:
    def words(folder: Path, events: int) -> Words:
        if not (model := folder.parent / "vae.keras").exists():
            save_network(model, PREDICT_INPUTS)
        return [
            "predict",
            model,
            save_events(folder / name, events, PREDICT_INPUTS),
            "--out",
            folder / "y.npy",
        ]

    return words


def audit(folder: Path, events: int) -> Words:
    if not (example := folder.parent / "example").exists():
        python("-m", "blindmap", "example", example)
    data = save_events(folder / "random.npy", events, EXAMPLE_INPUTS)
    return [
        "audit",
        example / "v1",
        "--stage=emulator",
        "--threads=1",
        "--data",
        data,
        "--out",
        folder / "out",
    ]


def level1(folder: Path, crossings: int) -> Words:
    """A Global Trigger test vector of random words, with eight algorithm bits in use."""
    rng = np.random.default_rng(0)
    with (path := folder / "vector.txt").open("w") as file:
        for bx in range(crossings):
            objects = f"{rng.bytes(64).hex(' ', 8)} {rng.bytes(192).hex(' ', 4)}"
            file.write(f"{bx:04} {objects} {0:064x} {rng.bytes(1).hex():0>128} 1\n")
    return ["events", path, "--out", folder / "events.parquet"]


def scan(folder: Path, lumisections: int) -> Words:
    run, store = folder / "run.npz", folder.parent / "store"
    if not store.exists():
        command("dqm", "simulate", "--lumisections=300", "--out", run)
        command("dqm", "learn", run, "--store", store, "--members=none")
    command(
        "dqm", "simulate", f"--lumisections={lumisections}", "--repeat=1", "--fault=random10=0", "--out", run
    )
    return ["dqm", "scan", run, "--store", store, "--out", folder / "out"]


JOBS = (
    Job("retention", "events", 10_000, 1_500_000, retention),
    Job("retention --search", "events", 10_000, 500_000, search),
    Job("predict, .npy", "events", 5, 5_000_000, predict("x.npy"), streams=True),
    Job("predict, Parquet", "events", 5, 3_000_000, predict("x.parquet"), streams=True),
    Job("audit", "events", 100, 200_000, audit),
    Job("events", "crossings", 10, 20_000, level1),
    Job("dqm scan", "lumisections", 10, 400, scan),
)


def costs(job: Job, sizes: Sequence[int], rounds: int, scratch: Path) -> np.ndarray:
    """For each size, the least CPU seconds and peak megabytes. Sizes take turns, to meet the same load."""
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))) for _ in sizes]
        commands = list(map(job.words, folders, sizes))
        used = [[command(*words) for words in commands] for _ in range(rounds)]
    return np.min([[(each.cpu_seconds, each.megabytes) for each in one] for one in used], axis=0)


def grows_too_fast(job: Job, scratch: Path) -> bool:
    # The first round may fill a cache. The large job finds it full, and is long enough to be timed once.
    start, small = costs(job, (job.least, job.size), ROUNDS, scratch)
    (large,) = costs(job, (TIMES * job.size,), 1, scratch)
    small, large = small - start, large - start
    is_noise = small < (least := (LEAST_SECONDS, LEAST_MEGABYTES))
    growth = large / np.maximum(small, least)
    fails = growth[0] > MAX_GROWTH or growth[1] > (MAX_GROWTH_OF_STREAMS if job.streams else MAX_GROWTH)
    seconds, memory = (f"{'>' * int(noise)}{each:.1f}" for noise, each in zip(is_noise, growth, strict=True))
    print(
        f"{job.name:19} {f'{job.size:,} {job.unit}':>17} "
        f"{start[0]:9.2f} {small[0]:6.2f} {large[0]:6.2f} {seconds:>6} "
        f"{start[1]:9.0f} {small[1]:6.0f} {large[1]:6.0f} {memory:>6}{'  TOO FAST' * int(fails)}",
        flush=True,
    )
    return bool(fails)


def main() -> None:
    jobs = [job for job in JOBS if job.name.startswith(tuple(sys.argv[1:]) or "")]
    if not jobs:
        sys.exit(f"Name some of: {'; '.join(job.name for job in JOBS)}.")
    print(f"{'':37} {'CPU seconds above start-up':>30} {'Peak MB above start-up':>30}")
    print(f"{'Command':19} {'Size':>17}" + f" {'start-up':>9} {'1 x':>6} {f'{TIMES} x':>6} {'growth':>6}" * 2)
    with tempfile.TemporaryDirectory(prefix="blindmap-") as scratch:
        # A shared host's speed drifts, which can halve a small difference. A fault shows both times.
        failed = [job.name for job in jobs if all(grows_too_fast(job, Path(scratch)) for _ in range(2))]
    if failed:
        sys.exit(f"These grow faster than their jobs: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()
