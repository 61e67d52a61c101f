"""A proof reads HDL as its standard defines it, and takes nothing undefined for what would suit it."""

import itertools

import numpy as np
import pytest

import blindmap
from blindmap.equivalence.circuit import Circuit
from blindmap.equivalence.matching import Matching
from blindmap.equivalence.netlist import Netlist
from blindmap.equivalence.unrolling import Unrolling
from blindmap.toolchain import ghdl, yosys
from blindmap.toolchain.verilator import Hdl
from blindmap.vendor import VendorRtl
from support.projects import integer_project
from support.vendor_rtl import needs_ghdl

OPERANDS = list(itertools.product(range(-8, 8), range(-4, 4)))


def bit(value, place, size=4):
    return value >> place & 1 if 0 <= place < size else None


def bits(value, width):
    return [value >> place & 1 for place in range(width)]


def results(file):
    """For each of OPERANDS as `a` and `b`, the bits of `y`. An undefined one is None."""
    netlist = Netlist.read(Hdl("unit", [file]))
    for a, b in OPERANDS:
        circuit = Circuit()
        rtl = Unrolling(
            circuit, netlist, None, lambda port, at, _, a=a, b=b: {"a": a, "b": b}[port] >> at & 1, 0, {}
        )
        yield [each if each in (0, 1) else None for each in map(circuit.literal, rtl.port("y", 0))]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a << b", lambda a, b: bits(a << b % 8, 6)),
        ("a >> b", lambda a, b: bits(a % 64 >> b % 8, 6)),
        ("a >>> b", lambda a, b: bits(a >> b % 8, 6)),
        ("$unsigned(a) >>> b", lambda a, b: bits(a % 16 >> b % 8, 6)),
        ("a[b +: 2]", lambda a, b: [bit(a, b), bit(a, b + 1), 0, 0, 0, 0]),
        ("a[$unsigned(b)]", lambda a, b: [bit(a, b % 8), 0, 0, 0, 0, 0]),
    ],
)
def test_shifts_and_selects_are_verilogs(expression, expected, tmp_path):
    (file := tmp_path / "unit.sv").write_text(
        f"module unit(input signed [3:0] a, input signed [2:0] b, output [5:0] y); assign y = {expression};"
        "endmodule"
    )
    assert list(results(file)) == [expected(a, b) for a, b in OPERANDS]


def converted(tmp_path, width, expression):
    (tmp_path / "unit.vhd").write_text(
        "library ieee; use ieee.std_logic_1164.all; use ieee.numeric_std.all;\n"
        "entity unit is port(a: in signed(3 downto 0); b: in signed(2 downto 0);\n"
        f"y: out signed({width - 1} downto 0)); end;\narchitecture rtl of unit is begin\n\ty <= "
        f"{expression};\nend;"
    )
    ghdl.analyse(tmp_path, ["unit.vhd"], "unit").write_verilog(tmp_path / "unit.v")
    return tmp_path / "unit.v"


@needs_ghdl
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("shift_right(a, to_integer(unsigned(b)))", lambda a, b: bits(a >> b % 8, 4)),
        ("IEEE.numeric_std.resize(signed(a), 2)", lambda a, b: [a & 1, int(a < 0)]),
        ("signed(resize(unsigned(a), 2))", lambda a, b: bits(a, 2)),
        ("resize(a, 2)", lambda a, b: [a & 1, int(a < 0) if bit(a, 1) == (a < 0) else None]),
    ],
)
def test_converted_vhdl_keeps_its_signs(expression, expected, tmp_path):
    file = converted(tmp_path, len(expected(0, 0)), expression)
    assert list(results(file)) == [expected(a, b) for a, b in OPERANDS]


@needs_ghdl
@pytest.mark.parametrize(
    ("operator", "expected"), [("mod", [2, -2, -1]), ("rem", [-1, 1, -1]), ("/", [-2, -2, 2])]
)
def test_converted_vhdl_divides_with_signs(operator, expected, tmp_path):
    file = converted(tmp_path, 4, f"a {operator} resize(b, 4)")
    trials = (f"tee -a y eval -set a {a} -set b {b} -show y" for a, b in ((-7, 3), (7, -3), (-7, -3)))
    shown = (
        yosys.run_script("\n".join(["read_verilog -sv unit.v", *trials]), [file], ["y"], "Evaluating") / "y"
    )
    got = [line.split("'")[1][:4] for line in shown.read_text().splitlines() if "Eval result" in line]
    assert got == [f"{value % 16:04b}" for value in expected]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return blindmap.convert(integer_project(tmp_path_factory.mktemp("p") / "p", np.array([[3], [-5]]))).graph


def is_proved(graph, folder, logic):
    """`s` is the right result, and `e` its error."""
    (folder / "myproject.sv").write_text(f"""
        module myproject(input [31:0] input_1, output [15:0] layer2_out);
        wire signed [7:0] a = input_1[7:0], b = input_1[23:16];
        wire signed [15:0] s = a * 3 - b * 5;
        wire rare = a == 60 && b == 90, e;
        {logic}
        assign layer2_out = s ^ e;
        endmodule""")
    (work := folder / "work").mkdir()
    rtl = VendorRtl(folder, graph.inputs, graph.outputs, {"stride": {"input_1": 16}})
    try:
        return not Matching(graph, rtl.pipeline_ports(work, 0, 1)).doubts
    except blindmap.InputError:
        return False


@pytest.mark.parametrize(
    "logic",
    [
        "wire [1:0] n = 2'd3 / {1'b0, ~rare}; assign e = ~&n;",
        "assign e = 2'bx0 >> rare;",
        "reg m[0:2]; initial begin m[0] = 0; m[1] = 0; m[2] = 1; end assign e = m[{rare, 1'b0, a[0]}];",
        "wire m[0:2]; assign m[0] = 0, m[1] = 0, m[2] = 1; assign e = m[{rare, 1'b0, a[0]}];",
        "assign e = 0; assign e = rare;",
        "`ifdef YOSYS\n assign e = 0;\n`else\n assign e = rare;\n`endif",
        "assign e = input_1[8];",
    ],
)
def test_what_is_undefined_or_wrong_on_some_event_is_not_proved(graph, logic, tmp_path):
    assert not is_proved(graph, tmp_path, logic)


def test_the_same_module_with_no_error_is_proved(graph, tmp_path):
    assert is_proved(
        graph, tmp_path, "function automatic f(input x); return x & ~x; endfunction assign e = f(rare);"
    )
