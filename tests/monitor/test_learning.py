"""Several good runs, the measured false-alarm rate, exposure, signed values, and the choice of members."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import betabinom

import blindmap
from blindmap.dqm.monitor import learning
from blindmap.dqm.monitor.controls import BetaBinomial
from blindmap.dqm.monitor.false_alarms import FalseAlarms
from blindmap.dqm.monitor.ranking import InjectedFaults, Ranking
from blindmap.dqm.monitor.validation import CrossValidation
from monitor.sensors import Neighbourly, dqm, dqm_json, good_run, refusal, save_maps, saved, scanned, spectrum

PLAIN = ("--store", "store", "--members", "none")


def test_a_run_is_judged_by_the_runs_that_it_is_like(capsys):
    runs = [saved(seed, spectrum(seed, 400, tilt)) for seed, tilt in enumerate((-0.3, 0.3, 0.32))]
    assert dqm("learn", runs[0], *PLAIN, "--all-cells") == 0
    assert "too little data to state a false-alarm rate" in capsys.readouterr().out
    assert scanned(spectrum(9, tilt=0.31))["verdict"] == "unknown"
    assert "cannot judge it" in refusal(capsys, "learn", *runs[1:], "--store", "store")
    status = dqm_json(capsys, "learn", *runs[1:], "--store", "store", "--force")
    assert (status["reference_runs"], status["members"], status["false_alarms"]["windows"]) == (runs, [], 240)
    assert [scanned(spectrum(9, tilt=tilt))["verdict"] for tilt in (-0.3, 0.31)] == ["good"] * 2
    for tilt in (0, 1.5):
        moved = scanned(spectrum(9, tilt=tilt), run=9)
        assert (moved["verdict"], moved["faults"], moved["good_lumisections"]) == ("unknown", [], {})
    assert "dqm forget" in refusal(capsys, "rollback", "--store", "store", "--run", runs[2])
    assert dqm("rollback", "--store", "store", "--run", runs[1]) == 0
    assert blindmap.monitor_status("store").summary["reference_runs"] == runs[:1]


def test_an_unusual_good_run_makes_the_monitor_no_blinder():
    blindmap.learn_run([saved(n, spectrum(n, 100)) for n in (0, 1)], "store", members="none", all_cells=True)
    weak = spectrum(9, 50) * np.where(np.arange(60) == 30, 0.9, 1)

    def seen():
        scans = scanned(weak), scanned(spectrum(8, 50, 0.2))
        return [
            (scan["verdict"], [w["anomalous"] for w in scan["windows"]], scan["faults"]) for scan in scans
        ]

    before = seen()
    blindmap.learn_run(saved(2, spectrum(2, 100, 1.0)), "store", force=True)
    assert seen() == before and all(before[0][1] + before[1][1])


def test_a_first_learn_names_the_run_that_stands_out(capsys):
    runs = [saved(seed, spectrum(seed, 60, tilt), run=seed + 1) for seed, tilt in enumerate((0, 1, 0))]
    assert dqm("learn", *runs, *PLAIN, "--all-cells") == 0
    (said,) = (line for line in capsys.readouterr().err.splitlines() if "stands out" in line)
    assert "1.npz" in said and "dqm forget 2" in said


def test_a_bad_run_is_learned_only_by_force_and_can_be_forgotten(capsys):
    gains = np.where(np.arange(60) // 10 == 2, 0.5, 1)
    blindmap.learn_run(saved("dqm", spectrum(1, 100), run=1), "store", members="none", all_cells=True)
    for command in ("learn", "refresh"):
        bad = saved("dqm", spectrum(2, 100) * gains, run=2)
        assert "calls it bad" in refusal(capsys, command, bad, "--store", "store")
    assert scanned(spectrum(5, 50) * gains)["verdict"] == "bad"
    blindmap.learn_run(bad, "store", force=True)
    blindmap.learn_run(saved("dqm", spectrum(3, 100), run=3), "store")
    assert scanned(spectrum(5, 50) * gains)["verdict"] == "good"
    # Three runs had this name, and the file now holds the last.
    assert dqm("rollback", "--store", "store", "--run", "dqm.npz") == 0
    blindmap.learn_run("dqm.npz", "store")
    assert [run["number"] for run in blindmap.forget_run(2, "store").summary["history"][-1]["runs"]] == [1, 3]
    assert scanned(spectrum(5, 50) * gains)["verdict"] == "bad"
    assert "2" in refusal(capsys, "forget", 2, "--store", "store")


def test_only_certified_lumisections_are_learned(capsys):
    counts = spectrum(1, 200)
    counts[100:, 20:30] = 0
    run, learn = (
        saved("run", counts, run=7),
        ("learn", "run.npz", *PLAIN, "--all-cells", "--golden", "good.json"),
    )
    for text, cause in (('{"8": [[1, 100]]}', "no lumisection of run 7"), ("[1, 100]", "certification JSON")):
        Path("good.json").write_text(text)
        assert cause in refusal(capsys, *learn)
    Path("good.json").write_text('{"7": [[1, 40], [51, 100]]}', "utf-8-sig")
    assert dqm_json(capsys, *learn)["history"][0]["run"]["lumisections"] == 90
    assert blindmap.scan_run(run, "store").summary["good_lumisections"] == {"7": [[1, 100]]}


def test_the_reference_keeps_the_last_runs_and_no_lumisection_twice(capsys):
    runs = [saved(seed, spectrum(seed, 60)) for seed in range(3)]
    assert "keeps 2 runs, and 3" in refusal(capsys, "learn", *runs, *PLAIN, "--all-cells", "--keep", 2)
    assert "hold the same lumisections" in refusal(capsys, "learn", runs[0], runs[0], *PLAIN, "--all-cells")
    blindmap.learn_run(runs[:2], "store", members="none", all_cells=True, keep=2)
    assert blindmap.refresh_run(runs[2], "store").summary["reference_runs"] == runs[1:]
    grown = saved("grown", spectrum(2, 90))
    assert blindmap.learn_run(grown, "store").summary["reference_runs"] == [runs[1], grown]


def test_several_runs_of_one_table(capsys):
    rows = [[run, ls, *bins] for run in (7, 8, 9) for ls, bins in enumerate(spectrum(run, 60), 1)]
    header = ",".join(["run", "ls", *(f"bin_{n}" for n in range(60))])
    np.savetxt("runs.csv", rows, "%d", ",", header=header, comments="")
    status = dqm_json(capsys, "learn", "runs.csv", "--run", 7, "--run", 9, *PLAIN)
    assert status["reference_runs"] == ["runs.csv:7", "runs.csv:9"]
    Path("events.csv").write_text("ls,events\n1,5\n")
    assert "several runs only if" in refusal(
        capsys, "refresh", "runs.csv", "--run", 7, "--run", 8, "--store", "store", "--exposure", "events.csv"
    )


def test_flags_that_come_in_bunches_widen_the_interval():
    spread = FalseAlarms.of([np.arange(200) < 5] * 4, "runs")
    bunched = FalseAlarms.of([np.arange(200) < 20, *[np.zeros(200, bool)] * 3], "runs")
    assert (spread.rate, bunched.rate, bunched.flagged) == (0.025, None, 20)
    assert spread.interval == pytest.approx((0.0153, 0.0383), abs=1e-3) and bunched.interval[1] > 0.1
    assert "2.5% (95% interval 1.5% to 3.8%)" in spread.sentences()[0]
    assert FalseAlarms.of([np.arange(200) > 0] * 2, "runs").rate is None


def test_no_part_is_judged_by_a_member_that_saw_it():
    runs = [good_run(seed, 200) for seed in (1, 2)]
    members = [Neighbourly(run.counts.mean(axis=0)) for run in runs]

    def used(*arguments):
        return [[*map(id, part.members)] for part in CrossValidation(*arguments).helped]

    assert used(runs, members, [0, 1]) == [[id(members[1])], [id(members[0])]]
    assert used(runs[:1], members[:1], [0]) == [[], [], [], [id(members[0])]]


def test_a_single_runs_last_block_is_kept_from_its_networks(learned, trainings, monkeypatch):
    latest, train = [], learning.train

    def watched(run, *rest, **more):
        latest.append(run.lumisections.max())
        return train(run, *rest, **more)

    monkeypatch.setattr(learning, "train", watched)
    run = save_maps(good_run(2, 600), Path("a.npy"))
    status = blindmap.learn_run(run, "store", mask=learned.with_name("mask.npy")).summary
    assert 440 < max(latest) <= 450
    recalls = {row["method"]: row["by_factor"]["0.5"] for row in status["ranking"]["methods"]}
    assert recalls.keys() == {"members", "none", "beta_binomial", "pca"} and recalls["none"] == 1


def test_methods_are_ranked_at_one_false_alarm_rate():
    good, faulty = np.arange(100.0), np.linspace(50, 150, 200)
    trial = InjectedFaults(
        {"pca": 10 * good, "none": good}, {"pca": 10 * faulty, "none": faulty + 30}, np.full(200, 0.5)
    )
    ranking = Ranking.of([trial])
    assert [(row.method, row.flagged, row.recall) for row in ranking.methods] == [
        ("none", 5, 0.86),
        ("pca", 5, 0.56),
    ]
    assert (
        ranking.clear and not Ranking.of([replace(trial, faulty={"pca": 10 * faulty, "none": faulty})]).clear
    )


def test_the_beta_binomial_pull_is_scipys_likelihood_ratio():
    reference, seen = np.array([20, 30, 50]), np.array([35, 5, 60])
    law = betabinom(100, reference + 1, 101 - reference)
    pulls = np.sqrt(2 * np.maximum(law.logpmf(reference) - law.logpmf(seen), 0))
    assert BetaBinomial([reference[None]])(seen[None])[0] == pytest.approx(pulls, rel=1e-3)


def test_members_none_loads_no_framework_and_refuses_what_needs_networks(capsys):
    run = saved("good", spectrum(0, 60))
    code = "import sys; from blindmap.cli import run; sys.exit(run(sys.argv[1:]) or 'keras' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "dqm", "learn", run, *PLAIN, "--all-cells"], check=True)
    assert "needs networks" in refusal(capsys, "scan", run, "--store", "store", "--rule", "gap")
    assert "needs networks" in refusal(capsys, "export", "--store", "store")
    assert "Leave out --size" in refusal(capsys, "learn", run, "--store", "store", "--size", "tiny")
    assert "watches counts" in refusal(capsys, "learn", run, "--store", "store", "--signed")


def binomial(seed, events):
    chance = np.linspace(0.05, 0.95, 400).reshape(20, 20, 1)
    return np.random.default_rng(seed).binomial(events[:, None, None, None], chance)


def test_a_step_in_events_is_no_fault_and_counts_that_miss_it_are():
    steady, stepping = np.full(300, 1400), np.repeat([1400, 1960, 30], 50)
    blindmap.learn_run(
        saved("good", binomial(1, steady), exposure=steady), "store", members="none", all_cells=True
    )
    assert scanned(binomial(2, stepping), exposure=stepping)["verdict"] == "good"
    (level,) = scanned(binomial(2, steady[:50]), exposure=stepping[50:100])["conditions"]
    assert (level["kind"], level["windows"], level["factor"]) == (
        "level",
        10,
        pytest.approx(1 / 1.4, abs=0.01),
    )
    Path("next.exposure.csv").write_text(
        "ls,events,beam\n" + "".join(f"{n},1400,{n > 5}\n" for n in range(1, 21))
    )
    assert scanned(binomial(2, steady[:20]))["lumisections"]["no_beam"] == [[1, 5]]


def test_exposure_that_cannot_be_used_is_said_to_be(capsys):
    runs = saved("a", spectrum(1, 60), exposure=np.full(60, 9000)), saved("b", spectrum(2, 60))
    assert dqm("learn", *runs, *PLAIN, "--all-cells") == 0
    assert "Only some of the good data have an exposure" in capsys.readouterr().err
    Path("events.csv").write_text("ls,events\n1,5\n")
    assert dqm("scan", runs[1], "--store", "store", "--no-page", "--exposure", "events.csv") == 0
    assert "learned without exposure" in capsys.readouterr().err


def test_signed_values_are_judged_by_their_shift():
    def times(seed):
        return np.random.default_rng(seed).normal(
            np.linspace(-3, 3, 64).reshape(8, 8, 1), 0.1, (200, 8, 8, 1)
        )

    assert blindmap.learn_run(saved("good", times(1)), "store", members="none", all_cells=True).summary[
        "signed"
    ]
    later = times(2)
    assert scanned(later)["verdict"] == "good"
    later[100:, 4, 0] -= 2
    later[:50] += 1
    document = scanned(later)
    fault, (common,) = document["faults"][0], document["conditions"]
    assert fault.items() >= {"row": 4, "kind": "low", "severity": "alarm", "spans": [[101, 200]]}.items()
    assert (fault["shift"], common["shift"]) == pytest.approx((-2, 1), abs=0.2) and "factor" not in fault
    assert "shift -2" in blindmap.scan_run("next.npz", "store")._repr_html_()
