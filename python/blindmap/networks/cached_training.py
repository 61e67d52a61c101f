"""Seeded training whose result is kept, as plain arrays, until its recipe or data change."""

from collections.abc import Callable
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.files import Code, cached_arrays, result_key
from blindmap.networks.network import is_from
from blindmap.progress import step
from blindmap.quiet import quietly


def recipe_code(*roots: Any) -> Code:
    """A recipe's file and all that it imports, except what only handles the trained network."""
    return Code(*roots, without=("blindmap.deploy",))


def trained(
    build: Callable[[], Any], train: Callable[[Any, np.ndarray], Any], x: np.ndarray, seed: int, recipe: Any
) -> tuple[Any, Any]:
    """The quantized model and its float snapshot. `train` fits the first in place and returns the second.

    `recipe` goes into the key: the code and settings behind `build` and `train`.
    """
    model = build()
    kind = _Keras if is_from(model, "keras") else _Torch
    if not is_from(model, "keras") and not is_from(model, "torch"):
        raise InputError(
            f"The recipe's network must be a Keras or torch model, not a {type(model).__name__}."
        )

    def fit() -> dict[str, np.ndarray]:
        with step(f"Training on {len(x):,} events"), quietly():
            kind.seed(seed)
            fresh = build()
            snapshot = train(fresh, x)
        if snapshot is None:
            raise InputError("The recipe's `train` must return the float snapshot of the model.")
        return {
            f"{stage}/{name}": values
            for stage, network in (("quantized", fresh), ("float", snapshot))
            for name, values in kind.weights(network).items()
        }

    reused = "Using the weights trained earlier from this recipe and data."
    saved = cached_arrays("models", result_key(recipe, x, seed, trained), fit, reused)
    twin = kind.float_twin(model)
    for stage, network in (("quantized/", model), ("float/", twin)):
        kind.load(network, {n.removeprefix(stage): saved[n] for n in saved if n.startswith(stage)})
    return model, twin


class _Keras:
    @staticmethod
    def seed(seed: int) -> None:
        from blindmap.networks.frameworks import keras

        keras.utils.set_random_seed(seed)

    @staticmethod
    def float_twin(model: Any) -> Any:
        from blindmap.networks.keras_network import without_quantizers

        return without_quantizers(model)

    @staticmethod
    def weights(model: Any) -> dict[str, np.ndarray]:
        return {str(place): values for place, values in enumerate(model.get_weights())}

    @staticmethod
    def load(model: Any, weights: dict[str, np.ndarray]) -> None:
        model.set_weights([weights[str(place)] for place in range(len(weights))])


class _Torch:
    @staticmethod
    def seed(seed: int) -> None:
        import torch

        torch.manual_seed(seed)
        np.random.seed(seed)
        # Sums split over threads would round differently on another machine.
        torch.set_num_threads(1)

    @staticmethod
    def float_twin(model: Any) -> Any:
        from blindmap.networks.brevitas_network import without_quantizers

        return without_quantizers(model)

    @staticmethod
    def weights(model: Any) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in model.state_dict().items()}

    @staticmethod
    def load(model: Any, weights: dict[str, np.ndarray]) -> None:
        import torch

        # A snapshot never learned its quantizers' scales, so those are missing from it.
        model.load_state_dict(
            {name: torch.from_numpy(values) for name, values in weights.items()}, strict=False
        )
        model.eval()
