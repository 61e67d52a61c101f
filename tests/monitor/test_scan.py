import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from blindmap.dqm.exposure import BEAM
from blindmap.dqm.monitor import scanning, windowing
from blindmap.dqm.monitor.follow import follow
from blindmap.dqm.monitor.options import ScanOptions
from blindmap.dqm.monitor.scanner import Scanner
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.runs import save_run
from monitor.sensors import DETECTOR, dqm, dqm_json, good_run, refusal, save_maps, with_fault

CHANNEL = DETECTOR.find(7, 3, 1)
WHERE = {"row": 7, "column": 3, "depth": 1, "box": "BOX2"}


@pytest.fixture
def scan(learned, capsys):
    def scanned(run, *options):
        save_run(run, Path("run.npz"))
        return dqm_json(capsys, "scan", "run.npz", "--store", learned, "--no-page", *options)

    return scanned


def spans(document):
    return [(window["first_ls"], window["last_ls"]) for window in document["windows"]]


@pytest.mark.parametrize("rule", ["calibrated", "gap"])
@pytest.mark.parametrize(("factor", "kind"), [(0, "dead"), (0.6, "degraded"), (2, "hot")])
def test_a_fault_is_named_with_its_time_and_kind(scan, rule, factor, kind):
    document = scan(with_fault(good_run(2, 23), CHANNEL, factor, slice(10, None)), "--rule", rule)
    assert spans(document) == [(1, 5), (6, 10), (11, 15), (16, 20), (21, 23)]
    assert [window["anomalous"] for window in document["windows"]] == [False, False, True, True, True]
    (fault,) = document["faults"]
    assert fault.items() >= (WHERE | {"kind": kind, "spans": [[11, 23]]}).items()
    assert document["windows"][2]["channels"][0].items() >= WHERE.items()
    assert not document["stale"]


def test_the_gap_rule_takes_its_many_fault_form(scan):
    pair = [CHANNEL, DETECTOR.find(7, 20, 0)]
    document = scan(with_fault(good_run(2, 20), pair, 0), "--rule", "gap")
    assert [window["faulty_channels"] for window in document["windows"]] == [2] * 4


def test_a_very_hot_channel_hides_no_other_fault_and_makes_none(scan):
    document = scan(with_fault(with_fault(good_run(2, 50), CHANNEL, 10_000), CHANNEL + 2, 0.8))
    assert [(fault["kind"], fault["windows"]) for fault in document["faults"]] == [
        ("hot", 10),
        ("degraded", 10),
    ]
    assert not document["stale_windows"]


