"""Projects as stock hls4ml writes them."""

import json
import re

import numpy as np
import pytest

from blindmap import cli
from blindmap.budget.count import count_budget
from blindmap.hls.settings import Target
from support.bounded_streams import BoundedProject
from support.projects import activation, dense, edit, port, write_project
from synthesis import samples

VU9P = Target.named("vu9p")


def weights(*shape):
    return np.random.default_rng(0).integers(1, 1000, shape) / 1024


def wide(folder, backend="Vivado", inputs=128, outputs=64, io_type="io_parallel", **options):
    layers = [port(inputs), dense("wide", weights(inputs, outputs)), activation("rectified")]
    write_project(folder, layers, {"wide": options}, backend=backend, io_type=io_type)
    return folder


def advised_reuse(excess):
    return int(re.search(r"ReuseFactor of (?:at least )?([\d,]+)", excess.remedy)[1].replace(",", ""))


def test_vivado_hls_refuses_8192_products_and_the_advice_is_enough(tmp_path):
    budget = count_budget(wide(tmp_path / "latency"), VU9P)
    (excess,) = (each for each in budget.excesses if each.of == "tool")
    assert (budget.fits, budget.tool, excess.layer) == (False, "Vivado HLS", "wide")
    figures = budget.to_json()
    assert (figures["largest_partition"], figures["multipliers"], figures["widest_port"]) == (
        8192,
        8192,
        2048,
    )

    folded = count_budget(
        wide(tmp_path / "folded", Strategy="Resource", ReuseFactor=advised_reuse(excess)), VU9P
    )
    layer = folded.layers[0]
    assert folded.fits and (layer.multipliers, layer.ram_bits, layer.largest_unrolled_loop) == (
        4096,
        8192 * 16,
        4096,
    )
    assert count_budget(wide(tmp_path / "at the limit", inputs=64), VU9P).fits


def test_vitis_only_grows_slow_and_a_report_shows_which_tool_was_used(tmp_path):
    big = Target.named("vu13p")
    budget = count_budget(wide(tmp_path / "vitis", "Vitis"), big)
    assert budget.fits and "'wide'" in budget.cautions[0] and "ReuseFactor of 2" in budget.cautions[0]

    folder = wide(tmp_path / "vivado")
    assert not count_budget(folder, big).fits
    (report := folder / "myproject_prj/solution1/syn/report/csynth.xml").parent.mkdir(parents=True)
    report.write_text(samples.csynth_xml())
    assert count_budget(folder, big).tool == "Vitis HLS"
    report.unlink()
    edit(folder / "project.tcl", "maximum_size 4096", "maximum_size 8192")
    assert count_budget(folder, big).fits


