"""Run every stage of a trigger on every event, and compare them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.deploy.agreement import StageComparison, differing_events, spread
from blindmap.deploy.outputs import clear_results
from blindmap.deploy.recipe import DeployOptions
from blindmap.design import Design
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
    stages: dict[str, dict[str, Any]]
    """As in summary.json."""
    failures: list[str]


def run_stages(design: Design, rows: np.ndarray, rule: ScoreRule, options: DeployOptions) -> StageResults:
    _write(design, options)
    # The RTL comes before any scoring, so that a design it cannot hold is refused early.
    if has_logic := len(ignored_inputs(design.graph)) < design.graph.input_size:
        design.write_rtl()
    comparison = StageComparison(design, threads=options.threads)
    stages = [stage for stage in design.stages if stage != "rtl" or has_logic]
    with hushed():  # The report counts every overflow.
        outputs = comparison.run(rows, stages, True, options.out / "waves.vcd" if options.waves else None)
    failures, vectors = comparison.failures, spread(len(rows), TEST_VECTORS)
    design.hls.write_test_vectors(rows[vectors], outputs[comparison.against][vectors])
    for stage in stages[stages.index("hls") :]:
        facts, got = comparison.stages[stage], outputs[stage]
        if stage != "hls":
            facts["mismatches_against_hls"] = len(differing_events(outputs["hls"], got))
        if design.departures:
            facts["mismatches"] = len(differing_events(outputs["quantized"], got))
            facts["largest_difference"] = float(np.nan_to_num(np.abs(got - outputs["quantized"]).max()))
    scores = {stage: rule(rows, each) for stage, each in outputs.items()}
    return StageResults(rule, count_overflows(design.graph, rows), scores, comparison.stages, failures)


def _write(design: Design, options: DeployOptions) -> None:
    clear_results(options.out, keep=options.source)
    design.write_hls()
    if design.network and not (saved := options.out / f"model{design.network.suffix}").exists():
        with atomic_path(saved) as partial:
            design.network.save(partial)
