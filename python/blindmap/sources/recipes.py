"""Recipes: Python files that describe a trigger, or train one. Each event gets one score."""

import difflib
import os
import runpy
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from blindmap import bundled
from blindmap.data.kinds import Kind
from blindmap.data.network_inputs import Inputs, JetFeatures, network_features
from blindmap.data.panel import SCORED, Panel, make_panel
from blindmap.data.sample import Sample, load_sample, shipped_jets, split
from blindmap.data.scaling import Scaling
from blindmap.errors import BlindmapError, InputError
from blindmap.firmware.folded.engine import Engine
from blindmap.hls.settings import HlsSettings, Target

LEVEL1_SAMPLES = ("l1_dijet", "l1_signals")
_PROBE_JETS = (np.sin(np.arange(120.0)).reshape(2, 20, 3) * [20, 0.3, 0.3] + [30, 0, 0]).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class _Firmware:
    score: str | None = None
    """As `--score`. A model with one output needs none."""
    thresholds: Sequence[int] = ()
    """As `--threshold`, which overrides them."""
    target: str | Target = "vu9p"
    """A name in hls/targets.toml, or a part and clock."""
    hls_layers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """hls4ml's options for single layers, by name."""
    rtl: str | None = None
    """As `--rtl`, which overrides it. By default it is unrolled."""
    engine: Engine | None = None
    """The size of the folded engine, for folded RTL. `--rtl unrolled` overrides both."""
    requirements: str | Path | None = None
    """A file for `prove`, beside the recipe. A `Trigger` is trained until `deploy` can prove them."""

    @property
    def hls_settings(self) -> HlsSettings:
        """The target and the layers' options, as `blindmap.convert` takes them."""
        target = Target.named(self.target) if isinstance(self.target, str) else self.target
        return HlsSettings(target, self.hls_layers)


@dataclass(frozen=True)
class Trained(_Firmware):
    """A model that is trained already: anything that `blindmap.convert` takes."""

    model: Any
    """The model, or its file."""
    input_shape: tuple[int, ...] | None = None
    """Of one event, for a model that does not state it."""
    float_model: Any = None
    """What scores the `float` stage."""
    scaling: Scaling | None = None
    """What was done to the events before the model saw them."""
    inputs: Inputs | None = None
    """What it was trained on. `Trigger.fit` sets it."""
    events: Any = None
    """Those from which any precision is derived."""


@dataclass(frozen=True)
class Trigger(_Firmware):
    """A network that is trained on the data first."""

    network: Callable[[int], Any]
    """Features an event -> a new QKeras or Brevitas model."""
    train: Callable[..., Any]
    """(model, events of the background class): fits it in place, and returns its float snapshot."""
    constituents: int = 19
    """How many of a jet's hardest constituents it reads. Plain features are all read."""
    jet_features: JetFeatures | None = None
    """In place of constituents: (jets, constituents, 3) of pT, eta and phi -> what the network reads."""
    standardize: bool = True
    """Whether plain features are brought to mean 0 and spread 1."""
    seed: int = 0
    """Of the first weights and of the training."""
    teacher_features: JetFeatures | None = None
    """As `jet_features`, for a teacher that sees more than the network. `train` gets `teacher_rows` too."""
    level1: bool = False
    """Whether it reads the 57 Level-1 inputs. Without data, it then trains on shipped, simulated events."""

    def sample(self, files: Sequence[Path], globbed: Mapping[Path, str] | None = None) -> Sample:
        """The events of `files`, or the shipped ones. `globbed` is as for `load_sample`."""
        if not self.level1:
            return load_sample(files, globbed=globbed)
        from blindmap.data.level1 import LEVEL1_INPUT_NAMES

        inputs = Inputs((len(LEVEL1_INPUT_NAMES),)).as_level1()
        sample = load_sample(files or list(map(shipped_jets, LEVEL1_SAMPLES)), inputs=inputs, globbed=globbed)
        return replace(
            sample,
            kind=Kind.LEVEL1,
            classes={name: x.astype(np.float32) for name, x in sample.classes.items()},
        )

    def panel(self, sample: Sample, reference: str, scored: tuple[str, ...] = SCORED) -> Panel:
        """`sample` as this network's float32 (events, features). `scored` names the splits to score."""
        features = self.jet_features or self.constituents
        panel = make_panel(sample, reference, features, standardize=self.standardize, scored=scored)
        if not self.teacher_features:
            return panel
        if not sample.are_jets:
            raise InputError(f"This recipe's teacher reads jets, and the data hold {sample.kind}.")
        jets = sample.classes[reference]
        jets = jets[split(reference, len(jets))["training"]]
        seen = network_features(jets, sample.kind, self.teacher_features)
        return replace(panel, teacher_rows=seen.reshape(len(jets), -1))

    def trained(self, panel: Panel, source: Path) -> tuple[Any, Any]:
        """The quantized model and its float snapshot. `source` is the recipe's file."""
        from blindmap.networks.cached_training import recipe_code, trained

        build = partial(self.network, panel.raw_rows.shape[1])
        more = {"teacher_rows": panel.teacher_rows} if self.teacher_features else {}
        return trained(
            build, partial(self.train, **more), panel.training, self.seed, (recipe_code(source), more)
        )

    def fit(self, panel: Panel, source: Path) -> Trained:
        """`trained`, with all that the model needs around it to score events like those of `panel`."""
        model, snapshot = self.trained(panel, source)
        inputs = panel.inputs
        if inputs.jet_features:
            inputs = replace(inputs, jet_features=RecipeJetFeatures.of(source, inputs.jet_features))
        firmware = {each.name: getattr(self, each.name) for each in fields(_Firmware)}
        shape = panel.raw_rows.shape[1:]
        return Trained(model, shape, snapshot, panel.scaling, inputs, panel.raw_training, **firmware)


