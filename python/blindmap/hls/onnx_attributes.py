"""The attributes of ONNX's and QONNX's operators that are understood. Any other must be at its default."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import defs
from onnx.helper import get_attribute_value

_WINDOW = "auto_pad kernel_shape pads strides"
_QUANTIZER = "signed narrow rounding_mode"
_RECURRENT = "direction hidden_size activations"

READ = {
    **dict.fromkeys(("Add", "Sum", "Sub", "Mul", "Div", "Max", "Min", "Pow", "Neg", "Abs", "Sqrt"), ""),
    **dict.fromkeys(("Relu", "PRelu", "MatMul", "Identity", "GlobalMaxPool", "GlobalAveragePool"), ""),
    **dict.fromkeys(("Quant", "IntQuant", "Trunc"), _QUANTIZER),
    "BipolarQuant": "",
    "LeakyRelu": "alpha",
    "HardSigmoid": "alpha beta",
    "Clip": "min max",
    "Cast": "to saturate round_mode",
    "Gemm": "alpha beta transB",
    "Conv": f"{_WINDOW} dilations group",
    "ConvTranspose": "kernel_shape pads strides dilations output_padding",
    "MaxPool": f"{_WINDOW} ceil_mode storage_order",
    "AveragePool": f"{_WINDOW} ceil_mode count_include_pad",
    "BatchNormalization": "epsilon momentum",
    "LayerNormalization": "axis epsilon stash_type",
    **dict.fromkeys(("Softmax", "Concat", "Flatten"), "axis"),
    **dict.fromkeys(
        ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"), "axes keepdims noop_with_empty_axes"
    ),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), "axes"),
    "Transpose": "perm",
    "Reshape": "allowzero",
    "Dropout": "ratio seed",
    **dict.fromkeys(("LSTM", "RNN"), _RECURRENT),
    "GRU": f"{_RECURRENT} linear_before_reset",
}
"""By operator: the attributes that are read, that follow from the shapes, or that do nothing at inference."""

MOVES = ("Slice", "Split", "Pad", "Gather", "Resize", "Upsample", "Expand", "Tile", "DepthToSpace")
TABLES = (
    *("Celu", "Elu", "Erf", "Exp", "Gelu", "HardSwish", "Mish", "Selu", "Sigmoid", "Softplus", "Softsign"),
    "Tanh",
)
"""These and the `MOVES` are run by onnxruntime, with whatever attributes they have."""

REFUSED = {
    "dilations": "dilates a pool, which is not supported. Pool without dilation",
    "transA": "transposes its events (transA), which is not supported",
    "group": "is a transposed convolution in groups, which is not supported. Use one group",
    **dict.fromkeys(("auto_pad", "output_shape"), "sets its output's size by a rule. Give its pads"),
    "training_mode": "is in training mode. Export the model in evaluation mode",
    "spatial": "has statistics for each pixel (spatial=0). Export it with a later opset",
    "layout": "has its events first (layout=1), which onnxruntime cannot run. Export it with layout=0",
    "clip": "clips its gates, which is not supported",
    "input_forget": "couples its input and forget gates, which is not supported",
    **dict.fromkeys(
        ("activation_alpha", "activation_beta"), "has activations of its own, which is not supported"
    ),
}
"""What to say of an attribute that is not understood, and not at its default."""


def fault(kind: str, opset: int, settings: Mapping[str, Any]) -> str | None:
    """Why a node cannot be read, if it cannot."""
    if kind in (*MOVES, *TABLES):
        return None
    if kind not in READ:
        return f"is a {kind}, which is not supported. Build it from the operators that the manual lists"
    known = defs.get_schema(kind, opset).attributes if defs.has(kind) else {}
    for name in sorted(settings.keys() - READ[kind].split()):
        # A dilation's default depends on the rank, so the schema has none.
        has_default = name in known and known[name].default_value.type
        default = (
            1
            if name == "dilations"
            else get_attribute_value(known[name].default_value)
            if has_default
            else None
        )
        if not np.all(np.asarray(settings[name]) == default):
            return REFUSED.get(name, f"has {name}={settings[name]!r}, which is not supported")
    return None
