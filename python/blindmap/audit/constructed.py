"""Events that the firmware cannot see, found without a signal sample: the emulator searches the input space.

An event that fires is made more energetic, step by step, within what the inputs can hold. If it then stops
firing, the formats are asked why. Each example is run again in the slow stages.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from blindmap.audit.part import AuditPart, counted
from blindmap.audit.stages import StageAudit
from blindmap.data.level1 import LEVEL1_INPUT_NAMES
from blindmap.data.level1.words import GEV_STEP, WORDS
from blindmap.emulation import count_overflows
from blindmap.emulation.events import random_events
from blindmap.errors import CheckFailed
from blindmap.graph import Graph, Overflow, ops
from blindmap.graph.ranges import Accumulation, analyse
from blindmap.labels import listing
from blindmap.report import Section, Table

SEARCHED_EVENTS, BATCH_EVENTS = 1 << 20, 1 << 14
# A large network gets fewer events, so that the search takes seconds.
MOST_PRODUCTS = 1 << 34
EXAMINED, SHOWN_OF_A_KIND = 40, 3
KINDS = {"wrap": "a wrap", "saturation": "a saturation", "weights": "the weights alone"}
METHOD = (
    "These events are constructed, not recorded. Each starts from an event that fires, and has one input, or "
    "all its energies, raised within the inputs' ranges until it no longer does. The cause is a wrap or a "
    "saturation if the raised event meets one that the first did not."
)


@dataclass(frozen=True)
class ConstructedEvent:
    kind: str
    layer: str | None
    change: str
    code_before: int
    code: int
    inputs: list[float]


def wrapping_layers(graph: Graph) -> list[str]:
    """Those that range analysis cannot clear, for any event within the inputs' formats."""
    bounds = analyse(graph)

    def sums_wrap(name: str) -> bool:
        accumulator = getattr(graph[name].op, "accumulator", None)
        return bool(
            accumulator
            and accumulator.overflow is Overflow.WRAP
            and bounds[name].accumulation is not Accumulation.EXACT
        )

    inner = (node for node in graph.nodes if not isinstance(node.op, ops.Input))
    return [
        n.name
        for n in inner
        if sums_wrap(n.name) or (bounds[n.name].overflows and n.format.overflow is Overflow.WRAP)
    ]


