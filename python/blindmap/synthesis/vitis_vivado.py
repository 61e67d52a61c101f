"""Vitis HLS on a copy of the hls4ml project, through hls4ml's own script, and Vivado on any Verilog.

These tools can exit 0 after an error, so a run counts only if it also wrote each of its reports, whole.
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from blindmap import bundled
from blindmap.errors import InputError, ToolError
from blindmap.files import OWNER_MARK
from blindmap.hls.settings import Target
from blindmap.synthesis.deployed import Deployed
from blindmap.tool_reports import Report, read_report
from blindmap.tool_reports.outputs import COSIM_OUTPUTS, compare_outputs
from blindmap.toolchain import process
from blindmap.toolchain.verilator import Hdl
from blindmap.toolchain.yosys import require_plain

# The older program first: releases that have both run it the way that they always did.
_VITIS = {"vitis_hls": ("-f", "build_prj.tcl"), "vitis-run": ("--tcl", "build_prj.tcl", "--mode", "hls")}
_VIVADO_HLS = {"vivado_hls": ("-f", "build_prj.tcl")}
_VIVADO = {"vivado": ("-mode", "batch", "-nojournal", "-source", "implement.tcl")}
_HLS4ML_OPTIONS = ("reset", "csim", "synth", "cosim", "validation", "export", "vsynth", "fifo_opt")
_OPENS_LOG = "std::ofstream fout(RESULTS_LOG);"
# hls4ml's bench prints 6 digits. A value of 53 bits, all after the point, has 53.
_DIGITS = 64


def find_hls(backend: str = "vivado") -> list[str] | None:
    """Vitis builds the projects of both of hls4ml's back ends, and Vivado HLS only those made for it."""
    return _command((_VIVADO_HLS if backend.startswith("vivado") else {}) | _VITIS)


def find_vivado() -> list[str] | None:
    return _command(_VIVADO)


def _command(programs: Mapping[str, Sequence[str]]) -> list[str] | None:
    for name, arguments in programs.items():
        if found := shutil.which(name):
            return [str(Path(found).absolute()), *arguments]
    return None


@dataclass(frozen=True)
class Tool:
    command: Sequence[str]
    folder: Path
    timeout: float

    def run(self, doing: str, reads: dict[Path, Callable[[Path], Report]]) -> list[Report]:
        """Run, and read each file of `reads` with its reader. If that fails, none of them keeps its name."""
        try:
            output = process.run(self.command, doing, self.folder, timeout=self.timeout)
            if missing := [file for file in reads if not file.is_file()]:
                raise ToolError(f"{doing} ended without writing {missing[0].name}.\n{process.tail(output)}")
            return [read(file) for file, read in reads.items()]
        except BaseException as error:
            for file in filter(Path.exists, reads):
                file.rename(file.with_name(f"{file.name}.failed"))
            if isinstance(error, InputError | OSError):
                raise ToolError(f"{doing} failed: {error}") from error
            raise


class Vitis:
    def __init__(self, tool: Tool, design: Deployed) -> None:
        self.tool, self.design, self.name = tool, design, design.hls_top
        self.top = f"{self.name}_axi" if design.hls_backend == "vivadoaccelerator" else self.name
        self.solution = tool.folder / f"{self.name}_prj" / "solution1"

    def synthesise(self) -> list[Report]:
        self._copy_project()
        self._choose("reset", "synth")
        report = self.solution / "syn" / "report" / f"{self.top}_csynth.xml"
        try:
            return self.tool.run("C synthesis by Vitis HLS", {report: read_report})
        except BaseException:
            # The other functions' reports would pass for the design's.
            shutil.rmtree(report.parent, ignore_errors=True)
            raise

    def cosimulate(self) -> list[Report]:
        self._choose("csim", "cosim")
        data = self.tool.folder / "tb_data"
        reads: dict[Path, Callable[[Path], Report]] = {
            self.solution / "sim" / "report" / f"{self.top}_cosim.rpt": read_report,
            data / COSIM_OUTPUTS: lambda got: compare_outputs(got, data / "tb_output_predictions.dat"),
        }
        return self.tool.run("Co-simulation by Vitis HLS", reads)

    def verilog(self) -> Hdl:
        files = sorted(filter(Path.is_file, (self.solution / "syn" / "verilog").glob("*")))
        if not files:
            raise ToolError(f"Vitis HLS left no Verilog in {self.solution / 'syn' / 'verilog'}.")
        return Hdl(self.top, files)

    def _copy_project(self) -> None:
        """Without whatever a run by hand has left in the original."""
        folder, target = self.tool.folder, self.design.target
        results = shutil.ignore_patterns(f"{self.name}_prj", "*.log", "*.rpt", OWNER_MARK)
        shutil.copytree(self.design.folder / "hls", folder, ignore=results, dirs_exist_ok=True)
        with (folder / "project.tcl").open("a", encoding="utf-8") as settings:
            settings.write(f'\nset part "{target.part}"\nset clock_period {target.period_ns:.3f}\n')
            # Only the Vitis back end's script reads our steps. The others set their own, then read this.
            settings.write("source [file join [file dirname [info script]] build_opt.tcl]\n")
        bench = folder / f"{self.name}_test.cpp"
        text = bench.read_text(encoding="utf-8")
        bench.write_text(
            text.replace(_OPENS_LOG, f"{_OPENS_LOG} fout.precision({_DIGITS});"), encoding="utf-8"
        )

    def _choose(self, *options: str) -> None:
        flags = " ".join(f"{name} {int(name in options)}" for name in _HLS4ML_OPTIONS)
        (self.tool.folder / "build_opt.tcl").write_text(f"array set opt {{{flags}}}\n", encoding="utf-8")


def write_vivado_project(hdl: Hdl, clock: str, target: Target, folder: Path) -> None:
    """All that Vivado needs, so that the folder can be carried to a machine that has it."""
    sources = [file.name for file in hdl.files if file.suffix in (".v", ".sv")]
    require_plain(hdl.top, *sources, *hdl.parameters, *hdl.parameters.values())
    folder.mkdir(parents=True, exist_ok=True)
    hdl.copy_to(folder)
    shutil.copyfile(bundled.folder("hls") / "implement.tcl", folder / "implement.tcl")
    settings = {
        "top": hdl.top,
        "part": target.part,
        "sources": " ".join(sources),
        "parameters": " ".join(f"{name}={value}" for name, value in hdl.parameters.items()),
    }
    design = "".join(f"set {name} {{{value}}}\n" for name, value in settings.items())
    (folder / "design.tcl").write_text(design, encoding="utf-8")
    constraints = Template((bundled.folder("hls") / "clock.xdc").read_text(encoding="utf-8"))
    xdc = constraints.substitute(clock=clock, period_ns=f"{target.period_ns:.3f}")
    (folder / "clock.xdc").write_text(xdc, encoding="utf-8")


def implement(tool: Tool) -> list[Report]:
    reports = (tool.folder / "utilization.rpt", tool.folder / "timing.rpt")
    return tool.run("Implementation by Vivado", dict.fromkeys(reports, read_report))
