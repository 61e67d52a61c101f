"""Seeded random models from the whole supported table, and holding each stage to its framework."""

import logging
from dataclasses import dataclass, replace

import numpy as np

import blindmap
from blindmap.comparison.run import FLOAT32_EXACT
from blindmap.graph.ranges import analyse
from blindmap.hls.precision import output_error
from fuzz import keras_layers, torch_layers, tree_models

FRAMEWORKS = {
    "qkeras": keras_layers.QKERAS,
    "keras": keras_layers.FLOAT,
    "brevitas": torch_layers.BREVITAS,
    "hgq": keras_layers.HGQ,
    "torch": torch_layers.FLOAT,
    "trees": tree_models.KINDS,
}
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


def draw(seed):
    rng = np.random.default_rng(seed)
    framework = list(FRAMEWORKS)[seed % len(FRAMEWORKS)]
    shape = tuple(rng.integers(2, 6, 1 if framework == "trees" else rng.integers(1, 4)).tolist())
    kinds = rng.choice(list(FRAMEWORKS[framework]), 1 if framework == "trees" else rng.integers(1, 6))
    layers = tuple((str(kind), int(rng.integers(1 << 16))) for kind in kinds)
    return Draw(framework, shape, float(f"{10 ** rng.uniform(-3, 5):.1g}"), layers)


def fault(case, stages=("emulator",)):
    """What is wrong with this model's conversion, or None."""
    x = (case.scale * np.random.default_rng(0).normal(size=(EVENTS, *case.shape))).astype(np.float32)
    maker = (
        tree_models
        if case.framework == "trees"
        else torch_layers
        if case.framework in ("brevitas", "torch")
        else keras_layers
    )
    model, options = maker.build(case, x)
    logging.disable(logging.WARNING)
    try:
        design = blindmap.convert(model, events=x, write="hls" in stages, **options)
        # A constant has no logic, and RTL refuses it.
        varies = np.ptp(design.predict(x), axis=0).any()
        got = {s: design.predict(x, s).reshape(EVENTS, -1) for s in stages if varies or s != "rtl"}
        expected = design.predict(x, design.framework_stage).reshape(EVENTS, -1)
        is_short = all(bounds.peak <= FLOAT32_EXACT for bounds in analyse(design.graph).values())
        if design.is_exact and is_short:
            got["quantized"] = design.predict(x, "quantized").reshape(EVENTS, -1)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        logging.disable(logging.NOTSET)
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
