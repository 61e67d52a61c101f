from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindmap import InputError
from blindmap.emulation import Emulator, count_overflows, trace
from blindmap.emulation.portable import PortableProgram
from blindmap.emulation.steps import NARROW_PEAK
from blindmap.graph import Format, Graph, Node, Rounding, ops
from blindmap.graph.ranges import analyse
from blindmap.questions.overflows import Overflows
from support import rationals
from support.graphs import edge_events, random_graph


def one_layer(given, op, size, to):
    return Graph((Node("x", ops.Input(), (), (size,), given), Node("y", op, ("x",), (1,), to)), ("y",))


def summing(weights, accumulator=None):
    return ops.Dense(np.reshape(weights, (1, -1, 1)), 0, np.zeros((1, 1, 1)), 0, accumulator)


@pytest.mark.parametrize("widest", [6, 14, 30, 50])
@settings(max_examples=50)
@given(seed=st.integers(0, 2**32), dtype=st.sampled_from([np.float32, np.float64]))
def test_random_graphs_equal_rational_arithmetic(widest, seed, dtype):
    graph = random_graph(seed, widest)
    events = edge_events(graph, 8).astype(dtype)
    expected = rationals.predict(graph, events)
    for native in (True, False):
        assert np.array_equal(Emulator(graph, native).predict(events), expected)
    assert np.array_equal(trace(graph, events)[graph.output_names[0]], expected)


@pytest.mark.parametrize(("bits", "dtype"), [(8, np.float32), (12, np.float64), (28, np.int64), (40, object)])
def test_the_narrowest_exact_arithmetic_is_used_at_all_maximal_values(bits, dtype):
    most = 2**bits - 1
    graph = one_layer(Format(False, bits, 0), summing([most] * 3), 3, Format(False, 16, 0))
    assert PortableProgram(graph).kernels[0].dtype == dtype
    assert Emulator(graph).predict(np.full((1, 3), most)).item() == 3 * most * most % 2**16


@pytest.mark.parametrize("rounding", Rounding)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inputs_next_to_a_tie(rounding, dtype):
    graph = one_layer(Format(True, 3, 0, rounding, "SAT"), ops.Cast(), 1, Format(True, 3, 0))
    ties = np.array([-1.5, -0.5, 0.5, 1.5, 0], dtype)
    events = np.concatenate([ties, np.nextafter(ties, 9), np.nextafter(ties, -9)])[:, None]
    assert np.array_equal(Emulator(graph).predict(events), rationals.predict(graph, events))


def trigger(inputs, outputs, bits=8):
    """As the frameworks quantize, with weights and inputs that reach their extremes."""
    rng, most = np.random.default_rng(inputs), 2 ** (bits - 1) - 1
    weights = rng.choice([-most, most, 3, -1], (1, inputs, outputs))
    nodes = (
        Node("x", ops.Input(), (), (inputs,), Format(True, 2, 5, "RND_CONV", "SAT")),
        Node(
            "sum",
            ops.Dense(weights, bits, weights[:, :1], bits),
            ("x",),
            (outputs,),
            Format(True, 9, bits + 5),
        ),
        Node("y", ops.Relu(), ("sum",), (outputs,), Format(False, 4, 4, "RND_CONV", "SAT")),
    )
    return Graph(nodes, ("y", "sum"))


@pytest.mark.parametrize(
    ("inputs", "outputs", "bits"), [(1, 1, 8), (7, 5, 8), (8, 4, 16), (19, 6, 17), (57, 3, 26)]
)
def test_native_tiles_and_their_edges_equal_the_portable_path(inputs, outputs, bits):
    graph = trigger(inputs, outputs, bits)
    events = np.vstack([edge_events(graph, 97), np.resize([np.inf, -3e38], (2, inputs))]).astype(np.float32)
    assert Emulator(graph).native
    expected = Emulator(graph, native=False).predict(events)
    assert np.array_equal(Emulator(graph).predict(events), expected)


