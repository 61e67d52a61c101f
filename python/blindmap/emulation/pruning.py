"""An equal graph without the elements that no output depends on.

An adder graph is read as a matrix over every value that its C++ has at hand, and most rows of that are 0.
"""

from dataclasses import replace

import numpy as np

from blindmap.graph import Graph, Node, ops
from blindmap.graph.read.layer import NodeMaker


def pruned(graph: Graph) -> Graph:
    needed = {node.name: np.zeros(node.size, bool) for node in graph.nodes}
    for name in (*graph.output_names, *(node.name for node in graph.inputs)):
        needed[name][:] = True
    reads: dict[str, list[np.ndarray]] = {}
    for node in reversed(graph.nodes):
        if needed[node.name].any():
            if (taken := _elements_read(node, np.flatnonzero(needed[node.name]), graph)) is None:
                needed[node.name][:] = True
                taken = [np.arange(graph[name].size) for name in node.inputs]
            reads[node.name] = taken
            for name, elements in zip(node.inputs, taken, strict=True):
                needed[name][elements] = True

    nodes, kept = list[Node](), dict[str, Node]()
    for node in (node for node in graph.nodes if node.name in reads):
        own, make = np.flatnonzero(needed[node.name]), NodeMaker(f"{node.name}:pruned", nodes)
        operands = [
            (kept[name], (np.cumsum(needed[name]) - 1)[elements])
            for name, elements in zip(node.inputs, reads[node.name], strict=True)
            if len(elements)
        ]
        op, inputs = node.op, node.inputs
        if isinstance(op, ops.Gather):
            op, inputs = ops.Gather(operands[0][1]), (operands[0][0].name,)
        else:
            inputs = tuple(make.gathered(*each).name for each in operands)
        if isinstance(op, ops.Concat) and len(inputs) == 1:
            op = ops.Cast()
        elif isinstance(op, ops.Dense) and _is_scaling(op):
            op = replace(op, weights=op.weights[own], bias=op.bias[own])
        elif isinstance(op, ops.Dense) and _is_matrix(op):
            op = replace(op, weights=op.weights[:, reads[node.name][0]][..., own], bias=op.bias[..., own])
        kept[node.name] = replace(node, op=op, inputs=inputs, shape=(len(own),))
        nodes.append(kept[node.name])
    return Graph(tuple(nodes), graph.output_names)


def _is_scaling(op: ops.Dense) -> bool:
    return op.weights.shape[1:] == op.bias.shape[1:] == (1, 1)


def _is_matrix(op: ops.Dense) -> bool:
    return op.bias.shape[:2] == (1, 1)


def _elements_read(node: Node, own: np.ndarray, graph: Graph) -> list[np.ndarray] | None:
    """Of each operand, for the node's `own` elements. None if it is computed whole or not at all."""
    match node.op:
        case ops.Gather(index=index):
            return [index[own]]
        case ops.Concat():
            first = graph[node.inputs[0]].size
            return [own[own < first], own[own >= first] - first]
        case ops.Cast() | ops.Relu() | ops.LookupTable() | ops.Add() | ops.Extreme():
            return [own] * len(node.inputs)
        case ops.Dense() as op if _is_scaling(op):
            return [own]
        case ops.Dense() as op if _is_matrix(op):
            terms = np.flatnonzero(op.weights[0][:, own].any(axis=1))
            return [terms if len(terms) else np.arange(1)]
    return None
