"""A Keras 3 model with QKeras quantizers."""

from collections.abc import Hashable, Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.networks.frameworks import keras, qkeras
from blindmap.quiet import quietly

BATCH_VALUES = 1 << 21


class KerasNetwork:
    suffix, scores_batches, takes_batches = ".keras", True, True

    def __init__(self, model: Any) -> None:
        if not getattr(model, "built", False) or not getattr(model, "inputs", None):
            raise InputError(
                "The Keras model must be a Functional or Sequential one that starts at an Input."
            )
        self.name: str = model.name
        self.model = model

    def save(self, path: Path) -> None:
        with quietly():
            self.model.save(path)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        batch = max(1, BATCH_VALUES // rows.shape[1])
        return np.concatenate(
            [np.hstack(self._forward(self.model, rows[i : i + batch])) for i in range(0, len(rows), batch)]
        )

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        functional = getattr(self.model, "_functional", self.model)
        calls = calls_of(functional)
        names = [call.operation.name for call in calls]
        # A layer that is called twice has no one value under its name.
        once = {
            name: call.outputs[0] for name, call in zip(names, calls, strict=True) if names.count(name) == 1
        }
        probe = keras.Model(functional.inputs, list(once.values()))
        return dict(zip(once, self._forward(probe, rows), strict=True))

    def tensors(self, rows: np.ndarray) -> dict[Hashable, np.ndarray]:
        with quietly():
            found = _tensors(self.model, self._inputs(rows), ())
            return {key: keras.ops.convert_to_numpy(y).reshape(len(rows), -1) for key, y in found}

    def require_same(self, rows: np.ndarray, outputs: np.ndarray) -> None:
        """The user's own model is what is read."""

    def without_quantizers(self) -> "KerasNetwork":
        return KerasNetwork(without_quantizers(self.model))

    def _inputs(self, rows: np.ndarray) -> list[np.ndarray]:
        ports = self.model.inputs
        parts = np.split(rows, np.cumsum([prod(port.shape[1:]) for port in ports])[:-1], axis=1)
        return [
            x.reshape(-1, *port.shape[1:]).astype(port.dtype) for x, port in zip(parts, ports, strict=True)
        ]

    def _forward(self, model: Any, rows: np.ndarray) -> list[np.ndarray]:
        inputs = keras.tree.pack_sequence_as(
            getattr(model, "_functional", model)._inputs_struct, self._inputs(rows)
        )
        # Eagerly, since a graph compiler may reorder the float arithmetic inside a quantizer.
        with quietly():
            outputs = model(inputs, training=False)
        return [keras.ops.convert_to_numpy(y).reshape(len(rows), -1) for y in keras.tree.flatten(outputs)]


def is_nested(layer: Any) -> bool:
    return hasattr(getattr(layer, "_functional", layer), "_nodes_by_depth")


def calls_of(model: Any) -> list[Any]:
    """Each call of a layer or an operation, from the inputs on."""
    by_depth = sorted(getattr(model, "_functional", model)._nodes_by_depth.items(), reverse=True)
    return [call for _, calls in by_depth for call in calls if not call.is_input]


def _tensors(model: Any, inputs: list[Any], within: tuple[int, ...]) -> Iterator[tuple[Hashable, Any]]:
    """From one call of the whole model, so that masks pass between its layers."""
    model, calls = getattr(model, "_functional", model), calls_of(model)
    made = [y for call in calls for y in call.outputs]
    outputs = keras.tree.flatten(keras.Model(model.inputs, made)(inputs, training=False)) if made else []
    values = dict(zip(map(id, [*model.inputs, *made]), [*inputs, *outputs], strict=True))
    for call in calls:
        if is_nested(call.operation):
            yield from _tensors(
                call.operation, [values[id(x)] for x in call.input_tensors], (*within, id(call))
            )
        yield from (((*within, id(y)), values[id(y)]) for y in call.outputs)


def without_quantizers(model: Any) -> Any:
    """A copy of a QKeras model, with the same layer names and weights, that does not quantize."""
    with quietly():
        twin = keras.models.clone_model(model, clone_function=_unquantized_layer, recursive=True)
    twin.set_weights(model.get_weights())
    for layer in twin._flatten_layers():
        if type(layer).__module__ == "hgq.quantizer.quantizer":
            layer.call = lambda inputs, training=None: inputs
    return twin


def _unquantized_layer(layer: Any) -> Any:
    if hasattr(layer, "without_quantizers"):
        return layer.without_quantizers()
    if type(layer).__module__.split(".")[0] != "qkeras" and not hasattr(
        getattr(layer, "activation", 0), "bits"
    ):
        return type(layer).from_config(layer.get_config())
    if isinstance(layer, qkeras.QActivation):
        return keras.layers.Activation(_unquantized(layer.activation), name=layer.name)
    if isinstance(layer, qkeras.QDense) and not hasattr(layer, "get_folded_weights"):
        activation = _unquantized(layer.activation)
        return keras.layers.Dense(layer.units, activation, use_bias=layer.use_bias, name=layer.name)
    config = {key: None if key.endswith("_quantizer") else value for key, value in layer.get_config().items()}
    if "activation" in config:
        config["activation"] = _unquantized(layer.activation)
    return type(layer).from_config(config)


def _unquantized(activation: Any) -> Any:
    """Signs stay, since they are the network's only non-linearity."""
    sigmoid = qkeras.quantizers._sigmoid
    match activation:
        case qkeras.quantized_hswish():
            shift, bound = activation.relu_shift, activation.relu_upper_bound
            return lambda x: x * keras.ops.clip(x + shift, 0, bound) / bound
        case qkeras.quantized_relu() | qkeras.quantized_relu_po2():
            slope = activation.negative_slope
            return (lambda x: keras.ops.leaky_relu(x, slope)) if slope else "relu"
        case qkeras.quantized_tanh():
            return "tanh" if activation.use_real_tanh else lambda x: 2 * sigmoid(x) - 1
        case qkeras.quantized_sigmoid():
            return "sigmoid" if activation.use_real_sigmoid else sigmoid
        case qkeras.quantized_bits() | qkeras.quantized_linear() | qkeras.quantized_po2():
            return "linear"
    return activation
