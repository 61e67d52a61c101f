from dataclasses import replace

import numpy as np
import pytest

from blindmap.dqm.geometry import hcal_endcap
from blindmap.dqm.patches import NO_CHANNEL, Patches
from blindmap.emulation import Emulator
from blindmap.errors import InputError
from blindmap.firmware import folded
from blindmap.graph.ranges import analyse
from blindmap.networks.depthvit.layers import DepthwiseEmbedding
from blindmap.networks.depthvit.model import attention, depthvit
from blindmap.networks.depthvit.settings import Schedule, Sizes
from blindmap.networks.network import as_network
from blindmap.sources.model import graph_of

SMALL = Sizes(patch=2, kernels=3, layers=1, latent=4, hidden=5)


def equations_4_8_to_4_10(q, k, v, over):
    """Term by term. Queries, keys and values are indexed [patch l, depth, filter d]."""
    patches, depths, filters = q.shape
    scores = np.empty((patches, depths, depths, filters))
    for index in np.ndindex(scores.shape):
        patch, m, c, d = index
        scores[index] = q[patch, c, d] * k[patch, m, d] / np.sqrt(filters)
    out = np.zeros(q.shape)
    for patch, m, c, d in np.ndindex(scores.shape):
        rivals = scores[patch, :, c, d] if over == "depths" else scores[patch, m, c, :]
        out[patch, c, d] += np.exp(scores[patch, m, c, d]) / np.exp(rivals).sum() * v[patch, m, d]
    return out


@pytest.mark.parametrize(("quantized", "tolerance"), [(False, 1e-5), (True, 0.05)])
@pytest.mark.parametrize(("over", "other"), [("depths", "filters"), ("filters", "depths")])
def test_attention_is_the_papers(over, other, quantized, tolerance):
    q, k, v = np.random.default_rng(0).uniform(-1.9, 1.9, (3, 4, 7, 8)).astype(np.float32)
    got = np.asarray(attention(Sizes(softmax_over=over), 7, quantized)([q, k, v]))
    assert np.abs(got - equations_4_8_to_4_10(q, k, v, over)).max() < tolerance
    assert np.abs(got - equations_4_8_to_4_10(q, k, v, other)).max() > 0.2
    assert np.abs(got - equations_4_8_to_4_10(k, q, v, over)).max() > 0.2


def test_each_depth_has_its_own_kernels():
    layer, pixels = DepthwiseEmbedding(2), np.random.default_rng(0).random((1, 3, 4), np.float32)
    embedded = np.asarray(layer(pixels))
    assert np.allclose(embedded[0], [pixels[0, depth] @ layer.kernel.numpy()[depth] for depth in range(3)])


def randomised(model, spread):
    rng = np.random.default_rng(1)
    model.set_weights([rng.normal(0, spread, weight.shape) for weight in model.weights])
    return model


def test_the_papers_size_runs_on_the_default_engine_within_200_000_cycles(tmp_path):
    model = randomised(depthvit(Sizes(), 7), 0.04)
    assert model.count_params() == 328_464
    graph, live = graph_of(model), Patches(hcal_endcap(), 12).channels != NO_CHANNEL
    statistics = folded.quantize_statistics(graph, np.zeros(live.shape), np.ones(live.shape), live)
    monitor = folded.MonitorRtl(graph, statistics, tmp_path / "rtl")
    monitor.write()
    emulator, rows = Emulator(graph), np.random.default_rng(0).normal(size=(len(live), graph.input_size))
    result = monitor.run(emulator.encode(rows)[None])
    assert np.array_equal(graph.decode(result.codes[0]), emulator.predict(rows))
    assert result.latency_cycles <= 200_000


def test_the_decoder_sees_the_input_only_through_the_resampled_latent():
    model = randomised(depthvit(SMALL, 2, quantized=False, resampled=True), 0.3)
    rng = np.random.default_rng(2)
    pixels, position, noise = (rng.normal(size=(2, n)) for n in (8, 6, 4))
    reconstruction, latent, log_variance = map(np.asarray, model([pixels, position, noise]))
    assert not np.allclose(reconstruction[0], reconstruction[1], atol=1e-2)
    # Noise that moves both patches to the same latent point leaves nothing to tell them apart.
    reconstruction = np.asarray(model([pixels, position, (1 - latent) / np.exp(log_variance / 2)])[0])
    assert np.allclose(reconstruction[0], reconstruction[1], atol=1e-5)


@pytest.mark.parametrize("sizes", [SMALL, replace(SMALL, kernels=8, bits=6, softmax_over="filters")])
def test_the_graph_equals_qkeras_even_when_everything_saturates(sizes):
    model = randomised(depthvit(sizes, 3), 0.5)
    graph = graph_of(model)
    rows = (
        np.random.default_rng(3).normal(size=(300, graph.input_size)) * np.geomspace(0.01, 30, 300)[:, None]
    )
    expected = as_network(model).predict(rows.astype(np.float32))
    assert np.array_equal(Emulator(graph).predict(rows.astype(np.float32)), expected)
    assert len(np.unique(expected, axis=0)) > 250
    assert max(bounds.peak for bounds in analyse(graph).values()) <= 1 << 24


def test_a_saved_model_loads_with_and_without_quantizers(tmp_path):
    network = as_network(randomised(depthvit(SMALL, 2), 0.1))
    network.save(tmp_path / "model.keras")
    loaded, rows = as_network(tmp_path / "model.keras"), np.random.default_rng(4).random((5, 14), np.float32)
    assert np.array_equal(loaded.predict(rows), network.predict(rows))
    floating = as_network(randomised(depthvit(SMALL, 2, quantized=False), 0.1))
    assert np.array_equal(loaded.without_quantizers().predict(rows), floating.predict(rows))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sizes(patch=0), "patch is a whole number"),
        (lambda: Sizes(bits=16), "4 to 8 bits"),
        (lambda: Sizes(softmax_over="patches"), "depths or filters"),
        (lambda: Schedule(mask_ratio=1), "mask ratio"),
        (lambda: Schedule(batch=0), "1 patch or more"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(InputError, match=message):
        make()
