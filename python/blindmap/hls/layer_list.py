"""From either front end's layer list to an hls4ml ModelGraph whose precisions are all inferred."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from hls4ml.model import ModelGraph
from hls4ml.utils.config import create_config

from blindmap.errors import InputError, brief
from blindmap.graph import Format, Graph
from blindmap.hls.corrections import corrected
from blindmap.hls.exactness import Departure
from blindmap.hls.precision import ChosenPrecision
from blindmap.hls.quantizer import BACKEND, precision, quantizer_entry
from blindmap.hls.settings import HlsSettings, identifier


@dataclass(frozen=True)
class LayerList:
    """In hls4ml's own form. A layer's `inputs` are the names of other layers, and an input has a `format`."""

    layers: list[dict[str, Any]]
    inputs: list[str]
    outputs: list[str]
    departures: tuple[Departure, ...]
    free_inputs: tuple[str, ...]
    """Those that no quantizer bounds, and that have no format of their own yet."""
    seen: np.ndarray
    """(events, outputs) on the user's events."""
    precision: ChosenPrecision
    unbounded: str = ""
    """Why range analysis alone is not enough for it, if it is not."""
    is_streamed: bool = False
    """Whether it is for io_stream. Its layers then give all their own formats."""

    def with_output_shapes(self, graph: Graph) -> Graph:
        """hls4ml drops a last reshape."""
        shapes = {layer["name"]: layer["event_shape"] for layer in self.layers}
        wanted = dict(zip(graph.output_names, (shapes[name] for name in self.outputs), strict=True))
        nodes = (replace(node, shape=wanted.get(node.name, node.shape)) for node in graph.nodes)
        return Graph(tuple(nodes), graph.output_names)


def dense_entry(weights: np.ndarray, bias: np.ndarray | None, shape: tuple[int, ...]) -> dict[str, Any]:
    """A product with (inputs, outputs) weights along the last axis of `shape`."""
    entry = {"weight_data": weights, "bias_data": bias}
    if len(shape) == 1:
        return entry | {"class_name": "Dense", "n_in": weights.shape[0], "n_out": weights.shape[1]}
    rows = "abcdefgh"[: len(shape) - 1]
    return entry | {
        "class_name": "EinsumDense",
        "equation": f"{rows}i,io->{rows}o",
        "inp_shape": shape,
        "out_shape": (*shape[:-1], weights.shape[1]),
    }


def build_model_graph(source: LayerList, name: str, settings: HlsSettings) -> ModelGraph:
    known = {layer.get("options_of", layer["name"]) for layer in source.layers}
    if unknown := sorted(set(settings.layers) - known):
        raise InputError(f"The HLS settings name a layer {unknown[0]!r}, which the model does not have.")
    # Users' names could be C++ keywords, or no identifiers at all. hls4ml finds a layer's inferred weight
    # types under its name in lower case, and would fall back on ap_fixed<16,6>.
    safe = {x["name"]: f"l{i}_{identifier(x['name'])}".lower() for i, x in enumerate(source.layers)}
    safe |= {
        y: f"{safe[x['name']]}_{i}" for x in source.layers for i, y in enumerate(x.get("outputs", ())) if i
    }
    layers, options = [], {}
    # Inputs first, so that ports are in the model's order.
    ports = {port: place for place, port in enumerate(source.inputs)}
    for layer in sorted(source.layers, key=lambda layer: ports.get(layer["name"], len(ports))):
        own = layer["name"]
        renamed = {
            "name": safe[own],
            "source_name": own,
            "inputs": [safe[i] for i in layer.get("inputs", [])],
        }
        if "outputs" in layer:
            renamed["outputs"] = [safe[each] for each in layer["outputs"]]
        options[safe[own]] = dict(
            layer.get("options") or settings.layers.get(layer.get("options_of", own), {})
        )
        options[safe[own]].pop("Precision", None)
        if own in ports or source.is_streamed:
            formats = {"result": layer["format"], **layer.get("precisions", {})}
            options[safe[own]]["Precision"] = {role: str(to) for role, to in formats.items()}
            renamed["trusted"] = True
        layers.append(layer | renamed)

    target = settings.target
    config = create_config(
        "hls", project_name(name), BACKEND, part=target.part, clock_period=target.period_ns
    )
    # hls4ml wants a default precision to start from. Its bit-exact flow replaces every use of it.
    model_options = {"Precision": "fixed<16,6>", "ReuseFactor": 1, "Strategy": "Latency", "BitExact": True}
    if source.is_streamed:
        config["IOType"], model_options["BitExact"] = "io_stream", False
    config["HLSConfig"] = {"Model": model_options, "LayerName": options}
    try:
        with corrected():
            model = ModelGraph.from_layer_list(
                config,
                layers,
                [safe[port] for port in source.inputs],
                [safe[port] for port in source.outputs],
            )
    except Exception as error:  # hls4ml refuses by assertions and by bare Exceptions.
        raise InputError(f"hls4ml cannot make the model bit-exact: {brief(error)}") from error
    if widened := _widened(source, model):
        return build_model_graph(widened, name, settings)
    for name, to in settings.precisions("accum").items():
        _set_accumulator(model, name, to)
    return model


def _widened(source: LayerList, model: ModelGraph) -> LayerList | None:
    """ap_fixed aborts if it must round above its source's highest bit, so such a source is widened."""
    given = {
        x.get_attr("source_name"): x.get_input_variable()
        for x in model.get_layers()
        if rounds_to(x.attributes)
    }
    layers = []
    for entry in source.layers:
        if entry["name"] in given:
            held = given[entry["name"]].type.precision
            if (needed := -min(to.fraction for to in rounds_to(entry))) >= held.integer:
                wide = quantizer_entry(Format(True, needed + 1, held.fractional))
                layers.append(wide | {"name": f"{entry['name']}:widened", "inputs": entry["inputs"]})
                entry = entry | {"inputs": [layers[-1]["name"]]}
        layers.append(entry)
    return replace(source, layers=layers) if len(layers) > len(source.layers) else None


def rounds_to(entry: Mapping[str, Any]) -> list[Format]:
    """The formats of a quantizer's entry. Empty for any other."""
    is_quantizer = entry.get("class_name") == "Quantizer"
    return [entry["format"]] if is_quantizer else [to for to, _, _ in entry.get("groups", ()) if to]


def _set_accumulator(model: ModelGraph, name: str, to: Format) -> None:
    """After the bit-exact flow, which overwrites whatever the configuration says."""
    sums = [
        x for x in model.get_layers() if x.get_attr("options_of") == name and x.get_attr("weight") is not None
    ]
    if not sums:
        raise InputError(f"An accum precision is given for {name!r}, which adds up no products.")
    for layer in sums:
        named = layer.get_attr("accum_t")
        named.precision = copy(named.precision)
        for key in ("width", "integer", "signed", "rounding_mode", "saturation_mode"):
            setattr(named.precision, key, getattr(precision(to), key))


def project_name(name: str) -> str:
    """The top function's name, and the top module's."""
    return f"nn_{identifier(name)}".rstrip("_")
