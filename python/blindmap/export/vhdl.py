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
from blindmap.vendor.global_trigger import COUNTS, input_fields, port_name, word_bits


def write(source: ExportSource, out: Path) -> dict[str, Any]:
    """It is made from the RTL's graph, with the same pipeline."""
    ghdl.require()
    name, graph, rtl = source.name, source.trigger.graph, source.unrolled("vhdl")
    pipeline = rtl.pipeline()
    entities = fsm_logic_gen(pipeline.machine, f"{name}_core")
    operators = resources.files("alkaid") / "codegen" / "rtl" / "vhdl" / "source"
    files = {file.name: file.read_text(encoding="utf-8") for file in sorted(operators.iterdir(), key=str)}
    # VHDL is analysed from the bottom up: the stages use the tables, and the core uses the stages.
    for entity in sorted(entities, key=lambda entity: not entity.endswith("_tables")):
        files[f"{as_stages(entity, name)}.vhd"] = as_stages(entities[entity], name)
    values = wiring(graph, pipeline, graph.outputs)
    network = source.trigger.network
    score = "anomaly_score" if source.takes_words else "score"
    outputs = (
        [score]
        if source.takes_words and network.output_size == 1 and not source.trigger.gives_score
        else _numbered("data_out", network.outputs)
    )
    if source.trigger.gives_score:
        outputs.append(score)
    if source.trigger.thresholds:
        outputs.append("decisions")
    words = {
        port_name((kind, n)): (kind, n)
        for kind, count in COUNTS.items()
        for n in range(count)
        if source.takes_words
    }
    sides = {
        "data_in": [] if words else _ports(_numbered("data_in", graph.inputs), graph.inputs),
        "data_out": _ports(outputs, graph.outputs),
    }
    values |= {"words": {port: word_bits(word) for port, word in words.items()}}
    values["fields"] = input_fields(words) if words else []
    files = prefixed(files, name) | {f"{name}.vhd": text("entity.vhd.j2", name=name, **sides, **values)}
    source.write_reference(out)
    return {
        "top": name,
        "files": write_hdl(out, files),
        "latency_cycles": values["latency"],
        "ports": [port["name"] for side in sides.values() for port in side],
        "takes_words": source.takes_words,
    }


def _numbered(side: str, nodes: tuple[Node, ...]) -> list[str]:
    """A model's own names need not be legal in VHDL."""
    return [side + (str(at) if len(nodes) > 1 else "") for at in range(len(nodes))]


def _ports(names: list[str], nodes: tuple[Node, ...]) -> list[dict[str, Any]]:
    widths = [port_bits([node]) for node in nodes]
    return [
        {"name": name, "node": node, "bits": bits, "low": end - bits}
        for name, node, bits, end in zip(names, nodes, widths, accumulate(widths), strict=True)
    ]
