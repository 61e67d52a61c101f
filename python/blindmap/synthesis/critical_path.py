"""nextpnr's slowest path, told by the network's layers, or by the modules of the folded engine."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from blindmap.files import require_format
from blindmap.synthesis.pins import INSTANCE

UNNAMED = "the ports, or unnamed logic"


@dataclass(frozen=True)
class PathPart:
    """A stretch of the path that lies in one layer."""

    layer: str
    logic_ns: float
    routing_ns: float


def critical_path(report: Path, netlist: Path, layers: Path) -> list[PathPart]:
    """`netlist` is what nextpnr read. `layers` is unrolled RTL's layers.json, if that exists."""
    paths = json.loads(report.read_bytes())["critical_paths"]
    clocked = [each["path"] for each in paths if "<async>" not in each["from"] + each["to"]]
    steps = max(clocked, key=lambda path: sum(step["delay"] for step in path))
    aliases = _aliases(netlist)
    stored = json.loads(layers.read_bytes()) if layers.is_file() else None
    require_format(layers, stored["format"] if stored else 1)

    def place_of(step: dict[str, Any]) -> str | None:
        names = aliases.get(step["net"], [step["net"]])
        return _layer(names, stored) if stored else _module(names)

    # A cell, and the wire that brought its input, count for the layer of the next net that has one.
    places: list[str | None] = []
    place = None
    for step in reversed(steps):
        places.append(place)
        if "net" in step and step is not steps[1]:
            place = place_of(step) or place
    # If synthesis has kept no name along the path, the register that starts it tells where it lies.
    last = next(filter(None, places), None) or place_of(steps[1]) or UNNAMED
    parts = []
    for layer, pairs in groupby(zip(reversed(places), steps, strict=True), key=lambda pair: pair[0] or last):
        delays = [(step["type"] == "routing", step["delay"]) for _, step in pairs]
        logic, routing = (round(sum(ns for kind, ns in delays if kind == k), 2) for k in (False, True))
        parts.append(PathPart(layer, logic, routing))
    return parts


def _aliases(netlist: Path) -> dict[str, list[str]]:
    """Every name of each net, by any of them, as nextpnr spells it."""
    modules = json.loads(netlist.read_bytes())["modules"].values()
    (top,) = (module for module in modules if "top" in module["attributes"])
    names = defaultdict(list)
    for name, net in top["netnames"].items():
        for index, bit in enumerate(net["bits"], start=net.get("offset", 0)):
            names[bit].append(f"{name}[{index}]" if len(net["bits"]) > 1 else name)
    return {name: same for bit, same in names.items() if isinstance(bit, int) for name in same}


def _layer(names: list[str], stored: dict[str, Any]) -> str | None:
    """Later operations may pass a bit on unchanged, so the first that has it is the one that made it."""
    found = (re.search(r"_inst_logic(\d+)\.(?:v|op_)(\d+)\b", name) for name in names)
    operations = sorted((int(each[1]), int(each[2])) for each in found if each)
    places = (stored["stages"][stage][operation] for stage, operation in operations)
    return next((stored["layers"][place] for place in places if place >= 0), None)


def _module(names: list[str]) -> str | None:
    inside = (re.fullmatch(rf"{INSTANCE}\.([\w.\[\]]+)\.[\w\[\]]+", name) for name in names)
    return max((each[1] for each in inside if each), key=lambda name: name.count("."), default=None)
