from pathlib import Path

import numpy as np
import pytest

from blindmap import InputError, cli
from blindmap.battery.families import BUILT_IN
from blindmap.battery.layout import Setting
from blindmap.battery.reading import find_plan, read_plan
from blindmap.battery.representations import REPRESENTATIONS
from blindmap.battery.run import prepare
from blindmap.battery.schedule import CellTasks
from blindmap.battery.view import Viewer

PLAN = """
name = "small"
seeds = [0, 1]
alphas = [0.01]
pairs = [["a", "b"], ["a", "c"]]
known = ["b", "d"]
data = [{ file = "events.npz" }]

[families.student]
teacher = "vae"

[[grid]]
representations = ["features"]
families = ["student", "mlp"]
bits = [4]

[hypotheses]
H2 = { alpha = 0.01, margin = 0.02, families = ["mlp"] }
"""
CHECK = '[[check]]\nreference = "a"\nrepresentation = "features"\nfamily = "mlp"\nbits = 8\nstages = "hls"\n'


@pytest.fixture
def write(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "events.npz", **{name: rng.normal(size=(300, 4)) for name in "abcd"})

    def write(text):
        (tmp_path / "plan.toml").write_bytes(text.encode())
        return tmp_path / "plan.toml"

    return write


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds =", "seed =", r"no key 'seed'.*Did you mean 'seeds'\?$"),
        ("bits =", "bist =", "grid #1: .*Did you mean 'bits'"),
        ("teacher =", "teachr =", "families.student: .*Did you mean 'teacher'"),
        ("margin =", "marign =", "hypotheses.h2: .*Did you mean 'margin'"),
        ('name = "small"', "", "name is missing"),
        ('"features"', '"feature"', "Did you mean 'features'"),
        ('"student", "mlp"', '"studnet", "mlp"', "Did you mean 'student'"),
        ('"vae"', '"student"', "its own teacher"),
        ("[0.01]", "[1]", r"alphas #1 \(it is 1\): Input should be less than 1"),
        ("[0.01]", "[0.01, 0.001]", "120 calibrate, and at a rate of 0.001 a background needs 1,000"),
        ("[0.01]", "[0.05]", "H2 is judged at a rate of 0.01, which alphas lacks"),
        ("[0, 1]", "[1, 1]", "seeds lists 1 twice"),
        ("[0, 1]", "[true]", "not true or false"),
        ('["a", "c"]', '["b", "a"]', "pairs lists"),
        ('["a", "c"]', '["a", "e"]', "no class in the plan's data called 'e'"),
        ('["b", "d"]', '["b"]', "partners do not count"),
        ('"student", "mlp"', '"flow", "mlp"', "flow has no hardware form"),
        ('"student", "mlp"', '"gnn", "mlp"', "gnn reads only graphs"),
        ('"features"', '"images"', "no 'images' representation of plain features"),
        ("bits = [4]", "pruning = [0.5]", "pruning and no bits"),
        ("[hypotheses]", CHECK + "[hypotheses]", "8 bits, 0% pruned, seed 0, which no grid deploys"),
        ('teacher = "vae"', 'use = "absent.py:Mine"', "absent.py, which is not there"),
        ('"events.npz" }', '"events.npz" }, { file = "events.npz" }', "Two data entries hold a class 'a'"),
        ('"events.npz"', '"absent.npz"', "absent.npz is not there"),
        ('"small"', "\N{LEFT DOUBLE QUOTATION MARK}small", "not valid TOML.*line 2"),
    ],
)
def test_a_faulty_plan_is_refused_with_its_cause(write, old, new, message):
    assert old in PLAN
    with pytest.raises(InputError, match=message):
        prepare(write(PLAN.replace(old, new)))


def test_the_hash_follows_meaning_and_data_and_not_spelling(write, tmp_path):
    first = prepare(write(PLAN))[1]
    respelt = (
        PLAN.replace('"mlp"', '" MLP"').replace("[4]", "4  # bits\npruning = 0").replace("seeds", "Seeds")
    )
    assert prepare(write("\ufeff" + respelt.replace("\n", "\r\n")))[1].hash == first.hash
    for old, new in (("0.02", "0.03"), ('"vae"', '"vae"\nsteps = 5')):
        assert prepare(write(PLAN.replace(old, new)))[1].hash != first.hash
    events = dict(np.load(tmp_path / "events.npz"))
    events["c"][7, 0] += 1
    np.savez(tmp_path / "events.npz", **events)
    changed = prepare(write(PLAN))[1]
    assert changed.plan_hash == first.plan_hash and changed.hash != first.hash


def test_a_reference_trains_once_and_never_on_a_partner_or_a_judged_event(write):
    layout, _ = prepare(write(PLAN))
    assert layout.settings[Setting("a", "features", "vae")] == ["b", "c"]
    assert layout.cells == 3 * 5 * 2
    views = {task.arguments[1].reference: task.arguments[1] for task in CellTasks(layout).tasks}
    assert {name: view.known for name, view in views.items()} == {"a": ["d"], "b": ["d"], "c": ["b", "d"]}
    panels = Viewer(layout.classes).panels(views["c"])
    rows = np.concatenate([panels.training, *panels.others.values(), *panels.judged.values()])
    assert len(np.unique(rows, axis=0)) == len(rows) == 120 + (120 + 300) + (120 + 60 + 60)


def test_the_shipped_plans_cover_the_battery_and_the_registered_one_is_the_documented_one():
    quick, registered = (read_plan(find_plan(name)) for name in ("quick", "Registered"))
    for plan in (quick, registered):
        assert {recipe.use for recipe in plan.recipes.values()} == set(BUILT_IN)
    assert {name for grid in registered.plan.grid for name in grid.representations} == set(REPRESENTATIONS)
    assert registered.hash in (Path(__file__).parents[2] / "docs" / "results.md").read_text()


def test_the_command_checks_without_writing(write, tmp_path, capsys):
    command = ["battery", str(write(PLAN)), "--out", str(tmp_path / "out")]
    assert cli.run([*command, "--dry-run"]) == 0
    assert "30 cells" in capsys.readouterr().out
    assert cli.run([*command, "--registered", "0123"]) == 2
    assert cli.run(["battery", "quik"]) == 2
    errors = capsys.readouterr().err
    assert "not 0123" in errors and "Did you mean 'quick'?" in errors and not (tmp_path / "out").exists()
