"""A real hls4ml project. tclsh runs its Tcl and ours, and the vendor's commands only print themselves."""

import shutil
import subprocess

import numpy as np
import pytest

from blindmap import convert
from blindmap.hls.convert import to_model_graph
from blindmap.hls.exactness import Approximation
from blindmap.hls.limits import unroll_warnings
from blindmap.hls.settings import HlsSettings
from blindmap.networks.network import as_network
from blindmap.synthesis import vitis_vivado
from blindmap.synthesis.deployed import Deployed
from blindmap.tool_reports.outputs import COSIM_OUTPUTS
from blindmap.toolchain import programs
from blindmap.toolchain.verilator import Hdl
from support.networks import dense, fixed, keras, quantized_input, tiny_trigger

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
def test_hls4mls_script_takes_our_options(vitis):
    said = commands("build_prj.tcl", vitis.tool.folder)
    wanted = ["set_top nn_tiny", "set_part xcvu9p-flga2104-2L-e", "create_clock -period 5.000 -name default"]
    assert {"open_project -reset nn_tiny_prj", "csynth_design", *wanted} <= set(said)
    assert not any("cosim_design" in line for line in said)

    vitis.cosimulate()
    for name in ("verilog/nn_tiny.tcl", "verilog/run_sim.tcl", "report/nn_tiny_cosim.rpt"):
        (file := vitis.solution / "sim" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    said = commands("build_prj.tcl", vitis.tool.folder)
    assert {"open_project nn_tiny_prj", "cosim_design -trace_level all -setup"} <= set(said)
    assert "csynth_design" not in said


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


def test_the_unroll_limit():
    def warnings(outputs, **options):
        port, x = quantized_input(64)
        model = keras.Model(port, dense(x, np.ones((64, outputs)), 0, fixed(4, 1), fixed(4, 1), name="wide"))
        settings = HlsSettings(layers={"wide": options})
        return unroll_warnings(to_model_graph(as_network(model), "wide", settings, Approximation())[0])

    assert warnings(64) == warnings(65, Strategy="Resource", ReuseFactor=2) == []
    (warning,) = warnings(65, ReuseFactor=2)
    assert "'wide' unrolls 4,160 products" in warning and "ReuseFactor of 2" in warning
