"""DepthViT's streaming layers, as hls/nnet_depthvit_stream.h computes them."""

from collections.abc import Callable

import numpy as np

from blindmap.graph import ops
from blindmap.graph.format import Format
from blindmap.graph.model import Node
from blindmap.graph.read.activations import table_by_bits
from blindmap.graph.read.layer import LayerReader, places
from blindmap.graph.read.linear import summed


def _token_dense(layer: LayerReader, x: Node) -> Node:
    return summed(layer, x, places((1, layer["n_tokens"], layer["n_in"])))


def _tokens_in_turn(layer: LayerReader, x: Node, is_depthwise: bool) -> Node:
    """Each token has weights of its own. Only a depthwise layer gives it inputs of its own too."""
    (weights, weight_fraction), (bias, bias_fraction) = layer.weights("weight"), layer.weights("bias")
    weights = weights.reshape(layer["n_tokens"], layer["n_in"], layer["n_out"])
    weights = weights if is_depthwise else np.hstack(list(weights))[None]
    bias = bias.reshape(len(weights), 1, -1)
    return layer.result(ops.Dense(weights, weight_fraction, bias, bias_fraction, layer.format("accum_t")), x)


def _attention(layer: LayerReader, query: Node, key: Node, value: Node) -> Node:
    """Each inner tensor has the axes (key's depth, query's depth, filter)."""
    depths = layer["n_tokens"]
    shape = (depths, depths, query.size // depths)
    tokens, every = places(shape[1:]), places(shape)

    def spread(x: Node, index: np.ndarray) -> Node:
        return layer.gathered(x, np.broadcast_to(index, shape))

    def inner(part: str, op: ops.Op, to: Format, *operands: Node, size: int = every.size) -> Node:
        return layer.part(op, operands, size, to, part)

    def looked_up(table: str, x: Node) -> Node:
        return inner(
            table, table_by_bits(layer, f"{table}_table", x), layer.format(f"{table}_table_t"), x, size=x.size
        )

    scores = inner(
        "exp_in", ops.Dot(1), layer.format("exp_in_t"), spread(query, tokens), spread(key, tokens[:, None])
    )
    powers = looked_up("exp", scores)
    terms = np.moveaxis(every, summed_axis := 0 if layer["over_depths"] else 2, -1)
    count, length = terms.size // terms.shape[-1], terms.shape[-1]
    adding = ops.Dense(np.ones((1, length, 1)), 0, np.zeros((1, count, 1)), 0, layer.format("total_t"))
    totals = inner(
        "inverse_in", adding, layer.format("inverse_in_t"), layer.gathered(powers, terms), size=count
    )
    inverses = spread(looked_up("inverse", totals), np.expand_dims(places(terms.shape[:2]), summed_axis))
    shares = inner("shares", ops.Dot(1), layer.format("share_t"), powers, inverses)
    by_key = np.moveaxis(every, 0, -1), np.broadcast_to(tokens.T, (*shape[1:], depths))
    mixing = ops.Dot(depths, layer.format("accum_t"), casts_products=False)
    return layer.result(mixing, *map(layer.gathered, (shares, value), by_key))


READERS: dict[str, Callable[..., Node]] = {
    "ResidualBranch": lambda layer, x: layer.result(ops.Cast(), x),
    "TokenDense": _token_dense,
    "DepthwiseEmbedding": lambda layer, x: _tokens_in_turn(layer, x, True),
    "WideDense": lambda layer, x: _tokens_in_turn(layer, x, False),
    "CrossDepthAttention": _attention,
}
