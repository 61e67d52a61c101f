"""Trains a recipe's network on the events that break its requirements, until they are proved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.design import Design
from blindmap.files import cached_arrays, result_key
from blindmap.networks.cached_training import weights_of
from blindmap.networks.repair_training import TargetScores, hold_scores
from blindmap.progress import hushed, log, step
from blindmap.proof.decide import closest_events, decide
from blindmap.proof.region import MOST_EVENTS, Region
from blindmap.proof.requirements import Requirement
from blindmap.quiet import quietly

MOST_ROUNDS, SECONDS_A_ROUND = 10, 15.0
SEARCHES, DRAWN_EVENTS = 4, 128
# How far past its threshold a region is trained to lie, as a share of the way from the median score to that.
MARGIN, MARGIN_GROWTH = 0.25, 1.3
_FAR = 1e30


@dataclass(frozen=True)
class Repair:
    before: Design
    """Only its emulator is still that of the network before."""
    rounds: int
    counterexamples: int


def regions_of(design: Design, requirements: Sequence[Requirement], ordinary: np.ndarray) -> list[Region]:
    design.score_step  # noqa: B018  A threshold needs a score that has codes.
    return [Region(design, each, ordinary[:MOST_EVENTS]) for each in requirements]


def repair(
    model: Any,
    opened: Callable[[], Design],
    requirements: Sequence[Requirement],
    ordinary: np.ndarray,
    seed: int,
) -> Repair:
    """Trains `model` in place. `opened` converts it as it then is, and `ordinary` are its training events."""
    before, framework = opened(), weights_of(model)
    questions = [
        (x.ranges, x.others, x.threshold, x.requirement.fires)
        for x in regions_of(before, requirements, ordinary)
    ]

    def trained() -> dict[str, Any]:
        framework.seed(seed)
        counts = _rounds(model, before, opened, requirements, ordinary, np.random.default_rng(seed))
        return {f"weight/{name}": each for name, each in framework.weights(model).items()} | {
            "counts": counts
        }

    key = result_key(
        before.graph,
        before.scaling,
        before.score,
        framework.weights(model),
        questions,
        ordinary,
        seed,
        repair,
    )
    saved = cached_arrays("models", key, trained, "Using the weights that were repaired earlier.")
    framework.load(model, {name.removeprefix("weight/"): saved[name] for name in saved if name != "counts"})
    return Repair(before, *saved["counts"].tolist())


def _rounds(
    model: Any,
    design: Design,
    opened: Callable[[], Design],
    requirements: Sequence[Requirement],
    ordinary: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """How many rounds it took, and how many counterexamples it met."""
    usual, rule, found = design.scorer("emulator", 1).scores(ordinary), design.require_score(), 0
    pools: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in requirements]

    def score(outputs: Any) -> Any:
        return (
            outputs[:, rule.output]
            if rule.kind == "output"
            else sum(outputs[:, n] ** 2 for n in range(design.graph.output_size))
        )

    def shaped(events: np.ndarray) -> np.ndarray:
        return (
            design.runner.network_rows(events).astype(np.float32).reshape(-1, *design.graph.inputs[0].shape)
        )

    for done in range(MOST_ROUNDS):
        regions = regions_of(design, requirements, ordinary)
        decisions = [decide(each.question, SECONDS_A_ROUND) for each in regions]
        if any(each.was_stopped for each in decisions):
            raise KeyboardInterrupt
        if all(each.is_complete and each.event is None for each in decisions):
            return np.array([done, found])
        is_held, groups, scale = np.ones(len(ordinary), bool), list[TargetScores](), 0.0
        for region, decision, pool in zip(regions, decisions, pools, strict=True):
            question, edge = region.question, region.threshold * design.score_step
            places, origins = closest_events(question, SEARCHES, rng)
            if decision.event is not None:
                places, origins = np.vstack([places, decision.event]), np.append(origins, decision.origin)
            pool.append((region.events(places, origins), origins))
            scores = design.scorer("emulator", 1).scores(np.unique(pool[-1][0], axis=0))
            found += int(((scores >= edge) != question.fires).sum())

            way = max(abs(edge - np.median(usual)), usual.std(), design.score_step)
            is_proved = decision.is_complete and decision.event is None
            margin, scale = (
                max(MARGIN * MARGIN_GROWTH ** (0 if is_proved else done) * way, design.score_step),
                max(scale, way),
            )
            events, origins = map(np.concatenate, zip(*pool, region.drawn(DRAWN_EVENTS, rng), strict=True))
            low, high = (
                shaped(region.events(ends[origins], origins)) for ends in (question.low, question.high)
            )
            band, worse = ((edge + margin, _FAR), -1) if question.fires else ((-_FAR, edge - margin), 1)
            groups.append(TargetScores(shaped(events), np.tile(band, (len(events), 1)), (low, high), worse))
            is_held &= ~region.holds(ordinary) | ((usual >= edge) == question.fires)
        if is_held.any():
            groups.append(TargetScores(shaped(ordinary[is_held]), np.column_stack([usual, usual])[is_held]))
        with step(f"Repairing, round {done + 1}, with {found:,} counterexamples so far"), quietly():
            hold_scores(model, score, groups, scale, rng)
        with hushed():
            design = opened()
    log.info("Repair stops after %d rounds.", MOST_ROUNDS)
    return np.array([MOST_ROUNDS, found])
