"""The files of `--data`, and the class that each glob makes of its own."""

import re
from collections.abc import Sequence
from pathlib import Path

from blindmap.files.globs import is_glob, matching, require_few_files
from blindmap.labels import folded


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
