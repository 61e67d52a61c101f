"""A folder that holds the monitor's members and statistics, with their recent history.

    store.json           the history; its last state is the current one
    members/ID-SCALING/  one network
    states/ID.npz        one state's statistics
    runs/ID.npz          one good run, for the references to come
    known-faults.json    see `known`
    instructions.json    see `instructions`

Of the rest, only store.json is ever rewritten, by one rename after all that it names is on disk. So a
reader needs no lock, and a writer that dies leaves the previous state whole.
"""

import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, StringConstraints

from blindmap.dqm.exposure import NAMES, unknown
from blindmap.dqm.geometry import Detector
from blindmap.dqm.member import Member
from blindmap.dqm.monitor.ensemble import Ensemble
from blindmap.dqm.monitor.false_alarms import FalseAlarms
from blindmap.dqm.monitor.instructions import INSTRUCTIONS, Instructions
from blindmap.dqm.monitor.known import KNOWN_FAULTS, KnownChannels, KnownFaults
from blindmap.dqm.monitor.options import KEPT_RUNS
from blindmap.dqm.monitor.ranking import Ranking
from blindmap.dqm.runs import RUN_FORMAT, Run, open_archive, save_run
from blindmap.dqm.scaling import SCALINGS
from blindmap.errors import InputError
from blindmap.files import read_stored, sole_use, write_json

STORE_FORMAT = 3
STATES_KEPT = 10
DIGEST_SHOWN = 12
_FOLDERS = ("members", "states", "runs")
_ID = "[0-9a-f]{16}"
_OURS = re.compile(rf"\.?({_ID})(-max|-quantile)?(\.\w+\.partial)?(\.npz)?")
_OURS_AT_FIRST = re.compile(r"store\.lock|\.store\.\w+\.partial\.json")
Action = Literal["learn", "refresh", "forget"]
Id = Annotated[str, StringConstraints(pattern=f"^{_ID}$")]


class GoodRun(BaseModel):
    name: str
    number: int
    lumisections: int
    simulated: bool
    digest: str
    id: Id | None = None
    """Of its copy in the store. Format 1 kept none."""
    replaces: list[str] = []
    """The digests of earlier runs with which it shares lumisections."""
    outside_share: float = 0

    @property
    def identity(self) -> str:
        """Its number, or else its contents. Many runs' files have one name."""
        return str(self.number or self.digest[:DIGEST_SHOWN])


class Pair(BaseModel):
    """One member for each scaling."""

    id: Id
    run: GoodRun
    spared_last_block: bool = False
    """Whether the run's last block of time was kept out of the training."""


class State(BaseModel):
    id: Id
    action: Action
    time: str
    run: GoodRun
    pairs: list[Pair]
    """Oldest first."""
    check_windows: int
    check_alarms: int
    """The default rule's alarms on good data that nothing was fitted to."""
    statistics_format: int = 1
    runs: list[GoodRun] = []
    """Those of the reference, oldest first."""
    keep: int = KEPT_RUNS
    false_alarms: FalseAlarms | None = None
    ranking: Ranking | None = None
    variance_explained: list[float] = []
    """By each member, on held-out data."""

    @property
    def goods(self) -> list[GoodRun]:
        """Every run that it owes something to."""
        return [*self.runs, self.run, *(pair.run for pair in self.pairs)]

    @property
    def member_pairs(self) -> list[Pair]:
        """The pair of each member, in the members' order."""
        return [pair for pair in self.pairs for _ in SCALINGS]


class History(BaseModel):
    format: int
    states: list[State] = []
    forgotten: int = 0
    """How many states older than these there have been."""


def new_id() -> str:
    return uuid.uuid4().hex[:16]


class MonitorStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._index = folder / "store.json"
        self.known, self.instructions = KnownFaults(folder), Instructions(folder)

    def history(self) -> History:
        """Empty for a folder that is absent or empty."""
        if not self._index.exists():
            used = self.folder.is_dir() and any(
                not _OURS_AT_FIRST.fullmatch(p.name) for p in self.folder.iterdir()
            )
            if used or self.folder.is_file():
                raise InputError(f"{self.folder} exists and is not a store: it has no store.json.")
            return History(format=STORE_FORMAT)
        return read_stored(self._index, History, newest=STORE_FORMAT)

    def current(self) -> State:
        if not (states := self.history().states):
            raise InputError(
                f"{self.folder} has learned no run yet. Start with: blindmap dqm learn RUN --store DIR"
            )
        return states[-1]

    def require_outside(self, path: Path) -> None:
        """Refuse a user's file in a place where the store writes or removes its own."""
        folder, file = self.folder.resolve(), path.resolve()
        first, second, *_ = (
            (*file.relative_to(folder).parts, "", "") if file.is_relative_to(folder) else ("", "")
        )
        if first in (self._index.name, KNOWN_FAULTS, INSTRUCTIONS) or (
            first in _FOLDERS and _OURS.fullmatch(second)
        ):
            raise InputError(f"The name {path} belongs to the store {self.folder}. Use one outside it.")

    def members(self, pairs: Sequence[Pair]) -> list[Member]:
        return [Member.load(self._member(pair.id, scaling)) for pair in pairs for scaling in SCALINGS]

    def ensemble(self, state: State) -> Ensemble:
        def good(detector: Detector) -> tuple[list[Run], np.ndarray]:
            known = KnownChannels(self.known.read(), detector, state.run.number)
            return [*map(self.run, state.runs)], known.covered

        return Ensemble.load(
            self._statistics(state.id), self.members(state.pairs), state.statistics_format, good
        )

    def run(self, good: GoodRun) -> Run:
        with open_archive(self._run(good), "a store's run", RUN_FORMAT) as (_, detector, arrays):
            counts, exposure = arrays["counts"].astype(np.float32), unknown(len(arrays["lumisections"]))
            for column, name in enumerate(NAMES):
                exposure[:, column] = arrays.get(name, np.nan)
            return Run(detector, counts, arrays["lumisections"], good.number, good.simulated, None, exposure)

    @contextmanager
    def writing(self) -> Iterator[History]:
        """Hold the store against other writers. The system frees the lock if this process dies."""
        self.history()
        with sole_use(self.folder, "store.lock"):
            history = self.history()
            if not self._index.exists():
                self._save(history)
            # Swept now and not after a change, so that a scan that is loading the last state can finish.
            self._sweep(history)
            yield history

    def commit(self, history: History, state: State, ensemble: Ensemble, runs: Sequence[Run]) -> None:
        """Make `state` current. Call inside `writing`."""
        for good, run in zip(state.runs, runs, strict=True):
            if not self._run(good).exists():
                small = run.counts.clip(0, np.iinfo(np.uint16).max).astype(np.uint16)
                save_run(replace(run, counts=small) if (small == run.counts).all() else run, self._run(good))
        for pair, member in zip(state.member_pairs, ensemble.members, strict=True):
            if not (folder := self._member(pair.id, member.scaling)).exists():
                member.save(folder)
        ensemble.save(self._statistics(state.id))
        states = [*history.states, state]
        forgotten = history.forgotten + max(0, len(states) - STATES_KEPT)
        self._save(History(format=STORE_FORMAT, states=states[-STATES_KEPT:], forgotten=forgotten))

    def roll_back(self, run: str | None = None) -> list[State]:
        """Undo the last change, or every change since `run` first came in. That is as `identify` takes it."""
        self.current()
        with self.writing() as history:
            states = history.states
            kept = len(states) - 1
            if run is not None:
                wanted = self.identify(run, [good for state in states for good in state.goods])
                kept = next(
                    at for at, state in enumerate(states) if wanted in (x.identity for x in state.goods)
                )
                had = {good.identity for good in states[kept - 1].runs} if kept else set()
                brought = [good.identity for good in states[kept].runs if good.identity not in had]
                if wanted in brought[1:]:
                    raise InputError(
                        f"{wanted} was learned together with the earlier {brought[0]}, which would go too. "
                        f"Remove it alone with dqm forget {wanted}."
                    )
            if kept <= 0 and history.forgotten:
                raise InputError(
                    f"The store keeps {STATES_KEPT} states, and none from before that. Learn good runs to "
                    "retire the bad members, or start a new store."
                )
            self._save(history.model_copy(update={"states": states[:kept]}))
            return states[kept:]

    def identify(self, run: str, among: Sequence[GoodRun]) -> str:
        """The `identity` of the run that this means: an identity, or a file's name that only one run has."""
        if run in (good.identity for good in among):
            return run
        named = {good.identity for good in among if Path(run).name in (good.name, Path(good.name).stem)}
        if len(named) == 1:
            return named.pop()
        listed = ", ".join(dict.fromkeys(f"{good.identity} ({good.name})" for good in among))
        fault = f"has {len(named)} runs from files named" if named else "has no run"
        raise InputError(f"{self.folder} {fault} {run}. Give one of: {listed}.")

    def _sweep(self, history: History) -> None:
        used = {state.id for state in history.states} | {p.id for s in history.states for p in s.pairs}
        used |= {good.id for state in history.states for good in state.runs if good.id}
        for path in [path for kind in _FOLDERS for path in self.folder.glob(f"{kind}/*")]:
            if (ours := _OURS.fullmatch(path.name)) and ours[1] not in used:
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)

    def _save(self, history: History) -> None:
        write_json(self._index, history.model_dump())

    def _member(self, pair_id: str, scaling: str) -> Path:
        return self.folder / "members" / f"{pair_id}-{scaling}"

    def _run(self, good: GoodRun) -> Path:
        return self.folder / "runs" / f"{good.id}.npz"

    def _statistics(self, state_id: str) -> Path:
        return self.folder / "states" / f"{state_id}.npz"
