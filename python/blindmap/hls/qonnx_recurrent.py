"""ONNX's GRU, LSTM and RNN, with their default activations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from blindmap.graph.read.layer import places
from blindmap.hls import composite, tables
from blindmap.hls.builder import Builder, Tensor

# ONNX's gates in Keras's order.
_GATES = {"GRU": [0, 1, 2], "LSTM": [0, 2, 3, 1], "RNN": [0]}
_ACTIVATIONS = {"GRU": [b"Sigmoid", b"Tanh"], "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"], "RNN": [b"Tanh"]}


def read_recurrent(
    net: Builder,
    kind: str,
    settings: dict[str, Any],
    constants: Sequence[Any],
    shapes: Sequence[Any],
    *given: Tensor,
) -> list[Tensor]:
    padded: list[Any] = [*constants, *[None] * (4 - len(constants))]
    _, kernels, recurrents, biases, *rest = padded
    usual = _ACTIVATIONS[kind] * len(kernels)
    if settings.get("activations", usual)[: len(usual)] != usual:
        raise net.refuse("has activations of its own, which is not supported")
    if len(given) > 1 or any(each is not None and each.any() for each in rest):
        raise net.refuse("has a first state, sequence lengths or peepholes, which is not supported")
    if shapes[0][1] != 1:
        raise net.refuse("works across events. In torch, give it batch_first=True")
    x, units = net.reshape(given[0], (shapes[0][0], shapes[0][2])), settings["hidden_size"]
    order, sequences, states = places((len(_GATES[kind]), units))[_GATES[kind]].ravel(), [], []
    for direction, (kernel, recurrent) in enumerate(zip(kernels, recurrents, strict=True)):
        backwards = bool(direction) or settings.get("direction") == b"reverse"
        sequence, last = composite.Recurrence(
            "SimpleRNN" if kind == "RNN" else kind,
            kernel[order].T,
            recurrent[order].T,
            np.zeros((2, order.size)) if biases is None else biases[direction].reshape(2, -1)[:, order],
            lambda y: tables.table(net, y, "tanh", np.tanh),
            lambda y: tables.table(net, y, "sigmoid", expit),
            bool(settings.get("linear_before_reset")),
            backwards,
        ).unroll(net, x)
        sequences.append(net.gather(sequence, places(sequence.shape)[:: -1 if backwards else 1]))
        states.append(last)
    lasts = [net.concatenate(0, *each) for each in zip(*states, strict=True)]
    made = zip([net.concatenate(1, *sequences), *lasts], [(x.shape[0],), *[()] * len(lasts)], strict=True)
    shaped = [(y, (*steps, len(kernels), 1, units)) for y, steps in made]
    return [net.reshape(y, shape[shape[0] == 1 :]) for y, shape in shaped]
