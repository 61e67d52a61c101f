"""Seeded training whose result is kept, as plain arrays, until its recipe or data change."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.files import Code, atomic_path, cache_entry, changed_files, result_key, watching_reads
from blindmap.networks.network import is_from
from blindmap.networks.recipe_files import known_files, note_training
from blindmap.progress import log, step
from blindmap.quiet import quietly

_FILES = "_files"


class _RecipeCode(Code):
    def __init__(self, *roots: Any) -> None:
        super().__init__(*roots, without=("blindmap.deploy",))
        self.sources = [root for root in roots if isinstance(root, Path)]


def recipe_code(*roots: Any) -> Code:
    """A recipe's file and all that it imports, except what only handles the trained network."""
    return _RecipeCode(*roots)


def _cached_weights(
    key: str, sources: list[Path], fit: Callable[[], Mapping[str, Any]]
) -> dict[str, np.ndarray]:
    """`fit()`'s arrays, from the cache unless a data file of the recipes in `sources` has changed."""

    def known() -> dict[str, str]:
        return {name: seen for source in sources for name, seen in known_files(source).items()}

    # A copy of a recipe in another folder has the same key, and reads the files beside itself.
    places = [str(source.resolve()) for source in sources]
    with cache_entry("models", f"{key}.npz") as path:
        saved = _arrays(path) if path.exists() else {}
        places_then, files = json.loads(saved.pop(_FILES).item()) if saved else ([], {})
        if changed := changed_files(files):
            log.info("%s has changed since the recipe was trained.", changed[0])
        if (
            saved
            and not changed
            and known().items() <= files.items()
            and (places_then == places or not files)
        ):
            log.info("Using the weights trained earlier from this recipe and data.")
        else:
            with watching_reads() as reads:
                weights = fit()
            files = known() | reads.record
            with atomic_path(path) as partial:
                np.savez(partial, **{**weights, _FILES: json.dumps([places, files])})
            # Read back, so that a first and a later run cannot differ.
            saved = _arrays(path)
    for source in sources:
        note_training(source, files)
    return saved


def _arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as archive:
        return dict(archive)


def trained(
    build: Callable[[], Any], train: Callable[[Any, np.ndarray], Any], x: np.ndarray, seed: int, recipe: Any
) -> tuple[Any, Any]:
    """The quantized model and its float snapshot. `train` fits the first in place and returns the second.

    `recipe` goes into the key: the code and settings behind `build` and `train`. The data files that
    they read are checked too, as are those of any `recipe_code` that is `recipe` or one of its items.
    """
    model = build()
    kind = weights_of(model)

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

    parts = recipe if isinstance(recipe, tuple | list) else [recipe]
    sources = [source for part in parts if isinstance(part, _RecipeCode) for source in part.sources]
    saved = _cached_weights(result_key(recipe, x, seed, trained), sources, fit)
    twin = kind.float_twin(model)
    for stage, network in (("quantized/", model), ("float/", twin)):
        kind.load(network, {n.removeprefix(stage): saved[n] for n in saved if n.startswith(stage)})
    return model, twin


def weights_of(model: Any) -> "type[_Keras | _Torch]":
    """How its framework is seeded, and its weights read and set."""
    if not is_from(model, "keras") and not is_from(model, "torch"):
        raise InputError(
            f"The recipe's network must be a Keras or torch model, not a {type(model).__name__}."
        )
    return _Keras if is_from(model, "keras") else _Torch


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
