"""From a project's entry, its function or its wrapper, to the fixed-point graph."""

from dataclasses import dataclass, replace
from fractions import Fraction
from math import prod
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from blindmap.settings import StatedWrapper
from blindmap.written import scalars
from blindmap.written.interpreter import Interpreter, reduced
from blindmap.written.meanings import Function
from blindmap.written.ports import NetworkFunction, Wrapper
from blindmap.written.scalars import DOUBLE, Element, NumberType, Scalar, TypeKind
from blindmap.written.source import UnreadableCpp, field
from blindmap.written.storage import (
    Array,
    ArrayType,
    PairType,
    Variable,
    allocate,
    fixed_point,
    variables_of,
)

MAX_WRAPPER_VALUES = 1 << 16


@dataclass(eq=False)
class _Pointer(Array):
    """Memory of the wrapper's caller. Its length is however much the wrapper uses."""

    is_input: bool = False

    def __getitem__(self, index: int) -> Any:
        while len(self.items) <= index < MAX_WRAPPER_VALUES:
            item = allocate(self.type.element, self.name, self.graph)
            if self.is_input:
                of = fixed_point(self.type.element, "the wrapper's input").format
                low, high = (Fraction(code * of.step) for code in (of.min_code, of.max_code))
                item.value = Scalar.of(Element(low, high, of), self.type.element)
            self.items.append(item)
        return super().__getitem__(index)


@dataclass(frozen=True)
class ReadGraph:
    graph: Graph
    result_size: int
    """How many values the entry gives. The graph's outputs are the last of them."""


def read_network(reader: Interpreter, network: NetworkFunction) -> ReadGraph:
    arguments = _arguments(reader, network)
    for each in network.inputs:
        to = fixed_point(each.type.element, each.name).format
        arguments[each.name].fill(reader.graph.add(each.name, ops.Input(), (), each.shape or (), to))
    _enter(reader, network, arguments)
    outputs = []
    for each in network.outputs:
        node = arguments[each.name].tensor()
        if len(each.shape or ()) > 1 and node.shape != each.shape and node.size == each.size:
            node = reader.graph.add(each.name, ops.Cast(), [node], each.shape or (), node.format)
        outputs.append(node)
    graph = reader.graph.graph(outputs)
    return ReadGraph(graph, graph.output_size)


def read_wrapper(reader: Interpreter, wrapper: Wrapper) -> ReadGraph:
    given = _Pointer(ArrayType(wrapper.input_type, None), "input", reader.graph, is_input=True)
    reader.call(reader.member(wrapper.scope, "prepare_input"), [given])
    _place_inputs(reader, given)
    reader.call(reader.member(wrapper.scope, "predict"), [])
    result = _Pointer(ArrayType(wrapper.result_type, None), "result", reader.graph)
    reader.call(reader.member(wrapper.scope, "read_result"), [result])
    if not result.items:
        raise UnreadableCpp("read_result gives nothing")
    pairs = [each for each in result.items if not isinstance(each, Variable)]
    parts = [part for pair in pairs for part in (getattr(pair, "first", pair), getattr(pair, "second", None))]
    groups = [variables_of(part) for part in parts if part] or [result.items]
    size = sum(map(len, groups))
    outputs = [_output(reader, group) for group in (groups[-1:] if gives_score(wrapper) else groups)]
    return ReadGraph(reader.graph.graph(outputs), size)


def read_stated(
    reader: Interpreter, network: NetworkFunction, wrapper: Wrapper, stated: StatedWrapper
) -> ReadGraph:
    """The network's own C++, with the wrapper's arithmetic taken from the settings."""
    arguments = _arguments(reader, network)
    targets = [variable for each in network.inputs for variable in variables_of(arguments[each.name])]
    given = _Pointer(ArrayType(wrapper.input_type, None), "input", reader.graph, is_input=True)
    if {np.size(stated.offset), np.size(stated.shift)} - {1, len(targets)}:
        raise InputError(
            f"[stated] needs one offset and one shift, or one for each of {len(targets)} inputs."
        )
    offsets, shifts = (np.resize(each, len(targets)).tolist() for each in (stated.offset, stated.shift))
    for index, target in enumerate(targets):
        centred = given[index].read().plus(Scalar(DOUBLE, Fraction(offsets[index])), -1)
        centred = scalars.convert(centred, wrapper.input_type, "centred")
        reader.assign(target, scalars.arithmetic(">>", centred, scalars.whole_number(shifts[index])))
    _place_inputs(reader, given)
    _enter(reader, network, arguments)
    outputs = [arguments[each.name].tensor() for each in network.outputs]
    if stated.sum_of_squares:
        to = Format.parse(stated.sum_of_squares, default=(Rounding.TRN, Overflow.WRAP))
        kind = NumberType(TypeKind.AP_FIXED, to)
        values = [x.read() for each in network.outputs for x in variables_of(arguments[each.name])]
        squares = [scalars.convert(scalars.product(x, x), kind, "squares") for x in values]
        outputs = [reader.graph.tensor([reduced(squares, kind)], to, "score")]
    graph = reader.graph.graph(outputs)
    return ReadGraph(graph, result_size(wrapper.result_type) or graph.output_size)


def gives_score(wrapper: Wrapper) -> bool:
    """AXOL1TL's result is a pair: the network's outputs, and the one number that the trigger cuts on."""
    return isinstance(wrapper.result_type, PairType) and isinstance(wrapper.result_type.second, NumberType)


def result_size(kind: Any, alone: int = 0) -> int:
    """How many numbers a type holds. A pointer to plain numbers does not say, and gives `alone`."""
    if isinstance(kind, PairType):
        return result_size(kind.first, 1) + result_size(kind.second, 1)
    return prod(kind.shape or ()) * result_size(kind.element, 1) if isinstance(kind, ArrayType) else alone


def _arguments(reader: Interpreter, network: NetworkFunction) -> dict[str, Any]:
    return {
        each.name: allocate(
            replace(each.type, shape=each.shape) if isinstance(each.type, ArrayType) else each.type,
            each.name,
            reader.graph,
        )
        for each in network.arguments
    }


def _enter(reader: Interpreter, network: NetworkFunction, arguments: dict[str, Any]) -> None:
    with reader.located(field(network.definition.syntax, "declarator")):
        reader.enter(Function(network.name, (network.definition,)), list(arguments.values()))


def _place_inputs(reader: Interpreter, given: _Pointer) -> None:
    if not given.items:
        raise UnreadableCpp("prepare_input reads nothing")
    node = reader.graph.add("input", ops.Input(), (), (len(given.items),), given.type.element.format)
    for index, item in enumerate(given.items):
        for element in item.read().terms:
            element.place = node, index


def _output(reader: Interpreter, variables: list[Variable]) -> Node:
    values = [each.read() for each in variables]
    is_real = variables[0].type.kind is TypeKind.REAL
    to = scalars.holding_all(values) if is_real else variables[0].type.format
    return reader.graph.tensor(values, to, "result")
