"""The data files that some code reads, and whether they have changed since.

A record gives a fingerprint for each file's name, and for each `GLOB + pattern` that was listed.
"""

import glob
import os
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from blindmap import bundled
from blindmap.files.cache import cache_root
from blindmap.files.keys import content_key, file_digest, file_stamp

GLOB, ABSENT = "glob:", "absent"
NATIVE_SUFFIXES = (
    *(".h5", ".hdf5", ".hdf", ".nc", ".parquet", ".pq", ".feather", ".arrow", ".orc"),
    *(".root", ".tfrecord", ".onnx", ".safetensors"),
)
"""Of files that are opened by compiled code, where Python does not see it."""
# A larger file counts by its size and time.
_MAX_DIGESTED_BYTES = 1 << 26
_SYSTEM = tuple(map(Path, ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")))
_PACKAGE = Path(__file__).parents[1]
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


@dataclass(eq=False)
class Reads:
    """What a block has read and written so far."""

    record: dict[str, str] = field(default_factory=dict)
    """Each file as it was when first opened."""
    written: set[Path] = field(default_factory=set)


_watching: list[Reads] = []
_in_hook = threading.local()


@contextmanager
def watching_reads() -> Iterator[Reads]:
    """Note the user's files that Python opens or lists in the block, in any thread."""
    _add_hook()
    start, temporary = time.time_ns(), Path(tempfile.gettempdir())
    _watching.append(reads := Reads())
    try:
        yield reads
    finally:
        _watching.remove(reads)
    for name, seen in list(reads.record.items()):
        path = Path(name.removeprefix(GLOB))
        if name.startswith(GLOB):
            path = next(each for each in path.parents if glob.escape(str(each)) == str(each))
            is_scratch = seen != ABSENT and not path.exists()
        else:
            is_new = path.exists() and path.stat().st_ctime_ns >= start
            is_scratch = (seen != ABSENT and not path.exists()) or (is_new and path.is_relative_to(temporary))
        if is_scratch:
            del reads.record[name]


def fingerprint(name: str) -> str:
    """Of a file's contents. For a pattern, of the names that it matches and of the native files."""
    try:
        if name.startswith(GLOB):
            found = sorted(glob.glob(name.removeprefix(GLOB), recursive=True))  # noqa: PTH207
            kept = [each for each in found if "__pycache__" not in each]
            native = [fingerprint(each) for each in kept if each.lower().endswith(NATIVE_SUFFIXES)]
            return content_key(*(Path(each).name for each in kept), *native) if kept else ABSENT
        if not (path := Path(name)).is_file():
            return ABSENT
        return file_digest(path) if path.stat().st_size <= _MAX_DIGESTED_BYTES else str(file_stamp(path))
    except OSError:
        return ABSENT


def changed_files(record: Mapping[str, str]) -> list[str]:
    """The files and patterns of a record that are no longer as they were."""
    return [name.removeprefix(GLOB) for name, was in record.items() if fingerprint(name) != was]


def is_users(path: Path) -> bool:
    """Whether it is outside the system, the installed libraries, their settings and blindmap's cache."""
    path = path.absolute()
    settings = (Path.home() / name for name in (".cache", ".config", ".keras/keras.json"))
    theirs = (*_SYSTEM, *_installed(), *settings, cache_root())
    is_library = {"site-packages", "dist-packages", "__pycache__"} & set(path.parts)
    return not is_library and not any(map(path.is_relative_to, theirs))


@cache
def _installed() -> tuple[Path, ...]:
    return Path(_STANDARD_LIBRARY), _PACKAGE, bundled.folder("hls")


@cache
def _add_hook() -> None:
    """Python cannot remove one."""
    _installed()
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watching or not event.startswith(("open", "glob.", "pathlib.", "os.listdir", "os.scandir")):
        return
    if getattr(_in_hook, "busy", False):
        return
    _in_hook.busy = True
    try:
        # A file descriptor has no name, and a bad name is for the caller to meet.
        with suppress(TypeError, ValueError, OSError):
            _note(event, arguments)
    finally:
        _in_hook.busy = False


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    match event, arguments:
        case "open", (file, _, flags):
            name = os.fsdecode(file)
            if flags & (os.O_WRONLY | os.O_CREAT):
                for reads in _watching:
                    reads.written.add(Path(name).absolute())
                return
            # Code counts by its statements, and imports try each entry of sys.path as an archive.
            if name.endswith((".py", ".pyc")) or name in sys.path:
                return
        case "glob.glob/2", (pattern, _, folder, None):
            name = GLOB + str(Path(glob.escape(os.fsdecode(folder or "")), os.fsdecode(pattern)))
        case "pathlib.Path.glob" | "pathlib.Path.rglob", (folder, pattern):
            name = GLOB + str(Path(glob.escape(str(folder)), "**" if "rglob" in event else "", pattern))
        case "os.listdir" | "os.scandir", (folder,):
            name = GLOB + str(Path(glob.escape(os.fsdecode(folder or "")), "*"))
        case _:
            return
    path = Path(name.removeprefix(GLOB)).absolute()
    if event != "open" and _is_incidental(path.parent, sys._getframe(2), event.startswith("os.")):
        return
    new = [reads for reads in _watching if name not in reads.record and path not in reads.written]
    if new and is_users(path):
        seen = fingerprint(name)
        for reads in new:
            reads.record[name] = seen


def _is_incidental(folder: Path, frame: FrameType | None, whole: bool) -> bool:
    """Whether a listing is a search for code, blindmap's own, or the `whole` of a folder for a pattern."""
    while frame and (file := frame.f_code.co_filename).startswith(("<frozen", _STANDARD_LIBRARY)):
        if "importlib" in file or (
            whole and (file.endswith("glob.py") or frame.f_code.co_name == "_select_from")
        ):
            return True
        frame = frame.f_back
    if not frame or is_users(caller := Path(frame.f_code.co_filename)):
        return False
    return caller.is_relative_to(_PACKAGE) or folder in (Path(entry).absolute() for entry in sys.path)
