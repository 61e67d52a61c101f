"""An export takes a design's own inputs to its decisions."""

import json
import runpy
import shutil
import subprocess
import sys
from fractions import Fraction
from math import floor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blindmap
from blindmap import InputError, Scaling, bundled
from blindmap.data.level1 import random_level1
from blindmap.emulation import Emulator
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from blindmap.runner.fixed_scaling import in_fixed_point
from blindmap.runner.score import ScoreRule
from blindmap.runner.trigger import WholeTrigger
from blindmap.toolchain import csim
from support.projects import edit, integer_project
from support.vendor_rtl import needs_ghdl

RNG = np.random.default_rng(0)
WEIGHTS = np.array([[3, -5], [7, 2], [-1, 4]])
MEAN, SCALE, THRESHOLDS = [600.3, -0.02, 9], [0.7, 0.0031, 2], [20_000, 300_000]
EVENTS = RNG.normal(0, 50, (200, 3)) * SCALE + MEAN
SETTINGS = f'score = "squares"\nthresholds = {THRESHOLDS}\n[scaling]\nmean = {MEAN}\nscale = {SCALE}'
CALLER = """#include <any>
#include <dlfcn.h>
#include <utility>
#include "ap_fixed.h"
#include "emulator.h"
int main(int, char **argv) {
    auto model = ((hls4mlEmulator::Model * (*)()) dlsym(dlopen(argv[1], RTLD_NOW), "create_model"))();
    ap_fixed<18, 13> input[57];
    std::pair<ap_fixed<18, 14, AP_RND_CONV, AP_SAT>, ap_ufixed<18, 14>> result;
    for (int i = 0; double value = 1; i = (i + 1) % 57) {
        if (!(std::cin >> value)) return 0;
        input[i] = value;
        if (i < 56) continue;
        model->prepare_input(input), model->predict(), model->read_result(&result);
        std::cout << result.second.to_float() * 16 << " ";
    }
}"""


def passing(to, size):
    nodes = Node("x", ops.Input(), (), (size,), to), Node("y", ops.Cast(), ("x",), (size,), to)
    return Graph(nodes, ("y",))


@settings(max_examples=40)
@given(
    st.integers(0, 1 << 30),
    st.sampled_from(Rounding),
    st.sampled_from(Overflow),
    st.sampled_from([None, "ap_int<9>"]),
)
def test_a_scaling_in_the_graph_equals_the_designs_and_is_near_the_stated_one(seed, rounding, overflow, port):
    rng = np.random.default_rng(seed)
    to = Format(bool(rng.integers(2)), int(rng.integers(-2, 6)), int(rng.integers(3, 9)), rounding, overflow)
    scale, network = 10 ** rng.uniform(-2, 2, 5), passing(to, 5)
    stated = Scaling(scale * rng.normal(0, 5, 5), scale, port)
    fixed = in_fixed_point(stated, network, False)
    z = rng.normal(size=(300, 5)) * 2.0**to.integer * rng.choice([0.3, 1, 30], (300, 1))
    x = (z * scale + stated.mean).astype(np.float32)
    whole = WholeTrigger(network, fixed, ScoreRule("squares"), (1, 40, 1 << 60))
    assert np.array_equal(
        Emulator(whole.graph).predict(x), whole.results(Emulator(network).predict(fixed.apply(x)))
    )
    again = in_fixed_point(Scaling(**fixed.to_json()), network, False)
    assert again.groups == fixed.groups
    inside = np.abs(z) < 2.0**to.integer
    assert port or np.abs(fixed.apply(x) - stated.apply(x))[inside].max() < to.step / 500 + 2.0 ** (
        to.integer - 17
    )


