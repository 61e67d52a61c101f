"""What a user of notebooks and scripts expects: globs, a helper beside a recipe, frames, and a threshold."""

import sys
from pathlib import Path

import numpy as np
import pytest

import blindmap
from blindmap.metrics import analyse
from blindmap.sources.recipes import load_recipe
from support.projects import dense, port, write_project


def test_a_recipe_imports_its_own_neighbour_and_not_another_recipes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "my_settings.py").write_text(f"MODEL = '{name}.keras'")
        text = (
            "from my_settings import MODEL\nfrom blindmap.deploy.trigger import Trained\nrecipe = "
            "Trained(MODEL)"
        )
        (tmp_path / name / "recipe.py").write_text(text)
    assert [load_recipe(tmp_path / x / "recipe.py").model for x in ("one", "two")] == [
        "one.keras",
        "two.keras",
    ]


def test_globs_are_classes_and_a_reconstruction_error_gets_a_threshold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project, rng = (
        write_project(Path("halving"), [port(2), dense("half", np.eye(2) / 2)]),
        np.random.default_rng(0),
    )
    for name, spread in (("bkg_1", 1), ("bkg_2", 1), ("sig_1", 4)):
        np.save(name, rng.normal(0, spread, (300, 2)))
    options = {"score": "error", "alpha": 0.1, "stages": "emulator"}
    deployment = blindmap.deploy_model(project, "out", data=["bkg_*.npy", "sig_*.npy"], **options)
    scores, (point,) = deployment.to_dataframe("scores"), deployment.summary["operating_points"]
    setting = scores.query("`class` == 'bkg' and split == 'calibration'")["emulator"]
    assert len(setting) == 400 and (setting > point["threshold"]).sum() == 40
    assert (point["comparison"], point["threshold_code"]) == (">", None)
    (row,) = deployment.to_dataframe().to_dict("records")
    assert (
        row["detection_low"]
        < point["kept"]["sig"]["events"] / 100
        == row["detection"]
        < row["detection_high"]
    )
    assert "no two stages were compared" in deployment.summary["verdict"]["text"]


def test_an_analysis_gives_any_of_its_tables_as_a_frame():
    scores = np.random.default_rng(0).normal(size=(3, 400))
    analysis = analyse(["a", "b"] * 200, dict(zip("xyz", scores, strict=True)), "a", [0.1])
    frame = analysis.to_dataframe("overlap")
    assert frame["phi_low"].tolist() == [row.phi.ci[0] for row in analysis.overlap] and len(frame) == 3
    with pytest.raises(blindmap.InputError, match="overlap"):
        analysis.to_dataframe("overlaps")
