"""One design gives one answer, whatever it is opened from and however it is asked."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import blindmap
from blindmap import InputError, cli
from blindmap.networks.frameworks import keras

TRAINING = """
from blindmap.deploy.trigger import Trigger
from blindmap.networks.frameworks import keras, qkeras

def network(features):
    keras.utils.set_random_seed(0)
    bits = qkeras.quantized_bits(8, 2, alpha=1)
    dense = qkeras.QDense(3, kernel_quantizer=bits, bias_quantizer=bits, name="dense")
    layers = [qkeras.QActivation(bits), dense, qkeras.QActivation(bits)]
    return keras.Sequential([keras.Input((features,)), *layers])

recipe = Trigger(network=network, train=lambda model, events: model, score="squares")
"""
TRAINED = """
from blindmap import Scaling
from blindmap.deploy.trigger import Trained

recipe = Trained({model!r}, score="squares", scaling=Scaling({mean}, {scale}))
"""
RNG = np.random.default_rng(0)
EVENTS = {"background": RNG.normal(40, 10, (300, 2, 3)), "signal": RNG.normal(40, 20, (90, 2, 3))}
THRESHOLD = 9000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A recipe's deployment, and the same design as every other kind of source."""
    folder = tmp_path_factory.mktemp("sources")
    for name, x in EVENTS.items():
        np.save(folder / f"{name}.npy", x)
    (folder / "training.py").write_text(TRAINING)
    data = [folder / f"{name}.npy" for name in EVENTS]
    found = blindmap.deploy_model(
        folder / "training.py", folder / "deployment", data=data, threshold=THRESHOLD
    )
    scaling = found.summary["data"]["standardized"]

    shutil.copy(folder / "deployment/model.keras", folder)
    (folder / "trained.py").write_text(TRAINED.format(model=str(folder / "model.keras"), **scaling))
    (folder / "model.toml").write_text(
        'score = "squares"\n[scaling]\nmean = {mean}\nscale = {scale}'.format(**scaling)
    )
    shutil.copy(
        folder / "model.toml",
        shutil.copytree(folder / "deployment/hls", folder / "project") / "blindmap.toml",
    )
    for kind in ("patterns", "cmssw"):
        blindmap.export_design(folder / "deployment", kind, folder / kind)
    (shutil.copytree(folder / "deployment", folder / "released") / "design.json").unlink()
    return folder


@pytest.fixture(scope="module")
def expected(folder):
    """By Keras, on events that are standardized here."""
    scaling = json.loads((folder / "deployment/summary.json").read_text())["data"]["standardized"]
    model, scores = keras.saving.load_model(folder / "model.keras"), {}
    for name, x in EVENTS.items():
        rows = (x.reshape(-1, 6).astype(np.float32) - np.array(scaling["mean"])) / scaling["scale"]
        scores[name] = np.square(np.asarray(model(rows.astype(np.float32)), float)).sum(axis=1)
    assert len(np.unique(scores["signal"])) > 80
    return scores


@pytest.fixture(autouse=True)
def quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("blindmap.audit.blind_map_views._input_plot", lambda name, sweeps: "")
    for command in ("audit", "deploy"):
        monkeypatch.setattr(f"blindmap.{command}.report.write_page", lambda page, path: None)
    monkeypatch.setattr("blindmap.deploy.report.retention_sections", lambda analysis: ())


def assert_stored(out, expected, stages):
    table = pq.read_table(Path(out, "scores.parquet")).to_pydict()
    wanted = [expected[name][event] for name, event in zip(table["class"], table["event"], strict=True)]
    assert len(wanted) > 200 and all(table[stage] == wanted for stage in stages)


@pytest.mark.parametrize(
    "name", ["trained.py", "model.keras", "project", "deployment", "released", "patterns", "cmssw"]
)
def test_every_source_gives_the_same_scores_from_every_command(folder, expected, name):
    source, config = folder / name, folder / "model.toml" if name == "model.keras" else None
    # A Keras model states that its input is flat, until a deployment records how its events are shaped.
    flat = name in ("trained.py", "model.keras")
    for key, x in EVENTS.items():
        np.save(f"{key}.npy", x := x.reshape(-1, 6) if flat else x)
        Path(key).mkdir()
        for number, part in enumerate(np.array_split(x, 2)):
            np.save(f"{key}/{number}.npy", part)
    data, signal = [f"{key}.npy" for key in EVENTS], expected["signal"]

    design = blindmap.convert(source, config=config)
    assert np.array_equal(design.scores(np.load("signal.npy")), signal)
    assert np.array_equal(design.scores(np.load("signal.npy"), "hls"), signal)

    predict = ["predict", str(source), "--score", "design", *(["--config", str(config)] if config else [])]
    assert cli.run([*predict, "signal.npy", "--out", "one.npy"]) == 0
    assert np.array_equal(np.load("one.npy").ravel(), signal)
    assert cli.run([*predict, "signal/*.npy", "--out", "many"]) == 0
    assert np.array_equal(np.concatenate([np.load(f"many/{n}.npy") for n in (0, 1)]).ravel(), signal)

    for out, files in {"whole": data, "parts": [f"{key}/*.npy" for key in EVENTS]}.items():
        assert blindmap.audit_folders(source, out, data=files, config=config, stage="emulator").summary[
            "agree"
        ]
        assert_stored(out, expected, ["hls", "emulator"])

    blindmap.deploy_model(source, "again", data=data, config=config, stages="emulator")
    assert_stored("again", expected, ["emulator"])
    assert np.array_equal(
        blindmap.convert("again", emulator_only=True).scores(EVENTS["signal"].reshape(-1, 6)), signal
    )