def test_a_stored_scaling_keeps_its_numbers():
    """design.json holds only the mean, scale and port, so what is derived from those must not change."""
    fixed = in_fixed_point(
        Scaling([600.3], [0.7]), passing(Format(True, 2, 5, overflow=Overflow.SAT), 1), False
    )
    mean, gain = Fraction(round(600.3 * 2**17), 2**17), Fraction(round(2**17 / 0.7), 2**17)
    assert (fixed.mean, fixed.scale) == ((mean,), (1 / float(gain),))
    assert fixed.port == "ap_fixed<28,11,AP_RND_CONV,AP_SAT>"
    assert fixed.apply(np.array([[601.125]])) == floor((Fraction(601.125) - mean) * gain * 2**17) / 2**17
    with pytest.raises(InputError, match="with no modes"):
        in_fixed_point(Scaling([0], [1], "ap_fixed<8,4,AP_TRN>"), passing(Format(True, 2, 5), 1), False)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = integer_project(tmp_path_factory.mktemp("whole") / "project", WEIGHTS)
    (folder / "blindmap.toml").write_text(SETTINGS)
    return folder


def audit(folder, tmp_path, events=EVENTS, **options):
    np.save(tmp_path / "x.npy", events)
    return blindmap.audit_folders(folder, tmp_path / "audit", data=tmp_path / "x.npy", **options)


def test_patterns_hold_the_scaling_score_and_decisions_and_are_proved(project, tmp_path):
    blindmap.export_design(project, "patterns", out := tmp_path / "out")
    design, exported = blindmap.convert(project), blindmap.convert(out)
    fires = design.decisions(EVENTS)
    assert (
        np.array_equal(exported.decisions(EVENTS, "rtl"), fires) and 0 < fires[:, 1].sum() < fires[:, 0].sum()
    )
    found = audit(out, tmp_path, prove=True)
    assert not found.failure and found.summary["designs"][0]["stages"]["rtl"]["proof"]["status"] == "equal"

    edit(out / "design.json", str(THRESHOLDS[1]), str(THRESHOLDS[0]))
    with pytest.raises(blindmap.CheckFailed, match="score or decisions are not those of its own outputs"):
        blindmap.convert(out).predict(EVENTS, "rtl")


def test_the_engine_is_exported_between_its_scaling_and_its_decision(project, tmp_path, monkeypatch):
    blindmap.deploy_model(project, tmp_path / "folded", rtl="folded", stages="hls,emulator,rtl", rtl_events=8)
    monkeypatch.setattr("blindmap.comparison.run.bench_vectors", lambda design: EVENTS)
    stages = blindmap.export_design(tmp_path / "folded", "vivado-ip", out := tmp_path / "ip", name="net")[
        "stages"
    ]
    assert (stages["rtl"]["events"], stages["rtl"]["mismatches"]) == (len(EVENTS), 0)
    assert {"net_scaler.sv", "net_decider.sv"} < {file.name for file in out.glob("hdl/*")}
    monkeypatch.setitem(sys.modules, "pynq", SimpleNamespace(allocate=None))
    with pytest.raises(ValueError, match="Give unscaled floats"):
        runpy.run_path(out / "net_driver.py")["_checked"](blindmap.convert(project).encode(EVENTS))


def test_a_scaling_that_fits_no_port_names_the_cause():
    with pytest.raises(InputError, match=r"input 1 has a scale of 1e-09 and input 0 reaches 1e\+03"):
        in_fixed_point(Scaling([999, 0], [1, 1e-9], "ap_int<12>"), passing(Format(True, 2, 5), 2), False)
    with pytest.raises(InputError, match=r"has 32 bits, which is too wide"):
        in_fixed_point(Scaling([0], [1], "ap_int<12>"), passing(Format(True, 15, 16), 1), False)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_constant_input_is_standardized_to_zero(kind):
    rows = np.full((5000, 2), 0.1, kind)
    assert not Scaling.standardizing(rows).apply(rows).any()


def test_a_scaling_in_floating_point_stays_so_until_it_is_exported(project, tmp_path, caplog):
    folder = shutil.copytree(project, tmp_path / "float")
    (folder / "blindmap.toml").write_text(f'{SETTINGS}\nport = "float"')
    assert blindmap.convert(folder).scaling.scale == tuple(SCALE) != blindmap.convert(project).scaling.scale
    blindmap.export_design(folder, "cmssw", tmp_path / "out")
    assert "rounded to fixed point" in caplog.text
    assert np.array_equal(
        blindmap.convert(tmp_path / "out").scores(EVENTS), blindmap.convert(project).scores(EVENTS)
    )


