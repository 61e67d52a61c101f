"""The decision: its bit-exact model against the paper's formulas, and the RTL against the model."""

from dataclasses import replace

import numpy as np
import pytest

from blindmap.dqm import zscores
from blindmap.errors import InputError
from blindmap.firmware import folded
from blindmap.graph import Format, Graph, Node, Overflow, ops

SIZE = 8
CODES = Format(True, 15, 0)


def passing_on(output=CODES, original=CODES):
    """Its output is its second input, so a test chooses every residual."""
    nodes = (
        Node("data", ops.Input(), (), (SIZE,), original),
        Node("drawn", ops.Input(), (), (SIZE,), output),
        Node("output", ops.Cast(), ("drawn",), (SIZE,), output),
    )
    return Graph(nodes, ("output",))


GRAPH = passing_on()


def plain(patches=1, window=1, gap=0.3, **changes):
    shape = patches, SIZE
    given = {"mean": np.zeros(shape), "sigma": np.ones(shape), "live": np.ones(shape)} | changes
    return folded.quantize_statistics(GRAPH, **given, window=window, gap=gap)


def simulate(folder, statistics, inputs, graph=GRAPH):
    """(windows, T, patches, inputs) codes -> the RTL's verdicts, which must equal the model's."""
    monitor = folded.MonitorRtl(graph, statistics, folder / "rtl")
    monitor.write()
    result = monitor.run(inputs.reshape(-1, *inputs.shape[2:]))
    assert np.array_equal(result.codes.ravel(), inputs[..., SIZE:].ravel())
    assert result.verdicts == folded.decide(
        statistics, folded.residual_codes(graph, inputs, inputs[..., SIZE:])
    )
    return result.verdicts


def with_residuals(*windows):
    """Windows of one frame of one patch."""
    drawn = np.array([np.pad(window, (0, SIZE - len(window))) for window in windows])
    return np.hstack([np.zeros_like(drawn), drawn])[:, None, None]


def test_the_model_follows_equations_4_11_and_4_12():
    rng, shape = np.random.default_rng(0), (40, SIZE)
    mean, sigma, live = rng.normal(0, 50, shape), rng.uniform(30, 900, shape), rng.random(shape) < 0.7
    residuals = np.rint(rng.normal(mean, sigma, (300, 5, *shape))).astype(int)
    residuals[::2, :, 3, live[3].argmax()] += 1500
    statistics = plain(40, 5, mean=mean, sigma=sigma, live=live)
    verdicts = folded.decide(statistics, residuals)
    z = zscores.z_scores(residuals[..., live], zscores.ResidualStatistics(mean[live], sigma[live]))
    assert verdicts.largest * statistics.z_step == pytest.approx(z.max(axis=1), abs=0.01)
    assert verdicts.gap == pytest.approx(zscores.gap_score(z), abs=0.005)
    assert np.array_equal(verdicts.position, np.flatnonzero(live)[z.argmax(axis=1)])
    assert np.array_equal(verdicts.flag, zscores.gap_score(z) > 0.3)
    assert 50 < verdicts.flag.sum() < 250


@pytest.mark.parametrize(("patches", "window"), [(1, 1), (12, 2), (13, 5), (30, 3)])
@pytest.mark.parametrize("fractions", [(0, 0), (3, 1), (1, 3)])
def test_the_rtl_equals_the_model(tmp_path, patches, window, fractions):
    rng, shape = np.random.default_rng(patches), (patches, SIZE)
    graph = passing_on(*(Format(True, 13, fraction) for fraction in fractions))
    mean, sigma, live = rng.normal(0, 5, shape), rng.uniform(5, 20, shape), rng.random(shape) < 0.7
    statistics = folded.quantize_statistics(graph, mean, sigma, live, window)
    inputs = rng.integers(-99, 99, (12, window, patches, 2 * SIZE))
    inputs[::2, :, -1, live[-1].argmax()] = -8000
    verdicts = simulate(tmp_path, statistics, inputs, graph)
    assert verdicts.flag[::2].all() and not verdicts.flag.all()


def test_a_gap_equal_to_the_threshold_raises_no_flag(tmp_path):
    verdicts = simulate(tmp_path, plain(gap=0.25), with_residuals([4000, 3000], [4000, 2999], [2999, -4000]))
    assert verdicts.flag.tolist() == [False, True, True]
    assert verdicts.position.tolist() == [0, 0, 1]


def test_ties_go_to_the_first_channel_and_silence_raises_no_flag(tmp_path):
    verdicts = simulate(tmp_path, plain(gap=0), with_residuals([1, 0, -7, 7], [0], [0] * 7 + [1]))
    assert verdicts.flag.tolist() == [False, False, True]
    assert verdicts.position.tolist() == [2, 0, 7]
    assert verdicts.gap.tolist() == [0, 0, 1]


def test_masked_channels_and_those_without_spread_raise_no_flag(tmp_path):
    statistics = plain(sigma=[[1, 0, *[1] * 6]], live=[[0, *[1] * 7]])
    verdicts = simulate(
        tmp_path, statistics, with_residuals([30_000, 0, 5, 4], [0, 30_000, 5, 4], [0, 0, 9, 4])
    )
    assert verdicts.flag.tolist() == [False, False, True]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_longest_window_of_the_largest_errors_does_not_overflow(tmp_path, sign):
    statistics = plain(window=128, mean=np.full((1, SIZE), -sign * 65535))
    inputs = np.zeros((1, 128, 1, 2 * SIZE), int)
    inputs[..., [5, SIZE + 5]] = [-32768, 32767][::sign]
    verdicts = simulate(tmp_path, statistics, inputs)
    assert verdicts.largest.tolist() == [2 * 128 * 65535 * (2**17 - 1)]


