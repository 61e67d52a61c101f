"""The reconstruction error of an autoencoder, and the encoder-side score of a variational one."""

import torch
from pydantic import PositiveFloat

from blindmap.battery.dense_network import DenseNetwork
from blindmap.battery.families.dense import LatentFamily
from blindmap.battery.family import Convergence, Training
from blindmap.networks.torch_training import draw, minimise


class Autoencoder(LatentFamily):
    def fit(self, training: Training) -> Convergence | None:
        self._reconstruct(torch.tensor(training.reference), "linear")
        return None

    def _reconstruct(self, events: torch.Tensor, code: str) -> None:
        latent = self._latent(events)
        network = self._network = DenseNetwork.autoencoder(events.shape[1], self.hidden, latent, code)
        minimise(
            lambda: network(draw(events, self.batch)).mean(), network.parameters(), self.steps, self.rate
        )


class VariationalAutoencoder(LatentFamily):
    """The score is the sum of the squared latent means, so the decoder is not deployed."""

    beta: PositiveFloat = 0.3

    def fit(self, training: Training) -> None:
        events = torch.tensor(training.reference)
        features, latent = events.shape[1], self._latent(events)
        encoder = self._network = DenseNetwork.perceptron(features, self.hidden, latent, "squares")
        spread = torch.nn.Linear(encoder.layers[-1].in_features, latent)
        decoder = DenseNetwork.perceptron(latent, self.hidden[::-1], features, "error")

        def loss() -> torch.Tensor:
            x = draw(events, self.batch)
            shared = encoder.outputs(x, slice(-1))
            mean, log_variance = encoder.layers[-1](shared), spread(shared).clamp(-12, 4)
            z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
            divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(dim=1) / 2
            return ((decoder.outputs(z) - x).square().sum(dim=1) + self.beta * divergence).mean()

        minimise(loss, torch.nn.ModuleList([encoder, spread, decoder]).parameters(), self.steps, self.rate)
