"""One trained DepthViT with its scaling: counts in, residuals out, by the emulator and without TensorFlow."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.patches import Patches
from blindmap.dqm.runs import open_archive, save_archive
from blindmap.dqm.scaling import SCALINGS, Scaling, offset_and_unit, scale
from blindmap.emulation import Emulator
from blindmap.errors import InputError
from blindmap.files import atomic_folder
from blindmap.graph import Graph
from blindmap.graph.store import load_graph, save_graph
from blindmap.networks.depthvit.settings import Sizes

MEMBER_FORMAT = 1
# Patches are scored this many at a time, so that memory does not grow with the run.
CHUNK_PATCHES = 1536

Predict = Callable[[np.ndarray], np.ndarray]
"""The graph's input rows -> its output rows."""


@dataclass(frozen=True, eq=False)
class Member:
    graph: Graph
    positions: np.ndarray
    """(patches, width): the graph's second input, for each patch of a map."""
    detector: Detector
    scaling: Scaling
    gain: float
    """The power of two that brings scaled values into the range of the pixels' format."""
    sizes: Sizes
    threads: int = 1
    """For the emulator."""

    def __post_init__(self) -> None:
        given = [self.patches.channels.shape, self.positions.shape]
        if given != [(len(self.patches), port.size) for port in self.graph.inputs]:
            raise InputError("The network's inputs do not fit the detector's patches and their positions.")
        if self.scaling not in SCALINGS or not 0 < self.gain < np.inf:
            raise InputError(f"A member cannot have the scaling {self.scaling!r} with the gain {self.gain}.")

    @cached_property
    def patches(self) -> Patches:
        return Patches(self.detector, self.sizes.patch)

    @cached_property
    def emulator(self) -> Emulator:
        return Emulator(self.graph)

    def pixels(self, counts: np.ndarray) -> np.ndarray:
        """(..., channels) counts -> the values that the firmware receives: scaled, rounded and saturated."""
        to = self.graph.inputs[0].format
        codes = np.rint(scale(counts, self.scaling) * np.float32(self.gain / to.step))
        return codes.clip(to.min_code, to.max_code) * np.float32(to.step)

    def rows(self, counts: np.ndarray) -> np.ndarray:
        """(..., channels) counts -> (lumisections * patches, inputs) float32 rows for the graph."""
        return self._rows(self.pixels(self._lumisections(counts)))

    def residuals(self, counts: np.ndarray, predict: Predict | None = None) -> np.ndarray:
        """Reconstruction - input, in scaled units, shaped like the (..., channels) counts."""
        return self._score(counts, predict, lambda _, pixels, output: (output - pixels) / self.gain)

    def expected_counts(self, counts: np.ndarray, predict: Predict | None = None) -> np.ndarray:
        """The reconstruction, with the scaling undone."""

        def unscaled(chunk: np.ndarray, _: np.ndarray, reconstruction: np.ndarray) -> np.ndarray:
            offset, unit = offset_and_unit(chunk, self.scaling)
            return offset + unit * reconstruction / self.gain

        return self._score(counts, predict, unscaled)

    def save(self, folder: Path) -> None:
        facts = {
            "format": MEMBER_FORMAT,
            "scaling": self.scaling,
            "gain": self.gain,
            "sizes": asdict(self.sizes),
        }
        with atomic_folder(folder) as written:
            save_graph(self.graph, written / "graph.npz")
            save_archive(written / "member.npz", facts, self.detector, positions=self.positions)

    @classmethod
    def load(cls, folder: Path) -> "Member":
        graph = load_graph(folder / "graph.npz")
        with open_archive(folder / "member.npz", "a member", MEMBER_FORMAT) as (facts, detector, arrays):
            sizes = Sizes(**facts["sizes"])
            return cls(graph, arrays["positions"], detector, facts["scaling"], float(facts["gain"]), sizes)

    def _lumisections(self, counts: np.ndarray) -> np.ndarray:
        if counts.shape[-1:] != (self.detector.size,):
            raise InputError(
                f"The model takes {self.detector.size:,} channels, not counts shaped {counts.shape}."
            )
        return counts.reshape(-1, self.detector.size)

    def _rows(self, pixels: np.ndarray) -> np.ndarray:
        positions = np.broadcast_to(self.positions, (len(pixels), *self.positions.shape))
        rows = np.concatenate([self.patches.cut(pixels), positions], axis=2, dtype=np.float32)
        return rows.reshape(-1, self.graph.input_size)

    def _score(
        self, counts: np.ndarray, predict: Predict | None, finish: Callable[..., np.ndarray]
    ) -> np.ndarray:
        """`finish` takes a chunk's counts, pixels and reconstruction."""
        lumisections = self._lumisections(counts)
        predict = predict or partial(self.emulator.predict, threads=self.threads)
        result = np.empty(lumisections.shape, np.float32)
        size = max(1, CHUNK_PATCHES // len(self.patches))
        for first in range(0, len(result), size):
            chunk = lumisections[first : first + size]
            pixels = self.pixels(chunk)
            result[first : first + size] = finish(chunk, pixels, self._reconstruct(pixels, predict))
        return result.reshape(counts.shape)

    def _reconstruct(self, pixels: np.ndarray, predict: Predict) -> np.ndarray:
        return self.patches.join(predict(self._rows(pixels)))


@dataclass(frozen=True)
class NoNetwork:
    """The control. It stands in for a member, and its residuals are the scaled input itself."""

    scaling: Scaling

    def residuals(self, counts: np.ndarray) -> np.ndarray:
        return scale(counts, self.scaling)
