"""Score files of events: each in memory that does not grow with it, and many on Dask's workers."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from blindmap.data.event_files import EventFile, data_stamp
from blindmap.data.inputs import side_by_side
from blindmap.data.read_ahead import read_ahead
from blindmap.errors import InputError, ToolError
from blindmap.files import result_key
from blindmap.files.code import installed_code
from blindmap.progress import hushed, log
from blindmap.runner.runner import HighestScoring, Runner
from blindmap.stages.stage import Stage

if TYPE_CHECKING:
    from blindmap.tasks import Result, Store

BLOCK_VALUES = 1 << 22
_READERS = ("numpy", "h5py", "uproot", "awkward", "pyarrow")


@dataclass(frozen=True, eq=False)
class Scorer:
    """One stage of one design: as little of it as a worker needs."""

    runner: Runner
    name: str
    """The stage's."""
    stage: Stage
    threads: int = 1

    def outputs(self, rows: np.ndarray, first_row: int) -> np.ndarray:
        return self.runner.outputs(self.stage, rows, self.threads, first_row)

    def scores(self, rows: np.ndarray, first_row: int = 0) -> np.ndarray:
        return self.runner.scores(rows, self.outputs(rows, first_row))

    def key(self) -> str:
        """Changes with anything that its scores depend on. Only the emulator and C++ have one."""
        project = getattr(self.stage, "project", None)
        return result_key(self.runner, project and (project.files, getattr(project, "settings", None)))


def blocks(
    file: EventFile, width: int, watch: HighestScoring | None = None, values: int | None = None
) -> Generator[tuple[int, Any], None, None]:
    """Each block's first row, and its (events, inputs) rows. `width` is the most numbers an event needs.

    One thread reads, and one makes rows and shows them to `watch`, while the caller scores.
    """

    def made(parts: Iterator[list[np.ndarray]]) -> Iterator[tuple[int, np.ndarray]]:
        first = 0
        for part in parts:
            rows = np.ascontiguousarray(side_by_side(part))
            rows = rows.reshape(len(rows), -1)
            if watch:
                watch.add(rows)
            yield first, rows
            first += len(rows)

    if (data := file.open_data) and not watch:
        # Whole numbers, which every stage takes for the rows that they stand for.
        yield from read_ahead((part.start, data.integers(part)) for part in data.batches("Scoring"))
        return
    size = max(1, (values or BLOCK_VALUES) // width)
    with (
        closing(read_ahead(file.parts(size, f"Scoring {file.path.name}"))) as parts,
        closing(read_ahead(made(parts))) as rows,
    ):
        yield from rows


def score_files(
    job: Callable[..., "Result"],
    shared: Any,
    files: Mapping[Path, tuple[Any, ...]],
    store: "Store",
    basis: str,
    workers: int = 0,
    scheduler: str | None = None,
    is_current: Callable[[Path, "Result"], bool] = lambda file, result: True,
) -> dict[Path, str]:
    """Run `job(shared, file, *arguments)` for each file, and return the key of each result in `store`.

    A stopped run goes on. A result is reused while `basis`, its arguments, the file and blindmap are
    unchanged and `is_current` holds. Workers must see the files at the same paths.
    """
    from blindmap.tasks import Shared, Task, run_tasks

    sent, basis, tasks = Shared(shared), result_key(basis, installed_code(*_READERS)), {}
    for file, arguments in files.items():
        path, stamp = file.absolute(), data_stamp(file)
        key = result_key(basis, str(path), stamp, repr(arguments))
        tasks[file] = Task(key, file.name, _score_file, (job, sent, path, stamp, *arguments))
        if key in store and not is_current(file, _facts(store, key)):
            store.path(key).unlink()
    failures = run_tasks(list(tasks.values()), store, workers=workers, scheduler=scheduler, doing="files")

    facts = {file: _facts(store, task.key) for file, task in tasks.items() if task.key not in failures}
    refused = {file: each["refused"] for file, each in facts.items() if "refused" in each}
    for file in refused:
        store.path(tasks[file].key).unlink()
    said = f"{len(refused) + len(failures):,} of {len(tasks):,} files were not scored; the others are saved."
    if refused:
        raise InputError(f"{said} {next(iter(refused.values()))}")
    if failed := next((task for task in tasks.values() if task.key in failures), None):
        raise ToolError(f"{said} {failed.label}: {failures[failed.key]}")
    if warned := {file: each["warnings"] for file, each in facts.items() if each["warnings"]}:
        file, warnings = next(iter(warned.items()))
        log.warning("%s of %s files gave warnings. %s: %s", len(warned), len(files), file.name, warnings)
    return {file: task.key for file, task in tasks.items()}


def _facts(store: "Store", key: str) -> "Result":
    return store.read(key, lambda array: False)


def _score_file(
    job: Callable[..., "Result"], shared: Any, file: Path, stamp: list[int], *arguments: Any
) -> "Result":
    """Bad input gives only `refused`, with the cause."""
    try:
        with hushed() as said:
            result = job(shared, file, *arguments)
        if data_stamp(file) != stamp:
            raise InputError("It changed while it was scored, or a worker has another file at that path.")
    except InputError as error:
        return {"refused": str(error) if file.name in str(error) else f"{file}: {error}"}
    warnings = (record.getMessage() for record in said.records if record.levelname == "WARNING")
    return result | {"warnings": " ".join(warnings)}
