"""A project's layers, added up into its budget."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from blindmap.budget.excesses import beyond_the_part, too_wide, unrolled_too_far
from blindmap.budget.layers import LayerCount, count_layer
from blindmap.budget.result import RESOURCES, HlsBudget, LayerBudget
from blindmap.budget.scripts import Scripts
from blindmap.budget.silicon import SERIES_7_SLOWER, Fabric, Memory, Needs
from blindmap.budget.timing import Timing
from blindmap.errors import InputError, MissingToolError
from blindmap.graph import Graph
from blindmap.hls.limits import VITIS
from blindmap.hls.settings import Target, users_name
from blindmap.progress import log
from blindmap.settings import ProjectSettings
from blindmap.trees.project import is_conifer
from blindmap.written.layout import ProjectLayout
from blindmap.written.project import WrittenProject
from blindmap.written.source import CppSource
from blindmap.written.top_function import LayerCall, TopFunction

# A FIFO with fewer words is a shift register.
FIFO_IN_RAM_FROM = 32


def count_budget(
    folder: Path, target: Target, graph: Graph | None = None, project: Any = None
) -> HlsBudget | None:
    """Of the project in `folder`, which `project` may have read already. Layers get the names in `graph`.

    None for trees, which have no layers to fold, and for C++ that cannot be read here.
    """
    if is_conifer(folder):
        return None
    try:
        if isinstance(project, WrittenProject):
            source, settings = project.source, project.settings
        else:
            source = CppSource(ProjectLayout.find(folder, settings := ProjectSettings.read(folder)))
        top = TopFunction(source, settings, partial(users_name, graph) if graph else str)
    except (InputError, MissingToolError) as error:
        log.warning("There is no HLS budget. %s", error)
        return None
    return _counted(top, source.layout.folder, target)


def _counted(top: TopFunction, folder: Path, target: Target) -> HlsBudget:
    scripts = Scripts.read(folder)
    cycle = target.period_ns * (1 - scripts.uncertainty) / (SERIES_7_SLOWER if target.fabric == "xc7" else 1)
    fabric = Fabric(cycle, scripts.multipliers_in)
    counts = {call: count_layer(call, fabric) for call in top.calls}
    uncounted = [call for call, count in counts.items() if not count]
    layers = [count or LayerCount(call) for call, count in counts.items()]
    fifos = {each: _fifos(each.call, top, scripts.tool) for each in layers}

    def needs(layer: LayerCount, as_it_is: LayerCount) -> Needs:
        return sum(
            (each.needs for each in fifos[as_it_is] if each.depth >= FIFO_IN_RAM_FROM), layer.needs(fabric)
        )

    timing = Timing.of(top, layers, fabric, is_whole=not uncounted)
    available = {name: target.capacity[name] for name in RESOURCES if name in target.capacity}
    cautions = [f"{x.place}: {x.function} is not a layer that the HLS budget can count." for x in uncounted]
    if not available:
        cautions.append(
            f"What {target.part} holds is not known, so only the limits of {scripts.tool} were checked."
        )
    too_large = list(unrolled_too_far(layers, scripts))
    if scripts.tool == VITIS:
        cautions, too_large = cautions + list(map(str, too_large)), []
    excesses = (
        *too_large,
        *too_wide(top, layers, scripts.tool),
        *timing.stalls,
        *beyond_the_part(layers, needs, available, target.part, scripts),
    )
    rows = tuple(
        LayerBudget(
            each.call.name,
            each.call.function,
            max((x.reuse for x in each.products), default=1),
            sum(x.multipliers for x in each.products),
            sum(x.bits for x in (*each.memories, *fifos[each])),
            None if each.call in uncounted else timing.cycles.get(each),
            each.partition,
            each.unrolled,
            asdict(needs(each, each)),
        )
        for each in layers
    )
    widest = max(port.word * port.bits for port in top.ports)
    return HlsBudget(
        scripts.tool,
        target.part,
        available,
        rows,
        widest,
        timing.latency,
        timing.interval,
        timing.deadlocks,
        excesses,
        tuple(cautions),
        tuple(each.name for each in uncounted),
    )


def _fifos(call: LayerCall, top: TopFunction, tool: str) -> list[Memory]:
    """Vivado HLS makes one for each number of a word."""
    streams = [
        (top.depths[each.name], each) for each in call.outputs if each.is_stream and each.name in top.depths
    ]
    if tool == VITIS:
        return [Memory(depth, each.word * each.bits) for depth, each in streams]
    return [
        Memory(depth, each.bits, least_bram_depth=1024) for depth, each in streams for _ in range(each.word)
    ]
