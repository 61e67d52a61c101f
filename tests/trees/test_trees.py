"""Tree models from three libraries, through conifer's C++, the emulator and the RTL."""

import json
import pickle

import conifer
import numpy as np
import pyarrow.parquet
import pytest
import xgboost
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier

import blindmap
from blindmap import InputError, cli
from blindmap.emulation.forests import find_forests
from blindmap.graph.ranges import analyse
from blindmap.trees import xgboost_models
from blindmap.trees.ensemble import DecisionTree
from blindmap.trees.libraries import read_trees
from blindmap.trees.made_events import at_cuts
from support.projects import edit

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=600), RNG.integers(0, 900, 600), RNG.integers(0, 4, 600) / 10]).astype(
    np.float32
)
Y = (X[:, 0] + X[:, 1] / 400 + 3 * X[:, 2] + RNG.normal(0, 0.3, 600) > 1.5).astype(int)


def test_an_xgboost_file_is_deployed_and_a_changed_leaf_is_caught(tmp_path, capsys):
    model = xgboost.XGBClassifier(n_estimators=5, max_depth=3, n_jobs=1).fit(X, Y)
    model.save_model(tmp_path / "m.json")
    data = [tmp_path / "background.npy", tmp_path / "signal.npy"]
    for label, file in enumerate(data):
        np.save(file, X[label == Y])
    out = tmp_path / "out"
    assert (
        cli.run(["deploy", str(tmp_path / "m.json"), "--data", *map(str, data), "--out", str(out), "--json"])
        == 0
    )
    summary = json.loads(capsys.readouterr().out)
    assert summary["faithful"] and summary["faithfulness"]["against"] == "float"
    assert [summary["stages"][stage]["mismatches"] for stage in ("hls", "emulator", "rtl")] == [0, 0, 0]
    again = blindmap.convert(out / "model.json").predict(X)
    assert np.allclose(again.ravel(), model.predict(X, output_margin=True), atol=0.01)

    assert blindmap.audit_folders(out, tmp_path / "audit", events=50).summary["agree"]
    edit(out / "hls/firmware/parameters.h", "1.0, // The normalisation", "0.5, // The normalisation")
    assert "rtl differs from hls" in blindmap.audit_folders(out, tmp_path / "audit", events=50).failure


def test_a_conifer_model_keeps_its_own_narrow_types(tmp_path):
    source = GradientBoostingClassifier(n_estimators=7, learning_rate=1).fit(
        X / [1, 100, 1], Y + (X[:, 0] > 1)
    )
    config = conifer.backends.xilinxhls.auto_config() | {"Precision": "ap_fixed<8,3,AP_RND,AP_SAT>"}
    model = conifer.converters.convert_from_sklearn(source, config | {"OutputDir": str(tmp_path)})
    design = pickle.loads(pickle.dumps(blindmap.convert(model)))
    assert design.graph.outputs[0].format.width == 8
    got = [design.predict(X / [1, 100, 1], stage) for stage in ("quantized", "hls", "emulator")]
    assert (
        got[0].shape == (600, 3) and got[0].min() == -4 and all(np.array_equal(got[0], each) for each in got)
    )


def test_a_forest_gives_the_second_classs_probability():
    model = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, Y)
    got = blindmap.convert(model, events=X).predict(X).ravel()
    assert np.allclose(got, model.predict_proba(X)[:, 1], atol=0.005)


def test_what_is_no_sum_of_trees_and_any_pickle_are_refused(tmp_path):
    with pytest.raises(InputError, match="not the sum of its trees"):
        blindmap.convert(HistGradientBoostingRegressor(loss="poisson", max_iter=5).fit(X, X[:, 1]))
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(RandomForestClassifier()))
    with pytest.raises(InputError, match="Pickles"):
        blindmap.convert(tmp_path / "m.pkl")
    with pytest.raises(InputError, match="not a complete, trained tree model"):
        blindmap.convert(RandomForestClassifier())


def with_marker(marker):
    x = X.copy()
    x[RNG.random(600) < 0.05 + 0.4 * Y, 0] = marker
    x[RNG.random(600) < 0.4 - 0.35 * Y, 1] = marker
    return xgboost.XGBClassifier(n_estimators=6, max_depth=3, missing=marker, n_jobs=1).fit(x, Y), x


@pytest.mark.parametrize(("marker", "stages"), [(-999.0, ("quantized", "hls", "rtl")), (0.0, ("hls",))])
def test_a_missing_marker_goes_its_own_way_in_every_stage(marker, stages, tmp_path):
    model, x = with_marker(marker)
    x = np.vstack([x, np.nextafter(x[:50], np.float32(np.inf)) + np.float32(1e-6), x[:50] - 1])
    design, expected = blindmap.convert(model), model.predict(x, output_margin=True)
    ignored = model.get_booster().predict(xgboost.DMatrix(x), output_margin=True)
    got = design.predict(x)
    assert np.abs(got.ravel() - expected).max() < 0.01 and np.abs(ignored - expected).max() > 0.5
    assert all(np.array_equal(design.predict(x, stage), got) for stage in stages)
    design.network.save(tmp_path / "again.json")
    assert np.array_equal(blindmap.convert(tmp_path / "again.json", write=False).predict(x), got)


def test_a_reader_that_drops_the_marker_is_refused(monkeypatch):
    monkeypatch.setattr(DecisionTree, "of", lambda *given, of=DecisionTree.of: of(*given[:5]))
    with pytest.raises(InputError, match="does not convert to its own function"):
        blindmap.convert(with_marker(-999.0)[0], write=False)