def construct_events(
    result: StageAudit, threshold: int, names: Sequence[str], threads: int, more: np.ndarray | None = None
) -> AuditPart:
    """It starts from the events that the stages ran, and any `more`."""
    design, rule = result.audited.design, result.audited.rule
    graph, step = design.graph, rule.step(design.graph)

    def codes(rows: np.ndarray, stage: str = "emulator") -> np.ndarray:
        return np.rint(rule(rows, design.predict(rows, stage, threads)) / step).astype(np.int64)

    is_level1 = names is LEVEL1_INPUT_NAMES
    top = _ceilings(graph, is_level1)
    # Level-1 events must stay valid, so there they all come from the sample.
    seeds = result.rows if more is None else np.vstack([result.rows, more])
    seeds = seeds if is_level1 else np.vstack([seeds, random_events(graph, 2000)])
    seeds = seeds[(np.abs(seeds) <= np.where(top > 0, top, np.inf)).all(axis=1)]
    seeds = seeds[codes(seeds) >= threshold] if len(seeds) else seeds
    rng, size, tried, dropped = np.random.default_rng(0), BATCH_EVENTS, 0, 0
    pairs = np.zeros((0, 2, graph.input_size))
    affordable = min(SEARCHED_EVENTS, MOST_PRODUCTS // (graph.products + 1))
    for _ in range(max(affordable // size, 1) if len(seeds) else 0):
        before = seeds[rng.integers(len(seeds), size=size)]
        after = _raised(before, top, rng, is_level1)
        lost = np.flatnonzero(codes(after) < threshold)
        tried, dropped = tried + size, dropped + len(lost)
        pairs = np.unique(np.concatenate([pairs, np.stack([before[lost], after[lost]], axis=1)]), axis=0)
        pairs = pairs[np.argsort(-np.abs(np.diff(pairs, axis=1)).sum(axis=(1, 2)), kind="stable")[:EXAMINED]]

    examples: list[ConstructedEvent] = []
    for pair in pairs:
        kind, layer = _cause(graph, pair)
        if sum(each.kind == kind for each in examples) < SHOWN_OF_A_KIND:
            was, now = codes(pair).tolist()
            examples.append(ConstructedEvent(kind, layer, _change(pair, names), was, now, pair[1].tolist()))
    stages = [stage for stage in ("hls", "rtl") if result.stages.get(stage, {}).get("events")]
    for stage in stages * bool(examples):
        if codes(np.array([each.inputs for each in examples]), stage).tolist() != [
            each.code for each in examples
        ]:
            raise CheckFailed(f"{design.name}: {stage} differs from the emulator on a constructed event.")
    return _part(design.name, threshold, (tried, dropped), examples, stages, wrapping_layers(graph))


def _ceilings(graph: Graph, is_level1: bool) -> np.ndarray:
    """The most that each input may be raised to. 0 for one that is no energy."""
    held = np.concatenate(
        [np.full(port.size, port.format.max_code * port.format.step) for port in graph.inputs]
    )
    if not is_level1:
        return held
    kinds = [name.split("_")[0].rstrip("0123456789").replace("met", "sums") for name in LEVEL1_INPUT_NAMES]
    most = [WORDS[kind].fields["pt"].limits[1] * GEV_STEP for kind in kinds]
    return np.where([name.endswith("_pt") for name in LEVEL1_INPUT_NAMES], most, 0)


def _raised(before: np.ndarray, top: np.ndarray, rng: np.random.Generator, is_level1: bool) -> np.ndarray:
    """At least twice as large. Of Level-1 objects only a leading one rises alone, so they stay in order."""
    energies = np.flatnonzero(top)
    alone = [
        n
        for n in energies
        if not is_level1 or LEVEL1_INPUT_NAMES[n].split("_")[0] in ("met", "eg0", "mu0", "jet0")
    ]
    chosen = rng.choice(np.array([*alone, -1]), (len(before), 1))
    rises = ((chosen == np.arange(len(top))) | (chosen < 0)) & (top > 0)
    factors = np.rint(2 ** rng.uniform(1, 6, (len(before), 1)))
    return np.where(rises, np.clip(before * factors, -top, top), before)


def _cause(graph: Graph, pair: np.ndarray) -> tuple[str, str | None]:
    first, second = (count_overflows(graph, event[None]) for event in pair)
    for kind, count in (("wrap", "wraps"), ("saturation", "saturations")):
        for before, after in zip(first, second, strict=True):
            if getattr(after, count) > getattr(before, count):
                return kind, after.layer
    return "weights", None


def _change(pair: np.ndarray, names: Sequence[str]) -> str:
    moved = np.flatnonzero(pair[0] != pair[1])
    most = moved[np.abs(pair[1] - pair[0])[moved].argmax()]
    return f"{names[most]} from {pair[0, most]:g} to {pair[1, most]:g}" + f", and {len(moved) - 1} more" * (
        len(moved) > 1
    )


def _part(
    name: str,
    threshold: int,
    counts: tuple[int, int],
    examples: list[ConstructedEvent],
    stages: list[str],
    wrapping: list[str],
) -> AuditPart:
    tried, dropped = counts
    said = f"Of {counted(tried, 'constructed event')}, each a more energetic copy of one that fires, "
    said += f"{name} drops {dropped:,} at {threshold}."
    if examples:
        first = min(examples, key=lambda each: list(KINDS).index(each.kind))
        cause = KINDS[first.kind] + f" in {first.layer!r}" * bool(first.layer)
        said += (
            f" For example, raising {first.change} takes the code from {first.code_before} to {first.code}, "
            f"through {cause}; confirmed in {' and '.join(stages)}."
        )
    said = said if tried else f"No event fires {name} at {threshold}, so none could be made more energetic."
    proof = (
        f"Range analysis cannot rule out a wrap in {listing(wrapping)}."
        if wrapping
        else "It is proved that no wrap can occur, for any event within the inputs' formats."
    )
    rows = [(e.change, e.code_before, e.code, KINDS[e.kind], e.layer or "") for e in examples]
    table = Table(
        f"Constructed events that {name} drops", ("raised", "code before", "after", "through", "layer"), rows
    )
    summary = {
        "threshold": threshold,
        "tried": tried,
        "dropped": dropped,
        "confirmed_in": stages,
        "may_wrap": wrapping,
    }
    return AuditPart(
        {"constructed": summary | {"examples": list(map(asdict, examples))}},
        [f"{said} {proof}"],
        [],
        [Section(f"Constructed events: {name}", [METHOD, *[table] * bool(rows), proof])],
        [table] * bool(rows),
    )
