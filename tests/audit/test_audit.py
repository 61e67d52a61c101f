"""`blindmap audit` on projects that hls4ml writes, with RTL of our own that has Vitis's ports."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import blindmap
from blindmap import cli
from blindmap.data.level1 import random_level1, write_level1
from support.projects import edit, integer_project, line_of
from support.vendor_rtl import DenseRtl, needs_ghdl

WEIGHTS = np.array([[1], [3], [0], [-4]])
SOLUTION = "myproject_prj/solution1/syn"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return integer_project(tmp_path_factory.mktemp("audit") / "project", WEIGHTS)


@pytest.fixture
def project(written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).integers(-100, 100, (60, 4))
    x[:5, 0], x[7, 1] = 0, 300
    np.save("x.npy", x)
    return shutil.copytree(written, tmp_path / "project")


def audit(capsys, *arguments):
    status = cli.run(["audit", *map(str, arguments), "--json"])
    printed = capsys.readouterr()
    return status, printed.out and json.loads(printed.out), printed.err


def test_every_stage_runs_and_the_folder_is_left_alone(project, capsys, tmp_path):
    DenseRtl(WEIGHTS).write(project / SOLUTION / "verilog")
    before = sorted(project.rglob("*"))
    status, summary, _ = audit(capsys, project, "--data", "x.npy", "--threshold", 50)
    (design,), out = summary["designs"], tmp_path / "build/audit"
    assert status == 0 and summary["agree"] is True and sorted(project.rglob("*")) == before
    assert summary == json.loads((out / "summary.json").read_text())
    counts = {stage: (each["events"], each.get("mismatches")) for stage, each in design["stages"].items()}
    assert counts == {"hls": (60, None), "emulator": (60, 0), "rtl": (60, 0), "vendor": (60, 0)}
    assert design["stages"]["vendor"]["latency_cycles"] == 2
    expected = (np.load("x.npy").clip(-128, 127) @ WEIGHTS).ravel()
    assert all(np.array_equal(pq.read_table(out / "scores.parquet")[stage], expected) for stage in counts)
    assert design["thresholds"][0]["kept"] == (expected >= 50).sum()
    assert design["ignored_inputs"] == ["input_1[2]"]
    assert [(c["input"], c["events"], c["how"]) for c in design["clipped_inputs"]] == [
        ("input_1[1]", 1, "saturates")
    ]
    assert design["overflows"][0]["saturations"] == 1
    assert design["digest"] in (out / "report.html").read_text()
    assert {"firmware/weights/w2.h", "vendor/myproject.v"} <= set(design["files"])

    assert cli.run(["predict", str(project), "x.npy", "--stage", "vendor", "--out", "y.npy"]) == 0
    assert np.array_equal(np.load("y.npy").ravel(), expected)


def test_a_changed_weight_in_a_header_exits_1(project, capsys):
    rtl = DenseRtl(WEIGHTS).write(project.parent / "rtl")
    edit(project / "firmware/weights/w2.h", "{1, 3", "{2, 3")
    status, summary, said = audit(capsys, project, "--vendor", rtl, "--data", "x.npy", "--stage", "vendor")
    line = line_of(project / "firmware/myproject.cpp", "nnet::dense")
    assert status == 1 and summary["agree"] is False
    assert f"event 5 (event 5 of x), layer 'dense' (firmware/myproject.cpp, line {line})" in said
    assert "w2[0], which is 2 in place of 1" in said
    assert audit(capsys, project, "--stage", "emulator")[0] == 1


@pytest.mark.parametrize(
    ("language", "fault", "cause"),
    [
        ("verilog", "flipped_bit", "vendor differs from hls on 60 of 60 events. First at event 0"),
        ("verilog", "never_valid", "layer2_out_0_ap_vld"),
        ("verilog", "late", "The latency is 3 cycles at the ports, but"),
        pytest.param("vhdl", "flipped_bit", "vendor differs from hls", marks=needs_ghdl),
    ],
)
def test_faulty_foreign_rtl_exits_1(project, capsys, language, fault, cause):
    DenseRtl(WEIGHTS, language=language, fault=fault).write(project / SOLUTION / language)
    status, summary, said = audit(capsys, project, "--data", "x.npy", "--stage", "vendor")
    assert status == 1 and summary["agree"] is False and cause in said


def test_cpp_that_cannot_be_read_is_no_agreement(project, capsys):
    edit(project / "firmware/myproject.cpp", "// dense\n", "// dense\n layer2_out[0] = std::exp(1.0);\n")
    (project / "tb_data/tb_input_features.dat").write_text("1 2 3 4\r\n\r\n5 6 7 8 \r\n")
    status, summary, said = audit(capsys, project)
    assert status == 0 and summary["agree"] is None and "firmware/myproject.cpp, line" in said
    assert summary["designs"][0]["stages"] == {"hls": {"events": 2}}
    assert audit(capsys, project, "--stage", "emulator")[0] == 2


def test_recorded_bits_and_versions_on_level1_events(tmp_path, capsys):
    # MET in GeV, and in the second version the leading jet too.
    weights = np.zeros((2, 57, 1))
    weights[:, 0], weights[1, 27] = 1, 1
    old, new = (integer_project(tmp_path / v / "prj", w) for v, w in zip(("a", "b"), weights, strict=True))
    events = random_level1(400)
    fired = events.columns["met_pt"] // 2 >= 20
    wrong = np.flatnonzero(fired)[3]
    events = replace(events, bits={"bit_7": fired ^ (np.arange(400) == wrong)}, numbered=True)
    write_level1({"l1": events}, tmp_path / "l1.parquet", class_column=False)
    found = blindmap.audit_folders(
        [old, new],
        tmp_path / "out",
        data=tmp_path / "l1.parquet",
        threshold=[20, 40],
        recorded=[7, "none"],
        stage="emulator",
    )
    first, second = found.summary["designs"]
    assert not found.failure and (first["name"], second["name"]) == ("a/prj", "b/prj")
    assert [[each["event"] for each in row["differing"]] for row in first["recorded"]["rows"]] == [
        [wrong]
    ] * 2
    assert len(first["ignored_inputs"]) == 56 and "jet0_pt" not in second["ignored_inputs"]
    page = found.report.read_text()
    assert page.index("What changed from") < page.index("Stages: ") and "<iframe" in found._repr_html_()


def test_bad_input_exits_2_and_names_the_place(project, capsys, tmp_path):
    words = ["0" * 16] * 8 + ["0" * 8] * 48 + ["0" * 64, "0" * 128, "0"]
    lines = [f"{n:04} {' '.join(words)}\n" for n in range(3)]
    (tmp_path / "cut.txt").write_text("".join(lines)[:-200])
    (tmp_path / "gap.txt").write_text(lines[0] + lines[1].replace(" 00000000 ", " ", 1) + lines[2])
    (tmp_path / "empty").mkdir()
    (project / "tb_data/tb_input_features.dat").write_text("1 2 3 4\n1 2 3\n")
    np.save("wide.npy", np.zeros((9, 5)))
    for said, *arguments in [
        ("empty holds no hls4ml project", "empty"),
        ("line 3", project, "--data", "cut.txt"),
        ("line 2", project, "--data", "gap.txt"),
        ("tb_input_features.dat, line 2", project),
        ("takes 4 numbers an event", project, "--data", "wide.npy"),
        ("writes nothing into", project, "--out", project / "audit"),
        ("whole number", project, "--threshold", "1.5"),
        ("one threshold for each bit", project, "--recorded", "421-425", "--threshold", "1"),
        ("need Level-1 events", project, "--data", "x.npy", "--recorded", "4", "--threshold", "1"),
        ("no RTL from Vitis", project, "--stage", "vendor"),
        ("Give two folders", project, "--reference", "x"),
    ]:
        status, _, error = audit(capsys, *arguments)
        assert status == 2 and said in error, error
    assert not (tmp_path / "build").exists()
