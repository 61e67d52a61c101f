"""Precision where no quantizer gives one: derived, or as the user says, and the verdict on it."""

import json

import numpy as np
import pytest

import blindmap
from blindmap import InputError, cli
from blindmap.graph import Format
from blindmap.hls import precision
from blindmap.hls.event_sample import EventSample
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


def test_the_highest_scoring_events_keep_their_order():
    """One in 1,000 lies where the sigmoid is nearly flat. No input is extreme there, so no sample has it."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (40_000, 2)).astype(np.float32)
    x[:, 1] = -x[:, 0] + rng.normal(0, 0.1, len(x))
    x[7::1000] = rng.uniform(0.45, 0.55, (40, 2))
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, "sigmoid")])
    model.set_weights([np.full((2, 1), 7.1), np.full(1, -0.3)])
    design, expected = blindmap.convert(model, events=x, write=False), np.asarray(model(x[7::1000]))
    assert design.precision.tail_error <= 0.003
    assert np.abs(design.predict(x[7::1000]) - expected).max() < 0.2 * expected.std()


def test_a_precision_that_cannot_follow_the_model_is_refused_unless_the_budget_allows_it(model, monkeypatch):
    monkeypatch.setattr(precision, "USUAL_BITS", (2,))
    monkeypatch.setattr(precision, "WIDE_BITS", ())
    with pytest.raises(InputError, match="No precision that was tried follows the model"):
        blindmap.convert(model, events=COUNTS / 7, write=False)
    assert blindmap.convert(model, events=COUNTS / 7, error_budget=0.5, write=False).precision.error > 0.03


def test_the_sample_does_not_depend_on_where_the_blocks_are_cut():
    x = np.random.default_rng(0).normal(size=(5000, 3))
    x[11], x[4000, 1] = np.nan, 99
    whole, cut = (EventSample.of(5000, 3, np.split(x, cuts)) for cuts in ([], [1, 700, 4001]))
    assert np.array_equal(whole.typical, cut.typical) and np.array_equal(whole.pool, cut.pool)
    assert whole.typical.max() == 99 and len(whole.pool) == 4999
