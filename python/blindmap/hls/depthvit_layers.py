"""DepthViT's own Keras layers, as entries of an hls4ml layer list."""

from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.hls.exactness import is_fixed_point
from blindmap.hls.keras_activations import quantized
from blindmap.networks.depthvit.layers import Contraction, DepthwiseEmbedding, Lookup

Shape = tuple[int, ...]


def _einsum_dense(equation: str, weights: np.ndarray, source: Shape, result: Shape) -> dict[str, Any]:
    entry = {"class_name": "EinsumDense", "equation": equation, "weight_data": weights, "bias_data": None}
    return entry | {"inp_shape": source, "out_shape": result}


def _embedding(layer: Any, sources: list[Shape], result: Shape) -> dict[str, Any]:
    weights = quantized(layer.kernel, layer.quantizer)
    if not (np.isfinite(weights).all() and is_fixed_point(weights)):
        raise InputError(f"Layer {layer.name!r} has weights that are not fixed-point numbers.")
    return _einsum_dense(layer.equation, weights, sources[0], result)


def _contraction(layer: Any, sources: list[Shape], result: Shape) -> dict[str, Any]:
    if len(sources) == 2:
        shapes = {"inp0_shape": sources[0], "inp1_shape": sources[1], "out_shape": result}
        return {"class_name": "Einsum", "equation": layer.equation} | shapes
    # hls4ml has no sum, so it is a product with ones.
    lengths = dict(zip(layer.axes, sources[0], strict=True))
    summed = "".join(axis for axis in layer.axes if axis not in layer.result)
    ones = np.ones([lengths[axis] for axis in summed])
    return _einsum_dense(f"{layer.axes},{summed}->{layer.result}", ones, sources[0], result)


def _lookup(layer: Any, _sources: list[Shape], _result: Shape) -> dict[str, Any]:
    if not layer.grid:
        raise InputError(f"Layer {layer.name!r} is an unquantized {layer.function}, which no table equals.")
    # hls4ml indexes by the raw bits, so negative codes come last.
    table = np.roll(layer.table(), layer.grid[0])
    return {"class_name": "UnaryLUT", "activation": "unary_lut", "table_data": table}


ENTRIES = {DepthwiseEmbedding: _embedding, Contraction: _contraction, Lookup: _lookup}
"""By class: (layer, its inputs' shapes, its output's shape) -> its entry. Shapes are of one event."""
