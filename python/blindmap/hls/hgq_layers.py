"""What HGQ2 adds to Keras: quantizers with a width for each element, tables, and a softmax made of them."""

from typing import Any

import numpy as np

from blindmap.graph import Overflow, Rounding
from blindmap.graph.read.moves import format_groups
from blindmap.hls import nonlinear, spatial
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.keras_activations import to_numpy
from blindmap.networks.frameworks import keras

MAX_TABLE_BITS = 16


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

    return nonlinear.table(net, x, "a function", function, exact_bits=MAX_TABLE_BITS)


def softmax(net: Builder, layer: Any, x: Tensor, axes: list[int]) -> Tensor:
    def look_up(part: Any, y: Tensor) -> Tensor:
        return quantized_output(net, part, table(net, part, *quantized_inputs(net, part, [y])))

    if layer.stable:
        x = net.merge("subtract", spatial.reduced(net, x, axes, "max"), x)
    powers = look_up(layer.exp_table, x)
    return net.merge("multiply", powers, look_up(layer.inv_table, spatial.reduced(net, powers, axes, "sum")))
