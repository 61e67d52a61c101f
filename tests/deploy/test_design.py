import json
import multiprocessing
import pickle
import re
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import blindmap
from blindmap import InputError, ToolError, cli
from blindmap.comparison.run import StageComparer
from blindmap.runner import files as runner_files
from blindmap.runner import runner
from support.networks import assert_exact, tiny_trigger

EVENTS = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
STAGES = ("float", "quantized", "hls", "emulator", "rtl")


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    return blindmap.convert(tiny_trigger(), out=tmp_path_factory.mktemp("out") / "my dir" / "é")


@pytest.fixture(scope="module")
def expected(design):
    return assert_exact(design, EVENTS, STAGES[2:])


def test_the_c_simulation_is_near_the_float_scores_but_not_equal(design, expected):
    unquantized, simulated = design.predict(EVENTS, "float"), design.predict(EVENTS, "hls")
    assert not np.array_equal(simulated, unquantized)
    # The root of the score is the length of mu, whose step is 1/16.
    assert np.abs(np.sqrt(simulated) - np.sqrt(unquantized)).max() < 3 / 16


@pytest.mark.parametrize("stage", STAGES)
def test_any_array_gives_the_result_of_a_clean_one(design, stage):
    whole = design.predict(EVENTS[:20], stage)
    assert (whole.shape, whole.dtype) == ((20, 1), np.float64)
    same = np.allclose if stage == "float" else np.array_equal
    for variant in (
        EVENTS[:20].astype(np.float64),
        np.asfortranarray(EVENTS[:20]),
        EVENTS[:20].astype(">f4"),
    ):
        assert same(design.predict(variant, stage), whole)
    assert same(design.predict(EVENTS[18::-2], stage), whole[18::-2])
    for one in (EVENTS[:1], EVENTS[0], EVENTS[:1].tolist()):
        assert design.predict(one, stage).shape == (1, 1) and same(design.predict(one, stage), whole[:1])
    assert design.predict(EVENTS[:0], stage).shape == (0, 1)
    integers = np.array([[1, -2, 0, 300]], np.int16)
    assert same(design.predict(integers, stage), design.predict(integers.astype(np.float32), stage))


@pytest.mark.parametrize("stage", STAGES)
def test_nan_is_refused_with_its_row(design, stage, monkeypatch):
    monkeypatch.setattr(runner, "CHUNK_VALUES", 400)
    events = EVENTS.copy()
    events[234, 2] = np.nan
    with pytest.raises(InputError, match="Row 234 holds NaN, in column 2"):
        design.predict(events, stage)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((EVENTS.T,), r"shaped \(events, 4\), not \(4, 300\)"),
        ((EVENTS.ravel(),), r"not \(1200,\)"),
        ((EVENTS + 0j,), "real numbers, not complex"),
        (([[1, 2, 3, 4], [1]],), "not one rectangular array"),
        ((EVENTS, "verilog"), "no stage 'verilog'"),
        ((EVENTS, "hls", 0), "threads, not 0"),
    ],
)
def test_bad_arguments_are_named(design, arguments, message):
    with pytest.raises(InputError, match=message):
        design.predict(*arguments)


def test_two_models_of_one_name_keep_their_own_weights(design, expected):
    other = blindmap.convert(tiny_trigger(seed=1))
    assert other.hls.name == design.hls.name
    assert not np.array_equal(assert_exact(other, EVENTS), expected)
    assert np.array_equal(design.predict(EVENTS, "hls"), expected)


def test_a_folder_that_we_did_not_make_is_left_alone(tmp_path):
    (tmp_path / "hls").mkdir()
    (tmp_path / "hls" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="blindmap did not make it"):
        blindmap.convert(tiny_trigger(), out=tmp_path)
    assert [file.name for file in tmp_path.rglob("*")] == ["hls", "notes.txt"]


