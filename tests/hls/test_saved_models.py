import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import blindmap
from blindmap import InputError, cli
from blindmap.networks.frameworks import keras
from support.networks import dense, fixed, tiny_trigger

SHARED = Path(__file__).parents[3] / "shared" / "data" / "models"
EVENTS = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
KERNEL, BIAS = np.arange(8, dtype=np.float32).reshape(4, 2) / 7 - 0.5, np.float32([0.3, -0.2])


def keras_2_description(**dense):
    bits = {"class_name": "quantized_bits", "config": {"bits": 4, "integer": 0, "alpha": 1}}
    layers = [
        ("InputLayer", {"batch_input_shape": [None, 4], "ragged": False, "name": "raw"}),
        ("QActivation", {"name": "cast", "activation": "quantized_bits(6,2,alpha=1)"}),
        ("QDense", {"name": "fc", "units": 2, "kernel_quantizer": bits, "bias_quantizer": bits} | dense),
    ]
    config = {"name": "old", "layers": [{"class_name": kind, "config": config} for kind, config in layers]}
    return {"class_name": "Sequential", "config": config, "keras_version": "2.4.0"}


def write_keras_2_weights(group):
    group.attrs.update(layer_names=[b"fc"], keras_version="2.4.0", backend="tensorflow")
    layer = group.create_group("fc")
    layer.attrs["weight_names"] = [b"fc/kernel:0", b"fc/bias:0"]
    layer["fc/kernel:0"], layer["fc/bias:0"] = KERNEL, BIAS


@pytest.fixture
def files(tmp_path):
    description = keras_2_description(kernel_constraint={"class_name": "Clip", "config": {}})
    (tmp_path / "old.json").write_text(json.dumps(description, indent=1), "utf-8-sig", newline="\r\n")
    with h5py.File(tmp_path / "old_weights.h5", "w") as file:
        write_keras_2_weights(file)
    with h5py.File(tmp_path / "whole.H5", "w") as file:
        file.attrs["model_config"] = json.dumps(description)
        write_keras_2_weights(file.create_group("model_weights"))
    return tmp_path


@pytest.mark.parametrize("name", ["old.json", "whole.H5"])
def test_keras_2_files_load_with_their_weights_and_quantizers(files, name):
    design = blindmap.convert(files / name)
    expected = np.rint(EVENTS * 8).clip(-32, 31) / 8 @ (np.rint(KERNEL * 8) / 8) + np.rint(BIAS * 8) / 8
    assert design.is_exact and np.array_equal(design.predict(EVENTS), expected)


def test_keras_3_json_loads_with_its_weights(tmp_path):
    model = tiny_trigger()
    (tmp_path / "new.json").write_text(model.to_json())
    model.save_weights(tmp_path / "new.weights.h5")
    assert np.array_equal(blindmap.convert(tmp_path / "new.json").predict(EVENTS), model(EVENTS))


def test_files_that_are_no_whole_model_are_named(files):
    shutil.copy(files / "old.json", files / "alone.json")
    (files / "cut.h5").write_bytes((files / "whole.H5").read_bytes()[:900])
    for name in ("empty.json", "empty.keras", "empty.onnx", "model.pt"):
        (files / name).touch()
    shutil.copy(files / "old_weights.h5", files / "empty_weights.h5")
    for name, message in {
        "alone.json": r"holds no weights\. Put them beside it, as alone_weights\.h5",
        "old_weights.h5": r"Give the model's \.json",
        "cut.h5": "Keras cannot load",
        "empty.json": "Keras cannot load",
        "empty.keras": "truncated",
        "empty.onnx": "is not a complete ONNX file",
        "model.pt": "can run code as they load",
    }.items():
        with pytest.raises(InputError, match=message):
            blindmap.convert(files / name)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_lambda_in_a_file_is_not_run(tmp_path, suffix):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Lambda(lambda x: 2 * x, name="code")])
    model.save(tmp_path / f"model{suffix}")
    with pytest.raises(InputError, match="Lambda"):
        blindmap.convert(tmp_path / f"model{suffix}")


