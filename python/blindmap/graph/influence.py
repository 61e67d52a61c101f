"""Which inputs reach which values, for every possible event."""

import numpy as np

from blindmap.graph import ops
from blindmap.graph.model import Graph
from blindmap.graph.ranges import analyse

NO_INPUT, SEVERAL_INPUTS = -1, -2


def ignored_inputs(graph: Graph) -> np.ndarray:
    """The columns of an event that no output depends on: their weights are 0, or their bits are dropped."""
    bounds = analyse(graph)
    read = {node.name: np.full(node.size, node.name in graph.output_names) for node in graph.nodes}
    for node in reversed(graph.nodes):
        low, high, _ = bounds[node.name].result
        wanted, operands = read[node.name] & (low != high), [read[name] for name in node.inputs]
        match node.op:
            case ops.Concat():
                parts = np.split(wanted, [operands[0].size])
            case ops.Gather(index=index):
                parts = [np.isin(np.arange(operands[0].size), index[wanted])]
            case ops.Dense(weights=weights, bias=bias):
                parts = [(wanted.reshape(bias.shape) @ (weights != 0).transpose(0, 2, 1)).ravel()]
            case ops.Dot(length=length):
                parts = [wanted.repeat(length)] * 2
            case _:
                parts = [wanted] * len(operands)
        for operand, part in zip(operands, parts, strict=True):
            operand |= part
    return np.flatnonzero(~np.concatenate([read[port.name] for port in graph.inputs]))


def sole_inputs(graph: Graph) -> dict[str, np.ndarray]:
    """For each element of each layer: the one column that it is made from, NO_INPUT or SEVERAL_INPUTS."""
    sources = {port.name: np.arange(span.start, span.stop) for port, span in graph.input_columns}
    for node in (node for node in graph.nodes if node.name not in sources):
        operands = [sources[name] for name in node.inputs]
        match node.op:
            case ops.Constant():
                made = np.full(node.size, NO_INPUT)
            case ops.Concat():
                made = np.concatenate(operands)
            case ops.Gather(index=index):
                made = operands[0][index]
            case ops.Dense(weights=weights, bias=bias):
                x, joins = operands[0].reshape(*bias.shape[:2], -1), (weights != 0).astype(float)
                terms, total = ((x != NO_INPUT) @ joins).ravel(), ((x * (x != NO_INPUT)) @ joins).ravel()
                made = np.select([terms == 0, terms == 1], [NO_INPUT, total], SEVERAL_INPUTS).astype(int)
            case _:
                terms = np.hstack([each.reshape(node.size, -1) for each in operands])
                highest = terms.max(axis=1, keepdims=True)
                is_one = ((terms == highest) | (terms == NO_INPUT)).all(axis=1)
                made = np.where(is_one, highest[:, 0], SEVERAL_INPUTS)
        sources[node.name] = made
    return sources
