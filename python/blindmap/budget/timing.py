"""A project's cycles, and whether its FIFOs deadlock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from blindmap.budget.layers import LayerCount
from blindmap.budget.result import Excess
from blindmap.budget.silicon import Fabric
from blindmap.hls import dataflow
from blindmap.written.top_function import Signal, TopFunction

# Reads and writes in an event. Past this, the FIFOs are not played through.
MOST_BEATS = 500_000


@dataclass(frozen=True)
class Timing:
    cycles: Mapping[LayerCount, int]
    latency: int | None = None
    interval: int | None = None
    deadlocks: bool | None = None
    stalls: tuple[Excess, ...] = ()

    @classmethod
    def of(cls, top: TopFunction, layers: Sequence[LayerCount], fabric: Fabric, is_whole: bool) -> "Timing":
        if any(port.is_stream for port in top.ports):
            orders = {layer: order for layer in layers if (order := layer.order(fabric))}
            cycles = {layer: order.cycles for layer, order in orders.items()}
            beats = sum(order.reads + len(order.needs) for order in orders.values())
            can_play = is_whole and top.is_dataflow and len(orders) == len(layers) and beats <= MOST_BEATS
            return cls._played(top, orders, cycles) if can_play and layers else cls(cycles)
        # The whole depends on how HLS chains and shares its adders, which no estimate here has followed.
        return cls({x: x.turns * max((each.reuse for each in x.products), default=1) for x in layers})

    @classmethod
    def _played(
        cls, top: TopFunction, orders: Mapping[LayerCount, dataflow.Order], cycles: Mapping[LayerCount, int]
    ) -> "Timing":
        processes = [
            dataflow.Process(x.call.name, _names(x.call.inputs), _names(x.call.outputs), order)
            for x, order in orders.items()
        ]
        writers = {name: each.name for each in processes for name in each.outputs}
        # Without a pragma, a FIFO has the tool's default depth.
        depths = {
            name: top.depths.get(name, dataflow.LEAST_DEPTH)
            for x in processes
            for name in x.inputs
            if name in writers
        }
        events = int(
            min(
                max(MOST_BEATS // sum(each.reads + len(each.needs) for each in orders.values()), 2),
                dataflow.STEADY_EVENTS,
            )
        )
        run = dataflow.play(processes, depths, events)
        if not run.full:
            return cls(cycles, run.finished[0], run.finished[-1] - run.finished[-2], False)
        needed = dataflow.needed_depths(processes)
        # The FIFOs before the stall fill too.
        name = next(x for x in reversed(run.full) if needed[x] > depths[x])
        said = (
            f"The FIFO {name}, after layer {writers[name]!r}, holds {depths[name]:,} words and fills, so "
            "the design deadlocks. C simulation cannot show that."
        )
        remedy = f"Give it a depth of {needed[name]:,}."
        return cls(cycles, deadlocks=True, stalls=(Excess("fifo", writers[name], said, remedy),))


def _names(signals: Sequence[Signal]) -> tuple[str, ...]:
    return tuple(each.name for each in signals)
