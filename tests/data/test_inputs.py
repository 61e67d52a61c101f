"""A model's inputs from Parquet and HDF5, in parts."""

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from blindmap import InputError
from blindmap.data.inputs import file as input_file
from blindmap.data.inputs import open_inputs
from blindmap.data.level1 import random_level1, write_level1

X = np.random.default_rng(0).normal(size=(50, 3, 2)).astype(np.float32)
FLAT = X.reshape(50, 6)
SCALARS = {f"x{n}": FLAT[:, n] for n in range(6)}
FIXED = pa.FixedSizeListArray.from_arrays(FLAT.ravel(), 6)


@pytest.fixture
def saved(tmp_path):
    def save(suffix, columns):
        path = tmp_path / f"x.{suffix}"
        if suffix == "parquet":
            pq.write_table(pa.table(columns), path, row_group_size=11)
        else:
            with h5py.File(path, "w") as file:
                file.update(columns)
        return path

    return save


def read(path, *columns):
    with open_inputs(path, columns) as events:
        # Unequal parts, with a gap, and then back to the start.
        ranges = [slice(0, 7), slice(7, 9), slice(9, 24), slice(40, 99), slice(24, 40)]
        parts = [events.read(rows) for rows in ranges]
        whole = np.concatenate([parts[n] for n in (0, 1, 2, 4, 3)])
        assert (whole.shape, whole.dtype) == (events.shape, events.dtype)
    return whole


@pytest.mark.parametrize(
    ("suffix", "columns", "wanted", "expected"),
    [
        ("parquet", SCALARS, (), FLAT),
        ("parquet", {"event": np.arange(50), **SCALARS}, ("X5", "x[0-2]"), FLAT[:, [5, 0, 1, 2]]),
        ("parquet", {"x": FIXED, "class": ["qcd"] * 50}, (), FLAT),
        ("parquet", {"x": X.tolist()}, (), X),
        ("parquet", {"x": FIXED, "n": np.arange(50) > 9}, ("n", "x"), np.c_[np.arange(50) > 9, FLAT]),
        ("parquet", {"x": pa.array([], pa.list_(pa.int8(), 6))}, (), np.zeros((0, 6))),
        ("h5", {"events/x": X, "label": np.arange(50)}, (), X),
        ("h5", {"a": X[:, :2], "b": X[:, 2]}, ("a", "/b"), FLAT),
        ("h5", SCALARS, ("x3",), FLAT[:, 3:4]),
    ],
)
def test_each_layout_gives_its_rows(saved, suffix, columns, wanted, expected, monkeypatch):
    monkeypatch.setattr(input_file, "_TILE_BYTES", 100)
    assert np.array_equal(read(saved(suffix, columns), *wanted), expected)


def test_the_index_that_pandas_adds_is_no_input(tmp_path):
    table = pa.table({**SCALARS, "__index_level_0__": np.arange(50)})
    table = table.replace_schema_metadata({"pandas": '{"index_columns": ["__index_level_0__"]}'})
    pq.write_table(table, tmp_path / "x.parquet")
    assert np.array_equal(read(tmp_path / "x.parquet"), FLAT)


def test_level1_events_give_their_57_inputs(tmp_path):
    write_level1({"random": (events := random_level1(50))}, tmp_path / "x.parquet")
    assert np.array_equal(read(tmp_path / "x.parquet"), events.rows())


@pytest.mark.parametrize(
    ("suffix", "columns", "wanted", "message"),
    [
        ("parquet", {**SCALARS, "class": ["qcd"] * 50}, (), "'class' holds string.*--column"),
        ("parquet", {"a": FIXED, "b": FIXED}, (), "2 columns of lists"),
        ("parquet", SCALARS, ("y*",), "no column in .* called 'y"),
        ("parquet", {"n": [1] * 20 + [None] * 30}, (), "row 20 of 'n' has a missing value"),
        ("parquet", {"x": [[1, 2]] * 20 + [[1, None]] * 30}, (), "row 20 of 'x' has a missing value"),
        (
            "parquet",
            {"x": [[1, 2]] * 20 + [[1], [1, 2, 3]] * 15},
            (),
            "row 20 of 'x' has a list that is not 2",
        ),
        ("h5", SCALARS, (), "0 datasets with an array"),
        ("h5", {"a": X, "b": X}, (), "2 datasets with an array"),
        ("h5", {"a": X, "b": X[:49]}, ("a", "b"), "'b' has 49 events"),
        ("h5", {"a": np.full(50, b"qcd")}, ("a",), "not real numbers"),
    ],
)
def test_what_is_no_plain_array_is_refused(saved, suffix, columns, wanted, message):
    with pytest.raises(InputError, match=message):
        read(saved(suffix, columns), *wanted)


@pytest.mark.parametrize("suffix", ["parquet", "h5"])
def test_a_file_that_is_cut_short_is_refused(saved, suffix):
    path = saved(suffix, {"x": FIXED if suffix == "parquet" else X})
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        read(path)
