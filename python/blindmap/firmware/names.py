"""HDL has one name space, so two designs fit in one project only if each names its units apart."""

import re
from collections.abc import Mapping
from pathlib import PurePath

_UNIT = re.compile(r"^\s*(?:module|package|entity)\s+(\w+)", re.MULTILINE)


def units(files: Mapping[str, str]) -> set[str]:
    """The modules, packages and entities that these texts declare."""
    return {name for text in files.values() for name in _UNIT.findall(text)}


def prefixed(files: Mapping[str, str], prefix: str, former: str | None = None) -> dict[str, str]:
    """The files, in order, with every unit and its file named `prefix` or `prefix`_NAME.

    A name that starts with `former` has that replaced. By default, one that has the prefix stays.
    """
    former = former or prefix

    def new(name: str) -> str:
        is_named = name == former or name.startswith(f"{former}_")
        return prefix + name.removeprefix(former) if is_named else f"{prefix}_{name}"

    declared = units(files)

    def renamed(word: re.Match[str]) -> str:
        return new(word[0]) if word[0] in declared else word[0]

    def rewritten(name: PurePath, text: str) -> tuple[str, str]:
        comment = "--" if name.suffix == ".vhd" else "//"
        return new(name.stem) + name.suffix, re.sub(rf"{comment}.*|\b[A-Za-z_]\w*", renamed, text)

    return dict(rewritten(PurePath(name), text) for name, text in files.items())
