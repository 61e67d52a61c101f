"""Run the stages of a trigger on the events, and compare them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.deploy.agreement import StageComparison, among, differing_events, spread
from blindmap.deploy.outputs import clear_results, clear_rtl
from blindmap.deploy.recipe import DeployOptions
from blindmap.deploy.stage_choice import held_to
from blindmap.design import Design
from blindmap.design.kept_projects import keep_graph
from blindmap.discriminant import ScoreRule
from blindmap.emulation import OverflowCount, count_overflows
from blindmap.files import atomic_path
from blindmap.graph.influence import ignored_inputs
from blindmap.progress import hushed

TEST_VECTORS = 1000


@dataclass(frozen=True)
class StageResults:
    rule: ScoreRule
    overflows: list[OverflowCount]
    scores: dict[str, np.ndarray]
    """(events,) for each stage that ran; masked where it did not."""
    stages: dict[str, dict[str, Any]]
    """As in summary.json."""
    failures: list[str]
    skipped: list[str]
    against: str
    """The stage to which the later ones were held."""
    has_logic: bool
    """Whether the output depends on any input."""

    @property
    def firmware(self) -> str:
        """The stage whose scores stand for the firmware's."""
        return "hls" if "hls" in self.stages else "emulator"

    @property
    def whole_scores(self) -> dict[str, np.ndarray]:
        """Those of the stages that scored every event."""
        return {stage: each for stage, each in self.scores.items() if not np.ma.isMaskedArray(each)}

    @property
    def compared(self) -> list[str]:
        """The stages that were held to `against`."""
        return list(self.stages)[list(self.stages).index(self.against) + 1 :]


def run_stages(design: Design, rows: np.ndarray, rule: ScoreRule, options: DeployOptions) -> StageResults:
    _write(design, options)
    has_logic = len(ignored_inputs(design.graph)) < design.graph.input_size
    # The RTL comes before any scoring, so that a design it cannot hold is refused early.
    if has_rtl := has_logic and options.runs("rtl"):
        design.write_rtl()
    else:
        clear_rtl(options.out)
    stages = [stage for stage in design.stages if stage != "rtl" and options.runs(stage)]
    comparison = StageComparison(design, held_to(design.is_exact, stages), options.threads)
    chosen = spread(len(rows), options.rtl_events or len(rows))
    waves = options.out / "waves.vcd" if options.waves else None
    with hushed():  # The report counts every overflow.
        outputs = comparison.run(rows, stages)
        truth = outputs[comparison.against]
        if has_rtl:
            outputs["rtl"] = comparison.run_on(chosen, rows, "rtl", truth, True, waves)
    failures, vectors = comparison.failures, spread(len(rows), TEST_VECTORS)
    design.hls.write_test_vectors(rows[vectors], truth[vectors])
    keep_graph(design.graph, options.out, not failures)
    scores = {}
    for stage, got in outputs.items():
        facts, ran = comparison.stages[stage], chosen if len(got) < len(rows) else slice(None)
        if stage in ("emulator", "rtl") and "hls" in outputs:
            facts["mismatches_against_hls"] = len(differing_events(outputs["hls"][ran], got))
        if stage in ("hls", "emulator", "rtl") and design.departures and "quantized" in outputs:
            theirs = outputs["quantized"][ran]
            facts["mismatches"] = len(differing_events(theirs, got))
            facts["largest_difference"] = float(np.nan_to_num(np.abs(got - theirs).max()))
        scores[stage] = rule(rows[ran], got)
        if len(got) < len(rows):
            scores[stage] = among(len(rows), chosen, scores[stage])
    skipped = [stage for stage in design.stages if not options.runs(stage)]
    overflows = count_overflows(design.graph, rows)
    return StageResults(
        rule, overflows, scores, comparison.stages, failures, skipped, comparison.against, has_logic
    )


def _write(design: Design, options: DeployOptions) -> None:
    clear_results(options.out, keep=options.source)
    design.write_hls()
    if design.network and not (saved := options.out / f"model{design.network.suffix}").exists():
        with atomic_path(saved) as partial:
            design.network.save(partial)
