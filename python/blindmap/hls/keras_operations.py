"""Keras's bare operations, such as x[:, :3] and x * 2, and its layers that only move elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blindmap.hls import composite, nonlinear, spatial, tables
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.keras_activations import activate, on_arrays, to_numpy
from blindmap.networks.frameworks import keras

MOVES = (
    *("GetItem", "Reshape", "ExpandDims", "Squeeze", "Transpose", "Swapaxes", "Moveaxis", "Flip", "Roll"),
    *("Repeat", "Tile", "Take", "Split", "Pad", "Unstack"),
)
_MERGES = ("add", "subtract", "multiply", "maximum", "minimum")
_REDUCTIONS = {"sum": "sum", "mean": "mean", "max": "max", "amax": "max", "min": "min", "amin": "min"}
_PIECEWISE = {"relu6": "relu6", "hardsigmoid": "hard_sigmoid", "hardtanh": "hard_tanh"}
_TABLES = ("sigmoid", "tanh", "silu", "softplus", "softsign", "selu", "elu", "gelu", "exp")


def axis_of(net: Builder, x: Tensor, axis: int) -> int:
    """Keras counts the axis of events, and a `Tensor` has none."""
    if axis % (len(x.shape) + 1) == 0:
        raise net.refuse("works across events")
    return int(axis % (len(x.shape) + 1) - 1)


def move(net: Builder, operation: Any, x: Tensor, *settings: Any, **named: Any) -> list[Tensor]:
    def run(values: np.ndarray) -> list[np.ndarray]:
        def first_of(*events: np.ndarray) -> list[np.ndarray]:
            made = operation.call(keras.ops.convert_to_tensor(np.stack(events)), *settings, **named)
            if any(tuple(each.shape[:1]) != (len(events),) for each in keras.tree.flatten(made)):
                raise net.refuse("works across events")
            return [to_numpy(each)[0] for each in keras.tree.flatten(made)]

        results = first_of(values, values)
        if not all(map(np.array_equal, results, first_of(values, -values, -values))):
            raise net.refuse("works across events")
        return results

    if getattr(operation, "interpolation", "nearest") != "nearest":
        raise net.refuse(f"interpolates ({operation.interpolation}). Use nearest")
    return composite.moved(net, x, run)


def read_operation(net: Builder, operation: Any, given: Sequence[Any], named: dict[str, Any]) -> list[Tensor]:
    kind, x = type(operation).__name__, next(e for e in keras.tree.flatten(given) if isinstance(e, Tensor))
    tensors = [each for each in keras.tree.flatten((given, named)) if isinstance(each, Tensor)]
    if kind in MOVES and tensors == [given[0]]:
        return move(net, operation, *given, **named)
    operands: list[Any] = [
        e if isinstance(e, Tensor | list | tuple) else to_numpy(keras.ops.array(e)) for e in given
    ]
    match kind.lower(), operands:
        case "add" | "multiply" as name, [Tensor(), np.ndarray() as c] | [np.ndarray() as c, Tensor()]:
            return [net.affine(x, shift=_bare(c, x)) if name == "add" else net.affine(x, _bare(c, x))]
        case "subtract", [Tensor(), np.ndarray() as c]:
            return [net.affine(x, shift=-_bare(c, x))]
        case "subtract", [np.ndarray() as c, Tensor()]:
            return [net.affine(x, -1, _bare(c, x))]
        case "divide" | "truedivide", [Tensor(), np.ndarray() as c]:
            return [net.affine(x, 1 / _bare(c, x))]
        case name, [a, b] if name in _MERGES and len({len(each.shape) for each in tensors}) == 1:
            return [
                net.merge(
                    name, *(e if isinstance(e, Tensor) else net.constant(_bare(e, x), x) for e in (a, b))
                )
            ]
        case "negative", _:
            return [net.affine(x, -1)]
        case "absolute" | "abs", _:
            return [net.merge("maximum", x, net.affine(x, -1))]
        case "square", _:
            return [net.merge("multiply", x, x)]
        case "power", [Tensor(), np.ndarray() as power] if np.all(power == 2):
            return [net.merge("multiply", x, x)]
        case "clip", [Tensor()]:
            return [nonlinear.clip(net, x, operation.x_min, operation.x_max)]
        case "concatenate", [parts] if len(parts) == len(tensors):
            return [net.concatenate(axis_of(net, x, operation.axis), *parts)]
        case "matmul", [Tensor() as a, Tensor() as b] if len(a.shape) == len(b.shape) > 1:
            return [composite.matmul(net, a, b)]
        case "softmax", [Tensor()]:
            return [nonlinear.softmax(net, x, axis_of(net, x, operation.axis))]
        case name, [Tensor()] if name in _REDUCTIONS:
            axes = [axis_of(net, x, each) for each in np.ravel(operation.axis or 0)]
            y = spatial.reduced(net, x, axes, _REDUCTIONS[name])
            kept = [n for axis, n in enumerate(y.shape) if operation.keepdims or axis not in axes]
            return [net.reshape(y, kept or [1])]
        case "relu", [Tensor()] if kind == "ReLU":
            return [
                nonlinear.relu(net, x, operation.negative_slope, operation.max_value, operation.threshold)
            ]
        case "relu", [Tensor()]:
            return [net.relu(x)]
        case "leakyrelu", [Tensor()]:
            return [nonlinear.leaky(net, x, operation.negative_slope)]
        case name, [Tensor()] if name in _PIECEWISE:
            return [activate(net, x, keras.activations.get(_PIECEWISE[name]))]
        case name, [Tensor()] if name in _TABLES:
            return [tables.table(net, x, name, on_arrays(operation.call))]
    raise net.refuse(f"is a {kind} of these operands, which is not supported. See what the manual lists")


def _bare(constant: np.ndarray, x: Tensor) -> np.ndarray:
    return np.broadcast_to(constant.astype(np.float64), (1, *x.shape))[0]
