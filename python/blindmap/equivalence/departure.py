"""The first layer that has no twin in RTL that differs, and the likely cause."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from blindmap.emulation import Emulator
from blindmap.equivalence.matching import Matching
from blindmap.equivalence.result import Cause, Departure
from blindmap.equivalence.weights import compare_weights
from blindmap.errors import InputError
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops

# A cast that is merged into a sum leaves the sum with no twin, though the fault is a layer or two on.
LAYERS_TRIED = 4
_WIRING = (ops.Gather, ops.Concat, ops.Constant)


def explain(matching: Matching, rows: np.ndarray, got: np.ndarray, is_rare: bool) -> Departure | None:
    """`got` has the RTL's outputs for the events `rows`. A fault `is_rare` if sampling missed it."""
    graph = matching.graph
    nodes = [graph[name] for name in matching.unproved]
    if not (nodes := [node for node in nodes if not isinstance(node.op, _WIRING)] or nodes):
        return None
    first, found = nodes[0], _other_mode(graph, nodes[:LAYERS_TRIED], rows, got)
    if is_rare:
        text = "the RTL differs only on rare events"
        return found or Departure(layer=first.name, kind=Cause.UNKNOWN, text=text)
    count = f"{len(matching.unproved[first.name]):,} of its {first.size:,} values"
    text = f"{count} differ, though what it reads is right: look at its rounding, overflow or activation"
    unknown = Departure(layer=first.name, kind=Cause.UNKNOWN, text=text)
    return found or compare_weights(matching, nodes) or unknown


def _other_mode(graph: Graph, nodes: list[Node], rows: np.ndarray, got: np.ndarray) -> Departure | None:
    """A mode that makes the graph give all that the RTL gave: in one layer, or wherever it had the same."""
    for is_everywhere, node in product((False, True), nodes):
        for where, to, mode in _modes(node):
            kind = Cause.ROUNDING if isinstance(mode, Rounding) else Cause.OVERFLOW
            was = getattr(to, kind)
            changed = [
                _with_mode(x, where, was, mode) if is_everywhere or x is node else x for x in graph.nodes
            ]
            # A table may not cover the range that another mode gives.
            with suppress(InputError):
                if np.array_equal(Emulator(Graph(tuple(changed), graph.output_names)).predict(rows), got):
                    text = f"the RTL's {where} has the {kind} mode AP_{mode} in place of AP_{was}"
                    text += ", there or in later layers" if is_everywhere else ""
                    return Departure(layer=node.name, kind=kind, text=text)
    return None


def _modes(node: Node) -> Iterator[tuple[str, Format, Rounding | Overflow]]:
    for where, to in ("result", node.format), ("accumulator", getattr(node.op, "accumulator", None)):
        yield from (
            (where, to, x) for x in (*Rounding, *Overflow) if to and x not in (to.rounding, to.overflow)
        )


def _with_mode(node: Node, where: str, was: Rounding | Overflow, mode: Rounding | Overflow) -> Node:
    def changed(to: Format) -> Format:
        if isinstance(mode, Rounding):
            return replace(to, rounding=mode) if to.rounding is was else to
        return replace(to, overflow=mode) if to.overflow is was else to

    if where == "result":
        # An input is cast before it reaches the port.
        return node if isinstance(node.op, ops.Input) else replace(node, format=changed(node.format))
    if isinstance(node.op, ops.Dense | ops.Dot) and node.op.accumulator:
        return replace(node, op=replace(node.op, accumulator=changed(node.op.accumulator)))
    return node
