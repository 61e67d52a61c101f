"""An audit of many files, which holds only their scores, against one that holds every event."""

import json
import logging
import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import blindmap
from blindmap import CheckFailed, InputError, cli
from blindmap.audit import events as audit_events
from blindmap.audit import file_task
from blindmap.data.level1 import random_level1, write_level1
from blindmap.tasks import Store
from blindmap.written.project import WrittenProject
from support.projects import integer_project

WEIGHTS = np.array([[1], [3], [0], [-4]])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return integer_project(tmp_path_factory.mktemp("many") / "project", WEIGHTS)


@pytest.fixture(autouse=True)
def events(tmp_path, monkeypatch):
    """Two classes, each whole in one file and cut into three in a folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("blindmap.audit.blind_map_views._input_plot", lambda name, sweeps: "")
    monkeypatch.setattr("blindmap.audit.report.write_page", lambda page, path: None)
    monkeypatch.setattr("blindmap.audit.versions._sections", lambda study, several: ())
    monkeypatch.setattr("blindmap.audit.answers.retention_sections", lambda analysis: ())
    rng = np.random.default_rng(0)
    classes = {"bkg": rng.integers(-50, 50, (600, 4)), "sig": rng.integers(-140, 140, (300, 4))}
    for name, x in classes.items():
        np.save(name, x.astype(float))
        Path(name).mkdir()
        for number, part in enumerate(np.split(x, [70, 200])):
            np.save(f"{name}/{number}", np.asarray(part, (">f4", "i2", "f8")[number], "CFC"[number]))
    return np.concatenate(list(classes.values()))


def audit(folders, out, data, **options):
    """The summary, but for the files' names, and the scores."""
    summary = blindmap.audit_folders(folders, out, data=data, **{"stage": "emulator"} | options).summary
    del summary["data"]["origin"]
    return json.loads(json.dumps(summary)), pq.read_table(f"{out}/scores.parquet")


def test_globs_give_what_whole_files_give(project, monkeypatch):
    monkeypatch.setattr(file_task, "BLOCK_VALUES", 4 * 64)
    asked = {"threshold": 200, "alpha": 0.1, "by": "x1", "reference": "bkg"}
    whole = audit(project, "whole", ["bkg.npy", "sig.npy"], **asked)
    assert audit(project, "parts", ["bkg/*.npy", "sig/*"], **asked) == whole
    assert whole[0]["retention"]["rows"] and whole[0]["data"]["classes"] == {"bkg": 600, "sig": 300}


