import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import blindmap
from blindmap import ToolError, cli, metrics
from blindmap.data.sample import shipped_jets
from blindmap.firmware.unrolled import UnrolledRtl
from blindmap.graph import Graph
from blindmap.networks.cached_training import trained
from blindmap.networks.frameworks import keras
from blindmap.sources.recipes import find_source, load_recipe
from support.networks import assert_exact, tiny_trigger

RECIPE = """
from functools import partial
from blindmap.deploy.trigger import Trigger
from blindmap.networks.vae_training import train_vae
from support.networks import tiny_trigger

train = partial(train_vae, hidden="hidden", mu="mu", beta=0.1, float_epochs=2, quantized_epochs=1)
recipe = Trigger(network=lambda features: tiny_trigger(), train=train)
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deploy")
    rng = np.random.default_rng(0)
    np.save(folder / "Background.npy", 500 + 40 * rng.normal(size=(1000, 4)))
    np.save(folder / "<b>signal.npy", 500 + 120 * rng.normal(size=(500, 4)))
    (folder / "my recipe.py").write_text(RECIPE)
    return folder


def deploy(files, out, *options):
    data = [str(files / name) for name in ("Background.npy", "<b>signal.npy")]
    return cli.run(["deploy", str(files / "my recipe.py"), "--data", *data, "--out", str(out), *options])


def test_a_recipe_sets_the_folded_engines_size(files, tmp_path, capsys):
    sized = RECIPE.replace("train=train", "train=train, engine=Engine(lanes=4)")
    (recipe := tmp_path / "sized.py").write_text(f"from blindmap.firmware.folded import Engine{sized}")
    command = ["deploy", str(recipe), "--data", str(files / "Background.npy"), "--out", str(tmp_path / "out")]
    assert cli.run(command) == 2
    assert "folded RTL only" in capsys.readouterr().err
    assert cli.run([*command, "--rtl", "folded"]) == 0
    assert json.loads((tmp_path / "out/rtl/engine.json").read_text())["parameters"]["LANES"] == 4


def test_a_recipe_runs_through_every_stage(files, tmp_path, capsys):
    out = tmp_path / "my dir" / "é"
    assert deploy(files, out, "--json") == 0
    printed = capsys.readouterr()
    summary = json.loads(printed.out)
    assert summary == json.loads((out / "summary.json").read_text())
    stages = summary["stages"]
    assert [stage["events"] for stage in stages.values()] == [900] * 5
    assert [stages[name]["mismatches"] for name in ("hls", "emulator", "rtl")] == [0, 0, 0]
    assert (stages["rtl"]["cocotb_events"], stages["rtl"]["interval_cycles"]) == (900, 1)
    assert "warning: Layer 'events' saturates" in printed.err and "Skipped" in printed.err

    table = {
        name: np.array(column) for name, column in pq.read_table(out / "scores.parquet").to_pydict().items()
    }
    assert np.array_equal(table["rtl"], table["quantized"]) and not np.array_equal(
        table["float"], table["hls"]
    )
    # The signal saturates the input, which the float model does not have.
    ordinary = table["class"] == "Background"
    assert np.corrcoef(table["float"][ordinary], table["hls"][ordinary])[0, 1] > 0.9
    reference = (table["class"] == "Background") & (table["split"] == "calibration")
    partner = (table["class"] == "<b>signal") & (table["split"] == "evaluation")
    (row,) = (row for row in summary["retention"]["rows"] if row["selector"] == "rtl")
    assert (
        row["detection"]
        == metrics.retention(table["rtl"][reference], table["rtl"][partner], 0.01).detection
        > 0.1
    )
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;signal" in page and "<b>signal" not in page and "data:image/png" in page
    assert len(np.loadtxt(out / "hls" / "tb_data" / "tb_output_predictions.dat")) == 900
    assert (out / "rtl" / "nn_my_recipe.sv").exists() and (out / "model.keras").exists()


def test_one_flipped_weight_bit_in_the_rtl_fails_the_check(files, tmp_path, capsys, monkeypatch):
    write = UnrolledRtl.write

    def write_with_a_flipped_bit(rtl):
        layer = rtl.graph["second"]
        weights = layer.op.weights.copy()
        weights[0, 0, 1] ^= 1
        broken = replace(layer, op=replace(layer.op, weights=weights))
        nodes = tuple(broken if node is layer else node for node in rtl.graph.nodes)
        write(UnrolledRtl(Graph(nodes, rtl.graph.output_names), rtl.folder, rtl.name))

    monkeypatch.setattr(UnrolledRtl, "write", write_with_a_flipped_bit)
    assert deploy(files, tmp_path) == 1
    stages = json.loads((tmp_path / "summary.json").read_text())["stages"]
    table = pq.read_table(tmp_path / "scores.parquet").to_pydict()
    wrong = np.flatnonzero(np.not_equal(table["rtl"], table["quantized"]))
    assert (stages["hls"]["mismatches"], stages["rtl"]["mismatches"]) == (0, len(wrong))
    assert f"First at event {wrong[0]}, layer 'mu', element 1" in capsys.readouterr().err


def test_a_float_model_names_its_departures_and_measures_their_drift(tmp_path, capsys):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((2,), name="raw"), keras.layers.Dense(2, "relu", name="plain")])
    model.save(tmp_path / "plain.keras")
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "data.npz", bkg=rng.normal(size=(600, 2)), odd=3 * rng.normal(size=(300, 2)))
    options = ["--data", str(tmp_path / "data.npz"), "--score", "error", "--precision", "ap_fixed<8,5>"]
    assert (
        cli.run(["deploy", str(tmp_path / "plain.keras"), *options, "--out", str(tmp_path / "out"), "--json"])
        == 0
    )
    printed = capsys.readouterr()
    summary = json.loads(printed.out)
    assert [departure["layer"] for departure in summary["departures"]] == ["raw", "plain"]
    assert "Not bit-exact at 'raw': an input with no quantizer" in printed.err
    for stage in ("emulator", "rtl"):
        facts = summary["stages"][stage]
        assert (
            facts["mismatches_against_hls"] == 0 < facts["mismatches"]
            and 0 < facts["largest_difference"] < 0.5
        )
    table = pq.read_table(tmp_path / "out" / "scores.parquet").to_pydict()
    event = np.load(tmp_path / "data.npz")[table["class"][0]][table["event"][:1]]
    assert table["float"][0] == pytest.approx(np.square(np.asarray(model(event)) - event).sum(), rel=1e-5)
    assert "hls" in {row["selector"] for row in summary["retention"]["drift"]}


def test_the_student_trains_on_images_of_jets_and_converts_exactly():
    recipe = load_recipe(find_source("student_q8"))
    jets = np.array([[[100.4, 0.01, 0.01], [2000, -0.79, 0.79], [0, 0, 0]]])
    (image,) = recipe.jet_features(jets)
    assert (image[9, 7], image[0, 13], image.sum()) == (100, 1023, 1123)
    images = np.random.default_rng(0).poisson(3, (20, 252)).astype(np.float32)
    keras.utils.set_random_seed(0)
    model = recipe.network(252)
    recipe.train(model, images, teacher_epochs=1, float_epochs=1, quantized_epochs=1)
    design = blindmap.convert(model)
    assert design.is_exact and design.graph["conv"].shape == (9, 7, 4)
    assert_exact(design, images, ["emulator"])


def test_a_failed_run_leaves_no_old_result(files, tmp_path, monkeypatch):
    def die(*_):
        raise ToolError("the simulator died")

    for name in (".blindmap", "summary.json", "report.html", "notes.txt"):
        (tmp_path / name).write_text("old")
    monkeypatch.setattr(UnrolledRtl, "run", die)
    assert deploy(files, tmp_path) == 1
    assert [(tmp_path / name).exists() for name in ("summary.json", "report.html", "notes.txt")] == [0, 0, 1]


def test_bad_usage_is_named_before_any_work(files, tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    (tmp_path / "empty.py").write_text("")
    (tmp_path / "broken.py").write_text("\n1 / 0\n")
    tiny_trigger().save(tmp_path / "four.keras")
    recipe, out = str(files / "my recipe.py"), ["--out", str(tmp_path / "out")]
    for arguments, message in [
        (["vae_q9"], "Did you mean vae_q8?"),
        ([recipe, "--out", str(tmp_path)], "report.html exists and blindmap did not make it"),
        ([recipe, "--data", "absent.npz", *out], "no data file absent.npz"),
        ([recipe, "--reference", "gluon", *out], "one of: qcd, top"),
        ([str(tmp_path / "empty.py"), *out], "defines no `recipe`"),
        ([str(tmp_path / "broken.py"), *out], "line 2 raised ZeroDivisionError"),
        ([str(tmp_path / "four.keras"), "--data", str(shipped_jets()), *out], "takes 4 features an event"),
        ([str(tmp_path / "four.keras"), "--score", "output:1", *out], "There is no output 1"),
        ([str(tmp_path / "four.keras"), "--score", "error", *out], "has 1 for 4"),
        ([recipe, "--score", "mse", *out], "A score is output:N"),
        ([recipe, "--precision", "float", *out], "A precision is written like"),
    ]:
        assert cli.run(["deploy", *arguments]) == 2
        assert message in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "mine" and not (tmp_path / "out").exists()


def test_training_is_seeded_and_cached_until_recipe_or_data_change(tmp_path, monkeypatch):
    recipe = load_recipe(find_source("ae_q8"))
    x, runs = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32), []

    def train(model, events):
        runs.append(1)
        return recipe.train(model, events, float_epochs=2, quantized_epochs=2)

    def weights(cache, events=x, source=b"one", seed=0):
        monkeypatch.setenv("BLINDMAP_CACHE", str(tmp_path / cache))
        models = trained(lambda: recipe.network(3), train, events, seed, source)
        return [model.encoder[0].weight.tolist() for model in models], len(runs)

    first, _ = weights("a")
    assert first[0] != first[1]
    assert weights("a") == (first, 1)
    assert weights("b") == (first, 2)
    assert weights("a", source=b"two") == (first, 3)
    assert weights("a", events=x + 1)[0] != first != weights("a", seed=1)[0]


def test_the_shipped_vae_has_the_stated_shape():
    model = load_recipe(find_source("vae_q8")).network(57)
    assert [w.shape for w in model.get_weights() if w.ndim == 2] == [(57, 32), (32, 16), (16, 8)]
