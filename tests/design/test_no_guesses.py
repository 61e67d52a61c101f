"""Where the files do not settle a question, a command refuses. And no output replaces a user's file."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

import blindmap
from blindmap import InputError, cli
from blindmap.data.level1 import random_level1, write_level1
from blindmap.data.sample import load_sample
from blindmap.networks.frameworks import keras
from support.networks import tiny_trigger
from support.projects import cms_project, dense, integer_project, port, write_project

RNG = np.random.default_rng(0)
X = RNG.integers(-9, 9, (200, 4)).astype(float)


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    integer_project(folder / "one", np.array([[1], [2], [3], [4]]))
    integer_project(folder / "two", np.arange(8).reshape(4, 2))
    integer_project(folder / "bare", np.ones((57, 1)))
    cms_project(folder / "wrapped", np.ones((57, 1)))
    flatten = {"class_name": "Reshape", "name": "flat", "target_shape": [24]}
    write_project(folder / "image", [port(8, 3), flatten, dense("dense", np.ones((24, 1)))])
    return folder


@pytest.fixture(autouse=True)
def here(projects, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for project in projects.iterdir():
        Path(project.name).symlink_to(project)
    for command in ("audit", "deploy"):
        monkeypatch.setattr(f"blindmap.{command}.report.write_page", lambda page, path: None)
    monkeypatch.setattr("blindmap.deploy.report.retention_sections", lambda analysis: ())
    monkeypatch.setattr("blindmap.audit.answers.retention_sections", lambda analysis: ())
    np.save("qcd.npy", X)
    np.save("top.npy", 2 * X)


@pytest.fixture
def refused(capsys):
    def check(command, cause):
        assert cli.run(command.split()) == 2
        assert cause in capsys.readouterr().err

    return check


def test_one_of_several_outputs_is_no_score(refused):
    for command in (
        "deploy two --data qcd.npy top.npy",
        "deploy two --threshold 5",
        "audit two --threshold 5",
    ):
        refused(command, "has 2 outputs. Give --score")
    refused("predict two qcd.npy --score design --out y.npy", "has 2 outputs")
    with pytest.raises(InputError, match="has 2 outputs"):
        blindmap.convert("two").scores(X)
    found = blindmap.audit_folders("two", "out", data=["qcd.npy", "top.npy"], stage="emulator")
    assert found.summary["agree"] and found.summary["designs"][0]["score"] is None
    refused("retention out/scores.parquet --reference qcd", "0 columns that could be scores")


@pytest.mark.parametrize(
    "names", [("nugun", "signal_data"), ("qcd_like_signal", "other"), ("qcd", "background")]
)
def test_a_reference_is_not_guessed(names, refused):
    for name in names:
        np.save(name, X)
    for command in ("audit one --stage emulator", "deploy one"):
        refused(f"{command} --data {names[0]}.npy {names[1]}.npy --alpha 0.1", "Give --reference")


def test_transposed_events_are_refused(refused):
    np.save("x.npy", x := RNG.normal(size=(20, 8, 3)))
    np.save("turned.npy", x.transpose(0, 2, 1))
    np.savez("turned.npz", qcd=x.transpose(0, 2, 1))
    design = blindmap.convert("image")
    assert np.array_equal(design.predict(x[..., None]), design.predict(x.reshape(20, 24)))
    with pytest.raises(InputError, match=r"shape \(8, 3\)"):
        design.predict(np.load("turned.npy"))
    for file in ("turned.npy", "turned.npz"):
        for command in (
            "predict image",
            "audit image --data",
            "audit image --hls-events 5 --data",
            "deploy image --data",
        ):
            refused(f"{command} {file} --out out", "shape (8, 3)")


def test_a_precision_comes_from_all_the_files():
    keras.utils.set_random_seed(0)
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)]).save("float.keras")
    np.save("top.npy", 1000 * X)
    assert cli.run(["predict", "float.keras", "qcd.npy", "top.npy", "--out", "out"]) == 0
    both = np.vstack([X, 1000 * X])
    expected = blindmap.convert("float.keras", events=both, write=False).predict(both)
    assert np.array_equal(np.vstack([np.load("out/qcd.npy"), np.load("out/top.npy")]), expected)


def test_a_recipes_layer_settings_reach_predict():
    tiny_trigger().save("tiny.keras")
    layers = {"first": {"Precision": {"weight": "ap_fixed<3,2>"}}}
    Path("recipe.py").write_text(
        f"from blindmap.deploy.trigger import Trained\nrecipe = Trained('tiny.keras', hls_layers={layers})"
    )
    np.save("x.npy", x := RNG.normal(size=(60, 4)))
    for model in ("recipe.py", "tiny.keras"):
        assert cli.run(["predict", model, "x.npy", "--out", f"{model}.npy"]) == 0
    blindmap.deploy_model("recipe.py", "out", stages="emulator")
    assert np.array_equal(np.load("recipe.py.npy"), blindmap.convert("out", emulator_only=True).predict(x))
    assert not np.array_equal(np.load("recipe.py.npy"), np.load("tiny.keras.npy"))


def write_nano(path, collections, events=20):
    import awkward

    branches = {"MET_pt": np.ones(events), "MET_phi": np.zeros(events)}
    for name in collections:
        for field in ("pt", "eta", "phi", "etSumType"):
            branches[f"{name}_{field}"] = awkward.Array([[2.0]] * events)
    with uproot.recreate(path) as file:
        file["Events"] = branches


def test_a_level1_network_takes_only_whole_level1_events(refused):
    reconstructed, level1 = ("Electron", "Muon", "Jet"), ("L1Mu", "L1EG", "L1Jet", "L1EtSum")
    write_nano("reco.root", reconstructed)
    write_nano("both.root", reconstructed + level1)
    write_nano("no_muons.root", level1[1:])
    for file in ("both", "no_muons"):
        assert cli.run(["events", f"{file}.root", "--out", f"{file}.parquet"]) == 0
    for project in ("wrapped", "bare"):
        for command in ("predict {}", "audit {} --data", "deploy {} --data"):
            start = command.format(project)
            refused(f"{start} reco.root --out out", "reconstructed objects")
            for file in ("no_muons.root", "no_muons.parquet"):
                refused(f"{start} {file} --out out", "lacks the Level-1 collection 'L1Mu'")
    for file in ("both.root", "both.parquet"):
        assert cli.run(["predict", "bare", file, "--out", f"{file}.npy"]) == 0
    assert np.array_equal(np.load("both.root.npy"), np.load("both.parquet.npy"))
    Path("reco.toml").write_text('[inputs]\nkind = "trigger objects"')
    assert cli.run(["predict", "bare", "both.root", "--config", "reco.toml", "--out", "reco.npy"]) == 0
    assert not np.array_equal(np.load("reco.npy"), np.load("both.root.npy"))


def test_level1_events_that_were_stored_without_the_key_still_say_what_they_lack(refused):
    write_level1(
        {"l1": replace(random_level1(9), origin="it has no L1EG, so those slots are empty")},
        Path("l1.parquet"),
    )
    table = pq.read_table("l1.parquet")
    about = json.loads(table.schema.metadata[b"blindmap.level1"])
    del about["missing"]
    pq.write_table(table.replace_schema_metadata({"blindmap.level1": json.dumps(about)}), "l1.parquet")
    refused("predict bare l1.parquet --out y.npy", "lacks the Level-1 collection 'L1EG'")


JET_RECIPE = """
from blindmap.deploy.trigger import Trigger
from blindmap.networks.frameworks import keras, qkeras

