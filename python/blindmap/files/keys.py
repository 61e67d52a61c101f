"""Keys: short digests that change when anything that they name does."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from blindmap.files.code import Code


def content_key(*parts: str | bytes | np.ndarray) -> str:
    """Of data alone. Splits, seeds and registered hashes come from it, so it must never change."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            part = part.tobytes()
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:20]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, as `sha256sum` prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> list[int] | None:
    """Its size and time, which stand for the contents of a file too large to digest. None if it is absent."""
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else None


def result_key(*parts: Any) -> str:
    """The key of a stored result. Give it the inputs, the settings and the code that computes the result.

    Arrays, plain values, containers, dataclasses and pydantic models count by value, and a `Path` by the
    file's bytes. A function, class or module counts as its `Code`.
    """
    return content_key(*_flattened(parts))


def _flattened(part: Any) -> Iterator[str | bytes | np.ndarray]:
    if isinstance(part, np.ndarray | bytes):
        yield part
    elif part is None or isinstance(part, str | int | float | np.generic | Enum | slice | range):
        yield repr(part)
    elif isinstance(part, Path):
        yield file_digest(part)
    elif isinstance(part, Code):
        yield from part.texts()
    elif isinstance(part, partial):
        yield from _flattened((part.func, part.args, part.keywords))
    elif inspect.isfunction(part) or inspect.isclass(part) or inspect.ismodule(part):
        yield from Code(part).texts()
    elif isinstance(part, Mapping):
        yield from _flattened(list(part.items()))
    elif isinstance(part, Set):
        yield from _flattened(sorted(map(result_key, part)))
    elif isinstance(part, pydantic.BaseModel):
        yield from _flattened(dict(part))
    elif is_dataclass(part):
        yield from _flattened({field.name: getattr(part, field.name) for field in fields(part)})
    elif isinstance(part, list | tuple):
        yield f"[{len(part)}]"
        for each in part:
            yield from _flattened(each)
    else:
        raise TypeError(f"A {type(part).__name__} has no key. Give its settings and its class.")
