"""The unrolled design's folder, and its simulations."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from blindmap.files import atomic_folder, read_stored
from blindmap.firmware.interface import GRAPH_NAME, UnrolledManifest
from blindmap.firmware.unrolled.port import StreamPort
from blindmap.graph import Graph
from blindmap.graph.simplify import simplify
from blindmap.graph.store import save_graph
from blindmap.toolchain import verilator

if TYPE_CHECKING:
    from blindmap.firmware.unrolled.pipeline import Pipeline

MANIFEST_FORMAT = 1
# Says which layer each operation of each stage serves.
LAYERS_NAME = "layers.json"


class UnrolledRtl(StreamPort):
    """Pipelined logic that takes one event a clock. Events and results are int64 codes."""

    def __init__(
        self,
        graph: Graph,
        folder: Path,
        name: str,
        clock_mhz: float = 200,
        fabric: str = "",
        register_inputs: bool = False,
    ) -> None:
        self.graph = graph
        """What it computes."""
        self.folder = folder
        """Where the Verilog lies."""
        self.name = name
        """The top module's, and the prefix of every other."""
        self.clock_mhz = clock_mhz
        """Sets the depth of a pipeline stage."""
        self.fabric = "ecp5" if fabric == "ecp5" else ""
        """Whose delays cut the pipeline: "ecp5", or "" for alkaid's model of UltraScale+."""
        self.register_inputs = register_inputs
        """Whether the first cycle is spent on a register at the port."""

    @classmethod
    def open(cls, graph: Graph, folder: Path) -> "UnrolledRtl":
        """The RTL that was written to `folder` earlier."""
        said = _manifest(folder)
        return cls(graph, folder, said.top, said.clock_mhz, said.fabric, said.register_inputs)

    def pipeline(self, probed: bool = True) -> "Pipeline":
        """The logic, cut into stages. With `probed`, its result also holds the hidden layers."""
        from blindmap.firmware.unrolled.logic import build_logic
        from blindmap.firmware.unrolled.pipeline import cut

        logic = build_logic(self.graph, probed)
        return cut(self.graph, logic, self.clock_mhz, self.fabric, self.register_inputs)

    def write(self) -> None:
        """Generate the Verilog, in place of any in `folder`."""
        from blindmap.firmware.unrolled.verilog import generate

        pipeline = self.pipeline()
        verilog = generate(self.graph, pipeline, self.name, self.fabric)
        manifest = {
            "format": MANIFEST_FORMAT,
            "top": self.name,
            "files": sorted(verilog.files),
            "clock_mhz": self.clock_mhz,
            "fabric": self.fabric,
            "register_inputs": self.register_inputs,
            "expected_period_ns": pipeline.period_ns,
            "registers": verilog.latency,
            "probes": [node.name for node in pipeline.shown[len(self.graph.outputs) :]],
        }
        with atomic_folder(self.folder) as partial:
            (partial / "sim").mkdir()
            save_graph(self.graph, partial / GRAPH_NAME)
            extras = {
                f"sim/{self.name}_probe.sv": verilog.probe_top,
                "design.json": json.dumps(manifest, indent=2),
                LAYERS_NAME: json.dumps({"format": 1, "layers": pipeline.layers, "stages": pipeline.stages}),
            }
            for name, text in (verilog.files | extras).items():
                (partial / name).write_text(text, encoding="utf-8")

    @property
    def latency_cycles(self) -> int:
        """As it was written."""
        return _manifest(self.folder).registers

    def hdl(self, probed: bool = False) -> verilator.Hdl:
        """The sources. With `probed`, under a top that also gives the hidden layers."""
        files = [self.folder / name for name in _manifest(self.folder).files]
        if probed:
            return verilator.Hdl(
                f"{self.name}_probe", [*files, self.folder / "sim" / f"{self.name}_probe.sv"]
            )
        return verilator.Hdl(self.name, files)

    def trace(self, codes: np.ndarray) -> Mapping[str, np.ndarray]:
        """(events, size) codes of each layer that can be seen, by name."""
        simplified = simplify(self.graph)
        seen = (*self.graph.outputs, *(simplified[name] for name in _manifest(self.folder).probes))
        values = self._stream(self._simulator(self.hdl(probed=True)), codes, seen, 1)
        return {node.name: value for node, value in zip(seen, values, strict=True)}


def _manifest(folder: Path) -> UnrolledManifest:
    return read_stored(folder / "design.json", UnrolledManifest, "Deploy it again.")
