"""A graph as an .npz file: one JSON description and plain arrays, so that loading runs no code."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.files.archives import open_described, save_described
from blindmap.graph import ops
from blindmap.graph.format import Format
from blindmap.graph.model import Graph, Node

GRAPH_FORMAT = 1
_KINDS = {op: op.__name__ for op in ops.Op.__subclasses__()} | {ops.LookupTable: "Table"}
_OPS = {kind: op for op, kind in _KINDS.items()}


def save_graph(graph: Graph, path: Path, facts: Any = None) -> None:
    """`facts` is any JSON to keep with it."""
    arrays: dict[str, Any] = {}
    nodes = []
    for position, node in enumerate(graph.nodes):
        described: dict[str, Any] = asdict(node) | {"kind": _KINDS[type(node.op)]}
        for field in fields(node.op):
            if field.type is np.ndarray:
                arrays[f"{position}.{field.name}"] = described["op"].pop(field.name)
        nodes.append(described)
    description = {"format": GRAPH_FORMAT, "nodes": nodes, "outputs": graph.output_names}
    save_described(path, description | ({"facts": facts} if facts else {}), arrays)


def load_graph(path: Path) -> Graph:
    return load_graph_and_facts(path)[0]


def load_graph_and_facts(path: Path) -> tuple[Graph, Any]:
    with open_described(path, "a fixed-point graph", GRAPH_FORMAT) as (description, archive):
        nodes = tuple(_node(node, position, archive) for position, node in enumerate(description["nodes"]))
        return Graph(nodes, tuple(description["outputs"])), description.get("facts")


def _node(described: dict[str, Any], position: int, archive: Any) -> Node:
    kind, settings = _OPS[described["kind"]], described["op"]
    if settings.get("accumulator"):
        settings["accumulator"] = Format(**settings["accumulator"])
    arrays = {f.name: archive[f"{position}.{f.name}"] for f in fields(kind) if f.type is np.ndarray}
    return Node(
        described["name"],
        kind(**settings, **arrays),
        tuple(described["inputs"]),
        tuple(described["shape"]),
        Format(**described["format"]),
    )
