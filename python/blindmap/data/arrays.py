"""The one reader of users' NumPy files. It runs no code, and reads no array before it is asked for."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from blindmap.errors import InputError

MAX_LOADED_BYTES = 4 << 30


class ArrayHeader(NamedTuple):
    """What is known of a stored array without reading it."""

    shape: tuple[int, ...]
    dtype: np.dtype


class NumpyFile:
    """An .npz's arrays by name, or an .npy's one array under the name "". `files` closes it.

    A damaged file raises NumPy's and zipfile's own errors, for the caller to explain in its own words.
    """

    def __init__(self, path: Path, files: ExitStack) -> None:
        self.path, self._files = path, files
        with path.open("rb") as file:
            self.is_archive = file.read(2) == b"PK"
        self._zip = files.enter_context(zipfile.ZipFile(path)) if self.is_archive else None
        members = (
            [each for each in self._zip.infolist() if each.filename.endswith(".npy")] if self._zip else []
        )
        self.unpacked_bytes = sum(each.file_size for each in members) if self._zip else path.stat().st_size
        names = [each.filename.removesuffix(".npy") for each in members] if self._zip else [""]
        self.headers = {name: self._header(name) for name in names}
        self._unpacked = {} if self._zip else {"": path}

    def read(self, name: str) -> np.ndarray:
        """One array, whole."""
        self._require_plain(name)
        with self._open(name) as stored:
            return npy.read_array(stored, allow_pickle=False)

    def mapped(self, name: str) -> np.ndarray:
        """One array, mapped afresh: pages that are touched count as memory until it is dropped."""
        self._require_plain(name)
        if self._zip and name not in self._unpacked:
            scratch = self._files.enter_context(tempfile.TemporaryDirectory(prefix="blindmap-"))
            self._unpacked[name] = Path(self._zip.extract(f"{name}.npy", scratch))
        return npy.open_memmap(self._unpacked[name], "r")

    def _open(self, name: str) -> IO[bytes]:
        return self._zip.open(f"{name}.npy") if self._zip else self.path.open("rb")

    def _header(self, name: str) -> ArrayHeader:
        with self._open(name) as stored:
            major, _ = npy.read_magic(stored)
            shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stored)
        return ArrayHeader(shape, dtype)

    def _require_plain(self, name: str) -> None:
        if self.headers[name].dtype.hasobject:
            raise ValueError(
                f"{name or self.path.stem!r} holds pickled objects, and loading them could run code. "
                "Save it with .astype(str) or .astype(float)."
            )


@contextmanager
def _opened(path: Path) -> Iterator[NumpyFile]:
    try:
        with ExitStack() as files:
            yield NumpyFile(path, files)
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a complete NumPy file of plain arrays. It may be cut short, of another kind, or "
            "hold Python objects, which are never loaded because they can run code."
        ) from error


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """An .npz's arrays by name, or an .npy's one array under the file's stem."""
    with _opened(path) as file:
        require_small(path, file.unpacked_bytes)
        return {name or path.stem: file.read(name) for name in file.headers}


def require_small(path: Path, size: int) -> None:
    """Refuse to load `size` bytes, if that is above the limit."""
    if size > MAX_LOADED_BYTES:
        raise InputError(
            f"{path} holds {size / 2**30:.1f} GiB, and at most {MAX_LOADED_BYTES >> 30} GiB are loaded "
            "at once. Give a part of it, or `events` in a plan; `blindmap predict` scores any length."
        )


def map_array(path: Path) -> np.ndarray:
    """An .npy file, mapped and not read."""
    with _opened(path) as file:
        if file.is_archive:
            raise InputError(f"{path} is an .npz archive. Save the one array of events with numpy.save.")
        return file.mapped("")
