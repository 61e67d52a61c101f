"""Keras's activations and QKeras's activation quantizers, as hls4ml layers."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from blindmap.graph import Format, Overflow, Rounding
from blindmap.hls import nonlinear, tables
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.keras_attributes import QUANTIZERS, require_understood
from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.keras2_models import keras2_hard_sigmoid

# These give each element's result from that element alone, and so can be tables.
_ELEMENTWISE = (
    *("celu", "elu", "exponential", "gelu", "hard_silu", "log_sigmoid", "mish", "selu", "sigmoid", "silu"),
    *("softplus", "softsign", "swish", "tanh", "quantized_hswish", "quantized_po2", "quantized_relu"),
    *("quantized_relu_po2", "quantized_sigmoid", "quantized_tanh", "quantized_ulaw"),
)


def to_numpy(values: Any) -> np.ndarray:
    return keras.ops.convert_to_numpy(values)


def quantized(variable: Any, quantizer: Any) -> np.ndarray:
    """A weight as the forward pass sees it. `quantizer` may be None."""
    values = keras.ops.convert_to_tensor(variable)
    if not quantizer:
        return to_numpy(values)
    first, again = to_numpy(quantizer(values)), to_numpy(quantizer(values))
    if not np.array_equal(first, again, equal_nan=True):
        raise ValueError(
            "its weights are rounded stochastically at inference; turn use_stochastic_rounding off"
        )
    return first


def on_arrays(function: Callable[[Any], Any]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda values: to_numpy(function(keras.ops.convert_to_tensor(values)))


def _library_name(net: Builder, activation: Any) -> str:
    """What a library calls it. A user's function or subclass of that name may be something else."""
    if activation is None or activation is keras2_hard_sigmoid:
        return "hard_sigmoid" if activation else "linear"
    named = activation if hasattr(activation, "__name__") else type(activation)
    homes = (
        keras.activations,
        keras.ops,
        qkeras.quantizers,
        getattr(sys.modules.get("tensorflow"), "nn", None),
    )
    if not any(getattr(home, named.__name__, None) is named for home in homes):
        raise net.refuse(
            f"applies {named.__name__}, which is your own, and not Keras's or QKeras's. Apply it to the "
            "layer's output with keras.ops, so that it becomes part of the model"
        )
    return named.__name__


def activate(net: Builder, x: Tensor, activation: Any) -> Tensor:
    name = _library_name(net, activation)
    if name in QUANTIZERS:
        require_understood(net.layer, activation, QUANTIZERS[name])
    noise = float(to_numpy(getattr(activation, "qnoise_factor", 1)))
    if getattr(activation, "use_stochastic_rounding", False) or noise != 1:
        raise net.refuse(
            "rounds stochastically, or only in part, which no firmware can equal. Set "
            "use_stochastic_rounding=False and qnoise_factor=1"
        )
    hard = qkeras.quantizers._sigmoid is qkeras.quantizers.hard_sigmoid
    match name:
        case "linear":
            return x
        case "relu":
            return net.relu(x)
        case "relu6":
            return nonlinear.clip(net, x, 0, 6)
        case "leaky_relu":
            return nonlinear.leaky(net, x, 0.2)
        case "hard_tanh":
            return nonlinear.clip(net, x, -1, 1)
        case "hard_sigmoid":
            slopes = {qkeras.quantizers.hard_sigmoid: 0.5, keras2_hard_sigmoid: 0.2}
            return nonlinear.clip(net, net.affine(x, slopes.get(activation, 1 / 6), 0.5), 0, 1)
        case "softmax":
            return nonlinear.softmax(net, x, -1)
        case "quantized_bits" | "quantized_linear":
            return _bits(net, x, activation)
        case "binary" | "ternary":
            return _signs(net, x, activation)
        case "quantized_relu" if _is_plain_relu(activation) and not activation.negative_slope:
            return net.quantize(x, _format(activation.bits, activation.integer, signed=False), relu=True)
        case "quantized_relu" if (
            _is_plain_relu(activation) and activation.negative_slope * 2**activation.bits >= 2
        ):
            return _leaky_relu(net, x, activation)
        case "quantized_tanh" if hard and not activation.use_real_tanh:
            return net.quantize(x, _format(activation.bits, 0, True, activation.symmetric))
        case "quantized_sigmoid" if hard and not (activation.use_real_sigmoid or activation.symmetric):
            return net.quantize(net.affine(x, 0.5, 0.5), _format(activation.bits, 0, signed=False))
        case _ if name in _ELEMENTWISE:
            return tables.table(net, x, name, on_arrays(activation))
    raise net.refuse(f"applies {name}, which is not supported. Use an activation that the manual lists")


def _format(bits: int, integer: int, signed: bool, symmetric: bool = False) -> Format:
    overflow = Overflow.SAT_SYM if signed and symmetric else Overflow.SAT
    return Format(signed, int(integer), int(bits) - signed - int(integer), Rounding.RND_CONV, overflow)


def _is_plain_relu(quantizer: Any) -> bool:
    bounded = quantizer.relu_upper_bound and not quantizer.is_quantized_clip
    return not (quantizer.use_sigmoid or bounded)


def _leaky_relu(net: Builder, x: Tensor, quantizer: Any) -> Tensor:
    """Its slope is a power of two, and the negative side's range shrinks by it."""
    x, above = net.narrow(x), _format(quantizer.bits - 1, quantizer.integer, signed=False)
    below = replace(above, signed=True, integer=above.integer + int(np.log2(quantizer.negative_slope)))
    scaled = net.affine(net.relu(net.affine(x, -1)), -quantizer.negative_slope)
    y = net.merge("add", net.quantize(x, above, relu=True), net.quantize(scaled, below))
    return net.quantize(y, replace(above, signed=True, integer=max(above.integer, below.integer)))


def _require_unit_scale(net: Builder, quantizer: Any) -> None:
    if quantizer.alpha is not None and not np.all(np.equal(quantizer.alpha, 1, dtype=object)):
        raise net.refuse(
            f"has an activation with alpha={quantizer.alpha!r}. Use alpha=1, and set its range with `integer`"
        )


def _bits(net: Builder, x: Tensor, quantizer: Any) -> Tensor:
    _require_unit_scale(net, quantizer)
    signed = bool(quantizer.keep_negative)
    if int(quantizer.bits) == 1 and signed:
        raise net.refuse("has an activation of one signed bit. Use binary(alpha=1)")
    return net.quantize(x, _format(quantizer.bits, quantizer.integer, signed, quantizer.symmetric))


def _signs(net: Builder, x: Tensor, quantizer: Any) -> Tensor:
    _require_unit_scale(net, quantizer)
    if quantizer.alpha is None:
        net.depart("signs that QKeras's float32 can leave a last bit off 1, as it does not with alpha=1")
    if isinstance(quantizer, qkeras.binary):
        return nonlinear.binary(net, x, 0 if quantizer.use_01 else -1, 1)
    threshold = quantizer.default_threshold if quantizer.threshold is None else quantizer.threshold
    return nonlinear.ternary(net, x, float(np.float32(threshold)))
