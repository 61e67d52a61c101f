"""Keras and QKeras models as hls4ml layer lists.

hls4ml's own Keras 3 front end knows no QKeras layer, and has no exact types for several of Keras's. Layers
that are not read here go to the handlers that are registered with it.
"""

from typing import Any

import numpy as np
from hls4ml.converters.keras_v3_to_hls import resolve_dependency_relation

from blindmap.errors import InputError
from blindmap.hls import depthvit_layers, nonlinear, spatial
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.exactness import Approximation
from blindmap.hls.keras_activations import activate, quantized, to_numpy
from blindmap.hls.layer_list import LayerList
from blindmap.hls.spatial import Window
from blindmap.hls4ml_private import KERAS_HANDLERS, private
from blindmap.networks.frameworks import keras

_MERGES = ("Add", "Subtract", "Multiply", "Maximum", "Minimum")
_ONLY_IN_TRAINING = ("Dropout", "GaussianNoise", "ActivityRegularization", "Identity")


def keras_layer_list(model: Any, approximation: Approximation) -> LayerList:
    net = Builder(approximation)
    model = getattr(model, "_functional", model)
    ports = [_input(net, tensor) for tensor in model.inputs]
    return net.finish(_graph(net, model, ports))


def _input(net: Builder, tensor: Any) -> Tensor:
    with net.making(tensor._keras_history.operation.name):
        return net.input(tensor.shape[1:])


def _graph(net: Builder, model: Any, given: list[Tensor]) -> list[Tensor]:
    model = getattr(model, "_functional", model)
    for operation in model.operations:
        if not isinstance(operation, keras.Layer):
            kind = type(operation).__name__
            raise InputError(f"Layer {operation.name!r} is a bare {kind}. Use a Keras layer for it.")
    inputs, outputs, calls, tensors = resolve_dependency_relation(model)
    made = dict(zip(inputs, given, strict=True))
    while waiting := [call for call in calls if call[2][0] not in made]:
        name, read, written = next(call for call in waiting if all(tensor in made for tensor in call[1]))
        layer, operands = model.get_layer(name), [made[tensor] for tensor in read]
        if isinstance(layer, keras.Model):
            made |= dict(zip(written, _graph(net, layer, operands), strict=True))
            continue
        with net.making(name):
            call = [tensors[t] for t in read], [tensors[t] for t in written]
            made[written[0]] = _LayerReader(net, layer, *call).read(*operands)
    return [made[tensor] for tensor in outputs]


class _LayerReader:
    def __init__(self, net: Builder, layer: Any, inputs: list[Any], outputs: list[Any]) -> None:
        self.net, self.layer, self.inputs, self.outputs = net, layer, inputs, outputs
        self.shape = tuple(outputs[0].shape[1:])

    def read(self, x: Tensor, *others: Tensor) -> Tensor:
        net, layer = self.net, self.layer
        # By name, since a subclass may compute something else.
        known = type(layer).__module__.split(".")[0] in ("keras", "qkeras")
        kind = type(layer).__name__.removeprefix("Q") if known else ""
        if getattr(layer, "data_format", None) == "channels_first":
            raise net.refuse("has its channels first. Use channels_last")
        match kind.removesuffix("1D").removesuffix("2D"):
            case "Activation":
                y = x
            case "Dense" | "DenseBatchnorm":
                y = net.dense(x, *self._weights("kernel"))
            case "Conv" | "Conv2DBatchnorm":
                y = self._convolve(x, *self._weights("kernel"))
            case "DepthwiseConv" | "DepthwiseConv2DBatchnorm":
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
            case _:
                return self._without_activation(kind, x, *others)
        return activate(net, y, getattr(layer, "activation", None))

    def _without_activation(self, kind: str, x: Tensor, *others: Tensor) -> Tensor:
        net, layer = self.net, self.layer
        match kind:
            case "BatchNormalization":
                return self._normalize(x)
            case "ReLU" if not layer.threshold:
                x = nonlinear.leaky(net, x, layer.negative_slope) if layer.negative_slope else net.relu(x)
                return (
                    x if layer.max_value is None else nonlinear.clip(net, x, -np.inf, float(layer.max_value))
                )
            case "LeakyReLU":
                return nonlinear.leaky(net, x, layer.negative_slope)
            case "PReLU":
                return nonlinear.leaky(net, x, to_numpy(layer.alpha))
            case "ELU":
                return nonlinear.table(net, x, "elu", lambda v: to_numpy(keras.ops.elu(v, layer.alpha)))
            case "Softmax" if isinstance(layer.axis, int) and not others:
                return nonlinear.softmax(net, x, self._axis(x))
            case "Reshape" | "Flatten":
                return net.reshape(x, self.shape)
            case "Permute":
                return net.transpose(x, [axis - 1 for axis in layer.dims])
            case "ZeroPadding1D" | "ZeroPadding2D":
                return spatial.pad(net, x, np.reshape(layer.padding, (-1, 2)).tolist())
            case "Concatenate":
                return net.concatenate(self._axis(x), x, *others)
            case "Average":
                return net.affine(net.merge("add", x, *others), 1 / (1 + len(others)))
            case "Dot" if len(x.shape) == len(others[0].shape) == 1 and not layer.normalize:
                entry = {"class_name": "Dot", "op": "dot1d", "axes": 1}
                return net.add(entry, self.shape, *map(net.narrow, (x, *others)))
            case _ if kind in _MERGES:
                return net.merge(kind.lower(), x, *others)
            case _ if any(word in kind for word in _ONLY_IN_TRAINING):
                return x
        if entry_of := depthvit_layers.ENTRIES.get(type(layer)):
            entry = entry_of(layer, [tuple(each.shape[1:]) for each in self.inputs], self.shape)
            return net.add(entry, self.shape, *map(net.narrow, (x, *others)))
        full_name = f"{type(layer).__module__}.{type(layer).__name__}"
        if not kind and (handler := private(KERAS_HANDLERS).get(full_name)):
            entries = handler(layer, self.inputs, self.outputs)
            if len(entries) == 1:
                return net.add(entries[0], self.shape, *map(net.narrow, (x, *others)))
        raise net.refuse(f"is a {type(layer).__name__}, which is not supported in this form")

    def _axis(self, x: Tensor) -> int:
        (axis,) = np.ravel(self.layer.axis)
        if axis % (len(x.shape) + 1) == 0:
            raise self.net.refuse("works across events")
        return int(axis % (len(x.shape) + 1) - 1)

    def _quantizer(self, role: str) -> Any:
        return getattr(self.layer, f"{role}_quantizer_internal", None)

    def _weights(self, role: str, biased: bool = True) -> tuple[np.ndarray, np.ndarray | None, bool]:
        """The kernel and bias that the forward pass uses, and whether the kernel had to be rounded."""
        layer, name = self.layer, f"{role}_kernel" if hasattr(self.layer, f"{role}_kernel") else "kernel"
        if hasattr(layer, "get_folded_weights"):
            kernel, bias = layer.get_folded_weights()
        else:
            kernel, bias = getattr(layer, name), layer.bias if layer.use_bias and biased else None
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
        along = [-1] + [1] * (len(x.shape) - 1 - self._axis(x))
        return self.net.affine(x, scale.reshape(along), (beta - mean * scale).reshape(along))
