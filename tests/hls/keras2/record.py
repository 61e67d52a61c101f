"""Save models with Keras 2, and its outputs for them. It needs an environment with tf_keras."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras

layers, rng = keras.layers, np.random.default_rng(0)


def model(forward, shape=(3, 4)):
    port = keras.Input(shape)
    return keras.Model(port, forward(port))


def sequence(x):
    y = layers.LayerNormalization(axis=[1, 2])(x + layers.MultiHeadAttention(1, 2)(x, x))
    y, state = layers.GRU(2, recurrent_activation="hard_sigmoid", return_sequences=True, return_state=True)(y)
    return layers.Dense(2, "hard_sigmoid")(3 * layers.GRU(2, reset_after=False)(y, initial_state=state))


def nested(x):
    scaled = layers.Normalization()
    scaled.adapt(rng.normal(1, 2, (50, 12)))
    x = scaled(layers.Flatten()(x))
    encoder = model(lambda y: layers.Dense(2)(layers.BatchNormalization()(layers.Dense(2)(y))), (12,))
    z = keras.Sequential([layers.Dense(2, name="decoder/dense")])(encoder(x) - encoder(x * x))
    return tf.concat([tf.reduce_sum(tf.square(z), axis=1, keepdims=True), z[:, :1]], axis=1)


if __name__ == "__main__":
    folder, recorded = Path(__file__).parent, {"x": rng.normal(size=(40, 3, 4)).astype(np.float32)}
    for name, forward in {"sequence.h5": sequence, "nested.h5": nested, "nested.keras": nested}.items():
        made = model(forward)
        for each in made.trainable_weights:
            each.assign(each + rng.uniform(-0.4, 0.4, each.shape))
        made.save(folder / name)
        recorded[name] = made(recorded["x"]).numpy()
    np.savez(folder / "outputs.npz", **recorded)
