"""From a sample to the files of a deployment."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from blindmap.deployments.folder import write_graph
from blindmap.deployments.options import DeployOptions
from blindmap.deployments.outputs import clear_results, clear_rtl
from blindmap.deployments.result import Deployment
from blindmap.deployments.summary import SUMMARY_FORMAT
from blindmap.dqm.deploy import boxes, judging, measures, tables
from blindmap.dqm.deploy.builds import build
from blindmap.dqm.deploy.monitor import check_monitor
from blindmap.dqm.deploy.report import deployment_page
from blindmap.dqm.deploy.rtl_share import windows_within
from blindmap.dqm.deploy.sample import FACTORS, MapSample
from blindmap.dqm.deploy.settings import DepthVitSettings
from blindmap.dqm.deploy.window_judge import WindowJudge
from blindmap.dqm.member import NoNetwork
from blindmap.dqm.scaling import SCALINGS
from blindmap.emulation import count_overflows
from blindmap.files import write_json
from blindmap.firmware.folded import compile_graph
from blindmap.progress import step
from blindmap.questions.overflows import Overflows
from blindmap.questions.scores_file import write_scores
from blindmap.report import write_page
from blindmap.stages.stage import STAGES

OVERFLOW_WINDOWS = 10


def run_flow(
    recipe: DepthVitSettings, sample: MapSample, folders: Sequence[Path], options: DeployOptions
) -> Deployment:
    runs, against = [], "quantized" if options.runs("quantized") else "emulator"
    has_rtl, faulty = options.runs("rtl"), boxes.with_faulty_boxes(sample)
    for scaling, folder in zip(SCALINGS, folders, strict=True):
        built = build(sample, scaling, recipe, options.name, folder)
        clear_results(folder)
        # A network that the engine cannot hold is refused here, before the slow stages.
        if has_rtl:
            compile_graph(built.design.graph, recipe.engine, monitored=True)
        else:
            clear_rtl(folder)
        built.save(sample.counts[0, :1], against)
        runs.append(WindowJudge(built, sample, recipe.gap, options.threads, against))
    members = [run.build.member for run in runs]
    if options.rtl_events:
        recipe = replace(
            recipe, rtl_windows=windows_within(options.rtl_events, members, sample, bool(faulty))
        )
    outcomes = _outcomes(recipe, sample, runs, list(filter(options.runs, STAGES)))
    # One bitstream serves both networks, so one of them is enough for the slow cocotb bench.
    waves = options.out / "waves.vcd" if options.waves else None
    monitors = [check_monitor(run, sample, run is runs[0], waves) for run in runs if has_rtl]

    box_rows, box_failures = [], []
    if faulty:
        with step("Judging the same windows with a faulty readout box"):
            box_rows = boxes.box_rows(runs, *faulty)
            box_failures = [boxes.check_box(run, faulty[0]) for run in runs if has_rtl]
    comparisons = [run.comparer.result for run in runs]
    failures = [
        f"{each} That is the {member.scaling}-scaled network."
        for member, comparison in zip(members, comparisons, strict=True)
        for each in comparison.failures
    ]
    failure = next(filter(None, [*failures, *box_failures, *(each.failure for each in monitors)]), None)
    for run, folder in zip(runs, folders, strict=True):
        write_graph(folder, run.build.design.graph, not failure)
    clean = sample.counts[:OVERFLOW_WINDOWS]
    # Both networks have the same layers.
    budget = runs[0].build.design.hls_budget()
    summary = {
        "format": SUMMARY_FORMAT,
        "model": options.name,
        "sizes": asdict(recipe.sizes),
        "weights": runs[0].build.weights,
        "data": {
            "source": sample.source,
            "simulated": sample.simulated,
            "training_lumisections": len(sample.training),
            "validation_lumisections": len(sample.validation),
            "live_channels": int(sample.live.sum()),
            "windows": len(sample),
        },
        "window": recipe.window,
        "gap": recipe.gap,
        "stages": measures.stage_facts(comparisons, monitors, outcomes, recipe),
        "hls_budget": budget
        and budget.to_json() | {"lumisection_cycles": budget.cycles_for(len(members[0].patches))},
        #: The firmware's verdicts.
        "monitor": measures.monitor_rows(monitors, sample),
        #: Precision, recall and false-positive rate, by stage, scaling and factor.
        "detection": measures.detection_rows(outcomes),
        #: The same for faults of whole boxes.
        "boxes": box_rows,
        "drift": measures.drift_rows(outcomes),
        "overflows": {
            m.scaling: Overflows(m.graph, count_overflows(m.graph, m.rows(clean))).to_json() for m in members
        },
        "agree": not failure if comparisons[0].compared else None,
        "faithful": not failure if options.runs("quantized") else None,
        "skipped": [stage for stage in STAGES if not options.runs(stage)],
    }
    write_scores(options.out, [(measures.score_columns(outcomes, sample), {})])
    with step("Writing the report"):
        page = deployment_page(summary, outcomes, sample, members[0], failure, budget)
        write_page(page, options.out / "report.html")
    write_json(options.out / "summary.json", summary)
    shown = [tables.stages_table(summary), tables.recall_table(summary)]
    shown += [boxes.box_table(box_rows)] if box_rows else []
    shown += [budget.table(), tables.firmware_table(summary)] if budget else []
    return Deployment(summary, shown, tables.findings(summary, budget), failure, comparisons=comparisons)


def _outcomes(
    recipe: DepthVitSettings, sample: MapSample, runs: Sequence[WindowJudge], stages: Sequence[str]
) -> measures.Outcomes:
    slow = {"quantized": recipe.quantized_windows, "hls": recipe.hls_windows, "rtl": recipe.rtl_windows}
    decisions: dict[str, dict[str, judging.GapDecisions]] = {}
    for stage in stages:
        part = sample.part(slice(slow.get(stage)))
        with step(f"Running {stage} on {len(part):,} windows, clean and with each fault"):
            decisions[stage] = {run.build.member.scaling: run.run(stage, part) for run in runs}
    with step("Running the control and the counting limit"):
        decisions[measures.CONTROL] = {s: judging.control(sample, NoNetwork(s), recipe.gap) for s in SCALINGS}
        outcomes = {}
        for selector, by_scaling in decisions.items():
            by_scaling[measures.BOTH] = judging.either(*by_scaling.values())
            outcomes[selector] = {
                s: judging.graded(each, sample, recipe.gap) for s, each in by_scaling.items()
            }
        if sample.expected is not None:
            limits = [sample.graded(sample.counting_limit(sample.with_fault(factor))) for factor in FACTORS]
            outcomes[measures.LIMIT] = {measures.BOTH: np.stack(limits)}
    return outcomes
