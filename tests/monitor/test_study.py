import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from blindmap.dqm.member import Member
from blindmap.dqm.study import cached_member, tables, trials
from blindmap.dqm.study.campaign import run_campaign
from blindmap.dqm.study.plan import CLEAN, MANY, SINGLE, StudyPlan, simulated_plan
from monitor.sensors import dqm_json, good_run, refusal, save_maps, with_fault

PLAN = StudyPlan(
    [partial(good_run, seed, 200, drift=drift) for seed, drift in ((1, 0), (2, 0.3))], ["1", "2"], "tiny", 4
)


def test_the_campaign_has_six_runs_and_then_twenty():
    full, quick = simulated_plan(), simulated_plan(quick=True)
    assert (len(full.runs), full.shift, quick.names, quick.shift) == (26, 6, ["5", "6", "7", "8"], 2)


def test_remembered_patches_change_no_output(learned, monkeypatch):
    monkeypatch.setattr(cached_member, "CACHED_VALUES", 10_000)
    for folder in learned.glob("members/*"):
        plain, member, good = Member.load(folder), cached_member.CachedMember.load(folder), good_run(2, 10)
        for run in (good, with_fault(good, 7, 0), good_run(3, 30), good):
            assert np.array_equal(member.residuals(run.counts), plain.residuals(run.counts))
            assert np.array_equal(member.expected_counts(run.counts), plain.expected_counts(run.counts))
        assert np.array_equal(member.residuals(good.counts, pytest.fail), plain.residuals(good.counts))


def test_an_interrupted_study_resumes_and_static_models_degrade(trainings, monkeypatch):
    tried, really = [], trials.try_run

    def try_run(plan, place, *rest):
        tried.append(place)
        if tried == [0, 1]:
            raise KeyboardInterrupt
        return really(plan, place, *rest)

    monkeypatch.setattr(trials, "try_run", try_run)
    with pytest.raises(KeyboardInterrupt):
        run_campaign(PLAN, Path("cache"))
    summary = run_campaign(PLAN, Path("cache"))
    assert (tried, len(trainings)) == ([0, 1, 1], 4)

    after, weak = slice(1, 2), SINGLE[0.6]
    assert [summary.flagged(name, weak, after).count for name in ("static", "refreshed", "calibrated")] == [
        0,
        4,
        4,
    ]
    assert summary.windows("calibrated ahead", CLEAN)["stale"].all()
    assert all(summary.windows("calibrated", case)["located"].all() for case in MANY)
    assert not summary.windows("both", MANY[0])["located"].any()
    value, low, high = summary.advantage("calibrated", "static", weak)
    assert low < value == 0.5 < high
    assert "counting limit" in tables.findings(summary)[-1]

    # New trials reuse every member but one that was cut short.
    os.truncate(next(Path("cache").glob("members/*/graph.npz")), 100)
    run_campaign(replace(PLAN, faulty_windows=1), Path("cache"))
    assert (tried[3:], len(trainings)) == ([0, 1], 5)


def test_a_study_of_users_runs(learned, trainings, capsys):
    files = [save_maps(good_run(seed, 60), Path(f"${seed}^$.npy")) for seed in (1, 2)]
    mask = ("--mask", learned.with_name("mask.npy"))
    said = refusal(capsys, "study", *files, files[0], "absent.npy", *mask)
    assert "not there" in said
    assert said.count("less sensitive") == 2
    assert not trainings
    document = dqm_json(capsys, "study", *files, *mask)
    rows = {(row["strategy"], row["case"]): row for row in document["rows"]}
    assert rows["calibrated", "0"]["by_run"] == [[2, 2], [2, 2]]
    assert not document["simulated"]
    assert ("limit", "0") not in rows
    page = Path("build/dqm/report.html").read_text()
    assert all(
        title in page for title in ("Table 1. One run", "Table 6. Latest only", "Figure 8.", "Figure 9.")
    )
