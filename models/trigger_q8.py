"""An anomaly trigger on ten substructure variables of a jet, with a learned width for each weight.

It is trained on background alone. An HGQ2 student learns the sum of two teachers that miss different things:
a flow on those variables, and an autoencoder on the jet's image. docs/results.md has its figures.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from blindmap.battery.families.autoencoders import Autoencoder
from blindmap.battery.families.flow import Flow
from blindmap.battery.family import Family, Training
from blindmap.battery.representations import InputSizes, represent
from blindmap.data.kinds import Kind
from blindmap.deploy.trigger import Trigger
from blindmap.networks.frameworks import keras
from blindmap.networks.hgq_support import load_hgq
from blindmap.networks.keras_network import without_quantizers
from blindmap.networks.keras_training import regress

# Of `observables.JET_FEATURES`, all but the last three, which are ratios, are read as logarithms.
LOGARITHMS = 7
# Round figures that bring the inputs near 0 and 1. Their formats are learned, so these need not be exact.
CENTRE = np.array([4.25, 4, -1.25, -1.75, -2.75, -3.5, -3.75, 0.625, 0.75, 0.875])
GAIN = np.array([2, 2, 4, 2, 1, 2, 2, 4, 8, 8])
IMAGE = InputSizes(pixels=12, blur=1)
FLOWS = 3
OUTLIER_NOISE = 0.3
# The reference's highest tenth of scores is seen this many times as often as the rest.
TAIL, TAIL_WEIGHT = 0.9, 5
# Scores far above any threshold need no bits.
HIGHEST_TARGET = 4
# The loss for each product of one bit with one bit. It sets the area.
BIT_COST = 5e-5


def substructure(jets: np.ndarray) -> np.ndarray:
    features = represent(jets, Kind.JETS, "features", IMAGE)
    features[:, :LOGARITHMS] = np.log(features[:, :LOGARITHMS] + 1e-3)
    return (features - CENTRE) * GAIN


def network(features: int) -> keras.Model:
    hgq = load_hgq()

    def dense(units: int, activation: str | None, name: str) -> Any:
        # HGQ2's default is to wrap, which would give the most unusual jets ordinary scores.
        inputs = hgq.config.QuantizerConfig("kif", "datalane", i0=3, f0=4, overflow_mode="SAT")
        return hgq.layers.QDense(units, activation, iq_conf=inputs, beta0=BIT_COST, name=name)

    jets = keras.Input((features,), name="substructure")
    return keras.Model(
        jets, dense(1, None, "score")(dense(16, "relu", "dense2")(dense(32, "relu", "dense1")(jets)))
    )


def teacher(family: Family, x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Fitted on `x`, and scaled to give 0 at its median and 1 at its 99th percentile."""
    family.fit(Training(x))
    median, tail = np.quantile(family.score(x), [0.5, 0.99])
    return lambda rows: (family.score(rows) - median) / (tail - median)


def train(model: keras.Model, x: np.ndarray, teacher_rows: np.ndarray) -> keras.Model:
    rng = np.random.default_rng(np.random.randint(1 << 31))
    torch.manual_seed(int(rng.integers(1 << 31)))
    flows = [teacher(Flow(), x) for _ in range(FLOWS)]
    image_error = teacher(Autoencoder(), teacher_rows)(teacher_rows)  # type: ignore[call-arg]

    # Few ordinary jets lie beyond the threshold, so noisy copies show the student what is out there.
    noise = rng.uniform(0, OUTLIER_NOISE, (len(x), 1)) * x.std(axis=0) * rng.standard_normal(x.shape)
    inputs = np.vstack([x, x + noise], dtype=np.float32)
    scores = np.mean([flow(inputs) for flow in flows], axis=0) + np.tile(image_error, 2)
    repeats = np.where(scores > np.quantile(scores[: len(x)], TAIL), TAIL_WEIGHT, 1)
    inputs, targets = inputs.repeat(repeats, axis=0), scores.clip(max=HIGHEST_TARGET).repeat(repeats)[:, None]

    learn = partial(regress, batch_events=250, rng=rng)
    snapshot = without_quantizers(model)
    learn(snapshot, inputs, targets, 15, 1e-2, "float steps")
    # The snapshot's bit widths have met only their cost, so they stay behind.
    for layer, source in zip(model.layers[1:], snapshot.layers[1:], strict=True):
        layer.kernel.assign(source.kernel)
        layer.bias.assign(source.bias)
    learn(model, inputs, targets, 40, 5e-3, "quantized steps")
    return snapshot


recipe = Trigger(
    network=network,
    train=train,
    jet_features=substructure,
    teacher_features=partial(represent, kind=Kind.JETS, name="images", sizes=IMAGE),
    target="vu9p",
)
