"""More energy must not give a lower score. With a planted wrap it does, and with saturation it does not."""

import numpy as np
import pytest

import blindmap
from blindmap.data.level1 import LEVEL1_INPUT_NAMES, random_level1
from blindmap.data.level1.events import input_grid
from blindmap.data.level1.injection import INJECTED, with_object
from support.projects import dense, port, write_project


@pytest.mark.parametrize("overflow", ["WRAP", "SAT"])
def test_a_planted_wrap_is_where_the_efficiency_falls(overflow, tmp_path):
    types = {"input_1": "ap_ufixed<8,8,AP_TRN,AP_SAT>", "sum": f"ap_ufixed<8,8,AP_TRN,AP_{overflow}>"}
    options = {name: {"Precision": {"result": to}} for name, to in types.items()}
    layers = [port(3), dense("sum", [[1], [2], [1]])]
    project = write_project(tmp_path / "p", layers, options, {"Precision": "ap_fixed<16,16>"})
    rng = np.random.default_rng(0)
    np.save(tmp_path / "background.npy", rng.integers(0, 20, (500, 3)))
    np.save(tmp_path / "signal.npy", rng.integers(0, 50, (500, 3)))
    data = [tmp_path / "background.npy", tmp_path / "signal.npy"]
    summary = blindmap.audit_folders(
        project, tmp_path / "out", data=data, threshold=60, alpha=0.1, search="x1"
    ).summary
    found = summary["designs"][0]["blind_map"]
    falls = {each["name"]: each["fall"] for each in found["sweeps"] if each["fall"]}
    assert found["events"] == "the events of background"
    assert [(each["values"][0], each["values"][-1]) for each in found["sweeps"]] == [
        (median, 255) for median in np.median(np.load(data[0]), axis=0)
    ]
    if overflow == "SAT":
        assert (falls, found["may_wrap"]) == ({}, [])
    else:
        example = falls["x1"]["example"]
        total = np.dot(np.floor(example["inputs"]), [1, 2, 1])
        assert (example["cause"], example["layer"], falls["x1"]["efficiencies"][0]) == ("wrap", "sum", 1)
        assert total > 255 and example["code"] == total % 256 < 60
    point, codes = summary["operating_points"][0], np.load(data[0]) @ [1, 2, 1]
    assert (
        point["achieved_alpha"]
        == (codes >= point["threshold_code"]).mean()
        <= 0.1
        < point["alpha_one_code_lower"]
    )
    assert summary["retention"]["blind_spots"][0]["cuts"][0]["column"] == "x1"


@pytest.mark.parametrize("kind", INJECTED, ids=lambda kind: kind.called)
def test_events_stay_physical_with_an_object_put_in(kind):
    rows, rng = random_level1(300).rows(), np.random.default_rng(0)
    eta, phi = rng.integers(-kind.reach, kind.reach + 1, 300), rng.integers(kind.word.phi_steps, size=300)
    made, (least, most, step) = with_object(rows, kind, 200, eta, phi), input_grid()
    assert ((made >= least) & (made <= most) & (made % step == 0)).all()
    own = [n for n, name in enumerate(LEVEL1_INPUT_NAMES) if name.startswith(kind.prefix)]
    for before, after, angles in zip(rows[:, own], made[:, own], zip(eta, phi, strict=True), strict=True):
        objects = [[200, *angles], *before.reshape(-1, 3).tolist()]
        hardest = objects if kind.prefix == "met" else sorted(objects, key=lambda each: -each[0])
        assert after.reshape(-1, 3).tolist() == hardest[: len(own) // 3]
    if kind.is_in_sums:
        lone = with_object(np.zeros_like(rows), kind, 200, eta, phi)
        assert (lone[:, 0] == 200).all() and np.array_equal(lone[:, 2], (phi + 72) % 144)
    changed = set(np.flatnonzero((made != rows).any(axis=0)))
    assert changed <= {*own, *((0, 2) if kind.is_in_sums else ())}


@pytest.mark.parametrize("overflow", ["WRAP", "SAT"])
def test_an_audit_opens_with_a_hole_for_hard_jets(overflow, tmp_path):
    """The score is the leading jet's pT, in a type that ends at 512 GeV."""
    types = {"input_1": "ap_fixed<13,12>", "jet": f"ap_ufixed<9,9,AP_TRN,AP_{overflow}>"}
    options = {name: {"Precision": {"result": to}} for name, to in types.items()}
    picks = (np.array(LEVEL1_INPUT_NAMES) == "jet0_pt")[:, None]
    project = write_project(
        tmp_path / "p", [port(57), dense("jet", picks)], options, {"Precision": "ap_fixed<16,12>"}
    )
    (project / "blindmap.toml").write_text('[inputs]\nkind = "Level-1 events"')
    found = blindmap.audit_folders(project, tmp_path / "out", threshold=300, stage="emulator")
    jet = found.summary["designs"][0]["blind_map"]["sweeps"][0]
    codes = np.floor(jet["values"]) % 512 if overflow == "WRAP" else np.floor(jet["values"])
    assert jet["efficiency"] == (codes >= 300).tolist() and jet["values"][-1] == 1023.5
    falls = [text for text in found.findings[:3] if "keeps less as a jet rises" in text]
    assert len(falls) == (overflow == "WRAP") and "no --data was given" in " ".join(found.findings)
    assert ("its C++ equals" in found.findings[1]) == (overflow == "SAT")
