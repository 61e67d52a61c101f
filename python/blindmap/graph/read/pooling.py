"""Maximum and average pooling. The streamed templates cast each input to the accumulator first."""

from dataclasses import replace

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import ops
from blindmap.graph.format import Rounding
from blindmap.graph.model import Node
from blindmap.graph.read.layer import LayerReader, places
from blindmap.graph.read.moves import windows


def _pool(layer: LayerReader, x: Node) -> Node:
    whole = layer.kind.startswith("Global")
    seen = places(x.shape).reshape(1, -1, x.shape[-1]) if whole else windows(layer, x, "pool")
    seen = seen.swapaxes(1, 2).reshape(-1, seen.shape[1])
    accumulator, largest = layer.format("accum_t"), layer["pool_op"] == "Max"
    if layer.streamed and (seen < 0).any():
        raise layer.refuse("is streamed and padded")
    steps = [(layer[f"pool_{axis}"], layer[f"stride_{axis}"]) for axis in ("height", "width")]
    if layer.streamed and len(x.shape) == 3 and not whole and any(size != stride for size, stride in steps):
        raise InputError(
            f"Layer {layer.name!r} is a streamed 2-D pool whose stride is not its size, on which hls4ml's "
            "own C++ aborts. Make them equal, or use io_parallel."
        )
    # hls4ml pads a maximum with the top bit alone, which is mid-range if the type has no sign.
    top_bit = (-1 if x.format.signed else 1) << (x.format.width - 1)
    pools, columns = layer.gathered(x, seen, top_bit if largest else 0), places(seen.shape)
    if layer.streamed:
        pools = layer.cast(pools, accumulator)
    if largest:
        return layer.result(ops.Cast(), layer.cast(layer.tree(pools, columns), accumulator))

    if layer.streamed and not whole:
        total = layer.tree(pools, columns, accumulator)
    else:
        summing = ops.Dot(seen.shape[1], accumulator, casts_products=False)
        total = layer.part(summing, (pools, layer.constant(1, 0, pools.size)), len(seen), accumulator)
    counts = np.full(len(seen), seen.shape[1]) if layer["count_pad"] else (seen >= 0).sum(axis=1)
    return layer.result(ops.Cast(), _divided(layer, total, counts))


def _divided(layer: LayerReader, x: Node, divisors: np.ndarray) -> Node:
    """Towards zero, as a product with reciprocals that are too near to change any quotient."""
    fraction = x.format.width + int(divisors.max()).bit_length()
    reciprocals = -(-(1 << fraction) // divisors.astype(object))
    spare = min((value & -value).bit_length() for value in reciprocals) - 1
    if (reciprocals >> spare).max() >> 62:
        raise layer.refuse(f"divides a sum of {x.format.width} bits")
    return layer.scaled(
        x, reciprocals >> spare, fraction - spare, replace(x.format, rounding=Rounding.TRN_ZERO)
    )


READERS = dict.fromkeys(("Pooling1D", "Pooling2D", "GlobalPooling1D", "GlobalPooling2D"), _pool)
