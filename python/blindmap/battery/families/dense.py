"""The bases of the families that learn by gradient descent."""

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt

from blindmap.battery.dense_network import DenseNetwork, evaluate
from blindmap.battery.family import Family


class GradientFamily(Family):
    """The settings of any family that learns by gradient descent."""

    hidden: list[PositiveInt] = [32]  # noqa: RUF012
    steps: PositiveInt = 800
    batch: PositiveInt = 128
    rate: PositiveFloat = 5e-3
    """The learning rate at the first step."""


class DenseFamily(GradientFamily):
    """A family whose score is `self._network`, a `DenseNetwork`, and so has a hardware form."""

    _network: DenseNetwork

    def score(self, x: np.ndarray) -> np.ndarray:
        return evaluate(self._network, x)

    @property
    def has_hardware_form(self) -> bool:
        return True

    def hardware_form(self) -> DenseNetwork:
        return self._network


class LatentFamily(DenseFamily):
    """A dense family with a bottleneck."""

    latent: PositiveInt = 8

    def _latent(self, events: torch.Tensor) -> int:
        """A code as wide as the event would copy it."""
        return min(self.latent, max(2, events.shape[1] // 3))
