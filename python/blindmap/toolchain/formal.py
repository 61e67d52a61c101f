"""Proving a design's assertions, with Yosys and the ABC that comes with it."""

import json
import re
import tempfile
from pathlib import Path

from blindmap.errors import CheckFailed, ToolError
from blindmap.toolchain import process, programs
from blindmap.toolchain.verilator import Hdl
from blindmap.toolchain.yosys import require_plain

TIMEOUT_SECONDS = 600


def prove(hdl: Hdl, cycles: int | None = None, control_only: bool = False) -> int:
    """For all time, or for the first `cycles`. Returns how many assertions hold, or raises CheckFailed.

    The top's inputs are free, and so is the first value of any register that states none. With
    `control_only`, so is all that memories and multipliers give, which makes a stronger and smaller problem.
    """
    yosys, sources = programs.require("yosys"), [file.name for file in hdl.files]
    require_plain(hdl.top, *sources)
    script = (
        f"read_slang -j 1 --no-synthesis-define --timescale 1ns/1ps --top {hdl.top} {' '.join(sources)}; "
        "proc; async2sync; chformal -lower; opt_clean; memory -nomap -nordff; "
        + ("cutpoint t:$mem_v2 t:$mul; " if control_only else "")
        + "memory_map; "
        "opt -keepdc -fast; techmap; setundef -anyseq; opt -keepdc -fast; dffunmap; aigmap; opt_clean; "
        "write_aiger -zinit -no-startoffset -ywmap names.json design.aig"
    )
    engine = f"bmc3 -F {cycles}" if cycles else "scleanup; pdr -t"
    with tempfile.TemporaryDirectory(prefix="blindmap-") as name:
        hdl.copy_to(work := Path(name))
        yosys.run(["-p", script], f"Reading {hdl.top}", work, TIMEOUT_SECONDS)
        names = json.loads((work / "names.json").read_bytes())["asserts"]
        abc = programs.Program(yosys.path.with_name("yosys-abc"), yosys.version)
        said = abc.run(["-c", f"read design.aig; {engine}"], f"Proving {hdl.top}", work, TIMEOUT_SECONDS)
    if broken := re.search(r"Output (\d+) of miter .* was asserted in frame (\d+)", said):
        assertion = ".".join(names[int(broken[1])]).replace("\\", "")
        raise CheckFailed(f"{hdl.top}: {assertion} can fail, {broken[2]} cycles from the start.")
    if not names or (f"No output asserted in {cycles} frames" if cycles else "Property proved") not in said:
        raise ToolError(f"{hdl.top} was not proved, with {len(names)} assertions.\n{process.tail(said)}")
    return len(names)
