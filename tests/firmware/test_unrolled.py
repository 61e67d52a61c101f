import re
import shutil

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from blindmap import InputError, ToolError
from blindmap.emulation import Emulator, trace
from blindmap.firmware.unrolled import UnrolledRtl
from blindmap.firmware.unrolled.logic import build_logic
from blindmap.firmware.unrolled.netlist import Netlist
from blindmap.firmware.unrolled.packing import pack, unpack
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from blindmap.graph.read.layer import NodeMaker
from blindmap.toolchain import verilator
from support.graphs import edge_events, random_graph


def side_by_side(graphs):
    """One graph that holds them all, so that one build tests them all."""
    nodes = [
        Node(f"{i}.{n.name}", n.op, tuple(f"{i}.{name}" for name in n.inputs), n.shape, n.format)
        for i, graph in enumerate(graphs)
        for n in graph.nodes
    ]
    return Graph(tuple(nodes), tuple(f"{i}.{name}" for i, g in enumerate(graphs) for name in g.output_names))


def interpreted(graph, events):
    steps = np.concatenate([np.full(node.size, node.format.step) for node in graph.inputs])
    return build_logic(graph, probed=False).comb.predict(Emulator(graph).encode(events) * steps, n_threads=1)


@settings(max_examples=100)
@example(330)  # alkaid's own optimiser gets these three wrong
@example(488)
@example(551)
@given(st.integers(0, 2**32))
def test_the_logic_of_random_graphs_equals_the_emulator(seed):
    graph = random_graph(seed, widest=8)
    events = edge_events(graph, 200)
    assert np.array_equal(interpreted(graph, events), Emulator(graph).predict(events))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    every_mode = [
        Node(
            f"{signed}{rounding}{overflow}",
            ops.Cast(),
            ("x",),
            (1,),
            Format(signed, 1, 1, rounding, overflow),
        )
        for signed in (True, False)
        for rounding in Rounding
        for overflow in Overflow
    ]
    modes = Graph(
        (Node("x", ops.Input(), (), (1,), Format(True, 3, 3)), *every_mode), tuple(n.name for n in every_mode)
    )
    graph = side_by_side([modes, *(random_graph(seed, widest=8) for seed in range(6))])
    rtl = UnrolledRtl(graph, tmp_path_factory.mktemp("my dir") / "é", "nn_mixed")
    rtl.write()
    events = edge_events(graph, 1000)
    return rtl, Emulator(graph).encode(events), Emulator(graph).predict(events), events


def test_the_harness_equals_the_emulator_in_every_mode(mixed):
    rtl, codes, expected, _ = mixed
    assert np.array_equal(rtl.graph.decode(rtl.run(codes, threads=2)), expected)
    assert np.array_equal(rtl.graph.decode(rtl.run(codes[:1])), expected[:1])


def test_the_pipeline_for_an_ecp5_equals_the_emulator_in_every_mode(mixed, tmp_path):
    rtl, codes, expected, _ = mixed
    ecp5 = UnrolledRtl(rtl.graph, tmp_path / "rtl", "nn_mixed", 100, "ecp5", register_inputs=True)
    ecp5.write()
    assert np.array_equal(rtl.graph.decode(ecp5.run(codes)), expected)


def test_an_amd_netlist_with_a_multiplier_block_is_exact(tmp_path):
    nodes = (
        Node("x", ops.Input(), (), (2,), Format(True, 9, 0)),
        Node("y", ops.Dot(2), ("x", "x"), (1,), Format(True, 21, 0)),
    )
    rtl = UnrolledRtl(Graph(nodes, ("y",)), tmp_path / "rtl", "nn_squares")
    rtl.write()
    netlist, codes = (
        Netlist.of(rtl.graph, rtl.hdl(), "xcup"),
        np.random.default_rng(0).integers(-512, 512, (99, 2)),
    )
    assert "DSP48E2" in (netlist.folder / "netlist.v").read_text()
    assert np.array_equal(netlist.run(codes)[:, 0], (codes**2).sum(axis=1))


def test_cocotb_equals_the_emulator_and_measures_the_pipeline(mixed):
    rtl, codes, expected, _ = mixed
    bench = rtl.bench(codes[:300])
    assert np.array_equal(rtl.graph.decode(bench.codes), expected[:300])
    assert bench.tests == ("events_back_to_back", "idle_gaps", "reset_in_mid_stream")
    registers = int(re.search(r"LATENCY\((\d+)\)", (rtl.folder / "nn_mixed.sv").read_text())[1])
    assert (bench.latency_cycles, bench.interval_cycles) == (registers, 1)
    assert registers > 1


def test_probes_show_the_hidden_layers(mixed):
    rtl, codes, _, events = mixed
    seen, layers = rtl.trace(codes[:50]), trace(rtl.graph, events[:50])
    assert set(seen) > set(rtl.graph.output_names)
    for name, values in seen.items():
        assert np.array_equal(values * rtl.graph[name].format.step, layers[name]), name


