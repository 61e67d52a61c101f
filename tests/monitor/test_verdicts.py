"""What a verdict may claim, many histograms in one store, and what a shifter sees first."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import blindmap
from blindmap.dqm.faults import Fault, inject
from blindmap.dqm.monitor.memory import RunMemory
from blindmap.dqm.runs import save_run
from monitor.sensors import DETECTOR, dqm, dqm_json, good_run, refusal, saved, scanned, spectrum

STORE, BINS = ("--store", "store"), np.arange(60)


@pytest.fixture
def spectra():
    blindmap.learn_run(saved("good", spectrum(1), run=1), "store", members="none", all_cells=True)


def test_every_family_of_columns_is_watched(capsys):
    header = ",".join(["ls", *(f"barrel_{n}" for n in range(40)), *(f"endcap_{n}" for n in range(20))])
    for name, counts in (("good.csv", spectrum(1)), ("dead.csv", spectrum(2, 50) * (BINS < 40))):
        np.savetxt(
            name, np.column_stack([1 + np.arange(len(counts)), counts]), "%d", ",", header=header, comments=""
        )
    assert dqm("learn", "good.csv", *STORE, "--members", "none") == 0
    scan = dqm_json(capsys, "scan", "dead.csv", *STORE, "--no-page")
    assert (scan["verdict"], len(scan["faults"])) == ("bad", 20)


@pytest.mark.parametrize("numbers", [(3, 4), (0, 0)])
def test_two_runs_of_one_name_keep_both_scans(spectra, numbers):
    for seed, number, gains in zip((3, 4), numbers, (BINS != 30, 1), strict=True):
        for _ in range(2):
            blindmap.scan_run(
                saved("dqm", spectrum(seed, 50) * gains, run=number), "store", "out", page=False
            )
    assert sorted(json.loads(file.read_text())["verdict"] for file in Path("out").glob("[!.]*.json")) == [
        "bad",
        "good",
    ]


def test_only_what_could_be_judged_reaches_the_good_list(spectra, capsys):
    counts = np.vstack([spectrum(2, 50), spectrum(3, 10, 0.5)])
    for number, listed in ((7, {"7": [[1, 50]]}), (0, {})):
        run = saved(number, counts, run=number)
        assert dqm("scan", run, *STORE, "--out", number, "--no-page", "--good-list", "good.json") == 0
        assert json.loads(Path("good.json").read_text()) == listed
        assert dqm_json(capsys, "overview", number)["good_lumisections"] == listed


def test_the_smallest_fault_that_is_stated_is_about_the_smallest_that_is_seen(spectra):
    smallest = scanned(spectrum(2, 100))["smallest_fault"]
    for share, least, most in ((1.5 * smallest, 18, 20), (smallest / 3, 0, 3)):
        assert (
            least
            <= scanned(spectrum(2, 100) * np.where(BINS == 15, 1 - share, 1))["anomalous_windows"]
            <= most
        )
    assert scanned(spectrum(2, 100) // 1000)["verdict"] != "good"


def test_a_step_is_named_in_conditions_like_none_learned(learned):
    channel = DETECTOR.find(7, 3, 1)
    save_run(
        inject(good_run(2, 150, drift=0.2), [Fault(np.array([channel]), 0.5, (51, 100))]), Path("run.npz")
    )
    windows = blindmap.scan_run("run.npz", learned).summary["windows"]
    named = [
        [(each["row"], each["column"], each["depth"]) for each in window["channels"]] for window in windows
    ]
    assert all(window["stale"] for window in windows)
    assert named == [[]] * 10 + [[(7, 3, 1)]] * 10 + [[]] * 10


def test_a_smooth_bump_is_a_change_of_shape_and_a_sharp_block_is_one_fault(spectra):
    bump = 1 + np.exp(-(((BINS - 15) / 5) ** 2))
    slight, large, holed, block = (
        scanned(spectrum(2, 50) * gains)
        for gains in (bump**0.5, bump, bump * (BINS != 15), np.where(BINS // 10 == 1, 0.5, 1))
    )
    assert (large["verdict"], large["faults"]) == ("unknown", [])
    assert 1 < slight["windows"][0]["strangeness"] < large["windows"][0]["strangeness"]
    assert (holed["verdict"], [(f["row"], f["kind"]) for f in holed["faults"]]) == ("bad", [(15, "dead")])
    assert (block["verdict"], [f["region"]["row"] for f in block["findings"]]) == ("bad", [[10, 19]])


def subsystem(number, lumisections, dead=None):
    """Six histograms of three shapes. `dead` names one, which loses a corner."""
    rng, rows = np.random.default_rng(number), []
    for name, shape in {f"Pix/{n}": [(1, 40), (6, 8), (1, 12)][n % 3] for n in range(6)}.items():
        counts = rng.poisson(1000, (lumisections, *shape))
        counts[:, :2, :3] *= name != dead
        rows += [
            {"me": name, "run_number": number, "ls_number": ls, "data": bins.tolist()}
            for ls, bins in enumerate(counts, 1)
        ]
    pq.write_table(pa.Table.from_pylist(rows), f"{number}.parquet")
    return f"{number}.parquet"


def test_many_histograms_have_one_verdict_at_one_rate_and_the_worst_comes_first(capsys):
    assert dqm("learn", subsystem(1, 200), *STORE, "--members", "none", "--histogram", "Pix/*") == 0
    assert dqm("instruct", "Call <the> expert.", *STORE, "--histogram", "Pix/4") == 0
    assert "no histogram" in refusal(capsys, "instruct", "Wait.", *STORE, "--histogram", "Strip/*")
    good = blindmap.scan_run(subsystem(2, 1000), "store").summary
    assert (good["verdict"], good["false_alarm_rate"], len(good["histograms"])) == ("good", 0.005, 6)
    assert good["anomalous_windows"] <= 3
    bad = blindmap.scan_run(subsystem(3, 30, "Pix/4"), "store", "out").summary
    assert [each["verdict"] for each in bad["histograms"]] == ["bad"] + ["good"] * 5
    assert [(f["histogram"], f["cells"]) for f in bad["findings"]] == [("Pix/4", 6)]
    first_screen = Path("out/3.parquet.html").read_text().partition("<img")[0]
    assert all(words in first_screen for words in ("BAD", "Pix/4", "Call &lt;the&gt; expert."))
    assert dqm("acknowledge", "Pix/4", *STORE, "--reason", "Off", "--until-run", 9) == 0
    assert blindmap.scan_run("3.parquet", "store").summary["verdict"] == "good"


def changed(file, name, rows, factor):
    """One histogram of a `subsystem`, in some lumisections. With no factor it is not in the file there."""
    kept = []
    for row in pq.read_table(file).to_pylist():
        if row["me"] != name or row["ls_number"] not in rows:
            kept.append(row)
        elif factor is not None:
            kept.append(row | {"data": (np.array(row["data"]) * factor).astype(int).tolist()})
    pq.write_table(pa.Table.from_pylist(kept), file)
    return file


def test_one_histogram_that_is_absent_empty_or_out_of_step_hides_nothing():
    blindmap.learn_run(subsystem(1, 100), "store", members="none")

    def scan(file):
        found = blindmap.scan_run(file, "store").summary
        return found["verdict"], found["histograms"][0]["name"], found["good_lumisections"]

    for factor, verdict in ((None, "unknown"), (0, "bad"), (0.3, "warning"), (2, "warning")):
        assert scan(changed(subsystem(2, 50), "Pix/1", range(31, 51), factor)) == (
            verdict,
            "Pix/1",
            {"2": [[1, 30]]},
        )
    assert scan(changed(subsystem(2, 50, "Pix/4"), "Pix/1", range(51), None)) == ("bad", "Pix/4", {})
    blindmap.learn_run(changed(subsystem(3, 60), "Pix/4", range(61), 0), "store", force=True)
    assert scan(subsystem(2, 50, "Pix/4")) == ("bad", "Pix/4", {})


@pytest.mark.parametrize("hole", [BINS // 5 != 6, BINS != 3], ids=["a block", "one quiet bin"])
def test_a_channel_that_dies_is_a_fault_though_a_good_run_lacked_it(spectra, hole):
    blindmap.learn_run(saved("hole", spectrum(2, 100) * hole, run=2), "store", force=True)
    assert scanned(spectrum(3, 50) * hole)["verdict"] == "good"
    dying = scanned(np.vstack([spectrum(4, 25), spectrum(5, 25) * hole]), run=4)
    assert (dying["verdict"], dying["good_lumisections"]) == ("bad", {"4": [[1, 25]]})


@pytest.mark.parametrize(("first", "last", "factor"), [(25, 44, 0.4), (30, 35, 0.6)])
def test_a_block_of_a_spectrum_that_steps_is_named_in_changed_conditions(spectra, first, last, factor):
    counts = spectrum(2, 100, 0.7).astype(float)
    counts[50:, first : last + 1] *= factor
    found = [(each["region"]["row"], each["spans"]) for each in scanned(counts)["findings"]]
    assert found == [([first, last], [[51, 100]])]


def test_a_good_run_at_a_low_rate_is_not_silent_once_learned(spectra):
    low = [np.random.default_rng(seed).binomial(spectrum(seed, 100), 0.02) for seed in (2, 3)]
    blindmap.learn_run(saved("low", low[0], run=2), "store", force=True)
    assert scanned(low[1])["verdict"] == "good"


def test_the_end_of_a_burst_is_no_step():
    memory, variance = RunMemory(), np.full(20, 1e-4)
    for height in [1] * 20 + [2.5] * 8:
        memory.step(np.where(np.arange(20) == 3, height, 1.0), variance, False, False)
    z, _ = memory.step(np.where(np.arange(20) == 7, 0.5, 1), variance, True, False)
    assert np.flatnonzero(np.abs(z) > 4).tolist() == [7]