def test_a_box_is_one_fault(scan, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_LISTED", 7)
    document = scan(with_fault(good_run(2, 20), DETECTOR.box("BOX9"), 0.8, slice(5, 15)))
    (fault,) = document["faults"]
    assert (fault["box"], fault["kind"], fault["spans"]) == ("BOX9", "degraded", [[6, 15]])
    assert fault["factor"] == pytest.approx(0.8, abs=0.01)
    assert (document["windows"][1]["faulty_channels"], len(document["windows"][1]["channels"])) == (46, 7)


def test_gaps_and_empty_lumisections(scan, monkeypatch):
    run = with_fault(good_run(2, 30), slice(None), 0, slice(2, 4))
    run.counts[2, CHANNEL] = 5000
    run.exposure[2:4, BEAM] = 0
    rows = np.random.default_rng(0).permutation([*range(9), 10, *range(20, 30), 25])
    document = scan(run.take(rows))
    assert spans(document) == [(1, 7), (8, 11), (21, 25), (26, 30)]
    assert document["lumisections"] == {
        "judged": 18,
        "no_beam": [[3, 4]],
        "silent": [],
        "missing": [[10, 10], [12, 20]],
        "incomplete": [],
        "repeated": [[26, 26]],
    }
    assert not document["anomalous_windows"]
    monkeypatch.setattr(windowing, "_BLOCK_VALUES", 3 * DETECTOR.size)
    assert spans(scan(run.take(rows))) == spans(document)


def test_a_run_with_no_beam_is_not_called_good(learned, capsys):
    np.savez("dark.npz", counts=np.zeros((8, *DETECTOR.shape)), beam=np.zeros(8))
    assert dqm("scan", "dark.npz", "--store", learned) == 0
    said = capsys.readouterr().out
    assert "UNKNOWN" in said and "Nothing was judged" in said


@pytest.mark.parametrize("rule", ["calibrated", "gap"])
def test_a_revived_channel_is_news_and_no_fault(scan, rule):
    document = scan(
        with_fault(good_run(2, 20, dead=()), DETECTOR.find(5, 5, 0), 0, slice(10)), "--rule", rule
    )
    assert document["revived"] == [{"row": 5, "column": 5, "depth": 0, "box": "BOX3", "spans": [[11, 20]]}]
    assert not document["anomalous_windows"]


@pytest.mark.parametrize("rule", ["calibrated", "gap"])
def test_stale_members_are_reported_and_refresh_cures_them(store, capsys, rule):
    later = save_maps(good_run(3, 100, drift=0.1), Path("later.npy"))
    command = ("scan", later, "--store", store, "--no-page", "--rule", rule)
    assert dqm(*command) == 0
    assert "UNKNOWN (20 of 20 windows are like no good run)" in capsys.readouterr().out
    assert dqm("refresh", later, "--store", store, "--force") == 0
    assert not dqm_json(capsys, *command)["stale"]


def test_options(scan, learned, capsys):
    run = good_run(2, 12)
    default, strict = (scan(run, "-T", 4, "--false-alarm-rate", rate) for rate in (0.005, 1e-6))
    assert spans(default) == [(1, 4), (5, 8), (9, 12)]
    assert strict["windows"][0]["threshold"] > default["windows"][0]["threshold"] + 1
    command = ("scan", "run.npz", "--store", learned)
    assert "false-alarm rate" in refusal(capsys, *command, "--false-alarm-rate", 5)
    assert "gap threshold" in refusal(capsys, *command, "--rule", "gap", "--gap", 30)
    assert "1 to 500" in refusal(capsys, *command, "-T", 501)
    following = ("scan", ".", "--store", learned, "--follow", "--idle", 0)
    assert "1 to 500" in refusal(capsys, *following, "-T", 501)
    assert "false-alarm rate" in refusal(capsys, *following, "--false-alarm-rate", 5)
    assert "takes a folder" in refusal(capsys, *command, "--follow")


def test_the_page_keeps_names_as_text_and_needs_no_tensorflow(learned):
    name = "<b>$x^$.npz"
    save_run(replace(with_fault(good_run(2, 20), CHANNEL, 0), simulated=True), Path(name))
    code = (
        "import sys; from blindmap.cli import run; sys.exit(run(sys.argv[1:]) or 'tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, "dqm", "scan", name, "--store", learned], check=True)
    page = Path("build/scan", f"{name}.html").read_text()
    assert "&lt;b&gt;$x^$.npz" in page
    assert "<b>" not in page
    assert page.count("<img") == 3
    assert "<td>alarm</td><td>row 7, column 3, depth 1</td><td>BOX2</td><td>dead</td>" in page
    assert "This run is simulated." in page


def test_follow_resumes_and_outlives_a_bad_file(learned, capsys):
    (inbox := Path("inbox")).mkdir()

    def catch_up():
        options = ("--follow", "--idle", 0, "--poll", 0.01, "--no-page", "--out", "results")
        files = dqm_json(capsys, "scan", inbox, "--store", learned, *options)["files"]
        return {file["file"]: file["anomalous_windows"] for file in files}

    whole = save_maps(with_fault(good_run(2, 10), CHANNEL, 0), inbox / "a.npy").read_bytes()
    for name in ("b.npy", ".c.npy", "notes.txt"):
        (inbox / name).write_bytes(whole[:999])
    assert catch_up() == {"a.npy": 2, "b.npy": None}
    assert "Cannot read" in json.loads(Path("results/b.npy.json").read_text())["error"]
    (inbox / "b.npy").write_bytes(whole)
    assert catch_up() == {"b.npy": 2}
    assert catch_up() == {}
    os.utime(inbox / "a.npy", (1, 1))
    assert catch_up() == {"a.npy": 2}


def test_follow_takes_up_new_files_and_new_statistics(store, capsys):
    (inbox := Path("inbox")).mkdir()
    save_maps(good_run(2, 5), inbox / "a.npy")
    results = follow(Scanner(MonitorStore(store), ScanOptions()), inbox, Path("results"), False, 0.01, 0)
    assert next(results)["statistics_from"] == "run1.npy"
    assert "Another blindmap" in refusal(
        capsys, "scan", inbox, "--store", store, "--follow", "--out", "results"
    )
    assert dqm("refresh", save_maps(good_run(3, 60), inbox / "b.npy"), "--store", store) == 0
    assert [(result["file"], result["statistics_from"]) for result in results] == [("b.npy", "b.npy")]


def test_no_old_page_stays_beside_a_newer_result(learned, capsys):
    scan = ("scan", save_maps(good_run(2, 5), Path("a.npy")), "--store", learned, "--out", "results")
    page, result = Path("results/a.npy.html"), Path("results/a.npy.json")
    assert dqm(*scan) == 0 and page.exists()
    Path("results/.a.npy.blindmap").unlink()  # As 0.1.0 left them.
    assert dqm(*scan, "--no-page") == 0 and not page.exists()
    result.write_text("edited")
    assert "--force" in refusal(capsys, *scan, "--no-page")
    assert dqm(*scan, "--no-page", "--force") == 0
    whole = result.read_text()
    Path("a.npy").write_text("cut")
    assert "Cannot read" in refusal(capsys, *scan) and result.read_text() == whole
