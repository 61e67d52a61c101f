"""Resources and logic depth as Yosys maps the RTL. Nothing is placed or timed, so all are estimates."""

import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from blindmap.errors import InputError
from blindmap.files import cached_file, result_key
from blindmap.hls.settings import Target
from blindmap.synthesis.deployed import require_plain
from blindmap.synthesis.reports import Report, read_report
from blindmap.synthesis.reports.model import excesses
from blindmap.toolchain import programs
from blindmap.toolchain.verilator import Hdl

SCRIPT, REPORT = "synthesis.ys", "yosys.rpt"
UNKNOWN_FABRIC = "Yosys maps only to AMD's 7-series, UltraScale and UltraScale+ parts."
# A path ends at any cell that can hold a register.
_REGISTERS = "t:FD* t:SRL* t:RAM* t:URAM* t:DSP*"


def estimate(hdl: Hdl, target: Target, folder: Path, timeout: float | None = None) -> Report:
    """Leaves the script and the report in `folder`. The same sources and script are mapped only once."""
    yosys, script = programs.require("yosys"), _script(hdl, target)
    key = result_key(yosys.version, script, list(hdl.files))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SCRIPT).write_text(script, encoding="utf-8")

    def run(kept: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="blindmap-") as work:
            hdl.copy_to(Path(work))
            yosys.run(["-q", "-s", (folder / SCRIPT).absolute()], "Synthesis by Yosys", Path(work), timeout)
            read_report(Path(work, REPORT))  # One that was cut short must not be kept.
            shutil.copy(Path(work, REPORT), kept)

    shutil.copy(cached_file("yosys", f"{key}.rpt", run), folder / REPORT)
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


def _script(hdl: Hdl, target: Target) -> str:
    if not target.fabric:
        raise InputError(UNKNOWN_FABRIC)
    sources = [file.name for file in hdl.files if file.suffix in (".v", ".sv")]
    require_plain(hdl.top, *sources, *hdl.parameters, *hdl.parameters.values())
    # Yosys's own reader is the quicker, but cannot parse the folded engine's packages.
    if any(re.search(rb"^package ", file.read_bytes(), re.MULTILINE) for file in hdl.files):
        parameters = "".join(f" -G {name}={value}" for name, value in hdl.parameters.items())
        reading = f"read_slang -j 1 --top {hdl.top}{parameters} {' '.join(sources)}"
    else:
        parameters = "".join(f" -chparam {name} {value}" for name, value in hdl.parameters.items())
        reading = f"read_verilog -sv -defer {' '.join(sources)}\nhierarchy -top {hdl.top}{parameters}"
    return (
        f"{reading}\n"
        f"synth_xilinx -family {target.fabric} -top {hdl.top} -flatten -noiopad -noclkbuf\n"
        f"tee -q -o {REPORT} stat -tech xilinx\n"
        f"tee -q -a {REPORT} ltp {_REGISTERS} %% %n\n"
    )
