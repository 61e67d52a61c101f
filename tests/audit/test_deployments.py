"""A deployment is audited as its files are now, and its earlier result is marked out of date."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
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
    assert "bit for bit" not in page and "is out of date" in page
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


def test_a_second_audit_and_a_first_predict_load_no_framework_and_compile_nothing(out, tmp_path):
    np.save(tmp_path / "x.npy", x := np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32))
    assert audit(out).summary["agree"]
    script = (
        "import sys, blindmap; from blindmap import cli; "
        "assert cli.run(['predict', 'moved', 'x.npy', '--out', 'y.npy']) == 0; "
        "print('next', file=sys.stderr); "
        "assert cli.run(['audit', 'moved', '--events', '100', '--out', 'again']) == 0; "
        "assert not {'keras', 'tensorflow', 'torch', 'hls4ml'} & set(sys.modules)"
    )
    child = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    assert "Compiling" not in child.stderr and "Reading" not in child.stderr.partition("next")[0]
    assert "equals the saved model" in child.stdout
    assert np.array_equal(np.load(tmp_path / "y.npy"), blindmap.convert(out).predict(x, "hls"))


def test_predict_follows_edited_cpp_and_reads_it_once(out, tmp_path, capsys):
    np.save(tmp_path / "x.npy", x := np.random.default_rng(0).normal(size=(9, 4)))

    def predict():
        assert cli.run(["predict", str(out), str(tmp_path / "x.npy"), "--out", str(tmp_path / "y.npy")]) == 0
        return np.load(tmp_path / "y.npy"), capsys.readouterr().err

    before, _ = predict()
    header = next(f for f in sorted(out.glob("hls/firmware/weights/w*.h")) if "[6]" in f.read_text())
    header.write_text(re.sub(r"= \{[^,]*,", "= {0.0,", header.read_text()))
    header.with_suffix(".txt").unlink()
    (first, said), (second, said_again) = predict(), predict()
    assert "Reading" in said and "Reading" not in said_again
    assert np.array_equal(first, second) and not np.array_equal(first, before)
    assert np.array_equal(first, blindmap.convert(out).predict(x, "hls"))


def test_skipped_stages_are_named_and_later_commands_say_what_is_missing(original, out, capsys):
    deploy = ["deploy", str(original.parent / "tiny.keras"), "--out", str(out)]
    assert cli.run([*deploy, "--stages", "quantized,emulator"]) == 0
    summary = json.loads((out / "summary.json").read_text())
    assert summary["agree"] and summary["skipped"] == ["float", "hls", "rtl"] and not (out / "rtl").exists()
    assert list(summary["stages"]) == ["quantized", "emulator"]
    assert not {"float", "hls", "rtl"} & set(pq.read_schema(out / "scores.parquet").names)
    for text in (capsys.readouterr().out, (out / "report.html").read_text()):
        assert "not checked: float, hls and rtl" in text and "The emulator equals the quantized model" in text
        assert "C simulation" not in text and "latency" not in text

    found = audit(out)
    assert list(found.summary["designs"][0]["stages"]) == ["hls", "quantized", "emulator"]
    assert found.summary["agree"] and "has no RTL" in found.warnings[0]
    elsewhere = ["--out", str(out.parent / "else")]
    for command in (
        ["synth"],
        ["export", "--to", "vhdl", *elsewhere],
        ["audit", "--stage", "rtl", *elsewhere],
    ):
        assert cli.run([*command, str(out)]) == 2 and "--stages left out rtl" in capsys.readouterr().err

    alone = blindmap.deploy_model(deploy[1], out, stages="emulator")
    assert alone.summary["agree"] is alone.summary["faithful"] is None
    assert "bit for bit" not in alone.report.read_text()
    for words, cause in [
        (("float",), "needs emulator or hls"),
        (("emulater",), "Did you mean 'emulator'"),
        (("hls", "--rtl-events", "5"), "--rtl-events needs the rtl stage"),
        (("hls", "--waves"), "--waves needs the rtl stage"),
        (("hls", "--max-changed", "0"), "need quantized"),
    ]:
        assert cli.run([*deploy, "--stages", *words]) == 2 and cause in capsys.readouterr().err


def test_the_rtl_runs_only_its_share(original, out):
    found = blindmap.deploy_model(
        original.parent / "tiny.keras", out, stages=["emulator", "rtl"], rtl_events=7
    )
    rtl, table = found.summary["stages"]["rtl"], pq.read_table(out / "scores.parquet")
    assert (rtl["events"], rtl["cocotb_events"], rtl["mismatches"]) == (7, 7, 0)
    assert "The RTL equals the emulator bit for bit on 7 of the 3,000 events" in found.findings[1]
    ran = table.drop_null()
    assert len(ran) == 7 and ran["rtl"] == ran["emulator"] and ran["event"][-1] == table["event"][-1]
