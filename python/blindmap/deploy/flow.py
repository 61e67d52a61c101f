"""A trigger's deployment: get its events and its design, write its firmware, and compare its stages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from blindmap.comparison.result import Comparison
from blindmap.comparison.run import RANDOM_EVENTS, compare_stages, reference_stage
from blindmap.data.kinds import Kind
from blindmap.data.network_inputs import Inputs
from blindmap.data.panel import Panel, make_panel
from blindmap.data.sample import Sample, load_sample
from blindmap.deploy.repair import Repair, regions_of, repair
from blindmap.deploy.report import report_trigger
from blindmap.deployments.folder import write_graph
from blindmap.deployments.options import DeployOptions
from blindmap.deployments.outputs import clear_results, clear_rtl
from blindmap.deployments.result import Deployment
from blindmap.design import Design
from blindmap.emulation.events import spread
from blindmap.errors import CheckFailed, InputError
from blindmap.files import atomic_path
from blindmap.graph.influence import ignored_inputs
from blindmap.labels import folded
from blindmap.progress import log
from blindmap.proof.outcome import DEFAULT_SECONDS, prove_each
from blindmap.proof.requirements import Requirement, read_requirements
from blindmap.questions.columns import input_columns, kinematics, named_columns, places
from blindmap.questions.rates import Questions, require_classes
from blindmap.settings import NO_VENDOR
from blindmap.sources.opening import convert
from blindmap.sources.recipes import Trained, Trigger
from blindmap.sources.stated import restated
from blindmap.stages.stage import STAGES, BenchOptions

SHIPPED_CLASSES = ("qcd", "top")
TEST_VECTORS = 1000
RANDOM_ORIGIN = "random numbers, which test agreement only. For the shipped jets, give --reference qcd"


def deploy_trigger(recipe: Trigger | Trained, options: DeployOptions) -> Deployment:
    required = read_requirements(options.source.parent / recipe.requirements) if recipe.requirements else []
    design, sample, panel, repaired = _design_and_events(recipe, options, required)
    ordinary = panel.raw_training if repaired else panel.raw_rows[panel.classes == panel.reference]
    regions = regions_of(design, required, ordinary) if required else []
    for stage in ("emulator", *options.stages):
        design.require_stage(stage)
    framework = design.framework_stage
    if (
        (options.min_rank_correlation, options.max_changed) != (None, None)
        and framework
        and not options.runs(framework)
    ):
        raise InputError(f"--min-rank-correlation and --max-changed need {framework}. Add it to --stages.")
    require_classes(options.questions, len(sample.classes))
    if len(sample.classes) > 1:
        design.require_score()
    states_rates = len(sample.classes) > 1 or design.thresholds
    questions = options.questions.weighted_as(options.data) if states_rates else Questions()
    columns, searched = _columns(sample, panel, design.inputs, questions, options.data)

    stages = [stage for stage in STAGES if stage in design.stages and options.runs(stage)]
    comparison = _write_and_compare(design, panel.raw_rows, stages, options)
    outcomes = prove_each(regions, DEFAULT_SECONDS)
    if any(each.was_stopped for each in outcomes):
        raise KeyboardInterrupt
    float_is = "the model given for it"
    if isinstance(recipe, Trigger):
        float_is = "the snapshot taken before quantizers were turned on"
        float_is += ", and before repair" if repaired and repaired.rounds else ""
    elif "float" in stages and design.stage("float").has_quantizers:
        float_is = "the saved weights with quantizers turned off"
    return report_trigger(
        options.out,
        design,
        comparison,
        panel,
        sample.origin,
        float_is,
        questions,
        options.limits,
        columns,
        searched,
        skipped=[stage for stage in STAGES if stage in design.stages and not options.runs(stage)],
        outcomes=outcomes,
        repaired=repaired,
        is_made_up=sample.origin == RANDOM_ORIGIN,
    )


def _design_and_events(
    recipe: Trigger | Trained, options: DeployOptions, required: Sequence[Requirement]
) -> tuple[Design, Sample, Panel, Repair | None]:
    opened = partial(
        convert,
        out=options.out,
        name=options.name,
        score=options.score,
        thresholds=options.threshold,
        config=options.config,
        precision=options.precision,
        approximate=options.approximate,
        error_budget=options.error_budget,
        target=options.target,
        rtl=options.rtl,
        register_inputs=options.register_inputs,
        vendor=NO_VENDOR if options.source.is_dir() else None,
        write=False,
    )
    if isinstance(recipe, Trigger):
        sample = recipe.sample(options.data, options.globbed)
        panel = recipe.panel(sample, sample.reference(options.reference))
        fitted = recipe.fit(panel, options.source)
        repaired = (
            repair(fitted.model, partial(opened, fitted), required, panel.raw_training, recipe.seed)
            if required
            else None
        )
        return opened(fitted), sample, panel, repaired

    if not options.data and folded(options.reference or "") not in SHIPPED_CLASSES:
        design = opened(recipe)
        sample = _random_sample(design)
        log.warning("No --data was given, so the events are %s.", sample.origin)
        return (
            design,
            sample,
            make_panel(sample, sample.reference(options.reference), 0, training=False),
            None,
        )

    @cache
    def read(inputs: Inputs) -> tuple[Sample, Panel]:
        sample = load_sample(options.data, inputs=inputs, globbed=options.globbed)
        features = inputs.jet_reading() if sample.are_jets else 0
        panel = make_panel(sample, sample.reference(options.reference), features, training=False)
        inputs.require_shape(panel.inputs.shape, "the data")
        return sample, panel

    def calibration_events(inputs: Inputs, most: int | None) -> tuple[int, list[np.ndarray]]:
        panel = read(inputs)[1]
        rows = panel.raw_rows[panel.splits == "calibration"][:most]
        return len(rows), [rows]

    design = opened(recipe, events=calibration_events)
    sample, panel = read(design.inputs)
    if design.inputs.kind is None:
        # The deployment records what it was given, so that later commands take the same.
        known = {key: value for key in ("names", "units") if (value := getattr(design.inputs, key))}
        design = restated(design, replace(panel.inputs, **known), None, None, ())
    return design, sample, panel, None


def _columns(
    sample: Sample, panel: Panel, inputs: Inputs, questions: Questions, files: Sequence[Path]
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each event's place, its kinematics and whatever the questions name; and the names of the kinematics."""
    where, known = (
        places(sample, panel.classes, panel.events),
        kinematics(sample, panel.classes, panel.events),
    )
    asked = {name: panel.raw_rows[:, at] for name, at in input_columns(questions.columns, inputs).items()}
    others = [name for name in questions.columns if name not in asked]
    asked |= named_columns(others, known, inputs, files, where, questions.weight)
    return {"source_file": where[:, 0], "source_event": where[:, 1], **known, **asked}, list(known)


