"""Keras's recurrent and attention layers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blindmap.graph.read.layer import places
from blindmap.hls import composite, nonlinear
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.keras_activations import activate, to_numpy
from blindmap.hls.keras_attributes import LAYERS, require_understood

RECURRENT = ("GRU", "LSTM", "SimpleRNN")
ReadPart = Callable[[Any, Tensor], Tensor]
"""(one of a layer's own layers, its input) -> its output."""


def recurrent(net: Builder, layer: Any, x: Tensor, states: Sequence[Tensor] = ()) -> list[Tensor]:
    kind, cell = type(layer).__name__, getattr(layer, "cell", None)
    if kind not in RECURRENT or cell is None or type(layer).__module__.split(".")[0] != "keras":
        raise net.refuse(f"repeats a {kind}, which is not supported. Use Keras's GRU, LSTM or SimpleRNN")
    require_understood(net.layer, layer, LAYERS[kind])
    kernel = to_numpy(cell.kernel)
    bias = np.atleast_2d(to_numpy(cell.bias)) if cell.use_bias else np.zeros((1, kernel.shape[1]))
    sequence, last = composite.Recurrence(
        kind,
        kernel,
        to_numpy(cell.recurrent_kernel),
        np.pad(bias, ((0, 2 - len(bias)), (0, 0))),
        lambda y: activate(net, y, cell.activation),
        lambda y: activate(net, y, cell.recurrent_activation),
        getattr(cell, "reset_after", True),
        layer.go_backwards,
    ).unroll(net, x, states)
    return [sequence if layer.return_sequences else last[0], *last * layer.return_state]


def bidirectional(net: Builder, layer: Any, x: Tensor) -> list[Tensor]:
    (ahead, *first), (back, *second) = (
        recurrent(net, each, x) for each in (layer.forward_layer, layer.backward_layer)
    )
    back = net.gather(back, places(back.shape)[::-1]) if layer.return_sequences else back
    match layer.merge_mode:
        case "concat":
            merged = [net.concatenate(len(ahead.shape) - 1, ahead, back)]
        case "sum" | "ave":
            merged = [net.affine(net.merge("add", ahead, back), 0.5 if layer.merge_mode == "ave" else 1)]
        case "mul":
            merged = [net.merge("multiply", ahead, back)]
        case _:
            merged = [ahead, back]
    return [*merged, *first, *second]


def attention(
    net: Builder, layer: Any, call: dict[str, Any], part: ReadPart, is_quantized: bool
) -> list[Tensor]:
    """`call` has the call's arguments by name. HGQ's layer differs only in its parts."""
    query, mask = call["query"], call.get("attention_mask")
    value = call.get("value") or query
    unread = [name for name in ("query_mask", "value_mask", "key_mask") if call.get(name) is not None]
    if len(query.shape) != 2:
        unread.append("more than one axis of tokens")
    if unread:
        raise net.refuse(f"has {unread[0]}, which is not supported")
    mask = composite.flags(net, mask) if isinstance(mask, Tensor) else mask
    q, k, v = map(
        part,
        (layer._query_dense, layer._key_dense, layer._value_dense),
        (query, call.get("key") or value, value),
    )
    scores = composite.einsum(net, "khd,qhd->hqk", k, q)
    scores = scores if layer._inverse_sqrt_key_dim == 1 else net.affine(scores, layer._inverse_sqrt_key_dim)
    causal = np.tri(scores.shape[1], scores.shape[2]) if call.get("use_causal_mask") else None
    masks = [each for each in (causal, mask) if each is not None]
    if is_quantized and masks:
        raise net.refuse("has a mask, which is supported in Keras's own attention only")
    for each in masks:
        scores = composite.masked(net, scores, each)
    shares = (
        part(layer._softmax, scores)
        if is_quantized
        else replace(nonlinear.softmax(net, scores, -1), inexact=True)
    )
    if isinstance(mask, Tensor) and (layer._dropout or call.get("return_attention_scores")):
        # In these cases Keras gives zeros for a token that may see nothing, and otherwise the mean of all.
        shares = net.merge("multiply", shares, mask)
    output = part(layer._output_dense, composite.einsum(net, "hqk,khd->qhd", shares, v))
    return [output, shares] if call.get("return_attention_scores") else [output]
