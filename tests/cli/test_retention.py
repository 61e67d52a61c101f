import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from blindmap import metrics
from blindmap.cli import run

TOP = np.arange(8000) >= 4000
RNG = np.random.default_rng(0)
SCORE = RNG.normal(size=8000) + 3 * TOP
EVENTS = {"event": np.arange(8000), "class": np.where(TOP, "top", "qcd")}


@pytest.fixture
def retention(tmp_path, capsys):
    def call(columns, *options):
        pq.write_table(pa.table(EVENTS | columns), tmp_path / "scores.parquet")
        status = run(["retention", str(tmp_path / "scores.parquet"), "--reference", "QCD", *options])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in options else out, err

    return call


def test_the_table_that_deploy_writes_needs_no_options(retention):
    stages = {"float": SCORE} | dict.fromkeys(["quantized", "hls", "emulator", "rtl"], SCORE.round(1))
    columns = {"split": np.resize(["calibration", "evaluation"], 8000)} | stages
    status, document, err = retention(columns, "--json")
    assert (status, document["format"], document["baseline"]) == (0, 1, "float")
    assert (document["selectors"], document["calibration_events"]) == (list(stages), 2000)
    assert (len(document["rows"]), len(document["drift"]), len(document["overlap"])) == (10, 8, 20)
    assert "rests on only 2" in err
    assert retention(columns)[1].count("emulator") == 1


def test_weights_rates_low_scores_and_bins(retention):
    weights = RNG.uniform(0.5, 2, 8000)
    options = ["--weight=w", "--low=p", "--rate=400kHz", "--input-rate=40MHz", "--by=pt:4", "--json"]
    _, document, _ = retention({"p": -SCORE, "w": weights, "pt": RNG.uniform(size=8000)}, *options)
    direct = metrics.retention(
        SCORE[~TOP], SCORE[TOP], 0.01, reference_weights=weights[~TOP], partner_weights=weights[TOP]
    )
    (row,) = document["rows"]
    assert (row["threshold"], row["detection_ci"]) == (-direct.threshold, list(direct.detection_ci))
    assert document["operating_points"][0]["rate_hz"] == 400_000
    assert len(document["bins"]) == 4


def test_gap_over_seeds(retention):
    columns = {"ae": SCORE, "ae_top": SCORE / 2, "seed": np.arange(8000) % 2}
    status, out, _ = retention(columns, "--reverse=ae=ae_top", "--seed-column=seed", "--alpha=0.1")
    assert status == 0
    assert all(text in out for text in ("mean over 2 seeds", "Direction matters", "Directional inversion"))


@pytest.mark.parametrize(
    ("stage", "reading", "status"),
    [
        (SCORE, "both", 0),
        (SCORE - TOP, "recalibrated", 1),
        (SCORE - 1, "recalibrated", 0),
        (SCORE - 1, "fixed", 1),
    ],
)
def test_gate(retention, stage, reading, status):
    found, document, err = retention(
        {"float": SCORE, "rtl": stage}, "--max-drift=0.02", "--gate-on", reading, "--json"
    )
    assert (found, document["gate"]["passed"], "rtl loses" in err) == (status, status == 0, status == 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--reference=qdc"], "no class 'qdc'. There are: 'qcd', 'top'"),
        (["--score=vea"], "Did you mean 'vae'?"),
        (["--alpha=1e-5"], "100,000 background events"),
        (["--alpha=nan"], "between 0 and 1"),
        (["--alpha=nan", "--input-rate=1MHz"], "between 0 and 1"),
        (["--rate=1kHz"], "needs --input-rate"),
        (["--rate=1kHz", "--input-rate=40mHz"], "not a rate"),
        (["--max-drift=0.1"], "needs --baseline"),
        (["--max-drift=0.1", "--baseline=vae"], "no drift to check"),
        (["--max-drift=5", "--baseline=vae"], "2% is 0.02"),
        (["--by=event:9,3"], "must rise"),
        (["--split=class"], "must be 'calibration'"),
        (["--report=scores.parquet"], ".html"),
    ],
)
def test_refusals(retention, options, message):
    status, out, err = retention({"vae": SCORE}, *options)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize("name", ["weight", "genWeight", "event_weight"])
