"""A deployment's saved model. Its outputs are kept, so a second audit of some events loads no framework."""

from functools import cached_property
from pathlib import Path

import numpy as np

from blindmap.design.kept import CONVERTERS
from blindmap.files import cached_arrays, result_key
from blindmap.files.code import installed_code
from blindmap.networks.network import Network, as_network, require_model_file


class SavedModel:
    """As much of a `Network` as an audit runs."""

    def __init__(self, file: Path) -> None:
        require_model_file(file)
        self._file = file
        self._key = result_key(file, installed_code(*CONVERTERS, "onnxruntime"))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """The framework's forward pass, as it ran now or earlier on this file and these events."""
        key = result_key(self._key, rows)
        return cached_arrays("outputs", key, lambda: {"outputs": self._network.predict(rows)})["outputs"]

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Only a mismatch needs this."""
        return self._network.trace(rows)

    @cached_property
    def _network(self) -> Network:
        return as_network(self._file)
