"""One point of a sweep as a recipe, so that `blindmap deploy` builds the very network that was measured."""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.panel import Panel
from blindmap.errors import InputError
from blindmap.networks.cached_training import recipe_code, trained
from blindmap.networks.compression import Compression, Distillation
from blindmap.networks.network import as_network, is_from
from blindmap.sources.recipes import Trigger, find_source, load_recipe

TUNING_STEPS, LEARNING_RATE = 3000, 4e-3


@dataclass(frozen=True, kw_only=True)
class Compressed(Trigger):
    """Its float stage is the base's float model, whole, so drift covers both pruning and narrowing."""

    base: Trigger
    base_source: Path
    compression: Compression

    def trained(self, panel: Panel, source: Path) -> tuple[Any, Any]:
        model, snapshot = self.base.trained(panel, self.base_source)
        if is_from(model, "keras"):
            from blindmap.networks.keras_compression import PrunableKeras as Prunable
            from blindmap.networks.keras_compression import narrowed
        else:
            from blindmap.networks.brevitas_compression import PrunableBrevitas as Prunable  # type: ignore[assignment]
            from blindmap.networks.brevitas_compression import narrowed
        teacher = as_network(snapshot, panel.rows.shape[1:])
        distillation, wanted = Distillation(teacher.predict, panel.training), self.compression

        def train(student: Any, _events: np.ndarray) -> Any:
            prunable = Prunable(student, distillation)
            distillation.train(prunable, wanted.sparsity, TUNING_STEPS, LEARNING_RATE, self.seed)
            return snapshot

        key = wanted, distillation.centre, recipe_code(self.base_source, Compressed)
        return trained(
            partial(narrowed, model, teacher, distillation, wanted), train, panel.training, self.seed, key
        )


def compressed(
    model: str, weight_bits: int, activation_bits: int, sparsity: float, seed: int = 0
) -> Compressed:
    """`model`, a name in models/ or a recipe file, narrowed and pruned. `seed` is for the fine-tuning."""
    base, source = trigger_recipe(model)
    settings = {field.name: getattr(base, field.name) for field in fields(Trigger)}
    settings["seed"] = seed
    compression = Compression(weight_bits, activation_bits, float(sparsity))
    return Compressed(**settings, base=base, base_source=source, compression=compression)


def trigger_recipe(model: str) -> tuple[Trigger, Path]:
    """The recipe that a name in models/ or a file holds, and its file. Refused unless it can be swept."""
    source = find_source(model)
    if source.suffix != ".py":
        raise InputError(
            f"{source} is a saved model, and a sweep needs the float model and the events that it learned "
            "from. Give a recipe: see models/vae_q8.py."
        )
    recipe = load_recipe(source)
    if not isinstance(recipe, Trigger) or recipe.rtl == "folded":
        raise InputError(
            f"{source.stem} is not a trigger with unrolled RTL. The folded engine has one size, whatever it "
            "runs, so there is no cost to sweep."
        )
    return recipe, source


def require_set_widths(network: Any, name: str) -> None:
    """Refuse a network whose bit widths are learned."""
    layers = getattr(network, "layers", ()) if is_from(network, "keras") else ()
    if any(is_from(layer, "hgq") for layer in layers):
        raise InputError(
            f"{name} is an HGQ2 network, which learns its bit widths, so a sweep has none to set. To make it "
            "smaller, raise its layers' `beta0`."
        )
