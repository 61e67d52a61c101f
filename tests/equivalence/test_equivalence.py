"""RTL is proved equal to its graph, and no RTL that differs is."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blindmap
from blindmap import cli
from blindmap.emulation.events import random_events
from blindmap.equivalence.events import PortEvents
from blindmap.equivalence.forms import Range, Unknowns, combined
from blindmap.equivalence.matching import Matching
from blindmap.firmware.pipeline_ports import stream_ports
from blindmap.graph import Graph, Overflow, Rounding
from support.graphs import random_graph
from support.mutations import judged, proof_of, small_graph, written
from support.projects import edit, integer_project
from support.vendor_rtl import DenseRtl, needs_ghdl

WEIGHTS = np.random.default_rng(0).integers(-20, 20, (8, 2))
FACTORS = st.lists(st.integers(-9, 9), min_size=5, max_size=5)


@given(st.lists(st.tuples(FACTORS, st.integers(0, 3)), min_size=1, max_size=6))
def test_a_halved_form_has_the_value_and_bounds_of_the_halved_number(steps):
    unknowns, bits = Unknowns(), np.indices([2] * 4).reshape(4, -1)
    made = [(unknowns.new(Range(0, 1)), values) for values in bits]
    for (constant, *factors), halvings in steps:
        form = combined(zip(factors, (form for form, _ in made[-4:]), strict=True), constant)
        values = constant + np.dot(factors, [values for _, values in made[-4:]])
        for _ in range(halvings):
            form, values = unknowns.half(form, unknowns.bounds(form)), values // 2
        low, high = unknowns.bounds(form)
        assert low <= values.min() and values.max() <= high
        assert np.array_equal(unknowns.evaluation(dict(enumerate(bits)))(form), values)
        made.append((form, values))


@pytest.mark.parametrize("seed", sorted({*range(24)} - {4, 11, 15, 17, 18}))
def test_the_rtl_of_every_operation_and_mode_is_proved_by_matching_alone(seed, tmp_path):
    """The seeds that are left out give constants, which have no RTL."""
    graph = random_graph(seed)
    rtl = written(graph, tmp_path / "rtl")
    matching = Matching(graph, stream_ports(graph, rtl.hdl(), rtl.latency_cycles))
    assert not (matching.doubts or matching.unproved or matching.handshake_faults)


@pytest.mark.parametrize("seed", [2, 3, 4, 5])
def test_a_mutant_is_called_equal_only_if_every_input_shows_that(seed, tmp_path):
    is_changed, proof = judged(seed, tmp_path / "rtl")
    assert proof.status == ("differs" if is_changed else "equal")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    graph = small_graph(0)
    modes = {"rounding": Rounding.RND_CONV, "overflow": Overflow.SAT}
    graph = changed(graph, "relu", format=replace(graph["relu"].format, **modes))
    return written(graph, tmp_path_factory.mktemp("small") / "rtl")


def changed(graph, name, **fields):
    return Graph(
        tuple(replace(x, **fields) if x.name == name else x for x in graph.nodes), graph.output_names
    )


def with_weights(graph, name, change):
    return changed(graph, name, op=replace(graph[name].op, weights=change(graph[name].op.weights.copy())))


def with_mode(graph, **mode):
    return changed(graph, "relu", format=replace(graph["relu"].format, **mode))


@pytest.mark.parametrize(
    ("other", "layer", "kind", "said"),
    [
        (
            lambda g: with_weights(g, "dense2", lambda w: w + np.eye(4, 2, -3)),
            "dense2",
            "weight",
            "input 3 to output 0",
        ),
        (lambda g: with_mode(g, rounding=Rounding.TRN), "relu", "rounding", "AP_RND_CONV in place of AP_TRN"),
        (lambda g: with_mode(g, overflow=Overflow.WRAP), "relu", "overflow", "AP_SAT in place of AP_WRAP"),
        (
            lambda g: with_weights(g, "dense1", lambda w: w[:, [0, 2, 1, 3]]),
            "dense1",
            "input order",
            "1 for 2",
        ),
        (
            lambda g: with_weights(g, "dense1", lambda w: w * [[1], [1], [2], [1]]),
            "dense1",
            "input scale",
            "0.5 times",
        ),
        (
            lambda g: changed(g, "dense1", op=small_graph(1)["dense1"].op),
            "dense1",
            "another model",
            "training",
        ),
    ],
)
def test_a_difference_is_put_down_to_its_layer_and_cause(small, other, layer, kind, said):
    graph = other(small.graph)
    proof = proof_of(
        small, graph, differing=lambda ports: PortEvents.nearest(ports, graph, random_events(graph, 500))
    )
    assert (proof.status, proof.departure.layer, proof.departure.kind) == ("differs", layer, kind)
    assert said in proof.departure.text and "x" in proof.proved_layers and "score" in proof.unproved_layers


def vendor_audit(tmp_path, capsys, old="", new="", *more, **options):
    """The exit status, and the vendor's part of the summary."""
    project, rtl = integer_project(tmp_path / "project", WEIGHTS), DenseRtl(WEIGHTS, **options)
    edit(next(rtl.write(tmp_path / "rtl").iterdir()), old, new)
    words = [
        "--vendor",
        tmp_path / "rtl",
        "--stage",
        "vendor",
        "--events",
        300,
        "--out",
        tmp_path / "out",
        *more,
    ]
    status = cli.run(list(map(str, ["audit", project, *words, "--prove", "--json"])))
    return status, json.loads(capsys.readouterr().out)["designs"][0]["stages"]["vendor"]


