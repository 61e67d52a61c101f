"""The kernels of each instruction set that this processor can run, compared with NumPy's."""

import os
from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

from blindmap.emulation import Emulator
from blindmap.emulation.integer_inputs import on_integers
from blindmap.emulation.native import FLAGS, NativeProgram
from blindmap.emulation.plan import NativePlan
from blindmap.emulation.pruning import pruned
from blindmap.emulation.steps import StepKind
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from blindmap.graph.format import SIGN_TEST
from blindmap.graph.ranges import analyse
from blindmap.graph.read.layer import NodeMaker
from blindmap.graph.simplify import simplify
from blindmap.integer_rows import IntegerColumn, IntegerRows
from support import rationals
from support.graphs import edge_events, random_graph

ROUNDS = int(os.environ.get("KERNEL_ROUNDS", "25"))
SOFTWARE_VNNI = """
#include <immintrin.h>
template <class X, class W, int N> __m256i software_vnni(__m256i sum, __m256i x, __m256i w) {
    __v8si lanes = (__v8si)sum;
    for (int i = 0; i < 8 * N; i++) lanes[i / N] += ((X)x)[i] * ((W)w)[i];
    return (__m256i)lanes;
}
#define _mm256_dpbusd_avx_epi32 software_vnni<__v32qu, __v32qs, 4>
#define _mm256_dpwssd_avx_epi32 software_vnni<__v16hi, __v16hi, 2>
#define __AVXVNNI__ 1
"""
# The feature that each needs. With no flags, the source is the one that an ARM processor gets.
INSTRUCTION_SETS = {
    "this processor's": (None, None),
    "plain": (None, ()),
    "AVX2": ("AVX2", ("-mavx2",)),
    "AVX2, VNNI in software": ("AVX2", ("-mavx2", "-include")),
    "AVX-512": ("AVX512_SKX", ("-march=skylake-avx512",)),
}


@pytest.fixture(scope="module", params=INSTRUCTION_SETS)
def flags(request, tmp_path_factory):
    feature, chosen = INSTRUCTION_SETS[request.param]
    if feature and not __cpu_features__.get(feature):
        pytest.skip(f"this processor has no {feature}")
    if chosen is None:
        return FLAGS
    if "-include" in chosen:
        (header := tmp_path_factory.mktemp("vnni") / "vnni.h").write_text(SOFTWARE_VNNI)
        chosen = (*chosen, str(header))
    return (*(flag for flag in FLAGS if flag != "-march=native"), "-O1", *chosen)


def scored(graph, events, flags=FLAGS):
    """The scores, and the kinds of step that made them."""
    graph, result = simplify(graph), np.empty((len(events), graph.output_size))
    program = NativeProgram(graph, analyse(graph), flags)
    assert program.score(events, result)
    return result, {StepKind(step.kind) for step in program.plan.steps}


