"""A folder that holds the monitor's members and statistics, with their recent history.

    store.json           the history; its last state is the current one
    members/ID-SCALING/  one network
    states/ID.npz        one state's statistics

Nothing but store.json is ever rewritten, and that by one rename after all that it names is on disk. So a
reader needs no lock, and a writer that dies leaves the previous state whole.
"""

import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, StringConstraints, ValidationError

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.ensemble import Ensemble
from blindmap.dqm.scaling import SCALINGS
from blindmap.errors import InputError
from blindmap.files import sole_use, write_json

STORE_FORMAT = 1
STATES_KEPT = 10
_ID = "[0-9a-f]{16}"
_OURS = re.compile(rf"\.?({_ID})(-max|-quantile)?(\.\w+\.partial)?(\.npz)?")
_OURS_AT_FIRST = re.compile(r"store\.lock|\.store\.\w+\.partial\.json")
Id = Annotated[str, StringConstraints(pattern=f"^{_ID}$")]


class GoodRun(BaseModel):
    name: str
    number: int
    lumisections: int
    simulated: bool
    digest: str


class Pair(BaseModel):
    """One member for each scaling."""

    id: Id
    run: GoodRun


class State(BaseModel):
    id: Id
    action: Literal["learn", "refresh"]
    time: str
    run: GoodRun
    pairs: list[Pair]
    """Oldest first."""
    check_windows: int
    check_alarms: int
    """The default rule's alarms on the part of the run that nothing was fitted to."""

    @property
    def member_pairs(self) -> list[Pair]:
        """The pair of each member, in the members' order."""
        return [pair for pair in self.pairs for _ in SCALINGS]


class _Versioned(BaseModel):
    format: int


class History(_Versioned):
    states: list[State] = []
    forgotten: int = 0
    """How many states older than these there have been."""


def new_id() -> str:
    return uuid.uuid4().hex[:16]


class MonitorStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._index = folder / "store.json"

    def history(self) -> History:
        """Empty for a folder that is absent or empty."""
        if not self._index.exists():
            used = self.folder.is_dir() and any(
                not _OURS_AT_FIRST.fullmatch(p.name) for p in self.folder.iterdir()
            )
            if used or self.folder.is_file():
                raise InputError(f"{self.folder} exists and is not a store: it has no store.json.")
            return History(format=STORE_FORMAT)
        text = self._index.read_bytes()
        try:
            if (found := _Versioned.model_validate_json(text).format) != STORE_FORMAT:
                raise InputError(f"The store {self.folder} has format {found}; upgrade blindmap.")
            return History.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the file"
            raise InputError(f"{self._index} is damaged ({where}: {first['msg']}).") from error

    def current(self) -> State:
        if not (states := self.history().states):
            raise InputError(
                f"{self.folder} has learned no run yet. Start with: blindmap dqm learn RUN --store DIR"
            )
        return states[-1]

    def members(self, pairs: Sequence[Pair]) -> list[Member]:
        return [Member.load(self._member(pair.id, scaling)) for pair in pairs for scaling in SCALINGS]

    def ensemble(self, state: State) -> Ensemble:
        return Ensemble.load(self._statistics(state.id), self.members(state.pairs))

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

    def commit(self, history: History, state: State, ensemble: Ensemble) -> None:
        """Make `state` current. Call inside `writing`."""
        for pair, member in zip(state.member_pairs, ensemble.members, strict=True):
            if not (folder := self._member(pair.id, member.scaling)).exists():
                member.save(folder)
        ensemble.save(self._statistics(state.id))
        states = [*history.states, state]
        forgotten = history.forgotten + max(0, len(states) - STATES_KEPT)
        self._save(History(format=STORE_FORMAT, states=states[-STATES_KEPT:], forgotten=forgotten))

    def roll_back(self, run: str | None = None) -> list[State]:
        """Undo the last change, or every change since `run` (a file's name or a run number) first came in."""
        self.current()
        with self.writing() as history:
            states = history.states
            kept = len(states) - 1 if run is None else self._first_use(states, run)
            if kept <= 0 and history.forgotten:
                raise InputError(
                    f"The store keeps {STATES_KEPT} states, and none from before that. Learn good runs to "
                    "retire the bad members, or start a new store."
                )
            self._save(history.model_copy(update={"states": states[:kept]}))
            return states[kept:]

    def _first_use(self, states: list[State], run: str) -> int:
        def is_named(good: GoodRun) -> bool:
            return Path(run).name in (good.name, Path(good.name).stem, str(good.number or good.name))

        for place, state in enumerate(states):
            if is_named(state.run) or any(is_named(pair.run) for pair in state.pairs):
                return place
        known = ", ".join(dict.fromkeys(state.run.name for state in states))
        raise InputError(f"The history of {self.folder} has no run {run}. It has: {known}.")

    def _sweep(self, history: History) -> None:
        used = {state.id for state in history.states} | {p.id for s in history.states for p in s.pairs}
        for path in [*self.folder.glob("members/*"), *self.folder.glob("states/*")]:
            if (ours := _OURS.fullmatch(path.name)) and ours[1] not in used:
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)

    def _save(self, history: History) -> None:
        write_json(self._index, history.model_dump())

    def _member(self, pair_id: str, scaling: str) -> Path:
        return self.folder / "members" / f"{pair_id}-{scaling}"

    def _statistics(self, state_id: str) -> Path:
        return self.folder / "states" / f"{state_id}.npz"
