import json
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from blindmap import InputError, cli
from blindmap.data.panel import make_panel
from blindmap.data.sample import load_sample, split
from blindmap.emulation import Emulator
from blindmap.graph import ops
from blindmap.metrics import retention
from blindmap.networks import compression
from blindmap.networks.network import as_network
from blindmap.sources.model import graph_of
from blindmap.sources.recipes import load_recipe
from blindmap.sweep import compressed
from blindmap.tool_reports import Report

KERAS = """
from blindmap.deploy.trigger import Trigger
from blindmap.networks.keras_network import without_quantizers
from support.networks import tiny_trigger

recipe = Trigger(lambda _: tiny_trigger(), lambda model, _: without_quantizers(model), target="zynq7020")
"""
TWO_OUTPUTS = """
from blindmap.deploy.trigger import Trigger
from blindmap.networks.frameworks import keras
from blindmap.networks.keras_network import without_quantizers
from support.networks import tiny_trigger

def network(features):
    model = tiny_trigger()
    return keras.Model(model.inputs[0], model.get_layer("mu").output)

def leading(jets):
    return 4 * jets[:, :2, 1:]

recipe = Trigger(network, lambda model, _: without_quantizers(model), score="squares", SETTING)
"""
BREVITAS = """
from dataclasses import replace
from blindmap.sources.recipes import find_source, load_recipe
from blindmap.networks.brevitas_network import without_quantizers

recipe = replace(load_recipe(find_source("ae_q8")), train=lambda model, x: without_quantizers(model))
"""
DATA = ("background.npy", "signal.npy")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Two classes, a recipe, and short fine-tuning."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(compression, "ROUNDS", 3)
    monkeypatch.setattr(compression, "PRUNING_ROUNDS", 2)
    monkeypatch.setattr("blindmap.sweep.recipe.TUNING_STEPS", 30)
    rng = np.random.default_rng(0)
    np.save(DATA[0], 50 + rng.normal(size=(1000, 4)))
    np.save(DATA[1], 50 + 2 * rng.normal(size=(1000, 4)))
    Path("tiny's.py").write_text(KERAS)


def sweep(*options, data=DATA):
    return cli.run(["sweep", "tiny's.py", "--data", *data, "--out", "out", "--alpha", "0.05", *options])


def panel():
    return make_panel(load_sample([Path(name) for name in DATA]), "background", 0)


def assert_compressed(recipe, base, zeros):
    """It is narrow and sparse, and its float model is the base's. Returns its graph."""
    events, wanted = panel(), recipe.compression
    model, snapshot = recipe.trained(events, Path("unused.py"))
    graph = graph_of(model)
    weights = np.concatenate([n.op.weights.ravel() for n in graph.nodes if isinstance(n.op, ops.Dense)])
    assert np.abs(weights).max() <= 2 ** (wanted.weight_bits - 1) and zeros <= np.mean(weights == 0) < 1
    assert graph.inputs[0].format.width == wanted.activation_bits
    _, original = load_recipe(Path(base)).trained(events, Path(base))
    assert np.array_equal(*(as_network(network).predict(events.rows) for network in (snapshot, original)))
    return graph


