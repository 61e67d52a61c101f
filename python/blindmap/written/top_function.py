"""The network's function as synthesis sees it: its layers' calls, and the arrays and FIFOs between them.

Nothing is run, so this also serves a project that has no graph.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from blindmap.errors import InputError
from blindmap.settings import ProjectSettings
from blindmap.written.called_layer import CalledLayer
from blindmap.written.interpreter import Interpreter
from blindmap.written.meanings import Function
from blindmap.written.ports import NetworkFunction, configured_shape
from blindmap.written.scopes import Declaration, Scope, declared_name, last_name
from blindmap.written.source import CppSource, Syntax, descendants, field, text_of
from blindmap.written.storage import Array, ArrayType, Stream, allocate


@dataclass(frozen=True)
class Signal:
    """An array or a stream."""

    stored: Array | Stream
    size: int | None
    """Numbers in an event. A stream's type does not say, and the layer that writes it may not."""

    @property
    def name(self) -> str:
        return self.stored.name

    @property
    def is_stream(self) -> bool:
        return isinstance(self.stored, Stream)

    @property
    def word(self) -> int:
        """The numbers that pass at once."""
        return self.stored.type.beat_size if isinstance(self.stored, Stream) else self.stored.size

    @property
    def bits(self) -> int:
        """Of a number. float and double have no fixed-point format."""
        held = getattr(self.stored.type.element, "format", None)
        return held.width if held else 32


@dataclass(frozen=True, eq=False)
class LayerCall:
    name: str
    function: str
    place: str
    inputs: tuple[Signal, ...] = ()
    outputs: tuple[Signal, ...] = ()
    constants: tuple[Array, ...] = ()
    """Its weights and tables."""
    configured: CalledLayer | None = None
    """None unless its last template argument is a configuration."""
    body: Syntax | None = None
    """Of a function with one definition."""


class TopFunction:
    def __init__(
        self, source: CppSource, settings: ProjectSettings, rename: Callable[[str], str] = str
    ) -> None:
        self._reader, self._rename = Interpreter(source), rename
        network = NetworkFunction.find(self._reader, settings)
        body, self._scope = field(network.definition.syntax, "body"), Scope(network.definition.scope)
        ports = {x.name: x for x in network.arguments if x.is_port}
        for name, port in ports.items():
            kind = replace(port.type, shape=port.shape) if isinstance(port.type, ArrayType) else port.type
            self._scope.names[name] = allocate(kind, name, self._reader.graph)
        self.ports = [Signal(self._scope.names[name], port.size or None) for name, port in ports.items()]
        self._given = {x.name: x for x in self.ports if not ports[x.name].is_output}
        self.calls = [call for each in body.named_children for call in self._calls(each)]
        pragmas = "\n".join(source.pragmas(body))
        self.is_dataflow = bool(re.search(r"(?im)^dataflow\b", pragmas))
        self.reshaped = set(re.findall(r"(?im)^array_reshape\s+variable\s*=\s*(\w+)\s+complete", pragmas))
        """The arrays that are one word."""
        streams = re.findall(r"(?im)^stream\s+variable\s*=\s*(\w+)\s+depth\s*=\s*(\d+)", pragmas)
        self.depths = {name: int(depth) for name, depth in streams}
        """Of each FIFO whose depth is given as a number."""

    def _calls(self, statement: Syntax) -> list[LayerCall]:
        reader, calls = self._reader, list(descendants(statement, "call_expression"))
        with suppress(InputError):
            if statement.type == "declaration":
                for declarator in statement.children_by_field_name("declarator"):
                    made = reader.create(Declaration(statement, self._scope, declarator), False)
                    self._scope.names[declared_name(declarator)] = made
                return []
            if calls and statement.type == "expression_statement" and calls[0].parent == statement:
                return [self._layer(statement, calls[0])]
        names = [last_name(field(each, "function")) for each in calls[:1]]
        return [LayerCall(name, name, reader.source.place(statement)) for name in names]

    def _layer(self, statement: Syntax, call: Syntax) -> LayerCall:
        reader, scope = self._reader, self._scope
        function = reader.meaning(field(call, "function"), scope)
        if not isinstance(function, Function):
            raise InputError("It calls no function.")
        arguments: list[Any] = [reader.evaluate(x, scope) for x in field(call, "arguments").named_children]
        stored = [each for each in arguments if isinstance(each, Array | Stream)]
        signals = [each for each in stored if scope.names.get(each.name) is each]
        # Under BramFactor, weights come in by ports. A layer takes them after its output.
        last_data = max(
            (n for n, each in enumerate(signals) if each.name not in self._given), default=len(signals)
        )
        weights = {each.name for each in signals[last_data + 1 :]}
        self.ports = [each for each in self.ports if each.name not in weights]
        signals = signals[: last_data + 1]
        inputs = tuple(self._given[each.name] for each in signals if each.name in self._given)
        last = reader.template_argument(function, -1) if function.template_arguments else None
        shape = configured_shape(reader, function, True) if isinstance(last, Scope) else None
        # A layer that does not say only copies or joins its inputs.
        size = prod(shape) if shape else sum(each.size or 0 for each in inputs) or None
        outputs = tuple(
            Signal(each, each.size if isinstance(each, Array) else size)
            for each in signals
            if each.name not in self._given
        )
        self._given |= {each.name: each for each in outputs}
        written = reader.source.comment_after(statement) or next((x.name for x in outputs), function.name)
        only = function.definitions[0].syntax if len(function.definitions) == 1 else None
        return LayerCall(
            self._rename(written),
            function.name,
            reader.source.place(statement),
            inputs,
            outputs,
            tuple(each for each in stored if isinstance(each, Array) and each not in signals),
            CalledLayer(reader, function, arguments) if isinstance(last, Scope) and arguments else None,
            only and only.child_by_field_name("body"),
        )


def is_plain_logic(body: Syntax) -> bool:
    """Whether a function only adds, shifts, rounds and wires, as a generated adder graph does."""
    operators = {text_of(field(each, "operator")) for each in descendants(body, "binary_expression")}
    called = {last_name(field(each, "function")) for each in descendants(body, "call_expression")}
    return not operators & {"*", "/"} and all(x == "bit_shift" or x.startswith("ap_") for x in called)
