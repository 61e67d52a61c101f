"""Compiles a graph into the engine's instructions and the contents of its memories."""

from dataclasses import dataclass, replace

import numpy as np

from blindmap.firmware.folded import records
from blindmap.firmware.folded.adapt import refuse
from blindmap.firmware.folded.addressing import find_pattern
from blindmap.firmware.folded.banks import Location, allocate
from blindmap.firmware.folded.engine import DEFAULT_ENGINE, MAX_DEPTH, Engine
from blindmap.firmware.folded.records import (
    HALT,
    MAX_APPEND,
    PORT_WIDTH,
    SUM_WIDTH,
    WORD_WIDTH,
    AddressPattern,
    CastFields,
    FrameRecord,
    Instruction,
    LoopFields,
    OperandFields,
    Operation,
    Place,
    ResultFields,
    Section,
    signed_width,
)
from blindmap.firmware.folded.steps import Buffer, EngineStep, TableLookup, plan, rectified, require_width
from blindmap.graph import Graph, Overflow, ops

# Fetching an instruction and emptying the pipeline take less than this.
OVERHEAD_CYCLES = 56


@dataclass(frozen=True, eq=False)
class EngineProgram:
    memories: dict[Section, np.ndarray]
    frame: FrameRecord
    """For one batch, with the first input as the one that the output reconstructs."""
    layers: dict[str, tuple[int, FrameRecord]]
    """For each layer that is stored: how many instructions make it, and the frame that reads it out."""
    most_cycles: int
    """A bound on the time that one batch is computed for."""


def compile_graph(graph: Graph, engine: Engine = DEFAULT_ENGINE, monitored: bool = False) -> EngineProgram:
    """`monitored` keeps the input to the end, where it can be read beside the output."""
    planned = plan(graph, engine)
    located = allocate(planned, engine.bank_depth, monitored)
    assembler = _Assembler(engine, located, planned.steps)
    instructions = [assembler.add(step) for step in planned.steps]
    memories = {section: np.concatenate(parts) for section, parts in assembler.memories.items()}
    memories[Section.PROGRAM][-len(HALT) :] |= HALT

    inputs = located[planned.inputs]

    def reading(tensor: Buffer, offset: int, size: int) -> FrameRecord:
        place, address = located[tensor]
        place = Place.BANK_A if place is Place.BOTH_BANKS else place
        sources = graph.input_size, inputs.address, inputs.place
        return FrameRecord(engine.lanes, *sources, size, address + offset, place, inputs.address)

    names = {node.name for node in graph.nodes}
    layers = {
        step.node.name: (count, reading(step.target, step.offset, step.node.size))
        for count, step in enumerate(planned.steps, start=1)
        if step.node.name in names
    }
    cycles = sum(i.loops.tiles * (i.loops.terms + i.loops.pause) + OVERHEAD_CYCLES for i in instructions)
    return EngineProgram(memories, reading(planned.outputs, 0, graph.output_size), layers, cycles)


