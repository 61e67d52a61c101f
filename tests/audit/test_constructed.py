"""More energy must not give a lower score. With a planted wrap it does, and with saturation it does not."""

import numpy as np
import pytest

import blindmap
from support.projects import dense, port, write_project


@pytest.mark.parametrize("overflow", ["WRAP", "SAT"])
def test_a_planted_wrap_gives_an_event_that_the_rtl_drops(overflow, tmp_path):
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
    found = summary["designs"][0]["constructed"]
    if overflow == "SAT":
        assert (found["dropped"], found["examples"], found["may_wrap"]) == (0, [], [])
    else:
        first = found["examples"][0]
        total = np.dot(first["inputs"], [1, 2, 1])
        assert (first["kind"], first["layer"], found["confirmed_in"]) == ("wrap", "sum", ["hls", "rtl"])
        assert len({tuple(each["inputs"]) for each in found["examples"]}) == len(found["examples"])
        assert total > 255 and first["code"] == total % 256 < 60 <= first["code_before"]
    point, codes = summary["operating_points"][0], np.load(data[0]) @ [1, 2, 1]
    assert (
        point["achieved_alpha"]
        == (codes >= point["threshold_code"]).mean()
        <= 0.1
        < point["alpha_one_code_lower"]
    )
    assert summary["retention"]["blind_spots"][0]["cuts"][0]["column"] == "x1"
