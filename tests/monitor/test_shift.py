"""What a shifter meets: severities, verdicts, large faults, known faults, alarm commands and the pages."""

import json
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import blindmap
from blindmap.dqm.exposure import BEAM
from blindmap.dqm.runs import save_run
from monitor.sensors import BOX_NUMBERS, DETECTOR, dqm, dqm_json, good_run, refusal, save_maps, with_fault

CHANNEL, OTHER = DETECTOR.find(7, 3, 1), DETECTOR.find(7, 20, 0)
STORE = ("--store", "store")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    np.save(folder / "mask.npy", BOX_NUMBERS)
    runs = [save_maps(good_run(seed, drift=0.003), folder / f"{seed}.npy") for seed in (11, 12)]
    blindmap.learn_run(runs, folder / "store", mask=folder / "mask.npy", members="none")
    return folder / "store"


@pytest.fixture(autouse=True)
def _store(plain, _in_scratch):
    shutil.copytree(plain, "store")


def result(run):
    save_run(run, Path("run.npz"))
    return blindmap.scan_run("run.npz", "store")


def severities(document):
    return [window["severity"] for window in document["windows"]]


def test_severity_goes_by_size_and_the_good_list_by_lumisection(capsys):
    run = with_fault(with_fault(good_run(2, 26), CHANNEL, 0.85, slice(5, 10)), OTHER, 0.5, slice(16, 21))
    document = result(run.take(np.delete(np.arange(26), 12))).summary
    assert severities(document) == ["ok", "warning", "ok", "alarm", "ok"]
    assert [window["anomalous"] for window in document["windows"]] == [False, True, False, True, False]
    assert document["verdict"] == "bad"
    assert dqm("scan", "run.npz", *STORE, "--no-page", "--good-list", "good.json") == 0
    assert json.loads(Path("good.json").read_text()) == {"2": [[1, 5], [11, 12], [14, 16], [22, 26]]}


@pytest.mark.parametrize(
    ("factor", "length", "verdict", "statuses"),
    [
        (1, 5, "good", [0, 0, 0]),
        (0.85, 50, "warning", [1, 0, 0]),
        (0, 5, "warning", [1, 1, 0]),
        (0, 50, "bad", [1, 1, 1]),
    ],
)
def test_fail_on(factor, length, verdict, statuses):
    assert result(with_fault(good_run(2, 150), CHANNEL, factor, slice(length))).summary["verdict"] == verdict
    scan = ("scan", "run.npz", *STORE, "--no-page", "--fail-on")
    assert [dqm(*scan, level) for level in ("warning", "alarm", "bad")] == statuses


@pytest.mark.parametrize(("boxes", "factor"), [(3, 0.1), (3, 0.9), (4, 0.7), (6, 0.5), (9, 0), (3, 1.5)])
def test_a_large_part_of_the_detector_is_blamed_and_the_rest_is_not(boxes, factor):
    names = {f"BOX{number}" for number in range(1, boxes + 1)}
    document = result(with_fault(good_run(2, 30), np.isin(DETECTOR.boxes, [*names]), factor)).summary
    assert all({box["box"] for box in window["boxes"]} == names for window in document["windows"])
    assert {fault["box"] for fault in document["faults"]} == names


@pytest.mark.parametrize(("beam", "severity"), [(np.nan, "warning"), (1, "alarm")])
def test_an_outage(beam, severity):
    run = with_fault(good_run(2, 20), slice(None), 0, slice(8, 15))
    run.exposure[:, BEAM] = beam
    found = result(run)
    assert severities(found.summary) == ["ok", severity, severity, "ok"]
    assert (found.summary["lumisections"]["silent"], found.summary["faults"]) == ([[9, 15]], [])
    assert found.summary["verdict"] != "good" and "the whole detector is silent" in found.page().findings[1]


@pytest.mark.parametrize("command", ["acknowledge", "mask"])
def test_a_known_fault_hides_no_new_one_and_ends(command, capsys):
    known = with_fault(good_run(5, 20), DETECTOR.box("BOX2"), 0.5)
    assert dqm(command, "box2", *STORE, "--reason", "low voltage", "--until-run", 5) == 0
    document = result(known).summary
    assert (document["verdict"], document["good_lumisections"]) == ("good", {"5": [[1, 20]]})
    assert document["known_faults"][0]["spans"] == [[1, 20]] * (command == "acknowledge")
    faults = result(with_fault(known, [CHANNEL, OTHER], 0, slice(15, None))).summary["faults"]
    assert {fault["column"] for fault in faults} == ({3, 20} if command == "acknowledge" else {20})
    for number in (6, 0):
        later = result(replace(known, number=number)).summary
        assert (later["verdict"], later["ended_known_faults"][0]["reason"]) == ("bad", "low voltage")
    assert dqm("unmask", "BOX2", *STORE) == 0
    assert result(known).summary["verdict"] == "bad"


