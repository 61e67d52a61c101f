"""One tiny deployment, routed, run on a simulated board, and exported."""

import ctypes
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import blindmap
from blindmap import CheckFailed, InputError, bundled, cli
from blindmap.firmware import board
from blindmap.firmware.interface import read_rtl
from blindmap.firmware.names import units
from blindmap.firmware.packaged import ExportManifest, PatternRtl
from blindmap.hls.settings import Target
from blindmap.synthesis import open_flow
from blindmap.synthesis.deployed import Deployed
from blindmap.synthesis.flow import synthesise
from blindmap.synthesis.routing import Routed
from blindmap.tool_reports import Report
from blindmap.toolchain import csim, programs, verilator
from support.projects import edit, integer_project

WEIGHTS = np.array([[3, -5, 1], [7, 2, -6], [-1, 4, 5], [6, -7, 2], [5, 3, -3]])
EVENTS = np.random.default_rng(0).integers(-128, 128, (300, 5))


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    root = tmp_path_factory.mktemp("hardware")
    project = integer_project(root / "tiny", WEIGHTS)
    options = ["--register-inputs", "--score", "output:0", "--target", "vx690t"]
    assert cli.run(["deploy", str(project), "--out", str(root / "my design"), *options]) == 0
    return root / "my design"


@pytest.fixture(scope="module")
def routed(deployed):
    folder = shutil.copytree(deployed, deployed.with_name("routed"))
    assert cli.run(["synth", str(folder), "--board", "ulx3s"]) == 0
    return folder


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def audit(folder, tmp_path, **options):
    return blindmap.audit_folders(folder, tmp_path / "audit", events=40, **options)


