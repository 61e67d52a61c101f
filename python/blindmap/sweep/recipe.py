"""One point of a sweep as a recipe, so that `blindmap deploy` builds the very network that was measured."""

from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.panel import Panel
from blindmap.deploy.recipe import find_source, load_recipe
from blindmap.deploy.trigger import Trigger
from blindmap.errors import InputError
from blindmap.networks.cached_training import recipe_code, trained
from blindmap.networks.network import as_network, is_from
from blindmap.sweep.compression import Compression, Lesson


@dataclass(frozen=True, kw_only=True)
class Compressed(Trigger):
    """Its float stage is the base's float model, whole, so drift covers both pruning and narrowing."""

    base: Trigger
    base_source: Path
    compression: Compression

    def trained(self, panel: Panel, source: Path) -> tuple[Any, Any]:
        model, snapshot = self.base.trained(panel, self.base_source)
        if is_from(model, "keras"):
            framework = import_module("blindmap.sweep.keras_student")
        else:
            framework = import_module("blindmap.sweep.torch_student")
        lesson = Lesson.of(as_network(snapshot, panel.rows.shape[1:]), panel.training)

        def train(student: Any, _events: np.ndarray) -> Any:
            lesson.teach(framework.Student(student, lesson), self.compression.sparsity, self.seed)
            return snapshot

        key = self.compression, lesson.centre, recipe_code(self.base_source, Compressed)
        return trained(
            lambda: framework.narrowed(model, lesson, self.compression), train, panel.training, self.seed, key
        )


def compressed(
    model: str, weight_bits: int, activation_bits: int, sparsity: float, seed: int = 0
) -> Compressed:
    """`model`, a name in models/ or a recipe file, narrowed and pruned. `seed` is for the fine-tuning."""
    base, source = trigger_recipe(model)
    settings: dict[str, Any] = {field.name: getattr(base, field.name) for field in fields(Trigger)} | {
        "seed": seed
    }
    compression = Compression(weight_bits, activation_bits, float(sparsity))
    return Compressed(**settings, base=base, base_source=source, compression=compression)


def trigger_recipe(model: str) -> tuple[Trigger, Path]:
    source = find_source(model)
    if source.suffix != ".py":
        raise InputError(
            f"{source} is a saved model, and a sweep needs the float model and the events that it learned "
            "from. Give a recipe: see models/vae_q8.py."
        )
    recipe = load_recipe(source)
    if not isinstance(recipe, Trigger) or recipe.rtl != "unrolled":
        raise InputError(
            f"{source.stem} is not a trigger with unrolled RTL. The folded engine has one size, whatever it "
            "runs, so there is no cost to sweep."
        )
    return recipe, source
