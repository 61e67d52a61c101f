"""Stores of earlier formats, which tests/released/record.py made with the releases themselves."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import blindmap
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.zscores import windows
from monitor.sensors import DETECTOR, KNOWN_DEAD, dqm, dqm_json, good_run, save_maps, spectrum, with_fault

RELEASED = Path(__file__).parents[1] / "released" / "1fdee50"
SCAN = ("scan", RELEASED / "next.npy", "--store", "store", "--no-page")


@pytest.fixture
def old(tmp_path):
    return MonitorStore(shutil.copytree(RELEASED / "store", tmp_path / "store"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_opens_with_its_members_and_history_and_is_left_as_it_was(old, capsys):
    status = blindmap.monitor_status("store")
    assert [member["scaling"] for member in status.summary["members"]] == ["max", "quantile"]
    assert [(s["time"], s["run"]["name"]) for s in status.summary["history"]] == [
        ("2026-12-26T21:11:34+00:00", "good.npy")
    ]
    assert "random split" in status.findings()[-1] and status.tables()[1].rows[0][-1] == "not measured"
    for rule in ("calibrated", "gap"):
        first, second = dqm_json(capsys, *SCAN, "--rule", rule)["windows"]
        named = [(each["row"], each["column"], each["depth"], each["kind"]) for each in second["channels"]]
        assert named == [(0, 7, 0, "dead")]
        assert rule == "gap" or not first["anomalous"]
    assert contents(old.folder) == contents(RELEASED / "store")


def test_its_reference_describes_the_detector(old):
    reference, run = old.ensemble(old.current()).watched[""].baseline, good_run(2)
    assert np.flatnonzero(~reference.live).tolist() == [KNOWN_DEAD]
    # One lumisection's noise is 3%.
    assert reference.factors(windows(run.expected)).std() < 0.005
    assert np.median(reference.dispersion) == pytest.approx(1, abs=0.15)


def test_it_keeps_its_false_alarm_rate_and_its_reach(old):
    rule, run = old.ensemble(old.current()).watched[""].newest, good_run(3, 1500)
    for length in (1, 5, 20):
        assert np.mean([verdict.anomalous for verdict in rule.judge(windows(run.counts, length))]) <= 0.005
    channel, short = DETECTOR.find(7, 3, 1), good_run(4, 50)
    verdicts = rule.judge(windows(with_fault(short, channel, 0.88).counts))
    assert [verdict.channels.tolist() for verdict in verdicts] == [[channel]] * 10
    verdicts = rule.judge(windows(with_fault(short, DETECTOR.box("BOX3"), 0.9).counts))
    assert [[box.name for box in verdict.boxes] for verdict in verdicts] == [["BOX3"]] * 10


def test_an_outage_with_beam_is_an_alarm(old, capsys):
    save_maps(with_fault(good_run(2, 10), slice(None), 0, slice(5, 10)), "off.npy")
    Path("beam.csv").write_text("ls,beam\n" + "".join(f"{n},1\n" for n in range(1, 11)))
    document = dqm_json(capsys, "scan", "off.npy", *SCAN[2:], "--exposure", "beam.csv")
    assert [window["severity"] for window in document["windows"]] == ["ok", "alarm"]


def test_it_learns_on_and_rolls_back(old, capsys):
    before = dqm_json(capsys, *SCAN)
    status = dqm_json(capsys, "refresh", save_maps(good_run(5, 200), "new.npy"), "--store", "store")
    assert (len(status["members"]), len(status["history"])) == (2, 2)
    assert status["false_alarms"]["left_out"] == "blocks"
    assert json.loads(Path("store/store.json").read_text())["format"] == 3
    assert dqm_json(capsys, *SCAN)["windows"] != before["windows"]
    assert dqm("rollback", "--store", "store") == 0
    assert dqm_json(capsys, *SCAN) == before


def test_a_store_of_format_2_is_no_longer_blinded_by_its_unlike_run(capsys):
    """It learned two runs with no tilt, and then one with a tilt of 1."""
    released = RELEASED.with_name("83f1969") / "spectra"
    shutil.copytree(released, "store")

    def verdicts():
        for tilt in (0, 0.4, 1):
            np.save("next.npy", spectrum(9, 50, tilt))
            yield blindmap.scan_run("next.npy", "store").summary["verdict"]

    assert [*verdicts()] == ["good", "unknown", "good"]
    assert len(blindmap.monitor_status("store").summary["history"]) == 2
    assert contents(Path("store")) == contents(released)
    assert dqm("forget", 1, "--store", "store") == 0
    assert [*verdicts()] == ["good", "unknown", "good"]
    assert dqm("rollback", "--store", "store", "--run", 3) == 0
    assert [*verdicts()] == ["good", "unknown", "unknown"]
