"""DepthViT's io_stream project: its bits, its FIFOs, and its budget."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from blindmap import convert
from blindmap.budget.count import count_budget
from blindmap.hls.settings import HlsSettings, Target
from blindmap.networks.depthvit.model import depthvit
from blindmap.networks.depthvit.settings import Sizes
from blindmap.toolchain import programs
from support.bounded_streams import BoundedProject
from support.projects import edit

DEPTHS = 5
SMALL = Sizes(patch=2, kernels=3, layers=1, latent=4, hidden=20)


def randomised(sizes, depths, spread=0.4):
    model, rng = depthvit(sizes, depths), np.random.default_rng(1)
    model.set_weights([rng.normal(0, spread, weight.shape) for weight in model.weights])
    return model


def loud_and_quiet(design, count=60):
    rows = np.random.default_rng(3).normal(size=(count, design.inputs.size))
    return (rows * np.geomspace(0.01, 30, count)[:, None]).astype(np.float32)


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    return convert(randomised(SMALL, DEPTHS), tmp_path_factory.mktemp("streamed"))


@pytest.fixture(scope="module")
def bounded(design, tmp_path_factory):
    sizes = [node.size for node in (*design.graph.inputs, *design.graph.outputs)]
    return BoundedProject(design.hls.folder, sizes, tmp_path_factory.mktemp("bounded"))


def test_the_cpp_equals_qkeras_and_so_does_the_graph_read_back_from_it(design):
    rows = loud_and_quiet(design)
    expected = design.predict(rows, "quantized")
    assert len(np.unique(expected, axis=0)) > 50
    assert np.array_equal(design.predict(rows, "hls"), expected)
    written = convert(design.hls.folder)
    assert written.hls.unread is None
    assert np.array_equal(written.predict(rows).reshape(expected.shape), expected)


def test_the_other_softmax_and_a_patch_of_several_beats():
    design = convert(randomised(replace(SMALL, patch=18, bits=6, softmax_over="filters"), 2, 0.2))
    rows = loud_and_quiet(design)
    assert np.array_equal(design.predict(rows, "hls"), design.predict(rows, "quantized"))
    assert design.hls_budget().widest_port == 162 * 16


def test_it_finishes_with_its_fifos_as_written(design, bounded):
    rows = loud_and_quiet(design)
    assert np.array_equal(bounded.run(rows), design.predict(rows, "quantized"))
    assert design.hls_budget().deadlocks is False


def test_a_branch_that_cannot_hold_a_patch_stalls_and_the_budget_says_so(design, bounded, tmp_path):
    """In the C++, a sum takes one beat off the FIFO before it waits for the other. Hardware need not."""
    rows, skips = loud_and_quiet(design, 4), [name for name in bounded.depths if "skip" in name]
    assert [name for name in bounded.depths if bounded.run(rows, **{name: 1}) is None] == skips
    folder = shutil.copytree(design.hls.folder, tmp_path / "hls")
    text = (source := folder / "firmware" / "nn_depthvit.cpp").read_text()
    assert len(skips) == 4
    for name in skips:
        for depth, stalls in ((DEPTHS - 2, True), (DEPTHS, False)):
            source.write_text(re.sub(rf"(variable={name} depth=)\d+", rf"\g<1>{depth}", text))
            budget = count_budget(folder, design.target)
            assert (bounded.run(rows, **{name: depth}) is None) == stalls == budget.deadlocks != budget.fits
            assert all(f"FIFO {name}," in str(each) for each in budget.excesses)


def test_the_bench_compiles_as_the_cpp11_that_vitis_is_given(design):
    flags = ["-std=c++11", "-w", "-fsyntax-only", "-Ifirmware/ap_types"]
    programs.compiler().run(
        [*flags, "firmware/nn_depthvit.cpp", "nn_depthvit_test.cpp"], "Compiling", design.hls.folder
    )


def test_an_edited_layer_is_not_taken_for_ours(design, tmp_path):
    folder = shutil.copytree(design.hls.folder, tmp_path / "hls")
    edit(
        folder / "firmware/nnet_utils/nnet_depthvit_stream.h",
        "queries[c][d] * keys[m][d]",
        "queries[m][d] * keys[c][d]",
    )
    assert "encoder1_mixed" in convert(folder).hls.unread


def test_the_papers_size_fits_a_zu9eg_and_side_by_side_it_fits_nothing():
    model = randomised(Sizes(), 7, 0.04)
    budget = convert(model, target="zu9eg").hls_budget()
    figures = budget.to_json()
    assert (budget.fits, budget.cautions, budget.deadlocks) == (True, (), False)
    assert (figures["largest_partition"], figures["widest_port"]) == (224, 144 * 16)
    assert figures["multipliers"] <= Target.named("zu9eg").capacity["dsp"]
    slowest = max(each.cycles for each in budget.layers)
    assert all(each.cycles > slowest / 2 for each in budget.layers if each.multipliers)
    assert budget.interval_cycles <= slowest + 2

    flat = {
        name: {"Strategy": "Resource", "ReuseFactor": 56} for name in ("latent", "tokens", "reconstruction")
    }
    over = convert(model, settings=HlsSettings(Target.named("vu13p"), flat)).hls_budget()
    assert over.fits is False and over.excesses[0].layer in {each.name for each in over.layers}