def _random_sample(design: Design) -> Sample:
    """Enough to show that the stages agree. Inputs fill their quantizers' ranges, or have a spread of 1."""
    rng, unquantized = np.random.default_rng(0), {departure.layer for departure in design.departures}
    columns = []
    for port in design.graph.inputs:
        quantized = design.network and port.name not in unquantized
        draws = rng.normal(0, 2.0**port.format.integer / 4 if quantized else 1, (RANDOM_EVENTS, port.size))
        columns.append(draws if port.format.signed else np.abs(draws))
    rows = design.runner.users_rows(np.hstack(columns)).astype(np.float32)
    return Sample(classes={"random": rows}, kind=Kind.FEATURES, origin=RANDOM_ORIGIN)


def _write_and_compare(
    design: Design, rows: np.ndarray, stages: list[str], options: DeployOptions
) -> Comparison:
    out = options.out
    clear_results(out, keep=options.source)
    design.write_hls()
    _save_model(design, out)
    # The RTL comes before any scoring, so that a design it cannot hold is refused early.
    if "rtl" in stages and len(ignored_inputs(design.graph)) < design.graph.input_size:
        design.write_rtl()
    else:
        stages = [stage for stage in stages if stage != "rtl"]
        clear_rtl(out)

    against, bench = (
        reference_stage(design, stages),
        BenchOptions(True, out / "waves.vcd" if options.waves else None),
    )
    comparison = compare_stages(
        design,
        rows,
        stages,
        against,
        options.threads,
        {"rtl": options.rtl_events},
        bench,
        measures_differences=True,
    )
    for result in comparison.stages.values():
        if result.failure:
            raise CheckFailed(result.failure)
    assert comparison.outputs is not None
    vectors = spread(len(rows), TEST_VECTORS)
    design.hls.write_test_vectors(design.runner.network_rows(rows[vectors]), comparison.outputs[vectors])
    write_graph(out, design.graph, not comparison.failures)
    return comparison


def _save_model(design: Design, out: Path) -> None:
    if design.network and not (saved := out / f"model{design.network.suffix}").exists():
        with atomic_path(saved) as partial:
            design.network.save(partial)
