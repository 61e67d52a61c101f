"""A trigger deployment's scores.parquet, report.html and summary.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import metadata
from types import MappingProxyType

import numpy as np

from blindmap.data.panel import Panel
from blindmap.deploy.agreement import RTL_CAVEAT, stage_table
from blindmap.deploy.faithful import Faithfulness, judge_faithfulness
from blindmap.deploy.outputs import SUMMARY_FORMAT, write_scores
from blindmap.deploy.overflows import overflow_json, overflow_table, overflow_warnings
from blindmap.deploy.questions import Questions, operating_points, threshold_table
from blindmap.deploy.recipe import Deployment, DeployOptions
from blindmap.deploy.stage_choice import IN_WORDS, NOTHING_COMPARED, skipped_note
from blindmap.deploy.trigger_stages import StageResults
from blindmap.design import Design
from blindmap.errors import CheckFailed
from blindmap.files import write_json
from blindmap.hls.exactness import describe
from blindmap.hls.limits import unroll_warnings
from blindmap.hls.project import HlsProject
from blindmap.metrics import Analysis
from blindmap.progress import log, step
from blindmap.report import Page, Section, Table, tables, write_page
from blindmap.report.findings import describe_sample, retention_findings, sample_advice
from blindmap.report.retention import retention_sections
from blindmap.report.review import review_tables
from blindmap.report.wording import joined

TOOLS = ("blindmap", "hls4ml", "alkaid", "cocotb")


def report_trigger(
    design: Design,
    results: StageResults,
    panel: Panel,
    origin: str,
    float_is: str,
    options: DeployOptions,
    columns: Mapping[str, np.ndarray] = MappingProxyType({}),
    searched: Sequence[str] = (),
) -> Deployment:
    """`columns` describe the events. Blind spots are sought in those `searched`, by default."""
    labels = {"event": panel.events, "class": panel.classes, "split": panel.splits}
    # `retention` is not to take a stage that ran only some events for a selector.
    write_scores(options.out, labels | results.whole_scores, {**results.scores, **columns})
    analysis, questions = _analysis(results, panel, options.questions, columns, searched), options.questions
    warnings = overflow_warnings(results.overflows) + (analysis.warnings if analysis else [])
    setting = (panel.classes == panel.reference) & (panel.splits == "calibration")
    alphas = [alpha for alpha in questions.alphas if alpha * setting.sum() >= 1] or [0.5]
    faith = judge_faithfulness(
        results.whole_scores, design.framework_stage, setting, alphas, options.limits, results.firmware
    )
    if not results.has_logic and not faith.failures:
        faith = Faithfulness(
            {"constant": True}, ["The firmware's output is constant: it depends on no input."]
        )
    failures = results.failures + faith.failures
    findings = (failures or [_agreement(design, results)]) + skipped_note(results.skipped)
    findings = findings + [faith.finding] * bool(faith.finding) + _departures(design, results)
    findings += [str(design.precision)] * bool(_formats(design))
    if design.graph.output_size > 1 or results.rule.kind != "output":
        findings.append(
            f"The score is {results.rule}, computed from each stage's outputs outside the firmware."
        )
    if analysis:
        # What is kept at the rate comes first, unless something failed.
        said = retention_findings(analysis)
        lead = len(analysis.partners) + min(len(analysis.blind_spots), 1)
        findings = findings + said if failures else said[:lead] + findings + said[lead:]
        warnings += sample_advice(analysis)
    else:
        warnings.append("The data hold one class, so no retention was measured. Add a second.")
    for warning in warnings:
        log.warning("%s", warning)
    # Logged already, by `convert`.
    logged = (
        unroll_warnings(design.hls.model) if isinstance(design.hls, HlsProject) else design.hls.stale_weights
    )

    points = []
    if results.rule.kind != "error":
        scores, weights = (
            results.scores[results.firmware],
            columns[questions.weight][setting] if questions.weight else None,
        )
        others = dict.fromkeys(panel.classes[panel.classes != panel.reference].tolist())
        judged = {name: scores[(panel.classes == name) & (panel.splits == "evaluation")] for name in others}
        unit = results.rule.step(design.graph)
        points = operating_points(
            analysis,
            results.firmware,
            unit,
            options.threshold,
            (scores[setting], weights),
            judged,
            questions.input_rate,
        )
    thresholds = [threshold_table(points)] * bool(points)
    stages, overflows = stage_table(results.stages), overflow_table(results.overflows)
    caveats = [RTL_CAVEAT] * ("rtl" in results.stages)
    with step("Writing the report"):
        firmware = Section(
            "Firmware",
            [
                *[f"The float stage is {float_is}."] * ("float" in results.stages),
                *caveats,
                *thresholds,
                stages,
                overflows,
                _layer_table(design),
            ],
        )
        page = Page(
            f"Deployment of {design.name}",
            describe_sample(analysis) if analysis else "",
            [f"Data: {origin}.", *warnings, *logged],
            findings,
            [*(retention_sections(analysis) if analysis else []), firmware],
        )
        write_page(page, options.out / "report.html")
    summary = {
        "format": SUMMARY_FORMAT,
        "model": design.name,
        "agree": not results.failures if results.compared else None,
        "skipped": results.skipped,
        "faithful": faith.holds,
        "operating_points": points,
        "faithfulness": faith.facts,
        "precision": design.precision and vars(design.precision) | {"formats": _formats(design)},
        "data": {"origin": origin, "reference": panel.reference, "standardized": panel.standardized},
        "target": {"part": design.target.part, "clock_mhz": design.target.clock_mhz},
        "score": str(results.rule),
        "departures": [asdict(departure) for departure in design.departures],
        "stages": results.stages,
        "overflows": overflow_json(results.overflows),
        "retention": analysis.to_json() if analysis else None,
        "warnings": warnings + logged,
        "versions": {name: metadata.version(name) for name in TOOLS},
    }
    write_json(options.out / "summary.json", summary)
    retention = (
        [*tables.retention_tables(analysis), *tables.drift_tables(analysis), *review_tables(analysis)]
        if analysis
        else []
    )
    said = [f"Data: {origin}.", *findings, *caveats]
    return Deployment(
        summary, [stages, overflows, *retention, *thresholds], said, "\n".join(failures) or None
    )


def _analysis(
    results: StageResults,
    panel: Panel,
    questions: Questions,
    columns: Mapping[str, np.ndarray],
    searched: Sequence[str],
) -> Analysis | None:
    if np.isnan(results.scores.get("float", 0)).any():
        raise CheckFailed("The float model gives NaN scores. Its training diverged; lower the learning rate.")
    if np.all(panel.classes == panel.reference):
        return None
    return questions.analyse(
        panel.classes, results.whole_scores, panel.reference, columns, searched, split=panel.splits
    )


def _agreement(design: Design, results: StageResults) -> str:
    if not results.compared:
        return NOTHING_COMPARED
    events, rtl, target = results.stages[results.against]["events"], results.stages.get("rtl"), design.target
    whole = [IN_WORDS[stage] for stage in results.compared if results.stages[stage]["events"] == events]
    against, claims = IN_WORDS[results.against], []
    if whole:
        equal = f"{joined(whole)} equal{'s' * (len(whole) == 1)} {against}"
        claims.append(f"{equal} bit for bit on all {events:,} events")
    if rtl and rtl["events"] < events:
        claims.append(f"the RTL equals {against} bit for bit on {rtl['events']:,} of the {events:,} events")
    said = "T" + ", and ".join(claims)[1:] + "."
    if not rtl:
        return said
    return (
        f"{said} The {design.rtl_style} RTL takes {rtl['latency_cycles']:,} cycles "
        f"({rtl['latency_cycles'] * target.period_ns:,.0f} ns if it closes timing at "
        f"{target.clock_mhz:g} MHz), at an interval of {rtl['interval_cycles']:,g}."
    )


def _departures(design: Design, results: StageResults) -> list[str]:
    if not design.departures:
        return []
    hls = results.stages[results.firmware]
    if "largest_difference" not in hls:
        return list(describe(design.departures))
    measured = (
        f"The firmware differs from the framework on {hls['mismatches']:,} of {hls['events']:,} events, "
        f"by at most {hls['largest_difference']:.3g} in an output."
    )
    return [measured, *describe(design.departures)]


def _formats(design: Design) -> dict[str, str]:
    return {name: str(to) for name, to in design.precision.formats.items()} if design.precision else {}


def _layer_table(design: Design) -> Table:
    rows = [(node.name, type(node.op).__name__, node.size, node.format) for node in design.graph.nodes]
    return Table("Layers, with their formats in hls4ml", ("layer", "operation", "size", "format"), rows)
