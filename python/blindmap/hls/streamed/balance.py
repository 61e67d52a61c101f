"""A streamed model's reuse factors, which give every layer about the same time, and its FIFOs' depths."""

from dataclasses import replace
from typing import Any

from blindmap.hls import orders
from blindmap.hls.dataflow import Process, needed_depths
from blindmap.hls.layer_list import LayerList
from blindmap.hls.limits import MOST_UNROLLED
from blindmap.hls.settings import Target
from blindmap.hls.streamed.layers import function_of

Entry = dict[str, Any]

# The rest is for the logic around the network, and for routing.
DSP_SHARE = 0.8


def balanced(source: LayerList, target: Target) -> LayerList:
    """At the shortest interval for which every multiplier can have a DSP of the part."""
    beats = {
        name: x["event_shape"][0] // x["beat"]
        for x in source.layers
        for name in x.get("outputs", [x["name"]])
    }
    choices = [_choices(each, beats) for each in source.layers]
    room = DSP_SHARE * target.capacity.get("dsp", float("inf"))
    # No layer need be faster than the slowest can be.
    fastest = max(min(cycles for _, cycles, _ in each) for each in choices)
    for interval in sorted({cycles for each in choices for _, cycles, _ in each if cycles >= fastest}):
        chosen = [max(choice for choice in each if choice[1] <= interval) for each in choices]
        if sum(multipliers for _, _, multipliers in chosen) <= room:
            break
    layers = [
        entry | {"options": {"Strategy": "Resource", "ReuseFactor": reuse}}
        for entry, (reuse, _, _) in zip(source.layers, chosen, strict=True)
    ]
    return replace(source, layers=layers)


def _choices(entry: Entry, beats: dict[str, int]) -> list[tuple[int, int, int]]:
    """Each reuse factor that the layer can have, with its cycles and its multipliers."""
    sizes, kind = entry.get("constants", entry), entry["class_name"]
    reads, writes = beats[(entry["inputs"] or [entry["name"]])[0]], beats[entry["name"]]

    def cycles(reuse: int) -> int:
        return orders.of_layer(function_of(kind), {**sizes, "reuse_factor": reuse}, reads, writes).cycles

    if not {"n_in", "n_out"} <= sizes.keys():
        return [(1, cycles(1), orders.ATTENTION_PRODUCTS * entry["beat"] * (kind == "CrossDepthAttention"))]
    products = sizes["n_in"] * sizes["n_out"]
    factors = orders.reuse_factors(function_of(kind), sizes["n_in"], sizes["n_out"])
    return [(x, cycles(x), products // x) for x in factors if products // x <= MOST_UNROLLED]


def size_streams(model: Any) -> None:
    """Give each stream of a ModelGraph its beat, and its FIFO the depth at which no layer waits for room."""
    layers, streams = list(model.get_layers()), {}
    for layer in layers:
        for stream in layer.get_variables():
            stream.type.n_elem, streams[stream.name] = layer.get_attr("beat"), stream
    processes = [_process(layer) for layer in layers if layer.get_attr("function_cpp")]
    for name, depth in needed_depths(processes).items():
        streams[name].pragma = ("stream", depth)


def _process(layer: Any) -> Process:
    inputs = list(map(layer.get_input_variable, layer.inputs))
    outputs = list(map(layer.get_output_variable, layer.outputs))
    reads, writes = (each[0].size() // each[0].type.n_elem for each in (inputs, outputs))
    order = orders.of_layer(function_of(layer.class_name), layer.attributes, reads, writes)
    return Process(layer.name, tuple(x.name for x in inputs), tuple(x.name for x in outputs), order)
