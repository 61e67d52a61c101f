"""An audit of more events than memory holds: files are scored one by one, and a stopped run goes on."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from blindmap.audit.census import Census
from blindmap.audit.deployed import DeployedDesign, scaling_of
from blindmap.audit.designs import Audited
from blindmap.audit.events import AuditEvents, data_kind, needs_words
from blindmap.audit.file_task import FileReading, Scorer, score_file
from blindmap.audit.gathering import gather, is_small
from blindmap.audit.options import AuditOptions
from blindmap.audit.recorded import READINGS
from blindmap.design import WrittenDesign
from blindmap.design.kept_projects import EmulatedProject
from blindmap.errors import InputError, ToolError
from blindmap.files import result_key
from blindmap.files.code import installed_code
from blindmap.files.keys import file_stamp
from blindmap.progress import step
from blindmap.tasks import Result, Shared, Store, Task, run_tasks

SLOW_EVENTS = 100_000
# The share's inputs are in memory, so a wide network gets fewer events.
SLOW_VALUES = 1 << 25
STORE_NAME = "scored"
_READERS = ("numpy", "h5py", "uproot", "awkward", "pyarrow")


def score_files(
    options: AuditOptions, designs: Sequence[Audited], is_compared: bool
) -> tuple[AuditEvents, Census]:
    """The share of events that the slow stages run, and what was kept of them all."""
    size, files = designs[0].design.graph.input_size, options.data
    for design in (each.design for each in designs if each.design.graph.input_size != size):
        raise InputError(f"{design.name} takes {design.graph.input_size:,} numbers an event, not {size:,}.")
    scorers = [_scorer(each, options) for each in designs]
    share = options.hls_events or max(
        min(SLOW_EVENTS, SLOW_VALUES // size), options.rtl_events or 1, options.vendor_events or 1
    )
    kind = data_kind(options, designs)
    reading = FileReading(
        kind,
        size,
        options.events,
        options.menu_names and options.menu_names.absolute(),
        # A power of two, so that a few more files seldom change what is kept of the others.
        1 << (-(-share // len(files)) - 1).bit_length(),
        needs_words(designs),
        options.questions if is_compared else None,
        tuple(bit for each in designs for bit in each.bits),
        kind == "level1" and sum(each.is_version for each in designs) > 1,
    )
    basis, shared = result_key(list(map(_key, scorers)), reading, installed_code(*_READERS)), Shared(scorers)
    threads = 1 if options.workers or options.scheduler else options.threads
    tasks = []
    for file in map(Path.absolute, files):
        stamp = file_stamp(file)
        key = result_key(basis, str(file), stamp)
        tasks.append(Task(key, file.name, score_file, (shared, reading, file, stamp, threads)))
    store = Store(options.out / STORE_NAME)
    with step(f"Scoring {len(files):,} files"):
        failures = run_tasks(
            tasks, store, workers=options.workers or 0, scheduler=options.scheduler, doing="files"
        )
    results = [store.read(task.key, is_small) for task in tasks if task.key not in failures]
    _require_all(tasks, failures, results, store)
    stages = {each.design.name: scorer for each, scorer in zip(designs, scorers, strict=True)}
    keys = {file: task.key for file, task in zip(files, tasks, strict=True)}
    return gather(
        results, lambda file, name: store.read(keys[file], name.__eq__)[name], options, stages, share
    )


def _scorer(audited: Audited, options: AuditOptions) -> Scorer:
    design, stage = audited.design, "emulator" if "emulator" in audited.stages else "hls"
    if stage == "hls" and options.hls_events:
        raise InputError(
            f"{design.name} has no emulator stage, so its C++ scores every event. Leave out --hls-events."
        )
    return Scorer(
        EmulatedProject(design.graph, design.name)
        if stage == "emulator"
        else WrittenDesign(design.hls, Path(), design.name),
        stage,
        audited.rule,
        scaling_of(design),
        isinstance(design, DeployedDesign) and "quantized" in audited.stages,
        tuple(READINGS) if audited.bits else ("half",),
    )


def _key(scorer: Scorer) -> str:
    project: Any = scorer.design.hls
    sources = (project.files, getattr(project, "settings", None)) if project else None
    return result_key(vars(scorer) | {"design": scorer.design.graph}, sources)


def _require_all(
    tasks: Sequence[Task], failures: dict[str, str], results: Sequence[Result], store: Store
) -> None:
    finished = [task for task in tasks if task.key not in failures]
    refused = {t.key: each["refused"] for t, each in zip(finished, results, strict=True) if "refused" in each}
    for key in refused:
        store.path(key).unlink()
    said = f"{len(refused) + len(failures):,} of {len(tasks):,} files were not scored; the others are kept."
    if refused:
        raise InputError(f"{said} {next(iter(refused.values()))}")
    for task in (task for task in tasks if task.key in failures):
        raise ToolError(f"{said} {task.label}: {failures[task.key]}")
    if len(kinds := Counter(each["kind"] for each in results)) > 1:
        raise InputError(f"The data files hold different kinds of event: {', '.join(kinds)}.")
