"""The stages that run a framework's model, or C++."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.files import cached_arrays, result_key
from blindmap.graph import Graph, Overflow
from blindmap.networks.network import SavedNetwork
from blindmap.stages.stage import Stage
from blindmap.stages.workspace import Workspace

# Any input this many times past its format's range saturates alike.
_FAR_OUT_OF_RANGE = 16


@dataclass(eq=False)
class _FrameworkStage(Stage):
    network: Any

    def __getstate__(self) -> dict[str, Any]:
        is_framework = getattr(self.network, "suffix", None) in (".keras", ".onnx")
        state = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return state | {"network": SavedNetwork.of(self.network) if is_framework else self.network}


@dataclass(eq=False)
class FloatStage(_FrameworkStage):
    has_quantizers: bool = False
    """Whether `network` is the quantized model, which is run with them turned off."""

    @cached_property
    def _unquantized(self) -> Any:
        return self.network.without_quantizers() if self.has_quantizers else self.network

    def run(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        return self._unquantized.predict(rows.astype(np.float32, copy=False))

    def trace(self, rows: np.ndarray) -> Mapping[str, np.ndarray]:
        raise InputError("This design has no bit-exact stage 'float' to trace.")


@dataclass(eq=False)
class QuantizedStage(_FrameworkStage):
    unquantized: Collection[str] = ()
    """The layers that have no quantizer. The framework does not saturate such an input."""
    cache_key: str | None = None
    """Stands for the model. With it, outputs are cached, so the same events load no framework again."""

    def run(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        rows = clipped(rows, self.graph, self.unquantized)
        if not self.cache_key:
            return self.network.predict(rows)
        key = result_key(self.cache_key, rows)
        return cached_arrays("outputs", key, lambda: {"outputs": self.network.predict(rows)})["outputs"]

    def trace(self, rows: np.ndarray) -> Mapping[str, np.ndarray]:
        return self.network.trace(clipped(rows, self.graph, self.unquantized))


@dataclass(eq=False)
class CppStage(Stage):
    project: Any
    """hls4ml's or conifer's, whether still to be written or lying in a folder."""
    workspace: Workspace = field(default_factory=Workspace)

    def write(self) -> None:
        """Put the project in the workspace's hls/. That is then what runs."""
        if self.project.folder == (folder := self.workspace.folder / "hls"):
            self.project.write()
        else:
            self.project = self.project.copy_to(folder)

    def run(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        return self.project.predict(clipped(rows, self.graph), threads)

    def trace(self, rows: np.ndarray) -> Mapping[str, np.ndarray]:
        return self.project.trace(clipped(rows, self.graph))


def clipped(rows: np.ndarray, graph: Graph, free: Collection[str] = ()) -> np.ndarray:
    """QKeras computes x + (q - x), which loses q when x is huge, and ap_fixed mishandles infinity."""
    limit = np.full(graph.input_size, np.inf, np.result_type(rows, np.float32))
    for port, span in graph.input_columns:
        if port.format.overflow is not Overflow.WRAP and port.name not in free:
            limit[span] = _FAR_OUT_OF_RANGE * 2.0**port.format.integer
    return np.clip(rows, -limit, limit)
