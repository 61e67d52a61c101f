"""RTL that was written earlier, opened to be simulated as it now is."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from blindmap.errors import CheckFailed, InputError
from blindmap.files import read_stored
from blindmap.firmware import folded
from blindmap.firmware.folded.decision import modelled_verdicts
from blindmap.firmware.folded.rtl import STATISTICS_NAME, is_monitor
from blindmap.firmware.interface import GRAPH_NAME, BenchResult, Rtl, RtlManifest
from blindmap.firmware.unrolled import UnrolledRtl
from blindmap.graph import Graph
from blindmap.graph.store import load_graph


def is_written(folder: Path) -> bool:
    return (folder / "design.json").is_file() or (folder / "engine.json").is_file()


def stored_graph(folder: Path) -> Graph | None:
    """The graph that the RTL was made from. 0.1.0 kept none."""
    return load_graph(folder / GRAPH_NAME) if (folder / GRAPH_NAME).is_file() else None


def open_rtl(folder: Path, graph: Graph) -> Rtl:
    if not (folder / "engine.json").is_file():
        return UnrolledRtl.open(graph, folder)
    parameters = read_stored(folder / "engine.json", RtlManifest, "Deploy it again.").parameters
    engine = folded.Engine(**{name.lower(): value for name, value in parameters.items()})
    if (folder / STATISTICS_NAME).is_file():
        statistics = folded.Statistics.load(folder / STATISTICS_NAME)
        return _MonitorByEvent(folded.MonitorRtl(graph, statistics, folder, engine), folder)
    if is_monitor(folder, engine):
        raise InputError(f"The monitor in {folder} does not say what it was loaded with. Deploy it again.")
    return folded.FoldedRtl(graph, folder, engine)


@dataclass
class _MonitorByEvent:
    """A monitor as an `Rtl`. Events repeat to fill whole windows, and each verdict is checked too."""

    monitor: folded.MonitorRtl
    folder: Path

    def write(self) -> None:
        self.monitor.write()

    def run(self, codes: np.ndarray, threads: int = 1) -> np.ndarray:
        frames = self._frames(codes)
        return self._checked(frames, self.monitor.run(frames))[: len(codes)]

    def bench(self, codes: np.ndarray, waves: Path | None = None) -> BenchResult:
        frames = self._frames(codes)
        result = self.monitor.bench(frames, waves)
        made = self._checked(frames, result)[: len(codes)]
        return BenchResult(made, result.latency_cycles, result.interval_cycles, result.tests)

    def trace(self, codes: np.ndarray) -> Mapping[str, np.ndarray]:
        return {}

    def _frames(self, codes: np.ndarray) -> np.ndarray:
        patches, window = len(self.monitor.statistics.live), self.monitor.statistics.window
        return np.resize(codes, (-(-len(codes) // (patches * window)) * window, patches, codes.shape[1]))

    def _checked(self, frames: np.ndarray, result: folded.MonitorResult) -> np.ndarray:
        if result.verdicts != modelled_verdicts(
            self.monitor.graph, self.monitor.statistics, frames, result.codes
        ):
            raise CheckFailed("The monitor's verdicts are not those of its bit-exact model.")
        return result.codes.reshape(-1, result.codes.shape[-1])
