"""An hls4ml project on disk, and its C simulation.

The simulation is a program of its own, not hls4ml's shared library: a crash cannot take Python with it, and
two models of one name cannot share symbols or weights.
"""

import shutil
import sys
import tempfile
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from blindmap import bundled
from blindmap.files import Outputs, atomic_folder, result_key
from blindmap.files.outputs import files_in
from blindmap.graph.read import layer_name
from blindmap.hls import vectors
from blindmap.quiet import quietly
from blindmap.toolchain import csim
from blindmap.toolchain.batches import run_batches

_FLAGS = (*csim.FLAGS, "-I.", "-Ifirmware/ap_types", '-DWEIGHTS_DIR="firmware/weights"')


class CarriesFiles(ABC):
    """Pickled, a project carries its files, and not the ModelGraph, which hls4ml cannot pickle."""

    folder: Path
    is_wrapped, stale_weights = False, ()
    unread: str | None = None

    @abstractmethod
    def write(self) -> None: ...

    @property
    def files(self) -> list[Path]:
        """Those that set what it computes."""
        return sorted(file for file in (self.folder / "firmware").rglob("*") if file.is_file())

    def place_of(self, layer: str) -> str:
        return "firmware/parameters.h"

    def write_test_vectors(self, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """For the project's C++ bench, which Vitis runs in C simulation and co-simulation."""
        vectors.write(self.folder, inputs, outputs)

    def copy_to(self, folder: Path) -> Self:
        """Copies all but synthesis results."""
        with atomic_folder(folder) as partial:
            ignore = shutil.ignore_patterns(".*", "*_prj")
            shutil.copytree(self.folder, partial, ignore=ignore, dirs_exist_ok=True)
        copied = object.__new__(type(self))
        vars(copied).update(vars(self), folder=folder.absolute())
        return copied

    def __getstate__(self) -> dict[str, Any]:
        if not self.folder.exists():
            self.write()
        files = {name: zlib.compress((self.folder / name).read_bytes()) for name in files_in(self.folder)}
        return vars(self) | {"model": None, "files": files}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, folder=Path(tempfile.mkdtemp(prefix="blindmap-")))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        for name, packed in vars(self).pop("files").items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(zlib.decompress(packed))


class HlsProject(CarriesFiles):
    def __init__(self, model: Any, folder: Path) -> None:
        self.model = model
        self.folder = folder.absolute()
        self.name: str = model.config.get_project_name()
        self._traced = {layer_name(x): (x.name, _output_size(x)) for x in self._computing_layers()}
        self._outputs = self._size(model.get_output_variables())
        self._header, self._operations = self._entry_header(), self._count_operations()

    def write(self) -> None:
        from blindmap.hls.streamed.layers import source_registered

        with quietly(), _without_loading_keras(), source_registered(self.model):
            with atomic_folder(self.folder) as partial, self._writing_to(partial):
                self.model.write()
                _fix_include_guard(partial)
            # The saved configuration records the folder, which has just got its final name.
            saved = Outputs(self.folder, ["hls4ml_config.yml", "keras_model.keras"])
            with self._writing_to(self.folder), saved.amending():
                self.model.config.backend.writer.write_yml(self.model)

    def predict(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        return self._simulate(rows, [], threads)

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        ends = np.cumsum([self._outputs, *(size for _, size in self._traced.values())])
        values = np.split(self._simulate(rows, list(self._traced.values()), 1), ends[:-1], axis=1)[1:]
        return dict(zip(self._traced, values, strict=True))

    def _computing_layers(self) -> list[Any]:
        return [layer for layer in self.model.get_layers() if layer.get_attr("function_cpp")]

    @contextmanager
    def _writing_to(self, folder: Path) -> Iterator[None]:
        """With hls4ml's layer tracing on, which synthesis never sees. The model is left as it was."""
        config, layers = self.model.config, self._computing_layers()
        before = config.config["OutputDir"], config.trace_output, [x.get_attr("trace", False) for x in layers]

        def configure(output: str, tracing: bool, traced: list[bool]) -> None:
            config.config["OutputDir"], config.trace_output = output, tracing
            for layer, wanted in zip(layers, traced, strict=True):
                layer.set_attr("trace", wanted)

        configure(str(folder), True, [True] * len(layers))
        try:
            yield
        finally:
            configure(*before)

    @staticmethod
    def _size(variables: list[Any]) -> int:
        return sum(variable.size() for variable in variables)

    def _simulate(self, rows: np.ndarray, traced: list[tuple[str, int]], threads: int) -> np.ndarray:
        program = self._program(len(rows))
        requests = [str(part) for layer in traced for part in layer]
        return run_batches(
            lambda given, written: [program, given, written, *requests],
            rows.astype(np.float64),
            self._outputs + sum(size for _, size in traced),
            "The C simulation",
            self.folder,
            threads,
        )

    def _count_operations(self) -> int:
        """An event's, roughly."""
        return sum(
            _output_size(layer)
            * max([1, *(w.data.size // layer.get_output_variable().shape[-1] for w in layer.get_weights())])
            for layer in self._computing_layers()
        )

    def _entry_header(self) -> str:
        ports = {"in": self.model.get_input_variables(), "out": self.model.get_output_variables()}
        arguments = [f"{side} + {self._size(v[:i])}" for side, v in ports.items() for i in range(len(v))]
        return (
            f'#include "firmware/{self.name}.cpp"\n#include "{self.name}_bridge.cpp"\n'
            f"constexpr size_t CSIM_INPUTS = {self._size(ports['in'])};\n"
            f"constexpr size_t CSIM_OUTPUTS = {self._size(ports['out'])};\n"
            f"void run_top(double *in, double *out) {{ {self.name}_double({', '.join(arguments)}); }}\n"
        )

    def _program(self, events: int) -> Path:
        """Compiled from the files in the folder as they are now. Weights are read at run time."""
        harness, header = bundled.folder("emulation") / "csim_harness.cpp", self._header
        sources = sorted(file for file in self.folder.rglob("*") if file.suffix in (".h", ".cpp"))
        return csim.build(
            result_key(_FLAGS, header, harness, sources),
            events * self._operations,
            lambda: [csim.preprocess([header, harness], _FLAGS, self.folder)],
            csim.FLAGS,
        )


def _fix_include_guard(project: Path) -> None:
    """hls4ml 1.3.1 gives this header the guard of the 2-D one, so no model could have both."""
    header = project / "firmware" / "nnet_utils" / "nnet_sepconv1d_latency.h"
    header.write_text(header.read_text().replace("SEPARABLE_CONV2D_LATENCY", "SEPARABLE_CONV1D_LATENCY"))


def _output_size(layer: Any) -> int:
    return layer.get_output_variable().size()


@contextmanager
def _without_loading_keras() -> Iterator[None]:
    """hls4ml's writer imports Keras if it can, which would start TensorFlow for a torch model."""
    blocked = "keras" not in sys.modules
    sys.modules.setdefault("keras", None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if blocked:
            del sys.modules["keras"]
