"""QONNX models as hls4ml layer lists.

hls4ml's own ONNX front end renames layers, has no ReduceSum, and silently approximates a scale that is no
power of two. This one keeps users' names, and says where it is not exact.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
from onnx import TensorProto
from onnx.helper import get_attribute_value
from qonnx.transformation.fold_constants import FoldConstants

from blindmap.errors import InputError
from blindmap.graph import Format, Overflow, Rounding
from blindmap.graph.read.layer import places
from blindmap.hls import composite, nonlinear, onnx_attributes, spatial, tables
from blindmap.hls.builder import Builder, Reader, Tensor
from blindmap.hls.exactness import are_powers_of_two
from blindmap.hls.qonnx_recurrent import read_recurrent
from blindmap.hls.spatial import Window
from blindmap.networks.own_call import own_call
from blindmap.networks.qonnx_network import QUANTIZERS, input_names, port_type, run_node, varying_tensors

_ROUNDING = {
    "ROUND": Rounding.RND_CONV,
    "HALF_EVEN": Rounding.RND_CONV,
    "FLOOR": Rounding.TRN,
    "DOWN": Rounding.TRN_ZERO,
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
_RECURRENT = ("GRU", "LSTM", "RNN")
_RESHAPES = ("Reshape", "Flatten", "Identity", "Squeeze", "Unsqueeze", "Dropout")


def qonnx_reader(model: Any) -> Reader:
    """Refuses now what no reading could convert."""
    quantized, varying = set[str](), varying_tensors(model)
    for node in model.graph.node:
        if varying & set(node.output) and (
            fault := onnx_attributes.fault(node.op_type, _opset(model), _settings(node))
        ):
            raise InputError(f"Layer {node.name!r} {fault}.")
        if node.op_type in QUANTIZERS or (node.input[:1] and node.input[0] in quantized):
            quantized.update(node.output)
    # This runs the weights' quantizers too, which leaves weights as the plain numbers that multiply.
    with own_call(model.graph.name):
        model = model.transform(FoldConstants(exclude_op_types=[]))
    return partial(_read_graph, model, quantized)


def _read_graph(model: Any, quantized: set[str], net: Builder) -> list[Tensor]:
    made, ports, outputs = {}, input_names(model), [port.name for port in model.graph.output]
    used = {*outputs, *(tensor for node in model.graph.node for tensor in node.input)} - {""}
    for number, port in enumerate(ports):
        with net.making("input" if len(ports) == 1 else f"input_{number}"):
            made[port] = net.input(model.get_tensor_shape(port)[1:] or [1], port_type(model, port))
    for node in model.graph.node:
        with net.making(node.name):
            operands = [made[tensor] for tensor in node.input if tensor in made]
            first, *others = _NodeReader(net, model, node, quantized).read_all(*operands)
            if used & set(node.output[1 + len(others) :]):
                raise net.refuse("gives indices, statistics or a mask that are used, which is not supported")
            keys = node.output[: 1 + len(others)]
            results = net.settle(keys, [net.as_named(first), *others][: len(keys)], operands)
            made |= dict(zip(keys, results, strict=True))
    if constant := set(outputs) - made.keys():
        raise InputError(f"The output {constant.pop()!r} does not depend on the events. Leave it out.")
    return [made[name] for name in outputs]


def _settings(node: Any) -> dict[str, Any]:
    return {setting.name: get_attribute_value(setting) for setting in node.attribute}


def _opset(model: Any) -> int:
    return next(each.version for each in model.model.opset_import if each.domain in ("", "ai.onnx"))


def _event_shape(shape: Any) -> tuple[int, ...]:
    """The model runs one event. A tensor that has lost that axis, or moved it, is all of one event."""
    return tuple(shape[1:] if list(shape[:1]) == [1] else shape) or (1,)


class _NodeReader:
    def __init__(self, net: Builder, model: Any, node: Any, quantized: set[str]) -> None:
        self.net, self.model, self.node, self.kind = net, model, node, node.op_type
        self.settings, self.opset = _settings(node), _opset(model)
        self.constants = [model.get_initializer(tensor) for tensor in node.input]
        self.quantized = [tensor in quantized for tensor in node.input]
        self.given = [tuple(model.get_tensor_shape(tensor) or ()) for tensor in node.input]
        self.shape = _event_shape(model.get_tensor_shape(next(filter(None, node.output))) or [])

    def read_all(self, *operands: Tensor) -> list[Tensor]:
        if self.kind in _RECURRENT:
            return read_recurrent(self.net, self.kind, self.settings, self.constants, self.given, *operands)
        if self.kind in onnx_attributes.MOVES and len(operands) == 1 and self.constants[0] is None:
            return composite.moved(self.net, operands[0], self._move)
        y = self.read(*operands)
        return [y if y.shape == self.shape else self.net.reshape(y, self.shape)]

    def _run(self, x: np.ndarray) -> list[np.ndarray]:
        """The node itself, with `x` as its first input."""
        feeds = dict(zip(self.node.input, [x, *self.constants[1:]], strict=True))
        with own_call(f"Layer {self.node.name!r}"):
            return run_node(self.node, self.opset, {name: values for name, values in feeds.items() if name})

    def _move(self, values: np.ndarray) -> list[np.ndarray]:
        return [each.reshape(_event_shape(each.shape)) for each in self._run(values.reshape(self.given[0]))]

    def _tensors(self, operands: tuple[Tensor, ...]) -> list[Tensor]:
        """Every input, constants too, in the shape that ONNX gives it."""
        net, rest = self.net, iter(operands)
        every = [next(rest) if c is None else net.constant(c, operands[0]) for c in self.constants]
        return [net.gather(x, places(shape or (1,))) for x, shape in zip(every, self.given, strict=True)]

    def read(self, *operands: Tensor) -> Tensor:
        net, settings = self.net, self.settings
        match self.kind, operands, self.constants:
            case "Trunc", [x], [None, scale, zero, *rest] if not zero.any():
                return self._truncate(x, scale, *rest)
            case "Gather", [x], [np.ndarray() as weights, None] if weights.ndim == 2 and not settings.get(
                "axis"
            ):
                return composite.embedding(net, x, net.constants(weights, "weights", self.quantized[0])[0])
            case "MatMul", [_, *_], [_, None] if min(map(len, self.given)) > 1:
                return composite.matmul(net, *self._tensors(operands))
            case "ConvTranspose", [x], [None, kernel, *_]:
                return self._by_pixels(x, lambda x: self._convolve_transposed(x, kernel))
            case "LayerNormalization", [x], [None, gamma, *beta]:
                last = range(self._axis(x, settings.get("axis", -1)), len(x.shape))
                y = composite.layer_norm(net, x, last, settings.get("epsilon", 1e-5))
                shift = beta[0] if beta and beta[0] is not None else np.zeros(1)
                return net.affine(y, self._for_one_event(gamma, x), self._for_one_event(shift, x))
            case "Quant" | "IntQuant", [x], [None, scale, zero, bits]:
                return self._quantize(x, scale, zero, bits)
            case "BipolarQuant", [x], [None, scale]:
                return self._bipolar(x, scale)
            case "Gemm" | "MatMul", [x], [None, weights, *_] if weights.ndim == 2:
                weights = (weights.T if settings.get("transB") else weights) * settings.get("alpha", 1)
                return net.dense(x, *self._weights(weights, settings.get("beta", 1)))
            case "Conv", [x], [None, kernel, *_]:
                return self._by_pixels(x, lambda x: self._convolve(x, kernel))
            case "MaxPool" | "AveragePool" | "GlobalMaxPool" | "GlobalAveragePool", [x], _:
                return self._by_pixels(x, self._pool)
            case "BatchNormalization", [x], [None, gamma, beta, mean, variance]:
                scale = gamma / np.sqrt(variance + np.float32(settings.get("epsilon", 1e-5)))
                along = [-1] + [1] * (len(x.shape) - 1 - self._axis(x, 1))
                return net.affine(x, scale.reshape(along), (beta - mean * scale).reshape(along))
            case "Softmax", [x], _ if self.opset >= 13 or len(x.shape) == 1:
                return nonlinear.softmax(net, x, self._axis(x, settings.get("axis", -1)))
            case "Softmax", [x], _:
                # Before opset 13, it takes all axes from its own on as one.
                rows = prod(x.shape[: self._axis(x, settings.get("axis", 1))])
                return net.reshape(
                    nonlinear.softmax(net, net.reshape(x, (rows, prod(x.shape) // rows)), 1), x.shape
                )
            case "Transpose", [x], _ if settings.get("perm", [-1])[0] == 0 and self.given[0][0] == 1:
                return net.transpose(x, [axis - 1 for axis in settings["perm"][1:]])
            case "Transpose", [x], _:
                return net.gather(
                    x, places(self.given[0], settings.get("perm") or range(len(self.given[0]))[::-1])
                )
            case "Concat", [x, *others], _ if len(operands) == len(self.constants) and settings["axis"]:
                return net.concatenate(self._axis(x, settings["axis"]), x, *others)
            case "Concat", _, _:
                return net.concatenate(settings["axis"] % len(self.given[0]), *self._tensors(operands))
            case "ReduceSum" | "ReduceMean" | "ReduceMax" | "ReduceMin", [x], [_, *given]:
                axes = np.ravel(given[0] if given and given[0] is not None else settings.get("axes", []))
                if not axes.size and settings.get("noop_with_empty_axes"):
                    return x
                if not axes.size:
                    raise net.refuse("works across events")
                return spatial.reduced(net, x, [self._axis(x, axis) for axis in axes], self.kind[6:].lower())
            case "Dropout", _, [_, _, training] if training:
                raise net.refuse("is in training mode. Export the model in evaluation mode")
            case kind, [x], _ if kind in _RESHAPES and prod(x.shape) == prod(self.shape):
                return net.reshape(x, self.shape)
            case kind, [_, _, *_], _ if kind in _MERGES and len(operands) == len(self.constants):
                return net.merge(_MERGES[kind], *operands)
            case "Max" | "Min" | "Sum", _, _:
                return net.merge(_MERGES[self.kind], *self._tensors(operands))
            case "Div", [a, b], _:
                if not b.values.bounds.min() >= 0:
                    raise net.refuse("divides by values that may be negative. Put a ReLU on the divisor")
                return net.merge("multiply", a, self._positive(b, "Reciprocal"))
            case _, [x], _ if prod(x.shape) == prod(self.shape):
                return self._elementwise(x if x.shape == self.shape else net.reshape(x, self.shape))
            case "Add" | "Sub" | "Mul", [x], _:
                return self._elementwise(net.broadcast(x, self.shape))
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
            case "Sqrt", _:
                return self._positive(x, "Sqrt")
            case "Cast", _ if settings["to"] in (TensorProto.FLOAT, TensorProto.DOUBLE):
                return x
            case "Neg", _:
                return net.affine(x, -1)
            case "Abs", _:
                return net.merge("maximum", x, net.affine(x, -1))
            case "Pow", [None, power] if np.all(power == 2):
                return net.merge("multiply", x, x)
            case "Pow", [None, np.ndarray() as power] if np.ptp(power) == 0:
                return tables.table(
                    net, x, "a power", lambda v: v.astype(float) ** power.item(0), limit=self._reach()
                )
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
            case kind, _ if kind in onnx_attributes.TABLES:
                return tables.table(net, x, kind.lower(), lambda v: self._run(v)[0])
        raise self._unsupported()

    def _positive(self, x: Tensor, name: str) -> Tensor:
        function = np.sqrt if name == "Sqrt" else np.reciprocal
        return tables.table(self.net, x, name.lower(), function, positive=True)

    def _truncate(self, x: Tensor, scale: np.ndarray, given_bits: np.ndarray, *rest: np.ndarray) -> Tensor:
        """QONNX's Trunc: to the nearest of the input's steps, then down to fewer bits."""
        if not are_powers_of_two(scale) or np.ptp(scale):
            raise self.net.refuse(
                f"truncates with the scale {scale.item(0):g}. Pool over 2, 4 or 8 pixels a side"
            )
        net, fraction, bits = self.net, -int(np.log2(scale.item(0))), int(rest[-1].max())
        x = net.quantize(
            x, Format(True, int(given_bits.max()) + 8 - fraction, fraction, Rounding.RND_CONV, Overflow.SAT)
        )
        if len(rest) == 2:
            return self._quantize(x, rest[0], np.zeros(1), rest[1], b"FLOOR")
        # The first version keeps the input's scale.
        self.settings |= {"signed": 1, "narrow": 0}
        shifted = net.affine(x, 2.0 ** (bits - given_bits.max()))
        return self._quantize(shifted, scale, np.zeros(1), np.array(bits + 8), b"FLOOR")

    def _convolve_transposed(self, x: Tensor, kernel: np.ndarray) -> Tensor:
        settings, axes = self.settings, kernel.ndim - 2
        kernel, bias, loose = self._weights(np.moveaxis(kernel, (0, 1), (-2, -1)))
        kernel = spatial.dilated(kernel, settings.get("dilations", [1] * axes))
        strides, cropped = settings.get("strides", [1] * axes), settings.get("pads", [0] * axes)[:axes]
        return spatial.convolve_transposed(
            self.net, x, kernel, strides, cropped, self.shape[1:], bias=bias, inexact=loose
        )

    def _reach(self) -> float:
        """Where the next quantizer saturates anyway, so that a pole fits in a table."""
        readers = self.model.find_consumers(self.node.output[0])
        if [reader.op_type for reader in readers] not in (["Quant"], ["IntQuant"]):
            return np.inf
        scale, zero, bits = map(self.model.get_initializer, readers[0].input[1:])
        return float(np.max(scale * (2.0**bits + np.abs(zero))))

    def _unsupported(self) -> Exception:
        return self.net.refuse(
            f"is a {self.kind} of these operands, which is not supported. See what the manual lists"
        )

    def _for_one_event(self, constant: np.ndarray, x: Tensor) -> np.ndarray:
        if np.broadcast_shapes(constant.shape, (1, *x.shape)) != (1, *x.shape):
            raise self.net.refuse("works across events")
        return np.broadcast_to(constant.astype(np.float64), (1, *x.shape))[0]

    def _axis(self, x: Tensor, axis: int) -> int:
        rank = len(self.given[0])
        if (own := axis % rank - (rank - len(x.shape))) < 0:
            raise self.net.refuse("works across events")
        return int(own)

    def _require_scale(self, scale: np.ndarray) -> None:
        if not are_powers_of_two(scale):
            self.net.require_rounded_scales(f"quantizes with the scale {np.unique(scale)[:4].tolist()}")

    def _bipolar(self, x: Tensor, scale: np.ndarray) -> Tensor:
        self._require_scale(scale)
        return nonlinear.binary(self.net, x, -self._for_one_event(scale, x), self._for_one_event(scale, x))

    def _quantize(
        self, x: Tensor, scale: np.ndarray, zero: np.ndarray, bits: np.ndarray, default: bytes = b"ROUND"
    ) -> Tensor:
        net, width = self.net, int(bits.max())
        signed, narrow = bool(self.settings.get("signed", 1)), bool(self.settings.get("narrow", 0))
        rounding = self.settings.get("rounding_mode", default).decode().upper()
        if np.any(bits != width):
            raise net.refuse("has several widths, which is not supported. Give it one")
        if rounding not in _ROUNDING:
            raise net.refuse(
                f"has a rounding, {rounding}, that no fixed-point format has. Use ROUND or FLOOR"
            )
        if narrow and not signed:
            self.settings["narrow"] = 0
            top = self._for_one_event((2**width - 2 - zero) * scale, x)
            return net.merge(
                "minimum", y := self._quantize(x, scale, zero, bits, default), net.constant(top, y)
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
        spatial.require_pixels(self.net, x)
        if self._axis(x, 1) or len(self.settings.get("kernel_shape", range(last))) != last:
            raise self.net.refuse("works across events")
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
            raise self.net.refuse(
                "rounds its output's size up (ceil_mode), which is not supported. Pad its input"
            )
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