def test_after_early_stopping_each_interface_keeps_its_own_rounds(tmp_path):
    settings = {"n_estimators": 40, "learning_rate": 1, "early_stopping_rounds": 4, "n_jobs": 1}
    model = xgboost.XGBClassifier(**settings).fit(
        X[:300], Y[:300], eval_set=[(X[300:], Y[300:])], verbose=False
    )
    booster = model.get_booster()
    best, every = (
        model.predict(X, output_margin=True),
        booster.predict(xgboost.DMatrix(X), output_margin=True),
    )
    assert np.abs(best - every).max() > 0.5
    for number, (source, expected) in enumerate([(model, best), (booster, every)]):
        source.save_model(path := tmp_path / f"{number}.ubj")
        for given in (source, path):
            assert np.allclose(blindmap.convert(given, write=False).predict(X).ravel(), expected, atol=0.03)


def test_named_columns_are_found_by_their_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = xgboost.DMatrix(X, Y, feature_names=(names := ["pt", "eta", "iso"]))
    (booster := xgboost.train({"max_depth": 3, "nthread": 1}, data, 4)).save_model("m.json")
    table = pyarrow.table({name: X[:, names.index(name)] for name in sorted(names)})
    pyarrow.parquet.write_table(table, "x.parquet")
    for _ in ("converted", "cached"):
        assert cli.run(["predict", "m.json", "x.parquet", "--out", "y.npy"]) == 0
        assert np.allclose(np.load("y.npy").ravel(), booster.predict(data), atol=0.005)
    assert np.array_equal(blindmap.convert(booster, events=table).predict(table), np.load("y.npy"))


@pytest.mark.parametrize("given", ["none", "background", "all"])
def test_a_rare_signal_in_a_narrow_window_is_kept(given):
    rng = np.random.default_rng(1)
    is_signal, x = rng.random(20_000) < 0.002, rng.normal(size=(20_000, 2)).astype(np.float32)
    x[:, 0] = np.where(is_signal, 1 - rng.uniform(0, 1e-5, len(x)), rng.uniform(0, 1 - 2e-5, len(x)))
    forest = RandomForestClassifier(3, max_depth=2, max_features=None, random_state=0).fit(x, is_signal)
    design = blindmap.convert(forest, events={"none": None, "background": x[~is_signal], "all": x}[given])
    kept = design.predict(x).ravel() > 0.5
    assert np.array_equal(kept, forest.predict(x)) and kept[is_signal].mean() > 0.9


def test_each_float32_beside_a_threshold_goes_the_librarys_way():
    model = GradientBoostingClassifier(n_estimators=5, learning_rate=1, random_state=0).fit(X, Y)
    design = blindmap.convert(model, write=False)
    x = at_cuts(read_trees(model).ensemble, 1000)
    got, graph = design.predict(x), design.graph
    assert np.abs(got.ravel() - model.decision_function(x)).max() < 0.02
    # So wide an input takes the kernel that compares in two parts.
    assert graph.inputs[0].format.width > 32
    assert [forest.low_bits for forest in find_forests(graph, analyse(graph)).values()] == [30]
    assert np.array_equal(got, design.predict(x, "quantized"))


def test_counts_need_no_fraction_bits():
    counts = np.rint(X * [10, 1, 10])
    model = GradientBoostingClassifier(n_estimators=5).fit(counts, Y)
    design = blindmap.convert(model, events=counts, write=False)
    assert design.graph.inputs[0].format.fraction == 0
    assert np.allclose(design.predict(counts).ravel(), model.decision_function(counts), atol=0.005)


def test_a_conifer_model_says_how_far_it_is_from_its_source(tmp_path):
    source = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, Y)
    config = conifer.backends.xilinxhls.auto_config() | {"OutputDir": str(tmp_path)}
    model = conifer.converters.convert_from_sklearn(source, config)
    # Its default type wraps the second feature, and it takes a forest's first class.
    unrounded, from_source = blindmap.convert(model, events=X, float_model=source, write=False).notes
    assert "departs from the same trees unrounded" in unrounded
    assert "departs from its source, RandomForestClassifier" in from_source
    model = conifer.converters.convert_from_sklearn(source, config | {"Precision": "ap_fixed<40,12>"})
    assert not blindmap.convert(model, events=X, write=False).notes


def test_every_key_that_xgboost_saves_is_listed():
    saved = json.loads(with_marker(0.0)[0].get_booster().save_raw("json"))
    keys = {key for key, _ in xgboost_models.settings(saved)}
    assert "default_left" in keys and not keys - xgboost_models.UNDERSTOOD - set(xgboost_models.REFUSED)


def test_other_trees_are_refused_with_their_cause(tmp_path):
    data = xgboost.DMatrix(X[:, 1:] * [0.01, 10] // 1, Y, feature_types=["c", "c"], enable_categorical=True)
    for settings, said in {(): "categorical splits", (("booster", "dart"),): "no gbtree"}.items():
        with pytest.raises(InputError, match=said):
            blindmap.convert(booster := xgboost.train(dict(settings), data, 2))
    booster.dump_model(tmp_path / "dump.json", dump_format="json")
    (tmp_path / "light.json").write_text('{"tree_info": [{"tree_structure": {}}]}')
    for name, said in {"dump.json": "save_model", "light.json": "LightGBM"}.items():
        with pytest.raises(InputError, match=said):
            blindmap.convert(tmp_path / name)
