"""More training for a finished network, which moves each event's score into a band of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.networks.network import is_from
from blindmap.networks.training import cosine_decay, run_training

STEPS, BATCH_EVENTS, LEARNING_RATE = 600, 192, 3e-3
# At each step: the share of moving events that start again, and how much of their range the others move.
RESTARTS, STRIDES = 0.02, (0.003, 0.3)


@dataclass(frozen=True)
class TargetScores:
    """Events, as the network takes them, and the (events, 2) bands for their scores."""

    events: np.ndarray
    bands: np.ndarray
    ranges: tuple[np.ndarray, np.ndarray] | None = None
    """For each event, the box within which it moves to wherever its score is worst."""
    worse: int = 0
    """1 if a higher score is worse, and -1 if a lower one."""


class _Drawn:
    """Batches of one group. With ranges, they chase the holes that each step of training opens."""

    def __init__(
        self, held: TargetScores, slopes: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
    ) -> None:
        self._held, self._slopes, self._rng = held, slopes, rng
        self._rows = rng.integers(len(held.events), size=BATCH_EVENTS)
        self._events = held.events[self._rows]

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        held, rng = self._held, self._rng
        if held.ranges:
            low, high = (each[self._rows] for each in held.ranges)
            strides = np.exp(
                rng.uniform(np.log(STRIDES[0]), np.log(STRIDES[1]), (BATCH_EVENTS, *[1] * (low.ndim - 1)))
            )
            moved = self._events + held.worse * strides * (high - low) * np.sign(self._slopes(self._events))
            self._events = moved.clip(low, high).astype(np.float32)
        again = np.flatnonzero(rng.random(BATCH_EVENTS) < (RESTARTS if held.ranges else 1))
        self._rows[again] = rng.integers(len(held.events), size=len(again))
        self._events[again] = held.events[self._rows[again]]
        return self._events, held.bands[self._rows]


def hold_scores(
    model: Any,
    score: Callable[[Any], Any],
    groups: list[TargetScores],
    scale: float,
    rng: np.random.Generator,
) -> None:
    """Train `model` in place, with as much of each group in a batch.

    The loss is Huber's, in units of `scale`. `score` takes its outputs, as (events, outputs).
    """

    def loss(bands: Any, outputs: Any, ops: Any) -> Any:
        scores = score(ops.reshape(outputs, (len(groups) * BATCH_EVENTS, -1)))
        outside = (ops.relu(bands[:, 0] - scores) + ops.relu(scores - bands[:, 1])) / scale
        return ops.mean(ops.where(outside < 1, outside * outside / 2, outside - 0.5))

    step: Any
    if is_from(model, "keras"):
        from blindmap.networks.frameworks import keras
        from blindmap.networks.keras_training import KerasAdam

        # Another model on the same layers, since one that is compiled with this loss could not be saved.
        step = KerasAdam(
            keras.Model(model.inputs, model.outputs[0]), lambda bands, y: loss(bands, y, keras.ops)
        )
        slopes = (_tensorflow_slopes if keras.backend.backend() == "tensorflow" else _torch_slopes)(
            model, score
        )
    else:
        import torch

        from blindmap.networks.torch_training import TorchAdam

        step = TorchAdam(
            lambda x: loss(torch.from_numpy(x[1]), model(torch.from_numpy(x[0])), torch), model.parameters()
        )
        slopes = _torch_slopes(model, score)
    drawn = [_Drawn(each, slopes, rng) for each in groups]
    batches = (
        [np.concatenate(parts, dtype=np.float32) for parts in zip(*(x.batch() for x in drawn), strict=True)]
        for _ in range(STEPS)
    )
    run_training(step, batches, cosine_decay(LEARNING_RATE, STEPS), "repair steps")


def _tensorflow_slopes(model: Any, score: Callable[[Any], Any]) -> Callable[[np.ndarray], np.ndarray]:
    import tensorflow as tf

    traced = tf.function(lambda x: tf.gradients(score(tf.reshape(model(x), (BATCH_EVENTS, -1))), x)[0])
    return lambda events: traced(events).numpy()


def _torch_slopes(model: Any, score: Callable[[Any], Any]) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    def slopes(events: np.ndarray) -> np.ndarray:
        x = torch.tensor(events, requires_grad=True)
        return torch.autograd.grad(score(model(x).reshape(BATCH_EVENTS, -1)).sum(), x)[0].numpy()

    return slopes