@pytest.mark.parametrize("options", [[], ["--score=vae"]])
def test_a_weight_column_weights_the_events(retention, name, options):
    weights = np.where(TOP & (SCORE > 3), 10.0, 1.0)
    for given, counted in (([], weights), (["--weight=none"], np.ones(8000))):
        document = retention({"vae": SCORE, name: weights}, "--alpha=0.01", "--json", *options, *given)[1]
        (row,) = document["rows"]
        kept = np.average(SCORE[TOP] > row["threshold"], weights=counted[TOP])
        assert row["detection"] == pytest.approx(kept)


@pytest.mark.parametrize("names", [["w"], ["puWeight"], ["genWeight", "puWeight"]])
def test_a_doubtful_weight_is_refused_by_name(retention, names):
    columns = {"vae": SCORE} | dict.fromkeys(names, 1 + SCORE**2)
    status, _, err = retention(columns, "--score=vae")
    assert status == 2 and all(repr(name) in err for name in names) and "--weight none" in err
    assert retention(columns, f"--weight={names[0]}", "--json")[1]["selectors"] == ["vae"]


def test_truth_is_no_selector_and_a_dead_stage_is_one(retention):
    truth = {
        "label": TOP * 1,
        "y": TOP * 1.0,
        "is_signal": TOP * 1,
        "kind": TOP * 6,
        "seed": np.full(8000, 7),
    }
    columns = {"vae": SCORE, "dead": np.zeros(8000)} | truth
    assert retention(columns, "--json")[1]["selectors"] == ["vae", "dead"]
    status, _, err = retention(columns, "--baseline=vae", "--max-drift=0.1")
    assert status == 2 and "'kind' unread" in err


def test_several_seeds_are_pooled_only_when_asked(retention):
    columns = {"vae": SCORE, "seed": np.arange(8000) % 2}
    status, _, err = retention(columns, "--score=vae")
    assert status == 2 and "--seed-column seed" in err
    pooled = retention(columns, "--seed-column=none", "--json")[1]
    assert pooled["rows"] == retention({"vae": SCORE}, "--json")[1]["rows"]


def test_a_report_never_replaces_the_table(retention, tmp_path):
    (tmp_path / "page.html").symlink_to(tmp_path / "scores.parquet")
    status, _, err = retention({"vae": SCORE}, f"--report={tmp_path / 'page.html'}")
    assert status == 2 and "would replace the input" in err


def test_no_heavy_library_is_imported(tmp_path):
    pyarrow.csv.write_csv(pa.table(EVENTS | {"vae": SCORE}), tmp_path / "a.csv")
    command = [sys.executable, "-X", "importtime", "-m", "blindmap", "retention", "a.csv", "--reference=qcd"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"tensorflow", "torch", "keras", "matplotlib", "scipy"}


@pytest.mark.parametrize("suffix", ["parquet", "npz", "csv"])
def test_integer_scores_past_2_to_53_keep_their_order(tmp_path, capsys, suffix):
    codes = np.rint(20 * SCORE).astype(np.int64)

    def rows(offset):
        columns = EVENTS | {"a": codes + offset, "b": codes // 3 * 3 + offset, "pt": np.abs(SCORE) % 1}
        path = tmp_path / f"{offset}.{suffix}"
        if suffix == "npz":
            np.savez(path, **columns)
        else:
            (pq.write_table if suffix == "parquet" else pyarrow.csv.write_csv)(pa.table(columns), path)
        words = ["--score", "a", "--score", "b", "--baseline", "a", "--search", "pt", "--alpha", "0.05"]
        words += ["--json", "--report", str(tmp_path / f"{offset}.html")]
        assert run(["retention", str(path), "--reference", "qcd", *words]) == 0
        document = json.loads(capsys.readouterr().out)
        found = [(row["threshold"] - offset, row["detection"], row["auc"]) for row in document["rows"]]
        return found, [row["drift"] for row in document["drift"]]

    assert rows(2**60) == rows(0)
    assert metrics.auc(codes[~TOP] + 2**60, codes[TOP] + 2**60) == metrics.auc(codes[~TOP], codes[TOP]) > 0.9
