"""A written project as a model: its compiled C++, and the graph where that can be read."""

import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.emulation import trace
from blindmap.emulation.events import random_events
from blindmap.errors import InputError, ToolError
from blindmap.files import atomic_folder, content_key
from blindmap.graph import Format, Graph, Node, Overflow, ops
from blindmap.graph.casting import cast_reals
from blindmap.hls import vectors
from blindmap.progress import step
from blindmap.settings import SETTINGS_NAME, ProjectSettings
from blindmap.toolchain import csim
from blindmap.toolchain.batches import run_batches
from blindmap.written import reading, simulation
from blindmap.written.interpreter import Interpreter, LayerOutput
from blindmap.written.layout import ProjectLayout, find_projects
from blindmap.written.ports import NetworkFunction, Wrapper, unknown_length
from blindmap.written.scalars import NumberType, TypeKind
from blindmap.written.source import FLAGS, CppSource, UnreadableCpp, field
from blindmap.written.storage import Array, PairType

# Stands for a port of a real type, which only the C++ can run.
_ANY_REAL = Format(True, 32, 20, overflow=Overflow.SAT)
# A guess at an event's work, which only chooses how hard the compiler tries.
_UNREAD_OPERATIONS = 5000
_CHECKED_EVENTS = (32, 1000)


