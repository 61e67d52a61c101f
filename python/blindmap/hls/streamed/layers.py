"""The layers of hls/nnet_depthvit_stream.h, for hls4ml's extension API.

An entry gives a layer's `constants`, `formats` and `arrays`, which all go into its configuration by name.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from hls4ml.backends import get_backend
from hls4ml.backends.template import FunctionCallTemplate, LayerConfigTemplate
from hls4ml.model.layers import Layer, register_layer
from hls4ml.model.types import NamedType

from blindmap import bundled
from blindmap.hls.quantizer import BACKEND, precision

HEADER = "nnet_depthvit_stream.h"


class StreamedLayer(Layer):
    def initialize(self) -> None:
        self.add_output_variable(self.get_attr("event_shape"), precision=precision(self.get_attr("format")))
        self.attributes.update(self.get_attr("constants"))
        for name, to in self.get_attr("formats", {}).items():
            self.set_attr(name, NamedType(f"{self.name}_{name}", precision(to)))
        for name, (data, to) in self.get_attr("arrays", {}).items():
            short = name[0] if name in ("weight", "bias") else name
            self.add_weights_variable(name, f"{short}{{index}}", precision=precision(to), data=data)


class ResidualBranch(StreamedLayer):
    def initialize(self) -> None:
        # First, since hls4ml defines the type of a layer's last output only.
        given = self.get_input_variable()
        self.add_output_variable(
            given.shape, self.outputs[1], "layer{index}_skip", given.type.name, given.type.precision
        )
        super().initialize()


class TokenDense(StreamedLayer):
    pass


class DepthwiseEmbedding(StreamedLayer):
    pass


class WideDense(StreamedLayer):
    pass


class CrossDepthAttention(StreamedLayer):
    pass


LAYERS = (ResidualBranch, TokenDense, DepthwiseEmbedding, WideDense, CrossDepthAttention)


def function_of(class_name: str) -> str:
    return re.sub("(?<=.)([A-Z])", r"_\1", class_name).lower()


class _Configuration(LayerConfigTemplate):
    def __init__(self) -> None:
        super().__init__(LAYERS)

    def format(self, node: Layer) -> str:
        lines = [
            f"static const unsigned {key} = {node.get_attr(key):d};" for key in node.get_attr("constants")
        ]
        types = [*node.get_attr("formats", {}), *(f"{name}_t" for name in node.weights)]
        lines += [f"typedef {node.get_attr(name).name} {name};" for name in types]
        base = ""
        if "weight" in node.weights:
            base = " : nnet::dense_config"
            lines += ["static const unsigned strategy = nnet::resource;"]
        return f"struct config{node.index}{base} {{\n" + "".join(f"    {x}\n" for x in lines) + "};\n"


class _Call(FunctionCallTemplate):
    def __init__(self) -> None:
        super().__init__(LAYERS, include_header=[f"nnet_utils/{HEADER}"])

    def format(self, node: Layer) -> str:
        inputs = list(map(node.get_input_variable, node.inputs))
        outputs = list(map(node.get_output_variable, node.outputs))
        types = ", ".join(each.type.name for each in (*inputs, outputs[0]))
        arguments = ", ".join(each.name for each in (*inputs, *outputs, *node.get_weights()))
        return f"nnet::{function_of(node.class_name)}<{types}, config{node.index}>({arguments});"


def register() -> None:
    """Call inside `corrected()`, which takes them out of hls4ml again."""
    for layer in LAYERS:
        register_layer(layer.__name__, layer)
    for template in (_Configuration, _Call):
        get_backend(BACKEND).register_template(template)


@contextmanager
def source_registered(model: Any) -> Iterator[None]:
    """While `model` is written."""
    with patch.dict(model.config.backend.get_custom_source()):
        if any(isinstance(layer, StreamedLayer) for layer in model.get_layers()):
            model.config.backend.register_source(bundled.folder("hls") / HEADER)
        yield
