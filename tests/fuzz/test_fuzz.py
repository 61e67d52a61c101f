"""A few dozen of the networks that `make fuzz` draws."""

import pytest

from blindmap.hls import spatial
from fuzz.networks import FRAMEWORKS, Draw, draw, fault, shrink


@pytest.mark.parametrize("seed", range(36))
def test_a_random_network_follows_its_framework(seed):
    assert fault(draw(seed), ("emulator", "hls") if seed < len(FRAMEWORKS) else ("emulator",)) is None


def test_a_planted_fault_is_found_and_shrunk(monkeypatch):
    monkeypatch.setattr(spatial, "dilated", lambda kernel, rates: kernel[::-1])
    case = Draw("qkeras", (3, 2), 1.0, (("pad", 0), ("convolution", 1), ("flatten", 2)))
    assert fault(case) and shrink(case, fault).layers == (("convolution", 1),)
