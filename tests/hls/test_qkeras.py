import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import blindmap
from blindmap import InputError
from blindmap.hls.settings import HlsSettings, Target
from blindmap.networks.frameworks import keras, qkeras
from blindmap.sources.model import graph_of
from support.graphs import edge_events
from support.networks import assert_exact, dense, fixed, quantized_input, tiny_trigger

BITS, INTEGER = st.integers(2, 8), st.integers(0, 3)
SIGNED = st.builds(fixed, BITS, INTEGER, symmetric=st.booleans())
ACTIVATIONS = SIGNED | st.builds(qkeras.quantized_relu, BITS, INTEGER)
WEIGHTS = st.builds(fixed, BITS, st.integers(0, 2), alpha=st.sampled_from([None, 1, "auto_po2"]))
LAYERS = st.tuples(st.integers(1, 5), WEIGHTS, SIGNED, ACTIVATIONS, st.booleans())


# Each example costs a compilation, so it holds several networks, and a failure is not shrunk.
@settings(max_examples=3, phases=[Phase.generate])
@given(
    st.builds(fixed, st.integers(4, 8), INTEGER, symmetric=st.booleans()),
    st.lists(st.lists(LAYERS, min_size=1, max_size=3), min_size=5, max_size=5),
    st.integers(0, 2**32),
)
def test_random_networks_are_exact(input_quantizer, networks, seed):
    rng = np.random.default_rng(seed)
    port, events = quantized_input(4, input_quantizer)
    outputs = []
    for layers in networks:
        x = events
        for units, weights, biases, activation, inside in layers:
            values = rng.normal(size=(x.shape[1], units)), rng.normal(size=units)
            x = dense(x, *values, weights, biases, activation=activation if inside else None)
            x = x if inside else qkeras.QActivation(activation)(x)
        outputs.append(x)
    design = blindmap.convert(keras.Model(port, outputs))
    assert_exact(design, edge_events(design.graph, 500))


@pytest.fixture(scope="module")
def faults():
    """One branch for each fault that users of these tools report."""
    rng = np.random.default_rng(0)
    port, x = quantized_input(6)
    top, some = 1 - 2**-7, rng.normal(size=(6, 3)) * [0.02, 0.3, 3]
    branches = {
        "no integer bits": dense(x, [[-1, top]] * 3 + [[top, -1]] * 3, [-1, top], fixed(8, 0), fixed(8, 0)),
        "all maximal": dense(x, [[-8, 8]] * 6, [-8, 8], fixed(8, 3), fixed(8, 3)),
        "large bias": dense(x, some / 64, [300, -511, 0], fixed(8, 0), fixed(12, 9)),
        "large bias, saturated": dense(
            x, some, [9, -9, 5], fixed(8, 2), fixed(12, 9), activation=fixed(6, 2)
        ),
        "alpha None": dense(x, some, 0.3, fixed(6, 0, alpha=None), fixed(6, 0, alpha=None)),
        "alpha 1": dense(x, some, 0.3, fixed(6, 0), fixed(6, 0)),
        "alpha auto_po2": dense(x, some, 0.3, fixed(6, 0, alpha="auto_po2"), fixed(6, 0)),
        "alpha 0.75": dense(x, some, 0.3, fixed(6, 2, alpha=0.75), fixed(6, 0)),
        "quantized_linear": dense(x, some, 0.3, qkeras.quantized_linear(6, 1), fixed(6, 0)),
        "two roundings": qkeras.QActivation(fixed(4, 2))(qkeras.QActivation(fixed(5, 2), name="int")(x)),
        "rows": dense(
            keras.layers.Reshape((3, 2))(x), some[:2], 0.5, fixed(6, 1), fixed(6, 0), name='é "x"; $y'
        ),
        "reuse": dense(x, some, 0.3, fixed(6, 1), fixed(6, 0), name="reused", activation="relu"),
    }
    layers = {"reused": {"Strategy": "Resource", "ReuseFactor": 3}}
    design = blindmap.convert(keras.Model(port, list(branches.values())), settings=HlsSettings(layers=layers))
    far = [[1e9] * 6, [-3e38] * 6, [np.inf, -np.inf] * 3, [1e300, 5e-324, -1e-30, 2**24 + 0.5, -0.0, 4]]
    events = np.concatenate([edge_events(design.graph, 400), far])
    results = {stage: design.predict(events, stage) for stage in design.stages[1:]}
    spans = {name: span for name, (_, span) in zip(branches, design.graph.output_columns, strict=True)}
    return design, events, results, spans


@pytest.mark.parametrize("stage", ["hls", "emulator", "rtl"])
def test_reported_faults_are_exact(faults, stage):
    _, _, results, spans = faults
    for name, span in spans.items():
        assert len(np.unique(results["quantized"][:, span])) > 2, name
        assert np.array_equal(results[stage][:, span], results["quantized"][:, span]), name


def test_reported_faults_are_exact_under_cocotb(faults):
    design, events, results, _ = faults
    assert np.array_equal(
        design.graph.decode(design.rtl.bench(design.encode(events)).codes), results["quantized"]
    )


def test_all_maximal_sums_have_their_true_value(faults):
    _, events, results, spans = faults
    assert (events[1] == -4).all() and (events[-3] < -1e38).all()
    for row in (1, -3):
        assert results["hls"][row, spans["all maximal"]].tolist() == [6 * 32 - 8, -6 * 4 * 7.9375 + 7.9375]


def test_a_float64_input_that_float32_rounds_onto_a_tie(faults):
    design = faults[0]
    events = (np.arange(-30, 30).reshape(10, 6) + 0.5) / 32 + 1e-12
    assert np.array_equal(assert_exact(design, events), design.predict(events.astype(np.float32)))


def ending_in(layer):
    port, x = quantized_input(3)
    return keras.Model(port, layer(x))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: qkeras.QDense(2, kernel_quantizer=fixed(8, 0, alpha=0.3), name="odd"), "'odd' has weights"),
        (
            lambda: qkeras.QDense(2, kernel_quantizer=fixed(8, 0, alpha="auto"), name="odd"),
            "'odd' has weights",
        ),
        (lambda: qkeras.QActivation(fixed(8, 0, alpha=0.3), name="odd"), "'odd'.*alpha=0.3"),
        (lambda: qkeras.QActivation(fixed(8, 0, alpha="auto_po2"), name="odd"), "'odd'.*alpha='auto_po2'"),
        (lambda: keras.layers.UnitNormalization(name="odd"), "'odd' is a UnitNormalization"),
        (lambda: keras.layers.Activation("log_softmax", name="odd"), "'odd' applies log_softmax"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_layer(layer, message):
    with pytest.raises(InputError, match=message):
        graph_of(ending_in(layer()))


def test_a_sequential_model_converts():
    model = keras.Sequential([keras.Input((2,)), qkeras.QActivation(fixed(4, 1)), keras.layers.ReLU()])
    assert blindmap.convert(model).predict([[0.3, -1]]).tolist() == [[0.25, 0]]


def test_settings_are_checked():
    with pytest.raises(InputError, match="layer 'frist'"):
        graph_of(tiny_trigger(), HlsSettings(layers={"frist": {"ReuseFactor": 2}}))
    with pytest.raises(InputError, match="A part name"):
        Target("x}; exec rm {", 200, "xcup")
