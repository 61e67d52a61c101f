"""A recipe with requirements is trained until they are proved, or says that it cannot be."""

from pathlib import Path

import numpy as np
import pytest

import blindmap
from blindmap.proof.requirements import read_requirements
from blindmap.sources.recipes import find_source, load_recipe

RECIPE = """
import numpy as np
from blindmap.deploy.trigger import Trigger
from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.keras_network import without_quantizers

def network(features):
    fixed = qkeras.quantized_bits(8, 2, alpha=1)
    x = qkeras.QActivation(qkeras.quantized_bits(6, 3, alpha=1))(events := keras.Input((features,)))
    x = qkeras.QDense(4, kernel_quantizer=fixed, bias_quantizer=fixed)(x)
    x = qkeras.QActivation(qkeras.quantized_relu(8, 4))(x)
    x = qkeras.QDense(1, kernel_quantizer=fixed, bias_quantizer=fixed)(x)
    return keras.Model(events, qkeras.QActivation(qkeras.quantized_bits(9, 4, alpha=1))(x))

def train(model, x):
    # The score rises with the first input up to 3, and then falls.
    first = [np.array([[1.0, 1, 0, 0], [0, 0, 0.25, -0.25]]), np.array([0.0, -3, 0, 0])]
    model.set_weights([*first, np.array([[1.0], [-2], [0.25], [0.25]]), np.zeros(1)])
    return without_quantizers(model)

recipe = Trigger(network=network, train=train, standardize=False, requirements="needs.toml")
"""
KEEPS = '[[requirement]]\nthreshold = 32\ninputs = { x0 = [2.5, 7.75] }\nothers = "any"\n'


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("recipes").mkdir()
    Path("recipes/bump.py").write_text(RECIPE)
    rng = np.random.default_rng(0)
    np.save("qcd.npy", rng.normal(size=(1500, 2)))
    np.save("hard.npy", rng.normal([6, 0], 0.3, (300, 2)))

    def run(requirements):
        Path("recipes/needs.toml").write_text(requirements)
        return blindmap.deploy_model(
            "recipes/bump.py", "out", data=["qcd.npy", "hard.npy"], stages="quantized,emulator", alpha=0.05
        )

    return run


def test_the_hole_is_trained_away_and_its_cost_stands_beside_a_cut(deploy):
    done = deploy(KEEPS)
    assert done.failure is None and done.summary["requirements"][0]["status"] == "proved"
    repair, (cost,) = done.summary["repair"], done.summary["repair"]["thresholds"]
    assert repair["rounds"] >= 1 and repair["counterexamples"] > 0
    assert (cost["before"]["hard"], cost["repaired"]["hard"], cost["with_cuts"]["hard"]) == (0, 1, 1)
    assert cost["repaired"]["qcd"] < 0.08 and "OR with a cut" in " ".join(done.findings)
    assert {row["selector"] for row in done.summary["at_equal_rate"]} == {"this trigger", "before repair"}
    every = np.stack(np.meshgrid(np.arange(2.5, 8, 0.25), np.arange(-8, 8, 0.25)), axis=-1).reshape(-1, 2)
    assert blindmap.convert("out").scores(every, "quantized").min() >= 2
    assert deploy(KEEPS).summary["repair"] == repair


def test_requirements_that_contradict_each_other_fail_the_deployment(deploy, monkeypatch):
    monkeypatch.setattr("blindmap.deploy.repair.MOST_ROUNDS", 1)
    done = deploy(KEEPS + KEEPS.replace("inputs", "fires = false\ninputs"))
    assert "violated" in done.failure and "cannot meet the requirements" in " ".join(done.findings)


def test_the_shipped_level1_recipe_has_its_events_and_its_requirements():
    recipe = load_recipe(source := find_source("l1_q8"))
    sample = recipe.sample([])
    assert sample.reference(None) == "dijet" and "simulated" in sample.origin and len(sample.classes) == 5
    assert recipe.panel(sample, "dijet").inputs.names[27] == "jet0_pt"
    keeps, drops = read_requirements(source.parent / recipe.requirements)
    assert (keeps.fires, keeps.others, drops.fires, drops.inputs) == (True, "any", False, {})
    rows = sample.classes["h4l"][:200]
    design = blindmap.convert(recipe.network(57), score="output:0")
    assert design.is_exact and np.array_equal(design.predict(rows), design.predict(rows, "quantized"))


def test_a_torch_network_is_trained_where_its_region_is_worst():
    import torch

    from blindmap.networks.repair_training import TargetScores, hold_scores

    model = torch.nn.Linear(2, 1)
    with torch.no_grad():
        model.weight[:], model.bias[:] = torch.tensor([[0.5, 0.3]]), 0
    # The one event that it is given is in its band already, and the corner (2, -4) is not.
    start, low, high = np.float32([[[3, 0]], [[2, -4]], [[4, 4]]])
    region = TargetScores(start, np.array([[1, 1e30]]), (low, high), -1)
    hold_scores(model, lambda outputs: outputs[:, 0], [region], 1, np.random.default_rng(0))
    assert model(torch.tensor([[2.0, -4], [2, 4]])).min() > 0.95
