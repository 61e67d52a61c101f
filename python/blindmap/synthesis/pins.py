"""A design's ports are far wider than a package. This puts its cells, as they are, under a top that fits."""

import re
import tempfile
from pathlib import Path

from blindmap import bundled
from blindmap.firmware.templating import render
from blindmap.toolchain import yosys
from blindmap.toolchain.verilator import Hdl

ROUTABLE = "routable.json"
INSTANCE = "under_test"


def on_shift_pins(cells: Path, top: str, timeout: float | None) -> Path:
    """The netlist for nextpnr, in the cache."""
    found = re.findall(
        r"^ +wire (?:width (\d+) )?(input|output) \d+ (?:signed )?\\(\w+)$", cells.read_text(), re.M
    )
    ports, bits = [], {"input": 0, "output": 0}
    for width, side, name in found:
        if name != "clk":
            ports.append((name, f"{side}s[{bits[side]} +: {width or 1}]"))
            bits[side] += int(width or 1)
    with tempfile.TemporaryDirectory(prefix="blindmap-") as work:
        text = render(__package__, "pins.sv.j2", top=top, instance=INSTANCE, ports=ports, bits=bits)
        (file := Path(work, "pins.sv")).write_text(text, encoding="utf-8")
        return under(Hdl(f"{top}_pins", [bundled.folder("firmware") / "shift_pins.sv", file]), cells, timeout)


def under(outer: Hdl, cells: Path, timeout: float | None) -> Path:
    """`outer` is mapped around a black box, so the cells that are routed are those that were simulated."""
    script = (
        f"read_rtlil -lib {cells.name}\n"
        "read_verilog -lib +/lattice/cells_bb_ecp5.v\n"
        f"{yosys.reading(outer)}"
        f"synth_ecp5 -nowidelut -top {outer.top}\n"
        f"read_rtlil -overwrite {cells.name}\n"
        f"setattr -mod -unset top; hierarchy -check -top {outer.top}; flatten -noscopeinfo\n"
        f"write_json {ROUTABLE}\n"
    )
    return yosys.run_script(script, [cells, *outer.files], [ROUTABLE], "Adding the pins", timeout) / ROUTABLE
