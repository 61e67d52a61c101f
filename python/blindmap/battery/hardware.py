"""A family's dense network as a Brevitas model, which `blindmap.convert` takes as it takes any other."""

from typing import Any

import numpy as np
import torch

from blindmap.battery.dense_network import HEADS, DenseNetwork, evaluate
from blindmap.networks.brevitas_compression import PrunableBrevitas
from blindmap.networks.compression import Distillation, integer_bits
from blindmap.quiet import quietly

with quietly():
    from brevitas import nn as qnn
    from brevitas import quant

MIN_INPUT_BITS = 8
# A score of few bits would tie at the threshold, so the last layer keeps this many more.
WIDER_OUTPUT = 6
BIAS_BITS, NORM_BITS = 16, 10
LEARNING_RATE = 2e-3


def compress(
    network: DenseNetwork, events: np.ndarray, bits: int, pruning: float, steps: int, seed: int
) -> "QuantizedDense":
    """`network` at `bits`, less a share `pruning` of its weights, and in float64, which holds every sum.

    Whatever its family, it learns the float network's outputs on `events`, (events, features) float32.
    """
    distillation = Distillation(lambda x: evaluate(network.outputs, x), events)
    with torch.no_grad():
        model = QuantizedDense(network, torch.from_numpy(distillation.range_events()), bits)
    student = PrunableBrevitas(torch.nn.Sequential(model.events, model.layers), distillation)
    # Wide weights start next to the answer, and a large step would only shake them.
    distillation.train(student, pruning, steps, LEARNING_RATE * min(1, 2.0 ** (5 - bits) + 4 * pruning), seed)
    return model.double().eval()


class QuantizedDense(torch.nn.Module):
    """`network` with Brevitas's fixed-point quantizers, whose ranges suit the events `x`."""

    def __init__(self, network: DenseNetwork, x: torch.Tensor, bits: int) -> None:
        super().__init__()
        self.events = _activation(x, max(bits, MIN_INPUT_BITS))
        self.layers, self.head = torch.nn.Sequential(), network.head
        for (layer, activation), name in zip(network.steps, network.after, strict=True):
            self.layers.append(_linear(layer, bits))
            if name == "sphere":
                self.layers.append(_OntoSphere(layer(x), max(bits, MIN_INPUT_BITS)))
            x = activation(layer(x))
            if layer is network.layers[-1]:
                # With room for anomalies, which lie beyond the events that set the range.
                self.layers.append(_activation(2 * x, bits + WIDER_OUTPUT))
            else:
                self.layers.append(_activation(x, bits, signed=name != "relu"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.events(x)
        return HEADS[self.head](x, self.layers(x))


class _OntoSphere(torch.nn.Module):
    """x / |x|. In firmware, the inverse root is a table."""

    def __init__(self, x: torch.Tensor, bits: int) -> None:
        super().__init__()
        squares = x.square().sum(dim=1)
        self.code = _activation(x, bits)
        self.squares = _activation(squares, NORM_BITS, signed=False)
        self._least = float(self.squares.act_quant.scale())
        self.inverse = _activation(2 * squares.clamp(min=self._least).rsqrt(), NORM_BITS, signed=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.code(x)
        # One step more keeps the root from its pole, where there is no gradient.
        return x * self.inverse(self.squares(x.square().sum(dim=1, keepdim=True) + self._least) ** -0.5)


def _ranged(quantizer: Any, values: torch.Tensor, bits: int, signed: bool = True) -> Any:
    reach = 2.0 ** integer_bits(values.detach().numpy(), bits, signed)
    return quantizer.let(bit_width=bits, narrow_range=False, scaling_impl_type="CONST", scaling_init=reach)


def _activation(x: torch.Tensor, bits: int, signed: bool = True) -> Any:
    """An unsigned quantizer is also the ReLU."""
    kind = quant.Int8ActPerTensorFixedPoint if signed else quant.Uint8ActPerTensorFixedPoint
    return qnn.QuantIdentity(_ranged(kind, x, bits, signed))


def _linear(layer: Any, bits: int) -> Any:
    linear = qnn.QuantLinear(
        layer.in_features,
        layer.out_features,
        weight_quant=_ranged(quant.Int8WeightPerTensorFixedPoint, layer.weight, bits),
        bias_quant=_ranged(quant.Int8BiasPerTensorFixedPointInternalScaling, 4 * layer.bias, BIAS_BITS),
    )
    linear.load_state_dict(layer.state_dict())
    return linear