def test_the_projects_own_bench_reproduces_its_test_vectors(design, expected, tmp_path):
    project = design.hls
    project.write_test_vectors(EVENTS[:20], expected[:20])
    sources = [f"{project.name}_test.cpp", f"firmware/{project.name}.cpp"]
    (tmp_path / "all.cpp").write_text("".join(f'#include "{source}"\n' for source in sources))
    flags = ["-w", "-I.", "-Ifirmware/ap_types", '-DWEIGHTS_DIR="firmware/weights"']
    subprocess.run(
        ["g++", *flags, tmp_path / "all.cpp", "-o", tmp_path / "bench"], cwd=project.folder, check=True
    )
    subprocess.run([tmp_path / "bench"], cwd=project.folder, check=True, capture_output=True)
    # hls4ml's bench prints six digits, which are enough for a step of 1/256.
    printed = (project.folder / "tb_data" / "csim_results.log").read_text().split()
    assert np.array_equal(np.rint(np.float64(printed) * 256), expected[:20, 0] * 256)
    assert {"build_prj.tcl", "project.tcl"} <= {file.name for file in project.folder.iterdir()}
    assert ".partial" not in (project.folder / "hls4ml_config.yml").read_text()


def test_a_changed_weight_in_the_c_simulation_is_traced_to_its_layer(design, expected):
    file = design.hls.folder / "firmware" / "weights" / "w5.txt"
    original = file.read_text()
    try:
        file.write_text(re.sub(r"^[^,]+", "0.5", original))
        got = design.predict(EVENTS, "hls")
        comparer = StageComparer(design)
        for part in np.array_split(np.arange(len(EVENTS)), 2):
            comparer.add("hls", EVENTS[part], got[part], expected[part])
        file.unlink()
        with pytest.raises(ToolError, match="The C simulation failed"):
            design.predict(EVENTS, "hls")
    finally:
        file.write_text(original)
    facts = comparer.result.stages["hls"].to_json()
    first = facts["first_mismatch"]
    assert (first["layer"], first["event"]) == ("second", np.flatnonzero(got != expected)[0])
    assert facts["events"] == len(EVENTS) and facts["mismatches"] == (got != expected).sum()


def test_predict_command_streams_a_file(design, expected, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(runner_files, "BLOCK_VALUES", 256)
    monkeypatch.chdir(tmp_path)
    design.network.save(tmp_path / "tiny.keras")
    np.save("x.npy", np.asfortranarray(EVENTS))
    assert cli.run(["predict", "tiny.keras", "x.npy", "--stage", "emulator", "--out", "y.npy", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["events"] == 300
    assert np.array_equal(np.load("y.npy"), expected)

    np.save("bad.npy", np.where(np.arange(300)[:, None] == 299, np.nan, EVENTS))
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "cut.keras").write_bytes((tmp_path / "tiny.keras").read_bytes()[:100])
    for model, events, message in [
        ("tiny.keras", "bad.npy", "Row 299 holds NaN"),
        ("tiny.keras", "objects.npy", "never loaded"),
        ("tiny.keras", "y.npy", "would replace the input"),
        ("tiny.keras", "absent.npy", "absent.npy"),
        ("cut.keras", "x.npy", "truncated"),
        ("x.npy", "x.npy", "is not a .keras, .h5"),
    ]:
        assert cli.run(["predict", model, events, "--out", "y.npy"]) == 2
        assert message in capsys.readouterr().err
    assert np.array_equal(np.load("y.npy"), expected)
    assert not list(tmp_path.glob(".*"))


def test_a_design_is_carried_to_another_process(tmp_path):
    design = blindmap.convert(tiny_trigger(), tmp_path / "out")
    x = np.random.default_rng(0).normal(size=(20, 4))
    expected, pickled = design.predict(x, "quantized"), pickle.dumps(design)
    shutil.rmtree(tmp_path / "out")
    copy = pickle.loads(pickled)
    for stage in ("quantized", "hls", "rtl"):
        assert np.array_equal(copy.predict(x, stage), expected), stage
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(pool.submit(copy.predict, x).result(), expected)
    assert not (tmp_path / "out").exists()
