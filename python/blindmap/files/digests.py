"""Which files were tested: their digests, under names that hold wherever their folder is moved."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from blindmap.files.keys import content_key, file_digest


@dataclass(frozen=True)
class Digests:
    files: dict[str, str]
    """Each one's SHA-256."""

    @classmethod
    def of(cls, files: Mapping[str, Path]) -> "Digests":
        """Of those that exist."""
        return cls({name: file_digest(files[name]) for name in sorted(files) if files[name].is_file()})

    @property
    def digest(self) -> str:
        """Stands for them all."""
        return content_key(json.dumps(self.files))

    def to_json(self) -> dict[str, object]:
        return {
            #: The joint hash of the files that were tested.
            "digest": self.digest,
            #: The SHA-256 of each.
            "files": self.files,
        }

    def changed(self, folder: Path) -> list[str]:
        """Those that are now different in `folder`, or gone."""
        now = Digests.of({name: folder / name for name in self.files}).files
        return [name for name, digest in self.files.items() if now.get(name) != digest]


def named_from(folder: Path, files: Iterable[Path], prefix: str = "") -> dict[str, Path]:
    """By their paths within `folder`, or else by their own names."""
    inside = folder.resolve()
    return {
        prefix + (file.relative_to(inside).as_posix() if file.is_relative_to(inside) else file.name): file
        for file in (each.parent.resolve() / each.name for each in files)
    }
