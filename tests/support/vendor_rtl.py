"""Small Verilog and VHDL with the ports that Vitis gives, and with faults on request.

rtl = DenseRtl(weights, language="vhdl", fault="late")
folder = rtl.write(project / "myproject_prj/solution1/syn/vhdl")
rtl.expected(codes)
"""

import shutil
from dataclasses import dataclass

import numpy as np
import pytest

from blindmap.graph import Format, Node, ops

needs_ghdl = pytest.mark.skipif(not shutil.which("ghdl"), reason="GHDL is not installed (apt install ghdl)")
FAULTS = ("flipped_bit", "never_valid", "late", "loses", "repeats", "undefined")


def argument(name, shape, width, signed=True):
    """A C++ argument of whole numbers."""
    return Node(name, ops.Input(), (), shape, Format(signed, width - signed, 0))


@dataclass(frozen=True)
class DenseRtl:
    """y = (x @ weights + bias) >> shift on signed integer codes, wrapped to `out_width` bits."""

    weights: np.ndarray
    """(inputs, outputs) integers."""
    bias: np.ndarray | int = 0
    in_width: int = 8
    out_width: int = 16
    shift: int = 0
    language: str = "verilog"
    name: str = "myproject"
    input: str = "input_1"
    output: str = "layer2_out"
    """`ap_return` gives one packed port with no flag of its own."""
    latency: int = 2
    """0 is a combinational design with no clock."""
    pipelined: bool = True
    """If not, it takes an event every latency + 1 cycles."""
    control: bool = True
    """ap_ctrl_hs, or else ap_ctrl_none."""
    flags: bool = True
    """ap_vld on the data, or else ap_none."""
    packed_input: bool = True
    packed_output: bool = False
    input_ports: tuple[tuple[str, int], ...] = ()
    """Names and widths of ports whose low bits are the inputs, such as ("muons_0", 64)."""
    vivado: bool = False
    """Vivado HLS's _V suffixes, with hls4ml's const_size ports."""
    reset: str = "ap_rst"
    header: bool = True
    """Whether HLS_SYN_LAT states the latency."""
    fault: str | None = None
    """One of FAULTS. `late` takes a cycle more than its header states."""

    @property
    def arguments(self):
        """The inputs and the outputs, for VendorRtl."""
        n_in, n_out = np.shape(self.weights)
        inputs = [argument(self.input, (n_in,), self.in_width)]
        return inputs, [argument(self.output, (n_out,), self.out_width)]

    def expected(self, codes):
        """What RTL with no fault gives."""
        half = 1 << (self.out_width - 1)
        return (((codes @ np.asarray(self.weights) + self.bias) >> self.shift) + half) % (2 * half) - half

    def write(self, folder):
        """Write NAME.v or NAME.vhd into the folder, and return that."""
        assert self.fault in (None, *FAULTS)
        hdl = _Verilog() if self.language == "verilog" else _Vhdl()
        self._describe(hdl)
        interval = 1 if self.pipelined else "none"
        header = f"{self.name},hls_ip_2023_1,{{HLS_SYN_LAT={self.latency},HLS_SYN_TPT={interval}}}"
        folder.mkdir(parents=True, exist_ok=True)
        text = hdl.text(self.name, header if self.header else None, self.reset if self.latency else None)
        (folder / f"{self.name}{hdl.suffix}").write_text(text)
        return folder

    def _ports(self, name, size, width, packed):
        """(port, width) pairs, and each element's port and lowest bit."""
        suffix = "_V" if self.vivado and name != "ap_return" else ""
        if packed or name == "ap_return":
            return [(name + suffix, size * width)], [(name + suffix, n * width) for n in range(size)]
        names = [f"{name}_{n}{suffix}" for n in range(size)]
        return [(each, width) for each in names], [(each, 0) for each in names]

    def _describe(self, hdl):
        n_in, n_out = np.shape(self.weights)
        ins, xs = self._ports(self.input, n_in, self.in_width, self.packed_input)
        if self.input_ports:
            ins, xs = self.input_ports, [(name, 0) for name, _ in self.input_ports]
        outs, ys = self._ports(self.output, n_out, self.out_width, self.packed_output)
        offered = [f"{name}_ap_vld" for name, _ in ins if self.flags] + ["ap_start"] * self.control
        hdl.inputs += [*ins, *((name, None) for name in offered)]
        hdl.outputs += outs

        depth = self.latency + (self.fault == "late")
        busy = [] if self.pipelined else [f"v{stage}" for stage in range(1, depth + 1)]
        hdl.wire("v0", None, hdl.all_of(offered, busy))
        for stage in range(1, depth + 2 if depth else 1):
            hdl.register(f"v{stage}", None, f"v{stage - 1}")
        for n, (port, low) in enumerate(ys):
            terms = [
                (hdl.bits(*x, self.in_width), int(w))
                for x, w in zip(xs, np.asarray(self.weights)[:, n], strict=True)
            ]
            hdl.wire(f"sum{n}", 64, hdl.weighted(terms, int(np.broadcast_to(self.bias, n_out)[n])))
            value = hdl.bits(f"sum{n}", self.shift, self.out_width)
            if n == 0 and self.fault in ("flipped_bit", "undefined"):
                value = hdl.xor(
                    value, "0" * (self.out_width - 1) + ("X" if self.fault == "undefined" else "1")
                )
            hdl.wire(f"y{n}_0", self.out_width, value)
            for stage in range(1, depth + 1):
                hdl.register(f"y{n}_{stage}", self.out_width, f"y{n}_{stage - 1}")
            hdl.assign(hdl.bits(port, low, self.out_width), f"y{n}_{depth}")

        last, after = f"v{depth}", f"v{depth + 1}"
        valid = {
            "never_valid": hdl.all_of([last], [last]),
            "loses": hdl.all_of([last], [after]),
            "repeats": hdl.any_of([last, after]),
        }.get(self.fault, last)
        flags = {f"{name}_ap_vld": valid for name, _ in outs if self.flags and name != "ap_return"}
        if self.control:
            flags["ap_done"] = last if flags else valid
            flags |= {"ap_ready": "v0" if self.pipelined else last, "ap_idle": hdl.all_of([], ["ap_start"])}
        if self.vivado:
            hdl.outputs.append(("const_size_in_1", 16))
            hdl.assign("const_size_in_1", hdl.literal(f"{n_in:016b}"))
            flags["const_size_in_1_ap_vld"] = last
        for name, value in flags.items():
            hdl.outputs.append((name, None))
            hdl.assign(name, value)


