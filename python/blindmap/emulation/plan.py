"""A simplified graph as the steps that emulation/kernels.cpp runs."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blindmap.emulation.layouts import TILE_OUTPUTS, ByteLayout, in_bytes, in_pairs
from blindmap.emulation.steps import Header, Kind, NativeStep, cast_to, set_accumulator
from blindmap.graph import Graph, Node, Overflow, ops
from blindmap.graph.casting import cast_codes
from blindmap.graph.ranges import Accumulation, Bounds, sum_fraction

# A bit is kept spare in each, for the offset that wrapping subtracts.
NARROW_PEAK, WIDE_PEAK = 1 << 30, 1 << 62


class NativePlan:
    """Owns every array that its structures point to."""

    def __init__(self, graph: Graph, bounds: dict[str, Bounds], vectors: int) -> None:
        """`vectors` is 0 for none, 1 for AVX2, and 2 for VNNI too."""
        graph = _without_aliases(graph, bounds)
        self._graph, self._bounds, self._arrays = graph, bounds, list[np.ndarray]()
        self._wide = max(b.peak for b in bounds.values()) > NARROW_PEAK
        self._vectors = 0 if self._wide else vectors
        layouts = {node.name: self._byte_layout(node) for node in filter(self._can_vectorize, graph.nodes)}
        self._layouts = {name: layout for name, layout in layouts.items() if layout}
        self._bytes = {node.name for node in graph.nodes if self._stays_in_bytes(node)}
        rows = {node.name: np.arange(span.start, span.stop) for node, span in graph.input_columns}
        last_use = {name: place for place, node in enumerate(graph.nodes) for name in node.inputs}
        last_use |= dict.fromkeys(graph.output_names, len(graph.nodes))
        steps, height = [], graph.input_size
        for place, node in enumerate(graph.nodes):
            if isinstance(node.op, ops.Input):
                continue
            operands = [rows[name] for name in node.inputs]
            if isinstance(node.op, ops.Concat):
                operands = [np.concatenate(operands)]
            if _is_unchanged(bounds[node.name]) and isinstance(node.op, ops.Cast | ops.Concat | ops.Gather):
                rows[node.name] = operands[0][node.op.index if isinstance(node.op, ops.Gather) else ...]
                continue
            live = [used for name, used in rows.items() if last_use.get(name, -1) >= place]
            first = _first_free(live, node.size + TILE_OUTPUTS)
            rows[node.name], height = (
                first + np.arange(node.size),
                max(height, first + node.size + TILE_OUTPUTS),
            )
            steps.append(self._step(node, operands, first))

        self._steps = (NativeStep * len(steps))(*steps)
        inputs = [node.format for node in graph.inputs for _ in range(node.size)]
        self.header = Header(
            wide=self._wide,
            workspace_rows=max(height, 8),
            most_terms=max((step.terms for step in steps), default=0),
            inputs=graph.input_size,
            outputs=graph.output_size,
            steps=len(steps),
            input_bytes=graph.inputs[0].name in self._bytes,
            input_scale=self._keep([1 / to.step for to in inputs], np.float32),
            input_least=self._keep([to.min_code for to in inputs], np.float32),
            input_most=self._keep([to.max_code for to in inputs], np.float32),
            output_rows=self._keep(np.concatenate([rows[name] for name in graph.output_names]), np.int32),
            output_step=self._keep(graph.decode(np.ones(1)), np.float64),
            step=ctypes.addressof(self._steps),
        )

    @staticmethod
    def can_run(graph: Graph, bounds: dict[str, Bounds]) -> bool:
        """Inputs pass through float32, and all else through 64 bits."""
        inputs_fit = all(n.format.width <= 24 and abs(n.format.fraction) <= 64 for n in graph.inputs)
        return inputs_fit and max(b.peak for b in bounds.values()) <= WIDE_PEAK

    def _keep(self, values: Any, dtype: type) -> int:
        self._arrays.append(np.ascontiguousarray(values, dtype))
        return self._arrays[-1].ctypes.data

    def _step(self, node: Node, operands: Sequence[np.ndarray], first: int) -> NativeStep:
        bounds = self._bounds[node.name]
        fractions = [self._graph[name].format.fraction for name in node.inputs]
        step = NativeStep(
            out=first, size=node.size, result=cast_to(bounds.raw.fraction, node.format, bounds.overflows)
        )
        match node.op:
            case ops.Constant(values=values):
                # A sum of no terms is its bias.
                step.kind, step.groups, step.rows, step.outputs = Kind.DENSE, 1, 1, node.size
                step.bias, operands = self._keep(values, np.int64), [np.zeros(0)]
            case ops.Cast() | ops.Concat():
                step.kind = Kind.COPY
            case ops.Extreme(largest=largest):
                step.kind = Kind.LARGER if largest else Kind.SMALLER
            case ops.Gather(index=index):
                step.kind, operands = Kind.COPY, [operands[0][index]]
            case ops.Relu():
                step.kind = Kind.RELU
            case ops.Add(subtract=subtract):
                step.kind = Kind.ADD
                step.a_scale, step.b_scale = (1 << (max(fractions) - fraction) for fraction in fractions)
                step.b_scale *= -1 if subtract else 1
            case ops.LookupTable(values=values, first_code=first_code):
                step.kind, step.weights, step.first_code = (
                    Kind.TABLE,
                    self._keep(values, np.int64),
                    first_code,
                )
            case ops.Dot(length=length):
                step.kind, step.terms = Kind.DOT, length
                set_accumulator(step, node.op, fractions, bounds.accumulation)
            case ops.Dense():
                self._set_dense(step, node, node.op)
                set_accumulator(step, node.op, fractions, bounds.accumulation)
        step.a, step.b = (self._keep(operands[side], np.int32) for side in (0, -1))
        return step

    def _aligned(self, node: Node) -> tuple[np.ndarray, np.ndarray]:
        """A dense layer's (groups, outputs, terms) weights and its bias, on the grid of their sum."""
        op, given = node.op, self._graph[node.inputs[0]].format.fraction
        assert isinstance(op, ops.Dense)
        weights, bias = op.weights.transpose(0, 2, 1), op.bias.astype(object)
        if self._bounds[node.name].accumulation is Accumulation.STEPWISE:
            assert op.accumulator
            return weights, cast_codes(bias, op.bias_fraction, op.accumulator)
        fraction = sum_fraction(op, [given])
        return weights << (fraction - given - op.weight_fraction), bias << (fraction - op.bias_fraction)

    def _can_vectorize(self, node: Node) -> bool:
        stepwise = self._bounds[node.name].accumulation is Accumulation.STEPWISE
        return self._vectors > 0 and isinstance(node.op, ops.Dense) and not stepwise

    def _byte_layout(self, node: Node) -> ByteLayout | None:
        return in_bytes(self._aligned(node)[0], self._bounds[node.inputs[0]].result, self._vectors > 1)

    def _stays_in_bytes(self, node: Node) -> bool:
        """Whether a kernel can write it as bytes, and all that read it take bytes as they lie."""
        readers = [reader for reader in self._graph.nodes if node.name in reader.inputs]
        if (
            node.name in self._graph.output_names
            or not readers
            or not all(map(self._is_one_row_of_bytes, readers))
        ):
            return False
        if isinstance(node.op, ops.Input):
            return len(self._graph.inputs) == 1
        bounds = self._bounds[node.name]
        cast = cast_to(bounds.raw.fraction, node.format)
        clips = not bounds.overflows or node.format.overflow in (Overflow.SAT, Overflow.SAT_SYM)
        plain = bounds.accumulation is Accumulation.EXACT and not (cast.append or cast.if_negative)
        # The offset that makes a signed byte unsigned is added before the shift.
        return self._is_one_row_of_bytes(node) and clips and plain and 128 << cast.drop < NARROW_PEAK

    def _is_one_row_of_bytes(self, node: Node) -> bool:
        return (
            node.name in self._layouts and isinstance(node.op, ops.Dense) and node.op.bias.shape[:2] == (1, 1)
        )

    def _set_dense(self, step: NativeStep, node: Node, op: ops.Dense) -> None:
        (step.groups, step.terms, step.outputs), step.rows = op.weights.shape, op.bias.shape[1]
        step.narrow = self._bounds[node.name].peak <= NARROW_PEAK
        weights, bias = self._aligned(node)
        short = max(np.abs(weights).max(), self._bounds[node.inputs[0]].result.magnitude) < 1 << 15
        if layout := self._layouts.get(node.name):
            step.kind, step.weights = Kind.DENSE8, self._keep(layout.words, np.int32)
            step.run, step.first_code, bias = layout.run, layout.first_code, bias + layout.correction
            step.reads_bytes, step.writes_bytes = (name in self._bytes for name in (*node.inputs, node.name))
            if step.writes_bytes:
                low, high, _ = self._bounds[node.name].result
                offset = 128 * (low.min() < 0)
                bias += step.result.nudge + (offset << step.result.drop)
                step.result.least, step.result.most = low.min() + offset, high.max() + offset
        elif self._can_vectorize(node) and short and step.terms > 1:
            step.kind, step.weights = Kind.DENSE16, self._keep(in_pairs(weights), np.int16)
        else:
            step.kind, step.weights = Kind.DENSE, self._keep(weights, np.int64)
        step.bias = self._keep([*bias.ravel(), *[0] * TILE_OUTPUTS], np.int64)


def _is_unchanged(bounds: Bounds) -> bool:
    return bounds.lossless and bounds.raw.fraction == bounds.result.fraction


def _without_aliases(graph: Graph, bounds: dict[str, Bounds]) -> Graph:
    """Readers of a cast that changes no code read its source instead."""
    sources: dict[str, str] = {}
    nodes = []
    for node in graph.nodes:
        inputs = tuple(sources.get(name, name) for name in node.inputs)
        if isinstance(node.op, ops.Cast) and _is_unchanged(bounds[node.name]) and node not in graph.outputs:
            sources[node.name] = inputs[0]
        else:
            nodes.append(replace(node, inputs=inputs))
    return Graph(tuple(nodes), graph.output_names)


def _first_free(live: list[np.ndarray], size: int) -> int:
    """The first of `size` adjoining rows that no live tensor uses."""
    taken = np.unique(np.concatenate([[-1], *live]))
    gaps = np.flatnonzero(np.diff(taken) > size)
    return int(taken[gaps[0] if gaps.size else -1]) + 1
