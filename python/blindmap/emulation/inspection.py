"""Looking inside a graph: every layer's values, and how often its formats overflow."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from blindmap.emulation.events import as_rows
from blindmap.emulation.portable import PortableProgram
from blindmap.graph import Format, Graph, Overflow, ops
from blindmap.graph.format import SIGN_TEST
from blindmap.graph.influence import sole_inputs


@dataclass
class OverflowCount:
    """How often one format could not hold its values."""

    layer: str
    """The node's name."""
    where: str
    """"result" or "accumulator"."""
    format: Format
    """What the values were cast to."""
    values: int = 0
    """How many values were cast to the format."""
    saturations: int = 0
    """Values that were clipped."""
    wraps: int = 0
    """Values that lost their high bits."""
    extra_integer_bits: float = 0
    """What would have held every value; infinite if an input was."""
    needs_sign: bool = False
    """Whether a negative value met an unsigned format."""

    def add(self, codes: np.ndarray) -> None:
        """Count these rounded codes, before they are limited."""
        to = self.format
        self.values += codes.size
        outside = codes[(codes < to.min_code) | (codes > to.max_code)]
        if not outside.size:
            return
        if to.overflow is Overflow.WRAP:
            self.wraps += outside.size
        else:
            self.saturations += outside.size
        self.needs_sign |= not to.signed and bool(outside.min() < 0)
        largest = max(outside.max(), -outside.min() - (to.overflow is not Overflow.SAT_SYM))
        needed = np.inf if largest == np.inf else int(largest).bit_length() - to.integer - to.fraction
        self.extra_integer_bits = max(self.extra_integer_bits, needed)


def trace(graph: Graph, x: np.ndarray) -> dict[str, np.ndarray]:
    """Each layer's (events, size) real values."""
    rows = as_rows(x, graph)
    layers = PortableProgram(graph).run(rows, slice(0, len(rows)))
    return {name: codes.T.astype(np.float64) * graph[name].format.step for name, codes in layers}


def count_overflows(graph: Graph, x: np.ndarray) -> list[OverflowCount]:
    """One count for each format that range analysis could not prove safe, in graph order."""
    counts: dict[tuple[str, str], OverflowCount] = {}

    def note(layer: str, where: str, codes: np.ndarray, to: Format) -> None:
        # A sum that saturates at zero is a ReLU, written into the layer before it.
        is_sum = isinstance(op := graph[layer].op, ops.Dense) and op.weights.shape[1] > 1
        if is_sum and where == "result" and not to.signed and to.overflow is Overflow.SAT:
            codes = np.maximum(codes, 0)
        counts.setdefault((layer, where), OverflowCount(layer, where, to)).add(codes)

    rows = as_rows(x, graph)
    program = PortableProgram(graph, lambda layer, where: partial(note, layer, where))
    for block in program.blocks(len(rows)):
        program.watch(rows, block)
    return [count for count in counts.values() if count.format != SIGN_TEST]


@dataclass(frozen=True)
class ClippedInput:
    column: int
    events: int
    how: str
    """"saturates" or "wraps"."""
    layer: str
    """The first that does so."""
    least: float
    greatest: float
    """Of the input's values on those events."""


def clipped_inputs(graph: Graph, x: np.ndarray) -> list[ClippedInput]:
    """The inputs that overflow a format on these events before they are mixed with any other."""
    rows, sources = as_rows(x, graph), sole_inputs(graph)
    clipped, first_layer, block = np.zeros(rows.shape, bool), dict[int, str](), slice(0)

    def note(layer: str, where: str, codes: np.ndarray, to: Format) -> None:
        if where == "result" and (alone := np.flatnonzero(sources[layer] >= 0)).size:
            element, event = np.nonzero((codes[alone] < to.min_code) | (codes[alone] > to.max_code))
            columns = sources[layer][alone[element]]
            clipped[block][event, columns] = True
            first_layer.update(dict.fromkeys(set(columns.tolist()) - first_layer.keys(), layer))

    program = PortableProgram(graph, lambda layer, where: partial(note, layer, where))
    for block in program.blocks(len(rows)):
        program.watch(rows, block)
    found = []
    for column, layer in sorted(first_layer.items()):
        values = np.nan_to_num(rows[clipped[:, column], column].astype(np.float64))
        how = "wraps" if graph[layer].format.overflow is Overflow.WRAP else "saturates"
        found.append(ClippedInput(column, len(values), how, layer, float(values.min()), float(values.max())))
    return found
