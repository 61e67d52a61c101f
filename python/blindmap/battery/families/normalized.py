"""Autoencoders whose error is an energy: p(x) is proportional to exp(-error / temperature).

Both start from a plain autoencoder, then draw samples from p with Langevin chains and learn until the samples
look like the data. A region that reconstructs well and holds no data draws samples, so its error is raised.
"""

import os
from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from blindmap.battery.dense_network import ACTIVATIONS, DenseNetwork
from blindmap.battery.families.autoencoders import Autoencoder
from blindmap.battery.family import Convergence, Training
from blindmap.networks.torch_training import draw, minimise

FRESH_CHAINS = 0.05
MAX_DRIFT = 0.3
# Converged: over the last quarter of the updates, samples have the data's energy to within this factor ...
ENERGY_FACTOR = 1.25
# ... and lie no farther from the data than this many times the distance between two draws of the data.
DISTANCE_FACTOR = 2.0
DIAGNOSTIC_EVENTS = 512
TEMPERATURE_GAIN = 0.05
LAST_STEP_SHARE = 1 / 8


def transport_cost(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """The exact 1-Wasserstein distance. The optimal plan is constant to first order, so gradients skip it."""
    # POT would otherwise load every framework that is installed, TensorFlow among them.
    for framework in ("TENSORFLOW", "JAX", "CUPY"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{framework}", "1")
    import ot

    distances = torch.cdist(a, b)
    plan = ot.emd([], [], distances.detach().double().numpy())
    return (torch.from_numpy(plan).float() * distances).sum()


def unevenness(codes: torch.Tensor) -> torch.Tensor:
    """0 if (events, latent) points on the unit sphere have the mean and covariance of an even cover."""
    latent = codes.shape[1]
    excess = codes.T @ codes / len(codes) - torch.eye(latent) / latent
    return codes.mean(dim=0).square().sum() + excess.square().sum() * latent / 2


def langevin_step(
    x: torch.Tensor,
    energy: Callable[[torch.Tensor], torch.Tensor],
    step: float,
    noise: float,
    differentiable: bool = False,
) -> torch.Tensor:
    x = x if x.requires_grad else x.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(energy(x).sum(), x, create_graph=differentiable)
    with torch.set_grad_enabled(differentiable):
        # Limiting the drift keeps a chain on a steep wall from overshooting without end.
        return x - (step * gradient).clamp(-MAX_DRIFT, MAX_DRIFT) + noise * torch.randn_like(x)


class EnergyModel(Autoencoder):
    updates: PositiveInt = 300
    update_rate: PositiveFloat = 6e-3
    chain_steps: PositiveInt = 5
    chain_step: PositiveFloat = 0.3
    buffer: PositiveInt = 10_000
    _temperature: float
    _data_energy: float
    _buffer: torch.Tensor

    @abstractmethod
    def _prepare(self, events: torch.Tensor) -> None:
        """Pre-train `_network`."""

    @abstractmethod
    def _fresh(self, count: int) -> torch.Tensor:
        """Starting points for new chains."""

    @abstractmethod
    def _chain(self, start: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Samples, and the points from which their chains go on next time."""

    @abstractmethod
    def _loss(self, x: torch.Tensor, samples: torch.Tensor) -> torch.Tensor: ...

    def _step(self, x: torch.Tensor, size: float, differentiable: bool = False) -> torch.Tensor:
        return langevin_step(x, self._network, size, (2 * size * self._temperature) ** 0.5, differentiable)

    def _sample(self, count: int) -> torch.Tensor:
        rows = torch.randperm(self.buffer)[:count]
        restart = torch.rand(len(rows), 1) < FRESH_CHAINS
        samples, ends = self._chain(torch.where(restart, self._fresh(len(rows)), self._buffer[rows]))
        self._buffer[rows] = ends.detach()
        return samples

    def fit(self, training: Training) -> Convergence:
        events = torch.tensor(training.reference)
        self._prepare(events)
        network, energies = self._network, []
        self._buffer = self._fresh(self.buffer)
        self._data_energy = float(self.score(training.reference).mean())
        # Equipartition: each direction off the decoder's surface holds half a temperature.
        self._temperature = 2 * self._data_energy / events.shape[1]

        def loss() -> torch.Tensor:
            x, samples = draw(events, self.batch), self._sample(self.batch)
            with torch.no_grad():
                energies.append((network(x).mean().item(), network(samples).mean().item()))
            if not np.isfinite(energies[-1]).all():
                raise FloatingPointError("The chains diverged. Lower chain_step or update_rate.")
            self._data_energy = energies[-1][0]
            # The likelihood is greatest at the temperature that makes the two energies equal.
            self._temperature *= float(np.clip(np.divide(*energies[-1]), 0.5, 2)) ** TEMPERATURE_GAIN
            return self._loss(x, samples)

        minimise(loss, network.parameters(), self.updates, self.update_rate)
        return self._diagnose(events, energies[-max(1, self.updates // 4) :])

    def _diagnose(self, events: torch.Tensor, energies: list[tuple[float, float]]) -> Convergence:
        samples = self._sample(min(DIAGNOSTIC_EVENTS, len(events) // 2)).detach()
        first, second = events[torch.randperm(len(events))[: 2 * len(samples)]].chunk(2)
        data_energy, sample_energy = np.mean(energies, axis=0)
        energy = float(sample_energy / data_energy)
        # The temperature steers the energies together, so they alone could agree on samples unlike the data.
        distance = float(transport_cost(first, samples) / transport_cost(first, second))
        return Convergence(
            1 / ENERGY_FACTOR <= energy <= ENERGY_FACTOR and distance <= DISTANCE_FACTOR,
            {"energy_ratio": energy, "distance_ratio": distance, "temperature": self._temperature},
        )


class NormalizedAutoencoder(EnergyModel):
    """Maximum likelihood. A chain on the latent sphere is decoded, and starts a chain among the inputs."""

    update_rate: PositiveFloat = 3e-3
    chain_step: PositiveFloat = 0.2
    latent_steps: PositiveInt = 4
    latent_step: PositiveFloat = 0.05
    latent_noise: PositiveFloat = 0.03
    energy_penalty: NonNegativeFloat = 0.3
    evenness: NonNegativeFloat = 1.0
    """How hard the data's codes are spread over the sphere. Left alone they crowd into one cap, and
    chains, which start anywhere, decode to nothing like the data."""

    def _prepare(self, events: torch.Tensor) -> None:
        network = DenseNetwork.autoencoder(events.shape[1], self.hidden, self._latent(events), "sphere")
        self._network = network
        minimise(lambda: self._error(draw(events, self.batch)), network.parameters(), self.steps, self.rate)

    def _error(self, x: torch.Tensor) -> torch.Tensor:
        codes = self._network.encode(x)
        error = (self._network.decode(codes) - x).square().sum(dim=1).mean()
        return error + self.evenness * error.detach() * unevenness(codes)

    def _fresh(self, count: int) -> torch.Tensor:
        return ACTIVATIONS["sphere"](torch.randn(count, self._network.layers[len(self.hidden)].out_features))

    def _chain(self, start: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        network, z, step = self._network, start, self.latent_step / self._data_energy
        for _ in range(self.latent_steps):
            z = ACTIVATIONS["sphere"](
                langevin_step(z, lambda z: network(network.decode(z)), step, self.latent_noise)
            )
        x = network.decode(z).detach()
        # Long steps cross the flat directions, and short ones then settle in the steep ones.
        for size in np.geomspace(self.chain_step, self.chain_step * LAST_STEP_SHARE, self.chain_steps):
            x = self._step(x, float(size))
        return x, z

    def _loss(self, x: torch.Tensor, samples: torch.Tensor) -> torch.Tensor:
        drawn = self._network(samples) / self._data_energy
        return self._error(x) / self._data_energy - drawn.mean() + self.energy_penalty * drawn.square().mean()


class WassersteinAutoencoder(EnergyModel):
    """The loss is the transport distance between data and samples, differentiated through the chain."""

    buffer: PositiveInt = 1024

    def _prepare(self, events: torch.Tensor) -> None:
        self._reconstruct(events, "linear")
        self._centre, self._spread = events.mean(dim=0), events.std(dim=0)

    def _fresh(self, count: int) -> torch.Tensor:
        return self._centre + self._spread * torch.randn(count, len(self._centre))

    def _chain(self, start: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = start
        for _ in range(self.chain_steps):
            x = self._step(x, self.chain_step, differentiable=True)
        return x, x

    def _loss(self, x: torch.Tensor, samples: torch.Tensor) -> torch.Tensor:
        return transport_cost(x, samples)
