"""Compression of a QKeras model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.networks.compression import Compression, Distillation, integer_bits, pruning_masks
from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.keras_training import KerasAdam

_WEIGHT_QUANTIZERS = ("kernel_quantizer", "depthwise_quantizer")


def narrowed(model: Any, teacher: Any, distillation: Distillation, compression: Compression) -> Any:
    """`model` with the weights of `teacher`, a `Network`, and narrower quantizers whose ranges suit them."""
    weighted = _weighted(model)
    kernels = [teacher.model.get_layer(layer.name).get_weights()[0] for layer in weighted]
    masks = pruning_masks(kernels, compression.sparsity)
    kept = {layer.name: kernel[mask] for layer, kernel, mask in zip(weighted, kernels, masks, strict=True)}
    outputs = teacher.trace(distillation.range_events())

    def clone(layer: Any) -> Any:
        config, activation = layer.get_config(), getattr(layer, "activation", None)
        for key in _WEIGHT_QUANTIZERS:
            if config.get(key):
                bits = compression.weight_bits
                config[key] = qkeras.quantized_bits(bits, integer_bits(kept[layer.name], bits, True), alpha=1)
                # QKeras derives this clip from the quantizer, so it must derive it anew.
                config[key.replace("quantizer", "constraint")] = None
        if layer.name in outputs and (narrow := _activation(activation, outputs[layer.name], compression)):
            config["activation"] = narrow
        return type(layer).from_config(config)

    student = keras.models.clone_model(model, clone_function=clone)
    student.set_weights(teacher.model.get_weights())
    return student


def _weighted(model: Any) -> list[Any]:
    layers = [x for x in model.layers if any(getattr(x, key, None) for key in _WEIGHT_QUANTIZERS)]
    if not layers:
        raise InputError("The model has no layer with a QKeras weight quantizer, so there is none to narrow.")
    return layers


def _activation(old: Any, values: np.ndarray, compression: Compression) -> Any:
    bits = compression.activation_bits
    if isinstance(old, qkeras.quantized_relu):
        return qkeras.quantized_relu(bits, integer_bits(values, bits, False))
    if isinstance(old, qkeras.quantized_bits | qkeras.quantized_linear):
        signed = bool(old.keep_negative)
        return qkeras.quantized_bits(bits, integer_bits(values, bits, signed), keep_negative=signed, alpha=1)
    return None


class PrunableKeras:
    """A `Prunable` QKeras model."""

    def __init__(self, model: Any, distillation: Distillation) -> None:
        self._kernels = [layer.weights[0] for layer in _weighted(model)]
        self._masks = [keras.Variable(np.ones(k.shape, np.float32), trainable=False) for k in self._kernels]
        for kernel, mask in zip(self._kernels, self._masks, strict=True):
            clip = kernel.constraint or keras.ops.copy
            kernel.constraint = lambda weights, clip=clip, mask=mask: clip(weights) * mask
        rows = keras.Input(distillation.events.shape[1:])
        output = keras.layers.Flatten()(model(keras.layers.Reshape(model.inputs[0].shape[1:])(rows)))
        scaled = keras.ops.arcsinh((output - distillation.centre) / distillation.spread)
        self.step = KerasAdam(keras.Model(rows, scaled))

    def kernels(self) -> list[np.ndarray]:
        return [kernel.numpy() for kernel in self._kernels]

    def mask(self, masks: Sequence[np.ndarray]) -> None:
        for variable, mask in zip(self._masks, masks, strict=True):
            variable.assign(mask.astype(np.float32))

    def finish(self) -> None:
        for kernel in self._kernels:
            kernel.assign(kernel.constraint(kernel))
