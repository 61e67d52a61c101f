"""Resources and logic depth as Yosys maps the RTL. Nothing is placed or timed, so all are estimates."""

import shutil
from dataclasses import replace
from pathlib import Path

from blindmap.hls.settings import Target
from blindmap.tool_reports import Report, read_report
from blindmap.tool_reports.model import excesses
from blindmap.toolchain import programs
from blindmap.toolchain.verilator import Hdl
from blindmap.toolchain.yosys import REPORT, SCRIPT, mapped


def yosys_estimate(hdl: Hdl, target: Target, folder: Path, timeout: float | None = None) -> Report:
    """Leaves the script and the report in `folder`."""
    yosys, cells = programs.require("yosys"), mapped(hdl, target.fabric, timeout)
    folder.mkdir(parents=True, exist_ok=True)
    for name in (SCRIPT, REPORT):
        shutil.copyfile(cells / name, folder / name)
    report = replace(read_report(folder / REPORT), version=yosys.version, part=target.part)
    unknown = f"hls/targets.toml does not list the size of {target.part}, so the fit was not checked."
    return replace(
        report,
        available=target.capacity,
        failures=tuple(
            f"By Yosys's estimate: {excess}" for excess in excesses(vars(report), target.capacity)
        ),
        warnings=() if target.capacity else (unknown,),
    )
