from pathlib import Path

import numpy as np

from blindmap.hls.settings import Target
from blindmap.metrics import Estimate, analyse
from blindmap.networks.compression import Compression, integer_bits, pruning_masks
from blindmap.sweep.choice import Budget, Point, pareto_front
from blindmap.sweep.outcome import Choice, SweepOptions, SweepResult
from blindmap.tool_reports import Report


def point(lut, drift=0.0, latency=5, auc_loss=0.0, correlation=1.0):
    estimate = Estimate.from_draws(drift, np.full(1999, drift), (-1, 1))
    return Point(Compression(4, 4, 0.5), 10, lut, latency, estimate, auc_loss, correlation)


def test_the_cheapest_point_meets_every_limit():
    over = [point(1, drift=0.02), point(2, auc_loss=0.02), point(3, correlation=0.9), point(4, latency=9)]
    budget = Budget(max_latency=8)
    assert [budget.breaches(each) for each in over] == [["drift"], ["AUC"], ["correlation"], ["latency"]]
    assert budget.cheapest([point(9), *over, point(5, drift=0.01)]).estimated_lut == 5
    assert budget.cheapest(over) is None


def test_the_front_holds_the_unbeaten():
    points = [point(3, 0.1), point(1, 0.3), point(2, 0.3), point(4, 0.2), point(3, 0.1), point(5, 0.0)]
    assert [p.estimated_lut for p in pareto_front(points, lambda p: (p.estimated_lut, p.drift))] == [
        1,
        3,
        3,
        5,
    ]


def test_pruning_ignores_a_layers_scale_and_empties_none():
    kernel = np.random.default_rng(0).normal(size=(10, 10))
    small, large = pruning_masks([kernel, 1000 * kernel], 0.8)
    assert np.array_equal(small, large) and small.sum() == 20
    assert np.abs(kernel[small]).min() > np.abs(kernel[~small]).max()
    assert [mask.sum() for mask in pruning_masks([kernel, kernel[:1], kernel[:1]], 0.99)] == [1, 1, 1]


def test_a_range_clips_a_rare_value_only_if_that_pays():
    values = np.append(np.linspace(-0.9, 0.9, 10_000), 3.0)
    assert (integer_bits(values, 4, True), integer_bits(values, 12, True)) == (0, 2)


def outcome(shift, kept_shift, **limits):
    rng = np.random.default_rng(0)
    classes, noise = np.repeat(["qcd", "top"], 4000), rng.normal(size=8000)
    scores = {"float": noise + shift * (classes == "top"), "chosen": noise + kept_shift * (classes == "top")}
    held_out = analyse(classes, scores, "qcd", [0.01], baseline="float", curves=False)
    choice = Choice(point(900), held_out, Report(kind="yosys", tool="Yosys", lut=1200, ff=1, dsp=0))
    options = SweepOptions("m", [], Budget(**limits), Path("out"))
    return SweepResult(options, "", Target.named("vu9p"), [choice.point], {}, choice)


def test_the_confirmation_can_fail():
    assert outcome(2, 2).failures == outcome(2, 2).warnings == []
    assert "1,200 LUT, above the limit of 1,000" in outcome(2, 2, max_lut=1000).failures[0]
    worse = outcome(2, 1)
    assert "clearly above the budget" in worse.failures[0] and "outside the interval" in worse.findings()[1]
    assert worse.to_json()["chosen"]["within_float_interval"] is False


def test_matching_a_blind_float_model_earns_a_warning():
    assert "shows little" in outcome(0, 0).warnings[0]
