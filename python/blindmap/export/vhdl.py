"""The unrolled design in VHDL, under an entity with Vitis's ap_ctrl ports."""

from importlib import resources
from itertools import accumulate
from pathlib import Path
from typing import Any

from alkaid.codegen.rtl.vhdl.fsm import fsm_logic_gen

from blindmap.export.source import ExportSource, text, write_hdl
from blindmap.firmware.names import prefixed
from blindmap.firmware.unrolled.packing import port_bits
from blindmap.firmware.unrolled.verilog import as_stages, wiring
from blindmap.graph import Node
from blindmap.toolchain import ghdl


def write(source: ExportSource, out: Path) -> dict[str, Any]:
    """It is made from the RTL's graph, with the same pipeline."""
    name, graph, rtl = source.name, source.graph, source.unrolled("vhdl")
    ghdl.require()
    pipeline = rtl.pipeline()
    entities = fsm_logic_gen(pipeline.machine, f"{name}_core")
    operators = resources.files("alkaid") / "codegen" / "rtl" / "vhdl" / "source"
    files = {file.name: file.read_text(encoding="utf-8") for file in sorted(operators.iterdir(), key=str)}
    # VHDL is analysed from the bottom up: the stages use the tables, and the core uses the stages.
    for entity in sorted(entities, key=lambda entity: not entity.endswith("_tables")):
        files[f"{as_stages(entity, name)}.vhd"] = as_stages(entities[entity], name)
    values = wiring(graph, pipeline, graph.outputs)
    sides = {"data_in": _ports("data_in", graph.inputs), "data_out": _ports("data_out", graph.outputs)}
    files = prefixed(files, name) | {f"{name}.vhd": text("entity.vhd.j2", name=name, **sides, **values)}
    source.write_reference(out)
    return {
        "top": name,
        "files": write_hdl(out, files),
        "latency_cycles": values["latency"],
        "ports": [port["name"] for side in sides.values() for port in side],
    }


def _ports(side: str, nodes: tuple[Node, ...]) -> list[dict[str, Any]]:
    """One for each of the network's arguments. A model's own names need not be legal in VHDL."""
    widths = [port_bits([node]) for node in nodes]
    return [
        {"name": side + (str(at) if len(nodes) > 1 else ""), "node": node, "bits": bits, "low": end - bits}
        for at, (node, bits, end) in enumerate(zip(nodes, widths, accumulate(widths), strict=True))
    ]
