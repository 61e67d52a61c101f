"""Element-wise layers. Tables are filled as the templates fill them, in single precision."""

from collections.abc import Callable

import numpy as np

from blindmap.graph import ops
from blindmap.graph.format import Format, Overflow, Rounding
from blindmap.graph.model import Node
from blindmap.graph.read.layer import LayerReader

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_SELU_FORMAT = Format(False, 1, 15)


def single(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def expf(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return single(np.exp(x))


# Name -> (a table spans 2 to this power on each side of zero, its function).
_CENTRED: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "sigmoid": (3, lambda x: 1 / single(1 + expf(-x))),
    "tanh": (2, np.tanh),
    "softplus": (3, lambda x: np.log(expf(x) + 1)),
    "softsign": (3, lambda x: x / (np.abs(x) + 1)),
}


def table_bits(layer: LayerReader, entries: int | str) -> int:
    bits = int(entries).bit_length() - 1
    if int(entries) != 1 << bits or not 1 <= bits <= 20:
        raise layer.refuse(f"has a table of {entries} entries, and not a power of two up to a million")
    return bits


def every_value(of: Format) -> np.ndarray:
    return np.arange(of.min_code, of.max_code + 1) * of.step


def _looked_up(
    layer: LayerReader, x: Node, signed: bool, integer: int, function: Callable[[np.ndarray], np.ndarray]
) -> Node:
    fraction = table_bits(layer, layer["table_size"]) - signed - integer
    index = Format(signed, integer, fraction, Rounding.TRN_ZERO, Overflow.SAT)
    return layer.table(layer.cast(x, index), single(function(every_value(index))), layer.format("table_t"))


def _positive(layer: LayerReader, x: Node) -> Node:
    return layer.part(ops.Relu(), (x,), x.size, x.format)


def _negative(layer: LayerReader, x: Node) -> Node:
    return layer.extreme(x, _number(layer, 0, x), largest=False)


def _number(layer: LayerReader, whole: int, like: Node) -> Node:
    return layer.constant(whole, 0, like.size)


def _parameter(layer: LayerReader) -> tuple[np.ndarray, int]:
    if layer.kind == "PReLU":
        return layer.weights("param")
    if layer["param_t"] is None:
        return np.ones(1, np.int64), 0
    to = layer.format("param_t")
    value = 1.0 if layer["activ_param"] is None else float(layer["activ_param"])
    return layer.codes([value], to), to.fraction


def _hard_sigmoid(layer: LayerReader, x: Node) -> Node:
    slope, shift = (
        (layer.codes([layer[n]], to := layer.format(f"{n}_t")), to.fraction) for n in ("slope", "shift")
    )
    line = layer.shifted(layer.scaled(x, *slope), *shift)
    if layer["line_t"]:
        line = layer.cast(line, layer.format("line_t"))
    return layer.extreme(_positive(layer, line), _number(layer, 1, x), largest=False)


def _exact(layer: LayerReader, x: Node, function: str) -> Node:
    """The function's value before the layer's format."""
    match function:
        case _ if function in _CENTRED:
            return _looked_up(layer, x, True, *_CENTRED[function])
        case "leakyrelu" | "leaky_relu" | "prelu":
            return layer.add(_positive(layer, x), layer.scaled(_negative(layer, x), *_parameter(layer)))
        case "thresholdedrelu":
            above = layer.below(layer.constant(*_parameter(layer), x.size), x)
            return layer.scaled(layer.multiply(x, above), -1)
        case "elu":
            curve = _looked_up(layer, layer.scaled(x, -1), False, 3, lambda x: expf(-x) - 1)
            return layer.add(_positive(layer, x), layer.scaled(curve, *_parameter(layer)))
        case "selu":
            scale = _SELU_SCALE * _SELU_ALPHA
            curve = _looked_up(layer, layer.scaled(x, -1), False, 3, lambda x: scale * (expf(-x) - 1))
            held = layer.format("selu_t") if layer["selu_t"] else _SELU_FORMAT
            line = layer.scaled(_positive(layer, x), layer.codes([_SELU_SCALE], held), held.fraction)
            return layer.add(line, curve)
        case "hard_sigmoid":
            return _hard_sigmoid(layer, x)
        case "hard_tanh":
            return layer.shifted(layer.scaled(_hard_sigmoid(layer, x), 2), -1)
        case "binary_tanh":
            # Before hls4ml 1.2, zero counted as negative.
            edge = layer.constant(int(bool(layer["zero_is_negative"])), x.format.fraction, x.size)
            negative = layer.below(x, edge)
            return layer.shifted(negative if layer.is_binary("result") else layer.scaled(negative, 2), 1)
        case "ternary_tanh":
            doubled = layer.scaled(x, 2, to=x.format)
            return _steps(layer, doubled, [_number(layer, edge, x) for edge in (-1, 1)])
    raise layer.refuse(f"applies {function}")


def _steps(layer: LayerReader, x: Node, edges: list[Node]) -> Node:
    """-1, 0 or 1, as `x` is above neither of two edges, one or both."""
    low, high = (layer.below(edge, x) for edge in edges)
    return layer.shifted(layer.scaled(layer.add(low, high), -1), -1)


def _activation(layer: LayerReader, x: Node) -> Node:
    function = layer["activation"].lower()
    if function in ("linear", "relu"):
        return layer.result(ops.Relu() if function == "relu" else ops.Cast(), x)
    return layer.result(ops.Cast(), _exact(layer, x, function))


def _thresholds(layer: LayerReader, x: Node) -> Node:
    """A batch normalisation that hls4ml has merged with a binary or ternary activation."""

    def edge(name: str) -> Node:
        return layer.constant(*layer.weights(name), x.size)

    if layer["quantize"] == 2:
        return layer.result(ops.Cast(), layer.shifted(layer.below(x, edge("threshold")), 1))
    high = edge("threshold_hi")
    # The template tests the high threshold first, which matters where a negative scale has swapped them.
    return layer.result(
        ops.Cast(), _steps(layer, x, [layer.extreme(edge("threshold_lo"), high, False), high])
    )


def table_by_bits(layer: LayerReader, name: str, x: Node) -> ops.LookupTable:
    """The layer's table of this name, which its template indexes by the raw bits of `x`."""
    values, fraction = layer.weights(name)
    index = np.arange(x.format.min_code, x.format.max_code + 1) % (1 << x.format.width)
    if index.max() >= values.size:
        raise layer.refuse(f"has a table of {values.size} entries for {x.format.width} input bits")
    return ops.LookupTable(values[index], fraction, x.format.min_code)


_KINDS = ("Activation", "Quantizer", "ParametrizedActivation", "PReLU", "HardActivation")
READERS = dict.fromkeys(_KINDS, _activation) | {
    "BatchNormalizationQuantizedTanh": _thresholds,
    "UnaryLUT": lambda layer, x: layer.result(table_by_bits(layer, "table", x), x),
}
