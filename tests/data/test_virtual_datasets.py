"""HDF5 fills in for a virtual dataset's missing source, and says nothing."""

import h5py
import numpy as np
import pytest

from blindmap import InputError, cli
from blindmap.data.inputs import open_inputs
from blindmap.data.readers import read_file

X = np.arange(1.0, 13).reshape(4, 3)


def inputs(path):
    with open_inputs(path) as file:
        return file.read(slice(None))


@pytest.fixture(params=["relative", "absolute", "moved"])
def virtual(tmp_path, request):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["x"] = X
    folder = {"relative": "", "absolute": f"{tmp_path}/", "moved": f"{tmp_path}/gone/"}[request.param]
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource(f"{folder}part.h5", "x", X.shape)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return tmp_path / "all.h5"


def test_one_with_its_sources_is_read(virtual):
    assert np.array_equal(inputs(virtual), X)


@pytest.mark.parametrize("lacks", ["file", "dataset"])
def test_every_reader_refuses_one_without(virtual, lacks, capsys):
    source = virtual.with_name("part.h5")
    source.unlink()
    if lacks == "dataset":
        h5py.File(source, "w").close()
    for read in (inputs, read_file):
        with pytest.raises(InputError, match=r"part\.h5, which is missing"):
            read(virtual)
    assert cli.run(["retention", str(virtual), "--reference", "qcd"]) == 2
    assert "virtual dataset" in capsys.readouterr().err
