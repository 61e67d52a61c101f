"""The `netlist` stage: the cells that Yosys mapped unrolled RTL to, under Verilator."""

import shutil
from pathlib import Path

from pydantic import BaseModel

from blindmap import bundled
from blindmap.errors import InputError
from blindmap.files import read_stored, write_json
from blindmap.firmware.unrolled.port import StreamPort
from blindmap.graph import Graph
from blindmap.toolchain import yosys
from blindmap.toolchain.verilator import Hdl

MANIFEST = "netlist.json"
IN_DEPLOYMENT = Path("synth", "netlist")
UNROLLED_ONLY = "Only unrolled RTL has a netlist stage: Yosys has no model of the engine's block RAMs."
_MODELS = {"ecp5": ("lattice/common_sim.vh", "lattice/ccu2c_sim.vh"), "amd": ("xilinx/cells_sim.v",)}


class _NetlistManifest(BaseModel):
    top: str
    fabric: str


class Netlist(StreamPort):
    """Simulates the netlist.v that lies in `folder`, with Yosys's own models of its cells."""

    def __init__(self, graph: Graph, folder: Path, top: str, fabric: str) -> None:
        self.graph, self.folder, self.top, self.fabric, self.clock_mhz = graph, folder, top, fabric, 100

    @classmethod
    def of(cls, graph: Graph, rtl: Hdl, fabric: str, timeout: float | None = None) -> "Netlist":
        """Synthesize `rtl`. The netlist lies in the cache."""
        return cls(graph, yosys.mapped(rtl, fabric, timeout), rtl.top, fabric)

    @classmethod
    def open(cls, graph: Graph, folder: Path) -> "Netlist":
        """What `copy_to` wrote, as it now is."""
        if not all((folder / name).is_file() for name in (MANIFEST, yosys.NETLIST)):
            raise InputError(f"The netlist in {folder} is damaged: a file is missing. Run synth again.")
        said = read_stored(folder / MANIFEST, _NetlistManifest, "Run synth again.")
        yosys.require_plain(said.top)
        return cls(graph, folder, said.top, said.fabric)

    def copy_to(self, folder: Path) -> "Netlist":
        """The copy is what the result simulates."""
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.folder / yosys.NETLIST, folder / yosys.NETLIST)
        write_json(folder / MANIFEST, {"format": 1, "top": self.top, "fabric": self.fabric})
        return Netlist(self.graph, folder, self.top, self.fabric)

    def hdl(self) -> Hdl:
        """The netlist, after the models of its cells."""
        models = [yosys.data_folder() / name for name in _MODELS.get(self.fabric, _MODELS["amd"])]
        files = [*models, bundled.folder("emulation") / "multiplier_cells.sv", self.folder / yosys.NETLIST]
        return Hdl(
            self.top,
            files,
            flags=["--no-timing", "-DNO_INCLUDES", *(f.name for f in models if f.suffix == ".vh")],
        )
