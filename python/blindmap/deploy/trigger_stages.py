"""Run every stage of a trigger on every event, and compare them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blindmap.deploy.agreement import bench_json, check_stage, count_mismatches
from blindmap.deploy.outputs import clear_results
from blindmap.deploy.recipe import DeployOptions
from blindmap.design import Design
from blindmap.discriminant import ScoreRule
from blindmap.emulation import OverflowCount, count_overflows
from blindmap.files import atomic_path
from blindmap.progress import step

COCOTB_EVENTS = 2500
TEST_VECTORS = 1000


@dataclass(frozen=True)
class StageResults:
    rule: ScoreRule
    overflows: list[OverflowCount]
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    """As in summary.json."""
    failures: list[str] = field(default_factory=list)


def run_stages(design: Design, rows: np.ndarray, rule: ScoreRule, options: DeployOptions) -> StageResults:
    """Stages must equal `quantized` in every output, or `hls` where firmware cannot equal the framework."""
    _write(design, options)
    results = StageResults(rule, count_overflows(design.graph, rows))
    standard = "quantized" if design.is_exact else "hls"
    kept: dict[str, np.ndarray] = {}
    for stage in design.stages:
        with step(f"Scoring {len(rows):,} events: {stage}"):
            outputs = design.predict(rows, stage, options.threads).reshape(len(rows), -1)
        facts = results.stages[stage] = {"events": len(rows)}
        if stage == "rtl":
            facts |= _under_cocotb(design, rows, outputs, kept[standard], options)
        if standard in kept:
            check = check_stage(design, stage, rows, kept[standard], outputs, standard)
            facts |= check.to_json()
            results.failures.extend(filter(None, [check.failure]))
        if "hls" in kept:
            facts["mismatches_against_hls"] = count_mismatches(kept["hls"], outputs)
        if "quantized" in kept and not design.is_exact:
            facts["mismatches"] = count_mismatches(kept["quantized"], outputs)
            facts["largest_difference"] = float(np.nan_to_num(np.abs(outputs - kept["quantized"]).max()))
        if stage in ("quantized", "hls"):
            kept[stage] = outputs
        results.scores[stage] = rule(rows, outputs)
    vectors = _spread(len(rows), TEST_VECTORS)
    design.hls.write_test_vectors(rows[vectors], kept[standard][vectors])
    return results


def _write(design: Design, options: DeployOptions) -> None:
    """The RTL comes before any scoring, so that a design it cannot hold is refused early."""
    clear_results(options.out, keep=options.source)
    design.hls.write()
    if design.network and not (saved := options.out / f"model{design.network.suffix}").exists():
        with atomic_path(saved) as partial:
            design.network.save(partial)
    assert design.rtl


def _under_cocotb(
    design: Design, rows: np.ndarray, outputs: np.ndarray, expected: np.ndarray, options: DeployOptions
) -> dict[str, Any]:
    """The harness and cocotb drive the same RTL. A wrong result of cocotb's replaces that in `outputs`."""
    benched = _spread(len(rows), COCOTB_EVENTS)
    with step(f"Running {len(benched):,} events and the protocol tests under cocotb"):
        waves = options.out / "waves.vcd" if options.waves else None
        bench = design.rtl.bench(design.encode(rows[benched]), waves)
    seen = design.graph.decode(bench.codes)
    wrong = (seen != expected[benched]).any(axis=1)
    outputs[benched[wrong]] = seen[wrong]
    return {"style": design.rtl_style, **bench_json(bench)}


def _spread(events: int, wanted: int) -> np.ndarray:
    """Row numbers from all over the sample, so that every class is among them."""
    return np.linspace(0, events - 1, min(events, wanted)).round().astype(int)
