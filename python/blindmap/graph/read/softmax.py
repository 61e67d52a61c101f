"""hls4ml's `stable` and `latency` softmax: exp and reciprocal tables, read by their inputs' top bits."""

from collections.abc import Callable

import numpy as np

from blindmap.graph import ops
from blindmap.graph.format import Format, Overflow, Rounding
from blindmap.graph.model import Node
from blindmap.graph.read.activations import every_value, expf, single, table_bits
from blindmap.graph.read.layer import LayerReader, places


def softmax(layer: LayerReader, x: Node) -> Node:
    if layer["implementation"] not in ("stable", "latency"):
        raise layer.refuse(f"is a softmax of the {layer['implementation']} kind")
    outer, inner = (x.size // x.shape[-1], 1) if layer.streamed else (layer["n_outer"], layer["n_inner"])
    slices = places((outer, x.size // outer // inner, inner), (0, 2, 1)).reshape(outer * inner, -1)
    owner = np.argsort(slices.ravel()) // slices.shape[1]
    exp_entries, inverse_entries = (
        int(layer[f"{n}_table_size"] or layer["table_size"]) for n in ("exp", "inv")
    )
    scale = single(np.array(layer["exp_scale"] or 1.0))

    if layer["implementation"] == "stable" and layer["subtracts_maximum"]:
        # As before hls4ml 1.2.
        top, whole = layer.gathered(layer.tree(x, slices), owner), x.format.signed + x.format.integer
        below = Format(True, whole - 1, x.format.fraction, Rounding.RND, Overflow.SAT)
        x = layer.cast(layer.add(x, top, True, below), x.format)
    elif layer["implementation"] == "stable":
        if layer["inp_norm_t"]:
            distance = layer.format("inp_norm_t")
        else:
            distance = Format(False, x.format.integer, x.format.fraction)
            exp_entries = min(inverse_entries, 1 << distance.width) if x.format.signed else exp_entries
        x, scale = layer.add(layer.gathered(layer.tree(x, slices), owner), x, True, distance), -scale
    powers = _by_top_bits(
        layer, x, exp_entries, lambda x: expf(single(x * scale)), layer.format("exp_table_t")
    )
    powers = layer.cast(powers, accumulator := layer.format("accum_t"))
    summed = layer.format("inv_inp_t" if layer["inv_inp_t"] else "exp_table_t")
    total = layer.cast(layer.tree(powers, slices, accumulator), summed)
    inverse = _by_top_bits(layer, total, inverse_entries, _reciprocal, layer.format("inv_table_t"))
    return layer.result(ops.Dot(1), powers, layer.gathered(inverse, owner))


def _reciprocal(x: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return single(1 / x)


def _by_top_bits(
    layer: LayerReader, x: Node, entries: int, function: Callable[[np.ndarray], np.ndarray], to: Format
) -> Node:
    dropped = x.format.width - table_bits(layer, entries)
    if dropped < 0:
        raise layer.refuse(f"has a table of {entries:,} entries for {x.format.width} input bits")
    index = Format(x.format.signed, x.format.integer, x.format.fraction - dropped)
    return layer.table(layer.cast(x, index), function(single(every_value(index))), to)
