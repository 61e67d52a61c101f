import numpy as np
import pytest

from blindmap.dqm.scaling import EPSILON, SCALINGS, offset_and_unit, scale
from blindmap.dqm.zscores import (
    ResidualStatistics,
    channels_above_gap,
    counting_z_scores,
    gap_score,
    signed_z_scores,
    windows,
    z_scores,
)
from blindmap.errors import InputError


@pytest.mark.parametrize("channels", [2, 5, 6, 7, 100])
def test_scalings_follow_equations_4_13_and_4_14(channels):
    counts = np.random.default_rng(channels).integers(1, 5000, (2, 3, channels))
    lower, upper = np.quantile(counts, [0.25, 0.75], axis=-1, keepdims=True)
    assert np.allclose(scale(counts, "quantile"), (counts - lower) / (upper - lower + EPSILON), atol=1e-6)
    assert np.allclose(scale(counts, "max"), counts / counts.max(axis=-1, keepdims=True))


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_scaling_can_be_undone_and_survives_an_empty_map(scaling):
    counts = np.array([[0, 0, 0, 0], [3, 10, 40, 7]])
    offset, unit = offset_and_unit(counts, scaling)
    assert np.allclose(offset + unit * scale(counts, scaling), counts)
    assert not scale(counts, scaling)[0].any()


def test_z_follows_equation_4_11():
    statistics = ResidualStatistics.fit(np.array([[-1.0, 2], [1, 4], [3, 6]]))
    assert (statistics.mean.tolist(), statistics.spread.tolist()) == ([1, 4], [2, 2])
    window = np.array([[2.0, 1]] * 4)
    assert signed_z_scores(window, statistics).tolist() == [1, -3]
    assert z_scores(window, statistics).tolist() == [1, 3]


def test_a_channel_without_spread_raises_no_alarm():
    good = np.random.default_rng(0).normal(size=(300, 500))
    good[:, 0] = 0.1
    statistics = ResidualStatistics.fit(good, live=np.arange(500) != 1)
    window = good[:5].copy()
    window[:, :2] = 1e6
    z = z_scores(window, statistics)
    assert z[:2].tolist() == [0, 0]
    assert gap_score(z) < 0.3
    window[:, 2] = 10
    assert gap_score(z_scores(window, statistics)) > 0.3


def test_all_zero_scores_have_no_gap():
    assert gap_score(z_scores(np.ones((5, 3)), ResidualStatistics.fit(np.zeros((4, 3))))) == 0


def test_two_equal_faults_need_the_many_fault_gap():
    z = np.array([[1.0, 10, 2, 9], [4, 1, 2, 1]])
    assert gap_score(z).tolist() == [0.1, 0.5]
    assert gap_score(z, faults=10).tolist() == [0.7, 0.5]
    assert channels_above_gap(z, faults=10).tolist() == [2, 1]


def test_counting_z_uses_poisson_noise_and_skips_dead_channels():
    assert counting_z_scores(np.array([[40, 0], [40, 0]]), np.array([[50, 0], [50, 0]])).tolist() == [2, 0]


def test_windows_drop_the_short_one():
    assert windows(np.arange(7), 3).tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ResidualStatistics.fit(np.ones((1, 3))), "2 lumisections or more"),
        (lambda: windows(np.ones(3), 0), "1 lumisection or more"),
        (lambda: gap_score(np.ones(1)), "needs 2 channels"),
        (lambda: scale(np.ones(3), "mean"), "max and quantile, not 'mean'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
