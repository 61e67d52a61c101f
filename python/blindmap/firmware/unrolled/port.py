"""Simulating any design that has the unrolled RTL's streaming port."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from blindmap import bundled
from blindmap.errors import InputError
from blindmap.firmware.interface import BenchResult
from blindmap.firmware.unrolled.packing import pack, unpack, words_of
from blindmap.graph import Graph, Node
from blindmap.toolchain import simulation, verilator
from blindmap.toolchain.batches import run_batches

PORTS = ("clk", "rst", "s_valid", "s_data", "m_valid", "m_data")
# Compiling costs far more than simulating the tens of thousands of events of a deployment.
OPTIMISE = "-O0"


class StreamPort(ABC):
    """Has a `graph`, the `folder` of its sources, and the `clock_mhz` at which its bench runs."""

    graph: Graph
    folder: Path
    clock_mhz: float

    @abstractmethod
    def hdl(self) -> verilator.Hdl:
        """The sources."""

    def run(self, codes: np.ndarray, threads: int = 1) -> np.ndarray:
        """(events, inputs) codes -> (events, outputs) codes, under the C++ harness."""
        return np.hstack(self._stream(self._simulator(self.hdl()), codes, self.graph.outputs, threads))

    def bench(self, codes: np.ndarray, waves: Path | None = None) -> BenchResult:
        """Simulate (events, inputs) codes under cocotb, with the protocol tests."""
        if len(codes) < 2:
            raise InputError("The bench needs at least 2 events to measure an interval.")
        simulator = self._simulator(self.hdl(), waves is not None)
        with simulation.run_folder(simulator) as folder:
            np.save(folder / "events.npy", pack(codes, self.graph.inputs))
            period = {"BLINDMAP_PERIOD_PS": str(2 * round(5e5 / self.clock_mhz))}
            tests = simulation.run_cocotb(simulator, "stream", folder, period, waves)
            with np.load(folder / "observed.npz") as seen:
                results = np.hstack(unpack(seen["results"], self.graph.outputs))
                return BenchResult(results, int(seen["latency"]), float(seen["interval"]), tuple(tests))

    def _simulator(self, hdl: verilator.Hdl, waves: bool = False) -> verilator.Simulator:
        harness = bundled.folder("emulation") / "stream_harness.cpp"
        return verilator.build(hdl, harness, PORTS, OPTIMISE, waves)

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