@pytest.mark.parametrize("rounding", Rounding)
def test_a_narrow_layer_that_wraps_beside_a_wide_one_equals_rational_arithmetic(rounding):
    rng, default = np.random.default_rng(0), Format(True, 5, 10, rounding, "WRAP")
    dense = ops.Dense(rng.integers(-999, 999, (1, 9, 3)), 10, rng.integers(-99, 99, (1, 1, 3)), 10, default)
    nodes = (
        Node("x", ops.Input(), (), (9,), default),
        Node("narrow", dense, ("x",), (3,), default),
        Node("wide", ops.Dot(3, default), ("narrow", "narrow"), (1,), default),
    )
    graph = Graph(nodes, ("narrow", "wide"))
    assert analyse(graph)["narrow"].peak <= NARROW_PEAK < analyse(graph)["wide"].peak
    events = edge_events(graph, 40).astype(np.float32)
    assert np.array_equal(Emulator(graph).predict(events), rationals.predict(graph, events))


def test_numpy_serves_where_there_is_no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    graph = trigger(3, 2)
    events = edge_events(graph, 10)
    assert Emulator(graph).native is None
    assert np.array_equal(Emulator(graph).predict(events), rationals.predict(graph, events))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, ">f4", np.longdouble])
def test_events_of_any_type_and_order_are_scored_as_their_values(dtype):
    graph = trigger(9, 2)
    events = np.asfortranarray(np.random.default_rng(0).integers(0, 3, (70, 9)).astype(dtype))
    assert np.array_equal(Emulator(graph).predict(events), rationals.predict(graph, events.astype(float)))


@pytest.mark.parametrize("native", [True, False])
def test_threads_and_blocks_do_not_change_results(native):
    graph = trigger(9, 2)
    events = edge_events(graph, 70_001).astype(np.float32)
    emulator = Emulator(graph, native)
    whole = emulator.predict(events)
    assert len(np.unique(whole)) > 1
    assert np.array_equal(emulator.predict(events, threads=3), whole)
    assert np.array_equal(whole[-5:], rationals.predict(graph, events[-5:]))


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("inputs", "row"), [(9, 45_678), (9, 49_999), (3, 0)])
def test_nan_is_refused_with_its_row_in_any_block(native, dtype, inputs, row):
    events = np.zeros((50_000, inputs), dtype)
    events[row, -1] = np.nan
    with pytest.raises(InputError, match=f"Row {row} holds NaN, in column {inputs - 1}"):
        Emulator(trigger(inputs, 2), native).predict(events, threads=2)


def test_infinity_saturates_but_cannot_wrap():
    events = np.array([[np.inf], [-np.inf]])
    saturating = one_layer(Format(True, 3, 0, "RND", "SAT"), ops.Cast(), 1, Format(True, 3, 0))
    assert Emulator(saturating).predict(events).tolist() == [[7], [-8]]
    with pytest.raises(InputError, match="Row 0 holds an infinity"):
        Emulator(one_layer(Format(True, 3, 0), ops.Cast(), 1, Format(True, 3, 0))).predict(events)


def test_an_unknown_operation_is_refused_by_layer_name():
    @dataclass(frozen=True, eq=False)
    class Erf(ops.Op):
        pass

    with pytest.raises(InputError, match="Layer 'y' has the unknown operation Erf"):
        Emulator(one_layer(Format(True, 3, 0), Erf(), 1, Format(True, 3, 0)))


def test_saturations_and_wraps_are_counted_by_layer():
    graph = one_layer(
        Format(True, 3, 0, "RND", "SAT"),
        summing([4, 4], Format(True, 5, 0)),
        2,
        Format(False, 4, 0, "TRN", "SAT"),
    )
    counts = count_overflows(graph, np.array([[1, 1], [7, 7], [20, -3], [0, -1]]))
    assert [(c.layer, c.where, c.values, c.saturations, c.wraps) for c in counts] == [
        ("x", "result", 8, 1, 0),
        ("y", "accumulator", 4, 0, 1),
        # Two more sums are negative, and saturating at zero is a ReLU.
        ("y", "result", 4, 1, 0),
    ]
    assert [c.extra_integer_bits for c in counts] == [2, 1, 1]
    given, accumulator, result = Overflows(graph, counts).warnings()
    assert "'x' saturates 1 of 8" in given and "'y' wraps 1 of 4" in accumulator and "Give" not in result


def test_a_relu_that_clips_at_zero_is_no_saturation():
    graph = one_layer(Format(True, 3, 0), ops.Relu(), 1, Format(False, 2, 0, "RND", "SAT"))
    assert count_overflows(graph, np.array([[-5], [3], [4]]))[-1].saturations == 1