class _Hdl:
    """Ports and signals are (name, width), where a width of None is one plain bit."""

    def __init__(self):
        self.inputs, self.outputs, self.wires, self.registers, self.assigns = [], [], [], [], []

    def assign(self, target, value):
        self.assigns.append((target, value))

    def wire(self, name, width, value):
        self.wires.append((name, width))
        self.assign(name, value)

    def register(self, name, width, value):
        self.registers.append((name, width, value))

    def ports(self, reset):
        clocked = [("ap_clk", None), (reset, None)] if reset else []
        return [("in", *port) for port in clocked + self.inputs] + [("out", *port) for port in self.outputs]


class _Verilog(_Hdl):
    suffix = ".v"

    def bits(self, name, low, width):
        return f"{name}[{low + width - 1}:{low}]"

    def literal(self, bits):
        return f"{len(bits)}'b{bits}"

    def xor(self, value, bits):
        return f"{value} ^ {self.literal(bits)}"

    def all_of(self, high, low):
        return " & ".join(["1'b1", *high, *(f"~{name}" for name in low)])

    def any_of(self, names):
        return " | ".join(names)

    def weighted(self, terms, bias):
        return " + ".join([*(f"$signed({x}) * ({w})" for x, w in terms), f"({bias})"])

    def text(self, name, header, reset):
        def sized(signal, width):
            return f"[{width - 1}:0] {signal}" if width else signal

        ports = self.ports(reset)
        lines = ["`timescale 1 ns / 1 ps", f'(* CORE_GENERATION_INFO="{header}" *)' if header else ""]
        lines += [f"module {name} ({', '.join(port for _, port, _ in ports)});"]
        lines += [f"{way}put {sized(port, width)};" for way, port, width in ports]
        lines += [f"wire {sized(*wire)};" for wire in self.wires]
        lines += [f"reg {sized(signal, width)};" for signal, width, _ in self.registers]
        lines += [f"assign {target} = {value};" for target, value in self.assigns]
        running = reset if str(reset).endswith("_n") else f"~{reset}"
        for signal, width, value in self.registers:
            lines.append(f"always @(posedge ap_clk) {signal} <= {value}{'' if width else f' & {running}'};")
        return "\n".join([*lines, "endmodule", ""])


class _Vhdl(_Hdl):
    suffix = ".vhd"

    def bits(self, name, low, width):
        return f"{name}({low + width - 1} downto {low})"

    def literal(self, bits):
        return f'"{bits}"'

    def xor(self, value, bits):
        return f"{value} xor {self.literal(bits)}"

    def all_of(self, high, low):
        return " and ".join([*high, *(f"(not {name})" for name in low)]) or "'1'"

    def any_of(self, names):
        return " or ".join(names)

    def weighted(self, terms, bias):
        products = [f"resize(signed({x}) * to_signed({w}, {w.bit_length() + 1}), 64)" for x, w in terms]
        return f"std_logic_vector({' + '.join(products)} + to_signed({bias}, 64))"

    def text(self, name, header, reset):
        def kind(width):
            return f"STD_LOGIC_VECTOR ({width - 1} downto 0)" if width else "STD_LOGIC"

        ports = ";\n".join(
            f"    {port} : {way.upper()} {kind(width)}" for way, port, width in self.ports(reset)
        )
        lines = ["library IEEE;", "use IEEE.std_logic_1164.all;", "use IEEE.numeric_std.all;"]
        lines += [f"entity {name} is", f"port (\n{ports} );", "end;", f"architecture behav of {name} is"]
        if header:
            lines += ["attribute CORE_GENERATION_INFO : STRING;"]
            lines += [f'attribute CORE_GENERATION_INFO of behav : architecture is "{header}";']
        lines += [f"signal {signal} : {kind(width)};" for signal, width, *_ in self.wires + self.registers]
        lines += ["begin", *(f"{target} <= {value};" for target, value in self.assigns)]
        if reset:
            running = reset if reset.endswith("_n") else f"not {reset}"
            lines += ["process (ap_clk) begin if rising_edge(ap_clk) then"]
            lines += [
                f"{s} <= {value}{'' if width else f' and {running}'};" for s, width, value in self.registers
            ]
            lines += ["end if; end process;"]
        return "\n".join([*lines, "end behav;", ""])
