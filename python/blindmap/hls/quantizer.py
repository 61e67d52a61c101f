"""A quantizer as an hls4ml layer of its own.

hls4ml's `FixedPointQuantizer` is fused into the layer before it, which loses a rounding when two follow
each other, and is narrowed, which loses the name and format that users declared. This one stays as it is.
"""

from typing import Any

import numpy as np
from hls4ml.backends.template import FunctionCallTemplate, LayerConfigTemplate
from hls4ml.model.layers import Layer
from hls4ml.model.types import FixedPrecisionType

from blindmap.graph import Format
from blindmap.hls4ml_private import CALL_PARAMETERS, private

BACKEND = "Vitis"


def quantizer_entry(to: Format, relu: bool = False) -> dict[str, Any]:
    """What an hls4ml layer list says about a quantizer, beside its name and inputs."""
    return {"class_name": "Quantizer", "format": to, "activation": "relu" if relu else "linear"}


def precision(of: Format) -> FixedPrecisionType:
    return FixedPrecisionType(of.width, of.signed + of.integer, of.signed, str(of.rounding), str(of.overflow))


class Quantizer(Layer):
    def initialize(self) -> None:
        source = self.get_input_variable()
        self.add_output_variable(source.shape, precision=precision(self.get_attr("format")))
        self.set_attr("n_in", source.size())
        self.set_attr("trusted", True)


class QuantizerConfigTemplate(LayerConfigTemplate):
    def __init__(self) -> None:
        super().__init__(Quantizer)

    def format(self, node: Layer) -> str:
        size = f"static const unsigned n_in = {node.get_attr('n_in')};"
        return f"struct config{node.index} : nnet::activ_config {{\n    {size}\n}};\n"


class QuantizerFunctionTemplate(FunctionCallTemplate):
    def __init__(self) -> None:
        super().__init__(Quantizer, [f"nnet_utils/nnet_activation{each}.h" for each in ("", "_stream")])

    def format(self, node: Layer) -> str:
        call = "nnet::{activation}<{input_t}, {output_t}, {config}>({input}, {output});"
        return call.format(**private(CALL_PARAMETERS)(self, node))


def declared_bits(layer: Layer) -> tuple[np.ndarray, ...]:
    """The sign, integer and fraction bits of each of a quantizer's outputs."""
    to, shape = layer.get_attr("format"), layer.get_output_variable().shape
    return tuple(np.full(shape, bits, np.int16) for bits in (to.signed, to.integer, to.fraction))
