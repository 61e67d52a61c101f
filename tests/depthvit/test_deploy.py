"""One deployment of the tiny model, and what can be learned from its parts."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import blindmap
from blindmap import cli
from blindmap.comparison.run import StageComparer
from blindmap.deployments.options import DeployOptions
from blindmap.dqm.deploy import tables
from blindmap.dqm.deploy.builds import build
from blindmap.dqm.deploy.judging import DistinctPatches, GapDecisions, either, graded
from blindmap.dqm.deploy.measures import detection_rows
from blindmap.dqm.deploy.monitor import check_monitor
from blindmap.dqm.deploy.sample import FACTORS, recorded_sample, simulated_sample
from blindmap.dqm.deploy.window_judge import WindowJudge
from blindmap.dqm.geometry import Detector
from blindmap.dqm.member import Member
from blindmap.dqm.runs import Run, save_run
from blindmap.dqm.scaling import scale
from blindmap.dqm.simulate import simulate_run
from blindmap.dqm.training import train_member
from blindmap.errors import InputError
from blindmap.firmware import folded
from blindmap.networks.depthvit.settings import Schedule
from blindmap.sources.recipes import find_source, load_recipe

TINY = load_recipe(find_source("depthvit_tiny"))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    with redirect_stdout(io.StringIO()) as printed:
        assert cli.run(["deploy", "depthvit_tiny", "--out", str(folder), "--threads", "1", "--json"]) == 0
    assert json.loads(printed.getvalue()) == json.loads((folder / "summary.json").read_text())
    return folder


@pytest.fixture(scope="module")
def summary(out):
    return json.loads((out / "summary.json").read_text())


@pytest.fixture(scope="module")
def sample():
    return simulated_sample(TINY)


@pytest.fixture(scope="module")
def member(out):
    return Member.load(out / "member")


@pytest.fixture(scope="module")
def stages(out, sample, tmp_path_factory):
    """The deployed network again, from the cache, in a folder that tests may damage."""
    recipe = replace(TINY, engine=folded.Engine(lanes=4))
    built = build(sample, "max", recipe, "depthvit_tiny", tmp_path_factory.mktemp("damaged"))
    return WindowJudge(built, sample, TINY.gap, 1)


def test_every_stage_ran_and_agrees(summary):
    stages = summary["stages"]
    assert summary["agree"]
    assert [stages[name]["mismatches"] for name in ("hls", "emulator", "rtl")] == [0, 0, 0]
    assert all(stages[name]["compared_events"] > 2 * 10 * 24 for name in ("hls", "emulator", "rtl"))
    assert stages["emulator"]["windows"] == stages["float"]["windows"] == TINY.windows
    assert stages["rtl"]["latency_cycles"] > stages["rtl"]["interval_cycles"] > 24 * 1008


def test_the_firmware_passes_a_clean_window_and_names_a_dead_channel(summary):
    assert [row["flag"] for row in summary["monitor"]] == [False, True] * 2
    assert all(row["worst_channel"] == row["dead_channel"] for row in summary["monitor"][1::2])
    assert summary["monitor"][0]["simulator"] == "cocotb"


def test_strong_faults_are_found_and_located_with_few_false_alarms(summary):
    by_selector = tables.columns(summary)
    for name in ("float", "emulator", "no network", "counting limit"):
        assert all(row["located"] >= 0.99 for row in by_selector[name] if abs(row["factor"] - 1) > 0.3)
        assert by_selector[name][0]["fpr"] <= 0.05


def test_a_slow_stage_shows_counts_and_no_rate(summary):
    table = tables.recall_table(summary)
    dead = dict(zip(table.header, table.rows[0], strict=True))
    assert (dead["emulator"], dead["rtl"]) == ("1.000", "2/2")


def test_the_files_hold_what_the_summary_says(out, summary):
    scores = pq.read_table(out / "scores.parquet").to_pydict()
    assert len(scores["class"]) == len(FACTORS) * TINY.windows
    ran = [row for row, score in enumerate(scores["rtl"]) if score is not None]
    assert len(ran) == len(FACTORS) * TINY.rtl_windows
    assert all(
        len({scores[stage][row] for stage in ("quantized", "hls", "emulator", "rtl")}) == 1 for row in ran
    )
    hard = np.array(scores["float"])[np.array(scores["class"]) == "factor 0.9"]
    assert [r["recall"] for r in tables.columns(summary)["float"] if r["factor"] == 0.9] == [
        (hard > 0.3).mean()
    ]
    assert "The maps are simulated" in (out / "report.html").read_text()
    assert (out / "rtl/image.bin").read_bytes() != (out / "quantile/rtl/image.bin").read_bytes()
    parameters = (out / "quantile/hls/firmware/parameters.h").read_text()
    assert "nnet::resource" in parameters
    assert "nnet::latency" not in parameters
    budget = summary["hls_budget"]
    assert (budget["fits"], budget["deadlocks"], budget["part"][:7]) == (True, False, "xczu9eg")
    assert f"{budget['lumisection_cycles']:,}" in (out / "report.html").read_text()


def test_the_written_monitor_passes_an_audit_until_its_decision_is_edited(out, tmp_path):
    copy = shutil.copytree(out / "quantile", tmp_path / "monitor")
    assert blindmap.audit_folders(copy, tmp_path / "audit", stage="rtl", events=5).summary["agree"]
    saved = folded.Statistics.load(copy / "rtl/statistics.npz")
    replace(saved, expected=saved.expected + 1).save(copy / "rtl/statistics.npz")
    assert "verdicts" in blindmap.audit_folders(copy, tmp_path / "audit", stage="rtl", events=5).failure


def test_the_thresholds_find_the_boxes_that_the_gap_test_misses(summary):
    clean, *faulty = summary["boxes"]
    assert clean["thresholds"] <= 0.1
    assert all(row["thresholds"] == row["box_named"] == 1 and row["gap"] < 0.5 for row in faulty)


def test_the_exported_monitor_gives_its_verdicts_through_the_driver(out, tmp_path):
    exported = blindmap.export_design(out / "quantile", "vivado-ip", tmp_path / "ip", name="watch")
    assert exported["stages"]["rtl"]["mismatches"] == 0
    assert all(Path(name).name.startswith("watch") for name in exported["files"])


def test_a_wrong_weight_in_the_hls_project_is_caught(stages, sample):
    layer = next(x for x in stages.build.design.hls.model.get_layers() if x.name.endswith("_latent_sum"))
    file = stages.build.design.folder / "hls/firmware/weights" / f"{layer.weights['weight'].name}.txt"
    first, rest = file.read_text().split(",", 1)
    file.write_text(f"{-0.25 if float(first) > 0 else 0.25},{rest}")
    stages.run("hls", sample.part(slice(1)))
    assert "layer 'latent" in stages.comparer.result.failures[-1]


@pytest.mark.parametrize(
    ("broken", "message"), [("statistics", "different verdicts"), ("bias", "differs from")]
)
def test_a_wrong_load_image_is_caught(stages, sample, monkeypatch, broken, message):
    real = folded.MonitorRtl

    def wrong(graph, statistics, *rest):
        if broken == "statistics":
            return real(graph, replace(statistics, expected=statistics.expected + 1), *rest)
        nodes = [
            replace(n, op=replace(n.op, bias=n.op.bias + 1)) if n.name == "reconstruction" else n
            for n in graph.nodes
        ]
        return real(replace(graph, nodes=tuple(nodes)), statistics, *rest)

    monkeypatch.setattr(folded, "MonitorRtl", wrong)
    monkeypatch.setattr(stages, "comparer", StageComparer(stages.build.design))
    failure = check_monitor(stages, sample, cocotb=False).failure
    assert message in " ".join([failure or "", *stages.comparer.result.failures])


def test_the_recipe_sets_the_engines_size(stages, sample, summary):
    check = check_monitor(stages, sample, cocotb=False)
    written = json.loads((stages.build.design.folder / "rtl/engine.json").read_text())
    assert (written["parameters"]["LANES"], check.failure) == (4, None)
    assert check.result.interval_cycles > summary["stages"]["rtl"]["interval_cycles"]
    with pytest.raises(InputError, match="at most 128 live channels"):
        replace(TINY, engine=folded.Engine(channels=128)).deploy(DeployOptions("x", Path(), Path("absent")))


def test_distinct_patches_rebuild_every_faulty_window(out, sample):
    member, part = Member.load(out / "quantile" / "member"), sample.part(slice(3))
    patches = DistinctPatches(member, part)
    rows = patches.rows(member.positions)
    assert len(rows) < patches.index.size / 2
    for factor, index in zip(FACTORS, patches.index, strict=True):
        assert np.array_equal(rows[index.ravel()], member.rows(part.with_fault(factor)))


def test_the_network_explains_changes_that_the_scaling_leaves(member, sample):
    counts = sample.validation
    left, before = (
        x[:, sample.live].var(axis=0).mean() for x in (member.residuals(counts), scale(counts, "max"))
    )
    assert left < 0.7 * before
    assert (
        np.median(np.abs(member.expected_counts(counts) - counts)[:, sample.live] / counts[:, sample.live])
        < 0.05
    )


def test_a_member_scores_without_tensorflow(out):
    script = (
        "import sys, pathlib, numpy; from blindmap.dqm.member import Member;"
        "Member.load(pathlib.Path(sys.argv[1])).residuals(numpy.ones(6768));"
        "sys.exit('tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, out / "member"], check=True)


def test_training_is_seeded_and_masks_patches(sample):
    def positions(seed, mask_ratio=0.5):
        schedule = Schedule(5, 2, mask_ratio=mask_ratio)
        return train_member(
            sample.training[:20], sample.detector, "max", TINY.sizes, schedule, seed
        ).positions

    first = positions(1)
    assert np.array_equal(first, positions(1))
    assert not np.array_equal(first, positions(1, mask_ratio=0))


@pytest.mark.parametrize(
    ("counts", "message"),
    [(np.ones((1, 6768)), "2 or more"), (np.ones((5, 3)), "6,768 channels"), (np.zeros((5, 6768)), "empty")],
)
def test_training_refuses(sample, counts, message):
    with pytest.raises(InputError, match=message):
        train_member(counts, sample.detector, "max", TINY.sizes)


def test_rates_are_counted_from_the_verdicts(sample):
    flags = np.zeros((2, len(FACTORS), 4), bool)
    flags[0, 0, 0] = flags[0, 1, :2] = flags[1, 1, 1:3] = True
    named = np.tile(sample.faulty[:4], (len(FACTORS), 1))
    pair = either(
        GapDecisions(flags[0] * 0.5, flags[0], named), GapDecisions(flags[1] * 0.9, flags[1], named + 1)
    )
    row = detection_rows({"emulator": {"both": graded(pair, sample, TINY.gap)}})[0]
    assert [row[key] for key in ("recall", "fpr", "precision", "located")] == [0.75, 0.25, 0.75, 0.25]


def test_a_users_run_is_split_without_overlap_or_empty_lumisections(tmp_path):
    run = simulate_run(0, 101)
    run.counts[3] = 0
    save_run(run, tmp_path / "run.npz")
    sample = recorded_sample(tmp_path / "run.npz", replace(TINY, windows=1000))
    used = np.concatenate([sample.training, sample.validation, *sample.counts])
    assert (len(sample), len(np.unique(used, axis=0)), sample.expected) == (4, 100, None)
    assert used.any(axis=1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rtl", "unrolled"], "too many weights to unroll"),
        (["--reference", "qcd"], "no classes"),
        (["--score", "error"], "Leave out --score"),
        (["--precision", "ap_fixed<18,8>"], "Leave out --precision"),
        (["--approximate"], "Leave out --approximate"),
        (["--data", "short.npz"], "has 20 lumisections with counts, and deploying needs 50"),
        (["--data", "short.npz", "short.npz"], "one good run"),
        (["--data", "wide.npz"], "at most 7,168 live channels among 32,768 positions, not 9,216"),
    ],
)
def test_deploy_refuses_before_any_work(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    save_run(simulate_run(0, 20), tmp_path / "short.npz")
    save_run(
        Run(Detector(np.ones((96, 96, 1))), np.ones((50, 96 * 96), int), np.arange(1, 51)),
        tmp_path / "wide.npz",
    )
    assert cli.run(["deploy", "depthvit_q8", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "build").exists()
