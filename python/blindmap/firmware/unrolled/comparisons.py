"""Comparisons with constants too wide for alkaid, such as a tree's exact thresholds, made in two parts."""

from dataclasses import replace

import numpy as np

from blindmap.graph import Format, Graph, Node, ops
from blindmap.graph.format import SIGN_TEST
from blindmap.graph.read.layer import NodeMaker


def in_two_parts(graph: Graph, bits: int) -> Graph:
    """An equal graph whose comparisons have constants of `bits` bits, if they had at most twice that."""
    wide = {
        node.name: node.op
        for node in graph.nodes
        if isinstance(node.op, ops.Constant) and int(np.abs(node.op.values).max()) >> bits
    }
    nodes: list[Node] = []
    for node in graph.nodes:
        compares = isinstance(node.op, ops.Add) and node.op.subtract and node.format == SIGN_TEST
        if not (compares and (edges := wide.get(node.inputs[1]))):
            nodes.append(node)
            continue
        make, x, coarse = NodeMaker(node.name, nodes), graph[node.inputs[0]], edges.fraction - bits
        high_edges, low_edges = np.divmod(edges.values, 1 << bits)
        high = make.cast(x, Format(True, max(x.format.integer, -coarse), coarse))
        low = make.cast(x, Format(False, -coarse, edges.fraction))
        borrow = make.scaled(make.below(low, make.constant(low_edges, edges.fraction, x.size)), 1, coarse)
        parts = make.add(high, borrow), make.constant(high_edges, coarse, x.size)
        nodes.append(replace(node, inputs=tuple(each.name for each in parts)))
    read = {*graph.output_names, *(name for node in nodes for name in node.inputs)}
    return Graph(
        tuple(node for node in nodes if node.name in read or node.name not in wide), graph.output_names
    )
