"""The models of the emulator's benchmark, each with simulated events.

Only the two VAEs and the trees are trained. Speed does not depend on the others' weights, which are random.
"""

import atexit
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import blindmap
from _adder_graph import adder_graph_project
from blindmap.data.level1 import random_level1
from blindmap.data.panel import make_panel
from blindmap.data.sample import load_sample
from blindmap.networks.depthvit.model import depthvit
from blindmap.networks.depthvit.settings import Sizes
from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.hgq_support import load_hgq
from blindmap.quiet import quietly
from blindmap.sources.recipes import find_source, load_recipe

EVENTS = 20_000
Case = tuple[blindmap.Design, np.ndarray]


@cache
def trained_vae() -> tuple[Any, Any, np.ndarray]:
    source = find_source("vae_q8")
    recipe: Any = load_recipe(source)
    panel = make_panel(load_sample([]), "qcd", recipe.constituents)
    model, snapshot = recipe.trained(panel, source)
    return model, snapshot, panel.rows[:EVENTS]


def eight_bits() -> Case:
    model, _, rows = trained_vae()
    return blindmap.convert(model, name="vae_q8"), rows


def default_types() -> Case:
    """The float VAE as hls4ml converts it unasked: each product is truncated, and each sum wraps."""
    from hls4ml import converters, utils

    _, snapshot, rows = trained_vae()
    with quietly():
        config = utils.config_from_keras_model(snapshot, "model", default_precision="fixed<16,6>")
        model = converters.convert_from_keras_model(snapshot, hls_config=config, backend="Vitis")
    return blindmap.convert(model), rows


def bits(width: int, integer: int) -> Any:
    """ap_fixed<width, integer>."""
    return qkeras.quantized_bits(width, integer - 1, alpha=1)


def relu(width: int, integer: int, x: Any) -> Any:
    return qkeras.QActivation(qkeras.quantized_relu(width, integer))(x)


def dense(units: int, weights: Any, x: Any) -> Any:
    return qkeras.QDense(units, kernel_quantizer=weights, bias_quantizer=bits(4, 1))(x)


def axol1tl_shape() -> Case:
    """Version 5: scaled inputs, an encoder, a decoder, and the squared distance between two of its layers."""
    rng, port = np.random.default_rng(0), keras.Input((57,))
    gain = 2.0 ** -rng.integers(0, 7, 57)
    x = qkeras.QActivation(bits(18, 13))(port)
    x = keras.layers.Rescaling(gain.tolist(), (-gain * rng.integers(0, 70, 57)).tolist())(x)
    x = qkeras.QActivation(bits(14, 6))(x)
    x = target = relu(10, 6, dense(10, bits(4, 1), relu(10, 6, dense(29, bits(4, 1), x))))
    x = relu(10, 6, dense(6, bits(5, 2), relu(10, 6, dense(9, bits(5, 2), x))))
    x = relu(10, 6, dense(6, bits(4, 1), dense(4, bits(5, 2), x)))
    x = dense(10, bits(5, 2), relu(10, 6, dense(9, bits(5, 2), x)))
    error = keras.layers.Subtract()([x, target])
    score = qkeras.QActivation(bits(18, 14))(keras.layers.Dot(1)([error, error]))
    return blindmap.convert(keras.Model(port, score)), random_level1(EVENTS).rows()


def adder_graph() -> Case:
    folder = tempfile.TemporaryDirectory(prefix="blindmap-")
    atexit.register(folder.cleanup)
    return blindmap.convert(adder_graph_project(Path(folder.name) / "adders")), random_level1(EVENTS).rows()


def cicada_shape() -> Case:
    """Version 2.2: a convolution and two dense layers, on 18 x 14 counts of 10 bits."""
    port = keras.Input((18, 14, 1))
    x = qkeras.QConv2D(4, 2, strides=2, use_bias=False, kernel_quantizer=bits(12, 4))(relu(10, 10, port))
    x = dense(16, bits(8, 2), keras.layers.Flatten()(relu(10, 6, x)))
    score = relu(16, 8, dense(1, bits(12, 4), relu(10, 6, x)))
    return blindmap.convert(keras.Model(port, score)), np.random.default_rng(0).poisson(4, (EVENTS, 252))


def hgq2_tagger() -> Case:
    """hls4ml's jet tagger, with a width for each weight and activation, and some with none."""
    rng, hgq = np.random.default_rng(0), load_hgq()
    x = port = keras.Input((16,))
    for units in (64, 32, 32, 5):
        x = hgq.layers.QDense(units, "relu" if units > 5 else None)(x)
    model = keras.Model(port, x)
    widths = {"f": (1, 6), "i": (0, 3), "b": (0, 7)}
    for variable in model.variables:
        if variable.name in widths:
            variable.assign(rng.integers(*widths[variable.name], variable.shape).astype(np.float32))
    return blindmap.convert(model), rng.standard_normal((EVENTS, 16))


def boosted_trees() -> Case:
    """100 trees of depth 4, on 16 features."""
    import xgboost

    rng = np.random.default_rng(0)
    x = rng.standard_normal((EVENTS, 16), np.float32)
    label = np.sin(x @ rng.standard_normal((16, 4)) / 3).sum(axis=1) + x[:, 0] * x[:, 1] > 0
    return blindmap.convert(xgboost.XGBClassifier(n_estimators=100, max_depth=4).fit(x, label), events=x), x


def full_depthvit() -> Case:
    """An event is one patch, of the 24 in a lumisection."""
    rng, model = np.random.default_rng(0), depthvit(Sizes(), 7)
    model.set_weights([rng.normal(0, 0.04, weight.shape) for weight in model.weights])
    design = blindmap.convert(model)
    return design, rng.standard_normal((EVENTS // 40, design.graph.input_size))


SUITE: dict[str, Callable[[], Case]] = {
    "vae_q8": eight_bits,
    "ap_fixed<16,6>": default_types,
    "AXOL1TL shape": axol1tl_shape,
    "adder graph": adder_graph,
    "CICADA shape": cicada_shape,
    "HGQ2 tagger": hgq2_tagger,
    "boosted trees": boosted_trees,
    "DepthViT": full_depthvit,
}
