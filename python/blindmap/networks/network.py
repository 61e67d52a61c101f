"""The interface to a network, and the way from a model object or saved file to it."""

import os
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from blindmap.errors import InputError
from blindmap.networks.model_files import require_model_file

CONVERTERS = ("hls4ml", "keras", "tensorflow", "qkeras-v3", "hgq2", "onnx", "qonnx", "conifer", "numpy")
"""The libraries on whose versions a saved model's graph and outputs depend."""


class Network(Protocol):
    """Events are float32 rows: each event's inputs, flattened, side by side. So are results."""

    suffix: str
    """Of the file that `save` writes."""

    @property
    def name(self) -> str: ...

    @property
    def model(self) -> Any:
        """What hls4ml converts: the Keras model, or the QONNX one."""

    @property
    def scores_batches(self) -> bool:
        """Whether `predict` takes many events at once, so that it is quick."""

    @property
    def takes_batches(self) -> bool:
        """The same for `tensors`."""

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """The framework's own forward pass."""

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """(events, size) values of the layers, by the names that the fixed-point graph gives them."""

    def tensors(self, rows: np.ndarray) -> dict[Hashable, np.ndarray]:
        """(events, size) values of every tensor of `model`, by the keys that its reader gives them."""

    def require_same(self, rows: np.ndarray, outputs: np.ndarray) -> None:
        """Refuse a `model` that differs from what the user gave. `outputs` are from `predict`."""

    def without_quantizers(self) -> "Network":
        """The same weights, unquantized."""

    def save(self, path: Path) -> None: ...


class SavedNetwork:
    """A network as the bytes of its file, which can be pickled. Its framework loads on first use."""

    def __init__(self, name: str, suffix: str, saved: bytes) -> None:
        self.name, self.suffix, self._bytes = name, suffix, saved

    @classmethod
    def of(cls, network: Network) -> "SavedNetwork":
        saved = cls(network.name, network.suffix, b"")
        with saved._file() as file:
            network.save(file)
            saved._bytes = file.read_bytes()
        return saved

    @classmethod
    def read(cls, file: Path) -> "SavedNetwork":
        require_model_file(file)
        return cls(file.stem, file.suffix, file.read_bytes())

    def save(self, path: Path) -> None:
        path.write_bytes(self._bytes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loaded, name)

    @cached_property
    def _loaded(self) -> Network:
        with self._file() as file:
            self.save(file)
            return _load(file)

    @contextmanager
    def _file(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="blindmap-") as folder:
            yield Path(folder) / f"model{self.suffix}"


def is_from(model: object, package: str) -> bool:
    """Tells a model's framework without importing any."""
    return any(kind.__module__.split(".")[0] == package for kind in type(model).__mro__)


def as_network(model: Any, input_shape: tuple[int, ...] | None = None) -> Network:
    if isinstance(model, str | os.PathLike):
        return _load(Path(model))
    if is_from(model, "keras"):
        from blindmap.networks.keras_network import KerasNetwork

        return KerasNetwork(model)
    if is_from(model, "torch"):
        from blindmap.networks.brevitas_network import BrevitasNetwork

        return BrevitasNetwork(model, input_shape)
    raise InputError(
        f"Cannot convert a {type(model).__name__}. Give a Keras, Brevitas or tree model, a saved one, "
        "or an hls4ml ModelGraph."
    )


def _load(path: Path) -> Network:
    require_model_file(path)
    if path.suffix.lower() in (".keras", ".h5", ".hdf5", ".json"):
        from blindmap.networks.keras_files import load_keras
        from blindmap.networks.keras_network import KerasNetwork

        return KerasNetwork(load_keras(path))
    if path.suffix.lower() == ".onnx":
        from blindmap.networks.qonnx_network import QonnxNetwork

        return QonnxNetwork.load(path)
    raise InputError(
        f"{path} is not a .keras, .h5, .json, .ubj or QONNX .onnx file. Pickles and torch's own files can "
        "run code as they load: save a Brevitas model with export_qonnx, and trees with XGBoost or conifer."
    )
