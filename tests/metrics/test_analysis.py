import json

import numpy as np
import pytest

from blindmap import InputError, metrics

N = 4000
TOP = np.arange(2 * N) >= N
CLASSES = np.where(TOP, "top", "qcd")
NOISE = np.random.default_rng(0).normal(size=(4, 2 * N))
GOOD = NOISE[0] + 4 * TOP


def analyse(scores, alphas=(0.01,), **options):
    return metrics.analyse(CLASSES, scores, "qcd", alphas, **{"curves": False} | options)


def test_thresholds_come_from_calibration_and_detection_from_evaluation():
    split = np.resize(["calibration", "Evaluation", "train"], 2 * N)
    (row,) = analyse({"s": GOOD}, split=split).rows
    held_out, partner = (GOOD[rows & (split == "Evaluation")] for rows in (~TOP, TOP))
    direct = metrics.retention(GOOD[~TOP & (split == "calibration")], partner, 0.01)
    assert (row.threshold, row.detection, row.detection_ci) == (
        direct.threshold,
        direct.detection,
        direct.detection_ci,
    )
    assert row.evaluation_alpha == np.mean(held_out > row.threshold)
    assert row.auc == metrics.auc(held_out, partner)
    assert row.threshold != analyse({"s": GOOD}).rows[0].threshold


def test_each_failure_mode_is_named_and_a_good_selector_has_none():
    scores = {"good": GOOD, "weak": NOISE[1], "inverted": -GOOD, "tight": NOISE[2] + 1.5 * TOP}
    analysis = analyse(scores | {"twin": scores["tight"] + 0.3 * NOISE[3]})
    modes = {row.selector: row.failure_modes for row in analysis.rows}
    assert [modes[name] for name in scores] == [
        [],
        ["weak discrimination"],
        ["directional inversion"],
        ["rate-budget assimilation"],
    ]
    assert [(row.a, row.b) for row in analysis.overlap if row.failure_modes] == [("tight", "twin")]


def test_equal_stages_share_results_and_one_changed_event_parts_them():
    coarse = GOOD.round()
    changed = np.where(np.arange(2 * N) == np.argmax(coarse), -9, coarse)
    analysis = analyse({"float": GOOD, "quantized": coarse, "hls": coarse, "rtl": changed}, baseline="float")
    assert analysis.same_as == {"hls": "quantized"}
    quantized, hls, rtl = analysis.drift
    assert quantized.lost == hls.lost == rtl.lost - 1


def test_a_small_sample_is_refused_or_skipped():
    with pytest.raises(InputError, match="100,000 background events"):
        analyse({"s": GOOD}, [0.01, 1e-5])
    analysis = analyse({"s": GOOD}, [0.01, 1e-5], skip_small=True)
    assert analysis.alphas == [0.01]
    assert "100,000" in analysis.operating_points[1].skipped


def test_the_second_selector_is_the_one_that_sees_other_events():
    half = np.arange(2 * N) % 2
    scores = {
        "a": NOISE[0] + 6 * TOP * half,
        "b": NOISE[1] + 4 * TOP * (1 - half),
        "c": NOISE[2] + 4 * TOP * half,
    }
    best = max(analyse(scores).second_selectors, key=lambda row: row.gain)
    assert (best.first, best.second) == ("a", "b")
    assert best.gain.ci[0] > 0.4


def test_bins_hold_every_event_and_show_the_blind_spot():
    pt = np.arange(2 * N) % 100
    score = NOISE[0] + 4 * TOP * (pt >= 20)
    analysis = analyse(
        {"s": score}, by={"pt": pt, "side": np.resize(["l", "r"], 2 * N)}, edges={"pt": [20, 50]}
    )
    assert [row.label for row in analysis.bins] == ["under 20", "20 to 50", "50 and over", "l", "r"]
    assert [row.events for row in analysis.bins] == [800, 1200, 2000, 2000, 2000]
    assert analysis.bins[0].detection == np.mean(score[TOP & (pt < 20)] > analysis.rows[0].threshold)


def test_each_direction_sets_its_own_threshold():
    analysis = analyse({"ae": GOOD, "ae_top": NOISE[1] + TOP}, reverse={("ae", "top"): "ae_top"})
    (gap,) = analysis.gaps
    reverse = metrics.retention(NOISE[1][TOP] + 1, NOISE[1][~TOP], 0.01)
    assert analysis.selectors == ["ae"]
    assert gap.gap == pytest.approx(analysis.rows[0].assimilation - reverse.assimilation)
    assert gap.reverse_auc.inverted


def test_seeds_are_calibrated_apart_and_widen_the_interval():
    runs = [10**seed * (NOISE[seed] + (2 + seed / 2) * TOP) for seed in range(3)]
    stacked = np.concatenate(runs)
    scores, seeds = {"float": stacked, "q": stacked.round()}, np.repeat(range(3), 2 * N)
    analysis = metrics.analyse(np.tile(CLASSES, 3), scores, "qcd", [0.01], seeds=seeds, baseline="float")
    alone = [analyse({"s": run}).rows[0].detection for run in runs]
    detection = analysis.rows[0].detection
    assert detection.by_seed == tuple(alone)
    assert detection == pytest.approx(np.mean(alone))
    assert np.ptp(detection.ci) > 3 * np.ptp(alone[0].ci)
    assert len(analysis.to_json()["drift"][0]["drift_by_seed"]) == 3


def test_json_is_strict_with_infinite_thresholds_and_undefined_phi():
    document = analyse({"s": GOOD, "stuck": np.full(2 * N, np.inf)}, baseline="s").to_json()
    assert json.loads(json.dumps(document, allow_nan=False)) == document
    assert document["rows"][1]["threshold"] == "Infinity"
    assert document["overlap"][0]["phi"] is None


def test_a_stray_class_name_is_pointed_out():
    analysis = metrics.analyse(["qcd.", *CLASSES[1:]], {"s": GOOD}, "qcd", [0.01], curves=False)
    assert analysis.warnings == ["The class 'qcd.' has only 1 of the events. Is its name mistyped?"]


@pytest.mark.parametrize("low", [[], ["s"]])
def test_histograms_hold_every_event_and_zeros_do_not_prevent_a_logarithmic_axis(low):
    score = np.exp(2 * GOOD).round()
    _, top = analyse({"s": score}, curves=True, low_is_anomalous=low).distributions
    counts, _ = np.histogram(score[TOP].clip(top.edges[0], top.edges[-1]), top.edges)
    assert top.shares == pytest.approx(counts / N)
    assert top.logarithmic
