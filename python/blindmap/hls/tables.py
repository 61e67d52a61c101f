"""A function of one value as look-up tables: exact where its input is narrow, and else close."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from blindmap.graph import Format, Overflow, Rounding
from blindmap.hls.builder import Builder, Tensor
from blindmap.hls.exactness import MAX_WEIGHT_BITS, grid_step, is_fixed_point, rounded_to_odd
from blindmap.hls.precision import derived_format

Function = Callable[[np.ndarray], np.ndarray]
TABLE_BITS = 10
MAX_EXACT_TABLE_BITS = 12
TABLE_MARGIN = 16
NEAREST = Rounding.RND_CONV, Overflow.SAT
# Integer bits past which ELU, GELU and their like are straight.
_LINEAR_FROM = 4
# A finer table covers the middle of a coarser one with so many more fraction bits, so many times at most.
_ZOOM_BITS, _MOST_ZOOMS = 5, 4
# With no events to judge by: the longest step between entries, and the largest value.
_LONGEST_STEP, _LARGEST_VALUE = 2.0**-5, 2.0**8


def table(
    net: Builder,
    x: Tensor,
    name: str,
    function: Function,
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
        values = _at(function, np.abs(_entries(of)) if positive else _entries(of)).clip(-limit, limit)
        if positive and not np.isfinite(values[zero := int(np.argmax(_entries(of) == 0))]):
            values[zero] = values[(zero + 1) % len(values)]
        if not np.isfinite(values).all():
            raise net.refuse(f"applies {name}, which is not finite on all of {of}. Quantize its input")
        return values

    if x.format and x.format.width <= exact_bits:
        return _rounded_table(net, x, x.format, values_of(x.format), name)
    whole, is_smooth = derived_format(x.values, approximation), not name.startswith("quantized")
    if is_smooth and not positive and whole.integer > _LINEAR_FROM and (slope := _far_slope(function)):
        # Such as a GELU: a table of what it adds to a ReLU need not span a large input.
        clipped = net.quantize(
            x, Format(True, _LINEAR_FROM, MAX_EXACT_TABLE_BITS + approximation.bits, *NEAREST)
        )
        rest = table(net, clipped, name, lambda v: function(v) - slope * np.maximum(v, 0))
        return net.merge("add", net.affine(net.relu(x), slope), rest)
    if not positive:
        limit = min(limit, _useful_size(net, x, whole, name, function))

    is_measured = approximation.events is not None
    bits = MAX_EXACT_TABLE_BITS if is_measured and approximation.bits > 14 else TABLE_BITS
    index = Format(False, whole.integer, bits - whole.integer, *NEAREST)
    index = index if positive else _table_input(values_of, whole.integer, bits, bits)
    if is_measured:
        interpolates = is_smooth and approximation.bits > TABLE_BITS
    else:
        interpolates = is_smooth and (positive or index.step > _LONGEST_STEP or whole.fraction > TABLE_BITS)
    net.depart(
        f"{name} is a table of {1 << bits:,} values"
        + (", with straight lines between" if interpolates else "")
    )
    if not interpolates:
        return _rounded_table(net, x, index, values_of(index), name)
    index = index if positive else _table_input(values_of, whole.integer, bits, approximation.bits)
    return _zoomed(net, x, index, values_of, name)


def _entries(index: Format) -> np.ndarray:
    return (np.arange(1 << index.width) - (index.signed << (index.width - 1))) * index.step


@np.errstate(all="ignore")
def _at(function: Function, points: object) -> np.ndarray:
    return np.array(function(np.asarray(points, np.float32)), np.float64)


def _useful_size(net: Builder, x: Tensor, whole: Format, name: str, function: Function) -> float:
    """An exponential's values at the end of its input would leave no bits for those that events have."""
    if given := net.approximation.precision:
        return 2.0**given.integer
    if np.isfinite(seen := x.values.seen).all() and seen.size:
        return TABLE_MARGIN * max(np.nan_to_num(np.abs(_at(function, [seen.min(), 0, seen.max()]))).max(), 1)
    if not np.abs(_at(function, np.array([-1, 1]) * 2.0**whole.integer)).max() <= _LARGEST_VALUE:
        net.needs_events(f"applies {name}, whose values may be too large for a table")
    return _LARGEST_VALUE


def _zoomed(
    net: Builder, x: Tensor, index: Format, values_of: Callable[[Format], np.ndarray], name: str
) -> Tensor:
    """Where the function bends too sharply near 0, a finer table holds what a straight line there misses."""
    seen, values, parts = x.values.seen, values_of(index), []
    spread = np.interp(seen, _entries(index), values).std() if seen.size else 1
    for zooms in range(_MOST_ZOOMS + 1):
        finer = replace(index, integer=index.integer - _ZOOM_BITS, fraction=index.fraction + _ZOOM_BITS)
        edge, coarse, fine, wanted = (
            2.0 ** (finer.integer - 1),
            _entries(index),
            _entries(finer),
            values_of(finer),
        )
        missed = np.abs(np.interp(fine, coarse, values_of(index)) - wanted)
        allowed = np.maximum(np.abs(wanted), spread) * 2.0 ** (4 - net.approximation.bits)
        if not (missed > allowed).any() or (seen.size and not (np.abs(seen) < edge).any()):
            break
        if zooms == _MOST_ZOOMS:
            if index.step > _LONGEST_STEP:
                net.needs_events(f"applies {name} to values whose range is too wide for a table")
            break
        ends = np.array([-edge, edge])
        there = np.interp(ends if index.signed else [edge, edge], coarse, values_of(index))
        taken = values_of(index) - values
        values = np.where(np.abs(coarse) < edge, np.interp(coarse, ends, there) - taken, values)
        parts.append(_interpolated(net, x, index, values, name))
        index, values = finer, np.where(np.abs(fine) < edge, wanted - np.interp(fine, ends, there), 0)
    return replace(net.merge("add", _interpolated(net, x, index, values, name), *parts), inexact=True)


def _interpolated(net: Builder, x: Tensor, index: Format, values: np.ndarray, name: str) -> Tensor:
    fine = net.quantize(x, replace(index, fraction=index.fraction + net.approximation.bits - 4))
    floor = replace(index, rounding=Rounding.TRN)
    slopes = np.append(np.diff(values), 0) / index.step
    start, slope_there = (_rounded_table(net, fine, floor, each, name) for each in (values, slopes))
    along = net.merge("multiply", slope_there, net.merge("subtract", fine, net.quantize(fine, floor)))
    return net.merge("add", start, along)


def _far_slope(function: Function) -> float:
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


def _table_input(
    values_of: Callable[[Format], np.ndarray], most_integer_bits: int, bits: int, flat_bits: int
) -> Format:
    """Over the shortest range outside which the function is flat, to so many bits."""
    integers = range(min(most_integer_bits, 0), most_integer_bits + 1)
    formats = [Format(True, i, bits - 1 - i, *NEAREST) for i in integers]
    widest = values_of(formats[-1])
    tolerance = min(np.ptp(widest), TABLE_MARGIN) / 2**flat_bits
    return next(f for f in formats if np.allclose(values_of(f)[[0, -1]], widest[[0, -1]], 0, tolerance))
