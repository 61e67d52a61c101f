"""Our own .npz files: a JSON description with a version, and plain arrays, so that loading runs no code."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.files.atomic import atomic_path


def save_described(path: Path, description: dict[str, Any], arrays: dict[str, Any]) -> None:
    """`description` must have a "format"."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, description=json.dumps(description), **arrays)


@contextmanager
def open_described(path: Path, holding: str, version: int) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the description and the arrays. A key missing in the block is the file's fault too."""
    try:
        with np.load(path) as arrays:
            description = json.loads(str(arrays["description"]))
            if description["format"] != version:
                raise ValueError(f"it has format {description['format']}; upgrade blindmap")
            yield description, arrays
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not {holding} that blindmap can read ({error}).") from error
