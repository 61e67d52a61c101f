from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy._core._multiarray_umath import __cpu_features__

from blindmap import InputError
from blindmap.deploy.overflows import overflow_warnings
from blindmap.emulation import Emulator, count_overflows, trace
from blindmap.emulation.native import NativeProgram
from blindmap.emulation.plan import NARROW_PEAK
from blindmap.emulation.portable import PortableProgram
from blindmap.graph import Format, Graph, Node, Rounding, ops
from blindmap.graph.ranges import analyse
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
    assert Emulator(graph).native and Emulator(graph).native.rounds_inputs
    expected = Emulator(graph, native=False).predict(events)
    assert np.array_equal(Emulator(graph).predict(events), expected)
    # The same source, as a processor without vector extensions gets it.
    scalar = NativeProgram(graph, analyse(graph), ("-std=c++17", "-O1", "-fwrapv", "-shared", "-fPIC"))
    result = np.empty_like(expected)
    assert scalar.score(events, result) and np.array_equal(result, expected)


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


def chain_of_bytes(seed):
    """Dense layers of up to 8 bits, with weights from small to those that no 16-bit sum holds."""
    rng = np.random.default_rng(seed)

    def byte(*modes):
        signed = bool(rng.integers(2))
        return Format(signed, 3, int(rng.choice([8, 8, 5])) - signed - 3, *modes)

    nodes = [
        Node(
            "x",
            ops.Input(),
            (),
            (int(rng.integers(3, 70)),),
            byte(rng.choice(["RND_CONV", "TRN"]), rng.choice(["SAT", "SAT_SYM"])),
        )
    ]
    for place in range(3):
        outputs, most = int(rng.integers(1, 12)), rng.choice([3, 30, 64, 127])
        weights = rng.choice([-most - 1, most, *rng.integers(-most, most, 4)], (1, nodes[-1].size, outputs))
        dense = ops.Dense(weights, int(most).bit_length() + 1, rng.integers(-99, 99, (1, 1, outputs)), 6)
        to = byte(rng.choice(Rounding), rng.choice(["SAT", "SAT", "SAT_SYM", "WRAP"]))
        nodes.append(Node(f"n{place}", dense, (nodes[-1].name,), (outputs,), to))
    return Graph(tuple(nodes), ("n2",))


def straining_events(graph):
    """With those that drive each of the first layer's sums to its two extremes."""
    signs = np.sign(graph["n0"].op.weights[0].T)
    return np.vstack([edge_events(graph, 70), 99 * signs, -99 * signs, 1e30 * signs[:1]]).astype(np.float32)


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_layers_on_bytes_equal_the_portable_path(seed):
    graph = chain_of_bytes(seed)
    events = straining_events(graph)
    assert np.array_equal(Emulator(graph).predict(events), Emulator(graph, native=False).predict(events))


SOFTWARE_VNNI = """
#include <immintrin.h>
inline __m256i software_vnni(__m256i sum, __m256i x, __m256i w) {
    __v8si lanes = (__v8si)sum;
    for (int i = 0; i < 32; i++) lanes[i / 4] += ((__v32qu)x)[i] * ((__v32qs)w)[i];
    return (__m256i)lanes;
}
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 software_vnni
#define __AVXVNNI__ 1
"""


@pytest.mark.skipif(not __cpu_features__.get("AVX2"), reason="this processor has no AVX2")
def test_the_vnni_kernel_equals_the_portable_path_with_its_instruction_in_software(tmp_path):
    (tmp_path / "vnni.h").write_text(SOFTWARE_VNNI)
    flags = (
        "-std=c++17",
        "-O1",
        "-mavx2",
        "-fwrapv",
        "-shared",
        "-fPIC",
        "-include",
        str(tmp_path / "vnni.h"),
    )
    graphs = [graph for graph in map(chain_of_bytes, range(60)) if graph["x"].format.rounding == "RND_CONV"]
    assert graphs
    for graph in graphs:
        events = straining_events(graph)
        expected = Emulator(graph, native=False).predict(events)
        result = np.empty_like(expected)
        assert NativeProgram(graph, analyse(graph), flags).score(events, result) and np.array_equal(
            result, expected
        )


def test_numpy_serves_where_there_is_no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    graph = trigger(3, 2)
    events = edge_events(graph, 10)
    assert Emulator(graph).native is None
    assert np.array_equal(Emulator(graph).predict(events), rationals.predict(graph, events))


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


def test_saturations_and_wraps_are_counted_by_layer_with_the_fix():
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
        ("y", "result", 4, 3, 0),
    ]
    given, accumulator, result = overflow_warnings(counts)
    assert "'x' saturates 1 of 8" in given and "2 more integer bits" in given
    assert "'y' wraps 1 of 4" in accumulator and "1 more integer bit," in accumulator
    assert "a sign and 1 more integer bit" in result


def test_a_relu_that_clips_at_zero_is_no_saturation():
    graph = one_layer(Format(True, 3, 0), ops.Relu(), 1, Format(False, 2, 0, "RND", "SAT"))
    assert count_overflows(graph, np.array([[-5], [3], [4]]))[-1].saturations == 1