def network(features):
    keras.utils.set_random_seed(0)
    bits = qkeras.quantized_bits(8, 2, alpha=1)
    dense = qkeras.QDense(1, kernel_quantizer=bits)
    return keras.Sequential([keras.Input((features,)), qkeras.QActivation(bits), dense])

recipe = Trigger(network, lambda model, events: model, jet_features=lambda jets: jets[:, :6, 0] / 100)
"""


def test_jets_are_read_as_the_deployments_recipe_read_them(refused):
    jets = load_sample([], limit=60).classes["qcd"]
    weights = np.where(np.arange(60) % 2, 5.0, 1.0)
    np.savez(
        "jets.npz",
        pt=jets[..., 0],
        eta=jets[..., 1],
        phi=jets[..., 2],
        label=np.arange(60) % 2 * 1,
        weight=weights,
    )
    Path("recipe.py").write_text(JET_RECIPE)
    blindmap.deploy_model("recipe.py", "out", data="jets.npz", stages="emulator", alpha=0.2)
    table = pq.read_table("out/scores.parquet").to_pydict()
    assert cli.run(["predict", "out", "jets.npz", "--out", "y.npy"]) == 0
    assert np.load("y.npy")[table["source_event"], 0].tolist() == table["emulator"]
    assert weights[table["source_event"]].tolist() == table["weight"]
    blindmap.audit_folders("out", "audit", data="jets.npz", stage="emulator")
    assert sorted(pq.read_table("audit/scores.parquet")["hls"].to_pylist()) == sorted(
        np.load("y.npy").ravel()
    )

    Path("recipe.py").write_text(JET_RECIPE.replace("/ 100", "/ 50"))
    refused("predict out jets.npz --out y.npy", "have changed since it was trained")
    Path("recipe.py").unlink()
    refused("audit out --data jets.npz", "that file is gone")


def test_a_files_weights_count_unless_they_are_declined(refused):
    Path("names.toml").write_text('[inputs]\nnames = ["a", "b", "c", "d"]')
    scores, weights = X @ [1, 2, 3, 4], RNG.integers(1, 9, len(X)).astype(float)
    for name, x in {"qcd": X, "top": 2 * X}.items():
        pq.write_table(
            pa.table({"genWeight": weights, **dict(zip("dcba", x.T[::-1], strict=True))}), f"{name}.parquet"
        )
    asked = {
        "data": ["qcd.parquet", "top.parquet"],
        "config": "names.toml",
        "alpha": 0.2,
        "stage": "emulator",
    }
    for weight, expected in ((None, weights), ("none", None)):
        (row,) = blindmap.audit_folders("one", "out", weight=weight, **asked).summary["retention"]["rows"]
        assert row["detection"] == pytest.approx(np.average(2 * scores > row["threshold"], weights=expected))
    refused(
        "audit one --config names.toml --data qcd.parquet top.parquet --weight wieght", "no column of weights"
    )


def test_predict_replaces_no_input_and_no_file_of_the_users(refused):
    tiny_trigger().save("m.keras")
    shutil.copytree("one", "copy")
    Path("run2").mkdir()
    np.save("run2/qcd.npy", X[:7])
    Path("link.npy").symlink_to("qcd.npy")
    files = [*filter(Path.is_file, Path().rglob("*"))]
    before = list(map(Path.read_bytes, files))
    refused("predict m.keras qcd.npy --out m.keras", "would replace the input m.keras")
    refused("predict one qcd.npy --out link.npy", "would replace the input qcd.npy")
    refused("predict copy qcd.npy --out copy/firmware/weights/w2.txt", "no .npy file")
    refused("predict one qcd.npy top.npy --out run2", "blindmap did not make it")
    assert list(map(Path.read_bytes, files)) == before


def test_deploy_and_audit_replace_no_input(refused):
    blindmap.deploy_model("one", "out", stages="emulator")
    blindmap.audit_folders("one", "audit", stage="emulator")
    refused("deploy one --data out/scores.parquet --out out", "would replace the input")
    refused("audit one --data audit/scores.parquet --out audit", "would replace the input")
    assert Path("out/scores.parquet").exists() and Path("audit/scores.parquet").exists()


def test_a_command_that_cannot_weight_events_refuses_weights(refused):
    jets = load_sample([], limit=20).classes["qcd"]
    angles = dict(zip(("pt", "eta", "phi"), np.moveaxis(jets, -1, 0), strict=True))
    np.savez("jets.npz", **angles, label=np.arange(20) % 2, weight=np.arange(20.0))
    Path("recipe.py").write_text(JET_RECIPE)
    refused("sweep recipe.py --data jets.npz", "give --weight none")
    refused("sweep recipe.py --data jets.npz --weight none", "a rate of")


def test_synth_sees_that_a_recipes_data_file_has_changed(monkeypatch):
    from blindmap.deploy import run

    np.save("gain.npy", 1.0)
    Path("toy.py").write_text(
        "import numpy\nfrom synthesis.toy import Toy\nrecipe = Toy()\nnumpy.load('gain.npy')"
    )
    folder, again = run.current_deployment("toy.py", None), []
    monkeypatch.setattr(run, "deploy", again.append)
    assert run.current_deployment("toy.py", None) == folder and not again
    np.save("gain.npy", 2.0)
    assert run.current_deployment("toy.py", None) == folder and len(again) == 1