def test_a_small_part_is_passed_and_the_advice_is_enough(tmp_path):
    small = Target.named("zynq7020")
    (excess,) = count_budget(wide(tmp_path / "latency", "Vitis", 32, 32), small).excesses
    assert (excess.of, excess.layer) == ("part", "wide") and "DSP" in excess.reason
    for name, reuse, fits in (
        ("advised", advised_reuse(excess), True),
        ("half", advised_reuse(excess) // 2, False),
    ):
        folder = wide(tmp_path / name, "Vitis", 32, 32, Strategy="Resource", ReuseFactor=reuse)
        assert count_budget(folder, small).fits is fits
    assert count_budget(tmp_path / "latency", Target("xcunheard-of", 200)).fits is None


@pytest.mark.parametrize(
    ("backend", "io_type", "inputs", "is_over"),
    [
        ("Vitis", "io_stream", 256, False),
        ("Vitis", "io_stream", 257, True),
        ("Vitis", "io_parallel", 257, False),
        ("Vivado", "io_parallel", 4096, False),
        ("Vivado", "io_parallel", 4097, True),
    ],
)
def test_each_tools_widest_word(tmp_path, backend, io_type, inputs, is_over):
    folder = wide(tmp_path, backend, inputs, 1, io_type, Strategy="Resource", ReuseFactor=inputs)
    budget = count_budget(folder, VU9P)
    assert budget.widest_port == 16 * inputs
    assert any(f"{16 * inputs:,} bits" in each.reason for each in budget.excesses) == is_over


def test_a_layer_of_the_users_own_leaves_the_fit_open(tmp_path):
    folder = wide(tmp_path, "Vitis", 4, 4)
    own = "template <class A, class B, class C> void squared(A *x, B *y) "
    own += "{ for (int i = 0; i < 4; i++) y[i] = x[i] * x[i]; }\n"
    edit(folder / "firmware/myproject.cpp", "void myproject(", f"{own}void myproject(")
    edit(folder / "firmware/myproject.cpp", "nnet::relu", "squared")
    budget = count_budget(folder, VU9P)
    assert (budget.fits, budget.uncounted) == (None, ("rectified",)) and "squared" in budget.cautions[0]


def test_a_skip_round_a_convolution_stalls_if_it_cannot_hold_a_window(tmp_path):
    sizes = {"in_height": 5, "in_width": 6, "out_height": 5, "out_width": 6, "n_chan": 2, "n_filt": 2}
    window = {"filt_height": 3, "filt_width": 3, "stride_height": 1, "stride_width": 1}
    window |= {f"pad_{side}": 1 for side in ("top", "bottom", "left", "right")}
    convolution = {"name": "conv", "class_name": "Conv2D", "data_format": "channels_last"} | sizes | window
    convolution |= {"weight_data": weights(3, 3, 2, 2), "bias_data": np.zeros(2)}
    joined = {"name": "sum", "class_name": "Merge", "op": "add", "inputs": ["first", "conv"]}
    folder = tmp_path / "hls"
    write_project(folder, [port(5, 6, 2), activation("first"), convolution, joined], io_type="io_stream")
    bounded, source = BoundedProject(folder, [60, 60], tmp_path), folder / "firmware/myproject.cpp"
    text = source.read_text()
    skip = re.search(r"nnet::add<.*>\((\w+),", text)[1]

    def deadlocks(depth):
        source.write_text(re.sub(rf"(variable={skip} depth=)\d+", rf"\g<1>{depth}", text))
        return count_budget(folder, VU9P).deadlocks

    # The first window ends a row and two pixels in. The C++ can hold two of those outside the FIFO.
    assert (deadlocks(7), deadlocks(8)) == (True, False)
    assert [bounded.run(np.ones((3, 60)), **{skip: depth}) is None for depth in (5, 8)] == [True, False]


def test_an_audit_names_the_layer_and_synth_does_not_start(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_project(tmp_path / "project", [port(65), dense("wide", np.eye(65, 64) / 2)], backend="Vivado")
    assert cli.run(["audit", "project", "--stage", "emulator", "--json"]) == 0
    (design,) = json.loads(capsys.readouterr().out)["designs"]
    assert (design["hls_budget"]["fits"], design["hls_budget"]["layers"][0]["name"]) == (False, "wide")
    assert "over budget" in (tmp_path / "build/audit/report.html").read_text()

    assert (
        cli.run(
            ["deploy", "project", "--out", "deployed", "--score", "output:0", "--rtl-events", "20", "--json"]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["hls_budget"]["fits"] is False
    (tool := tmp_path / "bin" / "vivado_hls").parent.mkdir()
    tool.write_text(f'#!/bin/sh\ntouch "{tmp_path}/started"\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    assert cli.run(["synth", "deployed", "--only", "hls"]) == 1
    assert "'wide'" in capsys.readouterr().err and not (tmp_path / "started").exists()
    assert cli.run(["synth", "deployed", "--only", "hls", "--force"]) == 1
    assert "without writing" in capsys.readouterr().err and (tmp_path / "started").exists()


def test_advice_respects_the_width_of_a_row_of_weights(tmp_path):
    options = {"Precision": {"weight": "ap_fixed<18,6>"}}
    (excess,) = (
        x for x in count_budget(wide(tmp_path / "before", **options), VU9P).excesses if x.of == "tool"
    )
    after = wide(tmp_path / "after", Strategy="Resource", ReuseFactor=advised_reuse(excess), **options)
    assert advised_reuse(excess) == 4 and count_budget(after, VU9P).fits


def test_weights_that_come_by_a_port_are_no_input(tmp_path):
    layers, model = [port(128), dense("wide", weights(128, 64))], {"Strategy": "Resource", "ReuseFactor": 128}
    write_project(tmp_path, layers, model=model | {"BramFactor": 1000}, backend="Vivado")
    budget = count_budget(tmp_path, VU9P)
    assert "w2[8192]" in (tmp_path / "firmware/myproject.h").read_text()
    assert budget.fits and budget.to_json()["widest_port"] == 128 * 16
