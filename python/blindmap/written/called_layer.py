"""One call of an hls4ml template, in the form that the graph's readers take a layer."""

from typing import Any, Protocol

import numpy as np

from blindmap.graph import Format, Node, ops
from blindmap.graph.read.layer import LayerReader
from blindmap.hls4ml_private import WEIGHTS_TRANSPOSED
from blindmap.written.expressions import as_number
from blindmap.written.meanings import Function
from blindmap.written.scalars import NumberType, Scalar, convert
from blindmap.written.scopes import Declaration, Scope, parameters_of
from blindmap.written.source import UnreadableCpp, field, text_of
from blindmap.written.storage import Array, Stream, Variable, fixed_point
from blindmap.written.tensors import GrowingGraph

_NAMED_CHOICES = ("pool_op", "implementation", "strategy", "product")
_PRODUCTS = ("mult", "weight_ternary", "weight_exponential", "weight_binary", "data_binary", "both_binary")


class LayerContext(Protocol):
    """What a layer needs of the interpreter."""

    graph: GrowingGraph
    layer_name: str

    def meaning(self, syntax: Any, scope: Scope) -> Any: ...
    def member(self, owner: Any, name: str) -> Any: ...
    def spelling(self, owner: Scope, name: str) -> str | None: ...
    def call(self, function: Function, arguments: list[Any]) -> Any: ...
    def overload(self, function: Function, arguments: list[Any]) -> Declaration: ...
    def template_argument(self, function: Function, index: int) -> Any: ...
    def template_scope(self, function: Function, definition: Declaration, arguments: list[Any]) -> Scope: ...


