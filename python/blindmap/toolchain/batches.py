"""Feed events to a simulator program in batches, several at once, with progress."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from blindmap.errors import ToolError
from blindmap.progress import track
from blindmap.toolchain import process

T = TypeVar("T")
TIMEOUT_SECONDS = 3600
BATCH_VALUES = 1 << 21


def run_batches(
    command: Callable[[Path, Path], Sequence[str | Path]],
    rows: np.ndarray,
    result_width: int,
    doing: str,
    cwd: Path,
    threads: int = 1,
) -> np.ndarray:
    """`command(IN, OUT)` reads raw rows and writes rows of `result_width` values of the same type."""

    def run(batch: np.ndarray) -> np.ndarray:
        with tempfile.TemporaryDirectory(prefix="blindmap-") as work:
            given, written = Path(work) / "in.bin", Path(work) / "out.bin"
            batch.tofile(given)
            process.run(command(given, written), doing, cwd, timeout=TIMEOUT_SECONDS)
            results = np.fromfile(written, rows.dtype) if written.exists() else np.empty(0)
        if results.size != len(batch) * result_width:
            raise ToolError(f"{doing} gave {results.size // result_width} results for {len(batch)} events.")
        return results.reshape(len(batch), result_width)

    batches = np.array_split(rows, min(len(rows), max(threads, rows.size // BATCH_VALUES)) or 1)
    return np.concatenate(map_batches(run, batches, doing, threads))


def map_batches(
    run: Callable[[np.ndarray], T], batches: Sequence[np.ndarray], doing: str, threads: int
) -> list[T]:
    """Each batch's result, in order. A failure or Ctrl-C stops the programs that the others are running."""
    workers: list[threading.Thread] = []
    pool = ThreadPoolExecutor(threads, initializer=lambda: workers.append(threading.current_thread()))
    try:
        return list(track(pool.map(run, batches), doing, len(batches)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            # Again and again, since it may be just about to start its program.
            while worker.is_alive():
                process.stop(worker)
                worker.join(0.05)
