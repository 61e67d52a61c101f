"""The costly part of the study. Each pair and each run's outcomes are saved as they finish."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from blindmap.dqm.monitor.options import PAIRS
from blindmap.dqm.study import trials
from blindmap.dqm.study.page import study_page
from blindmap.dqm.study.pairs import StudyMember, pair_key, trained_pair
from blindmap.dqm.study.plan import StudyPlan
from blindmap.dqm.study.summary import StudyResults
from blindmap.errors import InputError
from blindmap.files import Outputs, result_key, sole_use, write_json
from blindmap.progress import step
from blindmap.report import write_page
from blindmap.tasks.store import Store


def run_study(plan: StudyPlan, out: Path) -> StudyResults:
    """Run the campaign, and write report.html and summary.json."""
    names = ("summary.json", "report.html", "report_figures")
    (outputs := Outputs(out, names, "study", adopt=(out / "cache" / "outcomes").is_dir())).check()
    results = run_campaign(plan, out / "cache", outputs.claim)
    with sole_use(out), outputs.replacing():
        write_page(study_page(results), out / "report.html")
        write_json(out / "summary.json", results.document())
    return results


def run_campaign(plan: StudyPlan, cache: Path, starting: Callable[[], None] = lambda: None) -> StudyResults:
    """`starting` is called once the runs have passed their checks, before anything is written."""
    # Every run is read before any training, so that a bad file costs seconds and not an hour.
    with step(f"Checking {len(plan.runs)} runs"):
        keys, lengths, simulated = zip(*_survey(plan), strict=True)
    with sole_use(cache):
        starting()
        outcomes = list(_outcomes(plan, keys, cache))
    return StudyResults(plan, outcomes, list(lengths), any(simulated))


def _survey(plan: StudyPlan) -> Iterator[tuple[str, int, bool]]:
    masks = []
    for name, make in zip(plan.names, plan.runs, strict=True):
        run = make()
        masks.append(run.detector.mask)
        if not np.array_equal(masks[0], masks[-1]):
            raise InputError(f"{name} has other channels than {plan.names[0]}. A study needs one detector.")
        yield pair_key(run, plan), len(run), run.simulated


def _outcomes(plan: StudyPlan, keys: tuple[str, ...], cache: Path) -> Iterator[trials.Outcomes]:
    settings, kept = result_key(_outcomes, plan.faulty_windows), Store(cache / "outcomes")
    pairs: dict[int, list[StudyMember]] = {}
    for place in range(len(keys)):
        if (key := result_key(settings, place, *keys[: place + 2])) not in kept:
            with step(f"Run {place + 1} of {len(keys)}"):
                needed = sorted({0, *range(place + 1)[-PAIRS:]})
                pairs = {at: pairs.get(at) or trained_pair(plan.runs[at](), plan, cache) for at in needed}
                following = plan.runs[place + 1]() if place + 1 < len(keys) else None
                found = trials.try_run(plan, place, [*pairs.values()], plan.runs[place](), following)
                kept[key] = {f"{strategy}:{case}": windows for (strategy, case), windows in found.items()}
        yield {name.partition(":")[::2]: windows for name, windows in kept[key].items()}
