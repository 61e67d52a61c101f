"""Keras, QKeras and HGQ2 models as hls4ml layer lists.

hls4ml's own Keras 3 front end knows no QKeras layer, and has no exact types for several of Keras's. Layers
that are not read here go to the handlers that are registered with it.
"""

import inspect
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.hls import (
    composite,
    depthvit_layers,
    hgq_layers,
    keras_operations,
    keras_sequences,
    nonlinear,
    spatial,
    tables,
)
from blindmap.hls.builder import Builder, Reader, Tensor
from blindmap.hls.keras_activations import activate, quantized, to_numpy
from blindmap.hls.keras_attributes import LAYERS, OPERATIONS, family, require_understood
from blindmap.hls.keras_operations import axis_of
from blindmap.hls.spatial import Window
from blindmap.hls4ml_private import KERAS_HANDLERS, private
from blindmap.networks.frameworks import keras
from blindmap.networks.keras_network import calls_of, is_nested

_MERGES = ("Add", "Subtract", "Multiply", "Maximum", "Minimum")
_ONLY_IN_TRAINING = ("Dropout", "GaussianNoise", "ActivityRegularization", "Identity", "Masking")


def keras_reader(model: Any) -> Reader:
    """Refuses now what no reading could convert."""
    model = getattr(model, "_functional", model)
    _require_known(model)
    return lambda net: _graph(net, model, [_input(net, tensor) for tensor in model.inputs], ())


def _require_known(model: Any) -> None:
    for call in calls_of(model):
        layer, is_layer = call.operation, isinstance(call.operation, keras.Layer)
        if is_nested(layer):
            _require_known(layer)
        elif _heeds_mask(layer, call.input_tensors) or family(layer) == "NotEqual":
            raise InputError(
                f"Layer {layer.name!r} has one of Keras's implicit masks, from mask_zero or Masking, which "
                "is not supported. Give the mask as an input, and multiply by it."
            )
        elif (understood := (LAYERS if is_layer else OPERATIONS).get(family(layer))) is not None:
            require_understood(layer.name, layer, understood)
        elif family(layer) or not is_layer:
            raise InputError(
                f"Layer {layer.name!r} is a {type(layer).__name__}, which is not supported. Build it from "
                "the layers that the manual lists."
            )


def _heeds_mask(layer: Any, operands: list[Any]) -> bool:
    if not isinstance(layer, keras.Layer) or all(getattr(x, "_keras_mask", None) is None for x in operands):
        return False
    # A batch normalisation uses it only in training.
    takes_one = any(name.endswith("mask") for name in inspect.signature(layer.call).parameters)
    return (takes_one and family(layer) != "BatchNormalization") or family(layer) in _MERGES


def _input(net: Builder, tensor: Any) -> Tensor:
    with net.making(tensor._keras_history.operation.name):
        return net.input(tensor.shape[1:] or (1,), tensor.dtype)


def _graph(net: Builder, model: Any, given: list[Tensor], within: tuple[int, ...]) -> list[Tensor]:
    """`within` are the calls of the models that this one is nested in."""
    model = getattr(model, "_functional", model)
    made = dict(zip(map(id, model.inputs), given, strict=True))
    for call in calls_of(model):
        layer, operands = call.operation, [made[id(x)] for x in call.input_tensors]
        arguments, named = keras.tree.map_structure(
            lambda x, made=made: made[id(x)] if isinstance(x, keras.KerasTensor) else x,
            (list(call.arguments.args), dict(call.arguments.kwargs)),
        )
        if named.get("training"):
            net.layer = layer.name
            raise net.refuse("is called with training=True, so it is random or depends on the other events")
        results = _graph(net, layer, _tensors(arguments), (*within, id(call))) if is_nested(layer) else []
        with net.making(layer.name):
            if not results:
                results = _call(net, call, arguments, named)
                results[0] = net.as_named(results[0])
            if len(results) != len(call.outputs):
                raise net.refuse("passes on several tensors, which is not supported. Give it one at a time")
            results = net.settle([(*within, id(y)) for y in call.outputs], results, operands)
        made |= dict(zip(map(id, call.outputs), results, strict=True))
    return [made[id(tensor)] for tensor in model.outputs]


def _tensors(arguments: Any) -> list[Tensor]:
    return [each for each in keras.tree.flatten(arguments) if isinstance(each, Tensor)]


