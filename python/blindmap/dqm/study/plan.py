"""What the study tries: its runs, its faults and its strategies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from blindmap.dqm.evaluation import FAULT_FACTORS
from blindmap.dqm.exposure import unknown
from blindmap.dqm.monitor.learning import good_part
from blindmap.dqm.monitor.options import LearnOptions, Size
from blindmap.dqm.runs import Run
from blindmap.dqm.simulate import CAMPAIGN_RUNS, RUNS_2018, simulate_run
from blindmap.dqm.zscores import WINDOW
from blindmap.errors import InputError
from blindmap.progress import log

LENGTHS = (1, 2, 5, 10, 20)


@dataclass(frozen=True)
class FaultCase:
    """The fault that goes into each window of a trial."""

    name: str
    factor: float = 1
    channels: int | Literal["box"] = 0
    length: int = WINDOW
    duration: int | None = None
    """In lumisections, for a transient fault."""


CLEAN = FaultCase("clean")
SINGLE = {factor: FaultCase(f"{factor:g}", factor, 1) for factor in FAULT_FACTORS}
MANY = (
    FaultCase("ten dead channels", 0, 10),
    FaultCase("dead box", 0, "box"),
    FaultCase("box at 0.8", 0.8, "box"),
)
AHEAD = (CLEAN, SINGLE[0.0], SINGLE[0.8])
BY_LENGTH = {
    length: (
        FaultCase(f"clean, T = {length}", length=length),
        FaultCase(f"persistent 0.9, T = {length}", 0.9, 1, length),
        FaultCase(f"transient 0.8, T = {length}", 0.8, 1, length, duration=1),
    )
    for length in LENGTHS
}

STRATEGIES = {
    "static": "Static pair",
    "refreshed": "Static pair, refreshed statistics",
    "ensemble": "Ensemble, static statistics",
    "both": "Ensemble, refreshed statistics",
    "latest": "Latest pair only",
    "gap control": "Gap rule, no network",
    "gap": "Many-fault gap rule (--rule gap)",
    "calibrated": "Default rule",
    "control": "Default rule, no network",
    "limit": "Counting limit",
    "gap ahead": "Many-fault gap rule, on the next run",
    "calibrated ahead": "Default rule, on the next run",
}


@dataclass(frozen=True)
class StudyPlan:
    runs: Sequence[Callable[[], Run]]
    """In time order. Each is made or read when it is needed."""
    names: Sequence[str]
    size: Size = "full"
    faulty_windows: int = 36
    """Of each run, for each fault: one for each of HE's boxes. Every test window is also tried clean."""
    seed: int = 0
    shift: int | None = None
    """How many runs come before the large shift."""


def simulated_plan(quick: bool = False, seed: int = 0, size: Size = "full") -> StudyPlan:
    indices = range(RUNS_2018 - 2, RUNS_2018 + 2) if quick else range(CAMPAIGN_RUNS)
    return StudyPlan(
        [partial(simulate_run, index, 300 if quick else 1200, seed, ideal=True) for index in indices],
        [str(index + 1) for index in indices],
        size,
        6 if quick else StudyPlan.faulty_windows,
        seed,
        indices.index(RUNS_2018),
    )


def plan_for_files(paths: Sequence[Path], options: LearnOptions) -> StudyPlan:
    seen: set[Path] = set()

    def read(path: Path) -> Run:
        # A file is read several times, and its warnings are news once.
        disabled, log.disabled = log.disabled, log.disabled or path in seen
        seen.add(path)
        try:
            with options.open(path) as recording:
                if recording.layout.signed:
                    raise InputError(f"{path} holds signed values, and the study's faults are for counts.")
                # The study's windows carry no exposure, so its references must expect none.
                return replace(good_part(recording), exposure=unknown(0))
        finally:
            log.disabled = disabled

    runs, names = [partial(read, path) for path in paths], [path.stem for path in paths]
    return StudyPlan(runs, names, options.size, seed=options.seed)
