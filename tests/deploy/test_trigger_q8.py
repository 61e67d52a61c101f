"""The shipped anomaly trigger, on a few hundred jets."""

import runpy
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import blindmap
from blindmap import InputError, cli, metrics
from blindmap.data.panel import SCORED
from blindmap.data.sample import load_sample
from blindmap.networks.frameworks import keras
from blindmap.sources.recipes import find_source, load_recipe
from support.networks import assert_exact

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def jets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jets")
    for name, events in load_sample([], limit=1000).classes.items():
        np.savez(folder / f"{name}.npz", pt=events[..., 0], eta=events[..., 1], phi=events[..., 2])
    return sorted(folder.iterdir())


def test_trained_on_qcd_it_ranks_top_higher_and_converts_exactly(jets, monkeypatch):
    recipe = load_recipe(find_source("trigger_q8"))
    monkeypatch.setitem(recipe.train.__globals__, "FLOWS", 1)
    panel = recipe.panel(load_sample(jets), "qcd")
    keras.utils.set_random_seed(0)
    model = recipe.network(10)
    recipe.train(model, panel.training, panel.teacher_rows)
    design = blindmap.convert(model)
    assert design.is_exact
    assert_exact(design, panel.rows, ["emulator"])
    scores = design.predict(panel.rows, "emulator")[:, 0]
    assert metrics.auc(scores[panel.classes == "qcd"], scores[panel.classes == "top"]).ci[0] > 0.6


def test_the_controls_are_direct_counts(tmp_path, capsys):
    qcd, top = np.arange(2000.0) % 1000, np.arange(900.0, 1100)
    mass = np.r_[qcd, top]
    columns = {
        "mass": mass,
        "rtl": np.r_[qcd % 100 * 10 + qcd // 100, top - 50],
        "tau32": -np.r_[qcd, top + 50],
        "tau21": mass,
    }
    labels = {"class": np.repeat(["qcd", "top"], [2000, 200]), "split": np.repeat(SCORED, [1000, 1200])}
    pq.write_table(pa.table(columns | labels), tmp_path / "scores.parquet")
    runpy.run_path(ROOT / "examples/trigger_controls.py")["main"](tmp_path, tmp_path / "mass.png")
    _, kept, _, divergence = (line.split(" | ")[1:] for line in capsys.readouterr().out.splitlines()[:4])
    assert [float(cell.split("%")[0]) for cell in kept] == [30, 55, 80, 0]
    assert divergence[:2] == ["0.00", "0.76"]
    assert (tmp_path / "mass.png").read_bytes().startswith(b"\x89PNG")


def test_the_teacher_sees_the_networks_own_training_jets_and_no_other_kind(jets, tmp_path):
    recipe = load_recipe(find_source("trigger_q8"))
    both = type(recipe)(None, None, jet_features=recipe.jet_features, teacher_features=recipe.jet_features)
    panel = both.panel(load_sample(jets), "qcd")
    assert np.array_equal(panel.teacher_rows, panel.training) and len(panel.training) == 400
    np.save(tmp_path / "qcd.npy", np.zeros((50, 10)))
    with pytest.raises(InputError, match="teacher reads jets"):
        recipe.panel(load_sample([tmp_path / "qcd.npy"]), "qcd")


def test_a_sweep_refuses_its_learned_widths_before_training(jets, tmp_path, capsys):
    assert cli.run(["sweep", "trigger_q8", "--data", *map(str, jets), "--out", str(tmp_path / "out")]) == 2
    assert "learns its bit widths" in capsys.readouterr().err
