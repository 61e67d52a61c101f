"""The user's cache, and the two locks: one waits for a cache entry, one refuses a folder in use."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock, Timeout

from blindmap.errors import InputError
from blindmap.files.atomic import atomic_path, can_write
from blindmap.progress import log

LOCK = ".lock"


def cache_root() -> Path:
    """BLINDMAP_CACHE, or the platform's cache folder."""
    return Path(os.environ.get("BLINDMAP_CACHE") or platformdirs.user_cache_dir("blindmap")).absolute()


def require_cache(kind: str = "") -> Path:
    """The cache, or its folder for one kind of entry. Refused if it cannot be written to."""
    if not can_write(cache_root() / kind):
        raise InputError(
            f"The cache {cache_root()} cannot be written to. Set BLINDMAP_CACHE to another folder."
        )
    return cache_root() / kind


@contextmanager
def cache_entry(kind: str, key: str) -> Iterator[Path]:
    """Yield the path of one cache entry, locked against other processes. It may not exist yet."""
    parent = require_cache(kind)
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent / f"{key}.lock"):
        yield parent / key


def cached_file(kind: str, name: str, make: Callable[[Path], object], reused: str | None = None) -> Path:
    """The cache's file `name`, which `make(path)` writes if it is missing. If it is not, log `reused`."""
    with cache_entry(kind, name) as path:
        if not path.exists():
            with atomic_path(path) as partial:
                make(partial)
        elif reused:
            log.info("%s", reused)
    return path


def cached_arrays(
    kind: str, key: str, compute: Callable[[], Mapping[str, Any]], reused: str | None = None
) -> dict[str, np.ndarray]:
    """`compute()`'s arrays, always read from the cache, so that a first and a later run cannot differ."""
    with np.load(cached_file(kind, f"{key}.npz", lambda path: np.savez(path, **compute()), reused)) as saved:
        return dict(saved)


@contextmanager
def sole_use(folder: Path, lock: str = LOCK) -> Iterator[None]:
    """Hold `folder` against other writers, or refuse. The system frees the lock if this process dies."""
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / lock).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another blindmap is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    with held:
        try:
            yield
        finally:
            # A command that refuses its input leaves no empty folder.
            if new and set(folder.glob("*")) <= {folder / lock}:
                (folder / lock).unlink(missing_ok=True)
                with suppress(OSError):  # Another run has begun beside this one.
                    for each in new:
                        each.rmdir()
