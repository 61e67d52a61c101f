"""Try a grid of compressions, choose one on the training share, and report it on the held-out events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from blindmap import metrics
from blindmap.data.panel import Panel, make_panel
from blindmap.data.sample import load_sample
from blindmap.deploy.recipe import shipped_names
from blindmap.errors import CheckFailed, InputError
from blindmap.files import Code, Outputs, require_ours, result_key, sole_use, write_text
from blindmap.firmware.unrolled import UnrolledRtl
from blindmap.hls.settings import Target
from blindmap.progress import step
from blindmap.sweep import trial
from blindmap.sweep.choice import Budget, Point
from blindmap.sweep.compression import Compression
from blindmap.sweep.outcome import Choice, Outcome
from blindmap.sweep.recipe import trigger_recipe
from blindmap.sweep.report import write_report
from blindmap.sweep.splits import choosing_panel
from blindmap.synthesis import yosys
from blindmap.tasks import Shared, Store, Task, run_tasks

MAX_POINTS = 1000
_RESULTS = ("summary.json", "report.html", "report_figures", "chosen.py", "confirmation")


@dataclass(frozen=True)
class SweepOptions:
    model: str
    grid: Sequence[Compression]
    budget: Budget
    out: Path
    alpha: float = 1e-2
    max_lut: int | None = None
    data: Sequence[Path] = ()
    reference: str | None = None
    seed: int = 0
    workers: int = 1
    scheduler: str | None = None


def run_sweep(options: SweepOptions) -> Outcome:
    if len(options.grid) > MAX_POINTS:
        raise InputError(f"The grid has {len(options.grid):,} points, and a sweep takes {MAX_POINTS:,}.")
    outputs = Outputs(options.out, _RESULTS, "sweep")
    require_ours(options.out)
    outputs.check()
    recipe, source = trigger_recipe(options.model)
    if source.resolve().parent == options.out.resolve():
        raise InputError(f"The sweep would replace its own recipe, {source}. Choose another --out.")
    if options.model not in shipped_names():
        options = replace(options, model=str(source.resolve()))
    target = Target.named(recipe.target) if isinstance(recipe.target, str) else recipe.target
    sample = load_sample(options.data)
    if len(sample.classes) < 2:
        raise InputError("The data hold one class, so there is no retention to weigh. Add a second.")
    panel = make_panel(sample, sample.reference(options.reference), recipe.constituents)
    choosing = choosing_panel(sample, panel, recipe.constituents)
    # An alpha that the sample cannot serve is refused now, and not after the training.
    metrics.retention(np.arange(len(panel.training)), [0], options.alpha)

    # A sweep that stops leaves no earlier choice. Finished points stay, in kept/.
    with sole_use(options.out), outputs.replacing():
        points, failed = _measure(options, source, choosing, target)
        best = options.budget.cheapest(points)
        choice = _confirm(best, options, panel, target) if best else None
        outcome = Outcome(
            source.stem,
            sample.origin,
            target,
            options.alpha,
            options.budget,
            options.max_lut,
            points,
            failed,
            choice,
        )
        if best:
            write_text(options.out / "chosen.py", _recipe_text(best.compression, options))
        with step("Writing the report"):
            write_report(outcome, options.out)
    return outcome


def _measure(
    options: SweepOptions, source: Path, panel: Panel, target: Target
) -> tuple[list[Point], dict[str, str]]:
    store, shared = Store(options.out / "kept"), Shared(panel)
    basis = result_key(Code(source, trial.measure), panel.rows, panel.training, target.clock_mhz)
    tasks = {
        each: Task(
            f"{basis} {each!r} {options.seed}",
            str(each or "original"),
            trial.measure,
            (options.model, each, options.seed, shared, target.clock_mhz),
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


def _confirm(point: Point, options: SweepOptions, panel: Panel, target: Target) -> Choice:
    """Only now, with the choice made, are the calibration and evaluation events scored."""
    with step(f"Scoring the held-out events with {point.name}"):
        held_out = trial.run_trial(options.model, point.compression, options.seed, panel)
        scores = {"float": held_out.float_scores, "chosen": held_out.scores}
        analysis = metrics.analyse(
            panel.classes, scores, panel.reference, [options.alpha], split=panel.splits, baseline="float"
        )
    with step(f"Confirming {point.name} with Yosys"):
        folder = options.out / "confirmation"
        with Outputs(folder).collecting():
            rtl = UnrolledRtl(held_out.graph, folder / "rtl", "nn_chosen", target.clock_mhz)
            rtl.write()
            return Choice(point, analysis, yosys.estimate(rtl.hdl(), target, folder))


def _recipe_text(compression: Compression | None, options: SweepOptions) -> str:
    if compression:
        settings = "".join(f"{name}={value}, " for name, value in vars(compression).items())
        module, function = "blindmap.sweep", "compressed"
        recipe = f"compressed({options.model!r}, {settings}seed={options.seed})"
    else:
        module, function = "blindmap.sweep.recipe", "trigger_recipe"
        recipe = f"trigger_recipe({options.model!r})[0]"
    heading = '"""The choice of `blindmap sweep`. Deploy it on the same data."""'
    return f"{heading}\n\nfrom {module} import {function}\n\nrecipe = {recipe}\n"
