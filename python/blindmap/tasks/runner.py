"""Hand tasks to workers as they fall free, and keep each result as it arrives."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from blindmap.errors import BlindmapError, ToolError
from blindmap.progress import log, track
from blindmap.tasks.store import Result, Store

# How often to look for workers that have joined.
POLL_SECONDS = 5
# The most waiting tasks that an adaptive cluster is told of.
MAX_BACKLOG = 1000


@dataclass(frozen=True, eq=False)
class Shared:
    """An argument that many tasks take. It is sent once, and the function is given its `value`."""

    value: Any


@dataclass(frozen=True)
class Task:
    """Runs `function(*arguments, *results of needs)` on a worker, which must be able to import it."""

    key: str
    """Names the result in the store, so it must change when anything that the result depends on does."""
    label: str
    """For people."""
    function: Callable[..., Result]
    """Runs on a worker, and gives the result."""
    arguments: tuple[Any, ...] = ()
    """What `function` is called with."""
    needs: tuple[str, ...] = ()
    """Keys of tasks earlier in the list."""


def run_tasks(
    tasks: Sequence[Task],
    store: Store,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    doing: str = "tasks",
) -> dict[str, str]:
    """Run, in order, the tasks that `store` lacks. Returns why each failed one did, by key.

    A failure stops only the tasks that need its result, and is not kept: the next run tries it again.
    With no workers and no scheduler, the tasks run in this process.
    """
    distinct = {task.key: task for task in tasks}
    missing = {key: task for key, task in distinct.items() if key not in store}
    if len(missing) < len(distinct):
        log.info(
            "Reused from an earlier run: %s of %s %s.", len(distinct) - len(missing), len(distinct), doing
        )
    failures: dict[str, str] = {}
    if not missing:
        return failures
    try:
        with ExitStack() as cluster:
            outcomes = _run_here(missing, store)
            if workers or scheduler:
                from blindmap.tasks.cluster import connect

                client = cluster.enter_context(connect(min(workers, len(missing)), scheduler))
                outcomes = _Run(client, missing, store).outcomes()
            for task, failure in track(outcomes, doing, len(missing)):
                if failure:
                    failures[task.key] = failure
                    log.warning("%s failed: %s", task.label, failure)
    except KeyboardInterrupt:
        log.warning("Stopped. Finished %s are saved in %s; the same command resumes.", doing, store.folder)
        raise
    return failures


def _run_here(tasks: dict[str, Task], store: Store) -> Iterator[tuple[Task, str | None]]:
    for task in tasks.values():
        outcome: Result | str
        if failed := [tasks[key].label for key in task.needs if key not in store]:
            outcome = f"It needs {failed[0]}, which failed."
        else:
            given = (each.value if isinstance(each, Shared) else each for each in task.arguments)
            outcome = _attempt(task.function, *map(_Whole, (*given, *(store[key] for key in task.needs))))
        if not isinstance(outcome, str):
            store[task.key] = outcome
        yield task, outcome if isinstance(outcome, str) else None


class _Run:
    def __init__(self, client: Any, tasks: dict[str, Task], store: Store) -> None:
        self._client, self._tasks, self._store = client, tasks, store
        self._waiting, self._unfinished = dict(tasks), set(tasks)
        self._failed: set[str] = set()
        self._running: dict[Any, Task] = {}
        self._sent: dict[Shared, Any] = {}
        self._backlog: list[Any] = []
        self._ended = threading.Event()

    def outcomes(self) -> Iterator[tuple[Task, str | None]]:
        while self._unfinished:
            yield from self._start_ready()
            self._show_backlog()
            if self._running:
                self._ended.wait(POLL_SECONDS)
                self._ended.clear()
            for future in [future for future in self._running if future.done()]:
                yield self._finish(self._running.pop(future), self._outcome(future))

    def _slots(self) -> int:
        """Tasks are not queued on workers: when one dies, Dask blames all that it held."""
        if self._client.status != "running":
            raise ToolError("The Dask scheduler went away. Finished work is saved; the same command resumes.")
        threads = sum(self._client.nthreads().values())
        if not threads:
            log.info("  waiting for a worker to join the scheduler")
        return max(1, threads)

    def _show_backlog(self) -> None:
        """An adaptive cluster grows for the work that its scheduler sees. So each task that is held back here
        has a stand-in there, which asks for a resource that no worker has."""
        ready = sum(not self._unfinished.intersection(task.needs) for task in self._waiting.values())
        del self._backlog[ready:]
        while len(self._backlog) < min(ready, MAX_BACKLOG):
            self._backlog.append(self._client.submit(_same, None, key=_unique(), resources={"backlog": 1}))

    def _start_ready(self) -> Iterator[tuple[Task, str | None]]:
        slots = self._slots()
        for task in list(self._waiting.values()):
            if len(self._running) >= slots:
                return
            if self._unfinished.intersection(task.needs):
                continue
            del self._waiting[task.key]
            if failed := [self._tasks[key].label for key in task.needs if key in self._failed]:
                yield self._finish(task, f"It needs {failed[0]}, which failed.")
                continue
            arguments = [*map(self._argument, task.arguments), *(_Whole(self._store[k]) for k in task.needs)]
            future = self._client.submit(_attempt, task.function, *arguments, key=_unique())
            future.add_done_callback(lambda _: self._ended.set())
            self._running[future] = task

    def _argument(self, argument: Any) -> Any:
        if not isinstance(argument, Shared):
            return _Whole(argument)
        if argument not in self._sent:
            self._sent[argument] = self._client.submit(_same, _Whole(argument.value), key=_unique())
        return self._sent[argument]

    def _outcome(self, future: Any) -> Result | str:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            return "Its worker died each time that it ran. It may have run out of memory."
        except Exception as error:
            self._slots()  # With the scheduler gone, the task is not to blame.
            return f"{type(error).__name__}: {error}"

    def _finish(self, task: Task, outcome: Result | str) -> tuple[Task, str | None]:
        self._unfinished.remove(task.key)
        if isinstance(outcome, str):
            self._failed.add(task.key)
            return task, outcome
        self._store[task.key] = outcome
        return task, None


class _Whole:
    """Dask looks inside lists, dictionaries and dataclasses for tasks of its own, but not inside this."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _same(whole: _Whole) -> _Whole:
    return whole


def _unique() -> str:
    return f"blindmap-{uuid.uuid4().hex}"


def _attempt(function: Callable[..., Result], *arguments: _Whole) -> Result | str:
    try:
        return function(*(argument.value for argument in arguments))
    except BlindmapError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
