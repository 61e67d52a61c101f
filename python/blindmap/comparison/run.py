"""Run a design's stages on the same events, and compare them. Every command asks it here."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from blindmap.comparison.result import Comparison, Mismatch, StageResult, StageScores
from blindmap.data.level1 import random_level1
from blindmap.design import Design
from blindmap.emulation.events import differing_events, random_events, spread
from blindmap.errors import CheckFailed, InputError
from blindmap.files.digests import Digests
from blindmap.graph.ranges import FLOAT32_EXACT, analyse
from blindmap.hls import vectors
from blindmap.progress import step
from blindmap.stages.stage import BenchOptions

AUDITED_STAGES = ("hls", "quantized", "emulator", "rtl", "netlist", "vendor")
RANDOM_EVENTS, MAX_RANDOM_VALUES = 3000, 1 << 29
# An interval is measured between two events.
FEWEST_RTL_EVENTS = 2
_NO_BENCH = BenchOptions()


class StageComparer:
    """Adds to `result` with each call, so events may come in parts."""

    def __init__(self, design: Design, against: str | None = None, threads: int = 1) -> None:
        self.design, self.threads = design, threads
        self.result = Comparison(against or reference_stage(design, design.stages))
        self._compared: Counter[str] = Counter()

    def run(self, stage: str, rows: np.ndarray) -> np.ndarray:
        """(events, outputs), which are counted and not compared."""
        outputs = self._outputs(stage, rows)
        self._count(stage, len(rows))
        return outputs

    def compare(
        self,
        stage: str,
        rows: np.ndarray,
        expected: np.ndarray | None = None,
        bench: BenchOptions = _NO_BENCH,
    ) -> np.ndarray:
        """(events, outputs), compared with those `expected`. By default `against` is run for those."""
        runner, threads = self.design.runner, self.threads
        expected = self._outputs(self.result.against, rows) if expected is None else expected
        run = self.design.stage(stage)
        tested = run.test(runner.rows_for(run, rows), (run.whole or np.asarray)(expected), threads, bench)
        outputs = runner.network_outputs(run, tested.outputs) if tested else self._outputs(stage, rows)
        self.add(stage, rows, outputs, expected)
        if tested:
            self._result_of(stage).update(tested.facts)
            self.result.notes += tested.notes
        return outputs

    def add(self, stage: str, rows: np.ndarray, outputs: np.ndarray, expected: np.ndarray) -> None:
        """Compare outputs that `stage` has given already."""
        expected, outputs = expected.reshape(len(rows), -1), outputs.reshape(len(rows), -1)
        differing, result = differing_events(expected, outputs), self._result_of(stage)
        if differing.size and not result.first_mismatch:
            event = int(differing[0])
            result.first_mismatch = self._mismatch(
                stage, rows[event : event + 1], expected[event], outputs[event]
            )
            result.first_mismatch.event = self._compared[stage] + event
        self._compared[stage] += len(rows)
        self._count(stage, len(rows))
        result.mismatches = (result.mismatches or 0) + len(differing)

    def _outputs(self, stage: str, rows: np.ndarray) -> np.ndarray:
        return self.design.runner.outputs(self.design.stage(stage), rows, self.threads)

    def _count(self, stage: str, events: int) -> None:
        result = self._result_of(stage)
        result.events += events
        if 0 < self._compared[stage] < result.events:
            result.compared_events = self._compared[stage]

    def _result_of(self, stage: str) -> StageResult:
        return self.result.stages.setdefault(stage, StageResult(events=0))

    def _mismatch(self, stage: str, row: np.ndarray, expected: np.ndarray, got: np.ndarray) -> Mismatch:
        against = self.result.against
        ours, theirs = self.design.trace(row, against), self.design.trace(row, stage)
        pairs = [(layer, ours[layer][0], theirs[layer][0]) for layer in theirs if layer in ours]
        pairs = [pair for pair in pairs if pair[1].shape == pair[2].shape]
        # A fault that the event alone does not show, such as one of timing, is still named at the output.
        pairs += [(node.name, expected[span], got[span]) for node, span in self.design.graph.output_columns]
        layer, want, have = next(pair for pair in pairs if (pair[1] != pair[2]).any())
        at, hint = (
            int(np.argmax(want != have)),
            self._float32_hint(layer) if "quantized" in (against, stage) else "",
        )
        return Mismatch(
            event=0, layer=layer, element=at, expected=float(want[at]), got=float(have[at]), hint=hint
        )

    def _float32_hint(self, layer: str) -> str:
        for name, bounds in analyse(self.design.graph).items():
            if bounds.peak > FLOAT32_EXACT:
                return (
                    f" Layer {name!r} can need {bounds.peak.bit_length()} bits, and the framework's "
                    "float32 has 24, so it may be the framework that rounds. Narrow that layer's "
                    "quantizers."
                )
            if name == layer:
                break
        return ""


def reference_stage(design: Design, stages: Collection[str]) -> str:
    """The first of these that the later ones must equal: `hls` where firmware cannot equal the framework."""
    exact = ("quantized", "hls", "emulator") if design.is_exact else ("hls", "emulator")
    return next(stage for stage in exact if stage in stages)


def compare_stages(
    design: Design,
    rows: np.ndarray,
    stages: Sequence[str],
    against: str,
    threads: int = 1,
    shares: Mapping[str, int | None] = MappingProxyType({}),
    bench: BenchOptions = _NO_BENCH,
    measures_differences: bool = False,
) -> Comparison:
    """Run `stages` in order on (events, inputs) `rows`. Those after `against` are compared with it.

    `shares` has the most events that a stage runs, which come from all over. A stage that breaks down has a
    `failure`, and the others go on. With `measures_differences`, the firmware's stages are also
    counted against `hls`, and against a framework that they cannot equal.
    """
    comparer, runner = StageComparer(design, against, threads), design.runner
    result, whole = comparer.result, dict[str, np.ndarray]()
    for stage in stages:
        if (own := design.stage(stage).own_events()) is not None:
            result.stages[stage] = _on_own_events(design, stage, own, against)
            continue
        most = shares.get(stage) or design.stage(stage).most_events() or len(rows)
        chosen = spread(len(rows), most) if most < len(rows) else None
        part = slice(None) if chosen is None else chosen
        with step(f"Scoring {min(most, len(rows)):,} events: {stage}"):
            if against not in whole:
                outputs = whole[stage] = comparer.run(stage, rows)
            else:
                words = bench.words and {kind: each[part] for kind, each in bench.words.items()}
                options = replace(bench, words=words, protocol_tests=bench.protocol_tests and stage == "rtl")
                try:
                    outputs = comparer.compare(stage, rows[part], whole[against][part], options)
                except CheckFailed as error:
                    result.stages[stage] = StageResult(events=0, mismatches=None, failure=str(error))
                    continue
        if stage == "hls":
            whole[stage] = outputs
        if chosen is not None and (first := result.stages[stage].first_mismatch):
            first.event = int(chosen[first.event])
        result.scores[stage] = StageScores(runner.scores(rows[part], outputs), chosen)
        if measures_differences:
            _measure_differences(
                design, stage, result.stages[stage], outputs, {n: x[part] for n, x in whole.items()}
            )
    result.outputs = whole[against]
    return result


def _measure_differences(
    design: Design, stage: str, result: StageResult, outputs: np.ndarray, earlier: Mapping[str, np.ndarray]
) -> None:
    if stage in ("emulator", "rtl") and "hls" in earlier:
        result.mismatches_against_hls = len(differing_events(earlier["hls"], outputs))
    if stage != "quantized" and "quantized" in earlier and design.departures:
        result.mismatches_against_quantized = len(differing_events(earlier["quantized"], outputs))
        result.largest_difference = float(np.nan_to_num(np.abs(outputs - earlier["quantized"]).max()))


def _on_own_events(design: Design, name: str, rows: np.ndarray, against: str) -> StageResult:
    stage, reference = design.stage(name), design.stage(against)
    expected = stage.whole(design.runner.outputs(reference, rows)) if stage.whole else reference.run(rows)
    try:
        tested = stage.test(rows, expected, 1, _NO_BENCH)
    except CheckFailed as error:
        return StageResult(events=0, mismatches=None, failure=str(error))
    return StageResult(
        events=len(expected), mismatches=len(differing_events(expected, tested.outputs)), **tested.facts
    )


def audited_stages(design: Design) -> list[str]:
    """Those that must equal its C++, which comes first."""
    stages = [stage for stage in AUDITED_STAGES if stage in design.stages]
    return [stage for stage in stages if stage != "quantized" or design.is_exact]


def compare_with_cpp(
    design: Design,
    rows: np.ndarray,
    stages: Sequence[str],
    threads: int = 1,
    shares: Mapping[str, int | None] = MappingProxyType({}),
    words: Mapping[str, np.ndarray] | None = None,
    needs_rtl: bool = False,
) -> Comparison:
    """A design's files against each other. Unless it `needs_rtl`, RTL that we cannot make is left out."""
    stages, notes = list(stages), []
    if "rtl" in stages and not design.stage("rtl").is_stored:
        try:
            design.stage("rtl").prepare()
        except InputError as error:
            if needs_rtl:
                raise
            stages.remove("rtl")
            notes.append(f"There is no rtl stage. {error}")
    if "rtl" in stages and "patterns" in design.stages:
        stages.append("patterns")

    def digests() -> Digests:
        own = {name: file for stage in stages for name, file in design.stage(stage).files().items()}
        return Digests.of({**design.files, **own})

    before = digests()
    is_pipelined = (
        "rtl" in stages and design.stage("rtl").style == "unrolled" and len(rows) >= FEWEST_RTL_EVENTS
    )
    result = compare_stages(
        design, rows, stages, "hls", threads, shares, BenchOptions(is_pipelined, words=words)
    )
    if digests() != before:
        raise InputError(f"The files of {design.name} changed while they were compared. Run it again.")
    for first in filter(None, (each.first_mismatch for each in result.stages.values())):
        first.source = design.hls.place_of(first.layer)
    result.digests, result.faults, result.notes = before, list(design.hls.stale_weights), notes + result.notes
    return result


