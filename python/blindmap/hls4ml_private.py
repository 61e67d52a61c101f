"""Every private name of hls4ml that we rely on, as of 1.3.1. A test says which one a new version has moved.

They are strings, so that code which only reads a ModelGraph needs no hls4ml import.
"""

from pkgutil import resolve_name
from typing import Any

from blindmap.errors import MissingToolError

BITS_RULE = "hls4ml.model.optimizer.passes.bit_exact:_produce_kif"
"""layer -> the sign, integer and fraction bits of each output."""
KERAS_HANDLERS = "hls4ml.converters.keras_v3._base:registry"
"""The handlers of custom Keras layers, by module and class."""
CALL_PARAMETERS = "hls4ml.backends.template:FunctionCallTemplate._default_function_params"
"""(template, layer) -> the names and types in the layer's C++ call."""
OBJECTS = (BITS_RULE, KERAS_HANDLERS, CALL_PARAMETERS)

KEEPS_TRANSPOSE = "_channels_last_keep_transpose"
EXACT_SOFTMAX = "_bit_exact"
WEIGHTS_TRANSPOSED = "_weights_transposed"
LAYER_ATTRIBUTES = {
    KEEPS_TRANSPOSE: "hls4ml.model.optimizer.passes.convert_to_channels_last",
    EXACT_SOFTMAX: "hls4ml.model.optimizer.passes.bit_exact",
    WEIGHTS_TRANSPOSED: "hls4ml.backends.vivado.passes.resource_strategy",
}
"""With the module of hls4ml that gives each its meaning."""


def private(name: str) -> Any:
    """One of `OBJECTS`."""
    try:
        return resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise MissingToolError(f"This hls4ml has no {name}, which blindmap needs. Install 1.3.1.") from error
