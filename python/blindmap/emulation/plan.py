"""A simplified graph as the steps that emulation/kernels.cpp runs."""

import ctypes
from typing import Any

import numpy as np

from blindmap.emulation import layouts
from blindmap.emulation.forests import MAX_DEPTH, find_forests
from blindmap.emulation.limbs import in_limbs
from blindmap.emulation.pruning import pruned
from blindmap.emulation.steps import (
    NARROW_PEAK,
    OPERAND,
    WIDE_PEAK,
    CastPart,
    Header,
    NativeStep,
    StepKind,
    cast_to,
    set_accumulator,
    set_input,
)
from blindmap.graph import Graph, Node, ops
from blindmap.graph.ranges import Accumulation, Bounds, analyse, cast_peak

# In place of an operand's width: it has no row, and is read from the events themselves.
_IN_TILE = -1


class NativePlan:
    """Owns every array that its structures point to."""

    def __init__(self, graph: Graph, bounds: dict[str, Bounds], vectors: int) -> None:
        """`vectors` is 0 for none, 1 for AVX2 or AVX-512, and 2 for VNNI too."""
        # Trees are recognised by the pattern of their nodes.
        if not find_forests(graph, bounds):
            graph = pruned(graph)
            bounds = analyse(graph)
        if vectors:
            graph, bounds = in_limbs(graph, bounds)
        self._graph, self._bounds, self._vectors, self._arrays = graph, bounds, vectors, list[np.ndarray]()
        self._forests = find_forests(graph, bounds)
        nodes = self._needed()
        last_use = {name: place for place, node in enumerate(nodes) for name in self._reads(node)}
        last_use |= dict.fromkeys(graph.output_names, len(nodes))
        held, steps, height = dict[str, np.ndarray](), dict[str, NativeStep](), 0
        for place, node in enumerate(nodes):
            operands = [held[name] for name in self._reads(node)]
            held = {name: rows for name, rows in held.items() if last_use.get(name, -1) > place}
            if isinstance(node.op, ops.Concat | ops.Gather):
                operands = [
                    np.concatenate(operands)[node.op.index if isinstance(node.op, ops.Gather) else ...]
                ]
            own = bounds[node.name]
            if own.lossless and isinstance(node.op, ops.Cast | ops.Concat | ops.Gather):
                held[node.name] = _shifted(operands[0], own.result.fraction - own.raw.fraction)
                continue
            if isinstance(node.op, ops.IntegerInput):
                held[node.name] = _rows(0, node.size, _IN_TILE)
                continue
            step = self._step(node, operands)
            if operands and operands[0]["wide"][0] == _IN_TILE:
                step.kind, operands = StepKind.INTEGERS, []
            step.wide_out = step.wide and own.result.magnitude > NARROW_PEAK
            size = node.size << step.wide_out
            live = [rows for rows in held.values() if rows["wide"][0] != _IN_TILE]
            if (
                StepKind.COPY <= step.kind <= StepKind.SCALE
                and not step.wide
                and _can_overwrite(operands, live)
            ):
                step.out = operands[0]["row"][0]
            else:
                step.out = _first_free([*live, *operands], size)
            held[node.name], height = _rows(step.out, node.size, step.wide_out), max(height, step.out + size)
            steps[node.name] = step

        self._spare_high_halves(nodes, steps)
        self.steps = (NativeStep * len(steps))(*steps.values())
        outputs = np.concatenate([held[name] for name in graph.output_names])
        self.header = Header(
            workspace_rows=height,
            scratch_rows=2 * max(step.terms for step in self.steps) + (MAX_DEPTH if self._forests else 0) + 2,
            inputs=graph.input_size,
            outputs=graph.output_size,
            steps=len(steps),
            output=self._keep(outputs, OPERAND),
            output_step=self._keep(np.ldexp(graph.output_steps, outputs["shift"]), np.float64),
            step=ctypes.addressof(self.steps),
        )

    @staticmethod
    def can_run(graph: Graph, bounds: dict[str, Bounds]) -> bool:
        """Inputs are scaled in float32, and all else passes through 64 bits."""
        inputs_fit = all(abs(node.format.fraction) <= 64 for node in graph.inputs)
        return inputs_fit and max(b.peak for b in bounds.values()) <= WIDE_PEAK

    def _reads(self, node: Node) -> tuple[str, ...]:
        return (self._forests[node.name].source,) if node.name in self._forests else node.inputs

    def _needed(self) -> list[Node]:
        """What the outputs depend on, and every input, since each is checked for NaN."""
        wanted = {*self._graph.output_names, *(node.name for node in self._graph.inputs)}
        for node in reversed(self._graph.nodes):
            if node.name in wanted:
                wanted.update(self._reads(node))
        return [node for node in self._graph.nodes if node.name in wanted]

    def _spare_high_halves(self, nodes: list[Node], steps: dict[str, NativeStep]) -> None:
        """A cast need not clean the bits above 16 where no reader looks at them."""
        read_whole = set(self._graph.output_names)
        for node in reversed(nodes):
            step, is_read_whole = steps.get(node.name), node.name in read_whole
            if step.kind not in (StepKind.PAIRS, StepKind.TRUNCATING) if step else is_read_whole:
                read_whole.update(self._reads(node))
            if step and not is_read_whole and not step.result.parts & (CastPart.WRAP | CastPart.ZERO):
                step.result.parts &= ~CastPart.FROM_FLOAT

    def _keep(self, values: Any, dtype: Any) -> int:
        self._arrays.append(np.ascontiguousarray(values, dtype))
        return self._arrays[-1].ctypes.data

    def _step(self, node: Node, operands: list[np.ndarray]) -> NativeStep:
        bounds = self._bounds[node.name]
        fractions = [self._graph[name].format.fraction for name in node.inputs]
        step = NativeStep(kind=StepKind.COPY, size=node.size, wide=bounds.peak > NARROW_PEAK)
        step.result = cast_to(bounds.raw.fraction, node.format, bounds.raw, step.wide)
        match node.op:
            case ops.Input():
                set_input(step, node.format, dict(self._graph.input_columns)[node].start)
            case ops.Constant(values=values):
                # A sum of no terms is its bias.
                step.kind, step.groups, step.rows, step.outputs = StepKind.DENSE, 1, 1, node.size
                step.bias = self._keep(values, np.int64)
            case ops.Extreme(largest=largest):
                step.kind = StepKind.LARGER if largest else StepKind.SMALLER
            case ops.Relu():
                step.kind = StepKind.RELU
            case ops.Add(subtract=subtract):
                step.kind = StepKind.SUBTRACT if subtract else StepKind.ADD
                operands = [_shifted(x, max(fractions) - f) for x, f in zip(operands, fractions, strict=True)]
            case ops.LookupTable(values=values, first_code=first_code):
                step.kind, step.first_code = StepKind.TABLE, first_code
                step.weights = self._keep(values, np.int64)
            case ops.Dot(length=1) if bounds.accumulation is Accumulation.EXACT:
                step.kind = StepKind.MULTIPLY
            case ops.Dot(length=length):
                step.kind, step.terms, step.bias = StepKind.DOT, length, self._keep([0] * node.size, np.int64)
                step.short_factors = all(
                    self._bounds[name].result.magnitude < 1 << 31 for name in node.inputs
                )
                set_accumulator(step, node.op, fractions, bounds.accumulation)
            case ops.Dense() if forest := self._forests.get(node.name):
                step.kind, step.terms, step.run = StepKind.FOREST, len(operands[0]), forest.low_bits
                step.weights, step.bias = self._keep(forest.splits, None), self._keep(forest.counts, np.int64)
            case ops.Dense():
                set_accumulator(step, node.op, fractions, bounds.accumulation)
                self._set_dense(step, node, node.op)
        if operands:
            step.a, step.b = (self._keep(operands[side], OPERAND) for side in (0, -1))
        return step

    def _set_dense(self, step: NativeStep, node: Node, op: ops.Dense) -> None:
        (step.groups, step.terms, step.outputs), step.rows = op.weights.shape, op.bias.shape[1]
        bounds, given = self._bounds[node.name], self._bounds[node.inputs[0]].result
        weights, bias = layouts.aligned(op, given.fraction, bounds.accumulation)
        stepwise = bounds.accumulation is Accumulation.STEPWISE
        packs = self._vectors and step.terms > 1 and layouts.fits_shorts(given.low, given.high)
        exact_packs = packs and not (stepwise or step.wide)
        if exact_packs and (layout := layouts.in_bytes(weights, given, self._vectors > 1)):
            step.kind, step.weights = StepKind.BYTES, self._keep(layout.words, np.int32)
            step.run, step.first_code, bias = layout.run, layout.first_code, bias + layout.correction
        elif exact_packs and layouts.fits_shorts(weights):
            step.kind, step.weights = StepKind.PAIRS, self._keep(layouts.in_pairs(weights), np.int16)
        elif (
            packs
            and stepwise
            and (drop := layouts.truncated_bits(op, given.fraction))
            and op.accumulator
            and op.accumulator.width <= 16
            and cast_peak(bounds.raw, node.format) <= NARROW_PEAK
        ):
            step.kind, step.wide = StepKind.TRUNCATING, False
            step.weights, step.extra = (
                self._keep(part, np.int32) for part in layouts.truncating(weights, drop)
            )
            # The kernel's own sums wrap as 16 signed bits do.
            step.accumulator.parts *= op.accumulator.min_code != -(1 << 15)
        elif step.terms == step.outputs == 1 and bounds.accumulation is Accumulation.EXACT:
            step.kind, step.weights = StepKind.SCALE, self._keep(weights.repeat(step.rows), np.int64)
        else:
            step.kind, step.weights = StepKind.DENSE, self._keep(weights, np.int64)
            step.short_factors = max(given.magnitude, int(np.abs(weights).max())) < 1 << 31
        if bounds.accumulation is Accumulation.EXACT and not step.result.if_negative:
            bias = bias + step.result.nudge
            step.result.parts &= ~CastPart.NUDGE
        step.bias = self._keep(bias, np.int64)


