"""The events of an audit: the user's files, else the design's test vectors, else random ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from blindmap.audit.file_task import FileReading, score_events, score_file
from blindmap.audit.gathering import AuditEvents, gather, is_small
from blindmap.comparison.run import RANDOM_EVENTS, bench_vectors, made_events
from blindmap.data.event_files import EventFile, chosen_columns
from blindmap.data.kinds import Kind
from blindmap.data.level1 import random_level1
from blindmap.data.readers.source import Contents
from blindmap.design import Design
from blindmap.files import result_key
from blindmap.progress import step
from blindmap.runner.files import Scorer, score_files
from blindmap.tasks import Store

SLOW_EVENTS = 100_000
# The share's inputs are in memory, so a wide network gets fewer events.
SLOW_VALUES = 1 << 25


def own_events(design: Design, reading: FileReading) -> AuditEvents:
    if reading.keeps_words:
        made = random_level1(reading.limit or RANDOM_EVENTS)
        contents = Contents({"random": made.rows()}, Kind.LEVEL1, made.origin, level1={"random": made})
    elif (rows := bench_vectors(design)) is not None:
        contents = Contents(
            {"vectors": rows[: reading.limit]}, Kind.FEATURES, f"the test vectors of {design.name}"
        )
    else:
        origin = "random numbers that span the inputs' ranges, since no --data was given"
        contents = Contents({"random": made_events(design, reading.limit)}, Kind.FEATURES, origin)
    path = Path(*contents.classes)
    result = score_events(EventFile.of(path, contents, design.inputs), reading)
    return gather({path: result}, lambda _, name: result[name], {}, {}, None)


def held_events(files: Sequence[Path], reading: FileReading) -> AuditEvents:
    """All of them are in memory, so every stage can run them all."""
    columns = chosen_columns(files, reading.inputs[0])
    result = {file: score_file(((), reading), file, columns[file]) for file in files}
    return gather(result, lambda file, name: result[file][name], {}, {}, None)


def default_share(size: int) -> int:
    """The events that the slow stages run, of many files of events with so many inputs."""
    return min(SLOW_EVENTS, SLOW_VALUES // size)


def scored_events(
    files: Sequence[Path],
    globbed: Mapping[Path, str],
    reading: FileReading,
    scorers: Mapping[str, tuple[Scorer, Sequence[str]]],
    share: int,
    store: Store,
    workers: int,
    scheduler: str | None,
) -> AuditEvents:
    """More events than memory holds, a file at a time. `scorers` has each design's readings of pT too."""
    # A power of two, so that a few more files seldom change what is stored of the others.
    reading = replace(reading, share=1 << (-(-share // len(files)) - 1).bit_length())
    basis = result_key([(scorer.key(), readings) for scorer, readings in scorers.values()], reading)
    columns = {file: (chosen,) for file, chosen in chosen_columns(files, reading.inputs[0]).items()}
    with step(f"Scoring {len(files):,} files"):
        keys = score_files(
            score_file, (list(scorers.values()), reading), columns, store, basis, workers, scheduler
        )
    result = {file: store.read(key, is_small) for file, key in keys.items()}
    stages = {name: (scorer.name, readings) for name, (scorer, readings) in scorers.items()}
    return gather(
        result, lambda file, name: store.read(keys[file], name.__eq__)[name], globbed, stages, share
    )
