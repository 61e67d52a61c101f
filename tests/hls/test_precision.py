"""Precision where no quantizer gives one: derived, or as the user says, and the verdict on it."""

import json

import numpy as np
import pytest

import blindmap
from blindmap import InputError, cli
from blindmap.graph import Format
from blindmap.hls.settings import HlsSettings
from blindmap.networks.frameworks import keras, qkeras

COUNTS = np.random.default_rng(0).integers(0, 1024, (400, 6)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(4, "relu", name="hidden"), keras.layers.Dense(1, name="score")]
    return keras.Sequential([keras.Input((6,), name="counts"), *layers])


def error(design, model):
    expected = np.asarray(model(COUNTS))
    return np.quantile(np.abs(design.predict(COUNTS) - expected), 0.95) / expected.std()


def test_events_set_the_range_and_the_budget_the_fraction(model):
    coarse, fine = (
        blindmap.convert(model, events=COUNTS, error_budget=each, write=False) for each in (0.01, 1e-4)
    )
    assert 1e-4 < error(coarse, model) <= 0.01 and error(fine, model) <= 1e-4
    assert (coarse.precision.formats["counts"].integer, coarse.precision.formats["counts"].fraction) == (
        11,
        0,
    )
    assert not coarse.clipping(COUNTS) and "'counts' saturates" in coarse.clipping(5 * COUNTS)[0]


def test_without_events_range_analysis_sizes_the_layers_and_clipping_is_said(model, caplog):
    design = blindmap.convert(model, precision={"input": "ap_uint<10>"}, write=False)
    assert error(design, model) < 1e-3 and "clip" not in caplog.text
    blindmap.convert(model, write=False).predict(COUNTS)
    assert "These events clip: 'counts' saturates" in caplog.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ap_uint<10>", (False, 10, 0)),
        ("ap_int< 8 >", (True, 7, 0)),
        ("ap_ufixed<8, -2, AP_TRN, AP_WRAP, 0>", (False, -2, 10)),
    ],
)
def test_every_spelling_of_a_type(text, expected):
    to = Format.parse(text)
    assert (to.signed, to.integer, to.fraction) == expected


def test_a_layers_precision_is_honoured_or_refused(model):
    given = {"result": "ap_ufixed<6,9>", "weight": "ap_fixed<4,1>", "accum": "ap_fixed<12,11>"}
    design = blindmap.convert(
        model, events=COUNTS, settings=HlsSettings(layers={"hidden": {"Precision": given}})
    )
    weights = np.floor(model.get_weights()[0] * 8) / 8
    sums = np.floor(COUNTS[:, :, None] * weights * 2).sum(axis=1) / 2
    expected = np.maximum((sums + 1024) % 2048 - 1024, 0) // 8 * 8 % 512
    assert all(
        np.array_equal(design.trace(COUNTS, stage)["hidden"], expected) for stage in ("hls", "emulator")
    )
    with pytest.raises(InputError, match="Did you mean 'hidden'"):
        blindmap.convert(model, precision="hiden=ap_int<8>")


@pytest.mark.parametrize(
    ("precision", "said"),
    [("input=ap_uint<9>", "does not rank events"), ("score=ap_fixed<2,20>", "score is constant")],
)
def test_firmware_that_is_not_faithful_exits_1(model, precision, said, tmp_path, capsys):
    model.save(tmp_path / "m.keras")
    np.save(tmp_path / "x.npy", COUNTS + 1)
    command = [
        "deploy",
        str(tmp_path / "m.keras"),
        "--data",
        str(tmp_path / "x.npy"),
        "--out",
        str(tmp_path / "out"),
    ]
    assert cli.run([*command, "--precision", precision, "--json"]) == 1
    printed = capsys.readouterr()
    summary = json.loads(printed.out)
    assert (summary["agree"], summary["faithful"]) == (True, False) and said in printed.err


def test_a_capital_in_a_layers_name_costs_no_weight_bits():
    port, fine = keras.Input((3, 2)), qkeras.quantized_bits(16, 0, alpha=1)
    rows = qkeras.QActivation(qkeras.quantized_bits(6, 2, alpha=1))(port)
    model = keras.Model(port, qkeras.QDense(2, kernel_quantizer=fine, use_bias=False, name="Mix")(rows))
    x = np.random.default_rng(0).normal(size=(50, 3, 2)).astype(np.float32)
    assert np.array_equal(blindmap.convert(model, write=False).predict(x), model(x))


def test_the_stated_error_is_the_firmwares_own(model):
    settings = HlsSettings(layers={"score": {"Precision": {"accum": "ap_fixed<7,14>"}}})
    design = blindmap.convert(model, events=COUNTS, settings=settings, write=False)
    assert design.precision.error == pytest.approx(error(design, model), rel=0.1)
    assert design.precision.error > 0.1
