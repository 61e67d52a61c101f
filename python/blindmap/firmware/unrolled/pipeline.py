"""Where the registers go."""

from dataclasses import dataclass

import numpy as np
from alkaid.stateful import FSM
from alkaid.trace import to_pipeline
from alkaid.trace.passes import add_surrogate, dead_code_elimin, fuse_ternary_adders
from alkaid.types import CombLogic

from blindmap.errors import InputError
from blindmap.firmware.unrolled import ecp5_delays
from blindmap.firmware.unrolled.logic import Logic
from blindmap.graph import Graph, Node

_BISECTIONS = 8


@dataclass(frozen=True)
class Pipeline:
    machine: FSM
    shown: tuple[Node, ...]
    """The layers in its result: the graph's outputs, then the probes."""
    layers: list[str]
    stages: list[list[int]]
    """For each operation of each stage, its place in `layers`, or -1 if it only takes a value in."""
    period_ns: float | None
    """What the ECP5's delay model expects of the slowest stage."""

    @property
    def latency(self) -> int:
        return int(self.machine.out_signals[0].schedule.bias)


def cut(graph: Graph, logic: Logic, clock_mhz: float, fabric: str, register_inputs: bool) -> Pipeline:
    """Whatever drives the port has usually registered the event, so by default we add no cycle for that."""
    comb, shown, period = logic.comb, graph.outputs + logic.probes, None
    if all(low == high for low, high, _ in comb.out_qint[: graph.output_size]):
        raise InputError("The model's output does not depend on its input, so there is no logic to build.")
    if fabric == "ecp5":
        stages, period = _schedule(comb, 1000 / clock_mhz)
        # alkaid cuts at equal steps of `latency`.
        comb = comb._replace(ops=[op._replace(latency=s) for op, s in zip(comb.ops, stages, strict=True)])
        depth = {"n_stages": max(stages)}
    else:
        # alkaid's own model counts in nanoseconds of an UltraScale+ part, whose LUTs can add three terms.
        comb = add_surrogate(dead_code_elimin(fuse_ternary_adders(comb), keep_dead_inputs=True))
        depth = {"latency_cutoff": 1000 / clock_mhz}  # type: ignore[dict-item]
    layers, comb = _labelled(comb, shown, logic.order)
    machine = to_pipeline(comb, verbose=False, reg_inp=register_inputs, **depth)
    places = [[int(op.cost) - 1 for op in stage.ops] for stage in machine.logic.values()]
    return Pipeline(machine, shown, layers, places, period)


def _labelled(
    comb: CombLogic, shown: tuple[Node, ...], order: tuple[str, ...]
) -> tuple[list[str], CombLogic]:
    """An operation belongs to the first layer that needs it. Its `cost` carries that through the cut."""
    ends = np.split(np.array(comb.out_idxs), np.cumsum([node.size for node in shown])[:-1])
    results = dict(zip((node.name for node in shown), ends, strict=True))
    layers, labels = [name for name in order if name in results], [0] * len(comb.ops)
    for label, name in enumerate(layers, start=1):
        waiting = [index for index in results[name] if index >= 0]
        while waiting:
            if not labels[index := waiting.pop()] and comb.ops[index].addr:
                labels[index] = label
                waiting += comb.ops[index].addr
    return layers, comb._replace(ops=[op._replace(cost=n) for op, n in zip(comb.ops, labels, strict=True)])


def _schedule(comb: CombLogic, period_ns: float) -> tuple[list[int], float]:
    """Each operation's stage, from 1: as few as the period allows, and then as even as they can be."""
    loads = np.bincount([index for op in comb.ops for index in op.addr], minlength=len(comb.ops))
    delays = [
        ecp5_delays.delay_ns(op, [comb.ops[i] for i in op.addr], max((loads[i] for i in op.addr), default=1))
        for op in comb.ops
    ]

    def earliest(budget: float) -> list[tuple[int, float]]:
        done: list[tuple[int, float]] = []
        for op, delay in zip(comb.ops, delays, strict=True):
            stage, start = max((done[i] for i in op.addr), default=(1, 0.0))
            fits = not start or not delay or start + delay <= budget
            done.append((stage, start + delay) if fits else (stage + 1, delay))
        return done

    short, enough = 0.0, period_ns - ecp5_delays.REGISTER_NS
    count = max(earliest(enough))[0]
    for _ in range(_BISECTIONS):
        middle = (short + enough) / 2
        short, enough = (short, middle) if max(earliest(middle))[0] <= count else (middle, enough)
    done = earliest(enough)
    return [stage for stage, _ in done], round(max(end for _, end in done) + ecp5_delays.REGISTER_NS, 2)
