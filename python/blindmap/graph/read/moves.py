"""Layers that move elements without changing them, and the windows of convolutions and pools."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blindmap.graph import ops
from blindmap.graph.format import Format, Overflow, Rounding
from blindmap.graph.model import Node
from blindmap.graph.read.layer import LayerReader, places

ElementGroup = tuple[Format | None, np.ndarray, np.ndarray]
"""A format to cast to, if any; places in the output; and the places in the input that they are taken from."""
_SIDES = {"height": ("top", "bottom"), "width": ("left", "right")}


def _axes(layer: LayerReader, x: Node) -> list[str]:
    if layer["data_format"] == "channels_first":
        raise layer.refuse("has its channels first")
    return list(_SIDES)[3 - len(x.shape) :]


def _margins(layer: LayerReader, x: Node, kind: str) -> list[list[int]]:
    return [[layer[f"{kind}_{side}"] or 0 for side in _SIDES[axis]] for axis in _axes(layer, x)]


def _padded(layer: LayerReader, x: Node) -> np.ndarray:
    return np.pad(places(x.shape), [*_margins(layer, x, "pad"), [0, 0]], constant_values=-1)


def windows(layer: LayerReader, x: Node, kind: str) -> np.ndarray:
    """(pixels, window, channels) places in `x`, with -1 for padding. `kind` is "filt" or "pool"."""
    sizes, strides = ([layer[f"{what}_{axis}"] for axis in _axes(layer, x)] for what in (kind, "stride"))
    every = sliding_window_view(_padded(layer, x), (*sizes, x.shape[-1]))
    taken = every[tuple(slice(None, None, stride) for stride in strides)]
    return taken.reshape(-1, np.prod(sizes), x.shape[-1])


def _reshape(layer: LayerReader, x: Node) -> Node:
    # In the C++ it is a reference to its input, whatever type hls4ml records for it.
    return layer.named(ops.Cast(), (x,), x.format)


def _copy(layer: LayerReader, x: Node) -> Node:
    return layer.result(ops.Cast(), x)


def _transpose(layer: LayerReader, x: Node) -> Node:
    return layer.result(ops.Gather(places(x.shape, layer["perm"]).ravel()), x)


def _pad(layer: LayerReader, x: Node) -> Node:
    return _copy(layer, layer.gathered(x, _padded(layer, x)))


def _crop(layer: LayerReader, x: Node) -> Node:
    kept = tuple(slice(before, -after or None) for before, after in _margins(layer, x, "crop"))
    return layer.result(ops.Gather(places(x.shape)[kept].ravel()), x)


def format_groups(
    sign: np.ndarray, integer: np.ndarray, fraction: np.ndarray, rounding: Rounding, overflow: Overflow
) -> list[ElementGroup]:
    """From each element's bits. Those with none are in no group."""
    bits, which = np.unique(np.reshape([sign, integer, fraction], (3, -1)).T, axis=0, return_inverse=True)
    members = [np.flatnonzero(which.ravel() == n) for n in range(len(bits))]
    kept = ((each, where) for each, where in zip(bits, members, strict=True) if each.sum() > 0)
    return [(Format(k, i, f, rounding, overflow), where, where) for (k, i, f), where in kept]


def mapped(layer: LayerReader, x: Node, groups: Sequence[ElementGroup]) -> Node:
    """Outputs in no group are 0."""
    index, parts, taken = np.full(prod(layer.shape), -1), [], 0
    for to, targets, sources in groups:
        part = layer.gathered(x, sources)
        parts.append(layer.cast(part, to) if to else part)
        index[targets], taken = taken + np.arange(len(targets)), taken + len(targets)
    while len(parts) > 1:
        parts = [*map(layer.joined, parts[::2], parts[1::2]), *parts[len(parts) // 2 * 2 :]]
    return _copy(layer, layer.gathered(parts[0] if parts else x, index))


def _quantize_each(layer: LayerReader, x: Node) -> Node:
    """HGQ's quantizer."""
    sign, width, whole = (np.broadcast_to(each[0], x.shape).astype(int) for each in layer["mask_kbi"])
    modes = Rounding(layer["RND"]), Overflow(layer["SAT"])
    return mapped(layer, x, format_groups(sign, whole - sign, width - whole, *modes))


def _resize(layer: LayerReader, x: Node) -> Node:
    if layer["algorithm"] != "nearest" or any(b % a for a, b in zip(x.shape, layer.shape, strict=True)):
        raise layer.refuse("interpolates, or enlarges by a factor that is not an integer")
    nearest = np.ix_(*(np.arange(b) * a // b for a, b in zip(x.shape, layer.shape, strict=True)))
    return layer.result(ops.Gather(places(x.shape)[nearest].ravel()), x)


def _embed(layer: LayerReader, x: Node) -> Node:
    """A word past the table's end is undefined in the C++. Here it is the last."""
    (codes, fraction), width = layer.weights("embeddings"), layer["n_out"]
    words = layer.cast(x, Format(False, layer["vocab_size"].bit_length(), 0, Rounding.TRN_ZERO, Overflow.SAT))
    columns = layer.gathered(words, np.arange(x.size).repeat(width))
    index = layer.shifted(layer.scaled(columns, width), np.arange(width))
    index = layer.cast(index, Format(False, codes.size.bit_length(), 0, overflow=Overflow.SAT))
    table = np.pad(codes.ravel(), (0, (1 << index.format.width) - codes.size), "edge")
    return layer.result(ops.LookupTable(table, fraction, 0), index)


READERS: dict[str, Callable[..., Node]] = {
    "Reshape": _reshape,
    "Transpose": _transpose,
    "ElementMap": lambda layer, x: mapped(layer, x, layer["groups"]),
    "FixedPointQuantizer": _quantize_each,
    "Resize": _resize,
    "Embedding": _embed,
    **dict.fromkeys(("Clone", "Repack"), _copy),
    **dict.fromkeys(("ZeroPadding1D", "ZeroPadding2D"), _pad),
    **dict.fromkeys(("Cropping1D", "Cropping2D"), _crop),
}
