"""The one way to prune and quantize a trained network, for `sweep` and the battery alike.

`integer_bits` chooses a quantizer's range, and `Distillation` prunes the network while it learns the float
model's outputs again. `keras_compression` and `brevitas_compression` hold what each framework adds.
Only the float model and training events of the background class are used, so no anomaly is learned.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from blindmap.errors import InputError
from blindmap.networks.training import cosine_decay, run_training

MIN_BITS, MAX_BITS = 2, 16
MAX_SPARSITY = 0.99
ROUNDS, PRUNING_ROUNDS = 30, 18
BATCH_EVENTS, RANGE_EVENTS = 128, 4096
# Each event is blurred by up to this many standard deviations of each feature, which fills the score's tail.
MAX_BLUR = 0.6


@dataclass(frozen=True, order=True)
class Compression:
    """How narrow and how sparse a network is to be."""

    weight_bits: int
    activation_bits: int
    sparsity: float
    """The share of weights that is pruned. Rounding makes more of them zero."""

    def __post_init__(self) -> None:
        for bits in (self.weight_bits, self.activation_bits):
            if bits not in range(MIN_BITS, MAX_BITS + 1):
                raise InputError(f"A width is {MIN_BITS} to {MAX_BITS} bits, not {bits}.")
        if not 0 <= self.sparsity <= MAX_SPARSITY:
            raise InputError(
                f"Sparsity is a share of the weights, 0 to {MAX_SPARSITY}, not {self.sparsity:g}. 80% is 0.8."
            )

    def __str__(self) -> str:
        return f"w{self.weight_bits} a{self.activation_bits} p{100 * self.sparsity:g}"


class Prunable(Protocol):
    """A quantized network under distillation, in its own framework."""

    def kernels(self) -> list[np.ndarray]:
        """The weights that may be pruned, before rounding."""

    def mask(self, masks: Sequence[np.ndarray]) -> None:
        """From the next step on, keep only the weights that are true here. Each has its kernel's shape."""

    def step(self, batch: tuple[np.ndarray, np.ndarray], learning_rate: float) -> None:
        """Bring asinh((output - centre) / spread) of (events, features) nearer to (events, outputs)."""

    def finish(self) -> None:
        """Apply the last masks, and leave the network ready to score."""


class Distillation:
    """A float model's outputs as targets, on a scale where a few huge ones cannot drown the rest.

    `teacher` maps float32 (events, features), such as `events`, to (events, outputs).
    """

    def __init__(self, teacher: Callable[[np.ndarray], np.ndarray], events: np.ndarray) -> None:
        outputs = teacher(events)
        self.teacher, self.events, self._blur = teacher, events, events.std(axis=0)
        self.centre, self.spread = np.median(outputs, axis=0), float(outputs.std(axis=0).mean()) or 1.0

    def range_events(self) -> np.ndarray:
        """(RANGE_EVENTS, features) like those that it trains on, from which to choose quantizers' ranges."""
        return self._blurred(RANGE_EVENTS, np.random.default_rng(0))

    def train(self, student: Prunable, sparsity: float, steps: int, learning_rate: float, seed: int) -> None:
        """Prune `sparsity` of the weights in rounds, and then let the learning rate decay."""
        rng, lengths = np.random.default_rng(seed), [len(r) for r in np.array_split(range(steps), ROUNDS)]

        def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for done, length in enumerate(lengths, start=1):
                # Fast at first, while there are weights to spare (Zhu and Gupta, arXiv:1710.01878).
                pruned = sparsity * (1 - max(0.0, 1 - done / PRUNING_ROUNDS) ** 3)
                student.mask(pruning_masks(student.kernels(), pruned))
                if length:
                    x = self._blurred(length * BATCH_EVENTS, rng)
                    targets = np.arcsinh((self.teacher(x) - self.centre) / self.spread)
                    yield from zip(np.split(x, length), np.split(targets, length), strict=True)

        rates = [*[learning_rate] * PRUNING_ROUNDS, *cosine_decay(learning_rate, ROUNDS - PRUNING_ROUNDS)]
        run_training(student.step, batches(), np.repeat(rates, lengths), "distillation steps")
        student.finish()

    def _blurred(self, count: int, rng: np.random.Generator) -> np.ndarray:
        x = self.events[rng.integers(len(self.events), size=count)]
        blur = MAX_BLUR * rng.random((count, 1), np.float32) * self._blur
        return x + blur * rng.standard_normal(x.shape, np.float32)


def pruning_masks(kernels: Sequence[np.ndarray], sparsity: float) -> list[np.ndarray]:
    """True for the weights to keep. Each layer keeps at least its largest.

    A weight's rank is its square over the summed squares of those in its layer that are no smaller, which
    lets layers of any scale share one cut (Lee et al., arXiv:2010.07611).
    """
    ranks = []
    for kernel in kernels:
        squares = np.square(kernel, dtype=np.float64).ravel()
        order = np.argsort(-squares, kind="stable")
        rank = np.empty_like(squares)
        rank[order] = squares[order] / np.maximum(np.cumsum(squares[order]), np.finfo(float).tiny)
        ranks.append(rank)
    pooled = np.concatenate(ranks)
    keep = pooled == 1
    keep[np.argsort(pooled, kind="stable")[round(sparsity * len(pooled)) :]] = True
    ends = np.cumsum([kernel.size for kernel in kernels])[:-1]
    return [part.reshape(kernel.shape) for part, kernel in zip(np.split(keep, ends), kernels, strict=True)]


def integer_bits(values: np.ndarray, bits: int, signed: bool) -> int:
    """The range, as a power of two, at which `bits` hold `values` with the least squared error."""
    widest = int(np.frexp(np.abs(values).max())[1])
    levels = 2 ** (bits - signed)

    def error(integer: int) -> float:
        step = 2.0**integer / levels
        held = step * np.clip(np.rint(values / step), -levels * signed, levels - 1)
        return float(np.square(held - values).sum())

    return min(range(widest + 1, widest - 8, -1), key=error)
