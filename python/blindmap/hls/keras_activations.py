"""Keras's activations and QKeras's activation quantizers, as hls4ml layers."""

from typing import Any

import numpy as np

from blindmap.graph import Format, Overflow, Rounding
from blindmap.hls import nonlinear
from blindmap.hls.builder import Builder, Tensor
from blindmap.networks.frameworks import keras, qkeras

# These give each element's result from that element alone, and so can be tables.
_ELEMENTWISE = (
    *("celu", "elu", "exponential", "gelu", "hard_silu", "log_sigmoid", "mish", "selu", "sigmoid", "silu"),
    *("softplus", "softsign", "tanh", "quantized_hswish", "quantized_po2", "quantized_relu"),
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


def activate(net: Builder, x: Tensor, activation: Any) -> Tensor:
    name = getattr(activation, "__name__", type(activation).__name__) if activation else "linear"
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
            slope = 0.5 if activation is qkeras.quantizers.hard_sigmoid else 1 / 6
            return nonlinear.clip(net, net.affine(x, slope, 0.5), 0, 1)
        case "softmax":
            return nonlinear.softmax(net, x, -1)
        case "quantized_bits" | "quantized_linear":
            return _bits(net, x, activation)
        case "binary" | "ternary":
            return _signs(net, x, activation)
        case "quantized_relu" if _is_plain_relu(activation):
            return net.quantize(x, _format(activation.bits, activation.integer, signed=False), relu=True)
        case "quantized_tanh" if hard and not activation.use_real_tanh:
            return net.quantize(x, _format(activation.bits, 0, True, activation.symmetric))
        case "quantized_sigmoid" if hard and not (activation.use_real_sigmoid or activation.symmetric):
            return net.quantize(net.affine(x, 0.5, 0.5), _format(activation.bits, 0, signed=False))
        case _ if name in _ELEMENTWISE:
            return nonlinear.table(
                net, x, name, lambda v: to_numpy(activation(keras.ops.convert_to_tensor(v)))
            )
    raise net.refuse(f"applies {name}, which is not supported")


def _format(bits: int, integer: int, signed: bool, symmetric: bool = False) -> Format:
    overflow = Overflow.SAT_SYM if signed and symmetric else Overflow.SAT
    return Format(signed, int(integer), int(bits) - signed - int(integer), Rounding.RND_CONV, overflow)


def _is_plain_relu(quantizer: Any) -> bool:
    bounded = quantizer.relu_upper_bound and not quantizer.is_quantized_clip
    return not (quantizer.negative_slope or quantizer.use_sigmoid or bounded)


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
