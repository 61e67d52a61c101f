"""Written projects as models: read into the graph, or refused by file and line."""

import json
import pickle
import shutil

import numpy as np
import pytest

import blindmap
from blindmap import InputError, cli
from blindmap.emulation.events import random_events
from blindmap.written.project import read_project
from support.projects import (
    activation,
    cms_project,
    dense,
    edit,
    integer_project,
    line_of,
    port,
    write_project,
)

RNG = np.random.default_rng(0)
WEIGHTS = np.array([[1, -2], [3, 0], [0, 0], [-4, 5]])
X = RNG.integers(-100, 100, (50, 4)).astype(float)


def hidden_layers():
    return [
        port(5),
        dense("a", RNG.normal(size=(5, 4)), 0.3),
        activation("r"),
        dense("b", RNG.normal(size=(4, 3))),
    ]


def convolution():
    sizes = {"in_height": 4, "in_width": 4, "n_chan": 2, "n_filt": 2, "out_height": 2, "out_width": 2}
    sizes |= {"filt_height": 3, "filt_width": 3, "stride_height": 1, "stride_width": 1}
    sizes |= dict.fromkeys(("pad_top", "pad_bottom", "pad_left", "pad_right"), 0)
    data = {"weight_data": RNG.normal(size=(3, 3, 2, 2)), "bias_data": RNG.normal(size=2)}
    layer = {"class_name": "Conv2D", "name": "c", "data_format": "channels_last", **sizes, **data}
    return [port(4, 4, 2), layer, activation("s", "sigmoid")]


@pytest.mark.parametrize(
    ("layers", "model", "config"),
    [
        (hidden_layers, {"Strategy": "Resource", "ReuseFactor": 2}, {"backend": "Vivado", "namespace": "x"}),
        (convolution, {}, {"io_type": "io_stream"}),
    ],
)
def test_the_graph_equals_the_projects_own_cpp(layers, model, config, tmp_path):
    design = blindmap.convert(write_project(tmp_path / "p", layers(), None, model, **config))
    assert design.stages == ("hls", "emulator", "rtl")
    rows = random_events(design.graph, 300, seed=1)
    expected = design.predict(rows, "hls")
    assert len(np.unique(expected)) > 20 and np.array_equal(design.predict(rows), expected)


def test_a_generated_adder_graph_is_read(tmp_path):
    project = integer_project(tmp_path / "p", WEIGHTS)
    graph = """namespace nnet {
    template <typename inp_t, typename out_t> void dense_da_2(inp_t x[4], out_t y[2]) {
        ap_fixed<9, 9> v0 = x[0]; ap_fixed<9, 9> v1 = x[1];
        ap_fixed<12, 12> v2 = v0 + bit_shift<1>(v1);
        y[0] = v2; y[1] = v2 - x[3];
    } }
    """
    source = project / "firmware/myproject.cpp"
    shift = "template <int s, int b, int i> ap_fixed<b, i + s> bit_shift(ap_fixed<b, i> x) {"
    shift += " ap_fixed<b, i + s> r; r.range() = x.range(); return r; }\n"
    edit(source, "void myproject(", f"{shift}{graph}\nvoid myproject(")
    call = "nnet::dense<input_t, result_t, config2>(input_1, layer2_out, w2, b2);"
    edit(source, call, "nnet::dense_da_2<input_t, result_t>(input_1, layer2_out);")
    assert np.array_equal(blindmap.convert(project).predict(X), X @ [[1, 1], [2, 2], [0, 0], [0, -1]])


def test_a_text_file_that_differs_from_its_header_is_refused(tmp_path, capsys):
    project = integer_project(tmp_path / "p", WEIGHTS)
    edit(project / "firmware/weights/w2.txt", "1, -2", "7, -2")
    np.save(tmp_path / "x.npy", X.reshape(-1, 2, 2))
    predict = ["predict", str(project), str(tmp_path / "x.npy"), "--out", str(tmp_path / "y.npy")]
    for command, status in [
        (predict, 2),
        ([*predict, "--stage", "hls"], 2),
        (["deploy", str(project), "--out", str(tmp_path / "out")], 2),
        (["export", str(project), "--to", "cmssw", "--out", str(tmp_path / "out")], 1),
    ]:
        assert cli.run(command) == status
        assert "w2 differs from w2.txt in 1 of 8 values" in capsys.readouterr().err
    (project / "firmware/weights/w2.txt").unlink()
    assert cli.run(predict) == 0 and np.array_equal(np.load(tmp_path / "y.npy"), X @ WEIGHTS)


