"""The one training loop. A caller brings its batches, its learning rates and its framework's step.

| Framework | Step | Whole schedules |
|---|---|---|
| Keras, QKeras | `keras_training.KerasAdam` | `keras_training.fit` |
| torch, Brevitas | `torch_training.TorchAdam` | `torch_training.minimise` |
"""

from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from blindmap.progress import track

Batch = TypeVar("Batch")


def run_training(
    step: Callable[[Batch, float], None], batches: Iterable[Batch], learning_rates: np.ndarray, doing: str
) -> None:
    """Take a `step` for each batch. `learning_rates` is (batches,), and `doing` labels the progress.

    A batch is drawn only after the step before it, so it may depend on the weights.
    """
    steps = zip(batches, learning_rates.tolist(), strict=True)
    # The first step may trace the network, which would spoil the estimate of the time left.
    for batch, learning_rate in chain(islice(steps, 1), track(steps, doing, len(learning_rates) - 1)):
        step(batch, learning_rate)


def cosine_decay(peak: float, steps: int) -> np.ndarray:
    """(steps,) learning rates that fall from `peak` towards 0."""
    return peak * (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2
