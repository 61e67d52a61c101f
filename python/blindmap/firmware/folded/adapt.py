"""Rewrites a graph into an equal one whose sums the engine can make: exact, with the bias no finer."""

from dataclasses import replace

import numpy as np

from blindmap.errors import InputError
from blindmap.firmware.folded.records import signed_width
from blindmap.graph import Graph, Node, ops
from blindmap.graph.ranges import Accumulation, analyse
from blindmap.graph.simplify import simplify

OPERATIONS = (ops.Input, ops.Cast, ops.Relu, ops.Add, ops.Gather, ops.LookupTable, ops.Dense, ops.Dot)


def refuse(layer: str, reason: str) -> InputError:
    return InputError(f"The folded engine cannot run layer {layer!r}: {reason}.")


def adapt(graph: Graph, weight_width: int) -> Graph:
    for node in graph.nodes:
        if type(node.op) not in OPERATIONS:
            raise refuse(node.name, f"it has no instruction for {type(node.op).__name__}. Use --rtl unrolled")
    graph = simplify(graph)
    bounds = analyse(graph)
    nodes = []
    for node in graph.nodes:
        if bounds[node.name].accumulation is Accumulation.STEPWISE:
            raise refuse(node.name, "its accumulator rounds or saturates term by term. Widen the accumulator")
        if isinstance(node.op, ops.Dense):
            source = graph[node.inputs[0]]
            node = replace(node, op=(op := _shortened(node.op, source.format.fraction, weight_width)))
            if (finer := op.bias_fraction - op.weight_fraction) > source.format.fraction:
                format = replace(source.format, fraction=finer)
                nodes.append(Node(f"{node.name} (input)", ops.Cast(), node.inputs, source.shape, format))
                node = replace(node, inputs=(nodes[-1].name,))
        if isinstance(node.op, ops.Dense | ops.Dot) and (wrapping := node.op.accumulator):
            exact = replace(node.op, accumulator=None)
            nodes.append(replace(node, name=f"{node.name} (accumulator)", op=exact, format=wrapping))
            node = replace(node, op=ops.Cast(), inputs=(nodes[-1].name,))
        nodes.append(node)
    return Graph(tuple(nodes), graph.output_names)


def _shortened(op: ops.Dense, input_fraction: int, weight_width: int) -> ops.Dense:
    """Drop low bits that are zero in every bias, and as many from the weights as they need to fit."""
    drop = min(_trailing_zeros(op.weights), max(signed_width(op.weights) - weight_width, 0))
    op = replace(op, weights=op.weights >> drop, weight_fraction=op.weight_fraction - drop)
    if not op.bias.any():
        return replace(op, bias_fraction=input_fraction + op.weight_fraction)
    drop = _trailing_zeros(op.bias)
    return replace(op, bias=op.bias >> drop, bias_fraction=op.bias_fraction - drop)


def _trailing_zeros(codes: np.ndarray) -> int:
    used = int(np.bitwise_or.reduce(codes, axis=None))
    return max((used & -used).bit_length() - 1, 0)