@pytest.fixture(scope="module")
def level1(tmp_path_factory):
    weights = RNG.integers(-3, 6, (57, 1)) * (np.arange(57) % 4 < 1)[:, None]
    folder = integer_project(tmp_path_factory.mktemp("level1") / "mine", weights)
    scaling = f"mean = {[3.3] * 57}\nscale = {[1.5] * 57}"
    (folder / "blindmap.toml").write_text(
        f'thresholds = [150]\n[inputs]\nkind = "Level-1 events"\n[scaling]\n{scaling}'
    )
    return folder


@needs_ghdl
def test_level1_vhdl_takes_the_global_triggers_words(level1, tmp_path, monkeypatch):
    monkeypatch.setattr("blindmap.comparison.run.RANDOM_EVENTS", 60)
    blindmap.export_design(level1, "vhdl", out := tmp_path / "out", name="net")
    entity, rows = (out / "hdl/net.vhd").read_text(), random_level1(60).rows()
    assert all(port in entity for port in ("muons_7 :", "etmiss :", "anomaly_score :", "decisions :"))
    fires = blindmap.convert(level1).decisions(rows)
    assert np.array_equal(blindmap.convert(out).decisions(rows, "vendor"), fires) and 0 < fires.sum() < 60
    with pytest.raises(InputError, match="cannot hold met_pt"):
        blindmap.convert(out).predict(rows + 0.25, "vendor")


def test_cmssw_takes_scores_past_the_range_of_its_signed_result(level1, tmp_path):
    (squares := shutil.copytree(level1, tmp_path / "squares") / "blindmap.toml").write_text(
        'score = "squares"\n[inputs]\nkind = "Level-1 events"'
    )
    blindmap.export_design(squares.parent, "cmssw", out := tmp_path / "out")
    rows, source, exported = (
        random_level1(200).rows(),
        blindmap.convert(squares.parent),
        blindmap.convert(out),
    )
    codes = source.codes(source.scores(rows))
    assert codes.max() > 2**18 and np.array_equal(
        exported.codes(exported.scores(rows)), codes.clip(0, 2**18 - 1)
    )


def test_cmssw_builds_as_cmsdist_does_and_passes_the_types_of_the_condition(level1, tmp_path):
    exported = blindmap.export_design(level1, "cmssw", out := tmp_path / "out")
    assert (
        exported["top"] == "GTADModel_mine"
        and json.loads((out / "design.json").read_text())["scaling"] is None
    )
    for name, target in ("extras/include/hls4ml", bundled.folder("hls")), ("hls/include", csim.ap_types()):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).symlink_to(target)
    roots = f"EMULATOR_EXTRAS={tmp_path / 'extras'}", f"HLS_ROOT={tmp_path / 'hls'}"
    subprocess.run(["make", "-s", "CXXFLAGS=-O0 -w", *roots], cwd=out, check=True)
    subprocess.run(["make", "-s", f"PREFIX={tmp_path}", "install"], cwd=out, check=True)
    (tmp_path / "caller.cpp").write_text(CALLER)
    includes = f"-I{csim.ap_types()}", f"-I{bundled.folder('hls')}"
    subprocess.run(["c++", "-std=c++17", "-w", *includes, "caller.cpp", "-ldl"], cwd=tmp_path, check=True)
    rows, design = random_level1(100).rows(), blindmap.convert(level1)
    said = subprocess.check_output(
        [tmp_path / "a.out", tmp_path / "lib64/GTADModel_mine.so"],
        input=" ".join(map(str, rows.flat)),
        text=True,
    )
    assert list(map(float, said.split())) == design.codes(design.scores(rows)).clip(0).tolist()
    with pytest.raises(InputError, match="reads other types"):
        blindmap.export_design(level1, "cmssw", tmp_path / "other", name="GTADModel_v4")
