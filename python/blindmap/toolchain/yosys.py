"""RTL to a part's cells, by Yosys. The same sources and script are mapped only once."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from blindmap import bundled
from blindmap.errors import InputError
from blindmap.files import atomic_folder, cache_entry, result_key
from blindmap.toolchain import programs
from blindmap.toolchain.verilator import Hdl

SCRIPT, REPORT, NETLIST, CELLS = "synthesis.ys", "yosys.rpt", "netlist.v", "cells.il"
UNKNOWN_FABRIC = "Yosys maps only to AMD's 7-series, UltraScale and UltraScale+ parts, and to Lattice's ECP5."
_CARRY_CHAINS = "carry_chains.sv"
# A path ends at any cell that can hold a register.
_AMD_REGISTERS = "t:FD* t:SRL* t:RAM* t:URAM* t:DSP*"
_ECP5_REGISTERS = "t:TRELLIS_FF t:TRELLIS_DPR* t:DP16KD t:MULT18*"


def require_plain(*words: object) -> None:
    """For all that goes into a Tcl or Yosys script."""
    for word in map(str, words):
        if not re.fullmatch(r"\w[\w.]*", word, re.ASCII):
            raise InputError(f"The name {word!r} may have only letters, digits, dots and underscores.")


def _sources(hdl: Hdl) -> str:
    sources = [file.name for file in hdl.files if file.suffix in (".v", ".sv")]
    require_plain(hdl.top, *sources, *hdl.parameters, *hdl.parameters.values())
    return " ".join(sources)


def slang_reading(hdl: Hdl) -> str:
    """By the standard: an index out of range is undefined, and no macro names the tool."""
    parameters = "".join(f" -G {name}={value}" for name, value in hdl.parameters.items())
    options = "-j 1 --ignore-timing --ignore-assertions --single-unit -Wno-range-oob -Wno-index-oob"
    return f"read_slang {options} --top {hdl.top}{parameters} {_sources(hdl)}\n"


def reading(hdl: Hdl) -> str:
    """The commands that read and elaborate the sources."""
    # Yosys's own reader is the quicker, but cannot parse the folded engine's packages.
    if any(re.search(rb"^package ", file.read_bytes(), re.MULTILINE) for file in hdl.files):
        return slang_reading(hdl)
    parameters = "".join(f" -chparam {name} {value}" for name, value in hdl.parameters.items())
    return f"read_verilog -sv -defer {_sources(hdl)}\nhierarchy -top {hdl.top}{parameters}\n"


def mapped(hdl: Hdl, fabric: str, timeout: float | None = None) -> Path:
    """A folder in the cache with SCRIPT, REPORT and NETLIST, and for an ECP5 the same cells as CELLS."""
    if not fabric:
        raise InputError(UNKNOWN_FABRIC)
    kept, files = [REPORT, NETLIST], list(hdl.files)
    if fabric == "ecp5":
        kept.append(CELLS)
        files.append(bundled.folder("hls") / _CARRY_CHAINS)
        mapping = (
            f"synth_ecp5 -top {hdl.top} -run :coarse\n"
            "# An ECP5's LUTs make poor memory, so each RAM goes where it costs least.\n"
            "setattr -unset ram_style a:ram_style=distributed\n"
            "proc; flatten; opt -nodffe -nosdff; wreduce; opt_clean\n"
            f"techmap -map {_CARRY_CHAINS}\n"
            "synth_ecp5 -nowidelut -run coarse:check\n"
            f"tee -q -o {REPORT} stat\n"
            f"tee -q -a {REPORT} ltp {_ECP5_REGISTERS} %% %n\n"
            f"select {hdl.top}; write_rtlil -selected {CELLS}\n"
        )
    else:
        mapping = (
            f"synth_xilinx -family {fabric} -top {hdl.top} -flatten -noiopad -noclkbuf\n"
            f"tee -q -o {REPORT} stat -tech xilinx\n"
            f"tee -q -a {REPORT} ltp {_AMD_REGISTERS} %% %n\n"
        )
    # A wire for each bit, or a simulator would take a bus that feeds itself for a loop.
    netlist = f"rename -hide w:*; splitnets; opt_clean -purge; write_verilog -noattr {NETLIST}\n"
    return run_script(reading(hdl) + mapping + netlist, files, kept, "Synthesis by Yosys", timeout)


def run_script(
    script: str, files: Sequence[Path], kept: Sequence[str], doing: str, timeout: float | None = None
) -> Path:
    """Runs it beside copies of `files`. Returns a folder in the cache, with SCRIPT and the files `kept`."""
    yosys = programs.require("yosys")
    with cache_entry("yosys", result_key(yosys.version, script, list(files))) as entry:
        if not entry.exists():
            with tempfile.TemporaryDirectory(prefix="blindmap-") as work, atomic_folder(entry) as made:
                for file in files:
                    shutil.copyfile(file, Path(work, file.name))
                Path(work, SCRIPT).write_text(script, encoding="utf-8")
                yosys.run(["-s", SCRIPT], doing, Path(work), timeout)
                for name in (SCRIPT, *kept):
                    shutil.move(Path(work, name), made / name)
    return entry


def data_folder() -> Path:
    """Where Yosys keeps its models of each part's cells."""
    return programs.require("yosys").path.resolve().parents[1] / "share" / "yosys"
