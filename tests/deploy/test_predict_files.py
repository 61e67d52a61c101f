"""`predict` a second time, and on many files."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import blindmap
from blindmap import cli
from blindmap.data import event_files
from blindmap.files.atomic import partial_path
from blindmap.networks.frameworks import keras
from blindmap.predict import predict_file
from blindmap.runner import files, runner
from blindmap.runner.score import ScoreRule
from blindmap.sources.user_events import UserEvents
from support.networks import tiny_trigger


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_trigger().save("m.keras")
    (tmp_path / "in").mkdir()
    for number in range(3):
        np.save(f"in/{number}.npy", np.random.default_rng(number).normal(size=(50 + number, 4)))
    return tmp_path


def predict(*words):
    return cli.run(["predict", "m.keras", *words])


def test_the_second_run_loads_no_framework_until_the_model_changes(folder):
    assert predict("in/0.npy", "--out", "first.npy") == 0
    script = (
        "import sys; from blindmap import cli; "
        "assert cli.run(['predict', 'm.keras', 'in/1.npy', '--out', 'second.npy']) == 0; "
        "assert not {'keras', 'tensorflow', 'torch', 'hls4ml'} & set(sys.modules); "
        "assert not {'jinja2', 'pyarrow', 'blindmap.written', 'blindmap.tasks'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert np.array_equal(
        np.load("second.npy"), blindmap.convert("m.keras").predict(np.load("in/1.npy"), "quantized")
    )
    other = tiny_trigger()
    other.set_weights([-weights for weights in other.get_weights()])
    other.save("m.keras")
    assert predict("in/0.npy", "--out", "third.npy") == 0
    assert not np.array_equal(np.load("first.npy"), np.load("third.npy"))


def test_a_derived_precision_is_kept_only_for_its_events_and_says_the_same(folder, capsys):
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)]).save("m.keras")
    np.save("large.npy", 1000 * np.load("in/0.npy"))
    said = []
    for events in ("in/0.npy", "large.npy", "in/0.npy"):
        assert predict(events, "--out", "y.npy") == 0
        said.append(
            [
                line
                for line in capsys.readouterr().err.splitlines()
                if "..." not in line and "done" not in line
            ]
        )
        x = np.load(events)
        assert np.array_equal(np.load("y.npy"), blindmap.convert("m.keras", events=x).predict(x))
    assert said[0] == said[2] != said[1] and any("Not bit-exact" in line for line in said[2])


def save_tables(x, stem, order=1):
    pq.write_table(pa.table({f"x{n}": x[:, n] for n in range(4)[::order]}), f"{stem}.parquet", 17)
    with h5py.File(f"{stem}.h5", "w") as file:
        file.create_dataset("x", data=x, compression="gzip")


@pytest.mark.parametrize("is_derived", [False, True])
def test_the_format_of_a_file_changes_neither_outputs_nor_warnings(folder, capsys, monkeypatch, is_derived):
    monkeypatch.setattr(files, "BLOCK_VALUES", 64)
    monkeypatch.setattr(event_files, "BLOCK_VALUES", 40)
    if is_derived:
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)]).save("m.keras")
    else:
        # Only the first events are read, for the check.
        monkeypatch.setattr(UserEvents, "sample", lambda *_: pytest.fail("read all"))
    x = np.load("in/0.npy")
    x[-1] = 500
    np.save("x.npy", x)
    save_tables(x, "x")
    expected, said = blindmap.convert("m.keras", events=x).predict(x), set()
    for events in ("x.parquet", "x.h5", "x.npy"):
        assert predict(events, "--out", "y.npy") == 0
        assert np.array_equal(np.load("y.npy"), expected)
        said.add(tuple(line for line in capsys.readouterr().err.splitlines() if "warning" in line))
    assert len(said) == 1 and said != {()}


def test_columns_are_matched_by_name_across_files_and_are_part_of_what_is_kept(folder, capsys):
    x, design = np.load("in/0.npy"), blindmap.convert("m.keras")
    save_tables(x, "in/a")
    save_tables(x, "in/b", -1)
    assert predict("in/*.parquet", "--out", "out") == 0
    assert np.array_equal(np.load("out/b.npy"), design.predict(x))
    assert predict("in/*.parquet", "--out", "out", "--column", "x3", "--column", "x[0-2]") == 0
    assert np.array_equal(np.load("out/b.npy"), design.predict(np.roll(x, 1, axis=1)))
    for words, cause in [
        (("in/a.*", "--out", "out"), "Two files are named a.h5 and a.parquet"),
        (("in/a.parquet", "--out", "y.npy", "--column", "x1"), "read from 'x1'; --column chooses"),
        (("in/0.npy", "--out", "y.npy", "--column", "x1"), "is one array"),
    ]:
        assert predict(*words) == 2
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize("failing", ["read", "write"])
def test_a_failure_in_any_thread_leaves_no_output(folder, monkeypatch, failing):
    def rule(_rule, _events, outputs):
        if len(outputs) < 8:
            raise OSError("The last chunk was not written.")
        return outputs

    monkeypatch.setattr(ScoreRule, "__call__", rule)
    monkeypatch.setattr(files, "BLOCK_VALUES", 64)
    pq.write_table(pa.table({"x": [[1.0] * 4] * 49 + [[1.0] * (3 if failing == "read" else 4)]}), "x.parquet")
    with pytest.raises((blindmap.InputError, OSError), match="row 49" if failing == "read" else "last chunk"):
        predict_file(
            blindmap.convert("m.keras"), "emulator", folder / "x.parquet", folder / "y.npy", 1, True, ()
        )
    assert not [*folder.glob("*y*.npy")]


@pytest.mark.parametrize("loud", [500, -500])
def test_one_event_that_clips_is_found_among_many(folder, capsys, monkeypatch, loud):
    monkeypatch.setattr(files, "BLOCK_VALUES", 1 << 13)
    monkeypatch.setattr(runner, "_TILE_VALUES", 400)
    x = np.zeros((20_000, 4))
    x[12_345, 2] = loud
    np.save("x.npy", x)
    assert predict("x.npy", "--out", "y.npy") == 0
    assert "saturates 1 of" in capsys.readouterr().err


def test_one_event_and_none(folder):
    x = np.load("in/0.npy")
    for events, expected in ((x[0], blindmap.convert("m.keras").predict(x[:1])), (x[:0], np.zeros((0, 1)))):
        np.save("x.npy", events)
        assert predict("x.npy", "--out", "y.npy") == 0
        assert np.array_equal(np.load("y.npy"), expected)


def test_many_files_give_each_its_outputs_and_only_what_changed_is_scored_again(folder, capsys):
    assert predict("in/*.npy", "--out", "out", "--json") == 0
    assert json.loads(capsys.readouterr().out)["events"] == 153
    np.save("in/1.npy", np.ones((7, 4)))
    (folder / "out/2.npy").unlink()
    assert predict("in/0.npy", "in/1.npy", "in/2.npy", "--out", "out") == 0
    assert "Reused from an earlier run: 1 of 3" in capsys.readouterr().err
    design = blindmap.convert("m.keras")
    for name in ("0.npy", "1.npy", "2.npy"):
        assert np.array_equal(np.load(f"out/{name}"), design.predict(np.load(f"in/{name}"), "quantized"))


def test_files_that_cannot_all_be_scored_are_refused_before_any_is(folder, capsys):
    np.save("0.npy", np.zeros((5, 4)))
    np.save("wide.npy", np.zeros((5, 9)))
    for words, cause in [
        (("none/*.npy", "--out", "out"), "No file matches"),
        (("in/*.npy", "--out", "in"), "would replace the input"),
        (("in/*.npy", "--out", "y.npy"), "is a folder"),
        (("in/*.npy", "0.npy", "--out", "out"), "Two files are named 0.npy"),
        (("in/*.npy", "wide.npy", "--out", "out"), "wide.npy gives 9"),
    ]:
        assert predict(*words) == 2
        assert cause in capsys.readouterr().err
    assert not (folder / "out").exists()


def test_what_a_killed_worker_half_wrote_is_removed_and_nothing_else(folder):
    (folder / "out").mkdir()
    ours, others = partial_path(folder / "out/1.npy"), partial_path(folder / "out/other.npy")
    for path in (ours, others, mine := folder / "out/.1.mine.partial.npy"):
        path.write_bytes(b"\x93NUMPY")
    assert predict("in/*.npy", "--out", "out") == 0
    assert set((folder / "out").glob(".*.npy")) == {others, mine}
