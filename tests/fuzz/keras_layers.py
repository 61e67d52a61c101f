"""Random Keras layers. A maker takes a generator and a tensor, and gives None if they do not fit."""

import numpy as np

from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.hgq_support import load_hgq

layers = keras.layers


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def spatial(name, source, arguments):
    def make(rng, x):
        axes = len(x.shape) - 2
        if axes in (1, 2) and min(x.shape[1:-1]) > 1 and hasattr(source(), f"{name}{axes}D"):
            given, named = arguments(rng)
            return getattr(source(), f"{name}{axes}D")(*given, **named)(x)

    return make


def plain(name, arguments=lambda rng: ((), {})):
    return spatial(name, lambda: layers, arguments)


def window(rng, *first, **named):
    return (*first, 2), {"strides": pick(rng, 1, 2), "padding": pick(rng, "valid", "same"), **named}


def tokens(make):
    return lambda rng, x: make(rng, x) if len(x.shape) == 3 else None


def sliced(rng, x):
    return pick(rng, lambda: x[:, ::-1], lambda: x[..., :2], lambda: x[:, ::2], lambda: x[:, -1:])()


MOVES = {
    "flatten": lambda rng, x: layers.Flatten()(x),
    "permute": lambda rng, x: layers.Permute((1 + rng.permutation(len(x.shape) - 1)).tolist())(x),
    "slice": sliced,
    "pad": plain("ZeroPadding"),
    "upsample": plain("UpSampling"),
    "crop": lambda rng, x: layers.Cropping1D((1, 0))(x) if len(x.shape) == 3 and x.shape[1] > 1 else None,
    "max pool": plain("MaxPooling", window),
    "global max": plain("GlobalMaxPooling"),
    "concatenate": lambda rng, x: layers.Concatenate(int(rng.integers(1, len(x.shape))))(
        [x, layers.ReLU()(x)]
    ),
    "broadcast": lambda rng, x: pick(rng, layers.Add, layers.Maximum, layers.Minimum)()([x, x[..., :1]]),
    "sum": lambda rng, x: keras.ops.sum(x, axis=1) if len(x.shape) > 2 else None,
    "scaled branches": lambda rng, x: (
        (y := layers.Rescaling(scale := pick(rng, 0.0, 0.5, -1.0), 0.25)(x))
        + pick(rng, lambda: x, lambda: layers.Rescaling(scale)(layers.ReLU()(x)))()
        + pick(rng, y, x, layers.Rescaling(2.0)(y))
    ),
    "dropout": lambda rng, x: layers.Dropout(0.5)(x),
}


def weights(rng):
    bits = int(rng.integers(2, 7))
    return pick(
        rng,
        qkeras.quantized_bits(bits, 0, alpha=1),
        qkeras.quantized_bits(bits, 1, symmetric=1, alpha=1),
        qkeras.quantized_po2(3),
        qkeras.ternary(alpha=1, threshold=0.2),
    )


def quantizers(rng, role="kernel"):
    return {f"{role}_quantizer": weights(rng), "bias_quantizer": qkeras.quantized_bits(5, 0, alpha=1)}


def quantized(rng, x):
    bits, integer = int(rng.integers(3, 9)), int(rng.integers(0, 3))
    choices = qkeras.quantized_bits(bits, integer, alpha=1), qkeras.quantized_relu(bits, integer)
    return qkeras.QActivation(pick(rng, *choices, qkeras.quantized_tanh(bits), qkeras.binary(alpha=1)))(x)


QKERAS = MOVES | {
    "dense": lambda rng, x: quantized(rng, qkeras.QDense(int(rng.integers(1, 5)), **quantizers(rng))(x)),
    "bare dense": lambda rng, x: qkeras.QDense(3, **quantizers(rng))(x),
    "convolution": spatial("QConv", lambda: qkeras, lambda rng: window(rng, 2, **quantizers(rng))),
    "quantizer": quantized,
    "square": lambda rng, x: layers.Multiply()([y := quantized(rng, x), y]),
    "table": lambda rng, x: quantized(rng, layers.Activation(pick(rng, "tanh", "elu"))(quantized(rng, x))),
}

