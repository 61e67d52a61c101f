"""How well `strangeness` ranks the windows of bad CMS pixel runs above good ones, beside three controls.

python bench/_monitor_pixel.py FILE.csv
"""

import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import blindmap
from blindmap.cli.output import print_blocks
from blindmap.dqm.monitor.controls import BetaBinomial, PrincipalComponents
from blindmap.dqm.readers import Reading, open_run
from blindmap.dqm.runs import Run
from blindmap.dqm.zscores import windows
from blindmap.report import Table

GOOD, BAD = (297050, 297178, 297675), (297047, 297048, 297049, 297171, 297281)
SYSTEMATIC = 0.02
METHODS = ("strangeness", "chi-square", "beta-binomial", "PCA")
Plan = Sequence[tuple[tuple[int, ...], tuple[int, ...]]]
"""The runs that a store has learned, and those that it then scans."""
# The three runs before the first good one are scanned against that.
IN_TIME: Plan = [(GOOD[:1], (*BAD[:4], GOOD[1])), (GOOD[:2], (BAD[4], GOOD[2]))]
PLANS: dict[str, Plan] = {"in time order": IN_TIME} | {
    f"without {out}": [(tuple(run for run in GOOD if run != out), (out, *BAD))] for out in GOOD
}


def chi_square(seen: np.ndarray, reference: np.ndarray) -> np.ndarray:
    expected = seen.sum(axis=1, keepdims=True) * reference / reference.sum()
    return ((seen - expected) ** 2 / (expected + (SYSTEMATIC * expected) ** 2)).mean(axis=1)


def control_scores(run: Run, scan: dict, learned: dict[int, Run]) -> list[np.ndarray]:
    """Of the scan's own windows. The chi-square is against the last good run before it, or else the first."""
    live = np.all([each.counts.any(axis=0) for each in learned.values()], axis=0)
    spans = [
        (run.lumisections >= w["first_ls"]) & (run.lumisections <= w["last_ls"]) for w in scan["windows"]
    ]
    seen = np.array([run.counts[rows].sum(axis=0, dtype=float)[live] for rows in spans])
    good = [windows(each.counts).sum(axis=1, dtype=float)[:, live] for each in learned.values()]
    last = good[max(sum(number < run.number for number in learned) - 1, 0)].sum(axis=0)
    return [
        chi_square(seen, last),
        *(kind(good)(seen).max(axis=1) for kind in (BetaBinomial, PrincipalComponents)),
    ]


def main(path: Path, scratch: Path) -> None:
    runs, ranked, verdicts = {}, [], []
    for number in (*GOOD, *BAD):
        with open_run(path, reading=Reading(number)) as recording:
            runs[number] = recording.take(slice(None))
    for name, plan in PLANS.items():
        scores, is_bad, said = list[np.ndarray](), [], {}
        for learned, scanned in plan:
            if not (store := scratch / str(learned)).exists():
                blindmap.learn_run(path, store, runs=learned, members="none")
            for number in scanned:
                scan = blindmap.scan_run(path, store, run=number).summary
                ours = [window["strangeness"] for window in scan["windows"]]
                scores.append(
                    np.array([ours, *control_scores(runs[number], scan, {n: runs[n] for n in learned})])
                )
                is_bad += [number in BAD] * len(ours)
                said[number] = f"{scan['verdict']} {scan['anomalous_windows']}/{len(ours)}"
        ranked.append([name, *(f"{roc_auc_score(is_bad, each):.3f}" for each in np.hstack(scores))])
        verdicts.append([name, *(said.get(number, "") for number in runs)])
    print_blocks(
        Table("AUC, bad runs' windows against good runs'", ["", *METHODS], ranked),
        Table("Verdicts, and anomalous windows", ["", *map(str, runs)], verdicts),
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