class WrittenProject:
    """The hls4ml project in `folder`. Reading it preprocesses its C++; `predict` compiles and runs that."""

    def __init__(
        self, folder: Path, settings: ProjectSettings | None = None, rename: Callable[[str], str] = str
    ) -> None:
        """`rename` turns the name in a call's comment into the one that its layer goes by."""
        self.settings = settings or ProjectSettings.read(folder)
        """From blindmap.toml."""
        self.layout = layout = ProjectLayout.find(folder, self.settings)
        """Where its files lie."""
        self.folder = layout.folder
        self.source = CppSource(layout)
        """Its C++, parsed."""
        self._reader = reader = Interpreter(self.source, rename)
        self._network = NetworkFunction.find(reader, self.settings)
        self._wrapper = Wrapper.find(reader) if layout.wrapper else None
        self.name = self._network.name
        """That of the network's function."""
        reader.top = field(self._network.definition.syntax, "body")
        self.unread: str | None = None
        """Why there is no graph, with the file and line."""
        try:
            read = self._read()
        except UnreadableCpp as error:
            self.unread, read = f"{error}.", self._ports_only()
        self.graph, self._result_size = read.graph, read.result_size
        """If the project is `unread`, it has the ports and computes nothing."""
        self._observed: list[LayerOutput] = [] if self.unread else reader.layer_outputs

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy reads the same folder again."""
        return WrittenProject, (self.folder, self.settings), {"unread": self.unread}

    @property
    def function(self) -> NetworkFunction:
        """The network's C++ function, with its arguments."""
        return self._network

    @property
    def is_wrapped(self) -> bool:
        """Whether events enter through a CMSSW wrapper."""
        return self._wrapper is not None

    def check_reading(self) -> None:
        """Run the C++ and the graph on random events. If any layer differs, the project is `unread`.

        The reader takes hls4ml's layers to be as hls4ml ships them, and this finds one that was edited.
        """
        if self.unread:
            return
        rows = random_events(self.graph, int(np.clip(csim.LITTLE_WORK // self._operations, *_CHECKED_EVENTS)))
        with step(f"Checking the reading of {self.name} against its C++"):
            theirs, ours = self.trace(rows), trace(self.graph, rows)
        if layer := next((n for n in ours if n in theirs and (ours[n] != theirs[n]).any()), None):
            cause = "[stated] in the settings" if self.settings.stated else "its call and configuration"
            self.unread = (
                f"{self.place_of(layer)}: the C++ does not compute {layer!r} as {cause} would have it, so "
                "one of them has been edited."
            )

    @property
    def files(self) -> list[Path]:
        """Every file of the project that the compiler reads."""
        return self.source.files

    @property
    def included(self) -> list[Path]:
        """Those, and every header from outside the project."""
        return self.source.included

    def predict(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        """(events, inputs) real numbers -> (events, outputs), from the project's own C++."""
        return self._simulate(rows, [], threads)[:, self._result_size - self.graph.output_size :]

    def results(self, rows: np.ndarray) -> np.ndarray:
        """`predict`, after whatever else a wrapper gives."""
        return self._simulate(rows, [], 1)

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The (events, size) values that the C++ holds after each layer's call, and its outputs."""
        seen = self._simulate(rows, self._observed, 1)
        nodes = [*self.graph.outputs, *(each.node for each in self._observed)]
        ends = self._result_size - self.graph.output_size + np.cumsum([node.size for node in nodes])
        return {node.name: seen[:, end - node.size : end] for node, end in zip(nodes, ends, strict=True)}

    def place_of(self, layer: str) -> str:
        """The file and line of a layer's call."""
        calls = (self.source.place(each.statement) for each in self._observed if each.node.name == layer)
        return next(calls, str((self.layout.wrapper or self.layout.network).relative_to(self.folder)))

    def copy_to(self, folder: Path) -> "WrittenProject":
        """Copies the C++, the weights' text files, the scripts and the settings; no synthesis results."""
        scripts = (file for file in self.folder.iterdir() if file.is_file() and file.suffix != ".so")
        texts = self.layout.network.parent.glob("weights/*.txt")
        inside = (file for file in self.files if file.is_relative_to(self.folder))
        headers = (
            file
            for file in self.layout.network.parent.glob("*/**/*.h")
            if "_prj" not in str(file.relative_to(self.folder))
        )
        files = {*inside, *headers, *scripts, *texts}
        with atomic_folder(folder) as partial:
            for file in (file for file in files if not file.name.startswith(".")):
                (copy := partial / file.relative_to(self.folder)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
            if self.settings.text:
                (partial / SETTINGS_NAME).write_text(self.settings.text, encoding="utf-8")
        copied = WrittenProject(folder, self.settings)
        copied.unread = self.unread
        return copied

    def write_test_vectors(self, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """For the project's C++ bench. That calls the bare network, so a wrapper's events would not fit."""
        if not self.is_wrapped:
            vectors.write(self.folder, inputs, outputs)

    @cached_property
    def stale_weights(self) -> list[str]:
        """A sentence for each text file of weights that differs from the header that synthesis reads."""
        found = []
        for name, declaration in self._reader.declarations():
            file = self.layout.network.parent / "weights" / f"{name}.txt"
            if declaration.initializer and file.is_file():
                try:
                    array = self._reader.create(declaration, lasting=True)
                except UnreadableCpp:
                    continue
                if difference := isinstance(array, Array) and _difference(array, file):
                    found.append(
                        f"{self.source.place(declaration.syntax)}: {difference}. Synthesis reads the "
                        "header, and so does every stage here; hls4ml's own C simulation reads the text file."
                    )
        return found

    def _read(self) -> reading.ReadGraph:
        try:
            if not self._wrapper:
                return reading.read_network(self._reader, self._network)
            if self.settings.stated:
                return reading.read_stated(self._reader, self._network, self._wrapper, self.settings.stated)
            return reading.read_wrapper(self._reader, self._wrapper)
        except UnreadableCpp as error:
            if error.place:
                raise
            raise UnreadableCpp(f"{self.source.place(self._network.definition.syntax)}: {error}") from error

    def _ports_only(self) -> reading.ReadGraph:
        if missing := next((each for each in self._network.outputs if not each.shape), None):
            raise InputError(f"{self.unread or self.layout.network}: {unknown_length(missing.name)}.")
        inputs, outputs = self.network_ports
        size = sum(node.size for node in outputs)
        if wrapper := self._wrapper:
            length = sum(node.size for node in inputs)
            inputs = [_port("input", (length,), wrapper.input_type, True)]
            size, kind = reading.result_size(wrapper.result_type, size), wrapper.result_type
            last = kind.second if isinstance(kind, PairType) else kind
            outputs = [_port("result", (1 if reading.gives_score(wrapper) else size,), last, False)]
        return reading.ReadGraph(Graph((*inputs, *outputs), tuple(node.name for node in outputs)), size)

    @property
    def network_ports(self) -> tuple[list[Node], list[Node]]:
        """The inputs and outputs of the network's function, under the names that its RTL has."""
        sizes = {each.variable: each.node.shape for each in self._reader.layer_outputs}
        inputs, outputs = (
            [_port(x.name, x.shape or sizes[x.name], x.type.element, not x.is_output) for x in side]
            for side in (self._network.inputs, self._network.outputs)
        )
        return inputs, outputs

    def _simulate(self, rows: np.ndarray, observed: list[LayerOutput], threads: int) -> np.ndarray:
        program = self._program(len(rows))
        return run_batches(
            lambda given, written: [program, given, written, *(["layers"] if observed else [])],
            rows.astype(np.float64),
            self._result_size + sum(each.node.size for each in observed),
            "The C simulation",
            self.folder,
            threads,
        )

    @cached_property
    def _program_units(self) -> list[bytes]:
        inputs = self.graph.input_size
        if self._wrapper:
            entry = simulation.wrapper_entry(self._wrapper, inputs, self._result_size)
        else:
            entry = simulation.network_entry(self._network)
        return simulation.program_units(self.source, self._observed, entry, inputs)

    @property
    def _operations(self) -> int:
        return _UNREAD_OPERATIONS if self.unread else self.graph.products + len(self.graph.nodes)

    def _program(self, events: int) -> Path:
        units, flags = self._program_units, [*FLAGS, "-fno-access-control"]
        key = content_key(*map(csim.unmarked, units))
        try:
            return csim.build(key, events * self._operations, lambda: units, flags)
        except ToolError as error:
            raise InputError(f"The C++ in {self.folder} does not compile. {error}") from error


def read_project(
    folder: Path, config: str | Path | None = None, rename: Callable[[str], str] = str
) -> WrittenProject:
    """With the settings in `config`, or else in the blindmap.toml of `folder` or of the project in it."""
    home = folder if (folder / SETTINGS_NAME).is_file() else find_projects(folder)[0]
    settings = ProjectSettings.read(home, Path(config) if config else None)
    with step(f"Reading the C++ in {folder}"):
        return WrittenProject(folder, settings, rename)


def _port(name: str, shape: tuple[int, ...], kind: object, is_input: bool) -> Node:
    is_fixed = isinstance(kind, NumberType) and kind.kind is not TypeKind.REAL
    node = Node(name, ops.Input(), (), shape, kind.format if is_fixed else _ANY_REAL)  # type: ignore[attr-defined]
    return node if is_input else replace(node, op=ops.Constant(np.zeros(node.size), 0))


def _difference(array: Array, file: Path) -> str | None:
    kind = array.type.element
    try:
        saved = np.array(re.sub(r"[{},]", " ", file.read_text(encoding="utf-8-sig")).split(), np.float64)
    except ValueError:
        return f"{file.name} does not hold numbers"
    ours = (
        array.literals
        if array.literals is not None
        else np.array([float(x.read().offset) for x in array.items])
    )
    if saved.size != ours.size:
        return f"{array.name} has {ours.size:,} values, and {file.name} has {saved.size:,}"
    differing = np.flatnonzero(ours != saved)
    if differing.size and isinstance(kind, NumberType) and kind.kind is not TypeKind.REAL:
        a, b = (cast_reals(np.nan_to_num(each[differing]), kind.format) for each in (ours, saved))
        differing = differing[a != b]
    if not differing.size:
        return None
    first = differing[0]
    return (
        f"{array.name} differs from {file.name} in {differing.size:,} of {ours.size:,} values, first at "
        f"{array.name}[{first}], which is {ours[first]:g} in place of {saved[first]:g}"
    )
