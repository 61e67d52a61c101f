"""The data files of a recipe: those that it is seen to read, and those that it names.

Compiled readers, such as h5py's and PyArrow's, open files where Python does not see it. So every file that
a recipe's strings or globals could name counts too.
"""

import ast
import glob
import importlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from blindmap.files.reads import ABSENT, GLOB, NATIVE_SUFFIXES, fingerprint, is_users, watching_reads

# What str.format and the % operator fill in.
_BLANK = re.compile(r"\{[^{}]*\}|%[\d.]*[dsif]")
_MAX_NAME, _MAX_ITEMS, _MAX_DEPTH = 1000, 1000, 4


@dataclass
class _Recipe:
    loaded: dict[str, str] = field(default_factory=dict)
    """What it read or named as it was loaded. An import runs once, so a later load adds to it."""
    trained: dict[str, str] = field(default_factory=dict)
    defined: dict[str, Any] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)
    inner: set[Path] = field(default_factory=set)
    """The recipes that it loads."""


_recipes: dict[Path, _Recipe] = {}
_loading: list[_Recipe] = []
_importable: list[str] = []
"""The folders that were put on sys.path for the latest recipe, and for those that it loads."""


@contextmanager
def loading_recipe(source: Path) -> Iterator[dict[str, Any]]:
    """Run the recipe's file in the block, and put its globals into the dictionary that this yields."""
    recipe = _recipe(source)
    for outer in _loading:
        outer.inner.add(source.resolve())
    recipe.defined, recipe.trained = {}, {}
    _make_neighbours_importable(source)
    _loading.append(recipe)
    try:
        with watching_reads() as reads:
            yield recipe.defined
    finally:
        _loading.pop()
    recipe.loaded |= reads.record
    recipe.written |= reads.written


def _make_neighbours_importable(source: Path) -> None:
    """The last recipe's are forgotten, since this one may have others of the same names, or edited ones."""
    while _importable and not _loading:
        folder = _importable.pop()
        for name, module in list(sys.modules.items()):
            # As text: with the frameworks loaded there are ten thousand modules, and pathlib is slow.
            top = f"{folder.rstrip(os.sep)}{os.sep}{name.partition('.')[0]}"
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            if name != "__main__" and (file == f"{top}.py" or file.startswith(top + os.sep)):
                del sys.modules[name]
        sys.path[:] = [each for each in sys.path if each != folder]
    if (folder := str(source.resolve().parent)) not in sys.path:
        # Last, so that a recipe called xgboost.py can still import xgboost.
        sys.path.append(folder)
        _importable.append(folder)
        importlib.invalidate_caches()


def known_files(source: Path) -> dict[str, str]:
    """A record of the files that the recipe read as it was loaded, and of those that it names."""
    recipe = _recipe(source)
    named = {name: fingerprint(name) for name in _named(source, recipe) if name not in recipe.loaded}
    return {name: seen for name, seen in named.items() if seen != ABSENT} | recipe.loaded


def note_training(source: Path, record: Mapping[str, str]) -> None:
    """For `recipe_files`."""
    _recipe(source).trained |= record


def recipe_files(source: Path) -> dict[str, str]:
    """A record of all that this process has seen the recipe depend on. It holds in any working folder.

    Store it with a result, and ask `blindmap.files.changed_files` whether that is out of date.
    """
    found = {}
    for recipe in map(_recipe, (source, *_recipe(source).inner)):
        for name, seen in (recipe.loaded | recipe.trained).items():
            prefix, here = (GLOB, glob.escape(str(Path.cwd()))) if name.startswith(GLOB) else ("", Path.cwd())
            found[prefix + str(Path(here, name.removeprefix(GLOB)))] = seen
    return found


def _recipe(source: Path) -> _Recipe:
    return _recipes.setdefault(source.resolve(), _Recipe())


def _named(source: Path, recipe: _Recipe) -> Iterator[str]:
    """Each string, as a file or a pattern in each folder that the strings name."""
    modules = _own_modules(source.absolute(), recipe.defined)
    texts = {text for file, defined in modules.items() for text in (*_constants(file), *_paths_in(defined))}
    texts |= {os.environ[text] for text in texts if text in os.environ}
    texts = {re.sub("^~(?=/)", str(Path.home()), t) for t in texts if len(t) < _MAX_NAME and t.isprintable()}
    starts = {Path(), *(file.parent for file in modules)}
    folders = set(starts)
    for _ in range(_MAX_DEPTH):
        inside = (folder / text for folder in folders for text in texts if text.strip("./"))
        folders |= {path for path in inside if os.path.isdir(path) and is_users(path)}  # noqa: PTH112
    for folder in folders:
        escaped = Path(glob.escape(str(folder)))
        # Parquet's readers take a folder for one table.
        if folder.resolve() not in map(Path.resolve, starts):
            yield from (f"{GLOB}{escaped / pattern}" for pattern in ("*.parquet", "*=*/**/*.parquet"))
        for text in texts:
            path = folder / text
            if os.path.isfile(path):  # noqa: PTH113  Path.is_file raises for a name that is too long.
                if is_users(path) and path.suffix != ".py" and path.absolute() not in recipe.written:
                    yield str(path)
            elif text.lower().endswith(NATIVE_SUFFIXES):
                pattern = re.sub(
                    r"\*+", "*", _BLANK.sub("*", text if Path(text).stem[0] not in "._" else f"*{text}")
                )
                yield f"{GLOB}{escaped / pattern.removeprefix('*/')}"


def _own_modules(source: Path, defined: Mapping[str, Any]) -> dict[Path, Mapping[str, Any]]:
    """The globals of the recipe, and of the user's modules that it has imported, by file."""
    found, waiting = {source: defined}, [source]
    while waiting:
        file = waiting.pop()
        for node in ast.walk(ast.parse(file.read_bytes())):
            names = (
                [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            )
            if isinstance(node, ast.ImportFrom):
                package = found[file].get("__package__", "") if node.level else ""
                module = ".".join(filter(None, [package, node.module]))
                names = [module, *(f"{module}.{name}" for name in names)]
            for inside in (vars(sys.modules[name]) for name in names if name in sys.modules):
                own = Path(inside.get("__file__") or "")
                if own.suffix == ".py" and own not in found and own.is_file() and is_users(own):
                    found[own] = inside
                    waiting.append(own)
    return found


def _constants(file: Path) -> Iterator[str]:
    """The strings in a file's code. An f-string has a * for each of its blanks."""
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    formatted = [node.values for node in nodes if isinstance(node, ast.JoinedStr)]
    for parts in formatted:
        yield "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in parts)
    inner = {part for parts in formatted for part in parts}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in inner:
            yield node.value


def _paths_in(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif depth < _MAX_DEPTH and isinstance(value, dict):
        own = [each for name, each in value.items() if not str(name).startswith("__")]
        yield from _paths_in(own, depth)
    elif depth < _MAX_DEPTH and isinstance(value, list | tuple | set) and len(value) <= _MAX_ITEMS:
        for each in value:
            yield from _paths_in(each, depth + 1)
