"""The settings of Keras's layers, operations and quantizers that are understood. Any other is refused.

Each is read where its layer is converted, or does nothing at inference.
"""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.networks.frameworks import keras

_DROPOUT = "rate noise_shape seed data_format"
_WEIGHTS = "activation use_bias kernel_quantizer bias_quantizer kernel_range bias_range kernel_pruner"
_LORA = "lora_rank lora_alpha"
_WINDOW = "filters kernel_size strides padding data_format dilation_rate"
_DEPTHWISE = f"{_WEIGHTS} {_WINDOW} depth_multiplier depthwise_quantizer depthwise_range"
_NORM = "axis momentum epsilon center scale synchronized renorm renorm_clipping renorm_momentum"
_FOLDED = f"{_NORM} ema_freeze_delay folding_mode"
_POOL = "pool_size strides padding data_format keepdims average_quantizer activation"
_SEQUENCE = (
    "units activation recurrent_activation use_bias unit_forget_bias reset_after dropout recurrent_dropout "
    "seed return_sequences return_state go_backwards unroll use_cudnn zero_output_for_mask"
)
_HGQ_SOFTMAX = "stable allow_heterogeneous_table input_scaler"

LAYERS = {
    "Activation": "activation",
    "Dense": f"units {_WEIGHTS} {_LORA}",
    **dict.fromkeys(("DenseBatchnorm", "BatchNormDense"), f"units {_WEIGHTS} {_FOLDED}"),
    "EinsumDense": f"equation output_shape bias_axes activation {_LORA}",
    "EinsumDenseBatchnorm": f"equation output_shape bias_axes activation normalize_axes {_NORM}",
    "Conv": f"{_WEIGHTS} {_WINDOW} groups mask {_LORA}",
    "ConvBatchnorm": f"{_WEIGHTS} {_WINDOW} groups mask {_FOLDED}",
    "ConvTranspose": f"{_WEIGHTS} {_WINDOW} output_padding",
    "DepthwiseConv": _DEPTHWISE,
    "DepthwiseConvBatchnorm": f"{_DEPTHWISE} {_FOLDED}",
    "SeparableConv": f"{_DEPTHWISE} pointwise_quantizer",
    **dict.fromkeys(("MaxPooling", "AveragePooling", "GlobalMaxPooling", "GlobalAveragePooling"), _POOL),
    "Cropping": "cropping data_format",
    "UpSampling": "size data_format interpolation",
    "ZeroPadding": "padding data_format",
    "RepeatVector": "n",
    "Reshape": "target_shape",
    "Flatten": "data_format",
    "Permute": "dims",
    "BatchNormalization": f"{_NORM} beta_range gamma_range inverse_quantizer beta_quantizer gamma_quantizer "
    "mean_quantizer variance_quantizer",
    "LayerNormalization": "axis epsilon center scale",
    "Rescaling": "scale offset",
    "Normalization": "axis mean variance",
    "Embedding": f"input_dim output_dim mask_zero weights {_LORA}",
    "TimeDistributed": "layer",
    "ReLU": "max_value negative_slope threshold",
    "LeakyReLU": "negative_slope",
    "PReLU": "shared_axes",
    "ELU": "alpha",
    "Softmax": f"axis axes {_HGQ_SOFTMAX}",
    "Concatenate": "axis",
    "Dot": "axes",
    **dict.fromkeys(("Add", "Subtract", "Multiply", "Maximum", "Minimum", "Average", "Identity"), ""),
    **dict.fromkeys(("Dropout", "SpatialDropout", "GaussianDropout", "AlphaDropout"), _DROPOUT),
    "Masking": "",
    "GaussianNoise": "stddev seed",
    "ActivityRegularization": "l1 l2",
    **dict.fromkeys(("GRU", "LSTM", "SimpleRNN"), _SEQUENCE),
    "Bidirectional": "layer backward_layer merge_mode weights",
    "MultiHeadAttention": "num_heads key_dim value_dim dropout use_bias output_shape attention_axes seed "
    "flash_attention fuse stable_softmax softmax_allow_heterogeneous_table",
    "Quantizer": "config",
    "UnaryFunctionLUT": "activation allow_heterogeneous_input allow_heterogeneous_table override_oq_k0_to_0",
    **dict.fromkeys(("Sum", "MeanPow2"), "axes scale keepdims"),
    "AveragePow2": "",
    "Einsum": "equation",
}
"""By `family`."""

