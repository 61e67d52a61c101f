"""An audit of 20 million events in the layout of the open Level-1 data's mirror, against Arrow's reading.

The events are simulated: one million, repeated. The design has AXOL1TL's size, and random weights.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SHARDS, SHARD_EVENTS = 20, 1_000_000
SEEDS = [f"L1_Seed{n}" for n in range(178)]
INPUT_HZ = 2340 * 11_245.6


def write_inputs(folder: Path) -> list[Path]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.open_data import simulate, write_mirror
    from support.projects import activation, dense, port, write_project

    (one,) = write_mirror(simulate(SHARD_EVENTS, SEEDS, seed_share=2e-5), folder / "one/ZB_run1")
    shards = [folder / f"ZB_run1/test-{n:05d}-of-{SHARDS:05d}.parquet" for n in range(SHARDS)]
    (folder / "ZB_run1/seeds").mkdir(parents=True)
    for shard in shards:
        shutil.copy(one, shard)
        shutil.copy(one.parent / "seeds" / one.name, shard.parent / "seeds" / shard.name)
    rows = (f"{n},{name},{1 if n % 10 else 100}\n" for n, name in enumerate(SEEDS))
    (folder / "prescales.csv").write_text("Index,Name,Physics\n" + "".join(rows))
    rng, layers = np.random.default_rng(0), [port(57)]
    for n, shape in enumerate([(57, 29), (29, 10), (10, 1)]):
        layers += [dense(f"dense{n}", rng.integers(-3, 5, shape) / 16), activation(f"relu{n}")]
    types = {"weight": "ap_fixed<4,0>", "bias": "ap_fixed<4,0>", "accum": "ap_fixed<24,16>"}
    options = {f"dense{n}": {"Precision": types} for n in range(3)}
    write_project(folder / "project", layers, options, {"Precision": "ap_fixed<16,13>"})
    return shards


def audit(folder: Path, *options: str) -> tuple[dict, float, float, float]:
    """The summary, seconds on the clock and of CPU, and peak gigabytes."""
    menu = ["--prescales", "prescales.csv", "--bunches", "2340", "--stage", "emulator"]
    words, start = (
        [sys.executable, "-m", "blindmap", "audit", "project", *menu, *options, "--json"],
        time.monotonic(),
    )
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=folder) as child:
        assert child.stdout
        summary = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return summary, time.monotonic() - start, usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    if len(sys.argv) > 1:
        write_inputs(Path(sys.argv[1]))
        return
    pa.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Elsewhere, since a child's peak memory starts at its parent's.
        subprocess.run([sys.executable, __file__, name], check=True, capture_output=True)
        shards = sorted(folder.glob("ZB_run1/*.parquet"))
        warm = audit(
            folder, "--data", str(shards[0]), "--events", "20000", "--alpha", "0.001", "--out", "warm"
        )[0]
        code = warm["designs"][0]["working_points"][0]["threshold"]
        summary, seconds, cpu, peak = audit(folder, "--data", "ZB_run1/*.parquet", "--threshold", str(code))
        start = time.monotonic()
        for file in folder.glob("ZB_run1/**/*.parquet"):
            for _ in pq.ParquetFile(file).iter_batches(use_threads=False):
                pass
        reading = time.monotonic() - start
        fires = (
            pq.read_table(folder / "build/audit/scores.parquet", columns=["emulator"])[0].to_numpy()
            >= code * summary["designs"][0]["score_step"]
        )
        menu = pq.read_table(
            shards[0].parent / "seeds" / shards[0].name, columns=[x for n, x in enumerate(SEEDS) if n % 10]
        )
        pure = fires & ~np.tile(np.any([each.to_numpy() for each in menu.columns], axis=0), SHARDS)
    (point,) = summary["designs"][0]["working_points"]
    print(f"{len(fires):,} events, {len(SEEDS)} seeds. Arrow reads them on one thread in {reading:.1f} s.")
    print(
        f"  audit: {seconds:.1f} s, ratio {seconds / reading:.2f}; {cpu:.1f} s of CPU, ratio "
        f"{cpu / reading:.2f}; {peak:.2f} GB"
    )
    if not 0 < pure.sum() < fires.sum() or not np.isclose(
        point["pure_rate_hz"], pure.mean() * INPUT_HZ, rtol=1e-12
    ):
        sys.exit("The pure rate differs from a direct count.")


if __name__ == "__main__":
    main()
