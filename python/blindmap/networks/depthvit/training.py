"""Training DepthViT: first without quantizers, then with them.

The weights are one flat vector, so that Adam is a handful of operations, and one traced step serves every
model of the same sizes in a process. Tracing takes longer than training.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np

from blindmap.errors import CheckFailed, InputError
from blindmap.networks.depthvit.model import BIAS, depthvit, weight_format
from blindmap.networks.depthvit.settings import Schedule, Sizes
from blindmap.networks.frameworks import keras
from blindmap.networks.keras_training import KerasAdam
from blindmap.networks.training import run_training

Weights = dict[str, np.ndarray]
"""By "layer/kernel" or "layer/bias", with the learned `PLACES` and, once trained, the `POSITIONS` input."""
PLACES, POSITIONS = "places", "positions"

_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
# A count of steps at which Keras's own correction of Adam's bias is exactly 1.
_LONG_AGO = 1 << 20
_WARM_UP_SHARE = 0.05
_QUANTIZED_RATE_SHARE = 0.1
# The latent's noise starts under the percent-sized signals that it must carry.
_FIRST_LOG_VARIANCE = -9

# Trainers are shared within a process, and hold the weights that they are fitting.
_ONE_AT_A_TIME = threading.Lock()

ops = keras.ops


@dataclass(frozen=True)
class Examples:
    patches: np.ndarray
    """(maps, positions, pixels) float32."""
    precision: np.ndarray
    """(positions, pixels): the weight of each squared error, and 0 where no channel is live."""
    depths: int

    @cached_property
    def typical(self) -> np.ndarray:
        """The mean patch at each position. It is also what a masked patch is replaced with."""
        return self.patches.mean(axis=0)


def train(examples: Examples, sizes: Sizes, schedule: Schedule, seed: int) -> tuple[Weights, Weights]:
    """The weights before and after quantization-aware training."""
    if keras.backend.backend() != "tensorflow":
        raise InputError("DepthViT trains on TensorFlow. Set KERAS_BACKEND=tensorflow.")
    rng = np.random.default_rng(seed)
    floating, quantized = (_trainer(sizes, examples.depths, len(examples.typical), q) for q in (False, True))
    start = _initial_weights(floating.shapes, examples, rng)
    with _ONE_AT_A_TIME:
        snapshot = floating.fit(start, examples, schedule, rng)
        return snapshot, quantized.fit(snapshot, examples, schedule, rng)


def with_weights(model: Any, weights: Weights) -> Any:
    for name, variable in _variables(model).items():
        variable.assign(weights[name])
    return model


def _variables(model: Any) -> dict[str, Any]:
    return {f"{layer.name}/{weight.name}": weight for layer in model.layers for weight in layer.weights}


def _limit(name: str, bits: int) -> float:
    """Weights stay in their formats from the first step, so that quantizing them only rounds."""
    if name == "log_variance/bias":
        return np.inf
    layer, _, kind = name.partition("/")
    to = weight_format(layer, bits) if kind == "kernel" else BIAS
    return to.max_code * to.step


def _initial_weights(shapes: dict[str, tuple[int, ...]], examples: Examples, rng: Any) -> Weights:
    """A linear network that already draws each position's typical patch, so only changes are learned."""

    def orthogonal(name: str) -> np.ndarray:
        rows, columns = shapes[name]
        square, _ = np.linalg.qr(rng.normal(size=(max(rows, columns),) * 2))
        return square[:rows, :columns]

    silent = ("bias", "output/kernel", "contract/kernel", "log_variance/kernel")
    weights = {
        name: np.zeros(shape) if name.endswith(silent) else rng.normal(0, (2 * shape[-2]) ** -0.5, shape)
        for name, shape in shapes.items()
    }
    weights["log_variance/bias"] += _FIRST_LOG_VARIANCE
    weights[PLACES] = orthogonal(PLACES) * np.sqrt(max(shapes[PLACES])) / 2
    weights["latent/kernel"] = there = orthogonal("latent/kernel")
    weights["tokens/kernel"] = back = there.T
    live = examples.precision > 0
    weights["reconstruction/bias"] = level = (examples.typical * live).sum(axis=0) / live.sum(axis=0).clip(1)
    decoded = weights[PLACES] @ there @ back
    weights["reconstruction/kernel"] = np.linalg.lstsq(decoded, (examples.typical - level) * live)[0]
    return weights


def _learning_rates(peak: float, steps: int) -> np.ndarray:
    """A warm-up and a linear decay, times Adam's bias correction, which Keras would take in float32."""
    step = np.arange(1, steps + 1)
    rates = peak * np.minimum(1, step / (_WARM_UP_SHARE * steps)) * (1 - (step - 1) / steps)
    return rates * (np.sqrt(1 - _SQUARE_MOMENTUM**step) / (1 - _MOMENTUM**step))


