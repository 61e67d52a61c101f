"""Events that the firmware cannot see, found without a signal sample: the emulator searches the input space.

An event that fires is made more energetic, step by step, within what the inputs can hold. If it then stops
firing, the formats are asked why. Each example is run again in the slow stages.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from blindmap.audit.part import AuditPart, counted
from blindmap.comparison.run import made_events
from blindmap.data.level1 import LEVEL1_INPUT_NAMES
from blindmap.data.level1.words import GEV_STEP, WORDS
from blindmap.design import Design
from blindmap.emulation import count_overflows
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
    design: Design,
    seeds: np.ndarray,
    names: Sequence[str],
    is_level1: bool,
    stages: Sequence[str],
    threads: int,
) -> AuditPart:
    """At the design's loosest threshold, from those `seeds` that fire. Examples are run again in `stages`."""
    graph, runner, threshold = design.graph, design.runner, min(design.thresholds)

    def codes(rows: np.ndarray, stage: str = "emulator") -> np.ndarray:
        return design.codes(design.scorer(stage, threads).scores(rows))

    limits, energies = _limits(design, is_level1)
    # Level-1 events must stay valid, so there they all come from the sample.
    seeds = seeds.astype(np.float64) if is_level1 else np.vstack([seeds, made_events(design, 2000)])
    seeds = seeds[(~energies | ((seeds >= limits[0]) & (seeds <= limits[1]))).all(axis=1)]
    seeds = seeds[codes(seeds) >= threshold] if len(seeds) else seeds
    rng, size, tried, dropped = np.random.default_rng(0), BATCH_EVENTS, 0, 0
    pairs = np.zeros((0, 2, graph.input_size))
    affordable = min(SEARCHED_EVENTS, MOST_PRODUCTS // (graph.products + 1))
    for _ in range(max(affordable // size, 1) if len(seeds) else 0):
        before = seeds[rng.integers(len(seeds), size=size)]
        after = _raised(before, limits, energies, rng, is_level1)
        lost = np.flatnonzero(codes(after) < threshold)
        tried, dropped = tried + size, dropped + len(lost)
        pairs = np.unique(np.concatenate([pairs, np.stack([before[lost], after[lost]], axis=1)]), axis=0)
        pairs = pairs[np.argsort(-np.abs(np.diff(pairs, axis=1)).sum(axis=(1, 2)), kind="stable")[:EXAMINED]]

    examples: list[ConstructedEvent] = []
    for pair in pairs:
        kind, layer = _cause(graph, runner.network_rows(pair))
        if sum(each.kind == kind for each in examples) < SHOWN_OF_A_KIND:
            was, now = codes(pair).tolist()
            examples.append(ConstructedEvent(kind, layer, _change(pair, names), was, now, pair[1].tolist()))
    for stage in stages if examples else ():
        again = codes(np.array([each.inputs for each in examples]), stage)
        if again.tolist() != [each.code for each in examples]:
            raise CheckFailed(f"{design.name}: {stage} differs from the emulator on a constructed event.")
    return _part(design.name, threshold, (tried, dropped), examples, stages, wrapping_layers(graph))


def _limits(design: Design, is_level1: bool) -> tuple[np.ndarray, np.ndarray]:
    """(2, inputs): the least and the most that each input may be raised to; and which inputs are energies."""
    if not is_level1:
        ports = design.graph.inputs
        held = np.concatenate([np.full(port.size, port.format.max_code * port.format.step) for port in ports])
        return design.runner.users_rows(np.stack([-held, held])), held > 0
    kinds = [name.split("_")[0].rstrip("0123456789").replace("met", "sums") for name in LEVEL1_INPUT_NAMES]
    most = np.array([WORDS[kind].fields["pt"].limits[1] * GEV_STEP for kind in kinds])
    return np.stack([-most, most]), np.char.endswith(LEVEL1_INPUT_NAMES, "_pt")


def _raised(
    before: np.ndarray, limits: np.ndarray, energies: np.ndarray, rng: np.random.Generator, is_level1: bool
) -> np.ndarray:
    """At least twice as large. Of Level-1 objects only a leading one rises alone, so they stay in order."""
    alone = [
        n
        for n in np.flatnonzero(energies)
        if not is_level1 or LEVEL1_INPUT_NAMES[n].split("_")[0] in ("met", "eg0", "mu0", "jet0")
    ]
    chosen = rng.choice(np.array([*alone, -1]), (len(before), 1))
    rises = ((chosen == np.arange(len(energies))) | (chosen < 0)) & energies
    factors = np.rint(2 ** rng.uniform(1, 6, (len(before), 1)))
    return np.where(rises, np.clip(before * factors, limits[0], limits[1]), before)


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
    said = f"{names[most]} from {pair[0, most]:g} to {pair[1, most]:g}"
    return f"{said}, and {len(moved) - 1} more" if len(moved) > 1 else said


def _part(
    name: str,
    threshold: int,
    counts: tuple[int, int],
    examples: list[ConstructedEvent],
    stages: Sequence[str],
    wrapping: list[str],
) -> AuditPart:
    tried, dropped = counts
    said = f"Of {counted(tried, 'constructed event')}, each a more energetic copy of one that fires, "
    said += f"{name} drops {dropped:,} at {threshold}."
    if examples:
        first = min(examples, key=lambda each: list(KINDS).index(each.kind))
        cause = f"{KINDS[first.kind]} in {first.layer!r}" if first.layer else KINDS[first.kind]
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
    tables = [table] if rows else []
    summary = {
        "threshold": threshold,
        "tried": tried,
        "dropped": dropped,
        "confirmed_in": list(stages),
        "may_wrap": wrapping,
    }
    return AuditPart(
        {"constructed": summary | {"examples": list(map(asdict, examples))}},
        [f"{said} {proof}"],
        [],
        [Section(f"Constructed events: {name}", [METHOD, *tables, proof])],
        tables,
    )