def test_a_fault_on_one_input_in_2_to_the_64_passes_sampling_and_is_found(tmp_path, capsys):
    fault = "assign sum1 = $signed({1'b0, input_1 == 64'h01fe03fc05fa07f8}) + "
    status, vendor = vendor_audit(tmp_path, capsys, "assign sum1 = ", fault)
    assert (status, vendor["mismatches"], vendor["proof"]["status"]) == (1, 0, "differs")
    example = vendor["proof"]["counterexample"]
    assert example["inputs"] == [-8, 7, -6, 5, -4, 3, -2, 1]
    assert np.subtract(example["got"], example["inputs"] @ WEIGHTS).tolist() == [0, 1]
    assert "An event on which" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (
            "assign y0_0 = ",
            "reg [39:0] count = 0; always @(posedge ap_clk) count <= count + 1;\nassign y0_0 = &count ^ ",
            "what registers held",
        ),
        ("ap_done = v2", "ap_done = v2 && y0_2 != 16'd4242", "ap_done is high 2 cycles after each event"),
    ],
)
def test_rtl_that_fails_only_in_time_is_not_called_equal(tmp_path, capsys, old, new, reason):
    status, vendor = vendor_audit(tmp_path, capsys, old, new)
    assert (status, vendor["proof"]["status"]) == (0, "undecided") and reason in vendor["proof"]["reason"]
    assert "but the proof of its RTL is undecided" in (tmp_path / "out/report.html").read_text()


@needs_ghdl
@pytest.mark.parametrize(("pipelined", "status"), [(True, "equal"), (False, "undecided")])
def test_vhdl_is_proved_if_it_is_a_pipeline(tmp_path, capsys, pipelined, status):
    proof = vendor_audit(tmp_path, capsys, language="vhdl", pipelined=pipelined)[1]["proof"]
    assert proof["status"] == status
    assert "GHDL" in proof["assumptions"][-1] if pipelined else "every 3 cycles" in proof["reason"]


def test_an_audit_proves_our_own_rtl_and_refuses_to_prove_nothing(tmp_path):
    project = integer_project(tmp_path / "project", WEIGHTS)
    found = blindmap.audit_folders(project, tmp_path / "out", events=50, prove=True)
    assert found.summary["designs"][0]["stages"]["rtl"]["proof"]["status"] == "equal"
    assert any("is proved to equal the graph for every input" in each for each in found.findings)
    for options, said in (
        ({"prove": True, "stage": "emulator"}, "no rtl or"),
        ({"time_limit": 5}, "needs --prove"),
    ):
        with pytest.raises(blindmap.InputError, match=said):
            blindmap.audit_folders(project, tmp_path / "out", **options)
