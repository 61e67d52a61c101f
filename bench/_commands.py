"""What the benchmarks of whole commands share: running one, and a network with events for it."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).parents[1]
INPUTS = 57
BLOCK = 250_000
# A child's peak memory starts from its parent's, so a process that holds nothing stands between.
_LAUNCHER = """
import json, os, sys, time
start = time.perf_counter()
child = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ)
_, status, used = os.wait4(child, 0)
print(json.dumps([status, time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss]))
"""
_SAVE_NETWORK = """
import runpy, sys, keras
keras.utils.set_random_seed(0)
runpy.run_path(sys.argv[1])["network"](int(sys.argv[2])).save(sys.argv[3])
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def python(*words: object) -> Usage:
    """Run Python with these arguments. If that fails, so does the benchmark."""
    arguments = list(map(str, words))
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *arguments],
        capture_output=True,
        text=True,
        check=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    status, seconds, cpu_seconds, peak = json.loads(done.stdout.splitlines()[-1])
    if status:
        sys.exit(f"python {' '.join(arguments)} failed:\n{done.stderr}")
    return Usage(seconds, cpu_seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def command(*words: object) -> Usage:
    return python("-m", "blindmap", *words)


def save_network(path: Path, inputs: int = INPUTS) -> Path:
    """vae_q8's network, untrained. In another process, so that no framework stays in this one."""
    python("-c", _SAVE_NETWORK, ROOT / "models/vae_q8.py", inputs, path)
    return path


def random_blocks(events: int, inputs: int = INPUTS) -> Iterator[np.ndarray]:
    """The same random float32 events for each call."""
    rng = np.random.default_rng(0)
    for first in range(0, events, BLOCK):
        yield rng.random((min(BLOCK, events - first), inputs), np.float32) * 4 - 2


def save_events(path: Path, events: int, inputs: int = INPUTS, as_lists: bool = False) -> Path:
    """Random events in the format of the suffix. Parquet has a column for each input, or one of lists."""
    blocks = random_blocks(events, inputs)
    if path.suffix == ".parquet":
        columns = (
            {"x": pa.list_(pa.float32(), inputs)}
            if as_lists
            else {f"x{n}": pa.float32() for n in range(inputs)}
        )
        with pq.ParquetWriter(path, schema := pa.schema(columns), use_dictionary=False) as writer:
            for x in blocks:
                arrays = [pa.FixedSizeListArray.from_arrays(x.ravel(), inputs)] if as_lists else list(x.T)
                writer.write_table(pa.table(arrays, schema=schema))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("x", (events, inputs), np.float32)
            for number, x in enumerate(blocks):
                dataset[number * BLOCK : number * BLOCK + len(x)] = x
    else:
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (events, inputs)}
            np.lib.format.write_array_header_1_0(file, header)
            for x in blocks:
                file.write(x.data)
    return path
