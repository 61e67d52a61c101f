"""A key changes with the code that computes a result, and with no other code."""

import ast
import re
import shutil
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from blindmap.battery.families import BUILT_IN
from blindmap.battery.run import prepare
from blindmap.battery.schedule import CellTasks
from blindmap.deploy.run import inputs_key
from blindmap.deployments.options import DeployOptions
from blindmap.dqm.study.pairs import pair_key
from blindmap.dqm.study.plan import simulated_plan
from blindmap.files import Code, code, content_key, result_key
from blindmap.networks.cached_training import recipe_code
from monitor.sensors import good_run

PLAN = """
name = "keys"
seeds = [0]
alphas = [0.01]
pairs = [["a", "b"]]
known = ["c"]
data = [{ file = "events.npz" }]
families.student.teacher = "vae"
families.near.use = "mine.py:Near"
families.far.use = "mine.py:Far"

[[grid]]
representations = ["features"]
families = ["ae", "vae", "gmm", "flow", "nae", "student", "mlp", "geometric", "near", "far"]
"""
PLUG_INS = """
from blindmap.battery import Family

class Near(Family):
    def fit(self, training): pass
    def score(self, x): return -x.sum(axis=1)

class Far(Family):
    def fit(self, training): pass
    def score(self, x):
        from my_distances import far
        return far(x)
"""


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Keys are read from a copy of the package. Gives a way to add a statement to one definition in it."""
    package = shutil.copytree(code._PACKAGE, tmp_path / "blindmap", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(code, "_PACKAGE", package)

    def edit(module, name):
        file = package / f"{module.replace('.', '/')}.py"
        tree = ast.parse(file.read_text())
        (definition,) = (node for node in tree.body if getattr(node, "name", None) == name)
        definition.body += ast.parse("edited = True").body
        file.write_text(ast.unparse(tree))

    return edit


def test_editing_one_family_recomputes_its_cells_and_no_others(edit, tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "events.npz", **{name: rng.normal(size=(300, 4)) for name in "abc"})
    for name, text in {"plan.toml": PLAN, "mine.py": PLUG_INS, "my_distances.py": "far = abs"}.items():
        (tmp_path / name).write_text(text)

    def families_by_key():
        schedule = CellTasks(prepare(tmp_path / "plan.toml")[0])
        cells = {key: setting.family for (setting, _), key in schedule.cells.items()}
        return {task.key: cells.get(task.key, "not a cell") for task in schedule.tasks}

    runs = [families_by_key()]

    def recomputed():
        runs.append(families_by_key())
        return {family for key, family in runs[-1].items() if key not in runs[-2]}

    assert recomputed() == set()
    for family, expected in {"gmm": {"gmm"}, "geometric": {"geometric"}, "vae": {"vae", "student"}}.items():
        module, name = BUILT_IN[family].split(":")
        edit(f"battery.families.{module}", name)
        assert recomputed() == expected
    (tmp_path / "mine.py").write_text(PLUG_INS.replace("-x.sum", "x.max"))
    assert recomputed() == {"near"}
    (tmp_path / "my_distances.py").write_text("far = sum")
    assert recomputed() == {"far"}
    edit("report.page", "write_page")
    assert recomputed() == set()
    edit("battery.representations", "represent")
    assert len(recomputed()) == 11


def test_a_studys_pairs_follow_the_training_code_and_not_the_rule(edit):
    run, plan = good_run(1, 10), simulated_plan(quick=True)
    keys = [pair_key(run, plan)]
    edit("dqm.monitor.calibrated", "CalibratedRule")
    assert pair_key(run, plan) == keys[0]
    for module, name in (("dqm.training", "train_weights"), ("networks.depthvit.layers", "Contraction")):
        edit(module, name)
        keys.append(pair_key(run, plan))
    assert len(set(keys)) == 3


@pytest.mark.parametrize(
    "line",
    [
        "import mine.layers",
        "from mine import layers",
        "from mine.layers import *",
        "def network():\n    from mine.layers import width",
        "import importlib\nimportlib.import_module('mine.layers')",
    ],
)
def test_a_recipes_own_modules_are_in_its_keys(line, tmp_path):
    (tmp_path / "mine").mkdir()
    (recipe := tmp_path / "recipe.py").write_text(line)
    (tmp_path / "mine/layers.py").write_text("from .sizes import width")

    def keys(sizes):
        (tmp_path / "mine/sizes.py").write_text(sizes)
        return result_key(recipe_code(recipe)), inputs_key(DeployOptions("recipe", recipe, tmp_path))

    first = keys("width = 8")
    assert keys('"""Sizes."""\nwidth = (8)  # bits') == first
    assert not set(keys("width = 9")) & set(first)


def test_the_order_of_a_users_statements_counts(tmp_path):
    def key(text):
        (tmp_path / "recipe.py").write_text(text)
        return result_key(Code(tmp_path / "recipe.py"))

    assert key("a = 1\nb = a\na = 2") != key("a = 1\na = 2\nb = a")


def test_a_librarys_version_counts(monkeypatch):
    shipped = Path(__file__).parents[2] / "models" / "vae_q8.py"
    texts = recipe_code(shipped).texts()
    assert {f"{name} {metadata.version(name)}" for name in ("keras", "tensorflow", "qkeras-v3")} <= set(texts)
    assert not any(re.match("matplotlib|hls4ml", text) for text in texts)


def test_values_count_by_type_and_nesting():
    @dataclass
    class Sizes:
        width: int

    ones = np.ones(2000)
    values = [1, 1.0, "1", None, [1], [[1]], [1, [2]], [[1], 2], {1: 2}, Sizes(1), Sizes(2), ones]
    values += [ones.astype(np.float32), np.where(np.arange(2000) == 1000, 0, ones)]
    assert len(set(map(result_key, values))) == len(values)
    with pytest.raises(TypeError, match="no key"):
        result_key(object())


def test_content_keys_are_those_that_splits_and_registrations_were_made_with():
    assert content_key("qcd", np.arange(3.0)) == "38dded38cac1ccbb83b4"