def test_a_known_fault_needs_a_place_a_reason_and_an_end(capsys):
    mask = ("mask", "7,3,1", *STORE, "--reason")
    assert "an end" in refusal(capsys, *mask, "why")
    assert "--reason" in refusal(capsys, *mask, " ", "--until", "2999-01-01")
    assert "has passed" in refusal(capsys, *mask, "why", "--until", "2001-01-01")
    assert "Write the end" in refusal(capsys, *mask, "why", "--until", "soon")
    assert "no channel at row -1" in refusal(
        capsys, "mask", "-1,3,1", *STORE, "--reason", "x", "--until-run", 1
    )
    assert "no known fault" in refusal(capsys, "unmask", "7,3,1", *STORE)
    assert dqm(*mask, "<why>", "--until", "2999-01-01") == 0
    run = with_fault(good_run(2, 10), CHANNEL, 0)
    assert result(run).summary["verdict"] == "good"
    assert dqm_json(capsys, "status", *STORE)["known_faults"][0]["reason"] == "<why>"
    listed = Path("store/known-faults.json")
    listed.write_text(listed.read_text().replace("2999", "2001"))
    assert result(run).summary["verdict"] == "bad"


def test_the_command_hears_of_each_alarm_once_and_as_data(capsys):
    (inbox := Path("inbox")).mkdir()
    listener = shlex.join([sys.executable, "-c", "open('heard', 'a').write(input() + '\\n')"])

    def arrives(name, channels, command=listener):
        save_maps(with_fault(good_run(2, 10), channels, 0), inbox / name)
        options = ("--follow", "--idle", 0, "--poll", 0.01, "--no-page", "--on-alarm", command)
        Path("heard").write_text("")
        status = dqm("scan", inbox, *STORE, *options)
        heard = map(json.loads, Path("heard").read_text().splitlines())
        return status, [(each["file"], [alarm["column"] for alarm in each["alarms"]]) for each in heard]

    (inbox / "other.exposure.csv").write_text("ls,events\n1,5\n")
    assert arrives("a; $(b).npy", [CHANNEL]) == (0, [("a; $(b).npy", [3])])
    assert arrives("b.npy", [CHANNEL]) == (0, [])
    assert arrives("c.npy", [CHANNEL, OTHER], "false") == (1, [])
    assert arrives("d.npy", [CHANNEL, OTHER]) == (0, [("d.npy", [20])])
    assert arrives("e.npy", []) == (0, [])
    assert arrives("f.npy", [CHANNEL]) == (0, [("f.npy", [3])])
    assert not list(Path("build/scan").glob("*exposure*"))
    assert "no program" in refusal(capsys, "scan", inbox, *STORE, "--follow", "--on-alarm", "./absent")
    assert "Leave out --on-alarm" in refusal(capsys, "scan", inbox / "b.npy", *STORE, "--on-alarm", "true")


def test_the_page_opens_with_the_newest_alarm_and_maps_its_window():
    run = with_fault(with_fault(good_run(2, 100), CHANNEL, 0, slice(30)), OTHER, 0.5, slice(60, 65))
    page = result(with_fault(run, 100, 0.85, slice(90, 95))).page()
    assert page.findings[0].startswith("Verdict: BAD")
    assert page.findings[1].startswith("Newest alarm: row 7, column 20, depth 0 is degraded")
    (picture,), maps = page.sections[0].blocks, page.sections[-1].blocks[0]
    assert "lumisections 61 to 65" in picture.figure.subfigs[0].get_suptitle()
    assert maps.caption.startswith("Lumisections 61 to 65")
    first, second = (axes.images[0].get_array() for axes in maps.figure.axes[:2])
    assert (first[20, 7], second[3, 7]) == pytest.approx((0.5, 1), abs=0.05)


def test_the_overview_follows_a_fault_through_runs(capsys):
    for number, factor in ((9, 0), (3, 1), (4, 0.85)):
        save_run(with_fault(good_run(number, 20), CHANNEL, factor, slice(5, None)), Path(f"<{number}>.npz"))
        assert dqm("scan", f"<{number}>.npz", *STORE, "--no-page", "--out", "scans") == 0
    document = dqm_json(capsys, "overview", "scans", "--good-list", "scans/good.json")
    assert [(run["run"], run["verdict"]) for run in document["runs"]] == [
        (3, "good"),
        (4, "warning"),
        (9, "bad"),
    ]
    assert [(fault["kind"], fault["runs"][0]["place"]) for fault in document["faults"]] == [
        ("dead", 2),
        ("degraded", 1),
    ]
    assert json.loads(Path("scans/good.json").read_text()) == {"3": [[1, 20]], "4": [[1, 5]], "9": [[1, 5]]}
    page = Path("build/overview.html").read_text()
    assert "The latest run, 9: BAD" in page and "&lt;9&gt;.npz (simulated)" in page and "<9>" not in page
    assert "no result of dqm scan" in refusal(capsys, "overview", "store")
