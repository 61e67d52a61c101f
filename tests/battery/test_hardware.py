import numpy as np
import pytest
import torch
from brevitas.nn import QuantLinear

import blindmap
from blindmap.battery.dense_network import DenseNetwork, evaluate
from blindmap.battery.hardware import compress
from blindmap.metrics import rank_correlation

NETWORKS = {
    "error": lambda: DenseNetwork.autoencoder(6, [8], 3),
    "sphere": lambda: DenseNetwork.autoencoder(6, [8], 3, "sphere"),
    "squares": lambda: DenseNetwork.perceptron(6, [8], 3, "squares"),
    "largest": lambda: DenseNetwork.perceptron(6, [8], 3, "largest"),
}
EVENTS = np.random.default_rng(0).normal(size=(400, 6)).astype(np.float32)
# Beyond the ranges that the formats were chosen for, too.
JUDGED = np.concatenate([EVENTS, 20 * EVENTS[:50], 0 * EVENTS[:1]])


def deployed(name, bits, pruning, steps=10):
    torch.manual_seed(0)
    network = NETWORKS[name]()
    return evaluate(network, EVENTS), compress(network, EVENTS, bits, pruning, steps, seed=0)


def scores(model, x):
    """Brevitas's own, with nothing of blindmap's between."""
    return evaluate(model, x.astype(np.float64))


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("bits", "pruning"), [(2, 0.5), (12, 0)])
def test_the_emulator_equals_the_quantized_network(name, bits, pruning):
    floats, model = deployed(name, bits, pruning)
    design = blindmap.convert(model, write=False)
    assert design.is_exact
    for stage in ("quantized", "emulator"):
        assert np.array_equal(design.predict(JUDGED, stage).ravel(), scores(model, JUDGED))
    assert (rank_correlation(floats, scores(model, EVENTS)) > 0.999) == (bits == 12)
    kernels = [layer.quant_weight().value.ravel() for layer in model.layers if isinstance(layer, QuantLinear)]
    assert (torch.cat(kernels) == 0).float().mean() >= pruning
    assert all(len(weights.unique()) <= 2**bits for weights in kernels)


def test_training_with_the_quantizers_on_wins_back_what_pruning_lost():
    errors = []
    for steps in (0, 200):
        floats, model = deployed("largest", 6, 0.5, steps)
        assert sum(int((each == 0).sum()) for each in model.parameters()) == 36
        errors.append(np.abs(scores(model, EVENTS) - floats).mean())
    assert errors[1] < 0.8 * errors[0]


def test_the_c_simulation_of_a_sphere_is_exact_and_would_show_a_changed_weight():
    _, model = deployed("sphere", 6, 0.5)
    simulated = blindmap.convert(model).predict(JUDGED, "hls").ravel()
    assert np.array_equal(simulated, scores(model, JUDGED))
    with torch.no_grad():
        model.layers[0].weight[0, 0] += 4 * model.layers[0].weight_quant.scale()
    assert not np.array_equal(simulated, scores(model, JUDGED))


def test_a_pole_that_no_quantizer_bounds_is_refused():
    _, model = deployed("sphere", 6, 0, steps=0)
    next(layer for layer in model.layers if hasattr(layer, "inverse")).inverse = torch.nn.Identity()
    with pytest.raises(blindmap.errors.InputError, match="a power, which is not finite"):
        blindmap.convert(model, write=False)
