"""The folded engine against the emulator, its compiler's refusals, and its load image."""

import itertools
import re
import zlib
from dataclasses import asdict, dataclass, replace

import numpy as np
import pytest

from blindmap.emulation import Emulator, trace
from blindmap.errors import InputError, ToolError
from blindmap.firmware.folded import Engine, FoldedRtl, build_image, compile_graph
from blindmap.firmware.folded.addressing import find_pattern
from blindmap.firmware.folded.records import Section
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from support.graphs import edge_events, random_graph

DEFAULT = Engine()
# Every parameter differs from the default's, and no size is round.
ODD = Engine(2, 3, 18, 256, 700, 4160, 300, 1100, 192, 130, 18)
BYTE = Format(True, 7, 0, overflow=Overflow.SAT)
WORD = Format(True, 17, 0, overflow=Overflow.SAT)


def written(graph, folder, engine=DEFAULT):
    rtl = FoldedRtl(graph, folder / "rtl", engine)
    rtl.write()
    return rtl


def assert_exact(graph, folder, engine=DEFAULT, events=50, threads=1):
    emulator, rows = Emulator(graph, native=False), edge_events(graph, events)
    expected = emulator.predict(rows)
    got = written(graph, folder, engine).run(emulator.encode(rows), threads)
    assert np.array_equal(graph.decode(got), expected)
    return expected


def chain(size, *layers, port=BYTE):
    """Each layer is (operation, size, format), and reads the one before it. They are named l1, l2, ..."""
    nodes = [Node("l0", ops.Input(), (), (size,), port)]
    for op, outputs, to in layers:
        sources = (nodes[-1].name,) * (2 if isinstance(op, ops.Add | ops.Dot) else 1)
        nodes.append(Node(f"l{len(nodes)}", op, sources, (outputs,), to))
    return Graph(tuple(nodes), (nodes[-1].name,))


def dense(inputs, outputs, to=WORD, groups=1, rows=1, most=128, **changes):
    rng = np.random.default_rng([inputs, outputs])
    weights, bias = (
        rng.integers(-most, most, (groups, inputs, outputs)),
        rng.integers(-99, 99, (groups, rows, outputs)),
    )
    return replace(ops.Dense(weights, 7, bias, 3), **changes), groups * rows * outputs, to


TWO_LAYERS = chain(5, dense(5, 9, BYTE), (ops.Relu(), 9, Format(False, 5, 0)), dense(9, 3))


@pytest.mark.parametrize(("engine", "widest"), [(DEFAULT, 8), (ODD, 16)])
def test_random_graphs_are_exact_or_refused_by_name(tmp_path, engine, widest):
    ran = set()
    for seed in range(150):
        graph = random_graph(seed, widest)
        try:
            assert_exact(graph, tmp_path, engine, events=24)
            ran.add(graph)
        except InputError as refusal:
            assert re.match(r"The folded engine cannot run layer '\w", str(refusal))
    assert len(ran) > 50
    kinds = {type(node.op).__name__ for graph in ran for node in graph.nodes}
    assert kinds == {"Input", "Cast", "Relu", "Add", "Gather", "LookupTable", "Dense", "Dot"}


@pytest.mark.parametrize("signed", [True, False])
def test_every_rounding_and_overflow_on_every_code(tmp_path, signed):
    port = Node("x", ops.Input(), (), (1,), Format(True, 4, 3))
    casts = [
        Node(f"{rounding} {overflow}", ops.Cast(), ("x",), (1,), Format(signed, 2, 1, rounding, overflow))
        for rounding, overflow in itertools.product(Rounding, Overflow)
    ]
    graph, codes = Graph((port, *casts), tuple(node.name for node in casts)), np.arange(-128, 128)[:, None]
    expected = Emulator(graph, native=False).predict(codes / 8)
    assert np.array_equal(graph.decode(written(graph, tmp_path).run(codes)), expected)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 20), (3, 8), (7, 9), (9, 7), (16, 17)])
