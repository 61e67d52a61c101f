"""Keras's step of the training loop, and the schedule that the QKeras recipes share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from blindmap.networks.frameworks import keras
from blindmap.networks.training import run_training


class KerasAdam:
    """A step on a batch of (inputs, targets). With `loss=None`, the model's output is itself the loss."""

    def __init__(
        self, model: Any, loss: str | Callable[[Any, Any], Any] | None = "mse", **settings: float
    ) -> None:
        self._model, self.optimizer = model, keras.optimizers.Adam(**settings)
        model.compile(self.optimizer, loss or (lambda _, output: output))

    def __call__(self, batch: tuple[Any, np.ndarray], learning_rate: float) -> None:
        self.optimizer.learning_rate = learning_rate
        self._model.train_on_batch(*batch)


def fit(
    step: KerasAdam,
    batch_of: Callable[[np.ndarray], tuple[Any, np.ndarray]],
    events: int,
    batch_events: int,
    epochs: int,
    learning_rate: float,
    rng: np.random.Generator,
    doing: str,
) -> None:
    """Shuffled epochs under a cosine decay. `batch_of` turns row numbers below `events` into a batch."""
    count = max(1, events // batch_events)
    rows = (part for _ in range(epochs) for part in np.array_split(rng.permutation(events), count))
    decay = keras.optimizers.schedules.CosineDecay(learning_rate, epochs * count)
    # Compiled, and a step at a time, it rounds as it does inside one of Keras's optimizers.
    rates = keras.Sequential([keras.layers.Lambda(decay)]).predict(np.arange(epochs * count), 1, verbose=0)
    run_training(step, map(batch_of, rows), rates, doing)


def regress(
    model: Any,
    x: np.ndarray,
    y: np.ndarray,
    epochs: int,
    learning_rate: float,
    doing: str,
    *,
    batch_events: int,
    rng: np.random.Generator,
) -> None:
    """Fit `model` in place to give `y` for `x`, by least squares."""
    fit(
        KerasAdam(model),
        lambda rows: (x[rows], y[rows]),
        len(x),
        batch_events,
        epochs,
        learning_rate,
        rng,
        doing,
    )