def _call(net: Builder, call: Any, arguments: list[Any], named: dict[str, Any]) -> list[Tensor]:
    layer, kind = call.operation, family(call.operation)
    if not isinstance(layer, keras.Layer):
        return keras_operations.read_operation(net, layer, arguments, named)
    given = inspect.signature(layer.call).bind_partial(*arguments, **named).arguments
    if kind == "MultiHeadAttention":
        is_quantized = hgq_layers.is_hgq(layer)
        first, *rest = keras_sequences.attention(
            net, layer, given, lambda part, x: _read(net, part, [x]), is_quantized
        )
        return [hgq_layers.quantized_output(net, layer, first), *rest]
    operands, states = _tensors(next(iter(given.values()))), _tensors(given.get("initial_state"))
    is_recurrent = kind in keras_sequences.RECURRENT
    if len(operands) + len(states) * is_recurrent != len(_tensors((arguments, named))):
        raise net.refuse("is given a mask or a state, which is not supported. Multiply by a mask instead")
    if is_recurrent:
        return keras_sequences.recurrent(net, layer, operands[0], states)
    if kind == "Bidirectional":
        return keras_sequences.bidirectional(net, layer, *operands)
    return [_read(net, layer, operands, call)]


def _read(net: Builder, layer: Any, operands: list[Tensor], call: Any = None) -> Tensor:
    if not hgq_layers.is_hgq(layer):
        return _LayerReader(net, layer, call).read(*operands)
    y = _LayerReader(net, layer, call).read(*hgq_layers.quantized_inputs(net, layer, operands))
    return hgq_layers.quantized_output(net, layer, y)


