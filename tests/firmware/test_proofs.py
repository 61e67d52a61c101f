"""`make formal` proves the RTL as it is. Here each kind of proof is shown a fault, and must find it."""

import shutil

import pytest

from blindmap import CheckFailed, ToolError, bundled
from blindmap.firmware.folded import Engine
from blindmap.firmware.folded.package import package_text
from blindmap.firmware.proofs import run_proof
from blindmap.toolchain import verilator
from support.projects import edit


@pytest.mark.parametrize(
    ("proof", "file", "old", "new", "assertion"),
    [
        ("stream_out", "stream_fifo", "pop || (m_valid && !m_ready)", "pop", "a_stalled_word_stays"),
        (
            "stream_adapter",
            "stream_fifo",
            "head_reg <= head_reg + 1'b1",
            "head_reg <= tail_reg",
            "no_word_is",
        ),
        ("stream_valid", "stream_valid", "valid_reg[LATENCY-1];", "valid_reg[0];", "on_time"),
        ("stream_in", "folded_stream_in", "(receiving && room)", "receiving", "a_word_is_stored"),
        ("loader", "folded_loader", "tvalid && open_reg", "tvalid", "no_word_is_ignored"),
        ("verdict", "folded_decision", "OFFER: if (m_axis_verdict_tready)", "OFFER:", "a_stalled|no_frame"),
        ("requantiser", "folded_requantiser", "up_if_odd_reg && floor[0]", "up_if_odd_reg", "ap_fixed"),
    ],
)
def test_a_broken_module_fails_its_proof(tmp_path, proof, file, old, new, assertion):
    firmware = shutil.copytree(bundled.folder("firmware"), tmp_path / "firmware")
    edit(firmware / f"{file}.sv", old, new)
    with pytest.raises(CheckFailed, match=f"({assertion}).* can fail"):
        run_proof(proof, firmware)


def test_the_package_is_the_one_that_the_records_give():
    assert (bundled.folder("firmware") / "folded.sv").read_text() == package_text(), "Run `make records`."


def test_an_impossible_parameter_stops_elaboration():
    hdl = Engine(lanes=2).hdl()
    with pytest.raises(ToolError, match="MULTIPLIER_BITS must be 18 or 25"):
        verilator.lint(verilator.Hdl(hdl.top, hdl.files, {**hdl.parameters, "MULTIPLIER_BITS": 27}), ())