@pytest.mark.parametrize("where", ["call", "template"])
def test_what_cannot_be_read_is_named_and_the_cpp_still_runs(where, tmp_path):
    project = integer_project(tmp_path / "p", WEIGHTS)
    source = project / "firmware/myproject.cpp"
    if where == "call":
        edit(
            source, "// dense\n", "// dense\n    layer2_out[0] = std::floor(layer2_out[0].to_double()) + 1;\n"
        )
    else:
        template = project / "firmware/nnet_utils/nnet_dense_latency.h"
        edit(template, "CONFIG_T>(acc[ires]);", "CONFIG_T>(acc[ires] + (ires == 0));")
    design, line = blindmap.convert(project), line_of(source, "floor" if where == "call" else "nnet::dense")
    assert design.stages == ("hls",)
    assert np.array_equal(design.predict(X, "hls"), X @ WEIGHTS + [1, 0])
    with pytest.raises(InputError, match=f"firmware/myproject.cpp, line {line}"):
        design.predict(X, "emulator")


def test_a_wrapper_is_run_and_read_or_stated_and_checked(tmp_path):
    project = cms_project(tmp_path / "p", WEIGHTS)
    x = np.vstack([X, 9 * X])
    outputs = np.clip(np.floor((x - 3) / 2), -128, 127) @ WEIGHTS
    expected = np.minimum(np.square(outputs).sum(axis=1, keepdims=True), 2**17 - 0.25)
    design = blindmap.convert(project)
    for each in (design, pickle.loads(pickle.dumps(design))):
        assert all(np.array_equal(each.predict(x, stage), expected) for stage in ("hls", "emulator"))

    stated = '[stated]\noffset = 3\nshift = 1\nsum_of_squares = "ap_fixed<20,18,AP_TRN,AP_SAT>"\n'
    (config := tmp_path / "stated.toml").write_text(stated)
    assert np.array_equal(blindmap.convert(project, config=config).predict(x), expected)
    config.write_text(stated.replace("offset = 3", "offset = 4"))
    with pytest.raises(InputError, match=r"\[stated\]"):
        blindmap.convert(project, config=config).predict(x)
    config.write_text("wrapper = false")
    assert np.array_equal(blindmap.convert(project, config=config).predict(X), X @ WEIGHTS)


def test_a_project_is_deployed_as_a_copy(tmp_path, capsys):
    project = cms_project(tmp_path / "v1.2", WEIGHTS)
    before = sorted(project.rglob("*"))
    assert cli.run(["deploy", str(project), "--out", str(tmp_path / "out"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["model"] == "v1.2" and "hls/wrapper.cpp" in summary["files"]
    assert [summary["stages"][stage]["mismatches"] for stage in ("emulator", "rtl")] == [0, 0]
    assert cli.run(["audit", str(tmp_path / "out"), "--out", str(tmp_path / "audit")]) == 0
    assert cli.run(["synth", str(tmp_path / "out")]) == 0
    for options in (
        ["--out", str(project / "build")],
        ["--precision", "ap_fixed<9,3>", "--out", str(tmp_path / "o")],
    ):
        assert cli.run(["deploy", str(project), *options]) == 2
    assert sorted(project.rglob("*")) == before


def test_a_copy_of_a_project_needs_no_new_build(tmp_path, monkeypatch):
    project, x = integer_project(tmp_path / "project", np.array([[3], [-5]])), np.array([[1.0, 2.0]])
    assert read_project(project).predict(x).tolist() == [[-7]]
    monkeypatch.setattr("blindmap.toolchain.csim._compile", None)
    assert read_project(shutil.copytree(project, tmp_path / "copy")).predict(x).tolist() == [[-7]]


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_clang_compiles_one_project_after_another(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    monkeypatch.setenv("BLINDMAP_CACHE", str(tmp_path / "cache"))
    for weight in (3, 4):
        project = integer_project(tmp_path / str(weight), np.array([[weight], [-5]]))
        assert read_project(project).predict(np.array([[1.0, 2.0]])).tolist() == [[weight - 10]]
