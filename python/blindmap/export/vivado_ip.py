"""A plain Verilog wrapper for a block design, the Tcl that packages it, and a PYNQ driver."""

import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

from blindmap import bundled
from blindmap.export.source import ExportSource, text, write_hdl
from blindmap.firmware.folded import Statistics
from blindmap.firmware.folded.records import VerdictRecord
from blindmap.firmware.folded.rtl import IMAGE_NAME, STATISTICS_NAME
from blindmap.firmware.interface import read_rtl
from blindmap.firmware.unrolled.packing import port_bits
from blindmap.hls.settings import Target
from blindmap.toolchain.yosys import require_plain


def write(source: ExportSource, out: Path) -> dict[str, Any]:
    name, graph, parameters = source.name, source.graph, read_rtl(source.rtl_folder).parameters
    values: dict[str, Any] = {"name": name, "inputs": graph.inputs, "outputs": graph.outputs, "window": 0}
    streams = [("s_axis", 32), ("m_axis", 32)]
    if is_folded := not source.is_unrolled:
        files = source.verilog()
        require_plain(*parameters, *parameters.values())
        streams += [("s_axis_load", 64), ("m_axis_verdict", 128)]
        values |= {"parameters": parameters, "events": parameters["LANES"]}
        shutil.copyfile(source.rtl_folder / IMAGE_NAME, out / IMAGE_NAME)
        if (source.rtl_folder / STATISTICS_NAME).is_file():
            statistics = Statistics.load(Path(shutil.copy(source.rtl_folder / STATISTICS_NAME, out)))
            values |= {"events": len(statistics.live), "window": statistics.window}
        values["verdict"] = [(each.name, each.metadata["width"]) for each in reversed(fields(VerdictRecord))]
    else:
        shared = (bundled.folder("firmware") / f"stream_{each}.sv" for each in ("fifo", "adapter"))
        files = source.verilog({file.name: file.read_text(encoding="utf-8") for file in shared})
        values |= {"input_bits": port_bits(graph.inputs), "output_bits": port_bits(graph.outputs)}
        values["latency"] = source.unrolled("vivado-ip").latency_cycles
    values |= {"folded": is_folded, "streams": streams}
    paths = write_hdl(out, files | {f"{name}_ip.v": text("ip.v.j2", **values)})

    target = source.design.target
    part = Target.named("zynq7020").part if target.fabric == "ecp5" else target.part
    require_plain(*files)
    (out / "package_ip.tcl").write_text(text("package_ip.tcl.j2", part=part, files=paths, **values))
    (out / f"{name}_driver.py").write_text(text("driver.py.j2", **values))
    source.write_reference(out)
    return {"top": f"{name}_ip", "files": paths, "driver": f"{name}_driver.py"}
