"""Train a QKeras encoder as half of a variational autoencoder: in float first, then quantized."""

from typing import Any

import numpy as np

from blindmap.networks.frameworks import keras
from blindmap.networks.keras_network import without_quantizers
from blindmap.networks.keras_training import KerasAdam, fit

BATCH_EVENTS = 250


def train_vae(
    model: Any, x: np.ndarray, hidden: str, mu: str, beta: float, float_epochs: int, quantized_epochs: int
) -> Any:
    """Train `model` in place on (events, features) float32, and return its float snapshot.

    `hidden` and `mu` name its layers. The spread of the latent and the decoder exist only in training.
    """
    latent, width = (model.get_layer(name).output.shape[1] for name in (mu, hidden))
    log_variance = keras.Sequential([keras.Input((width,)), keras.layers.Dense(latent)])
    decoder = keras.Sequential(
        [
            keras.Input((latent,)),
            keras.layers.Dense(width, "relu"),
            keras.layers.Dense(2 * width, "relu"),
            keras.layers.Dense(x.shape[1]),
        ]
    )
    rng = np.random.default_rng(np.random.randint(1 << 31))

    def batch(rows: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        return [x[rows], rng.standard_normal((len(rows), latent), np.float32)], np.zeros(
            len(rows), np.float32
        )

    def fit_encoder(network: Any, epochs: int, rate: float, doing: str) -> None:
        noise = keras.Input((latent,))
        mean, spread = network.get_layer(mu).output, log_variance(network.get_layer(hidden).output)
        rebuilt = decoder(mean + keras.ops.exp(0.5 * spread) * noise)
        error = keras.ops.sum(keras.ops.square(rebuilt - network.inputs[0]), axis=1)
        divergence = 0.5 * keras.ops.sum(keras.ops.square(mean) + keras.ops.exp(spread) - spread - 1, axis=1)
        vae = keras.Model([network.inputs[0], noise], error + beta * divergence)
        fit(KerasAdam(vae, loss=None), batch, len(x), BATCH_EVENTS, epochs, rate, rng, doing)

    snapshot = without_quantizers(model)
    fit_encoder(snapshot, float_epochs, 5e-3, "float steps")
    model.set_weights(snapshot.get_weights())
    fit_encoder(model, quantized_epochs, 1e-3, "quantized steps")
    return snapshot
