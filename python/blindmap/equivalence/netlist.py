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
SHIFT_CELLS = ("$shl", "$sshl", "$shr", "$sshr", "$shift", "$shiftx")
# Yosys would map these to gates that give some value for a division by zero.
UNREAD_CELLS = ("$div", "$mod", "$divfloor", "$modfloor", "$pow")
GATE_CELLS = ("$_NOT_", "$_BUF_", "$_AND_", "$_OR_", "$_XOR_", "$_XNOR_", "$_MUX_")
REGISTER = "$_DFF_P_"
TIMEOUT_SECONDS = 1800
SEVERAL_DRIVERS = "A wire of the RTL has several drivers."

Net = int | str
"""A wire's number, or "0", "1", "x" or "z"."""


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    kind: str
    pins: dict[str, list[Net]]
    signed: dict[str, bool]
    """By input pin."""

    @property
    def is_signed(self) -> bool:
        return all(self.signed.values())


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
        kinds = WORD_CELLS + SHIFT_CELLS + UNREAD_CELLS
        kept = " ".join(f"t:{kind}" for kind in kinds) + " %u" * (len(kinds) - 1)
        script = (
            f"{yosys.slang_reading(hdl)}hierarchy -check; proc; flatten -noscopeinfo\n"
            "tee -q -o check.txt check; opt_clean -purge; "
            "memory_collect; json -o memories.json t:$mem_v2; memory_map\n"
            f"async2sync; dffunmap; techmap {kept} %n; rename -hide w:*; opt_clean -purge\n"
            "attrmap -remove src -remove hdlname; write_json netlist.json\n"
        )
        folder = yosys.run_script(
            script,
            hdl.files,
            ["netlist.json", "check.txt", "memories.json"],
            f"Reading {hdl.top}",
            TIMEOUT_SECONDS,
        )
        if b"conflicting" in (folder / "check.txt").read_bytes():
            raise InputError(SEVERAL_DRIVERS)
        for module in json.loads((folder / "memories.json").read_bytes())["modules"].values():
            for memory in module["cells"].values():
                _require_plain_addresses(memory)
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
            signed = {name[0]: "1" in flag for name, flag in each["parameters"].items() if "_SIGNED" in name}
            cell = Cell(each["type"], each["connections"], signed)
            outputs = [pin for pin in cell.pins if each.get("port_directions", {}).get(pin) != "input"]
            for pin in outputs:
                for place, net in enumerate(cell.pins[pin]):
                    if net in drivers or net in inputs or isinstance(net, str):
                        raise InputError(SEVERAL_DRIVERS)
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


def _require_plain_addresses(memory: dict[str, Any]) -> None:
    """Yosys drops an address's spare bits, where Verilog would give an undefined value."""
    size, offset, bits = (int(memory["parameters"][name], 2) for name in ("SIZE", "OFFSET", "ABITS"))
    needed = (offset + size - 1).bit_length()
    for address in (memory["connections"][pin] for pin in ("RD_ADDR", "WR_ADDR")):
        if any(net != "0" for place, net in enumerate(address) if place % bits >= needed):
            raise InputError("An array of the RTL has an index with more bits than its size needs.")