def test_the_last_position_and_the_last_channel_are_judged(tmp_path):
    engine = folded.Engine()
    live = np.arange(engine.positions).reshape(-1, SIZE) >= engine.positions - engine.channels
    inputs = np.random.default_rng(0).integers(-9, 9, (1, 2, len(live), 2 * SIZE))
    inputs[..., -1, -1] = 99
    verdicts = simulate(tmp_path, plain(len(live), 2, live=live), inputs)
    assert (verdicts.flag.tolist(), verdicts.position.tolist()) == ([True], [engine.positions - 1])


def test_cocotb_sees_the_verdicts_and_cycles_that_the_harness_does(tmp_path):
    monitor = folded.MonitorRtl(GRAPH, plain(), tmp_path / "rtl")
    monitor.write()
    frames = with_residuals([9, 8], [1, 9], [3, 3])[:, 0]
    ran, benched = monitor.run(frames), monitor.bench(frames)
    assert benched.verdicts == ran.verdicts
    assert benched.verdicts.flag.tolist() == [False, True, False]
    assert (benched.latency_cycles, benched.interval_cycles) == (ran.latency_cycles, ran.interval_cycles)


def test_one_wrong_statistic_in_the_image_is_seen(tmp_path):
    statistics, inputs = plain(), with_residuals([9, 4])
    monitor = folded.MonitorRtl(GRAPH, statistics, tmp_path / "rtl")
    monitor.write()
    before = monitor.run(inputs[0]).verdicts
    wrong = replace(statistics, gain=statistics.gain - (np.arange(SIZE) == 1))
    folded.write_image(monitor.folder / "image.bin", GRAPH, wrong)
    assert monitor.run(inputs[0]).verdicts != before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plain(window=129), "1 to 128 frames"),
        (lambda: plain(gap=1), "under 1"),
        (lambda: plain(live=np.eye(1, SIZE)), "two live channels"),
        (lambda: plain(sigma=np.full((1, SIZE), np.nan)), "finite"),
        (lambda: plain(mean=np.full((1, SIZE), 1e6)), "real units"),
        (lambda: plain(mean=np.zeros(SIZE)), r"shaped \(patches, 8\)"),
        (lambda: folded.decide(plain(), np.zeros((1, 2, SIZE), int)), "must be shaped"),
        (lambda: folded.decide(plain(), np.zeros((1, 1, SIZE))), "integer residual codes"),
        (lambda: folded.build_image(GRAPH, plain(897)), "at most 7,168 live channels"),
        (lambda: folded.residual_step(passing_on(Format(True, 18, 0, overflow=Overflow.SAT))), "19 bits"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(("patches", "window", "boxes"), [(1, 1, 1), (13, 3, 4), (40, 2, 63)])
def test_the_rtl_s_thresholds_equal_the_model_s(tmp_path, patches, window, boxes):
    rng, shape = np.random.default_rng(boxes), (patches, SIZE)
    statistics = plain(patches, window, sigma=rng.uniform(30, 60, shape), live=rng.random(shape) < 0.9)
    # Sorted, so that neighbours often add to one sum in successive cycles.
    box_of = np.sort(rng.integers(-1, boxes, shape))
    limits = rng.uniform(1, 2, boxes) * np.sqrt(patches * SIZE / boxes)
    statistics = folded.add_thresholds(statistics, rng.uniform(2, 6, shape), box_of, limits)
    inputs = rng.integers(-99, 99, (40, window, patches, 2 * SIZE)) // rng.integers(1, 6, (40, 1, 1, 1))
    inputs[0, :, -1, -1] = 30_000
    verdicts = simulate(tmp_path, statistics, inputs)
    assert 0 < verdicts.channel_flag.sum() < 40 and 0 < (verdicts.faulty_boxes > 0).sum() < 40
    assert len(set(verdicts.box)) >= min(boxes, 3)
    stored = folded.Statistics.load(tmp_path / "rtl" / "statistics.npz")
    assert folded.build_image(GRAPH, stored) == folded.build_image(GRAPH, statistics)


def test_a_box_that_leaves_no_gap_is_named_and_one_channel_flags_no_box(tmp_path):
    box_of, spread = np.repeat([[0, 1]], 4, axis=1), np.full((1, SIZE), 100)
    statistics = folded.add_thresholds(plain(sigma=spread), 5, box_of, [8, 8])
    windows = [0] * 4 + [-300] * 4, [30_000], [300, -300] * 4, [490], [510], [300] * 4 + [400] * 4
    verdicts = simulate(tmp_path, statistics, with_residuals(*windows))
    assert verdicts.flag.tolist() == [False, True, False, True, True, False]
    assert verdicts.channel_flag.tolist() == [False, True, False, False, True, False]
    assert verdicts.faulty_boxes.tolist() == [1, 0, 0, 0, 0, 2]
    assert verdicts.box.tolist() == [1, 0, 0, 0, 0, 1]

    lenient = folded.add_thresholds(statistics, 5, box_of, [8, 13])
    folded.write_image(tmp_path / "rtl" / "image.bin", GRAPH, lenient)
    reloaded = folded.MonitorRtl(GRAPH, statistics, tmp_path / "rtl").run(with_residuals(*windows)[:, 0])
    assert reloaded.verdicts != verdicts and reloaded.verdicts.faulty_boxes[0] == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((np.nan,), "finite"),
        ((np.ones(3),), "must be shaped"),
        ((5, np.zeros((1, SIZE), int)), "or neither"),
        ((5, np.ones((1, SIZE), int), [9]), "whole number under 1"),
        ((5, np.ones((1, SIZE), int), [9] * 64), "at most 63 boxes"),
    ],
)
def test_bad_thresholds_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        folded.add_thresholds(plain(), *given)
