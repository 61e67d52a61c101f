"""Random torch and Brevitas layers. Each maker takes a generator and one event's shape, channels first."""

import numpy as np
import torch
from torch import nn

from blindmap.quiet import quietly

with quietly():
    import brevitas.nn as qnn
    from brevitas.quant import Int8ActPerTensorFixedPoint, Int8WeightPerTensorFixedPoint


class Wired(nn.Module):
    def __init__(self, wiring, *parts):
        super().__init__()
        self.wiring, self.parts = wiring, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.wiring(*self.parts, *inputs)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def quantizer(kind=qnn.QuantIdentity, limit=4.0, **options):
    return kind(
        act_quant=Int8ActPerTensorFixedPoint, scaling_impl_type="const", scaling_init=limit, **options
    )


def activation(rng, shape):
    kind, bits = pick(rng, qnn.QuantIdentity, qnn.QuantReLU), int(rng.integers(1, 8))
    signed = kind is qnn.QuantIdentity
    return quantizer(
        kind, 2.0, bit_width=bits, signed=signed, narrow_range=bits > 2 and pick(rng, False, True)
    )


def weighted(rng):
    return {
        "bias": False,
        "weight_quant": Int8WeightPerTensorFixedPoint,
        "weight_bit_width": int(rng.integers(2, 8)),
    }


def spatial(source, name, arguments):
    def make(rng, shape):
        if len(shape) in (2, 3) and min(shape[1:]) > 1:
            given, named = arguments(rng, shape[0])
            return getattr(source, f"{name}{len(shape) - 1}d")(*given, **named)

    return make


def window(rng, *first, **named):
    return (*first, 2), {"stride": pick(rng, 1, 2), "padding": pick(rng, 0, 1), **named}


def tokens(make):
    return lambda rng, shape: make(rng, shape[-1]) if len(shape) == 2 else None


MOVES = {
    "flatten": lambda rng, shape: nn.Flatten(),
    "transpose": lambda rng, shape: Wired(lambda x: x.transpose(1, -1)),
    "slice": lambda rng, shape: Wired(
        pick(rng, lambda x: x[:, ::2], lambda x: x[..., :2], lambda x: x[:, -1:])
    ),
    "pad": lambda rng, shape: Wired(lambda x: nn.functional.pad(x, (1, 2))),
    "upsample": lambda rng, shape: nn.Upsample(scale_factor=2) if len(shape) > 1 else None,
    "max pool": spatial(nn, "MaxPool", lambda rng, channels: window(rng)),
    "concatenate": lambda rng, shape: Wired(lambda x: torch.cat([x, x.relu()], -1)),
    "broadcast": lambda rng, shape: Wired(lambda x: x + x[..., :1]),
    "sum": lambda rng, shape: Wired(lambda x: x.sum(-1)) if len(shape) > 1 else None,
}
BREVITAS = MOVES | {
    "linear": lambda rng, shape: nn.Sequential(
        qnn.QuantLinear(shape[-1], 3, **weighted(rng)), activation(rng, shape)
    ),
    "bare linear": lambda rng, shape: qnn.QuantLinear(shape[-1], 2, **weighted(rng)),
    "convolution": spatial(qnn, "QuantConv", lambda rng, n: window(rng, n, 2, **weighted(rng))),
    "transposed": spatial(
        qnn, "QuantConvTranspose", lambda rng, n: ((n, 2, 3), {"stride": 2, **weighted(rng)})
    ),
    "quantizer": activation,
    "square": lambda rng, shape: Wired(lambda q, x: (y := q(x)) * y, activation(rng, shape)),
    "truncating pool": lambda rng, shape: (
        nn.Sequential(quantizer(return_quant_tensor=True), qnn.TruncAvgPool2d(2, return_quant_tensor=False))
        if len(shape) == 3 and min(shape[1:]) > 1
        else None
    ),
}


def layer_norm(width):
    """With its first scales, all 1, a sum of its outputs would be nothing but rounding."""
    norm = nn.LayerNorm(width)
    nn.init.uniform_(norm.weight, 0.5, 1.5)
    return norm


FLOAT = MOVES | {
    "linear": lambda rng, shape: nn.Linear(shape[-1], int(rng.integers(1, 6))),
    "activation": lambda rng, shape: pick(
        rng, nn.Sigmoid, nn.Tanh, nn.ELU, nn.ReLU, nn.LeakyReLU, nn.Hardtanh, nn.GELU
    )(),
    "softmax": lambda rng, shape: nn.Softmax(-1),
    "batch norm": lambda rng, shape: (nn.BatchNorm2d if len(shape) == 3 else nn.BatchNorm1d)(shape[0]),
    "layer norm": lambda rng, shape: nn.Sequential(nn.Linear(shape[-1], 5), layer_norm(5)),
    "convolution": spatial(nn, "Conv", lambda rng, n: window(rng, n, 2)),
    "transposed": spatial(nn, "ConvTranspose", lambda rng, n: window(rng, n, 2)),
    "average pool": spatial(nn, "AvgPool", lambda rng, n: window(rng)),
    "attention": tokens(
        lambda rng, n: Wired(lambda a, x: a(x, x, x)[0], nn.MultiheadAttention(n, 1, batch_first=True))
    ),
    "recurrent": tokens(
        lambda rng, n: Wired(
            lambda cell, x: cell(x[:, :3])[0],
            pick(rng, nn.GRU, nn.LSTM, nn.RNN)(n, 2, batch_first=True, bidirectional=pick(rng, False, True)),
        )
    ),
}


def build(case, x):
    torch.manual_seed(case.layers[0][1])
    size = 2.0 ** np.ceil(np.log2(case.scale))
    parts = [*[quantizer(limit=4 * size)] * (case.framework == "brevitas"), Wired(lambda x: x / size)]
    with torch.no_grad(), quietly():
        y = nn.Sequential(*parts).eval()(torch.from_numpy(x[:2]))
        for kind, seed in case.layers:
            part = (BREVITAS if case.framework == "brevitas" else FLOAT)[kind](
                np.random.default_rng(seed), y.shape[1:]
            )
            if part is not None and (made := part.eval()(y))[0].numel() <= 200:
                y, parts = made, [*parts, part]
    return nn.Sequential(*parts).eval(), {"input_shape": case.shape}
