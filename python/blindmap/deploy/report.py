"""A trigger deployment's scores.parquet, report.html and summary.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.comparison.faithful import Faithfulness, FaithLimits, judge_faithfulness
from blindmap.comparison.result import Comparison
from blindmap.comparison.views import IN_WORDS, NOTHING_COMPARED, RTL_CAVEAT, skipped_note, stage_table
from blindmap.data.panel import Panel
from blindmap.deploy import controls, opening
from blindmap.deploy.repair import Repair
from blindmap.deployments.result import Deployment
from blindmap.deployments.summary import SUMMARY_FORMAT
from blindmap.design import Design
from blindmap.errors import CheckFailed
from blindmap.files import write_json
from blindmap.graph.influence import ignored_inputs
from blindmap.hls.exactness import describe
from blindmap.metrics import Analysis
from blindmap.progress import log, step
from blindmap.proof.outcome import PROVED, Outcome
from blindmap.proof.views import outcome_section
from blindmap.questions.overflows import Overflows
from blindmap.questions.rates import Questions, operating_points, threshold_table
from blindmap.questions.scores_file import stage_columns, write_scores
from blindmap.report import Page, Section, Table, tables, write_page
from blindmap.report.answers import verdict
from blindmap.report.figures import coloured
from blindmap.report.findings import describe_sample, retention_findings, sample_advice
from blindmap.report.retention import retention_sections
from blindmap.report.review import review_tables
from blindmap.report.wording import joined

TOOLS = ("blindmap", "hls4ml", "alkaid", "cocotb")
MAX_INPUTS_SHOWN = 60


def report_trigger(
    out: Path,
    design: Design,
    comparison: Comparison,
    panel: Panel,
    origin: str,
    float_is: str,
    questions: Questions,
    limits: FaithLimits,
    columns: Mapping[str, np.ndarray],
    searched: Sequence[str],
    skipped: Sequence[str],
    outcomes: Sequence[Outcome],
    repaired: Repair | None,
    is_made_up: bool,
) -> Deployment:
    """`columns` describe the events. Blind spots are sought in those `searched`, by default."""
    selectors, others = stage_columns(comparison.scores, bool(design.score), 0, len(panel.raw_rows))
    labels = {"event": panel.events, "class": panel.classes, "split": panel.splits}
    write_scores(out, [(labels | selectors, {**others, **columns})])

    analysis = _analysis(comparison, panel, questions, columns, searched)
    overflows = Overflows.of(design, panel.raw_rows, not is_made_up)
    setting = (panel.classes == panel.reference) & (panel.splits == "calibration")
    faith = _faithfulness(design, comparison, setting, questions, limits)
    points = _operating_points(design, comparison, panel, setting, analysis, questions, columns)
    failures = comparison.failures + faith.failures
    findings = (failures or [_agreement(design, comparison)]) + skipped_note(skipped)
    unproved = [each.sentence() for each in outcomes if each.status != PROVED]
    findings = [*unproved, *findings, *(each.sentence() for each in outcomes if each.status == PROVED)]
    failures = failures + unproved
    firmware, weights = comparison.whole_scores[comparison.firmware], columns.get(questions.weight or "")
    cost = repaired and controls.repair_cost(repaired, [x.region for x in outcomes], firmware, panel, weights)
    beside = design.score and controls.at_equal_rate(design, firmware, panel, repaired, questions, weights)
    findings += [controls.repair_finding(cost, not unproved)] if cost else []
    findings += controls.equal_rate_findings(beside) if beside else []
    compared = [controls.equal_rate_table(beside)] if beside else []
    compared += [controls.repair_table(cost)] if cost and cost["rounds"] else []
    findings += _firmware_findings(design, comparison, faith)
    budget = design.hls_budget()
    findings += budget.findings() if budget else []
    warnings = overflows.warnings() + list(budget.cautions if budget else ())
    shown = [stage_table(comparison.stages, comparison.against), overflows.table()]
    thresholds = [threshold_table(points)] if points else []
    caveats = [RTL_CAVEAT] if "rtl" in comparison.stages else []
    floats = [f"The float stage is {float_is}."] if "float" in comparison.stages else []
    sections = [Section("Firmware", [*floats, *caveats, *thresholds, *shown, *_design_tables(design)])]
    sections[:0] = [Section("Beside plain cuts", compared)] if compared else []
    sections += [outcome_section(each, number) for number, each in enumerate(outcomes, 1)]
    sections += [budget.section()] if budget else []
    if analysis:
        # What is kept at the rate comes first, unless something failed.
        said = retention_findings(analysis)
        lead = len(analysis.partners) + min(len(analysis.blind_spots), 1)
        findings = findings + said if failures else said[:lead] + findings + said[lead:]
        warnings += analysis.warnings + sample_advice(analysis)
        shown += [
            *tables.retention_tables(analysis),
            *tables.drift_tables(analysis),
            *review_tables(analysis),
        ]
        with coloured(analysis.distinct):
            sections = [*retention_sections(analysis), *sections]
    else:
        warnings.append("The data hold one class, so no efficiency was measured. Add a second.")
    for warning in warnings:
        log.warning("%s", warning)
    warnings += design.notes

    with step("Writing the report"):
        subtitle = f"Data: {origin}. Rates and efficiencies are measured on events that set no threshold."
        notes = [*([describe_sample(analysis)] if analysis else []), *warnings]
        measured = (
            [] if is_made_up else opening.working_points(design, firmware, panel, points, questions, columns)
        )
        answers = opening.answers(design, comparison, faith, measured, panel, questions, analysis, outcomes)
        judged = verdict(design.name, answers, bool(budget and not budget.fits))
        page = Page(f"Deployment of {design.name}", subtitle, notes, findings, sections, judged, answers)
        write_page(page, out / "report.html")
    summary = {
        "format": SUMMARY_FORMAT,
        "model": design.name,
        "verdict": page.opening_json(),
        #: Whether the stages are equal. Null if nothing was compared.
        "agree": comparison.agree,
        #: The stages that did not run.
        "skipped": list(skipped),
        #: Whether the firmware's score follows the model's. Null if the model did not run.
        "faithful": faith.holds,
        "operating_points": points,
        "faithfulness": faith.facts,
        #: The formats that were derived.
        "precision": design.precision and vars(design.precision) | {"formats": _formats(design)},
        "data": {
            "origin": origin,
            "reference": panel.reference,
            "standardized": design.scaling and design.scaling.to_json(),
        },
        "target": {"part": design.target.part, "clock_mhz": design.target.clock_mhz},
        "score": design.score and str(design.score),
        #: Where the firmware cannot equal the framework.
        "departures": [asdict(departure) for departure in design.departures],
        "stages": comparison.stages_json(),
        #: As for `prove`.
        "requirements": [each.to_json() for each in outcomes],
        #: What training for the requirements cost.
        "repair": cost,
        #: Efficiencies beside those of plain cuts.
        "at_equal_rate": beside and beside.to_json()["rows"],
        "hls_budget": budget and budget.to_json(),
        #: Each layer's `saturations` and `wraps`.
        "overflows": overflows.to_json(),
        #: As for `retention`, with a selector for each stage.
        "retention": analysis.to_json() if analysis else None,
        "warnings": warnings,
        "versions": {name: metadata.version(name) for name in TOOLS},
    }
    write_json(out / "summary.json", summary)
    said = [f"Data: {origin}.", *findings, *caveats]
    return Deployment(
        summary,
        [*shown, *thresholds, *compared],
        [*said, judged.text],
        "\n".join(failures) or None,
        comparisons=[comparison],
        plots=page.plots,
    )


def _analysis(
    comparison: Comparison,
    panel: Panel,
    questions: Questions,
    columns: Mapping[str, np.ndarray],
    searched: Sequence[str],
) -> Analysis | None:
    scores = comparison.whole_scores
    if np.isnan(scores.get("float", 0)).any():
        raise CheckFailed("The float model gives NaN scores. Its training diverged; lower the learning rate.")
    if np.all(panel.classes == panel.reference):
        return None
    return questions.analyse(panel.classes, scores, panel.reference, columns, searched, split=panel.splits)


def _faithfulness(
    design: Design, comparison: Comparison, setting: np.ndarray, questions: Questions, limits: FaithLimits
) -> Faithfulness:
    alphas = [alpha for alpha in questions.alphas if alpha * setting.sum() >= 1] or [0.5]
    faith = judge_faithfulness(
        comparison.whole_scores, design.framework_stage, setting, alphas, limits, comparison.firmware
    )
    if not faith.failures and len(ignored_inputs(design.graph)) == design.graph.input_size:
        return Faithfulness(
            {"constant": True}, ["The firmware's output is constant: it depends on no input."]
        )
    return faith


def _operating_points(
    design: Design,
    comparison: Comparison,
    panel: Panel,
    setting: np.ndarray,
    analysis: Analysis | None,
    questions: Questions,
    columns: Mapping[str, np.ndarray],
) -> list[dict[str, Any]]:
    """`setting` marks the events that set the thresholds."""
    if not design.score:
        return []
    scores = comparison.whole_scores[comparison.firmware]
    reference = scores[setting], columns[questions.weight][setting] if questions.weight else None
    others = dict.fromkeys(panel.classes[panel.classes != panel.reference].tolist())
    judged = {name: scores[(panel.classes == name) & (panel.splits == "evaluation")] for name in others}
    return operating_points(
        analysis,
        comparison.firmware,
        None if design.score.kind == "error" else design.score_step,
        design.thresholds,
        reference,
        judged,
        questions.input_rate,
    )


def _agreement(design: Design, comparison: Comparison) -> str:
    if not comparison.compared:
        return NOTHING_COMPARED
    stages, target = comparison.stages, design.target
    events, rtl = stages[comparison.against].events, stages.get("rtl")
    whole = [IN_WORDS[stage] for stage in comparison.compared if stages[stage].events == events]
    against, claims = IN_WORDS[comparison.against], []
    if whole:
        equal = f"{joined(whole)} {'equals' if len(whole) == 1 else 'equal'} {against}"
        claims.append(f"{equal} bit for bit on all {events:,} events")
    if rtl and rtl.events < events:
        claims.append(f"the RTL equals {against} bit for bit on {rtl.events:,} of the {events:,} events")
    said = "T" + ", and ".join(claims)[1:] + "."
    if not rtl or rtl.latency_cycles is None:
        return said
    return (
        f"{said} The {rtl.style} RTL takes {rtl.latency_cycles:,} cycles "
        f"({rtl.latency_cycles * target.period_ns:,.0f} ns if it closes timing at "
        f"{target.clock_mhz:g} MHz), at an interval of {rtl.interval_cycles:,g}."
    )


def _firmware_findings(design: Design, comparison: Comparison, faith: Faithfulness) -> list[str]:
    findings = [faith.finding] if faith.finding else []
    firmware = comparison.stages[comparison.firmware]
    if firmware.largest_difference is not None:
        findings.append(
            f"The firmware differs from the framework on {firmware.mismatches_against_quantized:,} of "
            f"{firmware.events:,} events, by at most {firmware.largest_difference:.3g} in an output."
        )
    findings += describe(design.departures)
    if _formats(design):
        findings.append(str(design.precision))
    if design.scaling:
        findings.append(
            "hls/ and rtl/ take scaled inputs. design.json has the scaling, and `export` builds it in."
        )
    if design.score and (design.graph.output_size > 1 or design.score.kind != "output"):
        findings.append(
            f"The score is {design.score}, computed from each stage's outputs. `export` builds it in."
        )
    return findings


def _formats(design: Design) -> dict[str, str]:
    return {name: str(to) for name, to in design.precision.formats.items()} if design.precision else {}


def _design_tables(design: Design) -> list[Table]:
    layers = [(node.name, type(node.op).__name__, node.size, node.format) for node in design.graph.nodes]
    found = [Table("Layers, with their formats in hls4ml", ("layer", "operation", "size", "format"), layers)]
    inputs, scaling = design.inputs, design.scaling
    if scaling or inputs.names or inputs.units:
        columns: dict[str, Sequence[object]] = {"input": inputs.labels}
        if inputs.units:
            columns["unit"] = inputs.units
        if scaling:
            columns |= {key: [f"{x:.6g}" for x in getattr(scaling, key)] for key in ("mean", "scale")}
        title = "Inputs" if inputs.size <= MAX_INPUTS_SHOWN else f"The first {MAX_INPUTS_SHOWN} inputs"
        found.insert(
            0, Table(title, list(columns), list(zip(*columns.values(), strict=True))[:MAX_INPUTS_SHOWN])
        )
    return found
