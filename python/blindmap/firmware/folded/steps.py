"""Turns a graph into steps, one for each instruction, over tensors that have no address yet.

A Gather becomes the order in which a later step reads. A ReLU, a cast or a table joins the step before it.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from blindmap.firmware.folded.adapt import adapt, refuse
from blindmap.firmware.folded.addressing import find_pattern
from blindmap.firmware.folded.engine import Engine
from blindmap.firmware.folded.records import OPERAND_WIDTH, PORT_WIDTH, WORD_WIDTH, signed_width
from blindmap.graph import Format, Graph, Node, ops
from blindmap.graph.casting import cast_codes
from blindmap.graph.ranges import Span, analyse


@dataclass(eq=False)
class Buffer:
    name: str
    size: int
    width: int


@dataclass(frozen=True, eq=False)
class BufferView:
    """Where a node's elements lie in a tensor."""

    node: Node
    tensor: Buffer
    index: np.ndarray


@dataclass(frozen=True, eq=False)
class TableLookup:
    values: np.ndarray
    first_code: int
    reached: range
    """The entries that some input can select."""


@dataclass(eq=False)
class EngineStep:
    node: Node
    """The last node that it computes."""
    op: ops.Dense | ops.Dot | ops.Add | ops.Cast
    reads: list[BufferView]
    """Each index has the shape (tiles, terms), but an Add's two terms are its two views."""
    raw: Span
    format: Format
    target: Buffer
    offset: int = 0
    relu: bool = False
    lookup: TableLookup | None = None


@dataclass
class EnginePlan:
    inputs: Buffer
    outputs: Buffer
    steps: list[EngineStep] = field(default_factory=list)


def plan(graph: Graph, engine: Engine) -> EnginePlan:
    return _Planner(adapt(graph, engine.weight_width), engine).run()


class _Planner:
    def __init__(self, graph: Graph, engine: Engine) -> None:
        self.graph, self.engine = graph, engine
        self.bounds = analyse(graph)
        self.plan = EnginePlan(self._tensor(*graph.inputs), self._tensor(*graph.outputs))
        self.views = {
            node.name: BufferView(node, self.plan.inputs, np.arange(columns.start, columns.stop))
            for node, columns in graph.input_columns
        }
        self.open: dict[str, EngineStep] = {}
        """Steps that nothing has read yet, by the node that their result is."""

    def run(self) -> EnginePlan:
        for node in self.graph.nodes:
            if not isinstance(node.op, ops.Input):
                self._add(node)
        for node, columns in self.graph.output_columns:
            step = self._take(node.name) or self._copy(self.views[node.name])
            step.target, step.offset = self.plan.outputs, columns.start
        for step in self.plan.steps:
            self._check_widths(step)
        return self.plan

    def _width(self, node: Node) -> int:
        result = self.bounds[node.name].result
        return signed_width(result.low, result.high)

    def _tensor(self, *nodes: Node) -> Buffer:
        widest = max(nodes, key=self._width)
        tensor = Buffer(widest.name, sum(node.size for node in nodes), self._width(widest))
        if tensor.size > self.engine.bank_depth:
            raise refuse(
                tensor.name, f"it needs {tensor.size:,} words, and a bank has {self.engine.bank_depth:,}"
            )
        return tensor

    def _take(self, name: str) -> EngineStep | None:
        """The step that makes this node, if the caller is the only one to read its result."""
        return self.open.pop(name, None) if self.graph.readers[name] == 1 else None

    def _add(self, node: Node) -> None:
        bounds = self.bounds[node.name]
        sources = [self.views[name] for name in node.inputs]
        source = sources[0]
        unchanged = bounds.lossless and node.format.fraction == source.node.format.fraction
        match node.op:
            case ops.Gather(index=index):
                self.views[node.name] = view = BufferView(node, source.tensor, source.index[index])
                if unchanged:
                    return
                step = self._step(node, ops.Cast(), [replace(view, node=source.node)], bounds.raw)
            case ops.Cast() if unchanged:
                self.views[node.name] = replace(source, node=node)
                if producer := self._take(source.node.name):
                    self.open[node.name] = producer
                return
            case ops.Cast() | ops.Relu():
                step = self._extend(source, needs_exact=True)
                step.format = node.format
                step.relu |= isinstance(node.op, ops.Relu)
            case ops.LookupTable() as op:
                step = self._extend(source, needs_exact=False)
                codes = self.bounds[source.node.name].result
                reached = range(codes.low.min() - op.first_code, codes.high.max() - op.first_code + 1)
                values = cast_codes(op.values.astype(object), op.fraction, node.format)
                step.lookup = TableLookup(values, op.first_code, reached)
            case ops.Dense() | ops.Dot() | ops.Add() as op:
                step = self._step(node, op, sources, bounds.raw)
        step.node, step.target = node, self._tensor(node)
        self.views[node.name] = BufferView(node, step.target, np.arange(node.size))
        self.open[node.name] = step

    def _extend(self, source: BufferView, needs_exact: bool) -> EngineStep:
        """A step that gives the source, and still has room for a cast (if exact so far) or a table."""
        step = self._take(source.node.name)
        if step and not step.lookup and (not needs_exact or _is_exact(step)):
            return step
        return self._copy(source)

    def _copy(self, view: BufferView) -> EngineStep:
        return self._step(view.node, ops.Cast(), [view], self.bounds[view.node.name].result)

    def _step(
        self, node: Node, op: ops.Dense | ops.Dot | ops.Add | ops.Cast, sources: list[BufferView], raw: Span
    ) -> EngineStep:
        target = self._tensor(node)
        reads = []
        for view in sources:
            # Only a copy can follow a list of addresses.
            if not isinstance(op, ops.Cast) and find_pattern(self._order(op, view.index)) is None:
                view = BufferView(view.node, self._copy(view).target, np.arange(view.node.size))
            reads.append(replace(view, index=self._order(op, view.index)))
        self.plan.steps.append(EngineStep(node, op, reads, raw, node.format, target))
        return self.plan.steps[-1]

    def _order(self, op: ops.Op, index: np.ndarray) -> np.ndarray:
        if isinstance(op, ops.Dense):
            _, n_in, n_out = op.weights.shape
            return index.reshape(-1, n_in).repeat(-(-n_out // self.engine.columns), axis=0)
        return index.reshape(-1, op.length if isinstance(op, ops.Dot) else 1)

    def _check_widths(self, step: EngineStep) -> None:
        for view in step.reads:
            dot = isinstance(step.op, ops.Dot)
            width, most = (view.tensor.width, WORD_WIDTH) if dot else (self._width(view.node), OPERAND_WIDTH)
            require_width(step.node.name, f"its input {view.node.name!r}", width, most)
        for tensor in (step.target, *(view.tensor for view in step.reads)):
            require_width(tensor.name, "its result", tensor.width, PORT_WIDTH)


def require_width(layer: str, what: str, width: int, most: int) -> None:
    if width > most:
        raise refuse(
            layer, f"{what} can need {width} bits with the sign, and at most {most} fit. Quantize it"
        )


def rectified(step: EngineStep) -> Span:
    """What the step's cast is given."""
    low, high, fraction = step.raw
    return Span(np.maximum(low, 0), np.maximum(high, 0), fraction) if step.relu else step.raw


def _is_exact(step: EngineStep) -> bool:
    return step.raw.fraction <= step.format.fraction and not rectified(step).overflows(step.format)
