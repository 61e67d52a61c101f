"""Writing a file whole or not at all."""

import json
import os
import re
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from blindmap.errors import InputError


def partial_path(path: Path) -> Path:
    """A hidden, unused name beside `path`."""
    # The suffix stays last, because NumPy, Keras and matplotlib choose a format by it.
    return path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")


def remove_partials(folder: Path, names: Collection[str]) -> None:
    """Remove what killed writers of these files left. The caller must have the folder to itself."""
    for path in folder.glob(".*.partial*"):
        parts = re.fullmatch(r"\.(.+)\.[0-9a-f]{8}\.partial(.*)", path.name)
        if parts and parts[1] + parts[2] in names:
            path.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block finishes."""
    require_writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Atomically, as UTF-8."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, document: Any) -> None:
    """Atomically, as strict JSON: NaN is an error."""
    write_text(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def can_write(folder: Path) -> bool:
    """Whether the folder can be written to, or made."""
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def require_writable(file: Path) -> None:
    """Refuse a file name that could not be written. Call it before the work that makes the file."""
    if file.is_dir():
        raise InputError(f"{file} is a folder; give the name of a file to write.")
    if not can_write(file.parent):
        raise InputError(f"{file} cannot be written to. Check its folder's permissions, or choose another.")


def require_not_input(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that would replace a file which is being read, under any of its names."""

    def identity(path: Path) -> tuple[int, int]:
        return path.stat().st_dev, path.stat().st_ino

    read = {identity(path): path for path in inputs if path and path.exists()}
    for path in outputs:
        if path.exists() and (source := read.get(identity(path))):
            raise InputError(f"The output would replace the input {source}. Choose another name.")
