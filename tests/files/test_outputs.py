"""Only our own files are replaced, however the last run ended."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from blindmap import InputError, cli
from blindmap.files import Outputs, atomic_folder, forcing, sole_use
from synthesis import samples

OLD_MARK = "blindmap replaces this folder whole. Keep your files elsewhere.\n"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("toy.py").write_text("from synthesis.toy import Toy\nrecipe = Toy()\n")


def put(files, folder="."):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def write(**files):
    with atomic_folder(Path("rtl")) as folder:
        put({name.replace("_", "/"): text for name, text in files.items()}, folder)


def held(folder="rtl"):
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_a_folder_loses_our_old_files_and_keeps_the_users():
    write(top="1", sim_probe="1", old_deep_file="1")
    put({"wrapper": "mine", "sim/bench": "mine"}, "rtl")
    write(top="2")
    assert held() == {"top": "2", "wrapper": "mine", "sim/bench": "mine"} and not Path("rtl/old").exists()
    with forcing(), pytest.raises(InputError, match="wrapper exists and blindmap did not make it"):
        write(top="3", wrapper="3")
    assert held()["top"] == "2"


def test_an_edit_is_refused_until_forced_or_removed():
    write(top="1", core="1")
    put({"core": "edited"}, "rtl")
    with pytest.raises(InputError, match=r"core was edited.*--force"):
        write(top="2")
    assert held() == {"top": "1", "core": "edited"}
    with forcing():
        write(top="2")
    assert held() == {"top": "2"}
    Path("rtl/top").unlink()
    write(top="3")


def test_a_folder_with_the_old_mark_loses_nothing_and_never_refuses():
    put({".blindmap": OLD_MARK, "top": "0", "stage9": "0", "wrapper": "mine"}, "rtl")
    write(top="1")
    assert held() == {"top": "1", "stage9": "0", "wrapper": "mine"}
    write(stage9="2")
    assert held() == {"stage9": "2", "wrapper": "mine"}


@pytest.mark.parametrize("manifest", [{"format": 2}, {"files": {"../toy.py": None}}, {"files": 3}])
def test_a_manifest_that_is_newer_or_wrong_removes_nothing(manifest):
    put({".blindmap": json.dumps(manifest), "top": "1"}, "rtl")
    with pytest.raises(InputError, match=r"is damaged|has format 2; upgrade"):
        write(top="2")
    assert held() == {"top": "1"} and Path("toy.py").exists()


def test_a_killed_run_does_not_stop_the_next():
    killed = (
        "import os, pathlib\nfrom blindmap.files import Outputs, sole_use\nout = pathlib.Path('out')\n"
        "with sole_use(out), Outputs(out, ['a', 'b']).replacing():\n"
        "    (out / 'a').write_text('half')\n    os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", killed], check=False).returncode == 9
    with sole_use(Path("out")), Outputs(Path("out"), ["a", "b"]).replacing():
        put({"b": "whole"}, "out")
    assert held("out") == {"b": "whole"}


def test_one_command_does_not_replace_anothers_results():
    with Outputs(Path("out"), ["summary.json"], "deploy").replacing():
        put({"summary.json": "{}"}, "out")
    with forcing(), pytest.raises(InputError, match="another command's"):
        Outputs(Path("out"), ["summary.json"], "sweep").check()


@pytest.mark.parametrize("edited", ["rtl/toy.sv", "hls/project.tcl", "summary.json", "report.html"])
def test_deploy_spares_a_wrapper_and_refuses_an_edit(edited, capsys):
    command = ["deploy", "toy.py", "--out", "out"]
    assert cli.run(command) == 0
    put({"rtl/my_wrapper.v": "mine"}, "out")
    assert cli.run(command) == 0
    ours = held("out")
    put({edited: "edited"}, "out")
    assert cli.run(command) == 2 and f"{edited} was edited" in capsys.readouterr().err
    assert held("out") == ours | {edited: "edited"}
    assert cli.run([*command, "--force", "--score", "nonsense"]) == 2 == cli.run(command)
    assert cli.run([*command, "--force"]) == 0 and held("out") == ours
    assert ours["rtl/my_wrapper.v"] == "mine"


def test_an_unlisted_report_does_not_pass_for_the_new_designs():
    assert cli.run(["deploy", "toy.py", "--out", "out"]) == 0
    put({".blindmap": OLD_MARK, "vivado_rtl/timing.rpt": samples.timing(), "notes": "mine"}, "out/synth")
    assert cli.run(["reports", "out"]) == 0 == cli.run(["deploy", "toy.py", "--out", "out"])
    assert cli.run(["reports", "out"]) == 2
    assert held("out/synth") == {"vivado_rtl/timing.rpt.earlier": samples.timing(), "notes": "mine"}


@pytest.mark.parametrize(
    "command",
    [
        "predict absent.keras absent.npy --out toy.py/y.npy",
        "retention absent.csv --reference a --report toy.py/r.html",
        "generate qcd --out toy.py/jets.npz",
        "dqm simulate --lumisections 0 --out toy.py/run.npz",
        "dqm study --quick --out toy.py/study",
        "battery quick --out toy.py/battery",
        "sweep vae_q8 --out toy.py/sweep",
    ],
)
def test_the_output_is_checked_before_any_work(command, capsys):
    assert cli.run(command.split()) == 2
    assert (said := capsys.readouterr().err).count("\n") == 1
    assert "cannot be written to" in said or "needs pythia8mc" in said


def test_a_claimed_folder_adopts_no_file_that_comes_later(tmp_path):
    (tmp_path / "summary.json").write_text("an earlier release's")
    (outputs := Outputs(tmp_path, ["summary.json", "report.html"], adopt=True)).claim()
    assert outputs.listed() == ["summary.json"]
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html exists and blindmap did not make it"):
        outputs.check()
