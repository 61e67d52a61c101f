"""Activations as hls4ml layers: exact ones from pieces that are exact, and the rest as tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from hls4ml.model.types import NamedType

from blindmap.graph import Format, Overflow, Rounding
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.exactness import grid_step, is_fixed_point, rounded_to_odd
from blindmap.hls.quantizer import precision
from blindmap.hls4ml_private import EXACT_SOFTMAX

TABLE_BITS = 10
MAX_EXACT_TABLE_BITS = 12
THRESHOLD_FRACTION = 20
_NEAREST = Rounding.RND_CONV, Overflow.SAT


def leaky(net: Builder, x: Tensor, slope: Any) -> Tensor:
    x = net.narrow(x)
    positive = net.relu(x)
    return net.merge("add", positive, net.affine(net.merge("subtract", x, positive), slope))


def clip(net: Builder, x: Tensor, low: float, high: float) -> Tensor:
    x = net.narrow(x)
    if np.isfinite(low):
        x = net.affine(net.relu(net.affine(x, shift=-low)), shift=low) if low else net.relu(x)
    return net.affine(net.relu(net.affine(x, -1, high)), -1, high) if np.isfinite(high) else x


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


def table(net: Builder, x: Tensor, name: str, function: Callable[[np.ndarray], np.ndarray]) -> Tensor:
    """Exact if a narrow quantizer comes before, and the values are fixed-point or a quantizer comes after."""
    bits = net.approximation.precision.width - 1

    def values_of(of: Format) -> np.ndarray:
        codes = np.arange(1 << of.width) - (of.signed << (of.width - 1))
        values = np.asarray(function((codes * of.step).astype(np.float32)), np.float64)
        if not np.isfinite(values).all():
            raise net.refuse(f"applies {name}, which is not finite on all of {of}")
        return values

    index = x.format
    if index is None or index.width > MAX_EXACT_TABLE_BITS:
        index = _table_input(values_of, net.approximation.precision.integer)
        net.depart(f"{name} is a table, whose input is rounded to {index}")
    values = values_of(index)
    exact, step = is_fixed_point(values[:, None], bits), grid_step(values, bits)
    values = values if exact else rounded_to_odd(values, step)
    # hls4ml indexes by the raw bits, so negative codes come last.
    entry = {"class_name": "UnaryLUT", "activation": "unary_lut"}
    y = net.add(
        entry | {"table_data": np.roll(values, index.signed * len(values) // 2)},
        x.shape,
        net.quantize(x, index),
    )
    if not exact:
        net.depart(
            f"{name} is a table, whose values are rounded to {bits + 1} bits", y, round(-np.log2(step)) - 1
        )
    return y


def _table_input(values_of: Callable[[Format], np.ndarray], most_integer_bits: int) -> Format:
    """Over the shortest range outside which the function is flat."""
    formats = [Format(True, i, TABLE_BITS - 1 - i, *_NEAREST) for i in range(max(most_integer_bits, 0) + 1)]
    widest = values_of(formats[-1])
    tolerance = np.ptp(widest) / 2**TABLE_BITS
    return next(f for f in formats if np.allclose(values_of(f)[[0, -1]], widest[[0, -1]], 0, tolerance))


def softmax(net: Builder, x: Tensor, axis: int) -> Tensor:
    """hls4ml reads its tables by their inputs' top bits, so each input is cut to the range that matters."""
    net.depart("a softmax is approximated with tables")
    axis %= len(x.shape)
    sum_integer = x.shape[axis].bit_length()
    values = Format(False, 1, 17, *_NEAREST)
    types = {
        "inp_norm_t": Format(False, 4, MAX_EXACT_TABLE_BITS - 4, *_NEAREST),
        "inv_inp_t": Format(False, sum_integer, MAX_EXACT_TABLE_BITS - sum_integer, *_NEAREST),
        "exp_table_t": values,
        "inv_table_t": values,
    }
    entry = {key: NamedType(f"softmax_{key}_{of.integer}", precision(of)) for key, of in types.items()}
    entry |= {
        "class_name": "Softmax",
        "activation": "softmax",
        "implementation": "stable",
        EXACT_SOFTMAX: True,
    }
    entry |= {"n_outer": int(np.prod(x.shape[:axis])), "n_inner": int(np.prod(x.shape[axis + 1 :]))}
    entry |= {"axis": axis + 1, "inv_table_size": 1 << MAX_EXACT_TABLE_BITS}
    shares = net.add(entry, x.shape, net.narrow(x))
    return net.quantize(shares, replace(values, fraction=net.approximation.precision.width - 1))