def test_predict_gives_the_chosen_score_of_a_trained_recipe(files, monkeypatch):
    monkeypatch.chdir(files)
    (files / "mine.py").write_text(
        "from blindmap.deploy.trigger import Trained\nrecipe = Trained('old.json')\n"
    )
    np.save("x.npy", EVENTS)
    outputs = blindmap.convert("old.json").predict(EVENTS)
    for score, expected in {"squares": np.square(outputs).sum(axis=1), "Output: 1": outputs[:, 1]}.items():
        assert cli.run(["predict", "mine.py", "x.npy", "--score", score, "--out", "y.npy"]) == 0
        assert np.array_equal(np.load("y.npy"), expected[:, None])


@pytest.mark.skipif(not SHARED.exists(), reason="the public example models are not here")
def test_three_files_of_one_public_model_give_one_result():
    events = np.rint(np.random.default_rng(0).normal(size=(200, 16)) * 1024) / 1024
    names = ("qkeras_3layer.json", "qkeras-v3_3layer.keras", "qkeras_jettagging.onnx")
    first, *others = (blindmap.convert(SHARED / name) for name in names)
    assert [departure.layer for departure in first.departures] == ["fc1_input", "softmax"]
    assert np.array_equal(
        first.trace(events, "emulator")["output"], first.trace(events, "quantized")["output"]
    )
    assert np.abs(first.predict(events) - first.predict(events, "quantized")).max() < 0.005
    assert all(np.array_equal(design.predict(events), first.predict(events)) for design in others)


def test_three_files_of_one_written_model_give_one_result(files):
    """As public models are: no quantizer on the input, and a softmax at the end."""
    description = keras_2_description()
    raw, _, fc = description["config"]["layers"]
    softmax = {"class_name": "Activation", "config": {"name": "softmax", "activation": "softmax"}}
    description["config"]["layers"] = [raw, fc, softmax]
    (files / "old.json").write_text(json.dumps(description))

    port = keras.Input((4,), name="raw")
    logits = dense(port, KERNEL, BIAS, fixed(4, 0), fixed(4, 0), name="fc")
    keras.Model(port, keras.layers.Softmax(name="softmax")(logits)).save(files / "new.keras")

    constants = {"kernel": KERNEL, "bias": BIAS, "scale": 1 / 8, "zero": 0, "bits": 4}
    options = {"domain": "qonnx.custom_op.general", "signed": 1, "narrow": 0, "rounding_mode": "ROUND"}
    nodes = [
        *(
            helper.make_node("Quant", [n, "scale", "zero", "bits"], [f"q_{n}"], **options)
            for n in ("kernel", "bias")
        ),
        helper.make_node("MatMul", ["raw", "q_kernel"], ["product"]),
        helper.make_node("Add", ["product", "q_bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["shares"]),
    ]
    ports = [
        [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, size])]
        for n, size in (("raw", 4), ("shares", 2))
    ]
    weights = [numpy_helper.from_array(np.array(values, np.float32), n) for n, values in constants.items()]
    graph = helper.make_graph(nodes, "model", *ports, weights)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), files / "q.onnx"
    )

    events = np.rint(EVENTS * 1024) / 1024
    first, *others = (
        blindmap.convert(files / name, write=False) for name in ("old.json", "new.keras", "q.onnx")
    )
    assert [departure.layer for departure in first.departures] == ["raw", "softmax"]
    assert np.array_equal(first.trace(events, "emulator")["fc"], first.trace(events, "quantized")["fc"])
    assert 0 < np.abs(first.predict(events) - first.predict(events, "quantized")).max() < 0.005
    assert all(np.array_equal(design.predict(events), first.predict(events)) for design in others)


@pytest.mark.parametrize("name", ["old_weights.h5", "old.hdf5"])
def test_a_kept_graph_follows_the_weights_beside_a_description(files, name):
    weights, x = (files / "old_weights.h5").rename(files / name), np.ones((1, len(KERNEL)))
    before = blindmap.convert(files / "old.json", emulator_only=True).predict(x)
    with h5py.File(weights, "r+") as file:
        file["fc/fc/kernel:0"][...] = -np.asarray(KERNEL)
    after = blindmap.convert(files / "old.json", emulator_only=True).predict(x)
    assert np.array_equal(after, blindmap.convert(files / "old.json").predict(x, "quantized"))
    assert not np.array_equal(after, before)
