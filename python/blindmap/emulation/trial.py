"""A format's overflow, and what more integer bits would really do on these events."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from blindmap.emulation.emulator import Emulator
from blindmap.emulation.inspection import OverflowCount, count_overflows
from blindmap.errors import InputError
from blindmap.graph import Format, Graph, ops
from blindmap.graph.ranges import analyse

Fires = Callable[[np.ndarray], np.ndarray]
"""(events, outputs) -> (events,) of bool."""


@dataclass(frozen=True)
class Trial:
    wider: Format
    changed: int
    """Events whose outputs change."""
    worsened: list[str]
    """The layers that then overflow more."""
    lost: int
    gained: int
    """Events that then stop firing, and start."""


def try_wider(
    graph: Graph, rows: np.ndarray, counts: list[OverflowCount], count: OverflowCount, fires: Fires | None
) -> Trial | None:
    """`counts` are those of `graph` on these `rows`. None if no such design could be run."""
    if not isfinite(count.extra_integer_bits):
        return None
    to = count.format
    wider = replace(
        to, signed=to.signed or count.needs_sign, integer=to.integer + int(count.extra_integer_bits)
    )
    try:
        widened = _widened(graph, count, wider)
        before, after = (Emulator(each, native=False).predict(rows) for each in (graph, widened))
        later = count_overflows(widened, rows)
    except InputError:
        return None
    hits = {(each.layer, each.where): each.wraps + each.saturations for each in counts}
    worsened = [x.layer for x in later if x.wraps + x.saturations > hits.get((x.layer, x.where), 0)]
    fired, fire = (fires(each) if fires else np.zeros(len(rows), bool) for each in (before, after))
    changed = int((before != after).any(axis=1).sum())
    return Trial(wider, changed, worsened, int((fired & ~fire).sum()), int((fire & ~fired).sum()))


def _widened(graph: Graph, count: OverflowCount, wider: Format) -> Graph:
    """Nodes that only move its values grow with it."""
    bounds, nodes, more = analyse(graph), [], wider.integer - count.format.integer
    grown = {count.layer} if count.where == "result" else set()
    for node in graph.nodes:
        if node.name == count.layer and isinstance(node.op, ops.Dense | ops.Dot) and count.where != "result":
            node = replace(node, op=replace(node.op, accumulator=wider))
        elif node.name == count.layer:
            node = replace(node, format=wider)
        elif (
            isinstance(node.op, ops.Gather | ops.Concat | ops.Cast)
            and bounds[node.name].lossless
            and grown.intersection(node.inputs)
        ):
            to = node.format
            node = replace(
                node, format=replace(to, signed=to.signed or wider.signed, integer=to.integer + more)
            )
            grown.add(node.name)
        nodes.append(node)
    return Graph(tuple(nodes), graph.output_names)
