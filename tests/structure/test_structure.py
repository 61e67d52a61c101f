"""Rules that keep the package easy to hold in one's head. Each check is also shown a case that breaks it."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

import blindmap

PACKAGE = Path(blindmap.__file__).parent


def require_no_circle(package):
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph(package, cache_dir=None)
    TopologicalSorter(
        {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    ).prepare()


def classes_defined_twice(folder):
    places = defaultdict(list)
    for file in sorted(folder.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(file.relative_to(folder).as_posix())
    return {name: files for name, files in places.items() if len(files) > 1}


@pytest.fixture
def tangled(tmp_path, monkeypatch):
    (folder := tmp_path / "tangled").mkdir()
    (folder / "__init__.py").touch()
    (folder / "a.py").write_text("import tangled.b\nclass Twin: ...")
    (folder / "b.py").write_text("def later():\n    from tangled import a\n    class Twin: ...")
    monkeypatch.syspath_prepend(tmp_path)
    return folder


def test_no_module_imports_itself_by_any_route(tangled):
    require_no_circle("blindmap")
    with pytest.raises(CycleError):
        require_no_circle("tangled")


def test_no_class_name_is_defined_twice(tangled):
    assert classes_defined_twice(PACKAGE) == {}
    assert classes_defined_twice(tangled) == {"Twin": ["a.py", "b.py"]}
