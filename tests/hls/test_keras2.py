"""Files that Keras 2 itself saved, with its own outputs. tests/hls/keras2/record.py made them."""

from pathlib import Path

import numpy as np
import pytest

import blindmap
from blindmap.networks.network import as_network

FOLDER = Path(__file__).with_name("keras2")
RECORDED = np.load(FOLDER / "outputs.npz")


@pytest.mark.parametrize("name", sorted(set(RECORDED) - {"x"}))
def test_a_file_of_keras_2_gives_what_keras_2_gave(name, tmp_path):
    x, expected = RECORDED["x"], RECORDED[name]
    design = blindmap.convert(FOLDER / name, events=x, write=False)
    assert np.abs(design.predict(x) - expected).max() < 0.02 * expected.std()
    # As a deployment saves it.
    design.network.save(tmp_path / "again.keras")
    for network in (design.network, as_network(tmp_path / "again.keras")):
        assert np.abs(network.predict(x.reshape(len(x), -1)) - expected).max() < 1e-4 * expected.std()
