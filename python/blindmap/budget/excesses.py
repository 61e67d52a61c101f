"""The tool's limits and the part's, each with the layer that passes it and a remedy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import ceil

from blindmap.budget.layers import LayerCount
from blindmap.budget.result import RESOURCES, Excess
from blindmap.budget.scripts import Scripts
from blindmap.budget.silicon import Needs
from blindmap.hls.limits import MOST_UNROLLED, RESHAPED_BITS, STREAM_WORD_BITS, VITIS, VIVADO
from blindmap.report.wording import joined
from blindmap.written.top_function import Signal, TopFunction

_STREAM_IT = "Convert it with io_stream."
_USE_THE_ENGINE = "Make it smaller, or use the folded engine (--rtl folded)."


def _most_unrolled(scripts: Scripts) -> int:
    return scripts.most_partitioned if scripts.tool == VIVADO else MOST_UNROLLED


def _within_limits(layer: LayerCount, scripts: Scripts, least: int = 1) -> LayerCount | None:
    """On the Resource strategy, with the first reuse factor from `least` that the tool allows."""
    while layer.can_fold:
        folded = layer.with_reuse(least)
        is_too_wide = any(x.memory and x.memory.width > RESHAPED_BITS for x in folded.products)
        if max(folded.partition, folded.unrolled) <= _most_unrolled(scripts) and not (
            is_too_wide and scripts.tool == VIVADO
        ):
            return folded
        if _reuse(folded) < least:
            break
        least = _reuse(folded) + 1
    return None


def unrolled_too_far(layers: Sequence[LayerCount], scripts: Scripts) -> Iterator[Excess]:
    for layer in layers:
        most = _most_unrolled(scripts)
        if (size := max(layer.partition, layer.unrolled)) <= most:
            continue
        what = (
            f"partitions an array of {size:,} elements"
            if size == layer.partition
            else f"unrolls {size:,} products"
        )
        limit = (
            f"{VIVADO} stops past {most:,}" if scripts.tool == VIVADO else f"{VITIS} grows slow past {most:,}"
        )
        remedy = _STREAM_IT if layer.words > most else _USE_THE_ENGINE
        if folded := _within_limits(layer, scripts):
            remedy = f"Give it Strategy Resource and a ReuseFactor of {_reuse(folded):,}."
        yield Excess("tool", layer.call.name, f"Layer {layer.call.name!r} {what}, and {limit}.", remedy)


def too_wide(top: TopFunction, layers: Sequence[LayerCount], tool: str) -> Iterator[Excess]:
    seen: set[str] = set()
    for layer in layers:
        name, signals = (
            layer.call.name,
            [x for x in (*layer.call.inputs, *layer.call.outputs) if x.name not in seen],
        )
        seen |= {each.name for each in signals}
        for signal in signals:
            bits = signal.word * signal.bits
            if tool == VITIS and signal.is_stream and bits > STREAM_WORD_BITS:
                said = (
                    f"The stream {signal.name}, at layer {name!r}, has words of {bits:,} bits, and {tool} "
                    f"stops past {STREAM_WORD_BITS:,}."
                )
                yield Excess(
                    "tool",
                    name,
                    said,
                    "Reshape it so that its last axis has at most "
                    f"{STREAM_WORD_BITS // signal.bits:,} numbers.",
                )
            elif tool == VIVADO and _is_reshaped(signal, top) and bits > RESHAPED_BITS:
                said = (
                    f"The port {signal.name}, into layer {name!r}, has {bits:,} bits, and {tool} stops past "
                    f"{RESHAPED_BITS:,}."
                )
                yield Excess("tool", name, said, _STREAM_IT)
        for each in layer.products:
            if tool == VIVADO and each.memory and each.memory.width > RESHAPED_BITS:
                said = (
                    f"Layer {name!r} reads {each.memory.width:,} bits of weights a cycle, and {tool} stops "
                    f"past {RESHAPED_BITS:,}."
                )
                folded = layer.with_reuse(each.reuse * ceil(each.memory.width / RESHAPED_BITS))
                yield Excess("tool", name, said, f"Give it a ReuseFactor of {_reuse(folded):,}.")


def _is_reshaped(signal: Signal, top: TopFunction) -> bool:
    return not signal.is_stream and signal.name in top.reshaped


def _reuse(layer: LayerCount) -> int:
    return max(each.reuse for each in layer.products)


def beyond_the_part(
    layers: Sequence[LayerCount],
    needs: Callable[[LayerCount, LayerCount], Needs],
    available: Mapping[str, int],
    part: str,
    scripts: Scripts,
) -> Iterator[Excess]:
    def folded(layer: LayerCount, least: int) -> LayerCount:
        return _within_limits(layer, scripts, least) or layer.with_reuse(least)

    def passed(least_reuse: int) -> dict[str, int]:
        total = sum((needs(folded(x, least_reuse) if least_reuse else x, x) for x in layers), Needs())
        return {name: value for name, has in available.items() if (value := getattr(total, name)) > has}

    if not (over := passed(0)):
        return
    worst = max(over, key=lambda name: over[name] / available[name])
    layer = max(layers, key=lambda each: getattr(needs(each, each), worst))
    name, amounts = layer.call.name, joined([f"{over[x]:,} {RESOURCES[x]}" for x in over])
    has = joined([f"{available[x]:,}" for x in over])
    said = (
        f"By estimate it needs {amounts}, and {part} has {has}. Layer {name!r} takes the most "
        f"{RESOURCES[worst]}."
    )
    reuse = next((1 << bits for bits in range(1, 17) if not passed(1 << bits)), None)
    remedy = f"No reuse factor would be enough. {_USE_THE_ENGINE}"
    if any(each.call.function == "einsum_dense" for each in layers):
        remedy += (
            " hls4ml's einsum layers have no Resource strategy, but a DepthViT is streamed when "
            "deployed again."
        )
    if reuse:
        own = f" That is {_reuse(folded(layer, reuse)):,} for {name!r}." if layer.can_fold else ""
        remedy = (
            f"It would fit with Strategy Resource and a ReuseFactor of at least {reuse:,} in each layer.{own}"
        )
    yield Excess("part", name, said, remedy)
