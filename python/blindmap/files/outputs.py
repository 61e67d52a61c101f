"""Replacing results: only files that we wrote are removed, and none that was edited since, unless forced.

A folder's manifest lists our files with their SHA-256. A file is listed without one before it is written,
so that after a run is killed its files are still ours.
"""

import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

import pydantic

from blindmap.errors import InputError
from blindmap.files.atomic import can_write, partial_path, write_json
from blindmap.files.cache import LOCK
from blindmap.files.formats import read_stored
from blindmap.files.keys import file_digest

OWNER_MARK = ".blindmap"
"""The name of a folder's manifest."""
_forced = ContextVar("forced", default=False)


class _Manifest(pydantic.BaseModel):
    format: Literal[1] = 1
    command: str = ""
    files: dict[str, str | None] = {}
    unknown: set[str] = set()
    """Files from before manifests, which may be ours or the user's: they go only when named."""

    @pydantic.field_validator("files")
    @classmethod
    def _inside(cls, files: dict[str, str | None]) -> dict[str, str | None]:
        if any(path.is_absolute() or ".." in path.parts for path in map(PurePosixPath, files)):
            raise ValueError("a file lies outside the folder")
        return files


@dataclass(frozen=True)
class Outputs:
    """The results that one command keeps in `folder`.

    `check` before slow work. Then write inside `replacing`, or call `clear` inside `recording`.
    """

    folder: Path
    names: Collection[str] | None = None
    """Files, and folders that `atomic_folder` writes. None stands for all that the manifest lists."""
    command: str = ""
    """Whose results they are. Another command may not replace them."""
    adopt: bool = False
    """Whether `names` are ours if there is no manifest: 0.1.0 left none for some commands."""
    mark: str = OWNER_MARK
    """The manifest's name."""

    def check(self) -> None:
        """Refuse now whatever would stop the results from being replaced. Nothing is changed."""
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file, and the results need a folder.")
        if not can_write(self.folder):
            raise InputError(f"{self.folder} cannot be written to. Choose another --out, in your own folder.")
        manifest = self._read()
        for name, path in self._paths(manifest):
            if not path.exists():
                continue
            if self.command and manifest.command not in ("", self.command):
                raise InputError(f"{self.folder} holds another command's results. Choose another --out.")
            if path.is_dir() and not manifest.files.get(name):
                require_ours(path)
                Outputs(path).check()
            elif path.is_dir() or (name not in manifest.files and name not in manifest.unknown):
                raise _not_ours(path)
            elif not _forced.get() and (digest := manifest.files.get(name)) and digest != file_digest(path):
                raise InputError(
                    f"{path} was edited after blindmap wrote it. Move it to keep it, or give --force to "
                    "replace it."
                )

    def claim(self) -> None:
        """Before other files of ours appear in the folder: write a manifest, so that `adopt` can never take
        files that the user adds later."""
        manifest = self._read()
        manifest.unknown = {name for name in manifest.unknown if (self.folder / name).exists()}
        self._write(manifest)

    def listed(self) -> list[str]:
        """The files in `folder` that are ours, or that may be."""
        manifest = self._read()
        return sorted({*manifest.files, *manifest.unknown})

    def present(self) -> list[Path]:
        """The files that replacing the results would remove."""
        found = []
        for _, path in self._paths(self._read()):
            found += Outputs(path).present() if path.is_dir() else [path]
        return [path for path in found if path.exists()]

    def edited(self) -> list[str]:
        """Our files that were changed after we wrote them. Under `forcing`, none counts."""
        digests = {} if _forced.get() else self._read().files
        present = (name for name, digest in digests.items() if digest and (self.folder / name).is_file())
        return [name for name in present if digests[name] != file_digest(self.folder / name)]

    def clear(self) -> None:
        """Check, and remove the old results, so that a later failure leaves none that looks current."""
        self.check()
        manifest = self._read()
        for name, path in self._paths(manifest):
            if path.is_dir():
                Outputs(path).clear()
            else:
                path.unlink(missing_ok=True)
                for parent in PurePosixPath(name).parents[:-1]:
                    with suppress(OSError):  # It holds other files.
                        (self.folder / parent).rmdir()
        if self.names is not None:
            self._reserve(manifest)
        elif [path.name for path in self.folder.glob("*")] in ([], [self.mark]):
            (self.folder / self.mark).unlink(missing_ok=True)
            with suppress(OSError):  # It is absent, or a link that the user made.
                self.folder.rmdir()
        else:
            self._write(_Manifest(unknown=manifest.unknown))

    @contextmanager
    def recording(self) -> Iterator[None]:
        """However the block ends, note the digests of the files that were written after `clear`."""
        try:
            yield
        finally:
            manifest = self._read()
            if pending := [name for name, digest in manifest.files.items() if digest is None]:
                for name in pending:
                    del manifest.files[name]
                    if (self.folder / name).is_file():
                        manifest.files[name] = file_digest(self.folder / name)
                self._write(manifest)

    def replacing(self) -> AbstractContextManager[None]:
        """For a `with` block: remove the old results, and record those that the block writes."""
        self.clear()
        return self.recording()

    def amending(self) -> AbstractContextManager[None]:
        """As `replacing`, for a block that reads the old files."""
        self.check()
        self._reserve(self._read())
        return self.recording()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """For a folder in which other programs write: files that appear or change in the block are ours."""
        before, manifest = set(files_in(self.folder)), self._read()
        manifest.files = dict.fromkeys(manifest.files)
        self._write(manifest)
        with self.recording():
            try:
                yield
            finally:
                Outputs(self.folder, sorted(set(files_in(self.folder)) - before))._reserve(self._read())

    def _paths(self, manifest: _Manifest) -> list[tuple[str, Path]]:
        return [(name, self.folder / name) for name in (manifest.files if self.names is None else self.names)]

    def _reserve(self, manifest: _Manifest) -> None:
        manifest.files |= dict.fromkeys(name for name, _ in self._paths(manifest))
        manifest.unknown -= manifest.files.keys()
        manifest.command = self.command or manifest.command
        self._write(manifest)

    def _read(self) -> _Manifest:
        path = self.folder / self.mark
        if not path.exists():
            return _Manifest(unknown=set(self.names or ()) if self.adopt else set())
        if not (text := path.read_bytes()).startswith(b"{"):
            # 0.1.0 wrote a sentence, which tells a folder that it replaced whole from a command's own.
            if text.startswith(b"blindmap replaces this folder"):
                return _Manifest(unknown=set(files_in(self.folder)))
            files = {each.name for each in self.folder.iterdir() if each.is_file()}
            return _Manifest(command="sweep" if b"sweep" in text else "deploy", unknown=files)
        return read_stored(path, _Manifest, "Choose another folder.")

    def _write(self, manifest: _Manifest) -> None:
        write_json(self.folder / self.mark, manifest.model_dump() | {"unknown": sorted(manifest.unknown)})


