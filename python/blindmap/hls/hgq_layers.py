"""What HGQ2 adds to Keras: quantizers with a width for each element, tables, and a softmax made of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from blindmap.graph import Format, Overflow, Rounding
from blindmap.graph.read.moves import format_groups
from blindmap.hls import spatial, tables
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.keras_activations import to_numpy
from blindmap.hls.precision import integer_bits
from blindmap.hls.values import fraction_of
from blindmap.networks.frameworks import keras

MAX_TABLE_BITS, MAX_SEARCHED_BITS = 16, 22


def is_hgq(layer: Any) -> bool:
    return type(layer).__module__.split(".")[0] == "hgq"


def quantize(net: Builder, x: Tensor, quantizer: Any) -> Tensor:
    inner = quantizer.quantizer
    if type(inner).__name__ == "DummyQuantizer":
        return x
    if not hasattr(inner, "kif"):
        raise net.refuse("has a floating-point quantizer. Use a kif or kbi one")
    shape, scale = (1, *x.shape), quantizer.scaler
    sign, integer, fraction = (
        np.broadcast_to(to_numpy(inner.bw_mapper.bw_to_x(each, shape)), shape).astype(int)
        for each in inner.kif
    )
    # Stochastic rounding is for training only.
    modes = Rounding(inner.round_mode.removeprefix("S_")), Overflow(inner.overflow_mode)
    x = x if scale is None else net.affine(x, 1 / scale)
    y = net.quantize_each(x, format_groups(sign, integer, fraction, *modes))
    y = y if scale is None else net.affine(y, scale)
    return y if quantizer.affine is None else net.affine(y, *quantizer.affine)


def quantized_inputs(net: Builder, layer: Any, operands: list[Tensor]) -> list[Tensor]:
    if not (getattr(layer, "enable_iq", False) and hasattr(layer, "_iq")):
        return operands
    quantizers = [layer.iq] if hasattr(layer.iq, "quantizer") else layer.iq
    return [quantize(net, x, each) for x, each in zip(operands, quantizers, strict=True)]


def quantized_output(net: Builder, layer: Any, y: Tensor) -> Tensor:
    return quantize(net, y, layer.oq) if getattr(layer, "enable_oq", False) else y


def table(net: Builder, layer: Any, x: Tensor) -> Tensor:
    """A QUnaryFunctionLUT, after its input quantizer. An output quantizer of one width is in it."""
    is_uniform = layer.enable_oq and all(np.size(to_numpy(bits)) == 1 for bits in layer.oq.quantizer.kif)

    def function(values: np.ndarray) -> np.ndarray:
        y = layer.activation(keras.ops.convert_to_tensor(values.reshape(-1, *[1] * len(x.shape))))
        return to_numpy(layer.oq.call(y) if is_uniform else y).ravel()

    return tables.table(
        net, _on_its_grid(net, x, function), "a function", function, exact_bits=MAX_TABLE_BITS
    )


def _on_its_grid(net: Builder, x: Tensor, function: Callable[[np.ndarray], np.ndarray]) -> Tensor:
    """With no input quantizer, as in a softmax that is not stable, a table reads a sum on its own grid."""
    if x.format or not np.isfinite(x.values.magnitude) or (fraction := fraction_of(x.entry)) is None:
        return x
    to = Format(True, max(integer_bits(x.values.magnitude), 1 - fraction), fraction, overflow=Overflow.SAT)
    if to.width > MAX_SEARCHED_BITS:
        return x
    values = function((np.arange(to.min_code, to.max_code + 1) * to.step).astype(np.float32))
    # Where the function is flat, its input may saturate.
    while (edge := len(values) // 4) > 1 and not (np.ptp(values[: edge + 1]) or np.ptp(values[-edge - 1 :])):
        to, values = replace(to, integer=to.integer - 1), values[edge:-edge]
    return net.quantize(x, to) if to.width <= MAX_TABLE_BITS else x


def softmax(net: Builder, layer: Any, x: Tensor, axes: list[int]) -> Tensor:
    def look_up(part: Any, y: Tensor) -> Tensor:
        return quantized_output(net, part, table(net, part, *quantized_inputs(net, part, [y])))

    if layer.stable:
        x = net.merge("subtract", spatial.reduced(net, x, axes, "max"), x)
    powers = look_up(layer.exp_table, x)
    return net.merge("multiply", powers, look_up(layer.inv_table, spatial.reduced(net, powers, axes, "sum")))
