"""Tree models from three libraries, through conifer's C++, the emulator and the RTL."""

import json
import pickle

import conifer
import numpy as np
import pytest
import xgboost
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier

import blindmap
from blindmap import InputError, cli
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
    with pytest.raises(InputError, match="not a whole, trained tree model"):
        blindmap.convert(RandomForestClassifier())
