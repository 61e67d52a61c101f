"""No output of the monitor replaces one of its inputs, its store, or a user's file in an output folder."""

import json
from pathlib import Path

import pytest

from blindmap.dqm.runs import save_run
from blindmap.dqm.study import trials
from blindmap.files import Outputs
from monitor.sensors import dqm, good_run, refusal, save_maps

SCAN = "scan run.npz --store store --no-page --out scan"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{SCAN} --good-list run.npz", "replace the input run.npz"),
        (f"{SCAN} --exposure beam.csv --good-list beam.csv", "replace the input beam.csv"),
        (f"{SCAN} --good-list store/store.json", "belongs to the store"),
        (f"{SCAN} --good-list store/known-faults.json", "belongs to the store"),
        (f"{SCAN} --good-list scan/run.npz.json", "replace the result"),
        ("scan run.npz --store store --out notes", "blindmap did not make it"),
        ("overview scan --good-list scan/run.npz.json", "replace the input"),
        ("overview scan --out a.html --good-list a.html", "both name"),
        ("export --store store --out MEMBER", "belongs to the store"),
        ("export --store store --out deployment", "another command's results"),
        ("refresh KEPT --store store", "belongs to the store"),
    ],
)
def test_a_file_that_would_be_lost_is_refused(store, capsys, command, cause):
    save_run(good_run(2, 10), Path("run.npz"))
    assert dqm(*SCAN.split()) == 0
    Path("beam.csv").write_text("ls,beam\n1,1\n")
    Path("notes").mkdir()
    Path("notes/run.npz.json").write_text(json.dumps({"file": "run.npz", "note": "mine"}))
    with Outputs(Path("deployment"), ["summary.json"], "deploy").replacing():
        Path("deployment/summary.json").write_text("{}")
    own = {"MEMBER": next(store.glob("members/*")), "KEPT": next(store.glob("runs/*"))}
    before = contents()
    assert cause in refusal(capsys, *(own.get(word, word) for word in command.split()))
    assert contents() == before


def test_a_stopped_study_spares_a_page_that_the_user_then_adds(learned, trainings, monkeypatch, capsys):
    def stop(*_):
        Path("out/cache/outcomes").mkdir(exist_ok=True)
        raise KeyboardInterrupt

    monkeypatch.setattr(trials, "try_run", stop)
    files = [save_maps(good_run(seed, 60), Path(f"{seed}.npy")) for seed in (1, 2)]
    study = ("study", *files, "--mask", learned.with_name("mask.npy"), "--out", "out")
    assert dqm(*study) == 130
    Path("out/report.html").write_text("mine")
    assert "blindmap did not make it" in refusal(capsys, *study)
