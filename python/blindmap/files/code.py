"""The code behind a result, found by reading source files. Nothing is imported or run.

In blindmap, a definition brings in the definitions that it names, through imports at any depth. A user's
file counts whole, since it may do anything when it loads. An installed library counts by its version.
Comments, docstrings and layout do not count.
"""

import ast
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from functools import cache
from importlib import metadata, util
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).parents[1]
_WHOLE = "*"
# These compute through a library that the code need not import.
_BACK_ENDS = {"keras": "tensorflow", "brevitas": "torch", "zuko": "torch"}


class Code:
    """What `roots` depend on: functions, classes, modules, .py paths, or "module:name" to avoid an import.

    A path may be given as `(path, class name)`, which leaves out the file's unrelated classes. Modules whose
    names start with one of `without` are not followed.
    """

    def __init__(self, *roots: Any, without: tuple[str, ...] = ()) -> None:
        self._roots, self._without = roots, without

    def texts(self) -> list[str]:
        """Every statement reached and each library's version, as the files are now."""
        search = _Search(self._without)
        for root in self._roots:
            search.add(root)
        return search.finish()


def installed_code(*libraries: str) -> list[bytes | str]:
    """All of blindmap's source as it is, and these libraries' versions.

    `Code` changes less often, but takes a second to find. This is for a key that must be made at once.
    """
    sources = [file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py"))]
    versions = (f"{name} {each.version}" for name in libraries for each in metadata.distributions(name=name))
    return [*sources, *versions]


class _Statement(NamedTuple):
    place: int
    text: str
    is_class: bool
    names: set[str]
    imports: list[tuple[int, str, str]]
    """Leading dots, module and name."""


class _Search:
    def __init__(self, without: tuple[str, ...]) -> None:
        self._without = without
        self._texts: set[str] = set()
        self._wanted: list[tuple[Path, str]] = []
        self._given: list[Path] = []
        # Each file is looked for and read once in a search.
        self._source = cache(_source)
        self._read = cache(lambda file: _statements(file.read_bytes()))

    def add(self, root: Any) -> None:
        if isinstance(root, str):
            module, _, name = root.partition(":")
            self._import(module, name or _WHOLE)
        elif isinstance(root, Path | tuple):
            file, name = root if isinstance(root, tuple) else (root, _WHOLE)
            self._given.append(file)
            self._wanted.append((file, name))
        elif inspect.ismodule(root):
            self._import(root.__name__, _WHOLE)
        else:
            self._texts.add(root.__qualname__)
            if root.__module__ in sys.modules and root.__module__ != "__main__":
                self._import(root.__module__, root.__qualname__.partition(".")[0])
            elif (file := Path(inspect.getfile(inspect.unwrap(root)))).is_file():
                self.add(file)
            else:  # A notebook's cell.
                self._texts.add(inspect.getsource(root))

    def finish(self) -> list[str]:
        seen, follow = set(), cache(self._import)
        is_ours = cache(lambda file: file.is_relative_to(_PACKAGE))
        while self._wanted:
            file, name = wanted = self._wanted.pop()
            if wanted in seen:
                continue
            seen.add(wanted)
            by_name, ours = self._read(file), is_ours(file)
            label = "" if file in self._given else (file.parent if file.stem == "__init__" else file).stem
            if name == _WHOLE:
                self._wanted += [(file, each) for each in by_name]
            elif ours:
                self._wanted.append((file, ""))
            else:
                self._wanted += [(file, each) for each, found in by_name.items() if not found[0].is_class]
            for repeat, statement in enumerate(by_name.get(name, ())):
                # A user's statements may depend on their order. Ours stay put when others are added.
                self._texts.add(f"{label} {repeat if ours else statement.place} {statement.text}")
                self._wanted += [(file, used) for used in statement.names if used in by_name]
                for dots, module, imported in statement.imports:
                    follow(module, imported, file.absolute().parents[dots - 1] if dots else None)
        return sorted(self._texts)

    def _import(self, module: str, name: str, package: Path | None = None) -> None:
        parts = module.split(".") if module else []
        if module.startswith(self._without) or not (folder := package or self._home(parts[0])):
            return
        path = folder.joinpath(*parts)
        if not folder.joinpath(*parts[:1]).is_relative_to(_PACKAGE):
            on_the_way = [folder.joinpath(*parts[:depth]) for depth in range(not package, len(parts) + 1)]
            # `import package` also offers whichever of its modules are loaded.
            self._wanted += [
                (file, _WHOLE) for each in (*on_the_way, path / name) if (file := self._source(each))
            ]
        elif name != _WHOLE and (submodule := self._source(path / name)):
            self._wanted.append((submodule, _WHOLE))
        elif file := self._source(path):
            lazy = name not in self._read(file)
            self._wanted.append((file, _WHOLE if lazy else name))

    def _home(self, top: str) -> Path | None:
        """The folder that holds a top-level module's source. A library has none, and gives its version."""
        if top == _PACKAGE.name:
            return _PACKAGE.parent
        if top in sys.stdlib_module_names:
            return None
        beside = [str(file.absolute().parent) for file in self._given]
        try:
            spec = util.find_spec(top) or PathFinder.find_spec(top, beside)
        except ValueError:  # A module that was made in memory.
            return None
        if not spec or not (places := list(spec.submodule_search_locations or filter(None, [spec.origin]))):
            return None
        folder = Path(places[0]).parent
        if folder.name in ("site-packages", "dist-packages") and (version := _version(top)):
            self._texts |= {version, _version(_BACK_ENDS.get(top, top))}
            return None
        return folder


def _source(module: Path) -> Path | None:
    """A package that imports lazily lists its imports in a stub."""
    files = module / "__init__.pyi", module / "__init__.py", module.with_name(f"{module.name}.py")
    return next(filter(Path.is_file, files), None)


@cache
def _version(top: str) -> str:
    try:
        return f"{top} {metadata.version(top)}"
    except metadata.PackageNotFoundError:
        return " ".join(f"{name} {metadata.version(name)}" for name in _distributions().get(top, ()))


_distributions = cache(metadata.packages_distributions)


@cache
def _statements(source: bytes) -> dict[str, list[_Statement]]:
    """A file's top-level statements, by the name that each binds. "" has those that act as it loads."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Whoever imports it will say so.
        return {"": [_Statement(0, repr(source), False, set(), [])]}
    for node in ast.walk(tree):
        if isinstance(getattr(node, "body", None), list):
            node.body = [each for each in node.body if not _is_docstring(each)]  # type: ignore[attr-defined]
    by_name = defaultdict(list)
    for place, (name, node) in enumerate(pair for statement in tree.body for pair in _bindings(statement)):
        inside = list(ast.walk(node))
        names = {each.id for each in inside if isinstance(each, ast.Name)}
        is_class = isinstance(node, ast.ClassDef) and not node.decorator_list
        imports = [found for each in inside for found in _imports(each)]
        by_name[name].append(_Statement(place, ast.dump(node), is_class, names, imports))
    return dict(by_name)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bindings(node: ast.stmt) -> Iterator[tuple[str, ast.AST]]:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name, node
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            yield name, node
        case ast.Import() | ast.ImportFrom():
            for alias in node.names:
                alone = copy(node)
                alone.names = [alias]
                yield (alias.asname or alias.name.partition(".")[0]).strip(_WHOLE), alone
        case _:
            yield "", node


def _imports(node: ast.AST) -> Iterator[tuple[int, str, str]]:
    match node:
        case ast.Import():
            yield from ((0, alias.name, _WHOLE) for alias in node.names)
        case ast.ImportFrom():
            yield from ((node.level, node.module or "", alias.name) for alias in node.names)
        case ast.Call(
            func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(module))],
        ):
            yield 0, module, _WHOLE