def test_routing_gives_timing_a_path_and_a_bitstream(routed, capsys):
    found, stages = summary(routed)["synthesis"], summary(routed)["stages"]
    figures = found["routed"]
    assert stages["rtl"]["latency_cycles"] == 2, "one stage at 40 MHz, and the register at the port"
    assert (stages["netlist"]["events"], stages["netlist"]["mismatches"]) == (10_000, 0)
    assert figures["part"] == "LFE5U-85F-6BG381C" and figures["fmax_mhz"] > 100 and figures["lut"] > 50
    assert figures["latency_ns"] == 10 * figures["latency_cycles"] >= 20
    path = sum(part["logic_ns"] + part["routing_ns"] for part in figures["critical_path"])
    assert path == pytest.approx(1000 / figures["fmax_mhz"], abs=0.05)
    assert "dense" in [part["layer"] for part in figures["critical_path"]]
    for bitstream in (figures["bitstream"], found["board"]["bitstream"]):
        assert b"LFE5U-85F" in (routed / bitstream).read_bytes()[:100]
    assert cli.run(["reports", str(routed / "synth/ecp5"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lut"] == figures["lut"]


def test_a_missed_clock_fails(deployed, tmp_path):
    design = Deployed.read(shutil.copytree(deployed, tmp_path / "fast"))
    found = synthesise(replace(design, target=Target("LFE5U-12F-6BG256C", 900)), ["route"], 600)
    assert "Timing is not met" in found.failures[0] and not found.to_json()["passed"]
    assert found.routed.latency_ns == pytest.approx(
        1000 * found.routed.latency_cycles / found.routed.fmax_mhz, abs=0.1
    )


@pytest.mark.parametrize(("reached", "clocks", "passed"), [((95, 101), 2, True), ((95, 96, 97), 3, False)])
def test_a_near_miss_is_cut_again_for_a_higher_clock(
    deployed, tmp_path, monkeypatch, reached, clocks, passed
):
    cuts, fmax = [], iter(reached)

    def route(*_):
        got = next(fmax)
        report = Report(kind="nextpnr", tool="nextpnr", failures=("missed",) * (got < 100))
        return report, Routed("part", 100, got, got >= 100, 1, 1, 0, 0, 3, 30, cuts[-1], [], 1, "")

    monkeypatch.setattr(open_flow, "retarget", lambda _design, _folder, clock: cuts.append(clock))
    monkeypatch.setattr(open_flow, "route", route)
    design = Deployed.read(shutil.copytree(deployed, tmp_path / "near"))
    found = synthesise(replace(design, target=Target.named("ecp5_85")), ["route"], 600).to_json()
    assert cuts[:2] == [100, pytest.approx(100 / 0.95, abs=1)] and len(cuts) == clocks
    assert found["passed"] is passed and [m["fmax_mhz"] for m in found["missed_cuts"]] == list(reached[:-1])


def test_a_changed_lut_in_the_netlist_exits_1(routed, tmp_path, capsys):
    folder = shutil.copytree(routed, tmp_path / "edited")
    netlist = folder / "synth/netlist/netlist.v"
    table = re.search(r"\.INIT0?\(16'h(\w{4})\)", netlist.read_text())
    edit(netlist, table[0], table[0].replace(table[1], f"{int(table[1], 16) ^ 0xFFFF:04x}"))
    assert "netlist differs from hls" in audit(folder, tmp_path, stage="netlist").failure
    assert cli.run(["synth", str(folder), "--target", "ecp5_85"]) == 1
    assert "netlist differs from rtl" in capsys.readouterr().err


@contextmanager
def simulated_board(routed, *arguments):
    """Yields a pseudo-terminal's name. Behind it runs the top level that was routed."""
    core = read_rtl(routed / "synth/rtl")
    hdl = verilator.Hdl(f"{core.top}_ulx3s", [*core.files, *sorted(routed.glob("synth/ulx3s/*.sv"))])
    harness = verilator.build(hdl, Path(__file__).with_name("serial_harness.cpp"), ("clk",), "-O0").harness
    master, terminal = os.openpty()
    with subprocess.Popen([harness, *arguments], stdin=master, stdout=master) as process:
        try:
            yield os.ttyname(terminal)
        finally:
            process.kill()
            os.close(master)
            os.close(terminal)


def test_host_and_board_agree_and_any_fault_of_the_link_is_seen(routed, tmp_path, monkeypatch):
    design = blindmap.convert(routed / "hls")
    with simulated_board(routed) as design.port:
        assert np.array_equal(design.predict(EVENTS, "board"), EVENTS @ WEIGHTS)
        other = blindmap.convert(
            integer_project(tmp_path / "other", WEIGHTS + np.eye(5, 3)), port=design.port
        )
        with pytest.raises(CheckFailed, match="event 0 has a wrong checksum"):
            other.predict(EVENTS[:2], "board")
    with simulated_board(routed, str(2 * board.request_bytes(design.graph) + 1)) as design.port:
        with pytest.raises(CheckFailed, match="event 2 has a wrong checksum"):
            design.predict(EVENTS[:5], "board")
        assert np.array_equal(design.predict(EVENTS[:5], "board"), EVENTS[:5] @ WEIGHTS)

    master, terminal = os.openpty()
    monkeypatch.setattr(board, "TIMEOUT_SECONDS", 0.1)
    design.port = os.ttyname(terminal)
    with pytest.raises(CheckFailed, match="answered 0 of 1 events"):
        design.predict(EVENTS[:1], "board")
    os.close(master), os.close(terminal)
    design.port = str(tmp_path / "absent")
    with pytest.raises(InputError, match="cannot be opened"):
        design.predict(EVENTS[:1], "board")


@pytest.fixture(scope="module")
def exported(deployed):
    def export(kind):
        name = "second" if kind == "patterns" else "first"
        if kind == "vhdl" and not programs.locate("ghdl"):
            pytest.skip("GHDL is absent")
        if not (out := deployed.with_name(f"{name} {kind}")).exists():
            stages = blindmap.export_design(deployed, kind, out, name=name)["stages"]
            assert len(stages) >= 3 and all(each.get("mismatches", 0) == 0 for each in stages.values())
        return out

    return export


@pytest.mark.parametrize(
    ("kind", "file", "old", "new", "said"),
    [
        ("vivado-ip", "first_driver.py", "-1 if signed else 1", "1", "rtl differs"),
        ("vhdl", "hdl/first.vhd", "resize(signed(", "resize(unsigned(", "vendor differs"),
        ("patterns", "expected.hex", "0", "1", "expected.hex differs from the C++ on 1 lines"),
    ],
)
def test_an_export_passes_its_audit_until_it_is_edited(exported, tmp_path, kind, file, old, new, said):
    folder = shutil.copytree(exported(kind), tmp_path / "moved")
    edit(folder / file, old, new)
    assert said in audit(folder, tmp_path).failure


def test_the_delivered_bench_fails_on_a_wrong_or_missing_line(exported, tmp_path):
    folder = shutil.copytree(exported("patterns"), tmp_path / "patterns")
    rtl, lines = (
        PatternRtl(None, folder, ExportManifest.read(folder)),
        (folder / "expected.hex").read_text().split(),
    )
    for wrong, said in ((["1", *lines[1:]], "FAIL: 1 of 2000"), (lines[:-1], "lacks event 1999")):
        (folder / "expected.hex").write_text("\n".join(wrong))
        with pytest.raises(CheckFailed, match=said):
            rtl.run_own_bench()


def test_two_exports_elaborate_in_one_top(exported, tmp_path):
    folders = [exported("vivado-ip"), exported("patterns")]
    first, second = (ExportManifest.read(each).hdl(each).files for each in folders)
    for name, files in (("first", first), ("second", second)):
        assert all(unit.startswith(name) for unit in units({file.name: file.read_text() for file in files}))
    (top := tmp_path / "both.v").write_text("module both; first_ip a(); second b(); endmodule")
    flags = ("-Wno-fatal", "-Wno-lint", "-Werror-MODDUP", "+1364-2001ext+v")
    verilator.lint(verilator.Hdl("both", [*first, *second, top]), flags)


@pytest.mark.skipif(not shutil.which("tclsh"), reason="tclsh is absent")
def test_the_packaging_script_names_files_that_exist(exported, tmp_path):
    folder = exported("vivado-ip")
    stand_in = (
        "proc unknown {args} {return 1}; proc add_files {_ files} {puts [file isfile [lindex $files 0]]}"
    )
    (script := tmp_path / "run.tcl").write_text(f"{stand_in}\nsource {{{folder}/package_ip.tcl}}")
    said = subprocess.run(["tclsh", script], capture_output=True, text=True, check=True).stdout
    assert said.split() == ["1"] * len(list(folder.glob("hdl/*")))


def test_the_driver_refuses_what_it_cannot_send(exported, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynq", SimpleNamespace(allocate=None))
    driver = runpy.run_path(exported("vivado-ip") / "first_driver.py")["Driver"]
    with pytest.raises(ValueError, match="Width of Buffer Length Register to 4 bits"):
        driver(SimpleNamespace(buffer_max_size=7))
    with pytest.raises(ValueError, match="outside its input's format"):
        driver(SimpleNamespace(buffer_max_size=8)).run(np.full((1, 5), 128))


def test_the_cmssw_library_needs_no_file_and_has_its_own_namespace(exported, tmp_path):
    folder = shutil.copytree(exported("cmssw"), tmp_path / "library")
    includes = f"INCLUDES=-I{csim.ap_types()} -I{bundled.folder('hls')}"
    subprocess.run(["make", "-s", "CXXFLAGS=-O0 -w", includes], cwd=folder, check=True)
    assert ctypes.CDLL(folder / "first.so").create_model
    symbols = subprocess.run(["nm", "-DC", folder / "first.so"], capture_output=True, text=True).stdout
    assert "first::nnet::dense" in symbols and "load_weights" not in symbols
    assert not re.search(r"(?<!first::)\b(nnet::|myproject|w2\b)", symbols)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("export . --to vhdl --name a__b", "single underscores"),
        ("export . --to vhdl --out inside", "inside one another"),
        ("export hls --to vhdl --out rtl", "another command's results"),
        ("synth . --only route", "Give --target ecp5_85"),
        ("synth . --seed 2", "nothing is routed"),
        ("synth . --board ulx3s --target vu9p", "the part is xcvu9p"),
    ],
)
def test_refusals(deployed, monkeypatch, capsys, words, said):
    monkeypatch.chdir(deployed)
    assert cli.run(words.split()) == 2 and said in capsys.readouterr().err
