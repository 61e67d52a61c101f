"""Speed of the detection interval against scipy.stats.bootstrap, and memory on 100 million scores.

All scores are simulated. Times are CPU seconds on one thread.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.stats import bootstrap

from blindmap.metrics import retention

EVENTS, ALPHA, RESAMPLES = 1_000_000, 1e-3, 1000
SELECTOR_EVENTS = 200_000
LARGE, LARGE_ALPHA, CHUNK = 100_000_000, 1e-5, 1_000_000


def detection(reference: np.ndarray, partner: np.ndarray) -> float:
    """The statistic as one would write it for speed: a partition, and no sort."""
    rank = len(reference) - 1 - round(ALPHA * len(reference))
    return np.count_nonzero(partner > np.partition(reference, rank)[rank]) / len(partner)


def command(*arguments: object) -> tuple[dict, float, float]:
    """The JSON, CPU seconds and peak gigabytes of one `blindmap retention`."""
    words = [sys.executable, "-m", "blindmap", "retention", *map(str, arguments), "--reference=qcd", "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"}) as child:
        assert child.stdout
        document = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    unit = 1 if sys.platform == "darwin" else 1024
    return document, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e9


def speed() -> bool:
    rng = np.random.default_rng(0)
    samples = rng.normal(size=EVENTS), rng.normal(3, size=EVENTS)
    ours = retention(*samples, ALPHA)
    fast = min(timeit.repeat(lambda: retention(*samples, ALPHA), timer=time.process_time, repeat=9, number=1))
    start = time.process_time()
    theirs = bootstrap(samples, detection, n_resamples=RESAMPLES, batch=1, method="percentile", rng=rng)
    slow = time.process_time() - start
    low, high = theirs.confidence_interval
    print(f"Detection and its interval, {EVENTS:,} events a class, alpha = {ALPHA:g}")
    print(f"  blindmap               {fast:8.3f} s  [{ours.detection_ci[0]:.4f}, {ours.detection_ci[1]:.4f}]")
    print(f"  scipy.stats.bootstrap  {slow:8.3f} s  [{low:.4f}, {high:.4f}]")
    print(f"  ratio {slow / fast:.0f}")
    close = np.allclose(ours.detection_ci, (low, high), rtol=0, atol=0.15 * (high - low))
    return ours.detection == detection(*samples) and close


def memory(folder: Path) -> bool:
    rng, path = np.random.default_rng(1), folder / "scores.parquet"
    tail, top = round(LARGE_ALPHA * LARGE) + 1, np.empty(0)
    partner = rng.normal(4, size=CHUNK)
    schema = pa.schema({"class": pa.string(), "score": pa.float64()})
    with pq.ParquetWriter(path, schema, use_dictionary=["class"], compression="none") as writer:
        for _ in range(LARGE // CHUNK):
            scores = rng.normal(size=CHUNK)
            top = np.partition(np.append(top, scores), -tail)[-tail:]
            writer.write_table(pa.table([pa.repeat("qcd", CHUNK), scores], schema=schema))
        writer.write_table(pa.table([pa.repeat("top", CHUNK), partner], schema=schema))
    document, seconds, peak = command(path, "--alpha", LARGE_ALPHA)
    print(
        f"{LARGE:,} float64 reference scores from Parquet, alpha = {LARGE_ALPHA:g}: "
        f"{peak:.2f} GB, {seconds:.0f} s"
    )
    (row,) = document["rows"]
    return row["threshold"] == top.min() and row["detection"] == np.mean(partner > top.min())


def start_up(folder: Path) -> None:
    path, scores = folder / "small.csv", np.random.default_rng(2).normal(size=(20_000, 2))
    rows = (f"{'qcd' if row % 2 else 'top'},{a},{b}\n" for row, (a, b) in enumerate(scores))
    path.write_text("class,a,b\n" + "".join(rows))
    print(f"Two selectors on 20,000 events from CSV: {min(command(path)[1] for _ in range(3)):.2f} s in all")


def many_selectors(folder: Path) -> None:
    rng, seconds = np.random.default_rng(3), []
    is_top = np.arange(SELECTOR_EVENTS) % 2 == 0
    shared = rng.normal(size=SELECTOR_EVENTS) + 3 * is_top
    for count in (6, 60):
        columns = {f"s{n}": shared + rng.normal(size=SELECTOR_EVENTS) for n in range(count)}
        pq.write_table(
            pa.table({"class": np.where(is_top, "top", "qcd"), **columns}), folder / "many.parquet"
        )
        seconds.append(command(folder / "many.parquet")[1])
    print(
        f"{SELECTOR_EVENTS:,} events: 6 selectors take {seconds[0]:.1f} s and 60 take {seconds[1]:.1f} s, "
        f"ratio {seconds[1] / seconds[0]:.1f}"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder))
        many_selectors(Path(folder))
        if not all([memory(Path(folder)), speed()]):
            sys.exit("The results differ from the direct computation.")


if __name__ == "__main__":
    main()
