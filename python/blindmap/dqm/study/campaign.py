"""The costly part of the study. Each pair and each run's outcomes are saved as they finish."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from blindmap.dqm.monitor.learning import PAIRS
from blindmap.dqm.runs import Run, open_archive, save_archive
from blindmap.dqm.study import trials
from blindmap.dqm.study.pairs import StudyMember, pair_key, trained_pair
from blindmap.dqm.study.plan import StudyPlan
from blindmap.dqm.study.summary import StudyResults
from blindmap.errors import InputError
from blindmap.files import result_key, sole_use
from blindmap.progress import step

OUTCOMES_FORMAT = 2


def run_campaign(plan: StudyPlan, cache: Path) -> StudyResults:
    # Every run is read before any training, so that a bad file costs seconds and not an hour.
    with step(f"Checking {len(plan.runs)} runs"):
        keys, lengths, simulated = zip(*_survey(plan), strict=True)
    with sole_use(cache):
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
    settings = result_key(_outcomes, plan.faulty_windows)
    paths = [
        cache / "outcomes" / f"{result_key(settings, *keys[: at + 2])}-{at}.npz" for at in range(len(keys))
    ]
    pairs: dict[int, list[StudyMember]] = {}
    for place, path in enumerate(paths):
        if not path.exists():
            with step(f"Run {place + 1} of {len(paths)}"):
                needed = sorted({0, *range(place + 1)[-PAIRS:]})
                pairs = {at: pairs.get(at) or trained_pair(plan.runs[at](), plan, cache) for at in needed}
                run = plan.runs[place]()
                following = plan.runs[place + 1]() if place + 1 < len(paths) else None
                _save(trials.try_run(plan, place, [*pairs.values()], run, following), run, path)
        with open_archive(path, "a study's outcomes", OUTCOMES_FORMAT) as (facts, _, arrays):
            yield {
                (strategy, case): arrays[f"row{row}"] for row, (strategy, case) in enumerate(facts["rows"])
            }


def _save(outcomes: trials.Outcomes, run: Run, path: Path) -> None:
    arrays = {f"row{row}": values for row, values in enumerate(outcomes.values())}
    save_archive(path, {"format": OUTCOMES_FORMAT, "rows": list(outcomes)}, run.detector, **arrays)