class _Assembler:
    def __init__(self, engine: Engine, located: dict[Buffer, Location], steps: list[EngineStep]) -> None:
        self.engine, self.located = engine, located
        self.limits = {
            Section.PROGRAM: (engine.program_depth, "words of program"),
            Section.WEIGHTS: (engine.weight_depth, f"rows of {engine.columns} weights"),
            Section.BIASES: (engine.bias_depth, "biases"),
            Section.TABLES: (engine.table_depth, "table entries"),
        }
        self.memories = {section: [np.empty(0, np.uint64)] for section in self.limits}
        self.lookups = [step.lookup for step in steps if step.lookup]
        self.table_starts: dict[tuple[int, ...], int] = {}

    def add(self, step: EngineStep) -> Instruction:
        place, address = self.located[step.target]
        results = ResultFields(row_size=1, cast=_cast(step), place=place, base=address + step.offset)
        if step.lookup:
            results = replace(results, lookup=True, table_base=self._table(step, step.lookup))
        instruction = self._arithmetic(step, results)
        if instruction.loops.terms >= MAX_DEPTH:
            raise refuse(step.node.name, f"its sums have more than {MAX_DEPTH - 1:,} terms")
        self._store(step, Section.PROGRAM, instruction.words())
        return instruction

    def _store(self, step: EngineStep, section: Section, words: np.ndarray) -> int:
        """Append to a memory, and give the first address."""
        start = sum(map(len, self.memories[section]))
        most, what = self.limits[section]
        if (end := start + words.size) > most:
            raise refuse(step.node.name, f"up to there the network needs {end:,} {what}, and {most:,} fit")
        self.memories[section].append(words.astype(np.uint64).ravel())
        return start

    def _arithmetic(self, step: EngineStep, results: ResultFields) -> Instruction:
        locations = [self.located[view.tensor] for view in step.reads]
        addresses = [view.index + at.address for view, at in zip(step.reads, locations, strict=True)]
        tiles, terms = addresses[0].shape
        operands = OperandFields(Operation.ADD, locations[0].place, locations[-1].place)
        pause = 0
        match step.op:
            case ops.Dense() as op:
                addresses.append(self._weights(step, op))
                operands = replace(operands, operation=Operation.DENSE)
                results = replace(self._biased(step, op, results), row_size=op.weights.shape[2])
                pause = max(min(results.row_size, self.engine.columns) - terms, 0)
            case ops.Dot():
                if not (locations[0].uses(Place.BANK_A) and locations[1].uses(Place.BANK_B)):
                    addresses.reverse()
                operands = OperandFields(Operation.DOT, Place.BANK_A)
            case ops.Add(subtract=subtract):
                first, second = (step.raw.fraction - view.node.format.fraction for view in step.reads)
                if max(first, second) > MAX_APPEND:
                    raise refuse(step.node.name, f"its inputs' steps are more than {MAX_APPEND} bits apart")
                operands = replace(operands, first_scale=first, second_scale=second, subtract=subtract)
                terms = 2
            case ops.Cast() if find_pattern(addresses[0]) is None:
                addresses = [self._store(step, Section.WEIGHTS, addresses[0]) + np.arange(tiles)]
                operands = replace(operands, indirect=True)
        loops = LoopFields(_pattern(step, addresses[0]), _pattern(step, addresses[-1]), terms, tiles, pause)
        return Instruction(loops, operands, results)

    def _weights(self, step: EngineStep, op: ops.Dense) -> np.ndarray:
        """Store the weights as (groups, tiles, inputs) rows, and give the order in which they are read."""
        columns, width = self.engine.columns, self.engine.weight_width
        require_width(step.node.name, "a weight", signed_width(op.weights), width)
        groups, n_in, n_out = op.weights.shape
        padded = np.pad(op.weights % (1 << width), ((0, 0), (0, 0), (0, -n_out % columns))).astype(np.uint64)
        tiled = padded.reshape(groups, n_in, -1, columns).swapaxes(1, 2)
        rows = np.bitwise_or.reduce(tiled << (np.arange(columns, dtype=np.uint64) * width), axis=-1)
        addresses = self._store(step, Section.WEIGHTS, rows) + np.arange(rows.size)
        return addresses.reshape(groups, 1, -1).repeat(op.bias.shape[1], axis=1)

    def _biased(self, step: EngineStep, op: ops.Dense, results: ResultFields) -> ResultFields:
        if not op.bias.any():
            return results
        require_width(step.node.name, "a bias", signed_width(op.bias), WORD_WIDTH)
        base = self._store(step, Section.BIASES, op.bias % (1 << WORD_WIDTH))
        return replace(results, biased=True, bias_base=base, bias_scale=step.raw.fraction - op.bias_fraction)

    def _table(self, step: EngineStep, lookup: TableLookup) -> int:
        """Equal tables are stored once, and only as far as some layer reaches."""
        key = tuple(lookup.values)
        if key not in self.table_starts:
            reached = [other.reached for other in self.lookups if tuple(other.values) == key]
            start = min(entries.start for entries in reached)
            values = lookup.values[start : max(entries.stop for entries in reached)]
            require_width(step.node.name, "a table entry", signed_width(values), WORD_WIDTH)
            self.table_starts[key] = self._store(step, Section.TABLES, values % (1 << WORD_WIDTH)) - start
        return (self.table_starts[key] - lookup.first_code) % MAX_DEPTH


def _pattern(step: EngineStep, addresses: np.ndarray) -> AddressPattern:
    pattern = find_pattern(addresses)
    if pattern is None:
        raise refuse(step.node.name, f"one of its loops has more than {MAX_DEPTH:,} turns")
    return pattern


def _cast(step: EngineStep) -> CastFields:
    to, given = step.format, rectified(step)
    drop = step.raw.fraction - to.fraction
    if not -MAX_APPEND <= drop < SUM_WIDTH:
        reason = f"it moves the binary point by {drop} bits, and {-MAX_APPEND} to {SUM_WIDTH - 1} fit"
        raise refuse(step.node.name, reason)
    # Partial sums may wrap, as long as the whole sum does not.
    require_width(step.node.name, "its sum", signed_width(*step.raw[:2], *given.rounded(to)[:2]), SUM_WIDTH)
    require_width(step.node.name, "its result", signed_width(*given.cast(to)[:2]), PORT_WIDTH)
    return CastFields(
        relu=step.relu,
        shift=MAX_APPEND + drop,
        rounding=records.ROUNDINGS.index(to.rounding),
        overflow=records.OVERFLOWS.index(to.overflow if given.overflows(to) else Overflow.WRAP),
        is_signed=to.signed,
        high=min(to.max_code, (1 << (PORT_WIDTH - 1)) - 1),
    )
