"""Score many files of events on Dask's workers. Each gets a file of outputs, and a stopped run goes on."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from blindmap.data.inputs import format_of, open_inputs
from blindmap.design import Design
from blindmap.discriminant import ScoreRule
from blindmap.errors import InputError, ToolError
from blindmap.files import result_key, sole_use
from blindmap.files.atomic import remove_partials
from blindmap.files.code import installed_code
from blindmap.files.globs import MAX_FILES
from blindmap.files.keys import file_stamp
from blindmap.predict_file import count_events, score_file
from blindmap.progress import hushed, log, track
from blindmap.tasks import Shared, Store, Task, run_tasks
from blindmap.tasks.store import Result


def output_name(events: Path) -> str:
    """Of the .npy file that holds the outputs of these events."""
    return events.name if format_of(events) == "npy" else f"{events.stem}.npy"


def require_places(files: Sequence[Path], out: Path) -> None:
    """Refuse files whose outputs, which take their names, could not all lie in the folder `out`."""
    if len(files) > MAX_FILES:
        raise InputError(f"There are {len(files):,} files of events, and one run takes {MAX_FILES:,}.")
    if out.is_file() or out.suffix == ".npy":
        raise InputError(f"For several files, or on workers, --out is a folder, and not {out}.")
    if repeated := [name for name, count in Counter(map(output_name, files)).items() if count > 1]:
        names = " and ".join(sorted({file.name for file in files if output_name(file) == repeated[0]}))
        raise InputError(
            f"Two files are named {names}, so their outputs would have one name. Score them apart."
        )
    if out.resolve() in {file.absolute().parent.resolve() for file in files}:
        raise InputError(f"The outputs would replace the events in {out}. Choose another folder.")


def score_files(
    design: Design,
    files: Sequence[Path],
    out: Path,
    stage: str,
    threads: int = 1,
    rule: ScoreRule | None = None,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    columns: Sequence[str] = (),
) -> dict[Path, int]:
    """Write `out`/NAME.npy for each file, as `score_file` does, and return how many events each holds.

    Workers must see the files and `out` at the same paths.
    """
    require_places(files, out)
    design.require_stage(stage)
    # The first file of a format names the columns of the rest, which may store them in another order.
    named: dict[str, tuple[str, ...]] = {}
    chosen = {}
    for file in track(files, "Checking files", len(files)):
        with open_inputs(file, named.get(format_of(file)) or columns) as inputs:
            count_events(design, inputs)
            chosen[file] = named[format_of(file)] = inputs.columns
    store, shared = Store(out / "kept"), Shared(design)
    # The graph names the emulator's outputs, and no other stage's: those are scored anew by each run.
    is_kept = stage == "emulator"
    basis = result_key(design.graph, design.has_network, rule, installed_code()) if is_kept else None
    tasks = {
        file: Task(
            result_key(basis, str(file.absolute()), file_stamp(file), chosen[file]),
            file.name,
            _score,
            (shared, file.absolute(), out.absolute() / output_name(file), stage, threads, rule, chosen[file]),
        )
        for file in files
    }
    with sole_use(out):
        for file, task in tasks.items():
            stamp = file_stamp(out / output_name(file))
            if task.key in store and (not basis or store[task.key]["stamp"] != stamp):
                store.path(task.key).unlink()
        failures = run_tasks(list(tasks.values()), store, workers=workers, scheduler=scheduler, doing="files")
        remove_partials(out, set(map(output_name, files)))
    if failures:
        first = next(task for task in tasks.values() if task.key in failures)
        raise ToolError(
            f"{len(failures):,} of {len(files):,} files were not scored. {first.label}: {failures[first.key]}"
        )
    results = {file: store[task.key] for file, task in tasks.items()}
    if warned := [(file, result["warnings"]) for file, result in results.items() if result["warnings"]]:
        file, warnings = warned[0]
        log.warning(
            "%s of %s files gave warnings. %s: %s", len(warned), len(files), file.name, " ".join(warnings)
        )
    return {file: result["events"] for file, result in results.items()}


def _score(
    design: Design,
    events: Path,
    out: Path,
    stage: str,
    threads: int,
    rule: ScoreRule | None,
    columns: Sequence[str],
) -> Result:
    with hushed() as said:
        count = score_file(design, events, out, stage, threads, rule, columns)
    warnings = [record.getMessage() for record in said.records if record.levelname == "WARNING"]
    return {"events": count, "stamp": file_stamp(out), "warnings": warnings}
