import shutil
from dataclasses import replace

import numpy as np
import pytest
from filelock import FileLock

from blindmap.dqm.monitor import learning
from blindmap.dqm.monitor.store import MonitorStore
from monitor.sensors import BOX_NUMBERS, dqm, good_run, save_maps


@pytest.fixture(scope="session")
def learned(tmp_path_factory, worker_id):
    """A store that `dqm learn` really trained, once for all workers. Tests must not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "monitor"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not MonitorStore(folder / "store").history().states:
            np.save(folder / "mask.npy", BOX_NUMBERS)
            run = save_maps(good_run(1), folder / "run1.npy")
            assert (
                dqm(
                    "learn", run, "--store", folder / "store", "--mask", folder / "mask.npy", "--size", "tiny"
                )
                == 0
            )
    return folder / "store"


@pytest.fixture
def store(learned, tmp_path):
    return shutil.copytree(learned, tmp_path / "store")


@pytest.fixture
def trainings(learned, monkeypatch):
    """Hands out the learned pair in place of training, and lists the scalings asked for."""
    pair = {
        member.scaling: member
        for member in MonitorStore(learned).members(MonitorStore(learned).current().pairs)
    }
    asked = []

    def train(run, scaling, size, seed):
        asked.append(scaling)
        return replace(pair[scaling])

    monkeypatch.setattr(learning, "train", train)
    return asked


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
