"""A network of any framework -> hls4ml's ModelGraph."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from hls4ml.model import ModelGraph

from blindmap.errors import InputError
from blindmap.hls.builder import Builder, Reader
from blindmap.hls.event_sample import EventSample, Yardstick
from blindmap.hls.exactness import DEFAULT_PRECISION, Approximation, Departure
from blindmap.hls.layer_list import LayerList, build_model_graph
from blindmap.hls.precision import AS_GIVEN, fewest_bits
from blindmap.hls.settings import HlsSettings
from blindmap.hls.streamed.balance import balanced, size_streams
from blindmap.hls.streamed.fusing import streamed
from blindmap.networks.network import Network
from blindmap.networks.own_call import own_call
from blindmap.quiet import quietly


def to_model_graph(
    network: Network, name: str, settings: HlsSettings, approximation: Approximation
) -> tuple[ModelGraph, tuple[Departure, ...]]:
    """Also gives the layers at which it cannot equal the network. Writes nothing."""
    layers, _ = to_layer_list(network, reader_of(network), settings, approximation, lambda size: None)
    return model_graph_of(layers, name, settings), layers.departures


def model_graph_of(layers: LayerList, name: str, settings: HlsSettings) -> ModelGraph:
    """A DepthViT is streamed, unless its layers were given options. All else has its layers side by side."""
    with quietly():
        if settings.layers or not (fused := streamed(layers)):
            return build_model_graph(layers, name, settings)
        size_streams(model := build_model_graph(balanced(fused, settings.target), name, settings))
        return model


def reader_of(network: Network) -> Reader:
    if network.suffix == ".keras":
        from blindmap.hls.from_keras import keras_reader as reader
    else:
        from blindmap.hls.from_qonnx import qonnx_reader as reader

    with quietly():
        return reader(network.model)


def to_layer_list(
    network: Network,
    read: Reader,
    settings: HlsSettings,
    approximation: Approximation,
    sample_of: Callable[[int], EventSample | None],
) -> tuple[LayerList, Yardstick | None]:
    """With every format chosen, and what those were measured by. `sample_of` takes the network's size."""
    constants = {
        (name, role): to for role in ("weight", "bias") for name, to in settings.precisions(role).items()
    }
    named = settings.precisions("result") | dict(approximation.named)
    approximation = replace(approximation, named=named, constants=constants)

    def made(free_inputs: tuple[str, ...], **tried: Any) -> LayerList:
        net = Builder(replace(approximation, **tried), free_inputs)
        with quietly():
            return net.finish(read(net))

    layers, sample, yardstick = made(()), None, None
    free, basis = layers.free_inputs, AS_GIVEN if approximation.precision else "derived by range analysis"
    if not approximation.precision and (layers.departures or free):
        sample = sample_of(sum(prod(each.get("input_shape", [0])) for each in layers.layers))
        basis += f", taking inputs to fit {DEFAULT_PRECISION}" if free else ""
    if sample:
        with own_call(network.name):
            pool = sample.pool if network.scores_batches else sample.typical
            yardstick = measured = Yardstick(sample.typical, pool, network.predict)

        def build(bits: int) -> tuple[LayerList, np.ndarray]:
            tried = made(free, bits=bits, events=measured.events)
            return tried, tried.seen

        layers, basis = fewest_bits(build, measured, approximation.budget)[0], "derived from the events"
    elif free:
        layers = made(free)
    if layers.unbounded and not (sample or approximation.precision):
        raise InputError(f"{layers.unbounded} Convert it with events, or choose a type with --precision.")
    narrowed = (
        Departure(name, f"sums are cast to {to}, as asked")
        for name, to in settings.precisions("accum").items()
    )
    precision = replace(layers.precision, basis=basis)
    return replace(layers, departures=(*layers.departures, *narrowed), precision=precision), yardstick