class _FlatLoss(keras.Model):
    """`loss(vector, batch)` as a model whose one weight is the vector, held within +-`limits`."""

    def __init__(self, loss: Callable[[Any, Any], Any], limits: Any) -> None:
        super().__init__(name="loss")
        self._of_vector = loss
        self.vector = self.add_weight(
            limits.shape, "zeros", constraint=lambda x: ops.clip(x, -limits, limits)
        )
        self.built = True

    def __call__(self, batch: Any) -> Any:
        # Not `call`: it would rename the operations, and TensorFlow orders its sums by their names.
        return self._of_vector(ops.convert_to_tensor(self.vector), batch)


class _Trainer:
    def __init__(self, sizes: Sizes, depths: int, positions: int, quantized: bool) -> None:
        self._quantized, self._latent = quantized, sizes.latent
        self._model = depthvit(sizes, depths, quantized, resampled=True)
        self._variables = _variables(self._model)
        self.shapes = {name: tuple(variable.shape) for name, variable in self._variables.items()}
        self.shapes[PLACES] = (positions, depths * sizes.kernels)
        limits = self._flat({n: np.full(s, _limit(n, sizes.bits)) for n, s in self.shapes.items()})
        flat = _FlatLoss(self._loss, limits)
        self._vector, self._step = (
            flat.vector,
            KerasAdam(flat, None, beta_1=_MOMENTUM, beta_2=_SQUARE_MOMENTUM),
        )

    def fit(self, start: Weights, examples: Examples, schedule: Schedule, rng: Any) -> Weights:
        steps = schedule.quantized_steps if self._quantized else schedule.float_steps
        peak = schedule.learning_rate * (_QUANTIZED_RATE_SHARE if self._quantized else 1)
        maps, positions, _ = examples.patches.shape
        # The loss is then the mean chi-squared of a live channel.
        precision = examples.precision * (positions / np.count_nonzero(examples.precision))
        constants = [
            np.asarray(x, np.float32) for x in (examples.typical, precision, schedule.divergence_weight)
        ]

        def batch(step: int) -> tuple[Any, np.ndarray]:
            where = np.arange(step * schedule.batch, (step + 1) * schedule.batch) % positions
            patches = examples.patches[rng.integers(maps, size=schedule.batch), where]
            masked = rng.random((schedule.batch, 1)) < schedule.mask_ratio
            noise = rng.standard_normal((schedule.batch, self._latent), np.float32)
            return (patches, where, masked, noise, *constants), np.zeros(1, np.float32)

        self._vector.assign(self._vector.constraint(self._flat(start)))
        for state in self._step.optimizer.variables:
            state.assign(ops.zeros_like(state))
        self._step.optimizer.iterations.assign(_LONG_AGO)
        run_training(self._step, map(batch, range(1, steps + 1)), _learning_rates(peak, steps), "Training")
        if not np.isfinite(self._vector.numpy()).all():
            raise CheckFailed("DepthViT's training diverged. Lower the learning rate.")
        weights = self._named(self._vector.numpy())
        with self._using(weights):
            weights[POSITIONS] = self._positions(weights, examples.typical)
        return {name: ops.convert_to_numpy(values) for name, values in weights.items()}

    def _loss(self, vector: Any, batch: Any) -> Any:
        patches, where, masked, noise, typical, precision, divergence_weight = batch
        weights = self._named(vector)
        seen = ops.where(masked, ops.take(typical, where, axis=0), patches)
        with self._using(weights):
            position = ops.take(self._positions(weights, typical), where, axis=0)
            reconstruction, latent, log_variance = self._model([seen, position, noise])
        errors = ops.take(precision, where, axis=0) * ops.square(reconstruction - patches)
        divergence = ops.mean(ops.square(latent) + ops.exp(log_variance) - log_variance - 1) / 2
        return ops.mean(ops.sum(errors, axis=1)) + divergence_weight * divergence

    def _positions(self, weights: Any, typical: Any) -> Any:
        """Each place less the embedding of its typical patch, which would dwarf the changes that matter."""
        embedded = self._model.get_layer("embedding")(
            ops.reshape(typical, (-1, *self.shapes["embedding/kernel"][:2]))
        )
        return weights[PLACES] - ops.reshape(embedded, self.shapes[PLACES])

    def _using(self, weights: Any) -> Any:
        return keras.StatelessScope([(variable, weights[name]) for name, variable in self._variables.items()])

    def _flat(self, weights: Any) -> Any:
        parts = [ops.convert_to_tensor(weights[name], "float32", sparse=False) for name in self.shapes]
        return ops.concatenate([ops.reshape(part, (-1,)) for part in parts])

    def _named(self, vector: Any) -> dict[str, Any]:
        ends = np.cumsum([prod(shape) for shape in self.shapes.values()]).tolist()
        parts = zip(self.shapes.items(), ops.split(vector, ends[:-1]), strict=True)
        return {name: ops.reshape(part, shape) for (name, shape), part in parts}


_trainer: Callable[..., _Trainer] = lru_cache(maxsize=4)(_Trainer)
