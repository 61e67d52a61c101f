"""Train a QKeras student on images as CICADA's is: on a convolutional autoencoder's error, with outliers."""

from functools import partial
from typing import Any

import numpy as np

from blindmap.networks.frameworks import keras
from blindmap.networks.keras_network import without_quantizers
from blindmap.networks.keras_training import regress

BATCH_EVENTS = 125
LATENT = 12


def distil(model: Any, x: np.ndarray, teacher_epochs: int, float_epochs: int, quantized_epochs: int) -> Any:
    """Train `model` in place to give 32 ln(1 + the teacher's mean squared error). Returns its float snapshot.

    Its input is (height, width, 1) counts, with an even height and width.
    """
    rng = np.random.default_rng(np.random.randint(1 << 31))
    learn = partial(regress, batch_events=BATCH_EVENTS, rng=rng)

    images = x.reshape(-1, *model.input_shape[1:])
    teacher = _teacher(images.shape[1], images.shape[2], scale=float(images.std()) or 1)
    learn(teacher, images, images, teacher_epochs, 3e-3, "teacher steps")

    inputs = np.concatenate([images, _outliers(images, rng)])
    error = np.square(teacher.predict(inputs, batch_size=1000, verbose=0) - inputs).mean(axis=(1, 2, 3))
    targets = 32 * np.log1p(error)[:, None]
    snapshot = without_quantizers(model)
    learn(snapshot, inputs, targets, float_epochs, 5e-3, "float steps")
    model.set_weights(snapshot.get_weights())
    learn(model, inputs, targets, quantized_epochs, 5e-4, "quantized steps")
    return snapshot


def _teacher(height: int, width: int, scale: float) -> Any:
    layers, pooled = keras.layers, (height // 2, width // 2, 4)
    return keras.Sequential(
        [
            keras.Input((height, width, 1)),
            layers.Rescaling(1 / scale),
            layers.Conv2D(8, 3, strides=2, padding="same", activation="leaky_relu"),
            layers.Flatten(),
            layers.Dense(LATENT),
            layers.Dense(int(np.prod(pooled)), "leaky_relu"),
            layers.Reshape(pooled),
            layers.Conv2DTranspose(1, 4, strides=2, padding="same"),
            layers.Rescaling(scale),
        ]
    )


def _outliers(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ordinary images, each moved and added to another, so that the student meets errors that are large."""
    moved = np.stack([np.roll(image, rng.integers(-5, 6, 2), (0, 1)) for image in images])
    share = rng.random((len(images), 1, 1, 1), np.float32)
    return np.rint(share * moved + (1 - share) * rng.permutation(images))
