"""The chain of dense layers that most families share, and which can become firmware."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch

SCORED_AT_ONCE = 2048
ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": torch.relu,
    "sphere": lambda x: x * torch.rsqrt((x * x).sum(dim=1, keepdim=True) + 1e-12),
}
HEADS = {
    "error": lambda x, y: (y - x).square().sum(dim=1),
    "squares": lambda x, y: y.square().sum(dim=1),
    "largest": lambda x, y: y.amax(dim=1),
}


class DenseNetwork(torch.nn.Module):
    """(events, widths[0]) -> (events,). `after` names each layer's activation, and `head` the score."""

    def __init__(self, widths: Sequence[int], after: Sequence[str], head: str) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*sizes) for sizes in pairwise(widths))
        self.after, self.head = list(after), head
        self.steps = [(layer, ACTIVATIONS[name]) for layer, name in zip(self.layers, after, strict=True)]

    @classmethod
    def perceptron(cls, inputs: int, hidden: Sequence[int], outputs: int, head: str) -> "DenseNetwork":
        return cls([inputs, *hidden, outputs], ["relu"] * len(hidden) + ["linear"], head)

    @classmethod
    def autoencoder(
        cls, inputs: int, hidden: Sequence[int], latent: int, code: str = "linear"
    ) -> "DenseNetwork":
        relus = ["relu"] * len(hidden)
        return cls(
            [inputs, *hidden, latent, *hidden[::-1], inputs], [*relus, code, *relus, "linear"], "error"
        )

    def outputs(self, x: torch.Tensor, layers: slice = slice(None)) -> torch.Tensor:
        for layer, after in self.steps[layers]:
            x = after(layer(x))
        return x

    def encode(self, x: torch.Tensor) -> torch.Tensor:
        return self.outputs(x, slice(len(self.steps) // 2))

    def decode(self, z: torch.Tensor) -> torch.Tensor:
        return self.outputs(z, slice(len(self.steps) // 2, None))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return HEADS[self.head](x, self.outputs(x))

    def to_arrays(self) -> dict[str, np.ndarray]:
        weights = {name: value.numpy() for name, value in self.state_dict().items()}
        return weights | {"after": np.array(self.after), "head": np.array(self.head)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "DenseNetwork":
        shapes = [arrays[f"layers.{index}.weight"].shape for index in range(len(arrays["after"]))]
        widths = [shapes[0][1], *(shape[0] for shape in shapes)]
        network = cls(widths, arrays["after"].tolist(), str(arrays["head"]))
        network.load_state_dict({name: torch.tensor(arrays[name]) for name in network.state_dict()})
        return network


def evaluate(function: Callable[[torch.Tensor], torch.Tensor], x: np.ndarray) -> np.ndarray:
    """`function` of (events, features), a part at a time and without gradients."""
    with torch.no_grad():
        return torch.cat([function(rows) for rows in torch.tensor(x).split(SCORED_AT_ONCE)]).numpy()
