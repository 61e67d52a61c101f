"""Whole batteries, on a real scheduler."""

import json
import shutil

import numpy as np
import pyarrow.parquet
import pytest
from sklearn.metrics import roc_auc_score

from blindmap import cli
from blindmap.battery.layout import Setting
from blindmap.battery.run import prepare
from blindmap.battery.schedule import CellTasks
from blindmap.runner.runner import Runner
from blindmap.stages.stage import EmulatorStage
from blindmap.tasks import Store
from blindmap.tasks.cluster import local_cluster
from support.chores import credentials

OWN = '''
import os, signal
from pathlib import Path
import numpy as np
from blindmap.battery import Convergence, Family

class Distance(Family):
    """Kills its worker if it finds the fuse."""
    fuse: str
    def fit(self, training):
        if Path(self.fuse).exists() and training.seed == 1:
            Path(self.fuse).unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        self._centre = training.reference.mean(axis=0)
        return Convergence(training.seed == 0, {})
    def score(self, x):
        return np.linalg.norm(x - self._centre, axis=1)

class Broken(Family):
    def fit(self, training): ...
    def score(self, x):
        return np.full(len(x), np.nan)
'''
PLAN = """
name = "<b>small</b>"
seeds = [0, 1]
alphas = [0.05]
pairs = [["narrow", "wide"]]
data = [{ file = "events.npz" }]
tuning_steps = 5
[families]
ae = { steps = 40, hidden = [8] }
student = { steps = 40, hidden = [8], teacher = "distance" }
distance = { use = "own.py:Distance", fuse = "FUSE" }
broken = { use = "own.py:Broken" }
[[grid]]
representations = ["features"]
families = ["ae", "student"]
bits = [6]
[[grid]]
representations = ["features"]
families = ["distance"]
[hypotheses]
H2 = { alpha = 0.05, margin = 0.1, families = ["ae", "distance"] }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("battery"), np.random.default_rng(0)
    np.savez(folder / "events.npz", narrow=rng.normal(0, 1, (1000, 6)), wide=rng.normal(0, 2, (1000, 6)))
    (folder / "own.py").write_text(OWN)
    (folder / "plan.toml").write_text(PLAN.replace("FUSE", str(folder / "fuse")))
    assert battery(folder, "plan.toml", "alone", "--workers", "1") == 0
    return folder


@pytest.fixture(scope="module")
def scheduler():
    with local_cluster(2) as cluster, credentials(cluster):
        yield cluster


def battery(folder, plan, out, *options):
    return cli.run(["battery", str(folder / plan), "--out", str(folder / out), *options])


def rows(out, **wanted):
    found = pyarrow.parquet.read_table(out / "results.parquet").to_pylist()
    return [row for row in found if all(row[name] == value for name, value in wanted.items())]


def summary(out):
    return json.loads((out / "summary.json").read_text())


def test_two_workers_of_which_one_is_killed_give_what_one_gives(folder, scheduler):
    (folder / "fuse").touch()
    before = {nanny.pid for nanny in scheduler.workers.values()}
    assert battery(folder, "plan.toml", "killed", "--scheduler", scheduler.scheduler_address) == 0
    assert not (folder / "fuse").exists() and before != {nanny.pid for nanny in scheduler.workers.values()}
    assert rows(folder / "killed") == rows(folder / "alone")
    alone, killed = (summary(folder / out) | {"cpu_seconds": 0} for out in ("alone", "killed"))
    assert alone == killed


def test_a_row_holds_what_its_scores_give_by_plain_counting(folder):
    schedule = CellTasks(prepare(folder / "plan.toml")[0])
    scores = Store(folder / "alone" / "cells")[schedule.cells[Setting("narrow", "features", "ae", 6, 0), 1]]
    calibration, own, other = (
        scores[f"emulator: {name}"] for name in ("calibration", "evaluation of narrow", "evaluation of wide")
    )
    cell = {"family": "ae", "seed": 1}
    (row,) = rows(folder / "alone", reference="narrow", partner="wide", stage="emulator", **cell)
    (reverse,) = rows(folder / "alone", reference="wide", partner="narrow", stage="emulator", **cell)
    (before,) = rows(folder / "alone", reference="narrow", partner="wide", stage="float", **cell)
    assert (
        row["detection"]
        == np.mean(other > np.sort(calibration)[-21])
        == pytest.approx(1 - row["assimilation"])
    )
    assert row["auc"] == pytest.approx(roc_auc_score(np.repeat([0, 1], 200), np.r_[own, other]))
    assert row["gap"] == pytest.approx(row["assimilation"] - reverse["assimilation"])
    assert row["drift"] == pytest.approx(row["assimilation"] - before["assimilation"])
    assert row["auc"] > 0.85 and row["reverse_auc"] == reverse["auc"] < 0.15


def test_the_null_the_verdict_and_the_page(folder):
    for row in rows(folder / "alone", partner="null"):
        assert abs(row["auc"] - 0.5) < 0.08 and abs(row["detection"] - 0.05) < 0.06
    assert {(row["family"], row["seed"]) for row in rows(folder / "alone", converged=False)} == {
        ("distance", 1),
        ("student", 1),
    }
    found = summary(folder / "alone")
    assert [part["terms"] for part in found["hypotheses"]["H2"]["parts"]] == [2, 1]
    assert [each["verdict"] for each in found["hypotheses"].values()][:3] == [
        "not tested",
        "supported",
        "not tested",
    ]
    page = (folder / "alone" / "report.html").read_text()
    assert "&lt;b&gt;small" in page and "<b>small" not in page


def test_a_changed_plan_is_refused_or_amended_and_failures_are_reported(
    folder, scheduler, capsys, monkeypatch
):
    out = shutil.copytree(folder / "alone", folder / "again")
    text = (folder / "plan.toml").read_text()
    (folder / "changed.toml").write_text(text.replace('["distance"]', '["distance", "broken"]'))
    assert battery(folder, "changed.toml", "again") == 2
    assert "differs in grid" in capsys.readouterr().err and summary(out)["registered"]

    # One result is lost, as in a killed run, and another is made wrong, as by a fault in the emulator.
    store, tasks = Store(out / "cells"), CellTasks(prepare(folder / "plan.toml")[0])
    store.path(tasks.cells[Setting("wide", "features", "ae"), 0]).unlink()
    key = tasks.cells[Setting("narrow", "features", "ae", 6, 0), 0]
    task, right, faults = next(task for task in tasks.tasks if task.key == key), Runner.outputs, [2**-10]

    def faulty(runner, stage, *events):
        outputs = right(runner, stage, *events)
        outputs[0] += faults.pop() if isinstance(stage, EmulatorStage) and faults else 0
        return outputs

    with monkeypatch.context() as patched:
        patched.setattr(Runner, "outputs", faulty)
        viewer, *arguments = task.arguments
        store[key] = task.function(viewer.value, *arguments, store[task.needs[0]])
    assert (
        battery(
            folder, "changed.toml", "again", "--amend", "--json", "--scheduler", scheduler.scheduler_address
        )
        == 1
    )
    printed = capsys.readouterr()
    found = json.loads(printed.out)
    assert "Reused from an earlier run: 21 of 26" in printed.err and "stage emulator differ" in printed.err
    assert not found["registered"] and "Amended" in (out / "report.html").read_text()
    assert [each["reason"][:19] for each in found["failures"]] == ["Some scores are NaN"] * 4
    assert sum(each["mismatches"] for each in found["agreement"]) == 1
    assert rows(out, reference="wide", stage="float") == rows(
        folder / "alone", reference="wide", stage="float"
    )


def test_other_peoples_outputs_are_left_alone(folder, capsys):
    (folder / "theirs").mkdir()
    (folder / "theirs" / "report.html").write_text("mine")
    assert battery(folder, "plan.toml", "theirs") == 2
    assert "blindmap did not make it" in capsys.readouterr().err


def test_not_even_force_replaces_the_plan(folder, capsys):
    out = shutil.copytree(folder / "alone", folder / "holds the plan")
    for name, copy in (("events.npz", "events.npz"), ("own.py", "own.py"), ("plan.toml", "summary.json")):
        shutil.copy(folder / name, out / copy)
    assert battery(out, "summary.json", ".", "--force") == 2
    assert "would replace the input" in capsys.readouterr().err
    assert (out / "summary.json").read_text() == (folder / "plan.toml").read_text()