class CalledLayer(LayerReader):
    result_type: NumberType

    def __init__(
        self, context: LayerContext, function: Function, arguments: list[Any], config: Scope | None = None
    ) -> None:
        super().__init__(context.graph.new_name(context.layer_name), context.graph.nodes)
        self.context, self.function, self.arguments = context, function, arguments
        self.config = config or context.template_argument(function, -1)
        self.streamed = isinstance(arguments[0], Stream)
        self.stated: dict[str, Any] = {}
        """Attributes that the call gives, and the configuration does not."""
        self._weights: dict[str, Array] = {}
        self._outputs: int | None = None
        # A convolution leaves its sums to a dense layer, whose configuration is the one that counts.
        inner = self.member("mult_config") or self.member("dense_conf")
        self._sums = inner if isinstance(inner, Scope) and inner.names else self.config
        self.strategy = "latency"

    def refuse(self, what: str) -> UnreadableCpp:
        return UnreadableCpp(str(super().refuse(what)))

    def member(self, name: str, of: Scope | None = None) -> Any:
        return self.context.member(of or self.config, name)

    def __getitem__(self, attribute: str) -> Any:
        if attribute in self.stated:
            return self.stated[attribute]
        if attribute in _NAMED_CHOICES:
            return self.context.spelling(self._sums, attribute)
        sums_own = self.member(attribute, self._sums) if attribute in ("accum_t", "reuse_factor") else None
        found = sums_own or self.member(attribute)
        if not isinstance(found, Scalar | Variable):
            return found
        value = as_number(found).offset
        return int(value) if value.denominator == 1 else float(value)

    def format(self, attribute: str) -> Format:
        return fixed_point(self[attribute], attribute).format

    @property
    def result_format(self) -> Format:
        return self.result_type.format

    def result(self, op: ops.Op, *operands: Node, order: np.ndarray | None = None) -> Node:
        if self["mean_t"]:
            op, operands = ops.Cast(), (self.part(op, operands, operands[0].size, self.format("mean_t")),)
        return super().result(op, *operands, order=order)

    def element_of(self, port: Array | Stream) -> NumberType:
        return fixed_point(port.type.element, port.name)

    def image(self, side: str, channels: str) -> tuple[int, ...]:
        """The shape of the input or the output, for a layer in one dimension or two."""
        axes = ("height", "width") if "2d" in self.function.name else ("width",)
        return (*(self[f"{side}_{axis}"] for axis in axes), self[channels])

    def transposition(self, config: Scope) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shape before it, and the order of the axes after."""
        shape, order = (
            [int(x.read()) for x in self.member(name, config).items] for name in ("from_shape", "perm")
        )
        return tuple(shape), tuple(order)

    def parameter(self, index: int) -> tuple[NumberType, float]:
        """The type in which the template takes one of its arguments, and its value there."""
        definition = self.context.overload(self.function, self.arguments)
        scope = self.context.template_scope(self.function, definition, self.arguments)
        kind = self.context.meaning(field(parameters_of(definition.syntax)[index], "type"), scope)
        if (value := as_number(self.arguments[index])).terms:
            raise self.refuse("has a parameter that depends on the event")
        return kind, float(convert(value, fixed_point(kind, "the parameter")).offset)

    def template_says(self, word: str, function: str | None = None) -> bool:
        found = self.member(function or self.function.name, self.function.definitions[0].scope)
        return bool(found) and any(
            word in "".join(text_of(each.syntax).split()) for each in found.definitions
        )

    def hold(self, outputs: int | None = None, **weights: Array) -> None:
        """With `outputs`, the weights are a matrix, which the resource strategy stores transposed."""
        self._weights, self._outputs = weights, outputs
        if self["product"] not in (None, *_PRODUCTS):
            raise self.refuse(f"multiplies by {self['product']}")
        if "weight" in weights:
            own = self.context.spelling(self.config, "strategy")
            self.strategy = (own if outputs and not self.streamed else None) or self["strategy"] or "latency"
            if self.strategy not in ("latency", "resource"):
                raise self.refuse(f"uses the strategy {self.strategy}")
            self.stated[WEIGHTS_TRANSPOSED] = bool(outputs) and self.strategy == "resource"

    def weights(self, name: str) -> tuple[np.ndarray, int]:
        array = self._weights[name]
        if isinstance(array.type.element, Scope):
            codes, fraction = self._powers_of_two(array)
        else:
            codes, fraction = self.constant_codes(array, name), self.element_of(array).format.fraction
        is_transposed = name == "weight" and self[WEIGHTS_TRANSPOSED]
        return codes.reshape(self._outputs or 1, -1) if is_transposed else codes, fraction

    def constant_codes(self, array: Array, role: str) -> np.ndarray:
        values = [] if array.literals is not None else [item.read() for item in array.items]
        if any(value.terms for value in values):
            raise self.refuse(f"takes {array.name}, which is no constant, as its {role} values")
        reals = np.array([float(x.offset) for x in values]) if array.literals is None else array.literals
        distinct, where = np.unique(reals, return_inverse=True)
        return self.codes(distinct, self.element_of(array).format)[where]

    def _powers_of_two(self, array: Array) -> tuple[np.ndarray, int]:
        if self["product"] != "weight_exponential" or array.literals is None:
            raise self.refuse(f"has compressed weights, {array.name}")
        signs, exponents = array.literals.reshape(-1, 2).T
        held = self.member("weight", array.type.element).type.format
        exponents = self.codes(exponents, held)
        given = self.element_of(self.arguments[0]).format
        # The template shifts within a type that has this many bits on each side of its point.
        room = held.width + given.width
        if given.fraction - exponents.min() > room or given.integer + exponents.max() >= room:
            raise self.refuse("shifts its inputs by more bits than it keeps")
        fraction = max(-int(exponents.min()), 0)
        return np.where(signs == 1, 1, -1) << (exponents + fraction), fraction

    def is_binary(self, what: str) -> bool:
        if what == "result":
            return (
                self.result_format.width == 1
                and not self.result_format.signed
                and self.template_says("binary_cast")
            )
        return self["product"] in ("both_binary", "data_binary" if what == "input" else "weight_binary")
