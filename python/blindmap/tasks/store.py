"""Finished results, one file each, which are read back without running code."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.files import atomic_path, content_key
from blindmap.files.cache import is_whole_archive

FORMAT = 1
_PLAIN = "_json"

Result = dict[str, Any]
"""Each value is a NumPy array, or anything that JSON can hold."""


class Store:
    """Finished results on disk, by key, so that a stopped run resumes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """Holds a file for each result."""

    def path(self, key: str) -> Path:
        """Where the result with this key lies."""
        return self.folder / f"{content_key(key, str(FORMAT))}.npz"

    def __contains__(self, key: str) -> bool:
        """A file that was cut short or damaged counts as absent, so its task runs again."""
        return is_whole_archive(self.path(key))

    def __getitem__(self, key: str) -> Result:
        return self.read(key)

    def read(self, key: str, wanted: Callable[[str], bool] = bool) -> Result:
        """A result, with only the arrays whose names are `wanted`."""
        with np.load(self.path(key)) as archive:
            arrays = {name: archive[name] for name in archive if name == _PLAIN or wanted(name)}
        return json.loads(arrays.pop(_PLAIN).item())["values"] | arrays

    def __setitem__(self, key: str, result: Result) -> None:
        arrays = {name: value for name, value in result.items() if isinstance(value, np.ndarray)}
        plain = {"format": FORMAT, "values": {k: v for k, v in result.items() if k not in arrays}}
        with atomic_path(self.path(key)) as partial:
            np.savez(partial, allow_pickle=False, **arrays, **{_PLAIN: np.array(json.dumps(plain).encode())})
