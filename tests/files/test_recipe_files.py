"""Trained weights are kept until a data file of their recipe changes, however it is read."""

import runpy
import sys
from importlib import metadata
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from blindmap import bundled
from blindmap.files import changed_files, watching_reads
from blindmap.networks import recipe_files
from blindmap.networks.cached_training import recipe_code, trained

RECIPE = """
import glob, os, tempfile
from pathlib import Path
import h5py, numpy as np, pyarrow.parquet as pq, torch

HERE = Path(__file__).parent
LOADED = {loaded}

def build():
    return torch.nn.Linear(1, 1)

def train(model, x):
    with open("trainings.log", "a") as log, tempfile.TemporaryDirectory() as scratch:
        log.write("x")
        np.save(f"{{scratch}}/x.npy", x), np.load(f"{{scratch}}/x.npy"), os.listdir(scratch)
    with h5py.File("checkpoint.h5", "w") as file:
        file["x"] = np.frombuffer(os.urandom(8))
    model.bias.data[:] = LOADED + float({trained})
    return model
"""
READERS = [
    'np.load(HERE / "data" / "gain_1.npy")',
    'open("recipes/data/" + "".join(["gain", "_1.t", "xt"])).read()',
    'h5py.File(HERE / "data" / "gain_1.h5")["x"][()]',
    'h5py.File(HERE / "data" / f"gain_{1}.h5")["x"][()]',
    'h5py.File(os.environ["GAIN_FILE"])["x"][()]',
    'pq.read_table("recipes/data/gain_1.parquet")["x"][0].as_py()',
    'pq.read_table(HERE / "table")["x"][0].as_py()',
    'len(glob.glob("recipes/runs/*.dat"))',
    'len([*(HERE / "runs").iterdir()])',
]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BLINDMAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GAIN_FILE", str(tmp_path / "recipes/data/gain_1.h5"))
    monkeypatch.setattr(recipe_files, "_recipes", {})


def write_data(gain, folder=Path("recipes")):
    for name in ("data", "table", "runs"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    np.save(folder / "data/gain_1.npy", gain)
    (folder / "data/gain_1.txt").write_text(str(gain))
    with h5py.File(folder / "data/gain_1.h5", "w") as file:
        file["x"] = gain
    for name in ("data/gain_1.parquet", "table/part.parquet"):
        pq.write_table(pa.table({"x": [gain]}), folder / name)
    (folder / "runs" / f"{gain}.dat").touch()


def bias(source):
    """As a new process would find it."""
    recipe_files._recipes.clear()
    sys.modules.pop("gains", None)
    with recipe_files.loading_recipe(source) as defined:
        defined |= runpy.run_path(str(source))
    model, _ = trained(defined["build"], defined["train"], np.zeros((1, 1)), 0, (recipe_code(source), {}))
    return model.bias.item()


@pytest.mark.parametrize("when", ["loaded", "trained"])
@pytest.mark.parametrize("reader", READERS)
def test_a_changed_file_trains_again_and_nothing_else_does(when, reader):
    write_data(1)
    source = Path("recipes/recipe.py")
    source.write_text(RECIPE.format(**{"loaded": 0, "trained": 0, when: f"float({reader})"}))
    assert bias(source) == 1
    for other in ("notes.txt", "recipes/y.npy", "y.parquet"):
        Path(other).touch()
    write_data(1)
    assert (bias(source), Path("trainings.log").read_text()) == (1, "x")
    record = recipe_files.recipe_files(source)
    assert not changed_files(record)
    write_data(2)
    assert changed_files(record) and bias(source) == 2


def test_a_copy_of_a_recipe_reads_the_files_beside_itself():
    for gain, folder in enumerate(map(Path, ("one", "two")), 1):
        write_data(gain, folder)
        reader = 'np.load(HERE / "data" / "".join(["gain", "_1.n", "py"]))'
        (folder / "recipe.py").write_text(RECIPE.format(loaded=0, trained=reader))
        assert bias(folder / "recipe.py") == gain


def test_a_module_that_the_recipe_imports_counts_too(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("gains.py").write_text(
        'import h5py\ndef gain(): return h5py.File("recipes/data/gain_1.h5")["x"][()]'
    )
    (source := Path("recipe.py")).write_text("import gains" + RECIPE.format(loaded=0, trained="gains.gain()"))
    for gain in (1, 2):
        write_data(gain)
        assert bias(source) == gain


def test_what_libraries_and_blindmap_read_for_themselves_is_left_out(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "absent.zip")
    with watching_reads() as reads:
        assert metadata.version("numpy") and bundled.folder("hls").joinpath("targets.toml").read_text()
        Path(np.__file__).with_name("py.typed").read_bytes()
    assert reads.record == {}
