"""A small network that learns another family's score, and so gives any family a hardware form."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch.nn.functional import mse_loss, softplus

from blindmap.battery.dense_network import DenseNetwork
from blindmap.battery.families.dense import DenseFamily
from blindmap.battery.family import Training
from blindmap.networks.torch_training import draw, minimise

# The width of the smooth step that stands in for a miss, in units of the target.
SOFTNESS = 0.25


class Student(DenseFamily):
    """With `panel_weight`, the loss also counts the panel's events that both teacher and student miss."""

    teacher: str = "ae"
    hidden: list[PositiveInt] = [32, 16]  # noqa: RUF012
    panel_weight: NonNegativeFloat = 0.0
    panel_alpha: Annotated[float, Field(gt=0, lt=1)] = 0.01

    def fit(self, training: Training) -> None:
        inputs = {name: torch.tensor(x) for name, x in training.distillation_events().items()}
        low, middle, high = np.quantile(training.teacher["reference"], [0.25, 0.5, 0.75])
        # Logarithmic in the tail, and unlike a logarithm defined for scores of either sign.
        targets = {
            name: torch.tensor(np.arcsinh((scores - middle) / (high - low or 1)), dtype=torch.float32)
            for name, scores in training.teacher.items()
        }
        threshold = targets["reference"].quantile(1 - self.panel_alpha)
        missed = inputs["panel"][targets["panel"] <= threshold]
        x, y = (torch.cat([each["reference"], each["outliers"]]) for each in (inputs, targets))
        network = self._network = DenseNetwork.perceptron(x.shape[1], self.hidden, 1, "largest")

        def loss() -> torch.Tensor:
            rows = torch.randint(len(x), (self.batch,))
            fidelity = mse_loss(network(x[rows]), y[rows])
            if not (self.panel_weight and len(missed)):
                return fidelity
            # Fidelity holds the student to the teacher's scale, so the teacher's threshold serves for both.
            shortfall = (threshold - network(draw(missed, self.batch))) / SOFTNESS
            return fidelity + self.panel_weight * SOFTNESS * softplus(shortfall).mean()

        minimise(loss, network.parameters(), self.steps, self.rate)
