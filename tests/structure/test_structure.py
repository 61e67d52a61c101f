"""Rules that keep the package easy to hold in one's head. Each check is also shown a case that breaks it."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def require_no_circle(package):
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph(package, cache_dir=None)
    TopologicalSorter(
        {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    ).prepare()


@pytest.fixture
def tangled(tmp_path, monkeypatch):
    (folder := tmp_path / "tangled").mkdir()
    (folder / "__init__.py").touch()
    (folder / "a.py").write_text("import tangled.b")
    (folder / "b.py").write_text("def later():\n    from tangled import a")
    monkeypatch.syspath_prepend(tmp_path)
    return folder


def test_no_module_imports_itself_by_any_route(tangled):
    require_no_circle("blindmap")
    with pytest.raises(CycleError):
        require_no_circle("tangled")
