"""A plain Verilog wrapper for a block design, the Tcl that packages it, and a PYNQ driver."""

import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

from blindmap import bundled
from blindmap.export.engine_beats import graphs_around
from blindmap.export.source import ExportSource, text, verilog, write_hdl
from blindmap.firmware.folded import Statistics
from blindmap.firmware.folded.records import VerdictRecord
from blindmap.firmware.folded.rtl import IMAGE_NAME, STATISTICS_NAME
from blindmap.firmware.interface import read_rtl
from blindmap.firmware.unrolled.packing import port_bits
from blindmap.hls.settings import Target
from blindmap.toolchain.yosys import require_plain


def write(source: ExportSource, out: Path) -> dict[str, Any]:
    name, trigger = source.name, source.trigger
    values: dict[str, Any] = {"name": name, "trigger": trigger, "window": 0, "folded": not source.is_unrolled}
    values |= {"inputs": trigger.graph.inputs, "outputs": trigger.graph.outputs}
    values["streams"] = [("s_axis", 32), ("m_axis", 32)]
    adapter = tuple(bundled.folder("firmware") / f"stream_{each}.sv" for each in ("fifo", "adapter"))
    if source.is_unrolled:
        pipelines = {"network": (rtl := source.unrolled("vivado-ip"))}
        files = verilog(rtl.folder, name, more=adapter)
    else:
        timing = source.design.target.clock_mhz, source.design.target.fabric
        around = graphs_around(trigger)
        pipelines = {part: source.written(graph, f"{name}_{part}", *timing) for part, graph in around.items()}
        files = verilog(source.rtl_folder, name, "folded")
        for rtl in pipelines.values():
            files |= verilog(rtl.folder, name, name, adapter)
        values |= _engine(source, out)
    values["pipelines"] = {
        part: {
            "top": name if source.is_unrolled else rtl.name,
            "input_bits": port_bits(rtl.graph.inputs),
            "output_bits": port_bits(rtl.graph.outputs),
            "latency": rtl.latency_cycles,
        }
        for part, rtl in pipelines.items()
    }
    paths = write_hdl(out, files | {f"{name}_ip.v": text("ip.v.j2", **values)})

    target = source.design.target
    part = Target.named("zynq7020").part if target.fabric == "ecp5" else target.part
    require_plain(*files)
    (out / "package_ip.tcl").write_text(text("package_ip.tcl.j2", part=part, files=paths, **values))
    (out / f"{name}_driver.py").write_text(text("driver.py.j2", **values))
    source.write_reference(out)
    return {"top": f"{name}_ip", "files": paths, "driver": f"{name}_driver.py"}


def _engine(source: ExportSource, out: Path) -> dict[str, Any]:
    """Copy its image. Returns what the templates need to know of it."""
    parameters = read_rtl(source.rtl_folder).parameters
    require_plain(*parameters, *parameters.values())
    values: dict[str, Any] = {"parameters": parameters, "events": parameters["LANES"]}
    values["streams"] = [("s_axis", 32), ("m_axis", 32), ("s_axis_load", 64), ("m_axis_verdict", 128)]
    shutil.copyfile(source.rtl_folder / IMAGE_NAME, out / IMAGE_NAME)
    if (source.rtl_folder / STATISTICS_NAME).is_file():
        statistics = Statistics.load(Path(shutil.copy(source.rtl_folder / STATISTICS_NAME, out)))
        values |= {"events": len(statistics.live), "window": statistics.window}
    return values | {"verdict": [(x.name, x.metadata["width"]) for x in reversed(fields(VerdictRecord))]}
