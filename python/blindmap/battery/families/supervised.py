"""Classifiers of the reference against the known classes, judged on partners that they never saw."""

from collections.abc import Callable
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import PositiveInt

from blindmap.battery.dense_network import DenseNetwork, evaluate
from blindmap.battery.families.dense import GradientFamily
from blindmap.battery.family import Training
from blindmap.networks.torch_training import draw, minimise

# From logits whose first column is the background class's.
OPEN_SET_SCORES = {
    "margin": lambda logits: logits[:, 1:].amax(dim=1) - logits[:, 0],
    "confidence": lambda logits: logits[:, 1:].logsumexp(dim=1) - logits[:, 0],
    "energy": lambda logits: -logits.logsumexp(dim=1),
}


class Classifier(GradientFamily):
    supervised: ClassVar[bool] = True
    open_set: Literal["margin", "confidence", "energy"] = "margin"
    steps: PositiveInt = 400
    _logits: Callable[[torch.Tensor], torch.Tensor]

    def _classify(self, training: Training, network: torch.nn.Module) -> None:
        classes = [torch.tensor(x) for x in (training.reference, *training.known.values())]
        each = max(1, self.batch // len(classes))
        labels = torch.arange(len(classes)).repeat_interleave(each)
        self._logits = network.outputs

        def loss() -> torch.Tensor:
            logits = network.outputs(torch.cat([draw(events, each) for events in classes]))
            return torch.nn.functional.cross_entropy(logits, labels)

        minimise(loss, network.parameters(), self.steps, self.rate)

    def score(self, x: np.ndarray) -> np.ndarray:
        return evaluate(lambda rows: OPEN_SET_SCORES[self.open_set](self._logits(rows)), x)


class Mlp(Classifier):
    hidden: list[PositiveInt] = [32, 16]  # noqa: RUF012

    def fit(self, training: Training) -> None:
        features = training.reference.shape[1]
        self._network = DenseNetwork.perceptron(features, self.hidden, 1 + len(training.known), "largest")
        self._classify(training, self._network)

    @property
    def has_hardware_form(self) -> bool:
        return self.open_set == "margin"

    def hardware_form(self) -> DenseNetwork:
        """The last layer gives each known class's logit less the reference's."""
        arrays = self._network.to_arrays()
        for name in (f"layers.{len(self.hidden)}.{part}" for part in ("weight", "bias")):
            arrays[name] = arrays[name][1:] - arrays[name][0]
        return DenseNetwork.from_arrays(arrays)


class _MessagePassing(torch.nn.Module):
    def __init__(self, shape: tuple[int, ...], hidden: list[int], classes: int) -> None:
        super().__init__()
        self.nodes, self.features = shape[0], shape[1] - shape[0]
        widths = [self.features, *hidden]
        self.layers = torch.nn.ModuleList(torch.nn.Linear(2 * a, b) for a, b in pairwise(widths))
        self.readout = DenseNetwork.perceptron(widths[-1], widths[-1:], classes, "largest")

    def outputs(self, rows: torch.Tensor) -> torch.Tensor:
        graphs = rows.reshape(-1, self.nodes, self.features + self.nodes)
        state, edges = graphs.split([self.features, self.nodes], dim=2)
        present = state.ne(0).any(dim=2, keepdim=True)
        edges = edges / edges.sum(dim=2, keepdim=True).clamp(min=1)
        for layer in self.layers:
            state = layer(torch.cat([state, edges @ state - state], dim=2)).relu() * present
        return self.readout.outputs(state.mean(dim=1))


class Gnn(Classifier):
    only_representation: ClassVar[str | None] = "graphs"
    hidden: list[PositiveInt] = [24, 24]  # noqa: RUF012

    def fit(self, training: Training) -> None:
        self._classify(training, _MessagePassing(training.shape, self.hidden, 1 + len(training.known)))
