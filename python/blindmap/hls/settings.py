"""The choices that go into an HLS project."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from blindmap import bundled
from blindmap.errors import InputError
from blindmap.graph import Format, Graph, Overflow, Rounding

_FAMILIES = {
    r"x[acq]7": "xc7",
    r"x[acq][kv]u\d{3}": "xcu",
    r"x[acq]([akvz]?u|k2)\d": "xcup",
    r"lfe5u": "ecp5",
}


@dataclass(frozen=True)
class Target:
    part: str
    clock_mhz: float
    family: str = ""
    """Yosys's name for the part's fabric. By default it follows from the part's name."""

    def __post_init__(self) -> None:
        # The part is written into Tcl.
        if not re.fullmatch(r"[\w-]+", self.part, re.ASCII):
            raise InputError(f"A part name has only letters, digits and hyphens, unlike {self.part!r}.")
        if self.family and self.family not in _FAMILIES.values():
            raise InputError(f"The family is one of {', '.join(_FAMILIES.values())}, not {self.family!r}.")
        if not 1 <= self.clock_mhz <= 1000:
            raise InputError(f"The clock must be 1 to 1,000 MHz, not {self.clock_mhz}.")

    @classmethod
    def named(cls, name: str) -> "Target":
        targets = _known()["targets"]
        if name not in targets:
            raise InputError(f"No target is called {name!r}. Known: {', '.join(targets)}.")
        return cls(**targets[name])

    @classmethod
    def of_project(cls, folder: Path) -> "Target | None":
        """The part and clock in an hls4ml project's project.tcl, if it names them."""
        said = project_variables(folder)
        try:
            return cls(said["part"], round(1000 / float(said["clock_period"]), 6))
        except (KeyError, ValueError, ZeroDivisionError):
            return None

    @property
    def period_ns(self) -> float:
        return 1000 / self.clock_mhz

    @property
    def fabric(self) -> str:
        """Empty for a part that Yosys cannot map to."""
        families = (name for pattern, name in _FAMILIES.items() if re.match(pattern, self.part.lower()))
        return self.family or next(families, "")

    @property
    def capacity(self) -> dict[str, int]:
        """Empty for a device that hls/targets.toml does not list."""
        devices = _known()["capacity"]
        return next((devices[name] for name in devices if self.part.lower().startswith(name)), {})


def project_variables(folder: Path) -> dict[str, str]:
    """What an hls4ml project's project.tcl sets. Empty if there is none."""
    script = folder / "project.tcl"
    text = script.read_text(encoding="utf-8", errors="replace") if script.is_file() else ""
    return dict(re.findall(r'^set (\w+) "?([^"\n]*)"?$', text, re.MULTILINE))


def _known() -> dict[str, Any]:
    return tomllib.loads((bundled.folder("hls") / "targets.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class HlsSettings:
    target: Target = field(default_factory=lambda: Target.named("vu9p"))
    layers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """hls4ml's options by layer name, such as {"dense": {"Strategy": "Resource", "ReuseFactor": 56}}."""

    def precisions(self, role: str) -> dict[str, Format]:
        """Each layer's `Precision` for "result", "weight", "bias" or "accum", in hls4ml's default modes."""
        found = {}
        for name, options in self.layers.items():
            given = options.get("Precision", {})
            given = {"default": given} if isinstance(given, str) else given
            if unknown := given.keys() - {"default", "result", "weight", "bias", "accum"}:
                raise InputError(
                    f"The Precision of {name!r} has result, weight, bias and accum, not {unknown.pop()!r}."
                )
            # Sums stay exact unless `accum` itself is given.
            if (
                text := given.get(role, "auto" if role == "accum" else given.get("default", "auto"))
            ) != "auto":
                found[name] = Format.parse(text, (Rounding.TRN, Overflow.WRAP))
        return found


def identifier(text: str) -> str:
    """A name that is safe in C++, Tcl and Verilog, once it is given a prefix or suffix."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:48]


def users_name(built: Graph, written: str) -> str:
    """In the C++ that we write, the layer "dense 1" is l3_dense_1."""
    names = [node.name for node in built.nodes]
    bare = re.sub(r"^l\d+_", "", written)
    fitting = [name for name in names if identifier(name).lower() == bare.lower() and "#" not in name]
    return written if written in names or len(fitting) > 1 else next(iter(fitting), bare)