def test_a_recipe_that_trains_gives_those_scores_in_every_stage(folder, expected):
    assert_stored(folder / "deployment", expected, ["quantized", "hls", "emulator", "rtl"])
    design = blindmap.convert(
        folder / "training.py", data=[folder / f"{name}.npy" for name in EVENTS], write=False
    )
    assert np.array_equal(design.scores(EVENTS["signal"]), expected["signal"])
    stored = blindmap.convert(folder / "deployment")
    for stage in ("quantized", "rtl"):
        assert np.array_equal(stored.scores(EVENTS["signal"], stage), expected["signal"])


def test_the_scaling_is_what_makes_them_equal(folder, expected):
    bare = blindmap.convert(folder / "deployment/hls", score="squares")
    assert np.mean(bare.scores(EVENTS["signal"]) == expected["signal"]) < 0.1


@pytest.mark.parametrize("name", ["deployment", "released", "patterns"])
def test_thresholds_travel_with_the_design(folder, expected, name):
    design, fires = blindmap.convert(folder / name), expected["signal"] * 32**2 >= THRESHOLD
    assert np.array_equal(design.decisions(EVENTS["signal"])[:, 0], fires) and 0 < fires.sum() < len(fires)
    found = blindmap.audit_folders(folder / name, "out", data=folder / "signal.npy", stage="emulator")
    (audited,) = found.summary["designs"]
    assert audited["thresholds"][0]["kept"] == fires.sum()
    assert blindmap.convert(folder / name, score="output:1").thresholds == ()


def test_an_audit_speaks_in_the_users_units(folder):
    found = blindmap.audit_folders(folder / "deployment", "out", data=folder / "signal.npy", stage="emulator")
    (audited,), x = found.summary["designs"], EVENTS["signal"].reshape(-1, 6)
    for clipped in audited["clipped_inputs"]:
        assert np.isclose(x[:, clipped["column"]], clipped["greatest"], 1e-5).any()
    starts = [each["values"][0] for each in audited["blind_map"]["sweeps"]]
    assert audited["clipped_inputs"] and np.allclose(starts, np.median(x, axis=0))


def test_a_deployment_remembers_the_shape_of_its_events(folder, capsys):
    np.save("turned.npy", turned := EVENTS["signal"].transpose(0, 2, 1))
    with pytest.raises(InputError, match=r"shape \(2, 3\)"):
        blindmap.convert(folder / "deployment").predict(turned)
    for command in (
        ["predict", "turned.npy"],
        ["audit", "--data", "turned.npy"],
        ["deploy", "--data", "turned.npy"],
    ):
        assert cli.run([command[0], str(folder / "deployment"), *command[1:], "--out", "out"]) == 2
        assert "shape (2, 3)" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["design.json", "summary.json", "origin.json", "graph.json"])
def test_a_newer_format_is_refused(folder, name, capsys):
    file = shutil.copytree(folder / "deployment", Path("newer")) / name
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    for command in (
        ["predict", "newer", str(folder / "signal.npy")],
        ["audit", "newer"],
        ["export", "newer", "--to", "vhdl"],
    ):
        assert cli.run([*command, "--out", "out"]) == 2
        assert f"{name} has format 99" in capsys.readouterr().err


def test_synth_runs_cpp_that_the_deployment_did_not(folder, capsys):
    blindmap.deploy_model(folder / "trained.py", "out", stages="quantized,emulator,rtl", rtl_events=2)
    summary = json.loads(Path("out/summary.json").read_text())
    # As if hls4ml had written a wrong weight: the deployment vouches for the file as it is.
    header = next(Path("out/hls/firmware/weights").glob("w*.h"))
    header.write_text(header.read_text().replace("= {", "= {1.5 + ", 1))
    header.with_suffix(".txt").unlink()
    summary["files"] = {name: digest for name, digest in summary["files"].items() if header.stem not in name}
    Path("out/summary.json").write_text(json.dumps(summary))
    assert cli.run(["synth", "out", "--force"]) == 1
    assert "rtl differs from hls" in capsys.readouterr().err
