"""Patterns that the shell was not asked to expand, and the class that each makes of its files."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from blindmap.errors import InputError
from blindmap.labels import folded

MAX_FILES = 100_000


def is_glob(pattern: Path) -> bool:
    """A file that exists is itself, whatever its name holds."""
    return glob.escape(str(pattern)) != str(pattern) and not pattern.exists()


def matching(pattern: Path) -> list[Path]:
    """The files that a glob matches, in order; or the one that any other path names."""
    if not is_glob(pattern):
        return [pattern]
    root = Path(pattern.anchor)
    if not (files := sorted(root.glob(str(pattern.relative_to(root))))):
        raise InputError(f"No file matches {pattern}.")
    return files


def require_few_files(count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"There are {count:,} files of events, and one run takes {MAX_FILES:,}.")


def expand(patterns: Sequence[Path]) -> tuple[tuple[Path, ...], dict[Path, str]]:
    """Every file in order, and the class of those that a glob matched."""
    names = {each: _name(each) if is_glob(each) else each.stem for each in patterns}
    taken = list(map(folded, names.values()))
    files: list[Path] = []
    classes: dict[Path, str] = {}
    for pattern in patterns:
        files += (found := matching(pattern))
        if is_glob(pattern):
            name = names[pattern]
            classes |= dict.fromkeys(found, name if name and taken.count(folded(name)) == 1 else str(pattern))
    require_few_files(len(files))
    return tuple(files), classes


def _name(pattern: Path) -> str:
    """What stands before the first wildcard: ttbar for ttbar_*.root, and for ttbar/*/*.root."""
    return Path(re.split(r"[*?\[]", str(pattern))[0].rstrip("-_ ")).resolve().name.rstrip(".")
