"""Layers with weights. Each becomes one `Dense`, on inputs gathered in the order that the C++ sums them."""

import numpy as np

from blindmap.graph import ops
from blindmap.graph.format import Format, Overflow, Rounding
from blindmap.graph.model import Node
from blindmap.graph.read.layer import LayerReader, places
from blindmap.graph.read.moves import windows
from blindmap.hls4ml_private import WEIGHTS_TRANSPOSED


def _factors(layer: LayerReader, x: Node, name: str) -> tuple[Node, np.ndarray, int]:
    """The input and the weights' codes as the product reads them, and the weights' fraction bits."""
    codes, fraction = layer.weights(name)
    if layer[WEIGHTS_TRANSPOSED]:
        codes = np.moveaxis(codes, 0, -1)
    if layer.is_binary("input"):
        x = layer.shifted(layer.scaled(x, 2), -1)
    return x, 2 * codes - 1 if layer.is_binary(name) else codes, fraction


def summed(layer: LayerReader, x: Node, terms: np.ndarray, order: np.ndarray | None = None) -> Node:
    """`terms` are (groups, rows, inputs) places in `x`. A group is one channel of a depthwise layer."""
    groups, rows, inputs = terms.shape
    if layer.is_binary("input") and layer.is_binary("weight"):
        return _agreements(layer, x, terms)
    if layer.is_binary("input") and (terms < 0).any():
        raise layer.refuse("pads a binary input")
    x, weights, weight_fraction = _factors(layer, x, "weight")
    weights = weights.reshape(inputs, groups, -1).swapaxes(0, 1)
    bias, bias_fraction = layer.weights("bias")
    bias = np.broadcast_to(bias.reshape(groups, 1, -1), (groups, rows, weights.shape[2]))
    accumulator = layer.format("accum_t")
    if layer.strategy == "resource" and accumulator.overflow is not Overflow.WRAP:
        # A saturating sum depends on the order of its terms, which reuse changes.
        if layer["reuse_factor"] > inputs or groups > 1:
            raise layer.refuse("has a saturating accumulator, and is depthwise or has more reuse than inputs")
        turns = np.argsort(np.arange(inputs) % layer["reuse_factor"], kind="stable")
        terms, weights = terms[..., turns], weights[:, turns]
    dense = ops.Dense(weights, weight_fraction, bias, bias_fraction, accumulator)
    return layer.result(dense, layer.gathered(x, terms), order=order)


def _agreements(layer: LayerReader, x: Node, terms: np.ndarray) -> Node:
    """With binary inputs and weights, hls4ml counts the bits that agree, and gives twice that less all."""
    (groups, rows, inputs), accumulator = terms.shape, layer.format("accum_t")
    bias, bias_fraction = layer.weights("bias")
    if (
        groups > 1
        or accumulator.overflow is not Overflow.WRAP
        or min(accumulator.fraction, bias_fraction) < 0
    ):
        raise layer.refuse("is binary, and depthwise or with an accumulator that saturates or is coarse")
    weights, _ = layer.weights("weight")
    weights = (np.moveaxis(weights, 0, -1) if layer[WEIGHTS_TRANSPOSED] else weights).reshape(inputs, -1)
    start = layer.codes(np.ldexp(bias, -bias_fraction), accumulator)
    start = np.tile(start + ((1 - weights).sum(axis=0) << accumulator.fraction), (1, rows, 1))
    counting = ops.Dense(2 * weights[None] - 1, 0, start, accumulator.fraction)
    count = layer.part(counting, (layer.gathered(x, terms),), start.size, accumulator)
    whole = Format(True, (inputs - 1).bit_length() + 1, 0, Rounding.TRN_ZERO)
    return layer.result(ops.Cast(), layer.cast(layer.shifted(layer.scaled(count, 2), -inputs), whole))


def _dense(layer: LayerReader, x: Node) -> Node:
    return summed(layer, x, places((1, 1, x.size)))


def _convolution(layer: LayerReader, x: Node) -> Node:
    seen = windows(layer, x, "filt")
    return summed(layer, x, seen.reshape(1, len(seen), -1))


def _depthwise(layer: LayerReader, x: Node) -> Node:
    if layer.shape[-1] != x.shape[-1]:
        raise layer.refuse("has a depth multiplier")
    seen = windows(layer, x, "filt")
    return summed(layer, x, seen.transpose(2, 0, 1), order=places((x.shape[-1], len(seen))).T)


def _scale_and_shift(layer: LayerReader, x: Node) -> Node:
    (x, scale, scale_fraction), (bias, bias_fraction) = _factors(layer, x, "scale"), layer.weights("bias")
    scale, bias = (np.resize(values, (x.size, 1, 1)) for values in (scale, bias))
    return layer.result(ops.Dense(scale, scale_fraction, bias, bias_fraction), x)


def _einsum_dense(layer: LayerReader, x: Node) -> Node:
    groups, rows, outputs = (layer[key] for key in ("n_inplace", "n_free_data", "n_free_kernel"))
    terms = places(x.shape, layer["inp_tpose_idxs"])
    (x, weights, weight_fraction), (bias, bias_fraction) = _factors(layer, x, "weight"), layer.weights("bias")
    weights, bias = weights.reshape(groups, -1, outputs), bias.reshape(groups, rows, outputs)
    dense = ops.Dense(weights, weight_fraction, bias, bias_fraction, layer.format("accum_t"))
    order = places(layer["out_interpert_shape"], layer["out_tpose_idxs"])
    return layer.result(dense, layer.gathered(x, terms), order=order)


READERS = {
    "Dense": _dense,
    "EinsumDense": _einsum_dense,
    **dict.fromkeys(("Conv1D", "Conv2D", "PointwiseConv1D", "PointwiseConv2D"), _convolution),
    **dict.fromkeys(("DepthwiseConv1D", "DepthwiseConv2D"), _depthwise),
    **dict.fromkeys(("ApplyAlpha", "BatchNormalization"), _scale_and_shift),
}
