"""An export's files, and simulating them as they lie."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pydantic

from blindmap import bundled
from blindmap.errors import CheckFailed, InputError
from blindmap.files import read_stored
from blindmap.firmware.folded import Statistics, Verdicts
from blindmap.firmware.folded.decision import modelled_verdicts
from blindmap.firmware.folded.rtl import STATISTICS_NAME
from blindmap.firmware.interface import BenchResult
from blindmap.firmware.unrolled.packing import pack, port_bits, unpack, words_of
from blindmap.firmware.unrolled.port import StreamPort
from blindmap.graph import Graph, Node
from blindmap.toolchain import process, simulation, verilator

EXPORT_NAME, EXPORT_FORMAT = "export.json", 2
HDL_FOLDER, REFERENCE_FOLDER = "hdl", "reference"
STIMULUS, EXPECTED = "stimulus.hex", "expected.hex"
ExportKindName = Literal["vivado-ip", "vhdl", "patterns", "cmssw"]
KINDS = get_args(ExportKindName)
_IP_PORTS = ("aclk", "aresetn", "damaged", "loaded", "s_axis_*", "m_axis_*")


class ExportManifest(pydantic.BaseModel):
    """export.json. Paths are within the export."""

    format: Literal[1, 2]
    """The HDL of format 1 is the network alone."""
    kind: ExportKindName
    top: str = pydantic.Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")
    files: list[str]
    latency_cycles: int | None = None
    driver: str = ""
    bench: str = ""
    ports: list[str] = []
    takes_words: bool = False
    """Whether its inputs are the Global Trigger's."""

    @classmethod
    def read(cls, folder: Path) -> "ExportManifest | None":
        if not (folder / EXPORT_NAME).is_file():
            return None
        manifest = read_stored(folder / EXPORT_NAME, cls, "Export the design again.", EXPORT_FORMAT)
        for file in manifest.paths(folder):
            if not file.is_file():
                raise InputError(f"The export has lost {file}. Export the design again.")
        return manifest

    def paths(self, folder: Path) -> list[Path]:
        """Of the HDL and what runs it."""
        patterns = (STIMULUS, EXPECTED) if self.kind == "patterns" else ()
        return [folder / name for name in (*self.files, self.driver, self.bench, *patterns) if name]

    def hdl(self, folder: Path) -> verilator.Hdl:
        return verilator.Hdl(self.top, [folder / name for name in self.files])


def to_hex(codes: np.ndarray, ports: Sequence[Node]) -> str:
    """A line for each event: the port's bits, the highest first."""
    digits = -(-port_bits(ports) // 4)
    return "".join(f"{row.tobytes()[::-1].hex()[-digits:]}\n" for row in pack(codes, ports))


def from_hex(file: Path, ports: Sequence[Node]) -> np.ndarray:
    size = words_of(ports)
    try:
        rows = b"".join(int(line, 16).to_bytes(4 * size, "little") for line in file.read_text().split())
    except (ValueError, OverflowError) as error:
        raise CheckFailed(
            f"{file.name} does not hold {port_bits(ports)} bits of hex on each line."
        ) from error
    return np.hstack(unpack(np.frombuffer(rows, "<u4").reshape(-1, size), ports))


class _Exported:
    def write(self) -> None:
        raise InputError("An export's RTL is simulated as it is, and cannot be generated again.")

    def trace(self, codes: np.ndarray) -> Mapping[str, np.ndarray]:
        return {}


@dataclass
class PatternRtl(_Exported, StreamPort):
    graph: Graph
    folder: Path
    manifest: ExportManifest
    clock_mhz: float = 100

    def hdl(self) -> verilator.Hdl:
        return self.manifest.hdl(self.folder)

    @property
    def latency_cycles(self) -> int | None:
        return self.manifest.latency_cycles

    def run_own_bench(self) -> None:
        """Raises CheckFailed unless the delivered bench passes."""
        bench = self.folder / self.manifest.bench
        said = verilator.run_alone(verilator.Hdl(bench.stem, [*self.hdl().files, bench]), self.folder)
        if "PASS" not in said or "FAIL" in said:
            raise CheckFailed(f"{bench.name} did not pass.\n{process.tail(said)}")


@dataclass
class IpRtl(_Exported):
    """The delivered driver runs the wrapper under cocotb, with stand-ins for PYNQ's DMAs."""

    graph: Graph
    folder: Path
    manifest: ExportManifest

    def run(self, codes: np.ndarray, threads: int = 1) -> np.ndarray:
        file, events = self.folder / STATISTICS_NAME, len(codes)
        if statistics := Statistics.load(file) if file.is_file() else None:
            # Events repeat to fill whole windows.
            window = len(statistics.live) * statistics.window
            codes = np.resize(codes, (events + -events % window, codes.shape[1]))
        harness = bundled.folder("emulation") / "no_harness.cpp"
        simulator = verilator.build(
            self.manifest.hdl(self.folder), harness, _IP_PORTS, "-O1" if statistics else "-O0"
        )
        with simulation.run_folder(simulator) as work:
            np.save(work / "codes.npy", codes)
            shutil.copyfile(self.folder / self.manifest.driver, work / "driver.py")
            for image in self.folder.glob("image.bin"):
                shutil.copy(image, work)
            simulation.run_cocotb(simulator, "ip_bench", work)
            with np.load(work / "observed.npz") as file_seen:
                seen = dict(file_seen)
        if statistics:
            frames = (
                each.reshape(-1, len(statistics.live), each.shape[1]) for each in (codes, seen["results"])
            )
            given = Verdicts(**{each.name: seen[each.name] for each in fields(Verdicts)})
            if given != modelled_verdicts(self.graph, statistics, *frames):
                raise CheckFailed("The monitor's verdicts are not those of its bit-exact model.")
        return seen["results"][:events]

    def bench(self, codes: np.ndarray, waves: Path | None = None) -> BenchResult:
        raise InputError("An exported IP has no fixed latency to measure. `run` tests its handshakes.")
