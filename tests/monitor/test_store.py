import errno
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from blindmap.dqm.exposure import unknown
from blindmap.dqm.monitor import store as storage
from blindmap.dqm.monitor.conditions import LikeConditions, RunState
from blindmap.dqm.monitor.ensemble import STATISTICS_FORMAT, Ensemble
from blindmap.dqm.monitor.export import engine_statistics
from blindmap.dqm.monitor.options import ScanOptions
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.monitor.validation import CrossValidation
from blindmap.dqm.scaling import scale
from blindmap.dqm.zscores import ResidualStatistics, windows, z_scores
from blindmap.firmware import folded
from monitor.sensors import DETECTOR, dqm, dqm_json, good_run, refusal, save_maps, with_fault


def run_file(seed, lumisections=60):
    return save_maps(good_run(seed, lumisections), Path(f"run{seed}.npy"))


def trained_on(capsys, store):
    return [member["run"] for member in dqm_json(capsys, "status", "--store", store)["members"][::2]]


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"
    }


def test_the_oldest_pair_retires_and_rollback_brings_it_back(store, trainings, capsys):
    for seed in (2, 3, 4):
        assert dqm("learn", run_file(seed), "--store", store) == 0
    before = dqm_json(capsys, "status", "--store", store)
    assert dqm("learn", run_file(5), "--store", store) == 0
    assert trainings == ["max", "quantile"] * 4
    assert trained_on(capsys, store) == ["run2.npy", "run3.npy", "run4.npy", "run5.npy"]
    assert dqm("rollback", "--store", store) == 0
    assert dqm_json(capsys, "status", "--store", store) == before
    assert len(dqm_json(capsys, "rollback", "--store", store, "--run", "run3")["undone"]) == 2
    assert trained_on(capsys, store) == ["run1.npy", "run2.npy"]
    assert "has no run run9" in refusal(capsys, "rollback", "--store", store, "--run", "run9")
    assert dqm("rollback", "--store", store, "--run", "run1.npy") == 0
    assert "learned no run yet" in refusal(capsys, "status", "--store", store)


def test_refresh_changes_statistics_only_and_says_what_it_accepted(store, trainings, capsys):
    members = contents(store / "members")
    run = with_fault(
        with_fault(good_run(2, 100, dead=()), DETECTOR.box("BOX7"), 0), DETECTOR.find(3, 3, 0), 0.5
    )
    assert dqm("refresh", save_maps(run, Path("later.npy")), "--store", store, "--force") == 0
    said = capsys.readouterr().err
    assert "known to be dead: 46 (in BOX7)" in said
    assert "now watched: 1 (row 5, column 5, depth 0)" in said
    assert "now count as good: 1 (row 3, column 3, depth 0)" in said
    status = dqm_json(capsys, "status", "--store", store)
    assert (status["statistics_from"], status["known_dead_channels"]) == ("later.npy", 46)
    assert (contents(store / "members"), trainings) == (members, [])


def test_old_states_are_swept_and_other_files_are_not(store, trainings, monkeypatch, capsys):
    monkeypatch.setattr(storage, "STATES_KEPT", 1)
    (mine := store / "states" / "notes.txt").write_text("mine")
    for seed in (2, 3, 4):
        assert dqm("learn", run_file(seed), "--store", store, "--pairs", 1) == 0
    assert (len(list(store.glob("members/*"))), len(list(store.glob("states/*.npz")))) == (4, 2)
    assert mine.read_text() == "mine"
    assert "none from before that" in refusal(capsys, "rollback", "--store", store)


def test_refusals_leave_the_store_alone(store, learned, trainings, capsys):
    before = contents(store)
    dark = with_fault(good_run(2, 80), slice(None), 0, slice(35))
    np.save("other.npy", DETECTOR.mask[::-1])
    for arguments, message in (
        ([save_maps(dark, Path("short.npy"))], "too short to learn from: 45 of its 80"),
        ([learned.with_name("run1.npy")], "learned these counts already, from run1.npy"),
        ([run_file(3), "--mask", "other.npy"], "another mask"),
        (["absent.npy"], "not there"),
    ):
        assert message in refusal(capsys, "learn", *arguments, "--store", store)
    with MonitorStore(store).writing():
        for command in (["learn", "run3.npy"], ["refresh", "run3.npy"], ["rollback"]):
            assert "Another blindmap is writing" in refusal(capsys, *command, "--store", store)
        assert trained_on(capsys, store) == ["run1.npy"]
    assert (contents(store), trainings) == (before, [])
    assert "not a store" in refusal(capsys, "learn", "run3.npy", "--all-cells", "--store", ".")
    assert "learned no run yet" in refusal(capsys, "refresh", "run3.npy", "--store", "new")
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("stop", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left on device"), 2)]
)
def test_a_stopped_learn_says_so_and_loses_nothing(store, trainings, monkeypatch, capsys, stop, status):
    monkeypatch.setattr(Ensemble, "save", Mock(side_effect=stop))
    before = contents(store)
    assert dqm("learn", run_file(2), "--store", store) == status
    assert "is in its last complete state" in capsys.readouterr().err
    assert contents(store).items() >= before.items()
    assert trained_on(capsys, store) == ["run1.npy"]