OPERATIONS = {
    **dict.fromkeys(("Add", "Subtract", "Multiply", "Divide", "TrueDivide", "Maximum", "Minimum"), ""),
    **dict.fromkeys(("Negative", "Absolute", "Abs", "Square", "Power", "Matmul", "GetItem"), ""),
    **dict.fromkeys(("Relu", "Relu6", "Sigmoid", "Tanh", "Silu", "Softplus", "Softsign", "Selu"), ""),
    **dict.fromkeys(("HardSigmoid", "HardTanh", "Exp"), ""),
    **dict.fromkeys(("Sum", "Mean", "Max", "Amax", "Min", "Amin"), "axis keepdims"),
    **dict.fromkeys(("Concatenate", "Softmax", "ExpandDims", "Squeeze", "Flip", "Take"), "axis"),
    "ReLU": LAYERS["ReLU"],
    "LeakyRelu": "negative_slope",
    "Elu": "alpha",
    "Gelu": "approximate",
    "Clip": "x_min x_max",
    "Reshape": "newshape",
    "Transpose": "axes",
    "Swapaxes": "axis1 axis2",
    "Moveaxis": "source destination",
    "Roll": "shift axis",
    **dict.fromkeys(("Repeat", "Tile"), "repeats axis"),
    "Split": "indices_or_sections axis",
    "Pad": "pad_width mode",
    "Unstack": "num axis",
}

_SCALED = "alpha scale_axis elements_per_scale min_po2_exponent max_po2_exponent"
_ROUNDED = "bits integer symmetric use_stochastic_rounding qnoise_factor var_name use_ste use_variables"
QUANTIZERS = {
    **dict.fromkeys(("quantized_bits", "quantized_linear"), f"{_ROUNDED} {_SCALED} keep_negative"),
    "quantized_relu": f"{_ROUNDED} use_sigmoid negative_slope relu_upper_bound is_quantized_clip",
    "quantized_tanh": f"{_ROUNDED} use_real_tanh",
    "quantized_sigmoid": f"{_ROUNDED} use_real_sigmoid",
    "binary": f"{_SCALED} use_01 use_stochastic_rounding training",
    "ternary": "alpha threshold use_stochastic_rounding number_of_unrolls",
}
"""Those of QKeras's activations that are read. The others, and those of weights, are run."""

REFUSED = {
    "stateful": "keeps its state from one event to the next, and firmware judges each alone",
    "quantization_config": "is quantized by Keras itself, with scales that follow each event. Use QKeras",
    "mask_value": "masks a value other than 0, which is not supported. Give the mask as an input",
    "rms_scaling": "has rms_scaling, which is not supported. Turn it off",
    "invert": "has invert=True, which is not supported. Use a Rescaling",
    "normalize": "has normalize=True, which is not supported. Turn it off",
    "use_gate": "has use_gate=True, which is not supported. Turn it off",
    "sliding_window": "has a sliding_window, which is not supported. Give it as an attention_mask",
    "initial": "has an initial value, which is not supported. Take a maximum or minimum with it afterwards",
    "post_training_scale": "has a quantizer with a post_training_scale. Use alpha=1",
    "activation": "has an activation that its call ignores. Give that a layer of its own",
}
"""What to say of a setting that is not understood, and not at its default."""

_ALWAYS = {"name", "trainable", "dtype"}
_TRAINING = ("_initializer", "_regularizer", "_constraint")
# HGQ2's quantizers are read from the layers that these make.
_OF_HGQ = (
    "_conf",
    "_confs",
    "enable_iq",
    "enable_oq",
    "ebops",
    "ebops_factor",
    "beta0",
    "parallelization_factor",
)


def family(layer: Any) -> str:
    """QConv2D is a Conv. Empty for another library's class, since a subclass may compute something else."""
    name = type(layer).__name__
    if type(layer).__module__.split(".")[0] not in ("keras", "qkeras", "hgq"):
        return ""
    return (
        name
        if name in ("Quantizer", "QGRU", "QLSTM", "QSimpleRNN")
        else name.removeprefix("Q").replace("1D", "").replace("2D", "")
    )


def not_understood(part: Any, names: Any, understood: str) -> Iterator[str]:
    """Of the `names` of a layer's, operation's or quantizer's settings."""
    endings = (*_TRAINING, *(_OF_HGQ if type(part).__module__.startswith("hgq.") else ()))
    return (
        name for name in names if name not in {*_ALWAYS, *understood.split()} and not name.endswith(endings)
    )


def require_understood(layer: str, part: Any, understood: str) -> None:
    """`part` is that layer, or something in it."""
    settings = part.get_config()
    for name in not_understood(part, settings, understood):
        value, default = settings[name], _default(type(part), name)
        if not (value is default or np.array_equal(value, default) or (default is None and value is False)):
            reason = REFUSED.get(
                name, f"has {name}={value!r}, which is not supported. Leave it at {default!r}"
            )
            raise InputError(f"Layer {layer!r} {reason}.")
    if isinstance(part, keras.Layer) and part.compute_dtype not in ("float32", "float64"):
        raise InputError(
            f"Layer {layer!r} computes in {part.compute_dtype}, which firmware cannot follow. Give it "
            "dtype='float32'."
        )


def _default(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if (parameter := inspect.signature(base.__init__).parameters.get(name)) is not None:  # type: ignore[misc]
            return parameter.default
    return None
