"""The user's cache, and the two locks: one waits for a cache entry, one refuses a folder in use.

Beside each entry lies its seal, KEY.seal, with the size and checksum of each of its files. An entry that does
not match its seal is removed, so that whoever asked for it makes it again.
"""

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock, Timeout

from blindmap.errors import InputError
from blindmap.files.atomic import atomic_path, can_write, write_json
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
def locked_entry(kind: str, key: str) -> Iterator[Path]:
    """As `cache_entry`, with no check, for a caller that has its own."""
    parent = require_cache(kind)
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent / f"{key}.lock"):
        yield parent / key


@contextmanager
def cache_entry(kind: str, key: str) -> Iterator[Path]:
    """Yield the path of one file or folder of the cache, locked against other processes.

    It is whole, or does not exist. What the block leaves there is what the next one must find.
    """
    with locked_entry(kind, key) as path:
        seal = path.with_name(f"{key}.seal")
        if path.exists() and not _is_whole(path, seal):
            log.info("%s in the cache is damaged or unfinished, and is made again.", path)
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        if not path.exists():
            seal.unlink(missing_ok=True)
        before = _stamps(path) if seal.exists() else {}
        yield path
        if (after := _stamps(path)) != before:
            write_json(seal, {name: _checksum(path / name) for name in after})


def _is_whole(path: Path, seal: Path) -> bool:
    try:
        if seal.exists():
            sealed = json.loads(seal.read_bytes())
            return sealed == {name: _checksum(path / name) for name in _stamps(path)}
        # Earlier releases sealed nothing. An archive has checksums of its own, and a download may be all
        # that a machine with no network has.
        return is_whole_archive(path) if path.suffix == ".npz" else path.parent.name == "tools"
    except (OSError, ValueError):
        return False


def is_whole_archive(path: Path) -> bool:
    """Whether an .npz file is there, and every array in it matches its checksum."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, EOFError, zipfile.BadZipFile, zlib.error):
        return False


def _stamps(entry: Path) -> dict[str, tuple[int, int, int]]:
    """Tells whether a block wrote anything, by each file's name within the entry."""
    files = (path for path in (entry, *entry.rglob("*")) if path.is_file() and path.suffix != ".pyc")
    statuses = {path.relative_to(entry).as_posix(): path.stat() for path in files}
    return {name: (each.st_ino, each.st_size, each.st_mtime_ns) for name, each in statuses.items()}


def _checksum(path: Path) -> list[int]:
    """The size and the CRC-32, which finds accidents several times faster than SHA-256."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
        return [file.tell(), crc]


def cached_file(kind: str, name: str, make: Callable[[Path], object], reused: str | None = None) -> Path:
    """The cache's file `name`, which `make(path)` writes if missing or damaged. Else log `reused`."""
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
