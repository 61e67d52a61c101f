"""Whatever happens to an entry of the cache, the next run gets it whole."""

import os
import subprocess

import numpy as np
import pytest

from blindmap.files import cache_entry, cached_arrays, cached_file
from blindmap.toolchain import csim

DAMAGES = {
    "cut short": lambda file: os.truncate(file, 10),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "lost": lambda file: file.unlink(),
}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BLINDMAP_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_file_or_folder_is_made_again_once(damage):
    made = []

    def make(path):
        made.append(path.write_text("whole" * 9))

    def in_a_folder():
        with cache_entry("kind", "folder") as folder:
            if not folder.exists():
                (folder / "inner").mkdir(parents=True)
                make(folder / "inner" / "file")
        return folder / "inner" / "file"

    for get in (lambda: cached_file("kind", "file.so", make), in_a_folder):
        made.clear()
        damage(get())
        assert [get().read_text(), get().read_text(), len(made)] == ["whole" * 9, "whole" * 9, 2]


def test_a_folder_that_was_left_half_made_is_dropped():
    with pytest.raises(KeyboardInterrupt), cache_entry("kind", "folder") as folder:
        folder.mkdir()
        (folder / "first").touch()
        raise KeyboardInterrupt
    with cache_entry("kind", "folder") as folder:
        assert not folder.exists()


def test_arrays_that_an_earlier_release_kept_are_used_if_whole(tmp_path):
    (folder := tmp_path / "cache" / "jets").mkdir(parents=True)
    for key in ("whole", "cut"):
        np.savez(folder / key, x=1)
    os.truncate(folder / "cut.npz", 100)
    assert [cached_arrays("jets", key, lambda: {"x": 2})["x"] for key in ("whole", "cut")] == [1, 2]


@pytest.mark.parametrize("operations", [1, csim.LITTLE_WORK + 1])
def test_a_damaged_c_simulation_is_compiled_again(tmp_path, operations):
    units = [csim.preprocess(["int main() { return 7; }"], [])]
    os.truncate(csim.build("key", operations, lambda: units, []), 100)
    assert subprocess.call([csim.build("key", operations, lambda: units, [])]) == 7
