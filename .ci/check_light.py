"""Make the light install in a fresh environment, and run in it each command that it promises."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from check_wheel import ROOT, run

MAX_BYTES = 600_000_000


def main() -> None:
    # The bytecode that the commands leave counts towards the size.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.path.append(str(ROOT / "tests"))
    from synthesis.samples import yosys_stat

    with tempfile.TemporaryDirectory(prefix="blindmap-") as scratch:
        work = Path(scratch)
        run("make", "light", f"LIGHT={work / 'env'}", f"PYTHON={sys.executable}", cwd=ROOT)
        (work / "yosys.rpt").write_text(yosys_stat())
        np.savez(work / "objects.npz", particles=np.zeros((5, 19, 4)))
        rows = (f"{'top' if n % 2 else 'qcd'},{n + n % 2 * 500}" for n in range(4000))
        (work / "scores.csv").write_text("\n".join(["class,score", *rows]))
        blindmap = work / "env/bin/blindmap"
        for command in (
            "example example",
            "audit example/v1 --data example/simulated_qcd.npy example/simulated_top.npy",
            "retention scores.csv --reference qcd --alpha 0.01 --report report.html",
            "events objects.npz --out events.parquet",
            "predict example/v1 example/simulated_top.npy --out outputs.npy",
            "reports yosys.rpt",
            "dqm simulate --lumisections 100 --out run.npz",
            "dqm learn run.npz --store store --members none",
            "dqm scan run.npz --store store",
        ):
            run(blindmap, *command.split(), cwd=work)
        refused = subprocess.run([blindmap, "deploy", "vae_q8"], cwd=work, capture_output=True, text=True)
        if refused.returncode != 2 or "make setup" not in refused.stderr:
            sys.exit(f"`deploy` does not say what to install:\n{refused.stderr}")
        size = sum(file.lstat().st_size for file in (work / "env").rglob("*") if not file.is_dir())
        sys.stdout.write(f"After use, the light install takes {size / 1e6:.0f} MB.\n")
        if size > MAX_BYTES:
            sys.exit(f"That is above {MAX_BYTES / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
