"""Verilog as adders, multipliers, comparators, gates and flip-flops, read by Yosys.

Nothing is optimised: Yosys would take an undefined bit for whatever suits it.
"""

import json
from dataclasses import dataclass
from typing import Any

from blindmap.errors import InputError
from blindmap.toolchain import yosys
from blindmap.toolchain.verilator import Hdl

WORD_CELLS = (
    *("$add", "$sub", "$neg", "$mul"),
    *("$lt", "$le", "$gt", "$ge", "$eq", "$ne", "$reduce_or", "$reduce_bool"),
)
GATE_CELLS = ("$_NOT_", "$_BUF_", "$_AND_", "$_OR_", "$_XOR_", "$_XNOR_", "$_MUX_")
REGISTER = "$_DFF_P_"
TIMEOUT_SECONDS = 1800

Net = int | str
"""A wire's number, or "0", "1", "x" or "z"."""


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    kind: str
    pins: dict[str, list[Net]]
    is_signed: bool


@dataclass(frozen=True)
class Netlist:
    ports: dict[str, list[Net]]
    """By their names in lower case, with the lowest bit first."""
    inputs: dict[Net, tuple[str, int]]
    drivers: dict[Net, tuple[Cell, int]]
    initial: dict[Net, int]
    """What registers start as, where that is stated."""

    @classmethod
    def read(cls, hdl: Hdl) -> "Netlist":
        kept = " ".join(f"t:{kind}" for kind in WORD_CELLS) + " %u" * (len(WORD_CELLS) - 1)
        script = (
            f"{yosys.reading(hdl)}hierarchy -check; proc; flatten -noscopeinfo; opt_clean -purge; "
            "memory_collect; memory_map\n"
            f"async2sync; dffunmap; techmap {kept} %n; rename -hide w:*; opt_clean -purge\n"
            "attrmap -remove src -remove hdlname; write_json netlist.json\n"
        )
        folder = yosys.run_script(script, hdl.files, ["netlist.json"], f"Reading {hdl.top}", TIMEOUT_SECONDS)
        modules = json.loads((folder / "netlist.json").read_bytes())["modules"].values()
        return cls._of(next(module for module in modules if "top" in module["attributes"]))

    @classmethod
    def _of(cls, module: dict[str, Any]) -> "Netlist":
        inputs = {
            net: (name.lower(), place)
            for name, port in module["ports"].items()
            if port["direction"] == "input"
            for place, net in enumerate(port["bits"])
        }
        drivers: dict[Net, tuple[Cell, int]] = {}
        for each in module["cells"].values():
            signs = [int(flag, 2) for name, flag in each["parameters"].items() if name.endswith("_SIGNED")]
            cell = Cell(each["type"], each["connections"], all(signs))
            outputs = [pin for pin in cell.pins if each.get("port_directions", {}).get(pin) != "input"]
            for pin in outputs:
                for place, net in enumerate(cell.pins[pin]):
                    if net in drivers or net in inputs or isinstance(net, str):
                        raise InputError("A wire of the RTL has several drivers.")
                    drivers[net] = cell, place
        initial = {
            net: int(bit)
            for wire in module["netnames"].values()
            for net, bit in zip(wire["bits"], wire["attributes"].get("init", "")[::-1], strict=False)
            if bit in "01"
        }
        return cls(
            {name.lower(): port["bits"] for name, port in module["ports"].items()}, inputs, drivers, initial
        )
