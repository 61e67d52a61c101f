"""Writes the engine and a load image to a folder, and simulates what lies there."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from blindmap import bundled
from blindmap.errors import InputError
from blindmap.files import atomic_folder, write_json
from blindmap.firmware.folded.decision import Statistics, Verdicts, read_verdicts
from blindmap.firmware.folded.engine import DEFAULT_ENGINE, TOP, Engine
from blindmap.firmware.folded.image import pack, read_image, sections_of, unpack
from blindmap.firmware.folded.probe import probe
from blindmap.firmware.folded.program import compile_graph
from blindmap.firmware.folded.records import HALT, Section
from blindmap.firmware.interface import GRAPH_NAME, BenchResult, read_rtl
from blindmap.graph import Graph
from blindmap.graph.store import save_graph
from blindmap.progress import step, track
from blindmap.toolchain import process, simulation, verilator

IMAGE_NAME, STATISTICS_NAME = "image.bin", "statistics.npz"
PORTS = ("clk", "rst", "loaded", "load_error", "s_axis_*", "m_axis_*")


@dataclass(frozen=True, eq=False)
class MonitorResult:
    """What a simulation of the engine gave."""

    codes: np.ndarray
    """(frames, events, output_size)."""
    verdicts: Verdicts
    """One for each window."""
    latency_cycles: int
    """From the edge that takes a frame's first value to the one that takes its last result."""
    interval_cycles: float
    """Between the ends of frames that are offered back to back. For a single frame, its latency."""
    tests: tuple[str, ...] = ()
    """The cocotb tests that passed."""


