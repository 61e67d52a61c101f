"""Activations as hls4ml layers: exact ones from pieces that are exact, and the rest as tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from hls4ml.model.types import NamedType
from scipy import special

from blindmap.graph import Format, Overflow, Rounding
from blindmap.hls import spatial
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.exactness import MAX_WEIGHT_BITS, grid_step, is_fixed_point, rounded_to_odd
from blindmap.hls.precision import derived_format
from blindmap.hls.quantizer import precision
from blindmap.hls4ml_private import EXACT_SOFTMAX

TABLE_BITS = 10
MAX_EXACT_TABLE_BITS = 12
THRESHOLD_FRACTION = 20
# Integer bits past which ELU, GELU and their like are straight.
_LINEAR_FROM = 4
_ZOOM_BITS = 6
TABLE_MARGIN = 16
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


def table(
    net: Builder,
    x: Tensor,
    name: str,
    function: Callable[[np.ndarray], np.ndarray],
    positive: bool = False,
    exact_bits: int = MAX_EXACT_TABLE_BITS,
    limit: float = np.inf,
) -> Tensor:
    """Exact if a narrow quantizer comes before, and the values are fixed-point or a quantizer comes after.

    With `positive`, the function need not be defined below 0, and a pole at 0 takes its neighbour's value.
    Past `limit`, whatever follows saturates anyway.
    """
    if ideal := net.evaluated(x, lambda v: function(v.ravel().astype(np.float32))):
        return ideal
    approximation = net.approximation

    def values_of(of: Format) -> np.ndarray:
        reals = (np.arange(1 << of.width) - (of.signed << (of.width - 1))) * of.step
        with np.errstate(all="ignore"):
            values = np.array(function((np.abs(reals) if positive else reals).astype(np.float32)), np.float64)
        values = values.clip(-limit, limit)
        if positive and not np.isfinite(values[zero := int(np.argmax(reals == 0))]):
            values[zero] = values[(zero + 1) % len(values)]
        if not np.isfinite(values).all():
            raise net.refuse(f"applies {name}, which is not finite on all of {of}")
        return values

    if x.format and x.format.width <= exact_bits:
        return _rounded_table(net, x, x.format, values_of(x.format), name)
    whole = derived_format(x.values, approximation)
    if not positive and np.isfinite(seen := x.values.seen).all() and seen.size:
        # An exponential's values in the margin of its input would leave no bits for those that events have.
        ends = np.abs(function(np.array([seen.min(), 0, seen.max()], np.float32)))
        limit = min(limit, TABLE_MARGIN * max(float(np.nan_to_num(ends).max()), 1))
    is_smooth = not (approximation.precision or name.startswith("quantized"))
    if is_smooth and not positive and whole.integer > _LINEAR_FROM and (slope := _far_slope(function)):
        # Such as a GELU: a table of what it adds to a ReLU need not span a large input.
        clipped = net.quantize(
            x, Format(True, _LINEAR_FROM, MAX_EXACT_TABLE_BITS + approximation.bits, *_NEAREST)
        )
        rest = table(net, clipped, name, lambda v: function(v) - slope * np.maximum(v, 0))
        return net.merge("add", net.affine(net.relu(x), slope), rest)
    interpolates = is_smooth and approximation.events is not None and approximation.bits > TABLE_BITS
    bits = MAX_EXACT_TABLE_BITS if interpolates and approximation.bits > 14 else TABLE_BITS
    index = Format(False, whole.integer, bits - whole.integer, *_NEAREST)
    index = index if positive else _table_input(values_of, whole.integer, bits)
    net.depart(f"{name} is a table of {1 << bits:,} values" + ", with straight lines between" * interpolates)
    if not interpolates:
        return _rounded_table(net, x, index, values_of(index), name)
    if not (positive and bits == MAX_EXACT_TABLE_BITS):
        return _interpolated(net, x, index, values_of(index), name)
    # Such a function is steep near 0, so a second table covers the first entries of the other more finely.
    near = replace(index, integer=index.integer - _ZOOM_BITS, fraction=index.fraction + _ZOOM_BITS)
    wide_values, near_values, join = values_of(index), values_of(near), 1 << (bits - _ZOOM_BITS - 1)
    wide_values[:join], near_values[join << _ZOOM_BITS :] = wide_values[join], wide_values[join]
    coarse = _interpolated(net, x, index, wide_values, name)
    fine = _interpolated(net, x, near, near_values - wide_values[join], name)
    return replace(net.merge("add", coarse, fine), inexact=True)


def _interpolated(net: Builder, x: Tensor, index: Format, values: np.ndarray, name: str) -> Tensor:
    fine = net.quantize(x, replace(index, fraction=index.fraction + net.approximation.bits - 4))
    floor = replace(index, rounding=Rounding.TRN)
    slopes = np.append(np.diff(values), 0) / index.step
    start, slope_there = (_rounded_table(net, fine, floor, each, name) for each in (values, slopes))
    along = net.merge("multiply", slope_there, net.merge("subtract", fine, net.quantize(fine, floor)))
    return replace(net.merge("add", start, along), inexact=True)


def _far_slope(function: Callable[[np.ndarray], np.ndarray]) -> float:
    """Of a function that ends as a straight line to the right, and else 0."""
    with np.errstate(all="ignore"):
        near, far = np.diff(function(np.array([32, 48, 64], np.float32))) / 16
    return float(far) if abs(far) > 0.01 and np.isfinite(far) and np.isclose(near, far) else 0


def _rounded_table(net: Builder, x: Tensor, index: Format, values: np.ndarray, name: str) -> Tensor:
    bits = net.approximation.constant_bits - 1
    exact, step = is_fixed_point(values[:, None], max(bits, MAX_WEIGHT_BITS)), grid_step(values, bits)
    y = look_up(net, net.quantize(x, index), values if exact else rounded_to_odd(values, step))
    if not exact:
        net.depart(
            f"{name} is a table, whose values are rounded to {bits + 1} bits", y, round(-np.log2(step)) - 1
        )
    return y


def look_up(net: Builder, x: Tensor, values: np.ndarray) -> Tensor:
    """`values` are for each code of `x`, a quantizer's result, from the least."""
    assert x.format
    entry = {"class_name": "UnaryLUT", "activation": "unary_lut", "index": x.format}
    # hls4ml indexes by the raw bits, so negative codes come last.
    return net.add(entry | {"table_data": np.roll(values, x.format.signed * len(values) // 2)}, x.shape, x)


def _table_input(values_of: Callable[[Format], np.ndarray], most_integer_bits: int, bits: int) -> Format:
    """Over the shortest range outside which the function is flat."""
    integers = range(min(most_integer_bits, 0), most_integer_bits + 1)
    formats = [Format(True, i, bits - 1 - i, *_NEAREST) for i in integers]
    widest = values_of(formats[-1])
    tolerance = np.ptp(widest) / 2**bits
    return next(f for f in formats if np.allclose(values_of(f)[[0, -1]], widest[[0, -1]], 0, tolerance))


def softmax(net: Builder, x: Tensor, axis: int) -> Tensor:
    """hls4ml reads its tables by their inputs' top bits, so each input is cut to the range that matters."""
    net.depart("a softmax is approximated with tables")
    axis %= len(x.shape)
    if ideal := net.evaluated(x, lambda v: special.softmax(v, axis + 1)):
        return ideal
    if net.approximation.events is not None and net.approximation.bits > MAX_EXACT_TABLE_BITS:
        return _fine_softmax(net, x, axis)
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
    return net.quantize(shares, replace(values, fraction=net.approximation.constant_bits - 1))


def _fine_softmax(net: Builder, x: Tensor, axis: int) -> Tensor:
    """From tables with straight lines between their values, where hls4ml's are too coarse."""
    x, bits = net.narrow(x), net.approximation.bits
    below = net.merge("subtract", spatial.reduced(net, x, [axis], "max"), x)
    powers = table(
        net, net.quantize(below, Format(False, 4, bits + 2, *_NEAREST)), "exp", lambda v: np.exp(-v), True
    )
    total = spatial.reduced(net, powers, [axis], "sum")
    return replace(
        net.merge("multiply", powers, table(net, total, "1 / x", lambda v: 1 / np.maximum(v, 0.5), True)),
        inexact=True,
    )
