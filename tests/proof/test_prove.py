"""The command, on a written project, trees and a scaled network."""

import json
from pathlib import Path

import numpy as np
import pytest

import blindmap
from blindmap import Scaling, cli
from blindmap.proof import outcome
from support.networks import tiny_trigger
from support.projects import dense, port, write_project

HARD = '[[requirement]]\nname = "hard"\nthreshold = 60\ninputs = {{ b = {} }}\nothers = "{}"\n'


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """a + 2 b + c, which wraps at 256. Each input holds 0 to 127."""
    types = {"input_1": "ap_ufixed<7,7,AP_TRN,AP_SAT>", "sum": "ap_ufixed<8,8>"}
    options = {name: {"Precision": {"result": to}} for name, to in types.items()}
    layers = [port(3), dense("sum", [[1], [2], [1]])]
    folder = write_project(
        tmp_path_factory.mktemp("project"), layers, options, {"Precision": "ap_fixed<16,16>"}
    )
    (folder / "blindmap.toml").write_text('[inputs]\nnames = ["a", "b", "c"]\nunits = ["GeV", "GeV", "GeV"]')
    return folder


@pytest.fixture
def prove(project, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        Path("r.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        status = cli.run(["prove", str(project), "r.toml", "--json", *options])
        said = capsys.readouterr()
        return status, json.loads(said.out)["requirements"] if said.out else said.err

    return run


def test_the_other_inputs_are_empty_or_the_datas_or_anything(prove):
    np.save("quiet.npy", np.tile([0.0, 5, 1], (6, 1)))
    np.save("loud.npy", [[0.0, 5, 1]] * 5 + [[1.5, 5, 1.25]])
    assert (
        prove(HARD.format([30, 127], "empty"))[0]
        == prove(HARD.format([30, 127], "data"), "--data", "quiet.npy")[0]
        == 0
    )
    status, (found,) = prove(HARD.format([30, 127], "data"), "--data", "loud.npy")
    assert (status, found["counterexample"]) == (1, {"inputs": [1.5, 127, 1.25], "code": 0, "data_event": 5})
    status, (found,) = prove(HARD.format([30, 127], "any"))
    a, b, c = found["counterexample"]["inputs"]
    assert (status, found["status"]) == (1, "violated") and b >= 30
    assert found["counterexample"]["code"] == (a + 2 * b + c) % 256 < 60
    assert "violated" in Path("build/prove/report.html").read_text()
    assert json.loads(Path("build/prove/summary.json").read_text())["requirements"] == [found]


@pytest.mark.parametrize(("least", "status"), [(29.5, "violated"), (30, "proved"), (100, "proved")])
def test_the_lowest_value_with_the_event_below_it(prove, least, status):
    _, (found,) = prove(HARD.format([least, 127], "empty"), "--lowest", "b")
    below = {"inputs": [0, 29, 0], "code": 58, "data_event": None}
    assert found["lowest"] == {"input": "b", "value": 30, "is_exact": True, "event_below": below}
    assert (found["status"], found["counterexample"]) == (
        status,
        below | {"inputs": [0, 29.5, 0]} if least < 30 else None,
    )
    _, (found,) = prove(HARD.format([least, 127], "any"), "--lowest", "b")
    assert found["lowest"]["value"] is None and found["counterexample"]["inputs"][1] == 127


def test_a_file_saved_on_windows_and_a_region_that_must_not_fire(prove):
    text = '[[requirement]]\r\nthreshold = 60\r\nfires = false\r\nothers = "empty"\r\n'
    text += "[requirement.inputs]\r\nA = [-inf, {}]\r\n"
    assert [prove(text.format(most).encode("utf-8-sig"))[0] for most in (59.9, 60)] == [0, 1]


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("b =", "bb =", 10, "Did you mean 'b'"),
        ("[30, 127]", "[40, 30]", 10, "is empty"),
        ("[30, 127]", "[30, 128]", 10, "holds 0 to 127"),
        ("[30, 127]", "[-1, 30]", 10, "holds 0 to 127"),
        ("[30, 127]", "[30, nan]", 10, r"[least, most]"),
        ("threshold", "treshold", 9, "no 'treshold'"),
        ("60", "60.5", 9, "whole number"),
        ("threshold = 60", "", 7, "Give a threshold"),
        ('"empty"', '"zero"', 11, '"empty", "data" or "any"'),
        ('"empty"', '"data"', 11, "Give --data"),
        ('others = "empty"', "", 10, "Say what the other inputs are"),
    ],
)
def test_a_mistake_exits_2_with_its_line(prove, old, new, line, said):
    good = HARD.format([30, 127], "empty")
    status, error = prove(f"{good}\n{good.replace(old, new)}")
    assert status == 2 and f"r.toml, line {line}:" in error and said in error
    assert not Path("build/prove/summary.json").exists()