class _LayerReader:
    def __init__(self, net: Builder, layer: Any, call: Any) -> None:
        """A layer inside another has no `call` of its own in the model."""
        self.net, self.layer, self.call = net, layer, call
        self.shape = (tuple(call.outputs[0].shape[1:]) or (1,)) if call else ()

    def read(self, x: Tensor, *others: Tensor) -> Tensor:
        net, layer, kind = self.net, self.layer, family(self.layer)
        if getattr(layer, "data_format", None) == "channels_first":
            raise net.refuse("has its channels first. Use channels_last")
        if getattr(layer, "quantization_mode", None):
            raise net.refuse("is quantized by Keras itself, with scales that follow each event")
        match kind:
            case "Activation":
                y = x
            case "Dense" | "DenseBatchnorm" | "BatchNormDense":
                y = net.dense(x, *self._weights("kernel"))
            case "EinsumDense" | "EinsumDenseBatchnorm":
                kernel, bias, inexact = self._weights("kernel")
                equation = composite.for_one_event(net, layer.equation, [len(x.shape)])
                y = composite.einsum(net, equation, x, kernel, bias=bias, inexact=inexact)
            case "Conv" | "ConvBatchnorm":
                y = self._convolve(x, *self._weights("kernel"))
            case "ConvTranspose":
                y = self._convolve_transposed(x, *self._weights("kernel"))
            case "DepthwiseConv" | "DepthwiseConvBatchnorm":
                y = self._depthwise(x, *self._weights("depthwise"))
            case "SeparableConv":
                x = self._depthwise(x, *self._weights("depthwise", biased=False))
                kernel, bias, inexact = self._weights("pointwise")
                ones = kernel.shape[:-2]
                y = spatial.convolve(
                    net, x, kernel, bias, Window.padded(x.shape[:-1], ones, ones, "valid"), inexact
                )
            case "MaxPooling" | "AveragePooling" | "GlobalMaxPooling" | "GlobalAveragePooling":
                y = self._pool(x, kind)
            case "Cropping" | "UpSampling" | "ZeroPadding" | "RepeatVector":
                return keras_operations.move(net, layer, x)[0]
            case _ if hgq_layers.is_hgq(layer) and (made := self._only_in_hgq(kind, x, *others)):
                return made
            case _:
                return self._without_activation(kind, x, *others)
        if isinstance(activation := getattr(layer, "activation", None), keras.Layer):
            return self._inner(activation, y)
        return activate(net, y, activation)

    def _inner(self, layer: Any, x: Tensor) -> Tensor:
        if family(layer) not in ("Dense", "Activation", "ReLU", "LeakyReLU", "ELU"):
            raise self.net.refuse(
                f"holds a {type(layer).__name__}, which is not supported inside another layer"
            )
        require_understood(self.net.layer, layer, LAYERS[family(layer)])
        return _read(self.net, layer, [x])

    def _only_in_hgq(self, kind: str, x: Tensor, *others: Tensor) -> Tensor | None:
        net, layer = self.net, self.layer
        match kind:
            case "Quantizer":
                return hgq_layers.quantize(net, x, layer)
            case "UnaryFunctionLUT":
                return hgq_layers.table(net, layer, x)
            case "Softmax":
                return hgq_layers.softmax(net, layer, x, self._axes(x, layer.axes))
            case "BatchNormalization":
                return self._along_axis(x, *map(to_numpy, layer.qscaler_and_qoffset))
            case "Sum" | "MeanPow2":
                total = spatial.reduced(net, x, self._axes(x, layer.axes), "sum")
                return net.reshape(net.affine(total, float(layer.scale)), self.shape)
            case "AveragePow2":
                return net.affine(net.merge("add", x, *others), float(layer._scale))
            case "Einsum" if len(others) == 1:
                ranks = [len(each.shape) for each in (x, *others)]
                return composite.einsum(net, composite.for_one_event(net, layer.equation, ranks), x, *others)
        return None

    def _without_activation(self, kind: str, x: Tensor, *others: Tensor) -> Tensor:
        net, layer = self.net, self.layer
        match kind:
            case "BatchNormalization":
                return self._normalize(x)
            case "LayerNormalization":
                axes = sorted(self._axes(x, layer.axis))
                along = [n if axis in axes else 1 for axis, n in enumerate(x.shape)]
                gamma = to_numpy(layer.gamma).reshape(along) if layer.scale else 1
                beta = to_numpy(layer.beta).reshape(along) if layer.center else 0
                return net.affine(composite.layer_norm(net, x, axes, layer.epsilon), gamma, beta)
            case "Rescaling":
                return net.affine(x, layer.scale, layer.offset)
            case "Normalization":
                mean, variance = (
                    np.broadcast_to(to_numpy(e), (1, *x.shape))[0] for e in (layer.mean, layer.variance)
                )
                return net.affine(
                    net.affine(x, shift=-mean), 1 / np.maximum(np.sqrt(variance), keras.config.epsilon())
                )
            case "Embedding":
                return composite.embedding(net, x, net.constants(to_numpy(layer.embeddings), "weights")[0])
            case "TimeDistributed":
                return self._inner(layer.layer, x)
            case "ReLU":
                return nonlinear.relu(net, x, layer.negative_slope, layer.max_value, layer.threshold)
            case "LeakyReLU":
                return nonlinear.leaky(net, x, layer.negative_slope)
            case "PReLU":
                return nonlinear.leaky(net, x, to_numpy(layer.alpha))
            case "ELU":
                return tables.table(net, x, "elu", lambda v: to_numpy(keras.ops.elu(v, layer.alpha)))
            case "Softmax":
                first, *more = self._axes(x, layer.axis)
                if more:
                    raise net.refuse("takes a softmax over several axes. Reshape them into one")
                return nonlinear.softmax(net, x, first)
            case "Reshape" | "Flatten":
                return net.reshape(x, self.shape)
            case "Permute":
                return net.transpose(x, [axis - 1 for axis in layer.dims])
            case "Concatenate":
                return net.concatenate(axis_of(net, x, layer.axis), x, *others)
            case "Average":
                return net.affine(net.merge("add", x, *others), 1 / (1 + len(others)))
            case "Dot":
                return self._dot(x, *others)
            case _ if kind in _MERGES:
                return net.merge(kind.lower(), x, *others)
            case _ if any(word in kind for word in _ONLY_IN_TRAINING):
                return x
        inputs = self.call.input_tensors if self.call else []
        if entry_of := depthvit_layers.ENTRIES.get(type(layer)):
            entry = entry_of(layer, [tuple(each.shape[1:]) for each in inputs], self.shape)
            return net.add(entry, self.shape, *map(net.narrow, (x, *others)))
        full_name = f"{type(layer).__module__}.{type(layer).__name__}"
        if not kind and (handler := private(KERAS_HANDLERS).get(full_name)):
            entries = handler(layer, inputs, self.call.outputs)
            if len(entries) == 1:
                return net.add(entries[0], self.shape, *map(net.narrow, (x, *others)))
        raise net.refuse(
            f"is a {type(layer).__name__}, which is not supported. Build it from the layers that the manual "
            "lists, or register a handler for it with hls4ml"
        )

    def _dot(self, a: Tensor, b: Tensor) -> Tensor:
        net = self.net
        if len(a.shape) == len(b.shape) == 1:
            entry = {"class_name": "Dot", "op": "dot1d", "axes": 1}
            return net.add(entry, self.shape, *map(net.narrow, (a, b)), inexact=a.inexact or b.inexact)
        i, j = (axis_of(net, x, axis) for x, axis in zip((a, b), np.resize(self.layer.axes, 2), strict=True))
        left, right = (
            "".join(names[:at] + "z" + names[at + 1 : len(x.shape)])
            for names, at, x in (("abcd", i, a), ("efgh", j, b))
        )
        return composite.einsum(net, f"{left},{right}->{(left + right).replace('z', '')}", a, b)

    def _axes(self, x: Tensor, axes: Any) -> list[int]:
        return [axis_of(self.net, x, axis) for axis in np.ravel(axes)]

    def _quantizer(self, role: str) -> Any:
        return getattr(self.layer, f"{role}_quantizer_internal", None)

    def _weights(self, role: str, biased: bool = True) -> tuple[np.ndarray, np.ndarray | None, bool]:
        """The kernel and bias that the forward pass uses, and whether the kernel had to be rounded."""
        layer, name = self.layer, f"{role}_kernel" if hasattr(self.layer, f"{role}_kernel") else "kernel"
        if hgq_layers.is_hgq(layer):
            bias = (
                None if layer.qbias is None else self.net.constants(to_numpy(layer.qbias), "biases", True)[0]
            )
            kernel, inexact = self.net.constants(to_numpy(layer.qkernel), "weights", True)
            return kernel, bias, inexact
        if hasattr(layer, "get_folded_weights"):
            kernel, bias = layer.get_folded_weights()
        else:
            kernel, bias = (
                getattr(layer, name),
                layer.bias if getattr(layer, "use_bias", True) and biased else None,
            )
            kernel = layer._apply_pruning(name, kernel) if hasattr(layer, "_apply_pruning") else kernel
        kernel = quantized(kernel, self._quantizer(role))
        if (mask := getattr(layer, "_mask", None)) is not None:
            kernel = kernel * to_numpy(mask)
        kernel, inexact = self.net.constants(kernel, "weights", bool(self._quantizer(role)))
        if bias is not None:
            bias = quantized(bias, self._quantizer("bias"))
            bias, _ = self.net.constants(bias, "biases", bool(self._quantizer("bias")))
        return kernel, bias, inexact

    def _convolve(self, x: Tensor, kernel: np.ndarray, bias: np.ndarray | None, inexact: bool) -> Tensor:
        kernel = spatial.dilated(kernel, self.layer.dilation_rate)
        window = Window.padded(x.shape[:-1], kernel.shape[:-2], self.layer.strides, self.layer.padding)
        return spatial.convolve(self.net, x, kernel, bias, window, inexact)

    def _convolve_transposed(
        self, x: Tensor, kernel: np.ndarray, bias: np.ndarray | None, inexact: bool
    ) -> Tensor:
        layer, pixels = self.layer, self.shape[:-1]
        kernel = spatial.dilated(kernel.swapaxes(-1, -2), layer.dilation_rate)
        # It is the gradient of the convolution that takes its output to its input.
        margins = Window.padded(pixels, kernel.shape[:-2], layer.strides, layer.padding).margins
        if layer.output_padding is not None and layer.padding == "same":
            margins = tuple((size // 2, 0) for size in kernel.shape[:-2])
        cropped = [before for before, _ in margins]
        return spatial.convolve_transposed(
            self.net, x, kernel, layer.strides, cropped, pixels, bias=bias, inexact=inexact
        )

    def _depthwise(self, x: Tensor, kernel: np.ndarray, bias: np.ndarray | None, inexact: bool) -> Tensor:
        return self._convolve(x, kernel.reshape(*kernel.shape[:-2], 1, -1), bias, inexact)

    def _pool(self, x: Tensor, kind: str) -> Tensor:
        net, layer, whole = self.net, self.layer, kind.startswith("Global")
        window = (
            Window.whole(x)
            if whole
            else Window.padded(x.shape[:-1], layer.pool_size, layer.strides, layer.padding)
        )
        if "Max" in kind:
            y = spatial.maximum(net, x, window)
        else:
            quantizer = self._quantizer("average")
            factor = float(quantized(np.float32(1 / np.prod(window.sizes)), quantizer)) if quantizer else 0
            y = spatial.average(net, x, window, factor=factor)
        return net.reshape(y, self.shape) if whole else y

    def _normalize(self, x: Tensor) -> Tensor:
        layer = self.layer
        gamma = quantized(layer.gamma, self._quantizer("gamma")) if layer.scale else 1
        beta = quantized(layer.beta, self._quantizer("beta")) if layer.center else 0
        mean = quantized(layer.moving_mean, self._quantizer("mean"))
        variance = quantized(layer.moving_variance, self._quantizer("variance"))
        scale = quantized(
            1 / np.sqrt(variance + np.float32(layer.epsilon)) * gamma, self._quantizer("inverse")
        )
        return self._along_axis(x, scale, beta - mean * scale)

    def _along_axis(self, x: Tensor, scale: np.ndarray, shift: np.ndarray) -> Tensor:
        (axis,) = self._axes(x, self.layer.axis)
        along = [-1] + [1] * (len(x.shape) - 1 - axis)
        return self.net.affine(x, scale.reshape(along), shift.reshape(along))
