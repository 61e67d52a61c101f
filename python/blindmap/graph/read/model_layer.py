"""A layer of hls4ml's ModelGraph: its types and constants."""

from typing import Any

import numpy as np

from blindmap.graph.format import Format, Overflow, Rounding
from blindmap.graph.model import Node
from blindmap.graph.read.layer import LayerReader


def layer_name(layer: Any) -> str:
    """The name that the user gave it."""
    return layer.get_attr("source_name", layer.name)


def _is_a(precision: Any, *kinds: str) -> bool:
    return any(kind.__name__ in kinds for kind in type(precision).__mro__)


class ModelLayer(LayerReader):
    def __init__(self, source: Any, nodes: list[Node]) -> None:
        super().__init__(layer_name(source), nodes)
        self.source = source
        self.kind = type(source).__name__.removeprefix("Vitis").removeprefix("Vivado")
        self.strategy = source.get_attr("strategy", "latency").lower()
        self.streamed = source.model.config.get_config_value("IOType") == "io_stream"
        self.shape = tuple(map(int, source.get_output_variable().shape))

    def __getitem__(self, attribute: str) -> Any:
        found = self.source.get_attr(attribute)
        # hls4ml writes the type of the exponentials in place of a default one.
        return None if attribute == "inv_inp_t" and found.name == "model_default_t" else found

    def format(self, attribute: str) -> Format:
        return self._format(self[attribute].precision)

    @property
    def result_format(self) -> Format:
        return self._format(self.source.get_output_variable(self.source.outputs[0]).type.precision)

    def is_binary(self, what: str) -> bool:
        ports = {"input": self.source.get_input_variable, "result": self.source.get_output_variable}
        variable = ports[what]() if what in ports else self.source.weights[what]
        return _is_a(variable.type.precision, "XnorPrecisionType")

    def _format(self, precision: Any) -> Format:
        if _is_a(precision, "XnorPrecisionType"):
            return Format(False, 1, 0)
        if not _is_a(precision, "IntegerPrecisionType", "FixedPrecisionType") or precision.saturation_bits:
            raise self.refuse(f"uses the type {precision}")
        return Format(
            precision.signed,
            precision.integer - precision.signed,
            precision.fractional,
            Rounding(precision.rounding_mode.name),
            Overflow(precision.saturation_mode.name),
        )

    def weights(self, name: str) -> tuple[np.ndarray, int]:
        """They are printed as decimals, then cast."""
        variable = self.source.weights[name]
        if type(variable).__name__.endswith(("CompressedWeightVariable", "ExponentWeightVariable")):
            raise self.refuse(f"has compressed or exponent-coded {name} values")
        to = self._format(variable.type.precision)
        distinct, places = np.unique(variable.data, return_inverse=True)
        codes = self.codes([float(variable.precision_fmt.format(value)) for value in distinct], to)
        return codes[places].reshape(variable.data.shape), to.fraction
