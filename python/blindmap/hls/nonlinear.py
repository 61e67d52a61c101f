"""Activations as hls4ml layers: exact ones from pieces that are exact, and the rest as tables."""

from dataclasses import replace
from typing import Any

import numpy as np
from hls4ml.model.types import NamedType
from scipy import special

from blindmap.graph import Format, Overflow, Rounding
from blindmap.hls import spatial
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.quantizer import precision
from blindmap.hls.tables import MAX_EXACT_TABLE_BITS, NEAREST, table
from blindmap.hls4ml_private import EXACT_SOFTMAX

THRESHOLD_FRACTION = 20


def leaky(net: Builder, x: Tensor, slope: Any) -> Tensor:
    x = net.narrow(x)
    positive = net.relu(x)
    return net.merge("add", positive, net.affine(net.merge("subtract", x, positive), slope))


def clip(net: Builder, x: Tensor, low: float, high: float) -> Tensor:
    x = net.narrow(x)
    if np.isfinite(low):
        x = net.affine(net.relu(net.affine(x, shift=-low)), shift=low) if low else net.relu(x)
    return net.affine(net.relu(net.affine(x, -1, high)), -1, high) if np.isfinite(high) else x


def relu(net: Builder, x: Tensor, slope: float, cap: float | None, threshold: float) -> Tensor:
    """Keras's."""
    if threshold:
        raise net.refuse(f"is a ReLU that jumps at {threshold:g}, which is not supported. Use threshold=0")
    x = leaky(net, x, slope) if slope else net.relu(x)
    return x if cap is None else clip(net, x, -np.inf, float(cap))


def _negative(net: Builder, x: Tensor) -> Tensor:
    """-1 below zero, and 0 elsewhere."""
    return net.quantize(x, Format(True, 0, 0, Rounding.TRN, Overflow.SAT))


def binary(net: Builder, x: Tensor, low: Any, high: Any) -> Tensor:
    """`low` below zero, and `high` elsewhere."""
    return net.affine(_negative(net, x), high - low, high)


def ternary(net: Builder, x: Tensor, threshold: float) -> Tensor:
    """The sign of x where its size reaches the threshold, and 0 elsewhere."""
    edge = np.ceil(np.ldexp(threshold, THRESHOLD_FRACTION)) / 2**THRESHOLD_FRACTION
    sides = []
    for sign in (1, -1):
        entry = {"class_name": "ApplyAlpha", "n_filt": 1, "scale_data": np.full(1, float(sign))}
        sides.append(_negative(net, net.add(entry | {"bias_data": np.full(1, -edge)}, x.shape, x)))
    return net.merge("subtract", *sides)


def softmax(net: Builder, x: Tensor, axis: int) -> Tensor:
    """hls4ml reads its tables by their inputs' top bits, so each input is cut to the range that matters."""
    net.depart("a softmax is approximated with tables")
    axis %= len(x.shape)
    if ideal := net.evaluated(x, lambda v: special.softmax(v, axis + 1)):
        return ideal
    if net.approximation.events is not None and net.approximation.bits > MAX_EXACT_TABLE_BITS:
        return _fine_softmax(net, x, axis)
    sum_integer = x.shape[axis].bit_length()
    values = Format(False, 1, 17, *NEAREST)
    types = {
        "inp_norm_t": Format(False, 4, MAX_EXACT_TABLE_BITS - 4, *NEAREST),
        "inv_inp_t": Format(False, sum_integer, MAX_EXACT_TABLE_BITS - sum_integer, *NEAREST),
        "exp_table_t": values,
        "inv_table_t": values,
    }
    entry = {key: NamedType(f"softmax_{key}_{of.integer}", precision(of)) for key, of in types.items()}
    entry |= {
        "class_name": "Softmax",
        "activation": "softmax",
        "implementation": "stable",
        EXACT_SOFTMAX: True,
        "table_inputs": (types["inp_norm_t"], types["inv_inp_t"]),
    }
    entry |= {"n_outer": int(np.prod(x.shape[:axis])), "n_inner": int(np.prod(x.shape[axis + 1 :]))}
    entry |= {"axis": axis + 1, "inv_table_size": 1 << MAX_EXACT_TABLE_BITS}
    shares = net.add(entry, x.shape, net.narrow(x))
    return net.quantize(shares, replace(values, fraction=net.approximation.constant_bits - 1))


def _fine_softmax(net: Builder, x: Tensor, axis: int) -> Tensor:
    """From tables with straight lines between their values, where hls4ml's are too coarse."""
    x, bits = net.narrow(x), net.approximation.bits
    below = net.merge("subtract", spatial.reduced(net, x, [axis], "max"), x)
    powers = table(
        net, net.quantize(below, Format(False, 4, bits + 2, *NEAREST)), "exp", lambda v: np.exp(-v), True
    )
    total = spatial.reduced(net, powers, [axis], "sum")
    return replace(
        net.merge("multiply", powers, table(net, total, "1 / x", lambda v: 1 / np.maximum(v, 0.5), True)),
        inexact=True,
    )