def test_options_that_would_do_nothing_are_refused(prove):
    np.save("events.npy", np.zeros((6, 3)))
    for options in (("--data", "events.npy"), ("--lowest", "a"), ("--lowest", "d"), ("--time-limit", "0")):
        assert prove(HARD.format([30, 127], "empty"), *options)[0] == 2


def test_ctrl_c_keeps_what_was_decided(prove, monkeypatch):
    real, calls = outcome.decide, []

    def second_is_interrupted(*arguments):
        if len(calls) == 1:
            monkeypatch.setattr("blindmap.proof.decide._Work._step", interrupt)
        calls.append(arguments)
        return real(*arguments)

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(outcome, "decide", second_is_interrupted)
    status, found = prove(HARD.format([30, 127], "empty") * 3)
    assert (status, [each["status"] for each in found], len(calls)) == (
        130,
        ["proved", "undecided", "undecided"],
        2,
    )
    assert found[1]["settled"] == 0 and found[1]["bounds"]["proved"] == 60
    assert json.loads(Path("build/prove/summary.json").read_text())["requirements"] == found


def proved(design, tmp_path, threshold, inputs, others):
    file = tmp_path / "r.toml"
    file.write_text(f'[[requirement]]\nthreshold = {threshold}\ninputs = {{ {inputs} }}\nothers = "{others}"')
    return blindmap.prove_requirements(design, file, tmp_path / "out").summary["requirements"][0]


def test_trees_are_decided_at_their_exact_least_score(tmp_path):
    import xgboost

    x = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    model = xgboost.XGBRegressor(n_estimators=12, max_depth=3).fit(x, x[:, 0] + np.sin(3 * x[:, 1]) * x[:, 2])
    design = blindmap.convert(model, events=x)
    # Every cut is a value of the training set, so these hold one event of each cell.
    trees = [json.loads(each) for each in model.get_booster().get_dump(dump_format="json")]
    cuts = [[0.5], [-3.9], [-3.9]]
    for node in trees:
        trees += node.get("children", [])
        if "split" in node:
            cuts[int(node["split"][1:])].append(node["split_condition"])
    cuts[0] = [each for each in cuts[0] if 0.5 <= each <= 2]
    cells = np.stack(np.meshgrid(*cuts), axis=-1).reshape(-1, 3).astype(np.float32)
    least = design.codes(design.scores(cells)).min()
    assert proved(design, tmp_path, least, "x0 = [0.5, 2]", "any")["status"] == "proved"
    event = proved(design, tmp_path, least + 1, "x0 = [0.5, 2]", "any")["counterexample"]
    assert event["code"] == least and 0.5 <= event["inputs"][0] <= 2
    assert model.predict(np.array([event["inputs"]])) == pytest.approx(least * design.score_step, abs=0.01)


def test_ranges_and_events_are_in_the_users_units_before_the_scaling(tmp_path):
    design = blindmap.convert(tiny_trigger(), scaling=Scaling([100, -3, 7, 0.1], [37.3, 2, 5, 0.3]))
    events = np.zeros((40_001, 4))
    events[:, 0] = np.linspace(90, 130, len(events))
    least = design.codes(design.scores(events)).min()
    assert proved(design, tmp_path, least, "x0 = [90, 130]", "empty")["status"] == "proved"
    event = proved(design, tmp_path, least + 1, "x0 = [90, 130]", "empty")["counterexample"]
    assert 90 <= event["inputs"][0] <= 130 and event["inputs"][1:] == (0, 0, 0)
    assert design.codes(design.scores([event["inputs"]], "quantized"))[0] == event["code"] == least


def test_an_end_that_float32_rounds_out_of_a_wrapping_type_is_not_in_the_range(tmp_path):
    folder = write_project(tmp_path / "hls", [port(1), dense("same", [[1.0]])])
    design = blindmap.convert(folder, scaling=Scaling([250.77], [1.37]))

    def proved(low):
        (tmp_path / "r.toml").write_text(
            f"[[requirement]]\nthreshold = 1\nfires = false\ninputs.x0 = [{low}, 250.77]"
        )
        return blindmap.prove_requirements(design, tmp_path / "r.toml", tmp_path / "out").summary[
            "requirements"
        ][0]

    found, wrapping = proved("-inf"), 206.92999267578125
    least = found["inputs"]["x0"][0]
    assert found["status"] == proved(f"{least:.10g}")["status"] == "proved"
    assert design.codes(design.scores([[wrapping], [least]])).tolist() == [32767, -32768]
    with pytest.raises(blindmap.InputError, match="goes outside"):
        proved(wrapping)
