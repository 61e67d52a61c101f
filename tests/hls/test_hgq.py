"""HGQ2: its files, and the graphs that hls4ml makes of them."""

import json

import hls4ml
import numpy as np

import blindmap
from blindmap import cli
from blindmap.networks.frameworks import keras
from blindmap.networks.hgq_support import load_hgq
from blindmap.quiet import quietly
from fuzz.keras_layers import set_widths


def with_widths(port, output):
    model = keras.Model(port, output)
    set_widths(model, np.random.default_rng(1))
    return model


def test_an_attention_block_is_deployed_from_its_file_and_audited(tmp_path, capsys):
    keras.utils.set_random_seed(0)
    layers, port = load_hgq().layers, keras.Input((2, 3))
    mixed = layers.QMultiHeadAttention(1, 2)(port, port)
    with_widths(port, layers.QDense(1)(keras.layers.Flatten()(mixed))).save(tmp_path / "m.keras")
    assert cli.run(["deploy", str(tmp_path / "m.keras"), "--out", str(tmp_path / "out"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["faithful"] and not summary["departures"]
    assert [summary["stages"][stage]["mismatches"] for stage in ("hls", "emulator", "rtl")] == [0, 0, 0]
    assert blindmap.audit_folders(tmp_path / "out", tmp_path / "audit", stage="emulator").summary["agree"]


def test_hls4mls_own_graph_with_zero_width_channels(tmp_path):
    keras.utils.set_random_seed(0)
    layers, port = load_hgq().layers, keras.Input((6,))
    model = with_widths(port, layers.QDense(2)((hidden := layers.QDense(8, "relu"))(port)))
    hidden.iq.quantizer._f.assign(np.float32([[3, -9, 2, 4, -9, 1]]))
    x = np.random.default_rng(0).normal(0, 2, (200, 6)).astype(np.float32)
    with quietly():
        graph = hls4ml.converters.convert_from_keras_model(model, output_dir=str(tmp_path), backend="Vitis")
    expected = np.asarray(model(x))
    assert len(np.unique(expected)) > 20
    for design, stages in (
        (blindmap.convert(graph), ("hls", "emulator")),
        (blindmap.convert(model), ("emulator",)),
    ):
        assert all(np.array_equal(design.predict(x, stage), expected) for stage in stages)
