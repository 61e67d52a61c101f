"""The decision on random graphs, against every event of the region."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from blindmap.emulation import Emulator
from blindmap.errors import CheckFailed
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from blindmap.proof import encoding, lowering
from blindmap.proof.decide import METHODS, Question, decide
from blindmap.proof.ladder import Ladder
from blindmap.runner.score import ScoreRule
from blindmap.toolchain.solver import Solver
from support import rationals
from support.graphs import random_graph

GRAPHS = 300
WAYS = {"everything": METHODS, "the solver alone": ("solver",), "bounds alone": ("bounds",)}


@pytest.fixture(scope="module")
def solver():
    with Solver() as shared:
        yield shared


def random_question(seed):
    """With the score of each of its events, in the order of `np.ndindex`."""
    graph, rng = random_graph(seed, 7), np.random.default_rng(seed)
    formats = [port.format for port in graph.inputs for _ in range(port.size)]
    ladders, room = [None] * len(formats), 3000
    for n in rng.permutation(len(formats)):
        to = formats[n]
        size = int(rng.integers(1, min(to.max_code - to.min_code + 1, room, 24) + 1))
        ladders[n], room = Ladder(size, int(rng.integers(to.min_code, to.max_code - size + 2))), room // size
    score = ScoreRule("squares") if seed % 4 == 0 else ScoreRule("output", seed % 4)
    high = np.array([[ladder.size - 1 for ladder in ladders]])
    question = Question(Emulator(graph, native=False), score, ladders, high * 0, high, 0, True)
    rows = rows_of(question, np.array(list(np.ndindex(*(high[0] + 1)))))
    return question, np.rint(score(rows, question.emulator.predict(rows)) / score.step(graph)).astype(int)


def rows_of(question, places):
    steps = [port.format.step for port in question.emulator.graph.inputs for _ in range(port.size)]
    return (places + [ladder.first for ladder in question.ladders]) * np.array(steps)


def exact_code(question, places):
    """In rational arithmetic, which shares nothing with the emulator or the prover."""
    graph = question.emulator.graph
    outputs = np.array(rationals.predict(graph, rows_of(question, places[None])), float)
    return round(question.score(outputs, outputs)[0] / question.score.step(graph))


def check(seed, methods, solver):
    question, scores = random_question(seed)
    fires = seed % 3 > 0
    holds, fails = (scores.min(), scores.min() + 1) if fires else (scores.max() + 1, scores.max())
    proved = decide(replace(question, threshold=holds, fires=fires), 60, None, methods, solver)
    assert (proved.is_complete, proved.event, proved.settled) == (True, None, 1), seed
    broken = decide(replace(question, threshold=fails, fires=fires), 60, None, methods, solver)
    assert broken.event is not None, seed
    assert exact_code(question, broken.event) == (scores.min() if fires else scores.max()), seed


@pytest.mark.parametrize("way", WAYS)
def test_it_holds_at_the_least_score_and_fails_one_code_above(way, solver):
    for seed in range(GRAPHS):
        check(seed, WAYS[way], solver)


def test_those_graphs_have_every_mode():
    nodes = [node for seed in range(GRAPHS) for node in random_graph(seed, 7).nodes if node.inputs]
    assert {(x.format.rounding, x.format.overflow) for x in nodes} == set(
        itertools.product(Rounding, Overflow)
    )
    every = {op for op in ops.Op.__subclasses__() if op.__module__ == ops.__name__}
    assert {type(node.op) for node in nodes} == every - {ops.Input, ops.Constant}


@pytest.mark.parametrize("way", WAYS)
def test_the_lowest_value_is_one_above_the_highest_event_that_fails(way, solver):
    for seed in range(25):
        question, scores = random_question(seed)
        rising, threshold = int(question.high.argmax()), int(np.quantile(scores, 0.02)) + 1
        failing = np.argwhere(scores.reshape(question.high[0] + 1) < threshold)[:, rising]
        found = decide(replace(question, threshold=threshold), 60, rising, WAYS[way], solver)
        assert (found.is_complete, found.holds_from, found.event[rising]) == (
            True,
            failing.max() + 1,
            failing.max(),
        )
        assert exact_code(question, found.event) < threshold


def test_an_encoding_that_breaks_ties_the_other_way_is_caught(solver, monkeypatch):
    real = encoding.Encoding._rounded

    def wrong(self, stage, *rest):
        return real(
            self,
            replace(stage, rounding=Rounding.RND) if stage.rounding is Rounding.RND_CONV else stage,
            *rest,
        )

    monkeypatch.setattr(encoding.Encoding, "_rounded", wrong)
    with pytest.raises((AssertionError, CheckFailed)):
        for seed in range(GRAPHS):
            check(seed, ("solver",), solver)


def test_a_lowering_that_forgets_to_wrap_is_caught(solver, monkeypatch):
    real = lowering._Lowering.cast

    def wrong(self, x, fraction, to, *floor):
        return real(self, x, fraction, replace(to, overflow=Overflow.SAT), *floor)

    monkeypatch.setattr(lowering._Lowering, "cast", wrong)
    with pytest.raises((AssertionError, CheckFailed)):
        for seed in range(GRAPHS):
            check(seed, ("bounds",), solver)


def planted(secret):
    """It scores 1 on all of its 2^192 events but one. Nothing leads a search there."""
    size, byte, bit = len(secret), Format(False, 8, 0), Format(False, 1, 0, overflow=Overflow.SAT)
    mixing = np.eye(size, dtype=int) + np.triu(np.random.default_rng(0).integers(-2, 3, (size, size)), 1)
    both = np.hstack([mixing, -mixing])
    distance = ops.Dense(both[None], 0, -(secret @ both).reshape(1, 1, -1), 0)
    nodes = (
        Node("x", ops.Input(), (), (size,), byte),
        Node("differs", distance, ("x",), (2 * size,), bit),
        Node(
            "score", ops.Dense(np.ones((1, 2 * size, 1)), 0, np.zeros((1, 1, 1)), 0), ("differs",), (1,), bit
        ),
    )
    return Graph(nodes, ("score",))


def test_one_event_among_2_to_the_192_is_found_and_without_it_the_rest_is_proved(solver):
    secret = np.random.default_rng(1).integers(1, 255, 24)
    high = np.full((1, 24), 255)
    question = Question(
        Emulator(planted(secret)), ScoreRule("output"), [Ladder(256)] * 24, high * 0, high, 1, True
    )
    assert decide(question, 60, solver=solver).event.tolist() == secret.tolist()
    low = high * 0
    low[0, -1] = secret[-1] + 1
    rest = decide(replace(question, low=low), 60, solver=solver)
    assert (rest.is_complete, rest.event) == (True, None)
    unaided = decide(question, 0.3, methods=("search", "enumeration"))
    assert (unaided.is_complete, unaided.event, unaided.bound, unaided.closest) == (False, None, 0, 1)
    assert unaided.settled < 1e-6


def deep_network(seed):
    """Three rounded, saturating ReLU layers and a sum of squares, on three inputs of 6 bits."""
    rng, modes = np.random.default_rng(seed), (Rounding.RND_CONV, Overflow.SAT)
    nodes = [Node("x", ops.Input(), (), (3,), Format(True, 2, 3))]
    for n, (width, is_signed) in enumerate([(8, False), (6, False), (5, False), (3, True)]):
        layer = ops.Dense(
            rng.integers(-20, 21, (1, nodes[-1].size, width)), 4, rng.integers(-9, 30, (1, 1, width)), 4
        )
        nodes.append(Node(f"n{n}", layer, (nodes[-1].name,), (width,), Format(is_signed, 3, 4, *modes)))
    return Graph(tuple(nodes), (nodes[-1].name,))


@pytest.mark.parametrize("seed", range(6))
def test_bounds_through_many_layers_exclude_no_event(seed, solver):
    graph, score, high = deep_network(seed), ScoreRule("squares"), np.full((1, 3), 63)
    question = Question(Emulator(graph, native=False), score, [Ladder(64, -32)] * 3, high * 0, high, 0, True)
    outputs = question.emulator.predict(rows_of(question, np.array(list(np.ndindex(64, 64, 64)))))
    codes = np.rint(score(outputs, outputs) / score.step(graph)).astype(int)
    for fires, holds, fails in ((True, codes.min(), codes.min() + 1), (False, codes.max() + 1, codes.max())):
        for threshold in (holds, fails):
            found = decide(
                replace(question, threshold=threshold, fires=fires),
                60,
                None,
                ("bounds", "enumeration"),
                solver,
            )
            assert found.is_complete and (found.event is None) == (threshold == holds)
