"""An anomaly trigger on the 57 Level-1 inputs, trained on background events only, with proved requirements.

An 8-bit student learns an autoencoder's error. Its later weights are never negative, so its score is convex
until it saturates: it cannot rise with an object's energy and then fall again. docs/results.md has figures.
"""

from functools import partial
from typing import Any

import numpy as np
import torch

from blindmap.battery.families.autoencoders import Autoencoder
from blindmap.battery.family import Training
from blindmap.data.level1 import LEVEL1_INPUT_NAMES
from blindmap.deploy.trigger import Trigger
from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.keras_network import without_quantizers
from blindmap.networks.keras_training import regress

BITS = 8
# What one unit is inside the network, in GeV or hardware steps. Powers of two cost no logic.
UNITS = {"met": (64, 64, 128), "jet": (64, 64, 128), "eg": (16, 64, 128), "mu": (16, 128, 512)}
GAINS = [
    1 / UNITS[name.split("_")[0].rstrip("0123456789")][n % 3] for n, name in enumerate(LEVEL1_INPUT_NAMES)
]
# The reference's highest tenth of scores is seen this many times as often as the rest.
TAIL, TAIL_WEIGHT = 0.9, 5
# Ordinary events say nothing of a fourth muon. Its weights would keep their random start, and open holes.
DECAY = 1e-4


def fixed(integer: int, bits: int = BITS) -> Any:
    return qkeras.quantized_bits(bits, integer, alpha=1)


def dense(units: int, name: str, **options: Any) -> Any:
    return qkeras.QDense(units, kernel_quantizer=fixed(1), bias_quantizer=fixed(2), name=name, **options)


def network(features: int) -> keras.Model:
    rising = {
        "kernel_constraint": keras.constraints.NonNeg(),
        "kernel_initializer": keras.initializers.RandomUniform(0, 0.25),
    }
    events = keras.Input((features,), name="events")
    # Half GeV and whole steps, up to the largest missing energy.
    x = qkeras.QActivation(fixed(11, 13), name="hardware")(events)
    x = qkeras.QActivation(fixed(3), name="scaled")(keras.layers.Rescaling(GAINS, name="gains")(x))
    x = qkeras.QActivation(qkeras.quantized_relu(12, 7), name="relu1")(
        dense(16, "dense1", kernel_regularizer=keras.regularizers.L1(DECAY))(x)
    )
    x = qkeras.QActivation(qkeras.quantized_relu(12, 7), name="relu2")(dense(8, "dense2", **rising)(x))
    return keras.Model(
        events, qkeras.QActivation(fixed(3, 10), name="score")(dense(1, "dense3", **rising)(x))
    )


def train(model: keras.Model, x: np.ndarray) -> keras.Model:
    rng = np.random.default_rng(np.random.randint(1 << 31))
    torch.manual_seed(int(rng.integers(1 << 31)))
    teacher = Autoencoder(hidden=[64], steps=2000)  # type: ignore[call-arg]
    seen = (x * GAINS).astype(np.float32)
    teacher.fit(Training(seen))
    # The error's root grows as the energies do. It is scaled to 0 at its median and 1 at its 99th percentile.
    errors = np.sqrt(teacher.score(seen))
    median, tail, high = np.quantile(errors, [0.5, 0.99, TAIL])
    repeats = np.where(errors > high, TAIL_WEIGHT, 1)
    inputs, targets = (
        x.repeat(repeats, axis=0),
        ((errors - median) / (tail - median)).repeat(repeats)[:, None],
    )

    learn = partial(regress, batch_events=250, rng=rng)
    snapshot = without_quantizers(model)
    learn(snapshot, inputs, targets, 60, 1e-2, "float steps")
    model.set_weights(snapshot.get_weights())
    learn(model, inputs, targets, 15, 2e-3, "quantized steps")
    return snapshot


recipe = Trigger(
    network=network,
    train=train,
    level1=True,
    standardize=False,
    thresholds=(64,),
    requirements="l1_q8.toml",
    target="vu9p",
)