@pytest.mark.parametrize("engine", [DEFAULT, ODD])
def test_sums_shorter_and_rows_longer_than_a_tile(tmp_path, engine, inputs, outputs):
    graph = chain(6 * inputs, dense(inputs, outputs, groups=2, rows=3))
    assert len(np.unique(assert_exact(graph, tmp_path, engine, events=13))) > 6


def test_the_last_row_of_the_weight_memory_is_used(tmp_path):
    graph = chain(672, dense(672, 512, Format(True, 15, 7)))
    assert len(compile_graph(graph).memories[Section.WEIGHTS]) == DEFAULT.weight_depth
    assert_exact(graph, tmp_path, events=12)


def test_the_widest_operands_and_results(tmp_path):
    graph = chain(4, dense(4, 4, Format(True, 24, 7, overflow=Overflow.SAT)), port=Format(True, 24, 0))
    assert np.abs(assert_exact(graph, tmp_path)).max() > 2**23


def test_a_shuffle_that_no_loops_describe(tmp_path):
    order = np.random.default_rng(0).permutation(30)
    assert find_pattern(order) is None
    assert_exact(chain(30, (ops.Gather(order), 30, BYTE), dense(30, 4)), tmp_path)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_a_transpose_costs_no_instruction(tmp_path, axes):
    order = np.arange(24).reshape(2, 3, 4).transpose(axes).ravel()
    graph = chain(24, (ops.Gather(order), 24, BYTE), dense(24, 10))
    assert len(compile_graph(graph).memories[Section.PROGRAM]) == 7
    assert_exact(graph, tmp_path, events=3)


@pytest.mark.parametrize(("events", "threads"), [(1, 2), (37, 3)])
def test_any_number_of_events_and_threads(tmp_path, events, threads):
    assert_exact(TWO_LAYERS, tmp_path, events=events, threads=threads)


def test_a_wrong_weight_is_seen_and_traced_to_its_layer(tmp_path):
    *first, last = TWO_LAYERS.nodes
    wrong = replace(
        TWO_LAYERS, nodes=(*first, replace(last, op=replace(last.op, weights=last.op.weights ^ 64)))
    )
    rtl, rows = written(TWO_LAYERS, tmp_path), edge_events(TWO_LAYERS, 20)
    (rtl.folder / "image.bin").write_bytes(build_image(wrong))
    expected, codes = trace(TWO_LAYERS, rows), Emulator(TWO_LAYERS).encode(rows)
    assert not np.array_equal(rtl.run(codes), expected["l3"])
    agrees = {name: np.array_equal(seen, expected[name]) for name, seen in rtl.trace(codes).items()}
    assert agrees == {"l1": True, "l2": True, "l3": False}


def test_cocotb_and_the_harness_see_the_same(tmp_path):
    rtl = written(TWO_LAYERS, tmp_path, ODD)
    codes = Emulator(TWO_LAYERS).encode(edge_events(TWO_LAYERS, 7))
    bench = rtl.bench(codes)
    assert np.array_equal(bench.codes, rtl.run(codes))
    assert {name.partition("/")[0] for name in bench.tests} == {
        "latency_and_throughput",
        "random_pauses",
        "verdict_waits_to_be_taken",
        "reset_in_mid_frame",
        "short_or_long_frame",
        "reload_between_frames",
        "bad_images_are_refused",
    }


def test_the_bench_fails_an_engine_that_changes_an_offer(tmp_path):
    """No value is lost here, so only the check of the handshake can tell."""
    rtl = written(TWO_LAYERS, tmp_path, ODD)
    source = rtl.folder / "folded_decision.sv"
    toggling = (
        "OFFER: if (!m_axis_verdict_tready) m_axis_verdict_tdata[127] <= !m_axis_verdict_tdata[127]; else"
    )
    source.write_text(source.read_text().replace("OFFER: if (m_axis_verdict_tready)", toggling))
    with pytest.raises(ToolError, match="an offer changed before it was taken"):
        rtl.bench(np.zeros((1, 5), int))


def test_the_defaults_are_those_of_the_verilog():
    top = next(file for file in DEFAULT.hdl().files if file.stem == DEFAULT.hdl().top)
    declared = re.findall(r"parameter int (\w+) *= (\d+)", top.read_text())
    assert {name.lower(): int(value) for name, value in declared} == asdict(DEFAULT)
    assert DEFAULT.multipliers <= 128