@contextmanager
def forcing(force: bool = True) -> Iterator[None]:
    """`--force`: inside the block our files are replaced even if edited. Other files still never are."""
    token = _forced.set(force or _forced.get())
    try:
        yield
    finally:
        _forced.reset(token)


def files_in(folder: Path) -> list[str]:
    """The files at any depth, as a manifest names them."""
    found = (path for path in folder.rglob("*") if path.is_file() and path != folder / OWNER_MARK)
    return sorted(path.relative_to(folder).as_posix() for path in found)


def require_ours(folder: Path) -> None:
    """Refuse a folder that holds anything and that we did not make."""
    taken = folder.is_file() or any(path.name != LOCK for path in folder.glob("*"))
    if taken and not (folder / OWNER_MARK).exists():
        raise _not_ours(folder)


def _not_ours(path: Path) -> InputError:
    return InputError(f"{path} exists and blindmap did not make it. Move it, or choose another folder.")


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder. If the block finishes, its files replace those that we wrote in `folder`."""
    require_ours(folder)
    Outputs(folder).check()
    partial = partial_path(folder.absolute())
    partial.mkdir(parents=True)
    try:
        yield partial
        names = files_in(partial)
        if not folder.exists():
            Outputs(partial)._write(_Manifest(files={name: file_digest(partial / name) for name in names}))
            partial.rename(folder)
            return
        Outputs(folder, names).check()
        Outputs(folder).clear()
        with Outputs(folder, names).amending():
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(partial / name, folder / name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