def test_a_killed_worker_changes_nothing_and_a_second_run_scores_only_new_files(project, monkeypatch, caplog):
    data, asked = ["bkg/*.npy", "sig/*.npy"], {"threshold": 200, "hls_events": 50}
    here, killed, score = (
        audit(project, "here", data, **asked),
        Path("killed").absolute(),
        file_task.score_file,
    )

    def die_once(*arguments):
        if arguments[1].name == "1.npy" and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return score(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(audit_events, "score_file", die_once)
        assert audit(project, "spread", data, workers=1, **asked) == here and killed.exists()
    np.save("sig/2.npy", np.zeros((7, 4)))
    with caplog.at_level(logging.INFO, "blindmap"):
        assert audit(project, "spread", data, **asked)[0]["data"]["classes"]["sig"] == 207
    assert "Reused from an earlier run: 5 of 6 files" in caplog.text


def test_the_slow_stages_run_their_share_and_say_so(project, events, capsys, monkeypatch):
    monkeypatch.setattr(file_task, "BLOCK_VALUES", 4 * 64)
    command = ["audit", str(project), "--data", "bkg/*", "sig/*", "--hls-events", "40", "--rtl-events", "10"]
    expected = (events.clip(-128, 127) @ WEIGHTS).ravel()
    assert cli.run([*command, "--threshold", str(expected.max())]) == 0
    said, table = capsys.readouterr().out, pq.read_table("build/audit/scores.parquet")
    assert "the emulator bit for bit on 40 of the 900" in said and "RTL bit for bit on 10 of the 900" in said
    (design,) = json.loads(Path("build/audit/summary.json").read_text())["designs"]
    assert design["stages"]["emulator"] == {"events": 900, "compared_events": 40, "mismatches": 0}
    assert [row["kept"] for row in design["thresholds"]] == [0, 1]
    for stage, count in {"hls": 40, "emulator": 900, "rtl": 10}.items():
        ran = ~np.isnan(scores := table[stage].to_numpy())
        assert ran.sum() == design["stages"][stage]["events"] == count
        assert np.array_equal(scores[ran], expected[ran])
    assert cli.run(["retention", "build/audit/scores.parquet", "--reference", "bkg", "--alpha", "0.1"]) == 0


def test_a_mismatch_names_its_file_and_row(project, monkeypatch):
    predict, odd = WrittenProject.predict, np.load("sig/2.npy")[-1]

    def faulty(self, rows, threads=1):
        return predict(self, rows, threads) + (rows == odd).all(axis=1, keepdims=True)

    monkeypatch.setattr(WrittenProject, "predict", faulty)
    found = blindmap.audit_folders(project, "out", data=["bkg/*", "sig/*"], stage="emulator", hls_events=40)
    assert "on 1 of 40 events. First at event 899 (event 99 of sig/2.npy)" in found.failure


def test_kept_scores_that_are_wrong_are_not_believed(project):
    audit(project, "out", "sig/0*")
    (file,) = Path("out/scored").iterdir()
    store = Store(file.parent)
    store.path = lambda key: file
    store["any"] = store["any"] | {"scores 0 half": store["any"]["scores 0 half"] + 1}
    with pytest.raises(CheckFailed, match="stored for the files"):
        audit(project, "out", "sig/0*")


def test_recorded_bits_and_versions_over_level1_files(tmp_path):
    weights = np.zeros((2, 57, 1))
    weights[:, 0], weights[1, 27] = 1, 1
    folders = [integer_project(tmp_path / v / "prj", w) for v, w in zip("ab", weights, strict=True)]
    events = random_level1(200)
    bits = {"bit_7": events.columns["met_pt"] // 2 >= 20, "bit_9": np.arange(200) == 150}
    Path("l1").mkdir()
    for name, span in {"l1": slice(None), "l1/0": slice(80), "l1/1": slice(80, None)}.items():
        raw, fired = ({key: each[span] for key, each in part.items()} for part in (events.raw, bits))
        part = replace(events, raw=raw, bx=events.bx[span], bits=fired, numbered=True)
        write_level1({"l1": part}, Path(f"{name}.parquet"), class_column=False)
    asked = {"threshold": [20, 30], "recorded": [7, "none"]}
    whole = audit(folders, "whole", "l1.parquet", **asked)
    assert audit(folders, "parts", "l1/*.parquet", **asked) == whole
    assert whole[0]["changes"]["comparisons"] and whole[0]["designs"][0]["recorded"]["exact_readings"]


def test_what_cannot_be_honoured_is_refused(project):
    np.save("sig/1.npy", np.full((9, 4), np.nan))
    for options, cause in [
        ({"data": "none/*"}, "No file matches"),
        ({"data": "sig/*"}, r"1 of 3 files .*sig/1.npy: Row 0 holds NaN"),
        ({"data": "bkg/*", "workers": 2, "scheduler": "any"}, "not both"),
        ({"workers": 2}, "Give --data"),
        ({"stage": "emulator", "rtl_events": 5}, "no rtl stage"),
        ({"data": "bkg/*", "hls_events": 4, "rtl_events": 5}, "no more events"),
        ({"data": "bkg/*", "hls_events": 4, "stage": "hls"}, "scores every event"),
    ]:
        with pytest.raises(InputError, match=cause):
            blindmap.audit_folders(project, "out", **options)
