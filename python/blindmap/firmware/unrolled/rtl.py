"""The unrolled design's folder, and its simulations."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from blindmap import bundled
from blindmap.errors import InputError
from blindmap.files import atomic_folder
from blindmap.firmware.interface import GRAPH_NAME, BenchResult
from blindmap.firmware.unrolled.packing import pack, unpack, words_of
from blindmap.graph import Graph, Node
from blindmap.graph.simplify import simplify
from blindmap.graph.store import save_graph
from blindmap.toolchain import simulation, verilator
from blindmap.toolchain.batches import run_batches

MANIFEST_FORMAT = 1
PORTS = ("clk", "rst", "s_valid", "s_data", "m_valid", "m_data")
# Compiling costs far more than simulating the tens of thousands of events of a deployment.
OPTIMISE = "-O0"


class UnrolledRtl:
    """Pipelined logic that takes one event a clock. Events and results are int64 codes."""

    def __init__(self, graph: Graph, folder: Path, name: str, clock_mhz: float = 200) -> None:
        self.graph = graph
        """What it computes."""
        self.folder = folder
        """Where the Verilog lies."""
        self.name = name
        """The top module's."""
        self.clock_mhz = clock_mhz
        """Sets the depth of a pipeline stage."""

    def write(self) -> None:
        """Generate the Verilog, in place of any in `folder`."""
        from blindmap.firmware.unrolled.verilog import generate

        verilog = generate(self.graph, self.name, self.clock_mhz)
        manifest = {
            "format": MANIFEST_FORMAT,
            "top": self.name,
            "files": sorted(verilog.files),
            "clock_mhz": self.clock_mhz,
            "registers": verilog.latency,
            "probes": [node.name for node in verilog.probes],
        }
        with atomic_folder(self.folder) as partial:
            (partial / "sim").mkdir()
            save_graph(self.graph, partial / GRAPH_NAME)
            extras = {
                f"sim/{self.name}_probe.sv": verilog.probe_top,
                "design.json": json.dumps(manifest, indent=2),
            }
            for name, text in (verilog.files | extras).items():
                (partial / name).write_text(text, encoding="utf-8")

    def hdl(self, probed: bool = False) -> verilator.Hdl:
        """The sources. With `probed`, under a top that also gives the hidden layers."""
        files = [self.folder / name for name in self._manifest()["files"]]
        if probed:
            return verilator.Hdl(
                f"{self.name}_probe", [*files, self.folder / "sim" / f"{self.name}_probe.sv"]
            )
        return verilator.Hdl(self.name, files)

    def run(self, codes: np.ndarray, threads: int = 1) -> np.ndarray:
        """(events, inputs) codes -> (events, outputs) codes, under the C++ harness."""
        return np.hstack(self._stream(self._simulator(), codes, self.graph.outputs, threads))

    def trace(self, codes: np.ndarray) -> Mapping[str, np.ndarray]:
        """(events, size) codes of each layer that can be seen, by name."""
        simplified = simplify(self.graph)
        seen = (*self.graph.outputs, *(simplified[name] for name in self._manifest()["probes"]))
        values = self._stream(self._simulator(probed=True), codes, seen, 1)
        return {node.name: value for node, value in zip(seen, values, strict=True)}

    def bench(self, codes: np.ndarray, waves: Path | None = None) -> BenchResult:
        """Simulate (events, inputs) codes under cocotb, with the protocol tests."""
        if len(codes) < 2:
            raise InputError("The bench needs at least 2 events to measure an interval.")
        simulator = self._simulator(waves=waves is not None)
        with simulation.run_folder(simulator) as folder:
            np.save(folder / "events.npy", pack(codes, self.graph.inputs))
            period = {"BLINDMAP_PERIOD_PS": str(2 * round(5e5 / self.clock_mhz))}
            tests = simulation.run_cocotb(simulator, "stream", folder, period, waves)
            with np.load(folder / "observed.npz") as seen:
                results = np.hstack(unpack(seen["results"], self.graph.outputs))
                return BenchResult(results, int(seen["latency"]), float(seen["interval"]), tuple(tests))

    def _manifest(self) -> dict:
        return json.loads((self.folder / "design.json").read_text(encoding="utf-8"))

    def _simulator(self, probed: bool = False, waves: bool = False) -> verilator.Simulator:
        harness = bundled.folder("emulation") / "stream_harness.cpp"
        return verilator.build(self.hdl(probed), harness, PORTS, OPTIMISE, waves)

    def _stream(
        self, simulator: verilator.Simulator, codes: np.ndarray, outputs: Sequence[Node], threads: int
    ) -> list[np.ndarray]:
        sizes = [str(words_of(ports)) for ports in (self.graph.inputs, outputs)]
        words = run_batches(
            lambda given, written: [simulator.harness, given, written, *sizes],
            pack(codes, self.graph.inputs),
            words_of(outputs),
            "The RTL simulation",
            self.folder,
            threads,
        )
        return unpack(words, outputs)
