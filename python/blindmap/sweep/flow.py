"""Try a grid of compressions, choose one on the training share, and report it on the held-out events."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from blindmap import metrics
from blindmap.data.panel import Panel
from blindmap.errors import CheckFailed, InputError
from blindmap.files import Code, Outputs, require_not_input, require_ours, result_key, sole_use, write_text
from blindmap.firmware.unrolled import UnrolledRtl
from blindmap.hls.settings import Target
from blindmap.networks.recipe_files import known_files
from blindmap.progress import step
from blindmap.questions.columns import require_unweighted
from blindmap.sources.recipes import shipped_names
from blindmap.sweep.candidate import Candidate, measure
from blindmap.sweep.choice import Point
from blindmap.sweep.outcome import Choice, SweepOptions, SweepResult
from blindmap.sweep.recipe import require_set_widths, trigger_recipe
from blindmap.sweep.report import write_report
from blindmap.tasks import Shared, Store, Task, run_tasks
from blindmap.tool_reports.estimate import yosys_estimate

MAX_POINTS = 1000
_RESULTS = ("summary.json", "report.html", "report_figures", "chosen.py", "confirmation")


def run_sweep(options: SweepOptions) -> SweepResult:
    """Measure the grid, confirm the cheapest point within the budget, and write the results to `out`."""
    if len(options.grid) > MAX_POINTS:
        raise InputError(f"The grid has {len(options.grid):,} points, and a sweep takes {MAX_POINTS:,}.")
    outputs = Outputs(options.out, _RESULTS, "sweep")
    require_ours(options.out)
    outputs.check()
    require_not_input(outputs.present(), options.data)
    recipe, source = trigger_recipe(options.model)
    if source.resolve().parent == options.out.resolve():
        raise InputError(f"The sweep would replace its own recipe, {source}. Choose another --out.")
    if options.model not in shipped_names():
        options = replace(options, model=str(source.resolve()))
    if recipe.requirements:
        raise InputError(
            f"{source.name} has requirements, which a sweep's networks would not meet. Sweep a copy "
            "without them."
        )
    target = recipe.hls_settings.target
    sample = recipe.sample(options.data)
    if len(sample.classes) < 2:
        raise InputError("The data hold one class, so there is no efficiency to measure. Add a second.")
    reference = sample.reference(options.reference)
    # The choice sees the training share of every class, and none of the events on which it is reported.
    choosing = recipe.panel(sample, reference, scored=("training",))
    require_set_widths(recipe.network(choosing.rows.shape[1]), source.stem)
    if not options.is_unweighted:
        require_unweighted(options.data, "--weight none")
    # An alpha that the sample cannot serve is refused now, and not after the training.
    metrics.retention(np.arange(len(choosing.training)), [0], options.alpha)

    # A sweep that stops leaves no earlier choice. Finished points stay, in kept/.
    with sole_use(options.out), outputs.replacing():
        points, failed = _measure(options, source, choosing, target)
        choice = None
        if best := options.budget.cheapest(points):
            candidate = Candidate(options.model, best.compression, options.seed)
            choice = _confirm(best, candidate, options, recipe.panel(sample, reference))
            write_text(options.out / "chosen.py", candidate.recipe_text())
        result = SweepResult(options, sample.origin, target, points, failed, choice)
        with step("Writing the report"):
            write_report(result, options.out)
    return result


def _measure(
    options: SweepOptions, source: Path, panel: Panel, target: Target
) -> tuple[list[Point], dict[str, str]]:
    store, shared = Store(options.out / "kept"), Shared(panel)
    basis = result_key(Code(source, measure), known_files(source), panel.rows, panel.training, target)
    tasks = {
        each: Task(
            f"{basis} {each!r} {options.seed}",
            str(each or "original"),
            measure,
            (Candidate(options.model, each, options.seed), shared),
        )
        for each in (None, *options.grid)
    }
    failures = run_tasks(
        list(tasks.values()), store, workers=options.workers, scheduler=options.scheduler, doing="points"
    )
    if len(failures) == len(tasks):
        raise CheckFailed(f"Every point failed. The first: {next(iter(failures.values()))}")
    points = [
        Point.of(each, store[task.key], panel, options.alpha)
        for each, task in tasks.items()
        if task.key not in failures
    ]
    failed = {task.label: failures[task.key] for task in tasks.values() if task.key in failures}
    return sorted(points, key=lambda point: point.estimated_lut), failed


def _confirm(point: Point, candidate: Candidate, options: SweepOptions, panel: Panel) -> Choice:
    """Only now, with the choice made, are the calibration and evaluation events scored."""
    with step(f"Scoring the held-out events with {point.name}"):
        design, stages = candidate.scored(panel)
        scores = {"float": stages["float"], "chosen": stages["emulator"]}
        analysis = metrics.analyse(
            panel.classes, scores, panel.reference, [options.alpha], split=panel.splits, baseline="float"
        )
    folder = options.out / "confirmation"
    with step(f"Confirming {point.name} with Yosys"), Outputs(folder).collecting():
        rtl = UnrolledRtl(design.graph, folder / "rtl", "nn_chosen", design.target.clock_mhz)
        rtl.write()
        return Choice(point, analysis, yosys_estimate(rtl.hdl(), design.target, folder))
