from dataclasses import replace

import numpy as np
import pytest

from blindmap.dqm.monitor import robust
from blindmap.dqm.monitor.threshold import fit_tail
from blindmap.dqm.monitor.validation import CrossValidation
from blindmap.dqm.zscores import windows
from monitor.sensors import DETECTOR, KNOWN_DEAD, Neighbourly, good_run, run_of, with_fault

CHANNEL = DETECTOR.find(7, 3, 1)


def rule_for(counts, members=(), rate=0.005):
    return replace(CrossValidation([run_of(counts)], members, [None] * len(members)).rule, rate=rate)


def flagged(rule, counts, length=5):
    return np.mean([verdict.anomalous for verdict in rule.judge(windows(counts, length))])


@pytest.fixture(scope="module")
def rule():
    return rule_for(good_run(1, 800).counts)


def test_median_is_numpys():
    values = np.random.default_rng(0).normal(size=(20, 9))
    values[values > 0.8] = np.nan
    assert np.array_equal(robust.median(values)[:, 0], np.nanmedian(values, axis=1))
    assert robust.median(np.full(3, np.nan)) == 0


def test_excess_variance_ignores_outliers():
    rng = np.random.default_rng(0)
    variance = rng.uniform(0.5, 2, 20_000)
    deviation = rng.normal(0, np.sqrt(variance + 1))
    deviation[:1000] = 100
    assert robust.excess_variance(deviation, variance) == pytest.approx(1, abs=0.1)


def test_tail_of_wide_normal_values():
    intercept, slope = fit_tail(np.abs(np.random.default_rng(0).normal(0, 1.3, 400_000)))
    assert intercept + 4.5 * slope == pytest.approx(4.5 * 1.3, rel=0.03)


@pytest.mark.parametrize("length", [1, 3, 5])
def test_false_alarms_follow_the_stated_rate(rule, length):
    # The rule errs low, at 0.076 over five runs. One run's 1,000 windows gave from 0.047 to 0.109.
    runs = [good_run(seed, 1000 * length).counts for seed in (2, 3)]
    assert 0.05 < np.mean([flagged(replace(rule, rate=0.1), counts, length) for counts in runs]) < 0.12
    assert flagged(rule, runs[0], length) <= 0.012


def _low_counts(seed, length):
    return good_run(seed, length, events=8).counts


def _steady_analogue(seed, length):
    return np.random.default_rng(seed).normal(
        np.linspace(20, 500, DETECTOR.size), 0.2, (length, DETECTOR.size)
    )


def _heavy_tails(seed, length):
    noise = np.random.default_rng(seed).standard_t(6, (length, DETECTOR.size))
    return good_run(seed, length).expected * (1 + 0.02 * noise)


def _stuck_channel(seed, length):
    counts = good_run(seed, length).counts
    counts[:, CHANNEL] = 700
    return counts


@pytest.mark.parametrize("make", [_low_counts, _steady_analogue, _heavy_tails, _stuck_channel])
def test_the_rate_holds_for_other_kinds_of_noise(make):
    rule, counts = rule_for(make(1, 1200), rate=0.02), make(2, 3000)
    assert flagged(rule, counts) < 0.045
    counts[:, 500] *= 8
    assert flagged(rule, counts[:100]) == 1


def test_the_rate_holds_after_the_shortest_run():
    assert flagged(rule_for(good_run(1, 40).counts, rate=0.02), good_run(2, 2000).counts) < 0.045


def test_constant_data_raise_no_alarm_until_they_change():
    counts = np.full((80, DETECTOR.size), 9.0)
    rule = rule_for(counts)
    assert flagged(rule, counts) == 0
    counts[:, CHANNEL] = 8
    assert [verdict.channels.tolist() for verdict in rule.judge(windows(counts[:5]))] == [[CHANNEL]]


@pytest.mark.parametrize("factor", [0, 0.5, 0.85, 1.2, 1000])
def test_one_channel_is_named_and_sized(rule, factor):
    verdicts = rule.judge(windows(with_fault(good_run(3, 50), CHANNEL, factor).counts))
    assert [verdict.channels.tolist() for verdict in verdicts] == [[CHANNEL]] * 10
    assert [verdict.factors[0] for verdict in verdicts] == pytest.approx([factor] * 10, rel=0.05)
    assert not any(verdict.stale or verdict.boxes for verdict in verdicts)


@pytest.mark.parametrize("factor", [0, 0.8, 1.2])
def test_every_box_is_located(rule, factor):
    for name in DETECTOR.box_names:
        (verdict,) = rule.judge(windows(with_fault(good_run(4, 5), DETECTOR.box(name), factor).counts))
        assert [box.name for box in verdict.boxes] == [name]
        assert set(verdict.channels) == set(DETECTOR.box(name)) - {KNOWN_DEAD}


@pytest.mark.parametrize("dead", [10, 400])
def test_many_dead_channels_are_all_named(rule, dead):
    channels = np.random.default_rng(0).choice(np.flatnonzero(rule.baseline.live), dead, replace=False)
    (verdict,) = rule.judge(windows(with_fault(good_run(5, 5), channels, 0).counts))
    assert set(verdict.channels) == set(channels)


def test_a_degraded_ring_is_a_fault(rule):
    ring = np.flatnonzero((DETECTOR.coordinates[:, [0, 2]] == (7, 0)).all(axis=1))
    (verdict,) = rule.judge(windows(with_fault(good_run(5, 5), ring, 0.8).counts))
    assert set(verdict.channels) == set(ring)


@pytest.mark.parametrize(("drift", "level", "stale"), [(0.005, 1, False), (0, 1.5, False), (0.06, 1, True)])
def test_drift_is_no_fault_and_much_of_it_is_stale(rule, drift, level, stale):
    run = good_run(6, 500, drift=drift, level=level)
    verdicts = rule.judge(windows(run.counts))
    assert np.mean([bool(len(verdict.channels) or verdict.boxes) for verdict in verdicts]) <= 0.03
    assert {verdict.stale for verdict in verdicts} == {stale}
    assert flagged(rule, with_fault(run, CHANNEL, 0).counts) == 1


def test_a_fault_in_the_good_run_blunts_only_its_own_channel():
    rule = rule_for(with_fault(good_run(1, 800), CHANNEL, 0, slice(400, None)).counts)
    assert flagged(rule, with_fault(good_run(2, 100), 300, 0.88).counts) == 1


def test_a_member_that_explains_shared_noise_beats_the_control():
    def wobbling(seed, length):
        rng = np.random.default_rng(seed)
        wobble = rng.normal(1, 0.05, (length, 12))[:, np.unique(DETECTOR.boxes, return_inverse=True)[1]]
        return rng.poisson(4000 * wobble).astype(np.float32)

    good, test = wobbling(1, 800), wobbling(2, 500)
    control, rule = rule_for(good), rule_for(good, [Neighbourly(good.mean(axis=0))])
    assert rule.corrections.slope[0] == pytest.approx(1, abs=0.05)
    assert flagged(rule, test) <= 0.03
    # The rule allows 1.3% of noise and flags at Z = 4.44, which is a loss of 5.7%. So a loss of 6% is found
    # in only 74% of windows, and one of 7% in all. The control finds neither.
    test[:, CHANNEL] *= 0.93
    assert flagged(rule, test) > 0.95
    assert flagged(control, test) < 0.5


def test_members_that_know_nothing_are_left_out_of_the_rule():
    good = good_run(1, 400)
    checked = CrossValidation([good], [Neighbourly(good.counts.mean(axis=0))], [None])
    assert checked.corrections.together < 0.02 and not checked.rule.members
