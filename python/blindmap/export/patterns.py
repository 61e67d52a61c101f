"""Hex stimulus, the C++'s results for it, and a bench that compares the RTL with them."""

from pathlib import Path
from typing import Any

import numpy as np

from blindmap.emulation import Emulator
from blindmap.export.source import ExportSource, text, verilog, write_hdl
from blindmap.firmware.packaged import EXPECTED, STIMULUS, to_hex
from blindmap.firmware.unrolled.packing import port_bits

EVENTS = 2000


def write(source: ExportSource, out: Path) -> dict[str, Any]:
    rtl, design, graph = source.unrolled("patterns"), source.design, source.trigger.graph
    rows, latency = source.events(EVENTS), rtl.latency_cycles
    results = source.trigger.results(design.runner.outputs(design.stage("hls"), rows))
    results /= graph.output_steps
    (out / STIMULUS).write_text(to_hex(Emulator(graph).encode(rows), graph.inputs))
    (out / EXPECTED).write_text(to_hex(results.astype(np.int64), graph.outputs))
    bench = text(
        "bench.sv.j2",
        name=source.name,
        events=len(rows),
        latency=latency,
        ports=[*((STIMULUS, port) for port in graph.inputs), *((EXPECTED, port) for port in graph.outputs)],
        input_bits=port_bits(graph.inputs),
        output_bits=port_bits(graph.outputs),
    )
    (out / f"{source.name}_bench.sv").write_text(bench)
    source.write_reference(out)
    files = write_hdl(out, verilog(rtl.folder, source.name))
    return {"top": source.name, "files": files, "latency_cycles": latency, "bench": f"{source.name}_bench.sv"}
