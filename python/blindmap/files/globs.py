"""Patterns that the shell was not asked to expand."""

import glob
from pathlib import Path

from blindmap.errors import InputError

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
