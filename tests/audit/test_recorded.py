import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from blindmap import InputError
from blindmap.audit.file_level1 import station_phi
from blindmap.audit.recorded import as_read, compare_recorded
from blindmap.data.level1 import LEVEL1_INPUT_NAMES, random_level1
from blindmap.data.level1.events import TEST_VECTOR

CODES = np.array([0, 10, 20, 30, 40, 50])


def orbit(name, **bits):
    return replace(random_level1(6), bx=np.arange(6) + 100, where=name, bits=bits, numbered=True)


def test_each_reading_is_judged_and_each_differing_event_listed():
    classes = {"panel": random_level1(6), "TestVector_data_000": orbit("a.txt", bit_7=CODES >= 30)}
    moved = np.array([0, 30, 20, 29, 40, 50])
    readings = {"whole": np.tile(CODES, 2), "half": np.concatenate([CODES, moved])}
    part = compare_recorded("v5", readings, [(30, 7)], classes)
    summary = json.loads(json.dumps(part.summary))
    whole, half = summary["rows"]
    assert summary["exact_readings"] == ["whole"] and whole["sample"] == "TestVector_data_000"
    assert (whole["own"], whole["differing"], whole["fitting_thresholds"]) == (3, [], [21, 30])
    counts = [half[key] for key in ("own", "recorded", "only_own", "only_recorded", "fitting_thresholds")]
    assert counts == [3, 3, 1, 1, None]
    assert half["differing"] == [
        {"event": 1, "place": "crossing 101 of a.txt", "code": 30, "recorded": False},
        {"event": 3, "place": "crossing 103 of a.txt", "code": 29, "recorded": True},
    ]
    assert "pull request 49753, v5 reproduces the recorded bit_7 on all 6 events" in part.findings[0]
    assert "differs from the recorded bit_7 on 2 events: 2 of 6 in data" in part.findings[1]
    assert "known fault in its inputs" in part.findings[2]
    assert "no recorded bits to compare with in panel" in part.notes[-1]
    assert part.sections[0].blocks[-1].rows[0] == ["crossing 101 of a.txt", "bit_7", 30, 30, "design"]


def test_a_wrong_threshold_is_told_the_bracket_that_fits_every_file():
    classes = {"a": orbit("a", bit_7=CODES >= 30), "b": orbit("b", bit_7=CODES >= 30)}
    part = compare_recorded("v5", {"half": np.concatenate([CODES, CODES + 4])}, [(31, 7), (99, 8)], classes)
    assert (
        part.summary["exact_readings"] == [] and "threshold of 25 to 30, in place of 31" in part.findings[1]
    )
    assert part.summary["rows"][1]["fitting_thresholds"] == (51, None)
    assert "Never set in these files" in part.notes[-1] and "bit_8" in part.notes[-1]


def test_events_without_bits_and_scores_of_other_events_are_refused():
    with pytest.raises(InputError, match="no recorded trigger bits in panel"):
        compare_recorded("v5", {"half": CODES}, [(30, 7)], {"panel": random_level1(6)})
    with pytest.raises(InputError, match="each of 6 events"):
        compare_recorded("v5", {"half": CODES[:5]}, [(30, 7)], {"a": orbit("a")})


def test_the_oldest_reading_takes_a_muons_phi_from_bits_52_to_43():
    events = replace(orbit("a"), origin=TEST_VECTOR)
    events.raw["mu"][:, 1] |= np.uint64(0x155 << 43 | 1 << 53 | 1 << 42)
    phi = station_phi(SimpleNamespace(open_data=None, contents=SimpleNamespace(level1={"a": events})))
    read = dict(zip(LEVEL1_INPUT_NAMES, as_read(events.rows(), "station", phi).T, strict=True))
    assert (read["mu1_phi"] == 0x155).all() and not read["mu0_phi"].any()
    assert np.array_equal(read["jet0_pt"], events.columns["jet0_pt"] // 2)
