"""Train a Brevitas model to make its own score small, as an autoencoder does: float first, then quantized."""

import numpy as np
import torch

from blindmap.networks.brevitas_network import without_quantizers
from blindmap.networks.torch_training import TorchAdam
from blindmap.networks.training import cosine_decay, run_training

BATCH_EVENTS = 250


def minimise_score(
    model: torch.nn.Module, x: np.ndarray, float_epochs: int, quantized_epochs: int
) -> torch.nn.Module:
    """Train `model` in place, on (events, features) float32, and return its float snapshot."""
    events = torch.from_numpy(x)
    snapshot = without_quantizers(model)
    _fit(snapshot, events, float_epochs, 5e-3, "float steps")
    with torch.no_grad():
        for trained, parameter in zip(snapshot.parameters(), model.parameters(), strict=True):
            parameter.copy_(trained)
    _fit(model, events, quantized_epochs, 1e-3, "quantized steps")
    return snapshot


def _fit(model: torch.nn.Module, events: torch.Tensor, epochs: int, rate: float, doing: str) -> None:
    count = max(1, len(events) // BATCH_EVENTS)
    batches = (
        events[rows] for _ in range(epochs) for rows in torch.randperm(len(events)).tensor_split(count)
    )
    step = TorchAdam(lambda x: model(x).mean(), model.train().parameters())
    run_training(step, batches, cosine_decay(rate, epochs * count), doing)
    model.eval()
