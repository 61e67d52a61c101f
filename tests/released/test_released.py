"""A file that a released version stored keeps opening."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from blindmap import cli
from blindmap.deploy.run import deploy
from blindmap.deployments.options import DeployOptions, Origin
from blindmap.sources.recipes import load_recipe

HERE, SHARED = Path(__file__).parent, Path(__file__).parents[3] / "shared" / "released"
PLACE = ("row", "column", "depth", "kind")
needs_shared = pytest.mark.skipif(
    not SHARED.exists(), reason="the larger samples are not beside the checkout"
)


@pytest.fixture(params=[HERE, pytest.param(SHARED, marks=needs_shared)], ids=["ours", "shared"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param / "1fdee50", tmp_path / "copy"))


def printed(capsys, command):
    assert cli.run([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def within(now, before):
    """`now` without the keys that have been added since, and without sentences, which may be reworded."""
    if isinstance(before, dict):
        return {key: value if key == "warnings" else within(now[key], value) for key, value in before.items()}
    return [within(*pair) for pair in zip(now, before, strict=True)] if isinstance(before, list) else now


def test_a_store_flags_the_same_windows_and_channels(tmp_path, monkeypatch, capsys):
    """Today's rule judges it, so its Z and its scores are not the stored ones."""

    def decisions(windows):
        return [
            (
                each["first_ls"],
                each["last_ls"],
                each["anomalous"],
                [[c[key] for key in PLACE] for c in each["channels"]],
            )
            for each in windows
        ]

    monkeypatch.chdir(shutil.copytree(HERE / "1fdee50", tmp_path / "copy"))
    before = json.loads(Path("scan/next.npy.json").read_text())["windows"]
    now = printed(capsys, "dqm scan next.npy --store store --out scan --no-page")["windows"]
    assert decisions(now) == decisions(before) and any(window["anomalous"] for window in before)


def test_a_deployed_model_gives_the_same_outputs(stored, capsys):
    printed(capsys, "predict deployment/model.keras x.npy --out now.npy")
    assert np.array_equal(np.load("now.npy"), np.load("y.npy")) and len(np.unique(np.load("y.npy"))) > 1


def test_stored_scores_give_the_same_retention(stored, capsys):
    before = json.loads(Path("retention.json").read_text())
    alphas = " ".join(
        f"--alpha {each['alpha']}" for each in before["operating_points"] if not each["skipped"]
    )
    now = printed(capsys, f"retention deployment/scores.parquet --reference {before['reference']} {alphas}")
    assert within(now["rows"], before["rows"]) == before["rows"] != []


def test_a_deployment_is_replaced_and_loses_no_file_of_the_users(stored):
    out = Path("deployment")
    assert Origin.read(out).failure is None
    mine = [out / "notes.txt", *(rtl / "my_wrapper.v" for rtl in out.glob("rtl"))]
    Path("toy.py").write_text("from synthesis.toy import Toy\nrecipe = Toy()\n")
    for file in mine:
        file.write_text("mine")
    for _ in range(2):
        deploy(DeployOptions("toy", Path("toy.py"), out))
        assert [file.read_text() for file in mine] == ["mine"] * len(mine)
        assert Origin.read(out).options.name == "toy" and not (out / "scores.parquet").exists()


@pytest.mark.parametrize(
    "text",
    [
        "from blindmap.sweep.recipe import trigger_recipe\nrecipe = trigger_recipe('vae_q8')[0]",
        "from blindmap.sweep import compressed\n"
        "recipe = compressed('vae_q8', weight_bits=4, activation_bits=6, sparsity=0.5, seed=0)",
    ],
)
def test_the_recipes_that_a_sweep_wrote_load(text, tmp_path):
    (tmp_path / "chosen.py").write_text(text)
    assert load_recipe(tmp_path / "chosen.py").constituents == 19
