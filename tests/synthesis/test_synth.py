import json
import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from blindmap import InputError, cli
from blindmap.deploy.run import deploy
from blindmap.deployments.options import DeployOptions
from blindmap.files import sole_use
from blindmap.hls.settings import Target
from blindmap.synthesis import vitis_vivado
from blindmap.synthesis.deployed import Deployed

RECIPE = "from synthesis.toy import Toy\nrecipe = Toy()\n"
VENDOR_STEPS = ("--only", "cosim", "--only", "implement")


@pytest.fixture
def out(tmp_path, monkeypatch):
    """Where `synth toy.py` will deploy. No real vendor tool is on PATH."""
    monkeypatch.chdir(tmp_path)
    folders = os.environ["PATH"].split(os.pathsep)
    harmless = [
        f for f in folders if not any(Path(f, n).exists() for n in ("vivado", "vitis_hls", "vitis-run"))
    ]
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "bin"), *harmless]))
    Path("toy.py").write_text(RECIPE)
    return tmp_path / "build" / "toy"


@pytest.fixture
def stand_ins(out, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("vitis-run", "vivado"):
        program = tmp_path / "bin" / name
        program.write_text(
            f'#!/bin/sh\nexec "{sys.executable}" -S "{Path(__file__).with_name("stand_in.py")}" "$@"\n'
        )
        program.chmod(0o755)


def synth(*options):
    return cli.run(["synth", "toy.py", *options])


def summary(out):
    return json.loads((out / "summary.json").read_text())


def statuses(out):
    return {name: step["status"] for name, step in summary(out)["synthesis"]["steps"].items()}


def test_yosys_alone_counts_known_logic_and_checks_the_fit(out, capsys, monkeypatch):
    assert synth("--json") == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == summary(out)["synthesis"]
    estimate = printed["estimate"]
    assert (estimate["dsp"], estimate["bram_18k"], estimate["fits"]) == (1, 1, True)
    assert estimate["ff"] >= 8 and estimate["lut"] >= 7 and estimate["logic_depth"] >= 2
    assert set(statuses(out).values()) == {"passed", "skipped"}
    page = (out / "report.html").read_text()
    assert (
        "It was deployed." in page
        and "&lt;i&gt;" in page
        and f"Yosys estimates {estimate['lut']} LUT" in page
    )
    assert "create_clock -name clk -period 5.000" in (out / "synth/vivado_rtl/clock.xdc").read_text()
    assert cli.run(["reports", str(out), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lut"] == estimate["lut"]

    monkeypatch.setattr(Target, "capacity", {"lut": 5})
    assert synth() == 1
    assert summary(out)["synthesis"]["estimate"]["fits"] is False and "part has 5" in capsys.readouterr().err
    assert (out / "report.html").read_text().count("Yosys estimates") == 1


def test_the_vendor_flow_adds_a_stage_and_a_new_deployment_forgets_it(out, stand_ins):
    assert synth(*VENDOR_STEPS) == 0
    assert list(statuses(out).values()) == ["skipped", "passed", "passed", "passed", "passed"]
    assert summary(out)["stages"]["cosim"] == {"events": 3, "mismatches": 0}
    assert all(figure in (out / "report.html").read_text() for figure in ("6,007", "4,321", "WNS 0.25 ns"))
    assert "[get_ports ap_clk]" in (out / "synth/vivado_hls/clock.xdc").read_text()

    deploy(DeployOptions("toy", Path("toy.py"), out))
    assert not (out / "synth").exists() and "synthesis" not in summary(out)
    assert "Synthesis" not in (out / "report.html").read_text()


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("fail", "exited with status 1"),
        ("die", "killed by signal 9"),
        ("hang", "did not finish in 2 s"),
        ("silent", "without writing nn_toy_csynth.xml"),
        ("cut", "truncated"),
    ],
)
def test_a_failed_run_never_shows_an_older_report(out, stand_ins, fault, said, monkeypatch, capsys):
    assert synth("--only", "cosim") == 0
    monkeypatch.setenv("STAND_IN", f"hls:{fault}")
    assert synth("--only", "cosim", "--timeout", "2" if fault == "hang" else "60") == 1
    assert said in capsys.readouterr().err
    assert (statuses(out)["hls"], statuses(out)["cosim"]) == ("failed", "skipped")
    assert "cosim" not in summary(out)["stages"]
    page = (out / "report.html").read_text()
    assert "FAILED" in page and "6,007" not in page and "<no licence>" not in page
    assert cli.run(["reports", str(out), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["lut"] is None
    if fault == "hang":
        child = int((out / "synth/vitis/child.pid").read_text())
        assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("fault", "step", "said"),
    [
        ("cosim:wrong", "cosim", "1 of 3 events"),
        ("cosim:verdict", "cosim", "Co-simulation failed"),
        ("vivado_rtl:verdict", "implement_rtl", "worst slack is -0.3 ns"),
        ("vivado_hls:fail", "implement_hls", "exited with status 1"),
    ],
)
def test_one_step_fails_alone(out, stand_ins, fault, step, said, monkeypatch):
    monkeypatch.setenv("STAND_IN", fault)
    assert synth(*VENDOR_STEPS) == 1
    assert [name for name, status in statuses(out).items() if status == "failed"] == [step]
    assert said in (out / "report.html").read_text() and summary(out)["synthesis"]["passed"] is False


def test_an_interrupt_keeps_the_finished_steps(out, stand_ins, monkeypatch):
    def interrupt(_self):
        raise KeyboardInterrupt

    monkeypatch.setattr(vitis_vivado.Vitis, "cosimulate", interrupt)
    assert synth("--only", "cosim") == 130
    assert (statuses(out)["hls"], statuses(out)["cosim"]) == ("passed", "unfinished")
    assert summary(out)["synthesis"]["passed"] is False


def test_a_stale_design_is_made_again_with_its_options(out, stand_ins, capsys):
    deploy(DeployOptions("toy", Path("toy.py"), out, reference="mine"))
    assert synth("--only", "hls") == 0 and "out of date" not in capsys.readouterr().err
    Path("toy.py").write_text(RECIPE + "# changed\n")
    assert synth("--only", "hls") == 0 and "out of date" in capsys.readouterr().err
    assert summary(out)["reference"] == "mine"

    moved = shutil.copytree(out, Path("a folder"))
    Path("toy.py").unlink()
    assert cli.run(["synth", str(moved), "--only", "hls", "--target", "vu9p"]) == 0
    assert "xcvu9p" in (moved / "synth/vitis/project.tcl").read_text().splitlines()[-3]


def test_an_edit_that_cannot_be_audited_stops_synthesis_and_the_users_files_stay(out, stand_ins, capsys):
    assert synth(*VENDOR_STEPS) == 0
    before = (out / "rtl/toy.sv").read_text()
    (out / "rtl/toy.sv").write_text(before + "// edited\n")
    assert synth("--only", "implement") == 1 and "could not be run" in capsys.readouterr().err
    (out / "rtl/toy.sv").write_text(before)
    (mine := out / "synth/vivado_rtl/pins.xdc").write_text("mine")
    assert synth("--only", "implement") == 0 and not (out / "synth/vitis").exists()
    (out / "synth/vivado_rtl/clock.xdc").write_text("edited")
    assert synth("--only", "hls") == 2 and "clock.xdc was edited" in capsys.readouterr().err
    assert synth("--only", "hls", "--force") == 0 and mine.read_text() == "mine"
    assert not list(out.glob("synth/vivado_rtl/*.rpt*"))


def test_refusals(out, capsys):
    def refused(status, said, *arguments):
        assert cli.run(["synth", *arguments]) == status and said in capsys.readouterr().err

    refused(2, "vivado is not on PATH", "toy.py", "--only", "implement")
    refused(2, "Did you mean vae_q8", "vae_q9")
    refused(2, "No target is called", "toy.py", "--target", "vu99p")
    refused(2, "no finished deployment", ".")
    assert not out.exists()

    deploy(DeployOptions("toy", Path("toy.py"), out))
    with sole_use(out):
        refused(2, "Another blindmap", "toy.py")
    (out / "synth").mkdir()
    (mine := out / "synth" / "mine.txt").touch()
    refused(2, "did not make it", "toy.py")
    mine.unlink()
    (out / "rtl/engine.json").write_text(json.dumps({"top": "x; exec rm", "sources": ["toy.sv"]}))
    refused(1, "could not be run", "toy.py")
    with pytest.raises(InputError, match="only letters"):
        vitis_vivado.write_vivado_project(Deployed.read(out).rtl, "clk", Target.named("vu9p"), out / "tcl")
    Path("toy.py").write_text(RECIPE.replace("Toy()", "Toy('rtl differs')"))
    refused(2, "engine.json was edited", "toy.py")
    refused(1, "rtl differs", "toy.py", "--force")


def test_parts():
    parts = {
        "xcvu9p-flga2104-2L-e": ("xcup", 1_182_240),
        "XC7Z020CLG484-1": ("xc7", 53_200),
        "xcu250-figd2104-2L-e": ("xcup", 1_728_000),
        "xcku115-flvb2104-2-i": ("xcu", None),
        "xcvc1902-vsva2197-2MP-e-S": ("", None),
    }
    for part, expected in parts.items():
        assert (Target(part, 200).fabric, Target(part, 200).capacity.get("lut")) == expected
    with pytest.raises(InputError, match="family"):
        Target("xc7z020", 200, "xc7; shell ls")
