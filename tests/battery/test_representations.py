import numpy as np
import pytest

from blindmap.battery.complexity import complexity, from_batches, separation
from blindmap.battery.plan import MEASURES
from blindmap.battery.representations import InputSizes, available, represent
from blindmap.data import observables
from blindmap.data.kinds import Kind
from blindmap.data.objects import pack
from blindmap.data.sample import load_sample

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def jets():
    return load_sample([], limit=400).classes


@pytest.mark.parametrize("name", ["constituents", "images", "graphs"])
def test_a_jet_looks_the_same_when_turned_and_mirrored(jets, name):
    original = jets["top"][:50] * RNG.normal(
        1, 1e-4, (50, 100, 3)
    )  # Off the stored grid, where distances tie.
    place = np.conj(original[..., 1] + 1j * original[..., 2]) * np.exp(0.7j)
    moved = np.stack([original[..., 0], place.real, place.imag], axis=-1)
    before, after = (represent(each, Kind.JETS, name, InputSizes()) for each in (original, moved))
    assert np.allclose(before, after, atol=1e-4) and before.any()


def test_an_image_has_two_prongs_on_its_principal_axis_across_the_phi_seam():
    (image,) = observables.jet_images(np.array([[[300, 1.0, 3.0], [100, 1.0, 3.4 - 2 * np.pi]]]), 40)
    assert sorted(image[image > 0]) == [0.25, 0.75]
    (light, heavy) = (np.argwhere(image == share)[0] for share in (0.25, 0.75))
    assert (light[0], heavy[0]) == (12, 22) and {light[1], heavy[1]} <= {19, 20}


def test_jet_features_see_the_top_mass_and_its_three_prongs(jets):
    qcd, top = (np.median(observables.jet_features(jets[name]), axis=0) for name in ("qcd", "top"))
    assert 165 < top[0] < 185 and qcd[0] < 110 and top[8] < qcd[8]


def test_trigger_objects_have_every_representation_but_constituents():
    found = {
        "met": [[30, 0, 1]],
        "electron": [[0, 0, 0]],
        "muon": [[9, 0, 0.1]],
        "jet": [[20, 1, 2], [50, -1, 2]],
    }
    events = pack({kind: np.array([rows], float) for kind, rows in found.items()})
    assert events[0, [0, 1, 5, 9, 10]][:, [0, 3]].tolist() == [[30, 1], [0, 0], [9, 3], [50, 4], [20, 4]]
    shown = {
        name: represent(events, Kind.OBJECTS, name, InputSizes())[0] for name in available(Kind.OBJECTS)[:-1]
    }
    assert {name: x.shape for name, x in shown.items()} == {
        "images": (18, 14),
        "objects": (19, 3),
        "graphs": (12, 15),
        "features": (9,),
    }
    assert np.expm1(2 * shown["images"]).sum() == pytest.approx(79, rel=1e-5)
    assert shown["graphs"][:, 3:].sum() == 4 * 3


def test_every_measure_finds_top_jets_more_complex_than_qcd(jets):
    rows = {
        name: represent(x, Kind.JETS, "images", InputSizes(pixels=12)).reshape(400, -1)
        for name, x in jets.items()
    }
    pooled = np.concatenate(list(rows.values()))
    qcd, top = (complexity(rows[name], jets[name], Kind.JETS, pooled) for name in ("qcd", "top"))
    assert set(top) == set(MEASURES)
    for name in MEASURES:
        low, high = (top, qcd) if name in ("sparsity", "degree") else (qcd, top)
        assert from_batches(low[name]).ci[1] < from_batches(high[name]).ci[0], name


def test_separation_is_a_half_for_one_distribution_and_near_the_truth_for_a_shift():
    first, second = np.random.default_rng(0).normal(size=(2, 2000, 3))
    assert separation(first, second).ci[0] < 0.5 < separation(first, second).ci[1]
    assert separation(first, second + np.array([2**0.5, 0, 0])) == pytest.approx(0.841, abs=0.04)
