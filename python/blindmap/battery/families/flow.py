"""The negative log-likelihood under a masked autoregressive flow."""

import numpy as np
import torch
import zuko
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from blindmap.battery.dense_network import evaluate
from blindmap.battery.families.dense import GradientFamily
from blindmap.battery.family import Training
from blindmap.networks.torch_training import draw, minimise


class Flow(GradientFamily):
    hidden: list[PositiveInt] = [64]  # noqa: RUF012
    steps: PositiveInt = 400
    rate: PositiveFloat = 3e-3
    transforms: PositiveInt = 3
    noise: NonNegativeFloat = 0.03
    """Added in training, since padding and empty pixels would otherwise have infinite density."""

    def fit(self, training: Training) -> None:
        events = torch.tensor(training.reference)
        flow = zuko.flows.MAF(events.shape[1], transforms=self.transforms, hidden_features=self.hidden)
        self._flow = flow

        def loss() -> torch.Tensor:
            x = draw(events, self.batch)
            return -flow().log_prob(x + self.noise * torch.randn_like(x)).mean()

        minimise(loss, flow.parameters(), self.steps, self.rate)

    def score(self, x: np.ndarray) -> np.ndarray:
        return -evaluate(self._flow().log_prob, x)