class _LoadedEngine:
    """An engine with one image. Codes are shaped (frames, events, input_size)."""

    def __init__(self, graph: Graph, statistics: Statistics | None, folder: Path, engine: Engine) -> None:
        self.graph, self.folder, self.engine, self._statistics = graph, folder, engine, statistics
        self.program = compile_graph(graph, engine, monitored=statistics is not None)
        """The graph as the engine's instructions."""
        self._image = pack(sections_of(graph, self.program, statistics, engine), engine)
        # No frame takes more cycles than this.
        events = engine.lanes if statistics is None else len(statistics.live)
        moving = events * (graph.input_size + graph.output_size)
        self._timeout_cycles = -(-events // engine.lanes) * self.program.most_cycles + moving + 1000

    @property
    def hdl(self) -> verilator.Hdl:
        """The sources in `folder`, which an earlier release may have written."""
        return (
            read_rtl(self.folder) if (self.folder / "engine.json").is_file() else self.engine.hdl(self.folder)
        )

    def write(self) -> None:
        """Write the engine and its load image to `folder`."""
        with atomic_folder(self.folder) as partial:
            (hdl := self.engine.hdl()).copy_to(partial)
            (partial / IMAGE_NAME).write_bytes(self._image)
            save_graph(self.graph, partial / GRAPH_NAME)
            if self._statistics:
                self._statistics.save(partial / STATISTICS_NAME)
            description = {
                "format": 1,
                "top": TOP,
                "sources": [file.name for file in hdl.files],
                "parameters": hdl.parameters,
                "image": IMAGE_NAME,
                "inputs": [{"name": n.name, "size": n.size, **asdict(n.format)} for n in self.graph.inputs],
                "outputs": [{"name": n.name, "size": n.size, **asdict(n.format)} for n in self.graph.outputs],
            }
            write_json(partial / "engine.json", description)

    def _written_image(self) -> bytes:
        if not (self.folder / IMAGE_NAME).is_file():
            raise InputError(f"{self.folder} holds no load image. Write the RTL before simulating it.")
        return read_image(self.folder / IMAGE_NAME, self.engine)

    def _simulator(self, waves: bool = False) -> verilator.Simulator:
        return verilator.build(
            self.hdl, bundled.folder("emulation") / "folded_harness.cpp", PORTS, waves=waves
        )

    def _require_codes(self, codes: np.ndarray, leading: tuple[int, ...] = ()) -> None:
        shape = (*leading, self.graph.input_size)
        if codes.dtype.kind not in "iu" or codes.shape[1:] != shape:
            raise InputError(
                f"Give integer codes shaped (n, {', '.join(map(str, shape))}), not {codes.shape}."
            )
        for node, columns in self.graph.input_columns:
            if (
                (codes[..., columns] < node.format.min_code) | (codes[..., columns] > node.format.max_code)
            ).any():
                raise InputError(f"A code lies outside the format of input {node.name!r}, {node.format}.")

    def _run(self, image: bytes, frames: np.ndarray) -> MonitorResult:
        simulator = self._simulator()
        with simulation.run_folder(simulator) as work:
            (work / IMAGE_NAME).write_bytes(image)
            frames.astype("<i4").tofile(work / "inputs.bin")
            command: list[str | Path] = [simulator.harness, str(frames[0].size), str(self._timeout_cycles)]
            process.run(command, "Simulating the folded engine", work, timeout=simulation.TIMEOUT_SECONDS)
            return _result(work, frames)

    def _bench(self, frames: np.ndarray, waves: Path | None) -> MonitorResult:
        image = self._written_image()
        simulator = self._simulator(waves is not None)
        with simulation.run_folder(simulator) as work, step("Running the folded engine's cocotb bench"):
            words, inputs = np.frombuffer(image, "<u8"), frames.reshape(len(frames), -1)
            np.savez(work / "model.npz", image=words, inputs=inputs, timeout_cycles=self._timeout_cycles)
            for name, size in (("probe", 5), ("other_probe", 3)):
                np.savez(work / f"{name}.npz", allow_pickle=False, **probe(size, self.engine))
            tests = simulation.run_cocotb(simulator, "folded_bench", work, waves=waves)
            return replace(_result(work, frames), tests=tuple(tests))


def _result(work: Path, frames: np.ndarray) -> MonitorResult:
    """The harness and the bench leave the same three files."""
    codes = np.fromfile(work / "outputs.bin", "<i4").astype(np.int64).reshape(*frames.shape[:2], -1)
    ends = np.fromfile(work / "ends.bin", "<i8")
    interval = np.diff(ends).mean() if len(ends) > 1 else ends[0]
    verdicts = read_verdicts(np.fromfile(work / "verdicts.bin", np.uint8))
    return MonitorResult(codes, verdicts, int(ends[0]), float(interval))


class MonitorRtl(_LoadedEngine):
    """A network and its decision. A frame is one lumisection: one event for each patch."""

    def __init__(
        self, graph: Graph, statistics: Statistics, folder: Path, engine: Engine = DEFAULT_ENGINE
    ) -> None:
        super().__init__(graph, statistics, folder, engine)
        self.statistics = statistics
        """What its decision is loaded with."""

    def run(self, codes: np.ndarray) -> MonitorResult:
        """Simulate under the C++ harness."""
        return self._run(self._written_image(), self._frames(codes))

    def bench(self, codes: np.ndarray, waves: Path | None = None) -> MonitorResult:
        """Simulate under cocotb, with its protocol tests."""
        return self._bench(self._frames(codes), waves)

    def _frames(self, codes: np.ndarray) -> np.ndarray:
        self._require_codes(codes, (len(self.statistics.live),))
        if not len(codes):
            raise InputError("Give at least one lumisection.")
        return codes


class FoldedRtl(_LoadedEngine):
    """Any network that fits, as an `Rtl`. A frame is one event for each lane; the last is filled up."""

    def __init__(self, graph: Graph, folder: Path, engine: Engine = DEFAULT_ENGINE) -> None:
        super().__init__(graph, None, folder, engine)

    def run(self, codes: np.ndarray, threads: int = 1) -> np.ndarray:
        """(events, inputs) codes -> (events, outputs) codes, under the C++ harness."""
        image, frames = self._written_image(), self._frames(codes)
        shares = np.array_split(frames, min(threads, len(frames)))
        with ThreadPoolExecutor(len(shares)) as pool:
            results = [result.codes for result in pool.map(lambda share: self._run(image, share), shares)]
        return _events(np.concatenate(results), len(codes))

    def bench(self, codes: np.ndarray, waves: Path | None = None) -> BenchResult:
        """The latency is a whole frame's, and the interval one event's share of a frame's."""
        result = self._bench(self._frames(codes, at_least=2), waves)
        interval = result.interval_cycles / self.engine.lanes
        return BenchResult(_events(result.codes, len(codes)), result.latency_cycles, interval, result.tests)

    def trace(self, codes: np.ndarray) -> Mapping[str, np.ndarray]:
        """Halts the folder's program after each stored layer in turn, and reads that layer out."""
        sections, frames = unpack(self._written_image()), self._frames(codes)
        traced = {}
        layers = self.program.layers
        for name, (instructions, frame) in track(layers.items(), "Tracing layers", len(layers)):
            program = sections[Section.PROGRAM][: instructions * len(HALT)].copy()
            program[-len(HALT) :] |= HALT
            image = pack(sections | {Section.PROGRAM: program, Section.FRAME: frame.words()}, self.engine)
            traced[name] = _events(self._run(image, frames).codes, len(codes))
        return traced

    def _frames(self, codes: np.ndarray, at_least: int = 1) -> np.ndarray:
        self._require_codes(codes)
        lanes = self.engine.lanes
        count = max(-(-len(codes) // lanes), at_least)
        return np.pad(codes, ((0, count * lanes - len(codes)), (0, 0))).reshape(count, lanes, -1)


def is_monitor(folder: Path, engine: Engine) -> bool:
    """Whether the image in `folder` loads a decision too."""
    return Section.MASK in unpack(read_image(folder / IMAGE_NAME, engine))


def _events(frames: np.ndarray, count: int) -> np.ndarray:
    return frames.reshape(-1, frames.shape[-1])[:count]
