"""A few dozen of the networks that `make fuzz` draws."""

import pytest

from blindmap.hls import spatial
from fuzz.networks import SCHEMAS, SUPPORTED, Draw, draw, fault, outcome, shrink


@pytest.mark.parametrize("seed", range(36))
def test_a_random_network_follows_its_framework(seed):
    stages = ("emulator", "hls") if seed < len(SUPPORTED) else ("emulator",)
    assert fault(draw(seed, tuple(SUPPORTED)), stages) is None


@pytest.mark.parametrize("framework", SCHEMAS)
def test_models_from_the_schemas_are_right_or_clearly_refused(framework):
    outcomes = [outcome(draw(seed, (framework,))) for seed in range(12)]
    assert not [each.fault for each in outcomes if each.fault]
    assert any(not (each.refusal or each.is_unbuilt) for each in outcomes)


def test_a_planted_fault_is_found_and_shrunk(monkeypatch):
    monkeypatch.setattr(spatial, "dilated", lambda kernel, rates: kernel[::-1])
    case = Draw("qkeras", (3, 2), 1.0, (("pad", 0), ("convolution", 1), ("flatten", 2)))
    assert fault(case) and shrink(case, fault).layers == (("convolution", 1),)
