"""What every style of RTL offers. Events and results are int64 codes, one row an event."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from pydantic import AliasChoices, BaseModel, Field

from blindmap.errors import InputError
from blindmap.files import read_stored
from blindmap.toolchain.verilator import Hdl

# Beside the RTL, so that an audit knows what its ports and probes stand for.
GRAPH_NAME = "graph.npz"


@dataclass(frozen=True)
class BenchResult:
    """What a cocotb bench saw at the ports."""

    codes: np.ndarray
    latency_cycles: int
    """Rising clock edges from the one that takes an event to the one that takes its result."""
    interval_cycles: float
    """Cycles between results, with events offered back to back."""
    tests: tuple[str, ...]


class Rtl(Protocol):
    """Made from a graph and a folder. Simulations run the files that lie in the folder."""

    folder: Path

    def write(self) -> None:
        """Write the RTL, replacing the folder."""

    def run(self, codes: np.ndarray, threads: int = 1) -> np.ndarray:
        """Simulate under the C++ harness, for volume."""

    def bench(self, codes: np.ndarray, waves: Path | None = None) -> BenchResult:
        """Simulate under cocotb, with its protocol tests. `waves` names a VCD file to write."""

    def trace(self, codes: np.ndarray) -> Mapping[str, np.ndarray]:
        """Simulate, and give the codes of every layer that can be seen inside the RTL, by node name."""


class RtlManifest(BaseModel):
    """What is read back of unrolled RTL's design.json, or of the folded engine's engine.json."""

    top: str
    files: list[str] = Field(validation_alias=AliasChoices("files", "sources"))
    parameters: dict[str, int] = {}


class UnrolledManifest(RtlManifest):
    """design.json."""

    clock_mhz: float
    fabric: str = ""
    register_inputs: bool = False
    registers: int
    expected_period_ns: float | None = None
    probes: list[str]


def read_rtl(folder: Path) -> Hdl:
    """The sources that the manifest of either style lists."""
    name = "engine.json" if (folder / "engine.json").exists() else "design.json"
    manifest = read_stored(folder / name, RtlManifest, "Deploy it again.")
    files = [folder / name for name in manifest.files]
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(f"{missing[0]} is missing")
    return Hdl(manifest.top, files, manifest.parameters)
