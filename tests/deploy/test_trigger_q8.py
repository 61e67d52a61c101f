"""The shipped anomaly trigger, on a few hundred jets."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from blindmap import InputError, cli, deploy_model
from blindmap.data.sample import load_sample
from blindmap.deploy.recipe import find_source, load_recipe

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def jets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jets")
    for name, events in load_sample([], limit=1000).classes.items():
        np.save(folder / f"{name}.npy", events)
    return sorted(folder.iterdir())


def test_it_keeps_top_jets_in_rtl_and_is_set_beside_its_controls(jets, tmp_path, capsys):
    summary = deploy_model("trigger_q8", out=tmp_path / "out", data=jets, alpha=[0.01]).summary
    assert summary["agree"] and summary["faithful"] and not summary["departures"]
    assert summary["stages"]["rtl"]["mismatches"] == 0
    capsys.readouterr()
    runpy.run_path(ROOT / "examples/trigger_controls.py")["main"](tmp_path / "out", tmp_path / "mass.png")
    top = capsys.readouterr().out.splitlines()[1]
    rtl, mass, tau32, _ = (float(cell.split("%")[0]) for cell in top.split(" | ")[1:])
    assert min(rtl, tau32) > mass + 5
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
