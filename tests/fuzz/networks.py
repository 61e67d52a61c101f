"""Seeded random models, and comparing each stage with their framework."""

import logging
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import blindmap
from blindmap.graph.ranges import FLOAT32_EXACT, analyse
from blindmap.hls.event_sample import output_error
from fuzz import keras_layers, schemas, torch_layers, tree_models

# From the manual's table, so each must convert.
SUPPORTED = {
    "qkeras": keras_layers.QKERAS,
    "keras": keras_layers.FLOAT,
    "brevitas": torch_layers.BREVITAS,
    "hgq": keras_layers.HGQ,
    "torch": torch_layers.FLOAT,
    "trees": tree_models.KINDS,
}
# From the frameworks' own schemas, so each may be refused.
SCHEMAS = {
    "keras layers": schemas.KerasLayers,
    "keras functions": schemas.KerasFunctions,
    "torch modules": schemas.TorchModules,
    "onnx": schemas.OnnxOperators,
    "any trees": schemas.TreeModels,
}
FRAMEWORKS = SUPPORTED | {name: each.KINDS for name, each in SCHEMAS.items()}
# These come from a reader that broke down or was wrong, and name no cause.
UNCLEAR = ("cannot be converted as it is set up", "does not convert to its own function", "hls4ml cannot")
EVENTS = 96
# As a share of an output's spread, for 95% of the outputs of a model that is not exact.
TOLERANCE = 0.02


@dataclass(frozen=True)
class Draw:
    """All that makes one model. A layer is a kind and a seed, and is skipped if it does not fit its input."""

    framework: str
    shape: tuple[int, ...]
    scale: float
    layers: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Outcome:
    """With none of these, it converted and is right."""

    fault: str | None = None
    refusal: str | None = None
    is_unbuilt: bool = False
    """The framework took none of the arguments that were tried."""


def draw(seed, frameworks=tuple(FRAMEWORKS)):
    rng = np.random.default_rng(seed)
    framework = frameworks[seed % len(frameworks)]
    is_trees = framework.endswith("trees")
    shape = tuple(rng.integers(2, 6, 1 if is_trees else rng.integers(1, 4)).tolist())
    kinds = rng.choice(
        list(FRAMEWORKS[framework]), 1 if is_trees or framework in SCHEMAS else rng.integers(1, 6)
    )
    layers = tuple((str(kind), int(rng.integers(1 << 16))) for kind in kinds)
    return Draw(framework, shape, float(f"{10 ** rng.uniform(-3, 5):.1g}"), layers)


def fault(case, stages=("emulator",)):
    """What is wrong with this model's conversion, or None."""
    return outcome(case, stages).fault


def outcome(case, stages=("emulator",)):
    x = (case.scale * np.random.default_rng(0).normal(size=(EVENTS, *case.shape))).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        if case.framework in SCHEMAS:
            x[::4, -1] = 0
            built = SCHEMAS[case.framework].build(case, x, Path(folder))
        else:
            makers = {"trees": tree_models, "brevitas": torch_layers, "torch": torch_layers}
            built = (*makers.get(case.framework, keras_layers).build(case, x), None)
        if not built:
            return Outcome(is_unbuilt=True)
        logging.disable(logging.WARNING)
        try:
            return Outcome(_difference(x, stages, *built))
        except Exception as error:
            may_refuse = case.framework in SCHEMAS and isinstance(error, blindmap.InputError)
            if may_refuse and not any(words in str(error) for words in UNCLEAR):
                return Outcome(refusal=str(error))
            return Outcome(f"{type(error).__name__}: {error}")
        finally:
            logging.disable(logging.NOTSET)


def _difference(x, stages, model, options, expected):
    design = blindmap.convert(model, events=x, write="hls" in stages, **options)
    # A constant has no logic, and RTL refuses it.
    varies = np.ptp(design.predict(x), axis=0).any()
    got = {s: design.predict(x, s).reshape(EVENTS, -1) for s in stages if varies or s != "rtl"}
    if expected is None:
        expected = design.predict(x, design.framework_stage).reshape(EVENTS, -1)
    is_short = all(bounds.peak <= FLOAT32_EXACT for bounds in analyse(design.graph).values())
    if design.is_exact and is_short:
        got["quantized"] = design.predict(x, "quantized").reshape(EVENTS, -1)
    if differing := [stage for stage in got if not np.array_equal(got[stage], got["emulator"])]:
        return f"{differing[0]} differs from the emulator"
    error = output_error(got["emulator"], expected)
    return None if error <= TOLERANCE else f"the emulator is {error:.3g} of a spread from the framework"


def shrink(case, fails):
    """The fewest layers, smallest shape and plainest scale for which `fails` still holds."""
    smaller = [replace(case, layers=case.layers[:i] + case.layers[i + 1 :]) for i in range(len(case.layers))]
    smaller = [each for each in smaller if each.layers]
    smaller += [
        replace(case, shape=(*case.shape[:i], n - 1, *case.shape[i + 1 :]))
        for i, n in enumerate(case.shape)
        if n > 2
    ]
    smaller += [replace(case, scale=1.0)] * (case.scale != 1)
    return next((shrink(each, fails) for each in smaller if fails(each)), case)
