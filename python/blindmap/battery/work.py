"""What workers run. Each result follows from its arguments alone, whichever worker runs it and when."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import wraps
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from blindmap.battery.complexity import complexity, separation
from blindmap.battery.layout import Setting
from blindmap.battery.reading import FamilySpec
from blindmap.battery.view import EventView, Viewer, evaluation
from blindmap.errors import CheckFailed
from blindmap.quiet import quietly
from blindmap.tasks import Result

# Random state and thread counts belong to the process, so a worker with several threads takes turns.
_ONE_AT_A_TIME = threading.Lock()


def _alone(function: Callable[..., Result]) -> Callable[..., Result]:
    @wraps(function)
    def run(viewer: Viewer, view: EventView, seed: int, *arguments: Any) -> Result:
        import torch

        with _ONE_AT_A_TIME, threadpool_limits(1), quietly():
            start = time.process_time()
            torch.set_num_threads(1)
            viewer.panels(view)
            torch.manual_seed(seed)
            np.random.seed(seed)
            return function(viewer, view, seed, *arguments) | {"seconds": time.process_time() - start}

    return run


def _scores(prefix: str, score: Callable[[np.ndarray], Any], parts: Mapping[str, np.ndarray]) -> Result:
    scored = {}
    for name, rows in parts.items():
        scores = np.asarray(score(rows)) if len(rows) else np.zeros(0)
        if scores.shape not in ((len(rows),), (len(rows), 1)) or scores.dtype.kind not in "biuf":
            raise CheckFailed(
                f"{len(rows):,} events gave {scores.dtype} {scores.shape}, not one number each."
            )
        if not np.isfinite(scores).all():
            raise CheckFailed("Some scores are NaN or infinite. Its training may have diverged.")
        scored[f"{prefix}: {name}"] = scores.ravel()
    return scored


def scores_of(result: Result, prefix: str) -> dict[str, np.ndarray]:
    """A stage's scores from a result, by panel."""
    start = f"{prefix}: "
    return {name.removeprefix(start): value for name, value in result.items() if name.startswith(start)}


@_alone
def train(
    viewer: Viewer,
    view: EventView,
    seed: int,
    recipe: FamilySpec,
    is_teacher: bool,
    teacher: Result | None = None,
) -> Result:
    family, training = recipe.make(), viewer.training(view, seed, teacher and scores_of(teacher, "teacher"))
    convergence = family.fit(training)
    result: Result = {"convergence": convergence and asdict(convergence)}
    result |= _scores("float", family.score, viewer.panels(view).judged)
    if is_teacher:
        result |= _scores("teacher", family.score, training.distillation_events())
    return result | (family.hardware_form().to_arrays() if family.has_hardware_form else {})


@_alone
def deploy(
    viewer: Viewer,
    view: EventView,
    seed: int,
    setting: Setting,
    steps: int,
    checks: list[str],
    trained: Result,
) -> Result:
    """Every event's scores in the quantized network, the emulator and the slow stages that `checks` names."""
    from blindmap.battery.dense_network import DenseNetwork
    from blindmap.battery.hardware import compress
    from blindmap.comparison.run import compare_stages
    from blindmap.sources.opening import convert

    assert setting.bits
    inputs, judged = viewer.training(view, seed).distillation_events(), viewer.panels(view).judged
    events = np.concatenate([inputs["reference"], inputs["outliers"]])
    model = compress(
        DenseNetwork.from_arrays(trained), events, setting.bits, setting.pruning or 0, steps, seed
    )
    design, rows = convert(model, write=bool(checks)), np.concatenate(list(judged.values()))
    comparison = compare_stages(design, rows, ["quantized", "emulator", *checks], "quantized")
    if failure := next(filter(None, (each.failure for each in comparison.stages.values())), None):
        raise CheckFailed(failure)
    ends, result = np.cumsum(list(map(len, judged.values())))[:-1], Result()
    for stage, scores in comparison.whole_scores.items():
        result |= _scores(stage, np.ravel, dict(zip(judged, np.split(scores, ends), strict=True)))
    return result | {
        "agreement": {stage: comparison.stages[stage].to_json() for stage in comparison.compared}
    }


@_alone
def describe(viewer: Viewer, view: EventView, seed: int, partner: str) -> Result:
    """The complexity of the reference and of a partner, and their separation."""
    judged = viewer.panels(view).judged
    rows = {name: judged[evaluation(name)] for name in (view.reference, partner)}
    pooled = np.concatenate([each[: min(map(len, rows.values()))] for each in rows.values()])
    apart = separation(*(rows[name] for name in sorted(rows)))
    result: Result = {"separation": float(apart), "separation_ci": apart.ci}
    for role, name in (("reference", view.reference), ("partner", partner)):
        each = viewer.classes[name]
        measures = complexity(rows[name], each.events[each.rows["evaluation"]], each.kind, pooled)
        result |= {f"{role}: {measure}": values for measure, values in measures.items()}
    return result
