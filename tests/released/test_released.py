"""The two promises: a released name keeps working, and a released file keeps opening."""

import json
import runpy
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from blindmap import aliases, cli
from blindmap.deploy.recipe import DeployOptions, load_recipe
from blindmap.deploy.run import Origin, deploy
from released import interface

HERE, SHARED = Path(__file__).parent, Path(__file__).parents[3] / "shared" / "released"
needs_shared = pytest.mark.skipif(
    not SHARED.exists(), reason="the larger samples are not beside the checkout"
)
RECORDED = json.loads((HERE / "1fdee50" / "interface.json").read_text())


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


def test_every_released_name_argument_and_flag_works():
    assert len(RECORDED["names"]) > 300 and not list(interface.breaks(RECORDED))


@pytest.mark.parametrize(
    ("names", "commands"),
    [
        ({"blindmap:vanished": None}, {}),
        ({"blindmap.vanished:convert": None}, {}),
        ({"blindmap:Design.vanished": None}, {}),
        ({"blindmap.report:write_page": "path page * save_figures="}, {}),
        ({"blindmap.report:write_page": "page path * vanished="}, {}),
        ({"blindmap.report:write_page": "page path= *"}, {}),
        ({"blindmap.report:write_page": "page *"}, {}),
        ({}, {"blindmap deploy": "--vanished"}),
        ({}, {"blindmap vanished": ""}),
    ],
)
def test_the_checker_sees_each_kind_of_break(names, commands):
    assert len(list(interface.breaks({"names": names, "commands": commands}))) == 1


def test_every_alias_leads_to_todays_object():
    for old, new in aliases.NAMES.items():
        assert interface.find(old) is interface.find(new) is not interface.MISSING, old
    for old, new in aliases.MODULES.items():
        for name, value in vars(import_module(new)).items():
            assert name.startswith("__") or getattr(import_module(old), name) is value
    for old in aliases.MEMBERS:
        assert interface.find(old) is not interface.MISSING, old


@needs_shared
def test_the_shared_checker_agrees():
    shared_breaks = runpy.run_path(str(SHARED / "interface.py"))["breaks"]
    assert not list(shared_breaks(json.loads((SHARED / "1fdee50" / "interface.json").read_text())))


def test_a_store_gives_the_same_windows(stored, capsys):
    (run,), (result,) = Path().glob("next.np?"), [*Path().glob("scan.json"), *Path().glob("scan/*.json")]
    before = json.loads(result.read_text())["windows"]
    assert any(window["anomalous"] for window in before)
    assert (
        within(printed(capsys, f"dqm scan {run} --store store --out scan --no-page")["windows"], before)
        == before
    )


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
