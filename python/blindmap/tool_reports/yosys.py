"""Yosys's `stat` after synth_xilinx or synth_ecp5, as text or JSON, and the `ltp` that may follow it."""

import json
import re
from collections.abc import Mapping

from blindmap.tool_reports.model import Report, Unreadable

# What each primitive occupies. Shift registers and distributed RAM are made of LUTs.
_PRIMITIVES = {
    r"LUT[1-6](_2)?|INV|SRL\w+|RAM(32|64)X1S(_1)?": ("lut", 1),
    r"RAM(32|64)X1D(_1)?|RAM128X1S(_1)?": ("lut", 2),
    r"RAM(32|64)M|RAM128X1D|RAM256X1S": ("lut", 4),
    r"RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM32X16DR8|RAM64X8SW": ("lut", 8),
    r"FD[RSCP]E(_1)?|LD[CP]E": ("ff", 1),
    r"DSP48\w*": ("dsp", 1),
    r"RAMB18\w*": ("bram_18k", 1),
    r"RAMB36\w*": ("bram_18k", 2),
    r"URAM288\w*": ("uram", 1),
    r"CCU2C": ("lut", 2),
    r"TRELLIS_DPR16X4": ("lut", 6),
    r"TRELLIS_FF": ("ff", 1),
    r"MULT18X18D": ("dsp", 1),
    r"DP16KD": ("bram_18k", 1),
}


def read_yosys_json(text: str) -> Report:
    try:
        document = json.loads(text)
        modules = document["modules"]
        (totals,) = [document["design"]] if "design" in document else modules.values()
        cells = {str(name): int(number) for name, number in totals["num_cells_by_type"].items()}
        design = next(iter(modules)).lstrip("\\") if len(modules) == 1 else None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Unreadable("it is not the whole output of stat -json") from error
    return _report(text, cells, design)


def read_yosys_text(text: str) -> Report:
    """A log may hold several statistics. The last is of the finished design."""
    if re.search(r"^ERROR: ", text, re.MULTILINE) or (
        "Executing SYNTH" in text and "End of script" not in text
    ):
        raise Unreadable("the run that it logs did not finish")
    statistics = text.rpartition("Printing statistics")[2]
    *modules, last = re.findall(r"^[ \t]*=== (.+) ===[ \t]*$", statistics, re.MULTILINE) or [None]
    if last is None or (modules and last != "design hierarchy"):
        raise Unreadable("it gives no totals for a top module")
    block = statistics.rpartition(f"=== {last} ===")[2]
    # Since 0.57 a count stands before its name, and primitives may be listed as submodules.
    found = re.search(
        r"^[ \t]*(?:Number of cells:\s+\d+|\d+ cells)[ \t]*$(?:\n[ \t]*\S.*)*", block, re.MULTILINE
    )
    if not found:
        raise Unreadable("it does not count the cells")
    announced, cells = 0, {}
    for words in map(str.split, found[0].splitlines()):
        number, name = (words[0], words[-1]) if words[0].isdecimal() else (words[-1], words[0])
        if name in ("Number", "cells", "submodules"):
            announced += int(number)
        elif number.isdecimal():
            cells[name] = int(number)
    if sum(cells.values()) != announced or not re.match(r"\n[ \t]*\n", block[found.end() :]):
        raise Unreadable("its list of cells is cut short")
    names = modules or [last]
    return _report(text, cells, names[0] if len(names) == 1 else None)


def _report(text: str, cells: Mapping[str, int], design: str | None) -> Report:
    used = {resource: 0 for resource, _ in _PRIMITIVES.values()}
    for name, number in cells.items():
        for pattern, (resource, sites) in _PRIMITIVES.items():
            used[resource] += sites * number if re.fullmatch(pattern, name) else 0
    generic = [name for name in cells if re.match(r"\$(?!scopeinfo|paramod)", name)]
    if generic or not any(used.values()):
        raise Unreadable("its cells are not an FPGA's. Run stat after synth_xilinx or synth_ecp5")
    version = re.search(r"Yosys (\d+\.\d+)", text)
    depths = re.findall(r"Longest topological path in .* \(length=(\d+)\)", text)
    return Report(
        kind="yosys",
        tool="Yosys",
        version=version[1] if version else None,
        design=design,
        estimate=True,
        logic_depth=int(depths[-1]) if depths else None,
        **used,  # type: ignore[arg-type]
    )