@dataclass(frozen=True)
class RecipeJetFeatures:
    """A recipe's `jet_features` by the recipe's name, so that they can be stored and sent to workers."""

    recipe: str
    probe_features: tuple[float, ...]
    """Of two made jets, when the network was trained. Empty if that was not recorded."""

    @classmethod
    def of(cls, source: Path, function: JetFeatures) -> "RecipeJetFeatures":
        is_shipped = source.resolve().parent == bundled.folder("models").resolve()
        return cls(source.stem if is_shipped else str(source.resolve()), _probed(function))

    def __reduce__(self) -> tuple[Any, ...]:
        return RecipeJetFeatures, (self.recipe, self.probe_features)

    def __call__(self, jets: np.ndarray) -> np.ndarray:
        return self._function(jets)

    @cached_property
    def _function(self) -> JetFeatures:
        said = f"The design reads the features of jets that the recipe {self.recipe} computes"
        remedy = "Give those features as an array, or deploy it again."
        if self.recipe not in shipped_names() and not Path(self.recipe).is_file():
            raise InputError(f"{said}, and that file is gone. {remedy}")
        recipe = load_recipe(find_source(self.recipe))
        features = getattr(recipe, "jet_features", None) or getattr(recipe, "constituents", 0)
        function = partial(network_features, kind=Kind.JETS, jet_features=features)
        now, then = _probed(function), self.probe_features
        # Another processor may round them differently.
        if then and (len(now) != len(then) or not np.allclose(now, then, 1e-4, 1e-6)):
            raise InputError(f"{said}, and those have changed since it was trained. {remedy}")
        return function


def _probed(function: JetFeatures) -> tuple[float, ...]:
    return tuple(np.nan_to_num(np.ravel(function(_PROBE_JETS.copy())).astype(np.float32)).tolist())


def trained_recipe(model: Any, data: Iterable[str | Path] | None, reference: str | None) -> Trained:
    """Any source as a `Trained`. A recipe that trains needs `data`."""
    source = find_source(str(model)) if is_recipe(model) else None
    recipe = load_recipe(source) if source else model
    if isinstance(recipe, Trigger) and source and data is not None and not recipe.requirements:
        sample = recipe.sample([Path(data)] if isinstance(data, str | Path) else list(map(Path, data)))
        return recipe.fit(recipe.panel(sample, sample.reference(reference)), source)
    if isinstance(recipe, Trigger) or (source and not isinstance(recipe, Trained)):
        raise InputError("That recipe trains a model. Deploy it, and give the folder that it writes.")
    if data is not None or reference:
        raise InputError("`data` and `reference` are for a recipe that trains, and this model is trained.")
    return recipe if isinstance(recipe, Trained) else Trained(recipe)


def is_recipe(model: Any) -> bool:
    """Whether it names a Python file, or a recipe in models/ and no folder."""
    if not isinstance(model, str | os.PathLike) or Path(model).is_dir():
        return False
    return Path(model).is_file() if Path(model).suffix == ".py" else str(model) in shipped_names()


def shipped_names() -> list[str]:
    return sorted(file.stem for file in bundled.folder("models").glob("[!_]*.py"))


def find_source(model: str) -> Path:
    if model in shipped_names():
        return bundled.folder("models") / f"{model}.py"
    if Path(model).exists():
        return Path(model)
    problem = f"{model!r} is neither a file nor one of the models {', '.join(shipped_names())}."
    close = difflib.get_close_matches(model.lower(), shipped_names(), 1)
    raise InputError(f"{problem} Did you mean {close[0]}?" if close else problem)


def load_recipe(source: Path) -> Any:
    """Run a recipe file, which is Python, and take its `recipe`. Any but a trigger has its own `deploy`."""
    from blindmap.networks.recipe_files import loading_recipe

    try:
        with loading_recipe(source) as defined:
            defined |= runpy.run_path(str(source), run_name="recipe")
    except BlindmapError:
        raise
    except Exception as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(source)
        ]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"The recipe {source}{place} raised {type(error).__name__}: {error}") from error
    recipe = defined.get("recipe")
    if not isinstance(recipe, _Firmware) and not hasattr(recipe, "deploy"):
        raise InputError(f"{source} defines no `recipe`. See models/vae_q8.py for one.")
    return recipe
