"""A network of any framework -> hls4ml's ModelGraph."""

from dataclasses import replace
from math import prod

import numpy as np
from hls4ml.model import ModelGraph

from blindmap.hls.exactness import DEFAULT_PRECISION, Approximation, Departure
from blindmap.hls.layer_list import LayerList, build_model_graph
from blindmap.hls.precision import fewest_bits
from blindmap.hls.settings import HlsSettings
from blindmap.networks.network import Network
from blindmap.quiet import quietly


def to_model_graph(
    network: Network, name: str, settings: HlsSettings, approximation: Approximation
) -> tuple[ModelGraph, tuple[Departure, ...]]:
    """Also gives the layers at which it cannot equal the network. Writes nothing."""
    layers = to_layer_list(network, settings, approximation)
    with quietly():
        return build_model_graph(layers, name, settings), layers.departures


def to_layer_list(network: Network, settings: HlsSettings, approximation: Approximation) -> LayerList:
    """With every format chosen."""
    if network.suffix == ".keras":
        from blindmap.hls.from_keras import keras_layer_list as read
    else:
        from blindmap.hls.from_qonnx import qonnx_layer_list as read

    constants = {
        (name, role): to for role in ("weight", "bias") for name, to in settings.precisions(role).items()
    }
    named = settings.precisions("result") | dict(approximation.named)
    approximation = replace(approximation, named=named, constants=constants)
    with quietly():
        first = read(network.model, approximation)
        layers, error = first, None
        events = None
        if not approximation.precision and (first.departures or first.free_inputs):
            ports = (each for each in first.layers if each["name"] in first.inputs)
            events = approximation.sample(sum(prod(each.get("input_shape", [0])) for each in ports))

        def build(bits: int) -> tuple[LayerList, np.ndarray]:
            made = read(network.model, replace(approximation, bits=bits, events=events), first.free_inputs)
            assert made.seen is not None
            return made, made.seen

        if events is not None:
            layers, error = fewest_bits(
                build, network.predict(events.astype(np.float32)), approximation.budget
            )
        elif first.free_inputs:
            layers = build(approximation.bits)[0]
    basis = "derived by range analysis"
    if first.free_inputs:
        basis += f", taking inputs to fit {DEFAULT_PRECISION}"
    basis = "as given" if approximation.precision else basis if error is None else "derived from the events"
    narrowed = (
        Departure(name, f"sums are cast to {to}, as asked")
        for name, to in settings.precisions("accum").items()
    )
    precision = replace(layers.precision, basis=basis, error=error if error == error else None)
    return replace(layers, departures=(*layers.departures, *narrowed), precision=precision)