def _rows(first: int, size: int, wide: int = 0) -> np.ndarray:
    """A wide element takes two."""
    operands = np.zeros(size, OPERAND)
    operands["row"], operands["wide"] = first + (np.arange(size) << max(wide, 0)), wide
    return operands


def _shifted(operands: np.ndarray, bits: int) -> np.ndarray:
    moved = operands.copy()
    moved["shift"] += bits
    return moved


def _taken(tensors: list[np.ndarray]) -> np.ndarray:
    every = np.concatenate([_rows(-1, 1), *tensors])
    return np.union1d(every["row"], every["row"] + every["wide"])


def _can_overwrite(operands: list[np.ndarray], live: list[np.ndarray]) -> bool:
    """Whether an element-wise step may write over its first operand, which spares the cache."""
    written = operands[0]["row"][0] + np.arange(len(operands[0]))
    read_too_late = ((x["row"] + x["wide"] >= written[0]) & (x["row"] < written) for x in operands)
    return not any(map(np.any, read_too_late)) and not np.isin(written, _taken(live)).any()


def _first_free(live: list[np.ndarray], size: int) -> int:
    """The first of `size` adjoining rows that no live tensor uses."""
    taken = _taken(live)
    gaps = np.flatnonzero(np.diff(taken) > size)
    return int(taken[gaps[0] if gaps.size else -1]) + 1