FLOAT = MOVES | {
    "dense": lambda rng, x: layers.Dense(int(rng.integers(1, 6)), pick(rng, None, "relu"))(x),
    "activation": lambda rng, x: layers.Activation(
        pick(rng, "sigmoid", "tanh", "gelu", "elu", "silu", "softplus")
    )(x),
    "leaky": lambda rng, x: pick(rng, layers.LeakyReLU(0.1), layers.PReLU("ones"), layers.ReLU(2.0))(x),
    "softmax": lambda rng, x: layers.Softmax()(x),
    "batch norm": lambda rng, x: layers.BatchNormalization()(x),
    "layer norm": lambda rng, x: layers.LayerNormalization()(layers.Dense(5)(x)),
    "convolution": plain("Conv", lambda rng: window(rng, 2)),
    "depthwise": plain("DepthwiseConv", window),
    "separable": plain("SeparableConv", lambda rng: window(rng, 2)),
    "transposed": lambda rng, x: (
        getattr(layers, f"Conv{len(x.shape) - 2}DTranspose")(
            2, pick(rng, 1, 2, 3), pick(rng, 1, 2), pick(rng, "valid", "same")
        )(x)
        if len(x.shape) > 2
        else None
    ),
    "average pool": plain("AveragePooling", window),
    "global average": plain("GlobalAveragePooling"),
    "gate": lambda rng, x: x * layers.Dense(1, "sigmoid")(x),
    "dot": tokens(lambda rng, x: layers.Dot(int(rng.integers(1, 3)))([x, x])),
    "attention": tokens(
        lambda rng, x: layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=pick(rng, False, True))
    ),
    "recurrent": tokens(
        lambda rng, x: pick(rng, layers.GRU, layers.LSTM, layers.SimpleRNN)(
            2, return_sequences=pick(rng, False, True), go_backwards=pick(rng, False, True)
        )(x[:, :3])
    ),
    "bidirectional": tokens(
        lambda rng, x: layers.Bidirectional(layers.GRU(2, reset_after=False, return_sequences=True))(x[:, :2])
    ),
}


def hgq():
    return load_hgq().layers


HGQ = {name: MOVES[name] for name in ("flatten", "permute", "slice", "pad", "max pool")} | {
    "dense": lambda rng, x: hgq().QDense(int(rng.integers(1, 6)), pick(rng, None, "relu"))(x),
    "einsum dense": tokens(
        lambda rng, x: hgq().QEinsumDense("bnc,nm->bmc", (2, x.shape[2]), bias_axes="m")(x)
    ),
    "convolution": spatial("QConv", hgq, lambda rng: window(rng, 2)),
    "batch norm": lambda rng, x: hgq().QBatchNormalization()(x),
    "add": lambda rng, x: pick(rng, hgq().QAdd, hgq().QMultiply, hgq().QMaximum)()([x, x]),
    "sum": tokens(lambda rng, x: hgq().QSum(axes=1, scale=0.5)(x)),
    "table": lambda rng, x: hgq().QUnaryFunctionLUT("tanh")(x),
    "softmax": lambda rng, x: hgq().QSoftmax(stable=pick(rng, True, False))(x),
    "attention": tokens(lambda rng, x: hgq().QMultiHeadAttention(2, 2)(x, x)),
}


def set_widths(model, rng):
    """As training leaves them: a width for each weight and activation, and some with none."""
    for layer in model._flatten_layers():
        for variable in (
            layer._trainable_variables + layer._non_trainable_variables if hasattr(layer, "kif") else ()
        ):
            ranges = {
                "f": (-1, 5) if variable.shape and np.prod(variable.shape) > 1 else (3, 6),
                "i": (1, 4),
                "b": (0, 6),
            }
            if variable.name in ranges and (variable.name != "b" or np.prod(variable.shape) > 1):
                variable.assign(rng.integers(*ranges[variable.name], variable.shape).astype(np.float32))


def build(case, x):
    keras.utils.set_random_seed(case.layers[0][1])
    port, size = keras.Input(case.shape), int(np.ceil(np.log2(case.scale))) + 1
    # As a trained model would, it brings its inputs to about 1 first.
    y = layers.Rescaling(2.0 ** (1 - size))(port)
    if case.framework == "qkeras":
        y = layers.Rescaling(2.0 ** (1 - size))(
            qkeras.QActivation(qkeras.quantized_bits(8, max(size, 0), alpha=1))(port)
        )
    if case.framework == "hgq":
        y = (
            hgq().Quantizer(q_type="kif", place="datalane", k0=1)(port)
            if 0.1 <= case.scale <= 100
            else hgq().QDense(3)(y)
        )
    for kind, seed in case.layers:
        table = {"qkeras": QKERAS, "keras": FLOAT, "hgq": HGQ}[case.framework]
        made = table[kind](np.random.default_rng(seed), y)
        y = y if made is None or np.prod(made.shape[1:]) > 200 else made
    model, rng = keras.Model(port, y), np.random.default_rng(case.layers[0][1])
    for variable in model.weights:
        if variable.name in ("bias", "beta", "moving_mean", "gamma"):
            variable.assign(variable + rng.uniform(-0.3, 0.3, variable.shape).astype(np.float32))
    if case.framework == "hgq":
        set_widths(model, rng)
    return model, {}
