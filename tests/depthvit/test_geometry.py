import csv
import hashlib
from pathlib import Path

import numpy as np
import pytest

from blindmap.dqm.geometry import Detector, hcal_endcap
from blindmap.dqm.patches import NO_CHANNEL, Patches
from blindmap.errors import InputError

CHANNEL_LIST = Path(__file__).parents[3] / "shared" / "data" / "hcal" / "he_channels.csv"


@pytest.mark.skipif(
    not CHANNEL_LIST.exists(), reason="the published HE channel list is not beside the checkout"
)
def test_rules_give_the_published_channels_and_boxes():
    with CHANNEL_LIST.open() as file:
        published = {
            (int(r["ieta"]), int(r["iphi"]), int(r["depth"])): r["rbx"] for r in csv.DictReader(file)
        }
    he = hcal_endcap()
    assert dict(zip(map(tuple, he.coordinates.tolist()), he.boxes, strict=True)) == published


def test_rules_give_the_digest_of_the_published_list():
    """The SHA-256 is of the list that the test above reads, written in the same way."""
    he = hcal_endcap()
    rows = sorted(zip(map(tuple, he.coordinates.tolist()), he.boxes, strict=True))
    digest = hashlib.sha256("".join(f"{cell} {box}\n" for cell, box in rows).encode())
    assert digest.hexdigest() == "1d51fc560a5426b68ce6ef8e7cd50b964d06ab856a125b101d7a1e80c7ea6e59"


def test_he_has_36_boxes_of_188_channels():
    he = hcal_endcap()
    assert (he.shape, he.size) == ((64, 72, 7), 6768)
    assert [len(he.box(name)) for name in he.box_names] == [188] * 36
    assert set(he.coordinates[he.box("HEP01"), 1]) == {71, 72, 1, 2}
    assert set(he.coordinates[he.box("HEM15"), 1]) == {55, 56, 57, 58}


@pytest.mark.parametrize(("cell", "index"), [((-29, 1, 1), (3, 0, 0)), ((16, 72, 4), (47, 71, 3))])
def test_ieta_skips_zero(cell, index):
    he = hcal_endcap()
    maps = np.zeros(he.shape)
    maps[index] = 1
    assert np.flatnonzero(he.to_channels(maps)).tolist() == [he.find(*cell)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda he: he.find(21, 2, 1), "no channel at ieta 21, iphi 2, depth 1"),
        (lambda he: he.box("HEP19"), "no readout box 'HEP19'"),
        (lambda he: he.to_channels(np.zeros((72, 64, 7))), r"shaped \(64, 72, 7\), not \(72, 64, 7\)"),
        (lambda he: Detector(np.zeros((2, 2, 2))), "holds 0"),
        (lambda he: Detector(np.ones((2, 2))), r"shaped \(2, 2\)"),
        (lambda he: Detector(he.mask, boxes=he.boxes[1:]), "boxes for 6767"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call(hcal_endcap())


def test_he_fills_24_patches():
    assert Patches(hcal_endcap(), 12).channels.shape == (24, 7 * 144)


def test_patches_are_evenly_padded_tiles_by_depth():
    detector = Detector(np.ones((2, 4, 2)))
    maps = np.arange(1, 17).reshape(1, 2, 4, 2)
    tile = Patches(detector, 4).cut(detector.to_channels(maps)).reshape(2, 4, 4)
    assert np.array_equal(tile, np.pad(maps[0], [(1, 1), (0, 0), (0, 0)]).transpose(2, 0, 1))


@pytest.mark.parametrize("side", [1, 3, 5, 20])
def test_any_mask_survives_cutting_and_joining(side):
    rng = np.random.default_rng(side)
    detector = Detector(rng.random((7, 11, 3)) < 0.2)
    patches, values = Patches(detector, side), rng.random((4, detector.size))
    assert np.array_equal(patches.join(patches.cut(values)), values)
    assert np.array_equal(detector.to_channels(detector.to_maps(values)), values)
    assert not patches.cut(values)[:, patches.channels == NO_CHANNEL].any()