def test_damage_and_later_formats_are_named(store, capsys):
    index = store / "store.json"
    good = json.loads(index.read_text())
    (statistics,) = store.glob("states/*")
    statistics.write_bytes(statistics.read_bytes()[:500])
    assert statistics.name in refusal(capsys, "status", "--store", store)
    good["states"][0]["id"] = "../elsewhere"
    for text, message in (
        (json.dumps(good), "damaged (states.0.id"),
        ('{"format": 4}', "upgrade"),
        ("{", "damaged"),
    ):
        index.write_text(text)
        assert message in refusal(capsys, "status", "--store", store)


def test_a_saved_ensemble_gives_the_same_scores(learned, tmp_path):
    members, counts = (
        MonitorStore(learned).members(MonitorStore(learned).current().pairs),
        good_run(2, 100).counts,
    )
    checked = CrossValidation([good_run(3, 200)], members, [None, None])
    corrections = replace(checked.corrections, slope=np.array([0.3, 0.6]))
    rule = replace(checked.rule, members=members, corrections=corrections)
    statistics = [ResidualStatistics.fit(each.residuals(counts)) for each in members]
    fitted = Ensemble(DETECTOR, members, {"": LikeConditions.of_one(rule, [3])}, statistics)
    fitted.save(tmp_path / "state.npz")
    loaded = Ensemble.load(tmp_path / "state.npz", members, STATISTICS_FORMAT, None)
    cut = windows(counts)
    for name in ("calibrated", "gap"):
        first, second = (
            [
                (v.score, v.threshold, v.change)
                for v in each.rules(ScanOptions(rule=name))[""].judge(cut, *more)
            ]
            for each in (fitted, loaded)
            for more in [() if name == "gap" else (unknown(*cut.shape[:2]), RunState())]
        )
        assert first == second


@pytest.mark.parametrize(("old", "stride"), [("run1.npy", 1), (None, 4)], ids=["second run", "first run"])
def test_learn_killed_before_each_change_to_the_disk(learned, trainings, tmp_path, old, stride):
    (empty := tmp_path / "empty").mkdir()
    arguments = [learned, learned if old else empty, run_file(2), tmp_path / "killed", str(stride)]
    subprocess.run([sys.executable, Path(__file__).with_name("kill_learn.py"), *arguments], check=True)
    folders, latest = sorted(tmp_path.glob("killed/*")), []
    for store in map(MonitorStore, folders):
        states = store.history().states
        latest.append(states[-1].run.name if states else None)
        assert not states or len(store.ensemble(states[-1]).members) == 2
    kept = latest.count(old)
    assert 20 // stride < kept < len(latest)
    assert latest == [old] * kept + ["run2.npy"] * (len(latest) - kept)
    # The next writer gets the lock, and clears what the dead one left.
    for folder in (folders[kept // 2], folders[kept - 1]):
        assert dqm("learn", "run2.npy", "--store", folder, "--mask", learned.with_name("mask.npy")) == 0
        assert len(list(folder.glob("members/*"))) == (4 if old else 2)


def test_exported_files_give_the_monitors_own_z(learned, capsys):
    document = dqm_json(capsys, "export", "--store", learned, "--out", "images")
    ensemble = MonitorStore(learned).ensemble(MonitorStore(learned).current())
    counts = with_fault(good_run(2, 5), 100, 0.5).counts
    for entry, member, statistics in zip(
        document["members"], ensemble.members, ensemble.statistics, strict=True
    ):
        quantized = engine_statistics(member, statistics, 5, 0.3)
        assert Path("images", entry["image"]).read_bytes() == folded.build_image(member.graph, quantized)
        # What a host does, from the exported files alone.
        host = np.load(Path("images", entry["host"]))
        channels = host["channel_of_pixel"]
        codes = np.rint(scale(counts, entry["scaling"]) * np.float32(entry["codes_per_unit"])).clip(
            *entry["code_range"]
        )
        pixels = np.where(channels >= 0, codes[:, channels], 0)
        inputs = np.concatenate([pixels, np.tile(host["position_codes"], (5, 1, 1))], axis=2)
        assert np.array_equal(
            inputs.reshape(-1, inputs.shape[2]), member.emulator.encode(member.rows(counts))
        )
        outputs = (
            member.emulator.predict(member.rows(counts)).reshape(pixels.shape)
            / member.graph.outputs[0].format.step
        )
        verdicts = folded.decide(quantized, folded.residual_codes(member.graph, inputs, outputs)[None])
        assert (verdicts.flag[0], channels.flat[verdicts.position[0]]) == (True, 100)
        z = z_scores(member.residuals(counts), statistics)
        assert verdicts.largest[0] * quantized.z_step == pytest.approx(z.max(), rel=0.01)
