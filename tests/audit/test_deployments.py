"""A deployment is audited as its files are now, and its claim lapses when they change."""

import json
import re
import shutil

import pytest

import blindmap
from blindmap import cli
from support.networks import tiny_trigger
from support.projects import edit


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    tiny_trigger().save(folder / "tiny.keras")
    return blindmap.deploy_model(folder / "tiny.keras", folder / "out").report.parent


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


def audit(out):
    return blindmap.audit_folders(out, out.parent / "audit", events=100)


def test_an_untouched_deployment_agrees_under_its_own_digest(out):
    claimed, found = json.loads((out / "summary.json").read_text()), audit(out)
    (design,) = found.summary["designs"]
    assert found.summary["agree"] and list(design["stages"]) == ["hls", "quantized", "emulator", "rtl"]
    assert design["digest"] == claimed["digest"] and claimed["digest"] in (out / "report.html").read_text()


def test_an_edit_to_the_cpp_is_caught_and_the_claim_lapses(out, capsys):
    header = next(f for f in sorted(out.glob("hls/firmware/weights/w*.h")) if "[6]" in f.read_text())
    before = header.read_text()
    header.write_text(re.sub(r"= \{[^,]*,", "= {0.0,", before))
    found = audit(out)
    for stage in ("quantized", "rtl"):
        assert found.summary["designs"][0]["stages"][stage]["first_mismatch"]["layer"] in ("second", "mu")
    assert f"Changed since the deployment: 'hls/firmware/weights/{header.name}'" in found.failure

    assert cli.run(["synth", str(out)]) == 1 and "rtl differs from hls" in capsys.readouterr().err
    page = (out / "report.html").read_text()
    assert "bit for bit" not in page and "has lapsed" in page
    assert json.loads((out / "summary.json").read_text())["agree"] is False

    header.write_text(before)
    assert cli.run(["synth", str(out)]) == 0 and "bit for bit" in (out / "report.html").read_text()
    assert json.loads((out / "summary.json").read_text())["agree"] is True


def test_an_edit_to_the_rtl_is_caught(out):
    stage = next(file for file in sorted(out.glob("rtl/*stage*.v")) if "shift_adder #" in file.read_text())
    stage.write_text(re.sub(r"(shift_adder #\([^)]*),0\)", r"\1,1)", stage.read_text()))
    found = audit(out)
    stages = found.summary["designs"][0]["stages"]
    assert (
        stages["rtl"]["mismatches"] and not stages["emulator"]["mismatches"] and stage.name in found.failure
    )


def test_a_harmless_edit_is_audited_and_synthesized(out):
    edit(out / "rtl/nn_tiny.sv", "module ", "// Reviewed.\nmodule ")
    assert cli.run(["synth", str(out)]) == 0
    summary, page = json.loads((out / "summary.json").read_text()), (out / "report.html").read_text()
    assert summary["agree"] and summary["lapsed"]["files"] == ["rtl/nn_tiny.sv"]
    assert "// Reviewed." in (out / "synth/vivado_rtl/nn_tiny.sv").read_text()
    assert "Its stages agree" in page and "bit for bit" not in page


def test_a_deployment_without_a_graph_or_a_digest_is_audited(out):
    summary = json.loads((out / "summary.json").read_text())
    (out / "summary.json").write_text(
        json.dumps({k: v for k, v in summary.items() if k not in ("files", "digest")})
    )
    (out / "rtl/graph.npz").unlink()
    assert audit(out).summary["designs"][0]["stages"]["rtl"]["mismatches"] == 0
