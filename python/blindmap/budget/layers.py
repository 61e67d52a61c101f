"""What each of hls4ml's layers holds, from its call and its configuration."""

import re
from dataclasses import dataclass, field, replace
from math import ceil, prod
from typing import Any

import numpy as np

from blindmap.budget.silicon import ADDER_LUT, Fabric, Memory, Needs, Products, rounding_needs
from blindmap.errors import InputError
from blindmap.hls import orders
from blindmap.hls.dataflow import Order
from blindmap.written.called_layer import CalledLayer
from blindmap.written.calls import is_layer
from blindmap.written.meanings import Function
from blindmap.written.source import descendants
from blindmap.written.storage import Array
from blindmap.written.top_function import LayerCall, is_plain_logic

_BY_TABLE = "sigmoid|tanh|softplus|softsign|elu|selu"
_BY_CONSTANT = "normalize|prelu|leaky_relu|hard_sigmoid|hard_tanh"
_WITH_WEIGHTS = r"(token_|wide_)?dense|depthwise_embedding|einsum_dense|\w*conv_[12]d_cl"
_SOFTMAX_NS, _TABLE_NS = 16, 4
_SOFTMAX_BITS = 18


@dataclass(frozen=True, eq=False)
class LayerCount:
    call: LayerCall
    products: tuple[Products, ...] = ()
    tables: tuple[Memory, ...] = ()
    logic: Needs = field(default_factory=Needs)
    """What else it needs."""
    turns: int = 1
    """How often an event goes through its products."""
    extra_cycles: int = 0
    own_partition: int = 0
    """An array within it, other than that of its products."""

    @property
    def can_fold(self) -> bool:
        """Whether hls4ml has the Resource strategy for it."""
        return bool(re.fullmatch(_WITH_WEIGHTS, self.call.function)) and self.call.function != "einsum_dense"

    @property
    def words(self) -> int:
        return max((each.word for each in (*self.call.inputs, *self.call.outputs)), default=0)

    @property
    def partition(self) -> int:
        """With the Latency strategy, a layer keeps its products in one array, and partitions that."""
        sizes = [
            max(x.n_in, x.n_out) if x.constants is None else x.n_in * x.n_out // self._groups
            for x in self.products
        ]
        return max(self.words, self.own_partition, *sizes)

    @property
    def _groups(self) -> int:
        layer = self.call.configured
        return layer["n_inplace"] if layer and self.call.function == "einsum_dense" else 1

    @property
    def unrolled(self) -> int:
        turns = [x.copies * ceil(x.n_in * x.n_out / (x.reuse if x.stored else 1)) for x in self.products]
        return max([self.words, *turns])

    @property
    def memories(self) -> list[Memory]:
        return [*self.tables, *(each.memory for each in self.products if each.memory)]

    def needs(self, fabric: Fabric) -> Needs:
        parts = [*(x.needs(fabric) for x in self.products), *(x.needs for x in self.tables)]
        return sum(parts, self.logic)

    def with_reuse(self, least: int) -> "LayerCount":
        """On the Resource strategy, with the first reuse factor from `least` that hls4ml allows."""

        def folded(each: Products) -> Products:
            allowed = orders.reuse_factors(self.call.function, each.n_in, each.n_out)
            reuse = next((x for x in allowed if x >= max(least, each.reuse)), allowed[-1])
            return replace(each, reuse=reuse, constants=None, stored=each.stored or each.n_in * each.n_out)

        return replace(self, products=tuple(map(folded, self.products))) if self.can_fold else self

    def timing(self, fabric: Fabric) -> tuple[int, int]:
        """For one turn: the cycles until the next can start, and those until its result."""
        interval = max((each.reuse for each in self.products), default=1)
        latency = interval - 1 + sum(each.depth(fabric) for each in self.products) + self.extra_cycles
        if any(each.stored for each in self.products):
            # The loop over the reuse factor must drain before it starts again.
            return latency + 4, latency + 4
        return interval, latency

    def order(self, fabric: Fabric) -> Order | None:
        """None unless it streams, in an order that is known."""
        call, layer = self.call, self.call.configured
        signals = (*call.inputs, *call.outputs)
        if not (call.inputs and call.outputs and all(each.is_stream and each.size for each in signals)):
            return None
        beats = [[(x.size or 0) // x.word for x in side] for side in (call.inputs, call.outputs)]
        (reads, *_), (writes, *_) = beats
        if any(len(set(side)) > 1 for side in beats) or not reads * writes:
            return None
        interval, latency = self.timing(fabric)
        if layer and re.search("conv_[12]d|^pooling|^zeropad", call.function):
            order = _image_order(layer, interval, 1 if interval == latency else latency + 2)
            return order if (order.reads, len(order.needs)) == (reads, writes) else None
        if re.search("concatenate|transpose|cropping", call.function) and reads != writes:
            return None
        if "transpose" in call.function:
            return Order(np.full(writes, reads), reads, work=1)
        if re.fullmatch(f"{_WITH_WEIGHTS}|cross_depth_attention", call.function):
            return orders.of_layer(call.function, layer, reads, writes, latency + 1)
        return orders.beat_by_beat(reads, writes, latency + 2)


def count_layer(call: LayerCall, fabric: Fabric) -> LayerCount | None:
    """None for C++ that is not hls4ml's, or whose configuration is not as hls4ml writes it."""
    if not (call.inputs and call.outputs):
        return None
    if not is_layer(call.function):
        if not (call.body and is_plain_logic(call.body)):
            return None
        adders = sum(each.children[1].type in "+-" for each in descendants(call.body, "binary_expression"))
        return LayerCount(call, logic=Needs(lut=round(adders * call.outputs[0].bits * ADDER_LUT)))
    try:
        count = _counted(call, call.configured, fabric) if call.configured else LayerCount(call)
    except (InputError, TypeError, ValueError, AttributeError, IndexError, ZeroDivisionError):
        return None
    result, sums = call.outputs[0], [x for x in count.products if x.accumulator]
    rounded = max([result.word, *(x.n_out for x in sums)])
    bits = max([call.inputs[0].bits, *(x.accumulator.width for x in sums if x.accumulator)])
    to, given = (getattr(each.stored.type.element, "format", None) for each in (result, call.inputs[0]))
    return replace(
        count, logic=count.logic + rounding_needs(rounded, bits, to if sums or to != given else None)
    )


def _counted(call: LayerCall, layer: CalledLayer, fabric: Fabric) -> LayerCount:
    function, (given, *others), lanes = call.function, call.inputs, call.outputs[0].word
    reuse = layer["reuse_factor"] or 1
    if function.startswith("separable"):
        parts = [
            CalledLayer(
                layer.context,
                replace(layer.function, name=f"{part}_{function}"),
                layer.arguments,
                layer[f"{part}_config"],
            )
            for part in ("depthwise", "pointwise")
        ]
        first, second = (_with_weights(call, *each) for each in zip(parts, call.constants, strict=False))
        return replace(first, products=(*first.products, *second.products))
    if re.fullmatch(_WITH_WEIGHTS, function):
        return _with_weights(call, layer, call.constants[0])
    if function == "cross_depth_attention":
        exp, inverse = (Memory(x.size, _bits(x), lanes) for x in call.constants)
        pairs = [
            (given.bits, others[0].bits),
            (exp.width, inverse.width),
            (layer.format("share_t").width, others[1].bits),
        ]
        logic = rounding_needs(
            orders.ATTENTION_PRODUCTS * lanes, exp.width + inverse.width, layer.format("share_t")
        )
        return LayerCount(call, tuple(Products(1, lanes, bits) for bits in pairs), (exp, inverse), logic)
    if function in ("einsum", "dot1d", "multiply"):
        terms = {"einsum": layer["n_contract"], "dot1d": given.word}.get(function, 1)
        accumulator = None if function == "multiply" else layer.format("accum_t")
        return LayerCount(call, (Products(terms, lanes, (given.bits, others[0].bits), accumulator, reuse),))
    if re.fullmatch(_BY_CONSTANT, function):
        bits = _bits(call.constants[0]) if call.constants else given.bits
        return LayerCount(call, (Products(1, lanes, (given.bits, bits), reuse=reuse),))
    if function.startswith("softmax"):
        if layer["implementation"] == "argmax":
            return LayerCount(call, extra_cycles=1)
        size = layer["table_size"] or 1024
        tables = (
            Memory(layer["exp_table_size"] or size, _SOFTMAX_BITS, max(lanes - 1, 1)),
            Memory(layer["inv_table_size"] or size, _SOFTMAX_BITS),
        )
        products = Products(1, lanes, (_SOFTMAX_BITS, _SOFTMAX_BITS))
        return LayerCount(call, (products,), tables, extra_cycles=fabric.cycles(_SOFTMAX_NS))
    if re.fullmatch(_BY_TABLE, function):
        table = Memory(layer["table_size"], layer.format("table_t").width, lanes)
        return LayerCount(call, tables=(table,), extra_cycles=fabric.cycles(_TABLE_NS))
    if function == "unary_lut":
        entries = call.constants[0]
        logic = Needs(lut=lanes * _bits(entries) * ceil(entries.size / 64))
        return LayerCount(
            call, logic=logic, extra_cycles=fabric.cycles(_TABLE_NS), own_partition=entries.size
        )
    if function == "embedding":
        return LayerCount(
            call, tables=(Memory(layer["vocab_size"], layer["n_out"] * _bits(call.constants[0])),)
        )
    return LayerCount(call, extra_cycles=1)


def _with_weights(call: LayerCall, layer: CalledLayer, weights: Array) -> LayerCount:
    function, given, copies, turns = layer.function.name, call.inputs[0], 1, 1
    if "conv" in function:
        n_out = layer["n_chan" if function.startswith("depthwise") else "n_filt"]
        n_in = weights.size // n_out
        if not given.is_stream:
            # Releases before n_partitions unroll the whole image.
            turns, pixels = layer["n_partitions"] or 1, prod(layer.image("out", "n_filt")[:-1])
            copies = pixels // turns
    elif function == "einsum_dense":
        n_in, n_out = layer["n_contract"] * layer["n_inplace"], layer["n_free_kernel"]
        copies = min(layer["parallelization_factor"] or layer["n_free_data"], layer["n_free_data"])
        turns = ceil(layer["n_free_data"] / copies)
    else:
        n_in, n_out = layer["n_in"], layer["n_out"]
    own = layer.context.spelling(layer.config, "strategy") if not given.is_stream else None
    is_resource = (own or layer["strategy"]) == "resource"
    products = Products(
        n_in,
        n_out,
        (given.bits, _bits(weights)),
        layer.format("accum_t"),
        layer["reuse_factor"] or 1,
        copies,
        None if is_resource else _codes(layer, weights).reshape(n_in, n_out),
        weights.size * is_resource,
    )
    return LayerCount(call, (products,), turns=turns)


def _bits(constants: Array) -> int:
    """A power of two is held as a sign and an exponent."""
    held: Any = getattr(constants.type.element, "format", None)
    return held.width if held else 1


def _codes(layer: CalledLayer, weights: Array) -> np.ndarray:
    if not hasattr(weights.type.element, "format"):
        return np.ones(weights.size, np.int64)
    return layer.constant_codes(weights, "weight")


def _image_order(layer: CalledLayer, cycles: int, delay: int) -> Order:
    function: Function = layer.function
    if function.name.startswith("separable"):
        layer = CalledLayer(layer.context, function, layer.arguments, layer["depthwise_config"])
    axes = (
        {"height": ("top", "bottom"), "width": ("left", "right")}
        if "2d" in function.name
        else {"width": ("left", "right")}
    )
    image = [layer[f"in_{axis}"] or layer["n_in"] for axis in axes]
    if function.name.startswith("zeropad"):
        return orders.with_border(
            image, [[layer[f"pad_{side}"] for side in sides] for sides in axes.values()]
        )
    kind = "pool" if "pool" in function.name else "filt"
    window, strides = ([layer[f"{what}_{axis}"] for axis in axes] for what in (kind, "stride"))
    return orders.by_window(image, window, strides, cycles, delay)
