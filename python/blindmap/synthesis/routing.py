"""Place and route on an ECP5, and what it shows."""

import shutil
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from blindmap.deployments.folder import read_summary
from blindmap.files import read_stored
from blindmap.firmware.interface import UnrolledManifest, read_rtl
from blindmap.firmware.unrolled.rtl import LAYERS_NAME
from blindmap.hls.settings import Target
from blindmap.synthesis.critical_path import PathPart, critical_path
from blindmap.synthesis.deployed import Deployed
from blindmap.synthesis.pins import on_shift_pins
from blindmap.tool_reports import Report, read_report
from blindmap.toolchain import nextpnr, yosys


@dataclass(frozen=True)
class Routed:
    """`routed` of synth's JSON. Every figure holds for `part` alone."""

    part: str
    clock_mhz: float
    fmax_mhz: float
    timing_met: bool
    lut: int | None
    ff: int | None
    dsp: int | None
    bram_18k: int | None
    latency_cycles: int | None
    latency_ns: float | None
    """At `clock_mhz`, or at `fmax_mhz` if that is lower."""
    expected_fmax_mhz: float | None
    """By the delay model that cut the pipeline."""
    critical_path: list[PathPart]
    seed: int
    bitstream: str
    """Within the deployment."""


def route(design: Deployed, rtl: Path, folder: Path, seed: int, timeout: float) -> tuple[Report, Routed]:
    """Routes the RTL in `rtl` between shift registers. Leaves the report, log and bitstream in `folder`."""
    hdl, target = read_rtl(rtl), design.target
    netlist = on_shift_pins(yosys.mapped(hdl, "ecp5", timeout) / yosys.CELLS, hdl.top, timeout)
    report = implement(netlist, None, target, folder, seed, timeout)
    assert report.fmax_mhz
    if design.is_unrolled:
        manifest = read_stored(rtl / "design.json", UnrolledManifest)
        cycles, period = manifest.registers, manifest.expected_period_ns
    else:
        cycles, period = read_summary(design.folder)["stages"].get("rtl", {}).get("latency_cycles"), None
    return report, Routed(
        part=target.part,
        clock_mhz=target.clock_mhz,
        fmax_mhz=report.fmax_mhz,
        timing_met=not report.failures,
        lut=report.lut,
        ff=report.ff,
        dsp=report.dsp,
        bram_18k=report.bram_18k,
        latency_cycles=cycles,
        latency_ns=cycles and round(cycles * 1000 / min(target.clock_mhz, report.fmax_mhz), 1),
        expected_fmax_mhz=period and round(1000 / period, 1),
        critical_path=critical_path(folder / nextpnr.REPORT, netlist, rtl / LAYERS_NAME),
        seed=seed,
        bitstream=(folder / nextpnr.BITSTREAM).relative_to(design.folder).as_posix(),
    )


def implement(
    netlist: Path, pins: Path | None, target: Target, folder: Path, seed: int, timeout: float
) -> Report:
    """Run nextpnr and ecppack, and copy what they made to `folder`."""
    made = nextpnr.place_and_route(netlist, pins, target.part, target.clock_mhz, seed, timeout)
    folder.mkdir(parents=True, exist_ok=True)
    for name in (nextpnr.REPORT, nextpnr.LOG, nextpnr.BITSTREAM):
        shutil.copyfile(made / name, folder / name)
    version = ".".join(metadata.version(nextpnr.PACKAGE).split(".")[:2])
    return replace(read_report(folder / nextpnr.REPORT), part=target.part, version=version)
