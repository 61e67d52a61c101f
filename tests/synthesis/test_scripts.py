"""A real hls4ml project. tclsh runs its Tcl and ours, and the vendor's commands only print themselves."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from blindmap import convert
from blindmap.hls.settings import Target
from blindmap.synthesis import vitis_vivado
from blindmap.synthesis.deployed import Deployed
from blindmap.tool_reports.outputs import COSIM_OUTPUTS
from blindmap.toolchain import programs
from blindmap.toolchain.verilator import Hdl
from support.networks import tiny_trigger
from support.projects import dense, port, write_project

needs_tclsh = pytest.mark.skipif(not shutil.which("tclsh"), reason="tclsh is absent")
PRINTING = """
clock format 0
proc unknown {args} {puts $args; return [lindex $args 0]}
proc read_xdc {args} {source [lindex $args end]}
"""


def commands(script, folder):
    done = subprocess.run(
        ["tclsh"],
        input=f"{PRINTING}\nif {{[catch {{source {script}}} error]}} {{puts stderr $error; exit 1}}",
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    design = convert(tiny_trigger(), tmp_path_factory.mktemp("scripts"))
    events = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    design.hls.write_test_vectors(events, design.predict(events, "quantized"))
    assert design.rtl
    return Deployed.read(design.folder)


@pytest.fixture
def vitis(deployed, tmp_path, monkeypatch):
    monkeypatch.setattr(vitis_vivado.Tool, "run", lambda *_: [])
    vitis = vitis_vivado.Vitis(vitis_vivado.Tool([], tmp_path / "vitis", 60), deployed)
    vitis.synthesise()
    return vitis


@needs_tclsh
@pytest.mark.parametrize(
    ("backend", "top"),
    [("Vivado", "myproject"), ("Vitis", "myproject"), ("VivadoAccelerator", "myproject_axi")],
)
def test_each_back_ends_script_runs_our_steps_and_no_others(backend, top, tmp_path, monkeypatch):
    write_project(tmp_path / "hls", [port(2), dense("dense", np.ones((2, 2)))], backend=backend)
    monkeypatch.setattr(vitis_vivado.Tool, "run", lambda *_: [])
    design = Deployed(tmp_path, Hdl("unused", []), "myproject", Target.named("zu9eg"))
    vitis = vitis_vivado.Vitis(vitis_vivado.Tool([], tmp_path / "vitis", 60), design)

    clock = "create_clock -period 5.000 -name default"

    def steps():
        said = commands("build_prj.tcl", vitis.tool.folder)
        assert {f"set_top {top}", "set_part xczu9eg-ffvb1156-2-e", clock} <= set(said) and vitis.top == top
        assert not any("VALIDATION" in line for line in said)
        return re.findall(r"(?m)^\w+_design\b", "\n".join(said)), said

    vitis.synthesise()
    ran, said = steps()
    assert ran == ["csynth_design"] and "open_project -reset myproject_prj" in said
    vitis.cosimulate()
    for name in (f"verilog/{top}.tcl", "verilog/run_sim.tcl", f"report/{top}_cosim.rpt"):
        (file := vitis.solution / "sim" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    ran, said = steps()
    assert ran == ["csim_design", "cosim_design"] and "open_project myproject_prj" in said


def test_vivado_hls_is_used_for_its_own_back_end_only(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("vivado_hls", "vitis_hls"):
        (tmp_path / name).touch(0o755)
    assert [vitis_vivado.find_hls(each)[0] for each in ("vivado", "vitis")] == [
        str(tmp_path / name) for name in ("vivado_hls", "vitis_hls")
    ]


def test_the_bench_prints_every_bit(vitis):
    """hls4ml's six digits would make nearly every one of these scores a mismatch."""
    folder, flags = (
        vitis.tool.folder,
        ["-w", "-DRTL_SIM", "-Ifirmware/ap_types", '-DWEIGHTS_DIR="firmware/weights"'],
    )
    programs.compiler().run(
        [*flags, "-include", "firmware/nn_tiny.cpp", "nn_tiny_test.cpp"], "Compiling", folder
    )
    subprocess.run(["./a.out"], cwd=folder, check=True, capture_output=True)
    got, expected = (
        np.loadtxt(folder / "tb_data" / name) for name in (COSIM_OUTPUTS, "tb_output_predictions.dat")
    )
    assert np.array_equal(got, expected) and any(float(f"{value:.6g}") != value for value in expected)


@needs_tclsh
def test_our_script_implements_the_rtl_under_its_constraints(deployed, tmp_path):
    hdl = Hdl(deployed.rtl.top, deployed.rtl.files, {"LANES": 12, "COLUMNS": 8})
    vitis_vivado.write_vivado_project(hdl, "clk", deployed.target, tmp_path / "vivado")
    said = commands("implement.tcl", tmp_path / "vivado")
    assert {"read_verilog -sv nn_tiny.sv", "read_verilog nn_tiny_core.v"} <= set(said)
    assert "create_clock -name clk -period 5.000 get_ports" in said
    assert said[-8:-3] == [
        "synth_design -top nn_tiny -part xcvu9p-flga2104-2L-e -mode out_of_context "
        "-generic LANES=12 -generic COLUMNS=8",
        *("opt_design", "place_design", "phys_opt_design", "route_design"),
    ]
    assert [line.split()[-1] for line in said[-3:-1]] == ["utilization.rpt", "timing.rpt"]