@pytest.fixture
def small(tmp_path):
    dense = ops.Dense([[[3, -5], [7, 1]]], 2, [[[1, 0]]], 0)
    nodes = (
        Node("x", ops.Input(), (), (2,), Format(True, 2, 3)),
        Node("y", dense, ("x",), (2,), Format(True, 3, 2, "RND_CONV", "SAT")),
    )
    rtl = UnrolledRtl(Graph(nodes, ("y",)), tmp_path / "rtl", "nn_small", clock_mhz=800)
    rtl.write()
    return rtl, np.random.default_rng(0).integers(-32, 32, (40, 2))


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_bench_fails_if_reset_keeps_events_in_flight(small):
    rtl, codes = small
    edit(rtl.folder / "nn_small_stream_valid.sv", "rst ? '0 :", "rst && !s_valid ? '0 :")
    with pytest.raises(ToolError, match="failed its test reset_in_mid_stream"):
        rtl.bench(codes)


def test_a_simulator_that_dies_fails_whatever_results_lie_there(small, tmp_path):
    rtl, codes = small
    rtl.bench(codes, waves=tmp_path / "waves.vcd")
    assert "m_valid" in (tmp_path / "waves.vcd").read_text()
    edit(
        rtl.folder / "nn_small_stream_valid.sv",
        "  assign m_valid",
        "  always @(posedge clk) if (&valid_reg && !rst) $stop;\n  assign m_valid",
    )
    for simulate in (rtl.bench, rtl.run):
        with pytest.raises(ToolError, match=r"failed: \w+ (was killed|exited)"):
            simulate(codes)


def test_our_generated_top_passes_lint(small):
    rtl, _ = small
    waiver = rtl.folder / "alkaid.vlt"
    waiver.write_text('`verilator_config\nlint_off -file "*.v"\n')
    hdl = rtl.hdl()
    verilator.lint(verilator.Hdl(hdl.top, [waiver, *hdl.files]), ("-Wall", waiver.name))


def test_packing_round_trips_odd_widths():
    ports = [
        Node("a", ops.Input(), (), (3,), Format(True, 4, 8)),
        Node("b", ops.Input(), (), (1,), Format(False, 53, 0)),
    ]
    codes = np.array([[-4096, 4095, -1, 2**53 - 1], [0, 1, -2, 5]])
    assert pack(codes, ports)[1, 0] == (1 << 13) | ((-2 & 0x3F) << 26)
    assert np.array_equal(np.hstack(unpack(pack(codes, ports), ports)), codes)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones((1, 200, 200)), "40,000 products.*--rtl folded"),
        (np.zeros((1, 2, 1)), "does not depend on its input"),
    ],
)
def test_what_cannot_be_unrolled_is_refused(weights, message, tmp_path):
    _, inputs, outputs = weights.shape
    nodes = (
        Node("x", ops.Input(), (), (inputs,), Format(True, 2, 3)),
        Node(
            "y", ops.Dense(weights, 0, np.ones((1, 1, outputs)), 0), ("x",), (outputs,), Format(True, 12, 3)
        ),
    )
    with pytest.raises(InputError, match=message):
        UnrolledRtl(Graph(nodes, ("y",)), tmp_path / "rtl", "nn_x").write()


@pytest.mark.parametrize(("code", "compares"), [((1 << 27) + 1, False), (1 - (999 << 27), True)])
def test_a_constant_keeps_bits_that_float32_lacks(code, compares):
    nodes = [x := Node("x", ops.Input(), (), (1,), Format(True, 12, 27))]
    make = NodeMaker("y", nodes)
    y = (make.below if compares else make.add)(x, make.constant(code, 27, 1))
    graph, events = Graph(tuple(nodes), (y.name,)), (code + np.arange(-2, 3)[:, None]) * 2.0**-27
    expected = np.where(np.arange(5) < 2, -1, 0) if compares else events.ravel() + code * 2.0**-27
    assert np.array_equal(interpreted(graph, events).ravel(), expected)


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_clang_builds_one_simulator_after_another_and_a_timed_bench(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    for seed in (1, 2):
        graph = random_graph(seed, widest=8)
        events, emulator = edge_events(graph, 20), Emulator(graph, native=False)
        rtl = UnrolledRtl(graph, tmp_path / str(seed), "nn_small")
        rtl.write()
        assert np.array_equal(graph.decode(rtl.run(emulator.encode(events))), emulator.predict(events))
    (bench := tmp_path / "timed.sv").write_text(
        'module timed; initial #7 $display("at %0d", $time); endmodule'
    )
    assert "at 7" in verilator.run_alone(verilator.Hdl("timed", [bench]), tmp_path)