def compare_as_it_is(design: Design) -> Comparison:
    """`compare_with_cpp` for every stage, on the design's own events."""
    takes_words = "vendor" in design.stages and design.stage("vendor").rtl.reads_global_trigger
    rows = random_level1(RANDOM_EVENTS).rows() if takes_words else bench_vectors(design)
    return compare_with_cpp(design, made_events(design) if rows is None else rows, audited_stages(design))


def bench_vectors(design: Design) -> np.ndarray | None:
    """Those of its C++ bench, as a user's events. That calls the bare network, so a wrapper has none."""
    rows = None if design.hls.is_wrapped else vectors.read_inputs(design.hls.folder, design.graph.input_size)
    return None if rows is None else design.runner.users_rows(rows)


def made_events(design: Design, count: int | None = None) -> np.ndarray:
    """Random ones that span the ranges of the network's inputs, as a user's events."""
    count, size = count or RANDOM_EVENTS, design.graph.input_size
    if count * size > MAX_RANDOM_VALUES:
        raise InputError(f"At most {MAX_RANDOM_VALUES // size:,} random events of this size are made.")
    return design.runner.users_rows(random_events(design.graph, count))


def require_rtl_events(events: int | None) -> None:
    """Refuse a share that is too small to measure."""
    if events is not None and events < FEWEST_RTL_EVENTS:
        raise InputError(f"--rtl-events is at least {FEWEST_RTL_EVENTS}, not {events}.")
