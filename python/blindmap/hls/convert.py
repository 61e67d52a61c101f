"""A network of any framework -> hls4ml's ModelGraph."""

from hls4ml.model import ModelGraph

from blindmap.hls.exactness import Approximation, Departure
from blindmap.hls.layer_list import build_model_graph
from blindmap.hls.settings import HlsSettings
from blindmap.networks.network import Network
from blindmap.quiet import quietly


def to_model_graph(
    network: Network, name: str, settings: HlsSettings, approximation: Approximation
) -> tuple[ModelGraph, tuple[Departure, ...]]:
    """Also gives the layers at which it cannot equal the network. Writes nothing."""
    with quietly():
        if network.suffix == ".keras":
            from blindmap.hls.from_keras import keras_layer_list

            layers = keras_layer_list(network.model, approximation)
        else:
            from blindmap.hls.from_qonnx import qonnx_layer_list

            layers = qonnx_layer_list(network.model, approximation)
        return build_model_graph(layers, name, settings), layers.departures