def test_a_sweep_chooses_without_the_held_out_events(capsys):
    grid = ("--weight-bits", "5", "--activation-bits", "2,6", "--sparsity", "0.1")
    budget = ("--max-drift", "0.1", "--max-auc-loss", "0.05", "--min-correlation", "0.9")
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        assert sweep(*grid, *budget, "--scheduler", cluster.scheduler_address, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    points, chosen = {point["name"]: point for point in found["points"]}, found["chosen"]
    assert list(points) == ["w5 a2 p10", "w5 a6 p10", "original"]
    assert "correlation" in points["w5 a2 p10"]["over_budget"] and chosen["name"] == "w5 a6 p10"
    assert chosen["yosys"]["lut"] > 0 and "data:image/png" in Path("out/report.html").read_text()

    # The recipe that it writes is the network that it measured.
    events = panel()
    graph = assert_compressed(load_recipe(Path("out/chosen.py")), "tiny's.py", zeros=0.1)
    scores = Emulator(graph).predict(events.rows).ravel()
    reference = scores[(events.classes == "background") & (events.splits == "calibration")]
    partner = scores[(events.classes == "signal") & (events.splits == "evaluation")]
    assert chosen["held_out"]["rows"][1]["detection"] == retention(reference, partner, 0.05).detection > 0.1

    # Other held-out events change no point, so no worker starts. A budget that none meets leaves no choice.
    for name in DATA:
        values, parts = np.load(name), split(Path(name).stem, 1000)
        values[parts["calibration"]] = values[parts["evaluation"]] = 0
        np.save(name, values)
    assert sweep(*grid, "--min-correlation", "0.9999999", "--json") == 1
    printed = capsys.readouterr()
    again = json.loads(printed.out)
    assert "3 of 3 points" in printed.err and "No design is within the budget" in printed.err
    assert [point["drift"] for point in again["points"]] == [point["drift"] for point in found["points"]]
    assert again["chosen"] is None and not Path("out/chosen.py").exists()
    assert not list(Path("out/confirmation").glob("*.rpt"))


@pytest.mark.parametrize("setting", ["standardize=False", "jet_features=leading"])
def test_a_sweep_reads_and_scores_events_as_deploy_does(setting, monkeypatch, capsys):
    """The recipe's score is of both outputs, and its inputs are not the default ones."""
    Path("tiny's.py").write_text(TWO_OUTPUTS.replace("SETTING", setting))
    rng, jets = np.random.default_rng(1), setting.startswith("jet")
    data = [Path(name).with_suffix(".npz") for name in DATA]
    for path, spread in zip(data, (0.3, 0.6), strict=True):
        pt, eta, phi = abs(rng.normal(0.5, spread, (3, 1000, 5)))
        arrays = {"pt": 100 * pt, "eta": eta / 2, "phi": phi / 2} if jets else {path.stem: eta[:, :4]}
        np.savez(path, **arrays)
    monkeypatch.setattr("blindmap.sweep.flow.run_tasks", in_this_process)
    monkeypatch.setattr(
        "blindmap.sweep.flow.yosys_estimate",
        lambda *_: Report(kind="yosys", tool="Yosys", lut=1, ff=1, dsp=0),
    )
    grid = ("--weight-bits", "2", "--activation-bits", "2", "--sparsity", "0.9")
    assert sweep(*grid, "--max-drift", "0.05", "--json", data=map(str, data)) == 0
    chosen = json.loads(capsys.readouterr().out)["chosen"]

    recipe, sample = load_recipe(Path("tiny's.py")), load_sample(data)
    events = recipe.panel(sample, "background")
    outputs = as_network(recipe.trained(events, Path("tiny's.py"))[0]).predict(events.rows)
    scores = np.square(outputs, dtype=float).sum(axis=1)
    background = scores[(events.classes == "background") & (events.splits == "calibration")]
    assert chosen["name"] == "original" and events.scaling is None
    assert chosen["held_out"]["rows"][1]["threshold"] == retention(background, [0], 0.05).threshold


def in_this_process(tasks, store, **_):
    failures = {}
    for task in tasks:
        try:
            store[task.key] = task.function(task.arguments[0], task.arguments[1].value)
        except InputError as error:
            failures[task.key] = str(error)
    return failures


def test_a_brevitas_model_is_compressed_too():
    Path("base.py").write_text(BREVITAS)
    assert_compressed(compressed("base.py", 4, 5, 0.7), "base.py", zeros=0.68)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--sparsity", "80"), "80% is 0.8"),
        (("--weight-bits", "4;6"), "a list such as 4,6,8"),
        (("--activation-bits", "1"), "2 to 16 bits"),
        (("--max-drift", "nan"), "--max-drift is from 0"),
        (("--alpha", "1e-4"), "a rate of"),
        (("--out", "."), "did not make it"),
    ],
)
def test_bad_options_are_refused_before_any_training(options, said, capsys):
    assert sweep(*options) == 2
    assert said in capsys.readouterr().err and not Path("out").exists()


def test_models_that_cannot_be_swept(capsys):
    Path("saved.keras").touch()
    assert cli.run(["sweep", "saved.keras"]) == cli.run(["sweep", "depthvit_tiny"]) == 2
    said = capsys.readouterr().err
    assert "Give a recipe" in said and "no cost to sweep" in said
