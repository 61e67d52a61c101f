"""Intervals against a bootstrap done the slow way. bench/coverage.py holds the full coverage study."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from blindmap import InputError, metrics

TAGGERS = Path(__file__).parents[3] / "shared/data/tagger_scores"


def correlated(rng, events, shift):
    x, noise = rng.normal(size=(2, events))
    return x + shift, 0.8 * x + 0.6 * noise + shift


def slow_statistics(reference, partner, reference_weights, partner_weights, alpha):
    def cut(scores, weights, share):
        order = np.argsort(-scores)
        return scores[order][np.argmax(np.cumsum(weights[order]) > share)]

    weights = reference_weights / reference_weights.sum()
    ta, tb = (cut(scores, weights, alpha) for scores in reference)
    half = cut(reference[0], weights, alpha / 2)
    taken = reference[0] > half
    rest = cut(reference[1], weights * ~taken, alpha - weights[taken].sum())
    a, b = partner
    d_a, d_b, fixed, both, either = (
        np.average(kept, weights=partner_weights)
        for kept in (a > ta, b > tb, b > ta, (a > ta) & (b > tb), (a > half) | (b > rest))
    )
    return d_a, d_a - d_b, d_a - fixed, both - d_a * d_b, either - d_a


@pytest.mark.parametrize("weighted", [False, True])
def test_widths_match_reweighting_every_event(weighted):
    rng = np.random.default_rng(0)
    reference, partner = correlated(rng, 3000, 0), correlated(rng, 3000, 2)
    base = rng.lognormal(0, 0.7, (2, 3000)) if weighted else np.ones((2, 3000))
    trials = [
        slow_statistics(reference, partner, *base * rng.exponential(size=base.shape), 0.02)
        for _ in range(1000)
    ]
    weights = {"reference_weights": base[0], "partner_weights": base[1]} if weighted else {}
    drift = metrics.drift(reference, partner, 0.02, **weights)
    ours = [
        metrics.retention(reference[0], partner[0], 0.02, **weights).detection,
        drift.drift,
        drift.fixed_drift,
        metrics.overlap(reference, partner, 0.02, **weights).excess,
        metrics.second_selector(reference, partner, 0.02, **weights).gain,
    ]
    assert [each.draws.std() for each in ours] == pytest.approx(np.std(trials, axis=0), rel=0.12)


def test_detection_is_covered_where_a_binomial_interval_fails():
    rng, truth = np.random.default_rng(1), norm.sf(norm.isf(1e-3) - 3)
    results = [metrics.retention(*rng.normal([[0], [3]], size=(2, 20_000)), seed=s) for s in range(400)]
    binomial = [metrics.binomial_interval(round(r.detection * 20_000), 20_000) for r in results]
    assert 0.92 <= np.mean([r.detection_ci[0] <= truth <= r.detection_ci[1] for r in results]) <= 0.98
    assert np.mean([low <= truth <= high for low, high in binomial]) < 0.5


def test_ranking_and_seed_intervals_cover():
    rng, covered = np.random.default_rng(2), []
    truths = norm.cdf(2**-0.5), 0.0, 6 / np.pi * np.arcsin(0.4), norm.cdf(3**-0.5 * (3 / 2.09) ** 0.5)
    for _ in range(200):
        reference, partner = correlated(rng, 300, 0), correlated(rng, 300, 1)
        estimates = (
            metrics.auc(reference[0], partner[0]),
            metrics.auc_change(reference, partner),
            metrics.rank_correlation(*reference),
            metrics.across_seeds(
                [metrics.auc(reference[0], partner[0] + rng.normal(0, 0.3)) for _ in range(5)]
            ),
        )
        covered.append([e.ci[0] <= truth <= e.ci[1] for e, truth in zip(estimates, truths, strict=True)])
    assert all(0.9 <= share <= 0.99 for share in np.mean(covered, axis=0))


def test_seeing_nothing_does_not_rule_it_out():
    assert 0.01 < metrics.retention(np.arange(1000), np.zeros(100), 0.1).detection_ci[1] < 0.04
    assert 0.6 < metrics.auc(np.zeros(10), np.ones(10)).ci[0] < 0.8


def test_equal_stages_have_no_drift_at_all():
    reference, partner = np.random.default_rng(3).normal(size=(2, 2000)).round(1)
    drift = metrics.drift((reference, reference), (partner, partner), 0.05)
    assert drift.drift.ci == drift.fixed_drift.ci == (0, 0)


def test_the_gap_adds_the_noise_of_both_directions():
    p, q = np.random.default_rng(4).normal([[0], [2]], size=(2, 5000))
    forward = metrics.retention(p, q, 0.02)
    gap = metrics.directional_gap(forward, forward).gap
    assert gap == 0
    assert gap.draws.std() == pytest.approx(2**0.5 * forward.detection.draws.std(), rel=0.1)


def test_estimates_survive_the_trip_to_another_process():
    estimate = metrics.auc([1, 2, 3], [2, 4])
    assert pickle.loads(pickle.dumps(estimate)).ci == estimate.ci


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_binomial_interval(successes):
    assert metrics.binomial_interval(successes, 20) == pytest.approx(binomtest(successes, 20).proportion_ci())


def test_alpha_is_the_decimal_that_was_written():
    assert metrics.retention(np.arange(100), [0], 0.29).threshold == 70
    assert metrics.alpha_for_rate("1kHz", "40 MHz") == 2.5e-5
    assert metrics.events_needed(2.5e-5) == 4_000_000


@pytest.mark.parametrize(
    ("reference", "warning"),
    [
        (np.arange(500), "only 5 of"),
        (np.minimum(np.arange(5000), 4000), "saturate"),
        (np.arange(5010) // 100, "tie"),
    ],
)
def test_warnings(reference, warning):
    (text,) = metrics.retention(reference, [1], 0.01).warnings
    assert warning in text
    assert not metrics.retention(np.arange(1000), [1], 0.01).warnings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reference_scores": [1, np.nan, 2]}, "NaN for 1 of 3 events, first at index 1"),
        ({"partner_scores": []}, "no events"),
        ({"partner_scores": [[1, 2]]}, "shape"),
        ({"alpha": 1e-3}, "at least 1,000 background events"),
        ({"alpha": 1}, "between 0 and 1"),
        ({"partner_weights": [-1]}, "above 0"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        metrics.retention(**{"reference_scores": range(100), "partner_scores": [1], "alpha": 0.1} | arguments)


@pytest.mark.skipif(
    not TAGGERS.exists(), reason="the top-tagging comparison's scores are not distributed here"
)
@pytest.mark.parametrize(
    ("name", "area"),
    [("ParticleNet_v2", 0.9848), ("ResNeXt50_v2", 0.9837), ("PFN_v0", 0.9821), ("topodnn_v2", 0.9714)],
)
def test_published_taggers(name, area):
    scores, top = np.load(TAGGERS / f"{name}.npy"), np.load(TAGGERS / "labels.npy") == 1
    assert round(metrics.auc(scores[~top], scores[top]), 4) == area
