"""Torch's step of the training loop, and the schedule that the battery's networks share."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from blindmap.networks.training import cosine_decay, run_training


class TorchAdam:
    """A step on `loss(batch)`. The `fused` update is faster, and rounds differently."""

    def __init__(
        self, loss: Callable[[Any], torch.Tensor], parameters: Iterable[torch.Tensor], fused: bool = False
    ) -> None:
        self._loss, self._optimizer = loss, torch.optim.Adam(parameters, fused=fused)

    def __call__(self, batch: Any, learning_rate: float) -> None:
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.zero_grad()
        self._loss(batch).backward()
        self._optimizer.step()


def minimise(
    loss: Callable[[], torch.Tensor], parameters: Iterable[torch.Tensor], steps: int, learning_rate: float
) -> None:
    """`steps` steps under a cosine decay. `loss` draws its own batch, and gives one number."""
    step = TorchAdam(lambda _: loss(), parameters, fused=True)
    run_training(step, range(steps), cosine_decay(learning_rate, steps), "training steps")


def draw(events: torch.Tensor, count: int) -> torch.Tensor:
    """`count` of the rows of `events`, with replacement."""
    return events[torch.randint(len(events), (count,))]
