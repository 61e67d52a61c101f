"""A pipeline as Verilog files behind a streaming port."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from alkaid.codegen.rtl.verilog.fsm import fsm_logic_gen

from blindmap import bundled
from blindmap.firmware.names import prefixed
from blindmap.firmware.templating import render
from blindmap.firmware.unrolled.packing import port_bits
from blindmap.firmware.unrolled.pipeline import Pipeline
from blindmap.graph import Graph, Node


@dataclass(frozen=True)
class Verilog:
    files: dict[str, str]
    probe_top: str
    """The same core under a top, for simulation only, whose result also holds the hidden layers."""
    latency: int


@dataclass(frozen=True)
class _Wire:
    """One value's place in our port and in alkaid's, which leaves out bits that never change."""

    at: int
    bits: int
    core_at: int
    core_bits: int
    shift: int
    signed: bool


def generate(graph: Graph, pipeline: Pipeline, name: str, fabric: str) -> Verilog:
    modules = fsm_logic_gen(pipeline.machine, f"{name}_core", timescale="`timescale 1ns / 1ps")
    files = {f"{as_stages(module, name)}.v": as_stages(code, name) for module, code in modules.items()}
    operators = resources.files("alkaid") / "codegen" / "rtl" / "verilog" / "source"
    files |= {file.name: file.read_text(encoding="utf-8") for file in operators.iterdir()}
    for module in ("stream_valid", "shift_adder") if fabric == "ecp5" else ("stream_valid",):
        files.pop(f"{module}.v", None)
        files[f"{module}.sv"] = (bundled.folder("firmware") / f"{module}.sv").read_text(encoding="utf-8")

    def top(module: str, outputs: Sequence[Node]) -> str:
        return render(__package__, "top.sv.j2", name=module, prefix=name, **wiring(graph, pipeline, outputs))

    files = prefixed(files, name) | {f"{name}.sv": top(name, graph.outputs)}
    return Verilog(files, top(f"{name}_probe", pipeline.shown), pipeline.latency)


def as_stages(text: str, name: str) -> str:
    """alkaid calls every design's stages logic0, logic1, and so on."""
    return re.sub(r"\blogic(\d+)\b", rf"{name}_stage\1", text)


def wiring(graph: Graph, pipeline: Pipeline, outputs: Sequence[Node]) -> dict[str, Any]:
    """What a top's template needs to join our ports to the core's."""
    (given,), (made,) = pipeline.machine.inp_signals, pipeline.machine.out_signals
    return {
        "latency": pipeline.latency,
        "ports": [*(("s_data", n) for n in graph.inputs), *(("m_data", n) for n in outputs)],
        "input_bits": port_bits(graph.inputs),
        "output_bits": port_bits(outputs),
        "core_input_bits": given.width,
        "core_output_bits": made.width,
        "inputs": _wires(graph.inputs, given.precisions),
        "outputs": _wires(outputs, made.precisions),
    }


def _wires(ports: Sequence[Node], precisions: Sequence[tuple[bool, int, int]]) -> list[_Wire]:
    formats = [port.format for port in ports for _ in range(port.size)]
    wires, at, core_at = [], 0, 0
    for to, (signed, integer, fraction) in zip(formats, precisions, strict=False):
        core_bits = int(signed + integer + fraction)
        shift = to.fraction - fraction if core_bits else 0
        wires.append(_Wire(at, to.width, core_at, core_bits, shift, bool(signed)))
        at, core_at = at + to.width, core_at + core_bits
    return wires