def dense_chain(seed, widths, largest_weights, accumulators=False):
    """Three layers, some with groups and rows, with weights up to those that no narrow sum holds."""
    rng = np.random.default_rng(seed)

    def any_format(rounding, overflow):
        signed = bool(rng.integers(2))
        return Format(signed, 3, int(rng.choice(widths)) - signed - 3, rounding, overflow)

    given = any_format(rng.choice(["RND_CONV", "TRN"]), rng.choice(["SAT", "SAT_SYM", "WRAP"]))
    nodes = [Node("x", ops.Input(), (), (int(rng.integers(3, 70)),), given)]
    for place in range(3):
        x, outputs, most = nodes[-1], int(rng.integers(1, 40 if place else 12)), rng.choice(largest_weights)
        groups, rows = rng.choice([(g, r) for g in (1, 2) for r in (1, 3) if x.size % (g * r) == 0])
        shape, fraction = (groups, x.size // (groups * rows), outputs), int(most).bit_length() + 1
        weights = rng.choice([-most - 1, most, *rng.integers(-most, most, 4)], shape)
        to = any_format(rng.choice([*Rounding, *["RND_CONV"] * 5]), rng.choice([*Overflow, "SAT", "SAT"]))
        accumulator = None
        if accumulators:
            fraction -= int(rng.integers(4))
            accumulator = Format(bool(rng.integers(4)), int(rng.integers(2, 6)), x.format.fraction - seed % 2)
        bias = rng.integers(-99, 99, (groups, rows, outputs))
        dense = ops.Dense(weights, fraction, bias, 6, accumulator)
        nodes.append(Node(f"n{place}", dense, (x.name,), (bias.size,), to))
    return Graph(tuple(nodes), ("n2",) if seed % 3 else ("n2", "n0"))


def straining_events(graph):
    """With those that drive the first layer's sums to their two extremes, and a block that is in range."""
    signs = np.resize(np.sign(graph["n0"].op.weights[0].T), (12, graph.input_size))
    calm = np.random.default_rng(0).uniform(0, 7, (64, graph.input_size))
    return np.vstack(
        [calm, edge_events(graph, 70), 99 * signs, -99 * signs, 1e30 * signs[:1]], dtype=np.float32
    )


CHAINS = {
    "bytes": (((8, 8, 5), (3, 30, 64, 127)), {StepKind.BYTES}),
    "pairs": (((10, 14, 16), (3, 200, 32767)), {StepKind.PAIRS}),
    "limbs": (((16, 18, 24, 30), (100, 32767, 1 << 19)), {StepKind.PAIRS, StepKind.DENSE}),
    "truncating": (((12, 14, 16), (7, 600, 32767), True), {StepKind.TRUNCATING}),
    "wide truncating": (((18, 24), (7, 600), True), {StepKind.TRUNCATING, StepKind.PAIRS}),
}


@cache
def chain_case(kind, seed):
    graph = dense_chain(seed, *CHAINS[kind][0])
    events = straining_events(graph)
    return graph, events, Emulator(graph, native=False).predict(events)


@pytest.mark.parametrize("kind", CHAINS)
def test_dense_layers_equal_the_portable_path(flags, kind):
    used, varied = set(), 0
    for seed in range(ROUNDS):
        graph, events, expected = chain_case(kind, seed)
        result, kinds = scored(graph, events, flags)
        assert np.array_equal(result, expected), seed
        used, varied = used | kinds, varied + (len(np.unique(expected)) > 5)
    is_x86 = flags[-1] != "-O1" and __cpu_features__.get("AVX2")
    assert used >= (CHAINS[kind][1] if is_x86 else {StepKind.DENSE}) and varied > ROUNDS / 2


def test_every_operation_equals_the_portable_path(flags):
    for seed, widest in product(range(ROUNDS), (6, 14, 26)):
        graph = random_graph(seed, widest)
        events = edge_events(graph, 70).astype(np.float32 if seed % 2 else np.float64)
        if (emulator := Emulator(graph)).native:
            assert np.array_equal(
                scored(graph, events, flags)[0], Emulator(emulator.graph, False).predict(events)
            )


@pytest.mark.parametrize("rounding", Rounding)
def test_casts_equal_the_portable_path_on_every_value_up_to_their_bounds(rounding):
    """Sums pass neither limit, one or both, and their bounds lie at every place between two codes."""
    x, events = Node("x", ops.Input(), (), (1,), Format(False, 6, 0)), np.float32([range(64)]).T
    for bits, overflow in product([(True, 0), (True, 3), (False, 2), (False, 27)], Overflow):
        nodes = [x]
        for drop, least in product((-1, 0, 1, 2), (-70, *range(-20, -16), 3)):
            shifted = ops.Dense(np.ones((1, 1, 1)), drop, np.full((1, 1, 1), least), drop)
            nodes.append(Node(f"n{len(nodes)}", shifted, ("x",), (1,), Format(*bits, 0, rounding, overflow)))
        graph = Graph(tuple(nodes), tuple(node.name for node in nodes))
        assert np.array_equal(scored(graph, events)[0], Emulator(graph, native=False).predict(events))


@cache
def input_case(to, dtype):
    graph = Graph((Node("x", ops.Input(), (), (5,), to),), ("x",))
    ties = (
        np.array([0, 1, 2, -1, -2, to.max_code, to.min_code - 1]) + np.array([[0], [0.5]])
    ).ravel() * to.step
    ties, limits = ties.astype(dtype), np.finfo(dtype)
    near = np.concatenate([ties, np.nextafter(ties, dtype("inf")), np.nextafter(ties, -dtype("inf"))])
    far = [2.0**31 * to.step, 3e9 * to.step, 1e19, limits.max, limits.smallest_subnormal]
    cases = [np.resize(values, (9, 5)).astype(dtype) for values in (near, [*far, *np.negative(far)])]
    return graph, [(events, rationals.predict(graph, events)) for events in cases]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inputs_of_every_mode_and_width_equal_rational_arithmetic(flags, dtype):
    for bits, rounding, overflow in product([(3, 4), (9, -2), (15, 16), (20, 30)], Rounding, Overflow):
        graph, cases = input_case(Format(True, *bits, rounding, overflow), dtype)
        for events, expected in cases:
            assert np.array_equal(scored(graph, events, flags)[0], expected), graph["x"].format


def leaves_and_cuts(paths):
    """A sum over `paths`. Each lists its cuts on two features, and ~cut for the side that is not below."""
    nodes = [x := Node("x", ops.Input(), (), (2,), Format(True, 3, 1, "RND_CONV", "SAT"))]
    make = NodeMaker("tree", nodes)
    below = make.below(make.gathered(x, np.array([0, 1, 1, 0])), make.constant([0, 5, -7, 9], 2, 4))
    above = make.add(make.constant(-1, 0, 4), below, subtract=True, to=SIGN_TEST)
    sides = make.joined(below, make.gathered(above, np.arange(4)[::-1]))
    columns = np.array([[path[min(depth, len(path) - 1)] % 8 for depth in range(3)] for path in paths])
    weights = 3 * np.arange(len(paths)).reshape(1, -1, 1) - 6
    make.part(
        ops.Dense(weights, 0, np.zeros((1, 1, 1)), 0), (make.tree(sides, columns),), 1, Format(True, 9, 0)
    )
    return Graph(tuple(nodes), (nodes[-1].name,))


@pytest.mark.parametrize(
    ("paths", "is_tree"),
    [
        ([[0, 1], [0, ~1], [~0, 2], [~0, ~2, 3], [~0, ~2, ~3]], True),
        ([[0, 1, 2], [0, 1, ~2], [0, ~1], [~0]], True),
        ([[0, 1, 0], [0, 1, ~0], [~0, 2], [0, ~1], [~0, ~2]], True),
        ([[0, 1], [2, 3], [~0], [1]], False),
    ],
)
def test_cuts_are_run_as_a_tree_only_where_they_form_one(flags, paths, is_tree):
    graph = leaves_and_cuts(paths)
    events = np.float32([*product(np.arange(-4, 4, 0.5), repeat=2)])
    result, kinds = scored(graph, events, flags)
    assert np.array_equal(result, rationals.predict(graph, events)) and len(np.unique(result)) > 3
    assert (StepKind.FOREST in kinds) == is_tree


def level1_like(seed):
    """Offsets, shifts and a clip on some columns, as a trigger's wrapper has them, before a sparse layer."""
    rng, nodes = np.random.default_rng(seed), [Node("x", ops.Input(), (), (9,), Format(True, 12, 5))]
    make, port = NodeMaker("wrapper", nodes), nodes[0]
    rounding, overflow = rng.choice(list(Rounding)), rng.choice(list(Overflow))
    offsets = ops.Dense(np.ones((6, 1, 1)), 0, rng.integers(-900, 900, (6, 1, 1)), int(rng.integers(3)))
    moved = make.part(offsets, (make.gathered(port, rng.integers(9, size=6)),), 6, port.format)
    shifted = make.scaled(moved, 1 << rng.integers(8, size=6), 7, Format(True, 12, int(rng.integers(2, 8))))
    every = make.joined(make.joined(shifted, port), moved)
    clipped = make.cast(
        make.gathered(every, rng.integers(21, size=7)), Format(True, 5, 3, rounding, overflow)
    )
    wide = make.joined(clipped, shifted)
    weights = rng.integers(-9, 9, (1, 13, 5)) * (rng.random((1, 13, 1)) < 0.6)
    last = make.part(ops.Dense(weights, 2, np.ones((1, 1, 5)), 0), (wide,), 5, Format(True, 20, 4))
    output = make.gathered(last, np.array([4, 0, 1]))
    return Graph(tuple(nodes), (output.name,))


@pytest.mark.parametrize("make_graph", [level1_like, random_graph])
def test_whole_numbers_score_as_the_reals_that_they_stand_for(flags, make_graph, monkeypatch):
    monkeypatch.setattr("blindmap.emulation.integer_inputs._FEWEST_BYTES", 1)
    were_split = 0
    for seed in range(ROUNDS):
        graph, rng = make_graph(seed), np.random.default_rng(seed)
        reach, fractions = 1 << rng.integers(1, 15, graph.input_size), rng.integers(3, size=graph.input_size)
        grid = tuple(
            IntegerColumn(int(-r * (f != 1)), int(r), int(f)) for r, f in zip(reach, fractions, strict=True)
        )
        columns = [np.append(rng.integers(a, b, 131, endpoint=True), [a, b]) for a, b, _ in grid]
        rows, reals = IntegerRows.of(columns, 133, grid), np.transpose(columns) / 2.0**fractions
        expected = Emulator(graph, native=False).predict(reals)
        changed, result = on_integers(simplify(graph), grid), np.empty_like(expected)
        if NativePlan.can_run(changed, bounds := analyse(changed)):
            NativeProgram(changed, bounds, flags).score_integers(rows, result)
            assert np.array_equal(result, expected), seed
        were_split += type(changed.nodes[-2].op) is not type(graph.nodes[-2].op)
        if flags == FLAGS:
            assert np.array_equal(Emulator(graph).predict(rows, threads=2), expected)
            assert np.array_equal(rows, reals) and np.array_equal(rows[3:70:2], reals[3:70:2])
    assert were_split or make_graph is random_graph


def test_whole_numbers_outside_their_limits_are_refused():
    with pytest.raises(ValueError, match="outside its limits"):
        IntegerRows.of([np.array([0, 8])], 2, (IntegerColumn(0, 7, 0),))


def test_rows_of_zeros_are_not_multiplied():
    graph = simplify(level1_like(0))
    (dense,) = (x.op for x in graph.nodes if isinstance(x.op, ops.Dense) and x.op.weights.shape[1] > 1)
    used = dense.weights[0][:, [0, 1, 4]].any(axis=1).sum()
    assert max(x.op.weights.shape[1:] for x in pruned(graph).nodes if isinstance(x.op, ops.Dense)) == (
        used,
        3,
    )
    assert used < 13
