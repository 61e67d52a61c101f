"""Point estimates against the definitions, written out with exact fractions and no sorting."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata, spearmanr
from sklearn.metrics import roc_auc_score

from blindmap import InputError, metrics
from blindmap.metrics.resampling import Trials, joint_misses
from blindmap.metrics.sample import ScoreSample

SEEDED = settings(derandomize=True, deadline=None, max_examples=120, database=None)
ALPHAS = st.sampled_from(["0.05", "0.1", "0.29", "0.3", "0.5", "0.7"])
SCORES = st.sampled_from(
    [
        st.just(2.0),
        st.integers(0, 3).map(float),
        st.sampled_from([-math.inf, -1.0, 0.0, 1.0, math.inf]),
        st.floats(allow_nan=False),
    ]
)


class Class:
    def __init__(self, a, b, weights):
        self.a, self.b, self.weights = a, b, weights
        self.exact = [Fraction(str(w)) for w in weights or [1] * len(a)]

    def share(self, condition):
        events = zip(self.a, self.b, self.exact, strict=True)
        return Fraction(sum(w for a, b, w in events if condition(a, b)), sum(self.exact))

    def count(self, condition):
        return sum(bool(w) and condition(a, b) for a, b, w in zip(self.a, self.b, self.exact, strict=True))

    def thresholds(self, alpha):
        return (
            min(t for t in self.a if self.share(lambda a, _, t=t: a > t) <= alpha),
            min(t for t in self.b if self.share(lambda _, b, t=t: b > t) <= alpha),
        )

    def too_small_for(self, alpha):
        return alpha * sum(self.exact) < min(filter(None, self.exact))


@st.composite
def samples(draw):
    scores, weighted = draw(SCORES), draw(st.booleans())

    def one(size):
        weights = st.lists(st.sampled_from([0, 0.1, 0.1, 1, 2.5, 30]), min_size=size, max_size=size)
        a, b = (draw(st.lists(scores, min_size=size, max_size=size)) for _ in "ab")
        return Class(a, b, draw(weights.filter(any)) if weighted else None)

    return one(draw(st.integers(10, 30))), one(draw(st.integers(1, 15)))


def weights_of(reference, partner):
    return {"reference_weights": reference.weights, "partner_weights": partner.weights}


def assert_is(estimate, exact):
    assert estimate == pytest.approx(float(exact), abs=1e-12)
    assert estimate.ci[0] <= estimate <= estimate.ci[1]


@SEEDED
@given(samples(), ALPHAS)
def test_retention(classes, alpha):
    reference, partner = classes
    arguments, weights = (reference.a, partner.a, float(alpha)), weights_of(*classes)
    if reference.too_small_for(Fraction(alpha)):
        with pytest.raises(InputError, match="a rate of"):
            metrics.retention(*arguments, **weights)
        return
    tau, _ = reference.thresholds(Fraction(alpha))
    result = metrics.retention(*arguments, **weights)
    assert result.threshold == tau
    assert result.achieved_alpha == pytest.approx(float(reference.share(lambda a, _: a > tau)))
    assert_is(result.detection, partner.share(lambda a, _: a > tau))
    assert_is(result.assimilation, partner.share(lambda a, _: a <= tau))
    negated = np.negative(reference.a), np.negative(partner.a)
    mirrored = metrics.retention(*negated, float(alpha), low_is_anomalous=True, **weights)
    assert (mirrored.threshold, mirrored.detection) == (-tau, result.detection)


@SEEDED
@given(samples(), ALPHAS)
def test_drift_overlap_and_second_selector(classes, alpha):
    reference, partner = classes
    alpha = Fraction(alpha)
    if reference.too_small_for(alpha):
        return
    ta, tb = reference.thresholds(alpha)
    arguments = (reference.a, reference.b), (partner.a, partner.b), float(alpha)
    q_a, q_b = partner.share(lambda a, _: a <= ta), partner.share(lambda _, b: b <= tb)
    q_ab = partner.share(lambda a, b: a <= ta and b <= tb)

    overlap = metrics.overlap(*arguments, **weights_of(*classes))
    for estimate, exact in ((overlap.q_a, q_a), (overlap.q_b, q_b), (overlap.q_ab, q_ab)):
        assert_is(estimate, exact)
    assert_is(overlap.excess, q_ab - q_a * q_b)
    if spread := math.sqrt(q_a * (1 - q_a) * q_b * (1 - q_b)):
        assert_is(overlap.phi, (q_ab - q_a * q_b) / spread)
    else:
        assert math.isnan(overlap.phi)

    drift = metrics.drift(*arguments, **weights_of(*classes))
    assert_is(drift.drift, q_b - q_a)
    assert_is(drift.fixed_drift, partner.share(lambda _, b: b <= ta) - q_a)
    assert_is(drift.fixed_alpha, reference.share(lambda _, b: b > ta))
    assert drift.lost == partner.count(lambda a, b: a > ta and b <= tb)
    assert drift.gained == partner.count(lambda a, b: a <= ta and b > tb)
    assert drift.fixed_lost == partner.count(lambda a, b: a > ta >= b)
    assert drift.fixed_gained == partner.count(lambda a, b: b > ta >= a)
    if q_a:
        assert_is(drift.inherited_misses, q_ab / q_a)
    for estimate, events in ((drift.tail_survival, partner), (drift.reference_tail_survival, reference)):
        if tail := events.share(lambda a, _: a > ta):
            assert_is(estimate, events.share(lambda a, b: a > ta and b > tb) / tail)
        else:
            assert math.isnan(estimate)

    half, _ = reference.thresholds(alpha / 2)
    rest = min(t for t in reference.b if reference.share(lambda a, b, t=t: a > half or b > t) <= alpha)
    second = metrics.second_selector(*arguments, **weights_of(*classes))
    assert (second.first_threshold, second.second_threshold) == (half, rest)
    assert second.achieved_alpha == pytest.approx(float(reference.share(lambda a, b: a > half or b > rest)))
    together = partner.share(lambda a, b: a > half or b > rest)
    assert_is(second.detection, together)
    assert_is(second.gain, together - (1 - q_a))


@SEEDED
@given(samples())
def test_auc_equals_scikit_learn(classes):
    reference, partner = classes
    truth = [0] * len(reference.a) + [1] * len(partner.a)
    weights = reference.weights and reference.weights + partner.weights
    # Ranks, because scikit-learn refuses infinities.
    first, second = (
        roc_auc_score(truth, rankdata(scores), sample_weight=weights)
        for scores in (reference.a + partner.a, reference.b + partner.b)
    )
    assert_is(metrics.auc(reference.a, partner.a, **weights_of(*classes)), first)
    assert_is(metrics.auc(reference.a, partner.a, low_is_anomalous=True, **weights_of(*classes)), 1 - first)
    pairs = (reference.a, reference.b), (partner.a, partner.b)
    assert_is(metrics.auc_change(*pairs, **weights_of(*classes)), second - first)


@SEEDED
@given(samples())
def test_rank_correlation_equals_scipy_on_repeated_events(classes):
    events, _ = classes
    copies = [int(10 * weight) for weight in events.exact]
    a, b = np.repeat(events.a, copies), np.repeat(events.b, copies)
    result = metrics.rank_correlation(events.a, events.b, weights=events.weights)
    if len(set(a)) == 1 or len(set(b)) == 1:
        assert math.isnan(result)
    else:
        assert_is(result, spearmanr(a, b).statistic)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_joint_misses_in_every_trial_are_a_direct_count(is_weighted):
    rng = np.random.default_rng(0)
    scores, weights = rng.integers(30, size=(2, 400)).astype(float), rng.integers(-1, 4, 400).astype(float)
    cuts, weights = rng.integers(10, 22, (2, 50)).astype(float), weights if is_weighted else None
    got = joint_misses(*(Trials(ScoreSample(x, weights), at) for x, at in zip(scores, cuts, strict=True)))
    missed = (scores[:, None] <= cuts[..., None]).all(axis=0) * (np.ones(400) if weights is None else weights)
    assert np.array_equal(got, [(missed != 0).sum(axis=1), missed.sum(axis=1), (missed**2).sum(axis=1)])