def test_the_image_is_as_documented():
    image = build_image(TWO_LAYERS)
    assert image[:8] == b"BMFE" + bytes([1, 8, 8, 11])
    words, lengths = np.frombuffer(image, "<u4").reshape(-1, 2)[1:], {}
    while len(words):
        kind, length = words[0].tolist()
        lengths[kind], words = length, words[1 + length :]
    assert lengths == {1: 2, 6: 1, 2: 3 * 7, 3: 2 * 5 + 9, 4: 9 + 3, 5: 0, 0: 1}
    assert int.from_bytes(image[-8:], "little") == zlib.crc32(image[:-8])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda image: image[:-9] + b"\1" + image[-8:], "checksum is wrong"),
        (lambda image: image[:100], "checksum is wrong"),
        (lambda image: b"", "not a load image"),
        (lambda image: build_image(TWO_LAYERS, engine=ODD), "for this engine"),
    ],
)
def test_a_damaged_image_is_refused(tmp_path, damage, message):
    rtl = written(TWO_LAYERS, tmp_path)
    file = rtl.folder / "image.bin"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=message):
        rtl.run(np.zeros((1, 5), int))


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (np.zeros((1, 5)), "integer codes"),
        (np.zeros((1, 4), int), r"shaped \(n, 5\)"),
        (np.full((1, 5), 128), "outside the format of input 'l0'"),
    ],
)
def test_bad_codes_are_refused(tmp_path, codes, message):
    with pytest.raises(InputError, match=message):
        written(TWO_LAYERS, tmp_path).run(codes)


@dataclass(frozen=True, eq=False)
class Sort(ops.Op):
    pass


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (chain(4, (Sort(), 4, BYTE)), "'l1': it has no instruction for Sort"),
        (chain(4, dense(4, 4, most=256)), "'l1': a weight can need 9 bits"),
        (chain(4, dense(4, 4, accumulator=BYTE)), "'l1': its accumulator rounds or saturates"),
        (chain(4, dense(4, 1, bias=[[[2**17 + 1]]])), "'l1': a bias can need 19 bits"),
        (chain(4, dense(4, 4), port=Format(True, 25, 0)), "'l1': its input 'l0' can need 26 bits"),
        (chain(4, (ops.Dot(4), 1, WORD), port=Format(True, 18, 0)), "'l1': its input 'l0' can need 19 bits"),
        (chain(4, dense(4, 4, Format(True, 30, 7)), port=Format(True, 24, 0)), "'l1': its result can need"),
        (chain(4, (ops.Cast(), 4, Format(True, 7, 17))), "'l1': it moves the binary point by -17"),
        (chain(2049, dense(2049, 1)), "'l0': it needs 2,049 words"),
        (chain(673, dense(673, 512)), "'l1': up to there the network needs 43,072 rows of 8 weights"),
        (
            chain(1, *[dense(1, 1, BYTE)] * 220),
            "'l220': up to there the network needs 1,540 words of program",
        ),
        (
            chain(1, (ops.LookupTable(np.arange(4096), 0, -2048), 1, WORD), port=Format(True, 11, 0)),
            "'l1': up to there the network needs 4,096 table entries",
        ),
        (chain(1100, (ops.Add(), 1100, Format(True, 20, 0)), port=Format(True, 19, 0)), "overfills a bank"),
    ],
)
def test_what_does_not_fit_is_refused_by_layer(graph, message):
    with pytest.raises(InputError, match=f"The folded engine cannot run layer .*{re.escape(message)}"):
        compile_graph(graph)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lanes": 3}, "an even number of lanes"),
        ({"columns": 9}, "2 to 8 columns"),
        ({"weight_width": 9}, "16 to 64 bits in a row"),
        ({"bias_depth": 70_000}, "128 to 65,536 entries"),
        ({"bank_depth": 1000}, "a power of two"),
        ({"positions": 1000}, "multiples of 64"),
    ],
)
def test_impossible_engines_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Engine(**changes)
