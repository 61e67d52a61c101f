"""QONNX models as hls4ml layer lists.

hls4ml's own ONNX front end renames layers, has no ReduceSum, and silently approximates a scale that is no
power of two. This one keeps users' names, and says where it is not exact.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from onnx.helper import get_attribute_value
from onnx.reference import ReferenceEvaluator
from qonnx.transformation.fold_constants import FoldConstants

from blindmap.graph import Format, Overflow, Rounding
from blindmap.hls import nonlinear, spatial
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.exactness import Approximation, are_powers_of_two
from blindmap.hls.layer_list import LayerList
from blindmap.hls.spatial import Window
from blindmap.networks.qonnx_network import QUANTIZERS

_ROUNDING = {
    "ROUND": Rounding.RND_CONV,
    "HALF_EVEN": Rounding.RND_CONV,
    "FLOOR": Rounding.TRN,
    "DOWN": Rounding.TRN_ZERO,
    "ROUND_TO_ZERO": Rounding.TRN_ZERO,
    "HALF_UP": Rounding.RND_INF,
    "HALF_DOWN": Rounding.RND_ZERO,
}
_MERGES = {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Max": "maximum",
    "Min": "minimum",
}
_TABLES = (
    "Celu",
    "Elu",
    "Erf",
    "Exp",
    "Gelu",
    "HardSwish",
    "Mish",
    "Selu",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Tanh",
)
_RESHAPES = ("Reshape", "Flatten", "Identity", "Squeeze", "Unsqueeze", "Dropout")


def qonnx_layer_list(model: Any, approximation: Approximation) -> LayerList:
    quantized: set[str] = set()
    for node in model.graph.node:
        if node.op_type in QUANTIZERS or (node.input[:1] and node.input[0] in quantized):
            quantized.update(node.output)
    # This runs the weights' quantizers too, which leaves weights as the plain numbers that multiply.
    model = model.transform(FoldConstants(exclude_op_types=[]))
    net = Builder(approximation)
    (port,) = (x.name for x in model.graph.input if model.get_initializer(x.name) is None)
    with net.making("input"):
        made = {port: net.input(model.get_tensor_shape(port)[1:])}
    for node in model.graph.node:
        with net.making(node.name):
            operands = [made[tensor] for tensor in node.input if tensor in made]
            made[node.output[0]] = _NodeReader(net, model, node, quantized).read(*operands)
    return net.finish([made[model.graph.output[0].name]])


class _NodeReader:
    def __init__(self, net: Builder, model: Any, node: Any, quantized: set[str]) -> None:
        self.net, self.model, self.node, self.kind = net, model, node, node.op_type
        self.settings = {setting.name: get_attribute_value(setting) for setting in node.attribute}
        self.constants = [model.get_initializer(tensor) for tensor in node.input]
        self.quantized = [tensor in quantized for tensor in node.input]
        self.shape = tuple((model.get_tensor_shape(node.output[0]) or [])[1:]) or (1,)
        self.opset = next(o.version for o in model.model.opset_import if o.domain in ("", "ai.onnx"))

    def read(self, *operands: Tensor) -> Tensor:
        net, settings = self.net, self.settings
        match self.kind, operands, self.constants:
            case "Quant" | "IntQuant", [x], [None, scale, zero, bits]:
                return self._quantize(x, scale, zero, bits)
            case "BipolarQuant", [x], [None, scale]:
                return self._bipolar(x, scale)
            case "Gemm" | "MatMul", [x], [None, weights, *_] if weights.ndim == 2 and not settings.get(
                "transA"
            ):
                weights = (weights.T if settings.get("transB") else weights) * settings.get("alpha", 1)
                return net.dense(x, *self._weights(weights, settings.get("beta", 1)))
            case "Conv", [x], [None, kernel, *_]:
                return self._by_pixels(x, lambda x: self._convolve(x, kernel))
            case "MaxPool" | "AveragePool" | "GlobalMaxPool" | "GlobalAveragePool", [x], _:
                return self._by_pixels(x, self._pool)
            case "BatchNormalization", [x], [None, gamma, beta, mean, variance]:
                scale = gamma / np.sqrt(variance + np.float32(settings.get("epsilon", 1e-5)))
                along = [-1] + [1] * (len(x.shape) - 1)
                return net.affine(x, scale.reshape(along), (beta - mean * scale).reshape(along))
            case "Softmax", [x], _ if self.opset >= 13 or len(x.shape) == 1:
                return nonlinear.softmax(net, x, self._axis(x, settings.get("axis", -1)))
            case "Transpose", [x], _ if settings.get("perm", [-1])[0] == 0:
                return net.transpose(x, [axis - 1 for axis in settings["perm"][1:]])
            case "Concat", [x, *others], _ if len(operands) == len(self.constants):
                return net.concatenate(self._axis(x, settings["axis"]), x, *others)
            case "ReduceSum" | "ReduceMean" | "ReduceMax", [x], _:
                return self._reduce(x)
            case kind, [x], _ if kind in _RESHAPES and prod(x.shape) == prod(self.shape):
                return net.reshape(x, self.shape)
            case kind, [_, _, *_], _ if kind in _MERGES and len(operands) == len(self.constants):
                return net.merge(_MERGES[kind], *operands)
            case _, [x], _ if prod(x.shape) == prod(self.shape):
                return self._elementwise(x)
        raise self._unsupported()

    def _elementwise(self, x: Tensor) -> Tensor:
        net, settings = self.net, self.settings
        constants = [None if value is None else self._for_one_event(value, x) for value in self.constants]
        match self.kind, constants:
            case "Relu", _:
                return net.relu(x)
            case "LeakyRelu", _:
                return nonlinear.leaky(net, x, settings.get("alpha", 0.01))
            case "PRelu", [None, slope]:
                return nonlinear.leaky(net, x, slope)
            case "HardSigmoid", _:
                return nonlinear.clip(
                    net, net.affine(x, settings.get("alpha", 0.2), settings.get("beta", 0.5)), 0, 1
                )
            case "Clip", _:
                given = zip([*constants[1:], None, None], (("min", -np.inf), ("max", np.inf)), strict=False)
                low, high = (settings.get(*side) if value is None else value.item(0) for value, side in given)
                return nonlinear.clip(net, x, low, high)
            case "Neg", _:
                return net.affine(x, -1)
            case "Abs", _:
                return net.merge("maximum", x, net.affine(x, -1))
            case "Pow", [None, power] if np.all(power == 2):
                return net.merge("multiply", x, x)
            case "Pow", [None, np.ndarray() as power] if np.ptp(power) == 0:
                return nonlinear.table(net, x, "a power", lambda v: self._power(v, power.item(0)))
            case "Add", [None, shift] | [shift, None]:
                return net.affine(x, shift=shift)
            case "Mul", [None, scale] | [scale, None]:
                return net.affine(x, scale)
            case "Sub", [None, np.ndarray() as shift]:
                return net.affine(x, shift=-shift)
            case "Sub", [shift, None]:
                return net.affine(x, -1, shift)
            case "Div", [None, np.ndarray() as divisor]:
                return net.affine(x, 1 / divisor)
            case kind, _ if kind in _TABLES:
                run = ReferenceEvaluator(self.node).run
                return nonlinear.table(net, x, kind.lower(), lambda v: run(None, {self.node.input[0]: v})[0])
        raise self._unsupported()

    def _power(self, x: np.ndarray, power: float) -> np.ndarray:
        """Clipped where the next quantizer saturates anyway, so that a pole fits in a table."""
        readers, limit = self.model.find_consumers(self.node.output[0]), np.inf
        if [reader.op_type for reader in readers] in (["Quant"], ["IntQuant"]):
            scale, zero, bits = map(self.model.get_initializer, readers[0].input[1:])
            limit = np.max(scale * (2.0**bits + np.abs(zero)))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.clip(x.astype(np.float64) ** power, -limit, limit)

    def _unsupported(self) -> Exception:
        return self.net.refuse(f"is a {self.kind}, which is not supported in this form")

    def _for_one_event(self, constant: np.ndarray, x: Tensor) -> np.ndarray:
        return np.broadcast_to(constant.astype(np.float64), (1, *x.shape))[0]

    def _axis(self, x: Tensor, axis: int) -> int:
        if axis % (len(x.shape) + 1) == 0:
            raise self.net.refuse("works across events")
        return int(axis % (len(x.shape) + 1) - 1)

    def _require_scale(self, scale: np.ndarray) -> None:
        if not are_powers_of_two(scale):
            self.net.require_rounded_scales(f"quantizes with the scale {np.unique(scale)[:4].tolist()}")

    def _bipolar(self, x: Tensor, scale: np.ndarray) -> Tensor:
        self._require_scale(scale)
        return nonlinear.binary(self.net, x, -self._for_one_event(scale, x), self._for_one_event(scale, x))

    def _quantize(self, x: Tensor, scale: np.ndarray, zero: np.ndarray, bits: np.ndarray) -> Tensor:
        net, width = self.net, int(bits.max())
        signed, narrow = bool(self.settings["signed"]), bool(self.settings["narrow"])
        rounding = self.settings.get("rounding_mode", b"ROUND").decode().upper()
        if np.any(bits != width) or rounding not in _ROUNDING or (narrow and not signed):
            raise net.refuse(
                f"has a narrow unsigned range, mixed widths or a rounding ({rounding}) that no fixed-point "
                "format has"
            )
        self._require_scale(scale)
        modes = _ROUNDING[rounding], Overflow.SAT_SYM if narrow else Overflow.SAT
        bipolar = signed and width == 1
        if are_powers_of_two(scale) and np.ptp(scale) == 0 and not zero.any() and not bipolar:
            fraction = -int(np.log2(scale.item(0)))
            return net.quantize(x, Format(signed, width - signed - fraction, fraction, *modes))
        scale, zero = self._for_one_event(scale, x), self._for_one_event(zero, x)
        steps = net.affine(x, 1 / scale, zero)
        codes = (
            nonlinear.binary(net, steps, -1, 1)
            if bipolar
            else net.quantize(steps, Format(signed, width - signed, 0, *modes))
        )
        return net.affine(codes, scale, -zero * scale)

    def _weights(
        self, weights: np.ndarray, bias_factor: float = 1
    ) -> tuple[np.ndarray, np.ndarray | None, bool]:
        weights, loose = self.net.constants(weights, "weights", self.quantized[1])
        if len(self.constants) < 3 or self.constants[2] is None:
            return weights, None, loose
        bias = np.resize(self.constants[2] * bias_factor, weights.shape[-1])
        return weights, self.net.constants(bias, "biases", self.quantized[2])[0], loose

    def _by_pixels(self, x: Tensor, layer: Callable[[Tensor], Tensor]) -> Tensor:
        """ONNX has channels first and hls4ml last. The transposes are only wiring."""
        last = len(x.shape) - 1
        y = layer(self.net.transpose(x, [*range(1, last + 1), 0]))
        return self.net.transpose(y, [last, *range(last)])

    def _window(self, x: Tensor, sizes: Any) -> Window:
        axes, settings = len(sizes), self.settings
        strides, pads = settings.get("strides", [1] * axes), settings.get("pads", [0] * 2 * axes)
        if (padding := settings.get("auto_pad", b"NOTSET")).startswith(b"SAME"):
            margins = Window.padded(x.shape[:-1], sizes, strides, "same").margins
            pads = np.transpose(margins)[:: -1 if padding == b"SAME_LOWER" else 1].ravel().tolist()
        window = Window(tuple(sizes), tuple(strides), tuple(zip(pads[:axes], pads[axes:], strict=True)))
        if window.overlaps(x.shape[:-1]).shape != self.shape[1:]:
            raise self.net.refuse("rounds its output's size up, or dilates a pool, which is not supported")
        return window

    def _convolve(self, x: Tensor, kernel: np.ndarray) -> Tensor:
        kernel, bias, loose = self._weights(np.moveaxis(kernel, (0, 1), (-1, -2)))
        kernel = spatial.dilated(kernel, self.settings.get("dilations", [1] * (kernel.ndim - 2)))
        return spatial.convolve(self.net, x, kernel, bias, self._window(x, kernel.shape[:-2]), loose)

    def _pool(self, x: Tensor) -> Tensor:
        whole = self.kind.startswith("Global")
        window = Window.whole(x) if whole else self._window(x, self.settings["kernel_shape"])
        if "Max" in self.kind:
            return spatial.maximum(self.net, x, window)
        return spatial.average(self.net, x, window, bool(self.settings.get("count_include_pad")))

    def _reduce(self, x: Tensor) -> Tensor:
        net, given = (
            self.net,
            self.constants[1] if len(self.constants) > 1 else self.settings.get("axes", [0]),
        )
        axes = sorted(self._axis(x, axis) for axis in np.ravel(given))
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        terms = prod(x.shape[axis] for axis in axes)
        if self.kind != "ReduceMax" and len(x.shape) == 1:
            total = net.dense(x, np.ones((terms, 1)), None)
            return total if self.kind == "ReduceSum" else net.affine(total, 1 / terms)
        x = net.reshape(net.transpose(x, [*axes, *kept]), (terms, prod(self.shape)))
        if self.kind == "ReduceMax":
            return net.reshape(spatial.maximum(net, x, Window.whole(x)), self.shape)
        return net.reshape(
            spatial.average(net, x, Window.whole(x), factor=self.kind == "ReduceSum"), self.shape
        )
