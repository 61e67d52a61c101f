"""Read an hls4ml ModelGraph, as its C++ templates evaluate it.

Layers are told apart by class name, so that this package needs no hls4ml import.
"""

from collections.abc import Callable
from typing import Any

from blindmap.errors import InputError
from blindmap.graph import ops
from blindmap.graph.model import Graph, Node
from blindmap.graph.read import activations, linear, merges, moves, pooling, softmax, streamed
from blindmap.graph.read.model_layer import ModelLayer, layer_name

__all__ = ["layer_name", "read_graph"]

READERS: dict[str, Callable[..., Node]] = {
    "Input": lambda layer: layer.result(ops.Input()),
    **activations.READERS,
    **linear.READERS,
    **merges.READERS,
    **moves.READERS,
    **pooling.READERS,
    **streamed.READERS,
    "Softmax": softmax.softmax,
}


def read_graph(model: Any) -> Graph:
    """The fixed-point graph of an hls4ml ModelGraph. Raises InputError for a layer that it cannot hold."""
    if model.config.backend.name not in ("Vitis", "Vivado"):
        raise InputError(f"Convert with hls4ml's Vitis or Vivado back end, not {model.config.backend.name}.")
    nodes: list[Node] = []
    tensors: dict[str, Node] = {}
    ports = {name: place for place, name in enumerate(model.inputs)}
    for source in sorted(model.get_layers(), key=lambda layer: ports.get(layer.name, len(ports))):
        layer = ModelLayer(source, nodes)
        if layer.kind == "TernaryTanh":
            raise layer.refuse(
                "is a TernaryTanh with no batch normalisation, for which hls4ml writes no code"
            )
        if layer.kind not in READERS:
            raise layer.refuse(f"is a {layer.kind}")
        if layer.strategy not in ("latency", "resource"):
            raise layer.refuse(f"uses the strategy {layer.strategy}")
        operands = [] if layer.kind == "Input" else [tensors[name] for name in source.inputs]
        tensors |= dict.fromkeys(source.outputs, READERS[layer.kind](layer, *operands))
        if layer.kind == "ResidualBranch":
            tensors[source.outputs[1]] = operands[0]
    return Graph(tuple(nodes), tuple(tensors[name].name for name in model.outputs))
