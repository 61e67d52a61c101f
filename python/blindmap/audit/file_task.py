"""What a worker does with one file of an audit: score it, and keep only what the statistics need."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.audit.events import AuditEvents, read_features, read_level1_files, standardized
from blindmap.data.arrays import map_array
from blindmap.data.inputs.file import NumpyInputs
from blindmap.data.level1 import Level1Events
from blindmap.data.read_ahead import read_ahead
from blindmap.data.readers import read_file
from blindmap.data.sample import Sample
from blindmap.deploy.agreement import spread
from blindmap.deploy.questions import Questions
from blindmap.design import Design
from blindmap.discriminant import ScoreRule
from blindmap.errors import InputError
from blindmap.files.keys import file_stamp
from blindmap.tasks import Result

BLOCK_VALUES = 1 << 20
HIGHEST_EVENTS = 16
Block = tuple[AuditEvents, np.ndarray]
"""Some of a file's events, and their inputs."""


@dataclass(frozen=True)
class Scorer:
    """One design, as little of it as a worker needs."""

    design: Design
    stage: str
    rule: ScoreRule
    scaling: Mapping[str, Any] | None
    reads_float32: bool
    readings: tuple[str, ...]

    def __call__(self, inputs: np.ndarray, threads: int, first_row: int) -> np.ndarray:
        rows = standardized(inputs, self.scaling)
        read = rows.astype(np.float32, copy=False) if self.reads_float32 else rows
        scores = self.rule(rows, self.design.score(read, self.stage, threads, first_row))
        with np.errstate(over="ignore"):
            short = scores.astype(np.float32)
        return short if np.array_equal(short, scores) else scores


@dataclass(frozen=True)
class FileReading:
    """How each file is read, and what is kept of it."""

    kind: str
    """"level1", "inputs" for arrays of the network's own, or "features"."""
    size: int
    limit: int | None
    menu_names: Path | None
    share: int
    """The most events whose inputs are kept, for the slow stages."""
    keeps_words: bool
    questions: Questions | None
    """None if no columns are needed."""
    bits: tuple[str, ...]
    keeps_all_bits: bool


def score_file(
    scorers: Sequence[Scorer], reading: FileReading, file: Path, stamp: list[int], threads: int
) -> Result:
    """Arrays run over the file's events, class after class. Bad input gives only `refused`, with why."""
    try:
        result = _scored(scorers, reading, file, threads)
        if file_stamp(file) != stamp:
            raise InputError("It changed during the audit, or a worker has another file at that path.")
    except InputError as error:
        return {"refused": str(error) if file.name in str(error) else f"{file}: {error}"}
    return result


def _scored(scorers: Sequence[Scorer], reading: FileReading, file: Path, threads: int) -> Result:
    parts: dict[str, list[np.ndarray]] = {}
    events, blocks = _opened(file, reading)
    share, first = spread(sum(events.sizes.values()), reading.share), 0
    result: Result = {"origin": events.origin, "sizes": events.sizes, "share": share}
    result["is_level1"] = bool(events.level1)
    result["has_bits"] = any(each.has_bits for each in events.level1.values())
    result["kind"] = events.sample and str(events.sample.kind)
    for block, inputs in read_ahead(blocks):
        if inputs.shape[1] != reading.size:
            name = scorers[0].design.name
            raise InputError(f"{name} takes {reading.size:,} numbers an event, not {inputs.shape[1]:,}.")
        chosen = share[slice(*np.searchsorted(share, [first, first + len(inputs)]))] - first
        kept = {"rows": inputs[chosen]}
        if reading.keeps_words:
            kept |= {f"words {kind}": words for kind, words in (block.words(chosen) or {}).items()}
        for number, scorer in enumerate(scorers):
            for pt in scorer.readings:
                read = inputs if pt == "half" else block.inputs(pt)
                kept[f"scores {number} {pt}"] = scorer(read, threads, first)
            highest = _highest(kept[f"scores {number} half"], chosen)
            kept[f"highest {number}"] = inputs[highest]
            kept[f"highest scores {number}"] = kept[f"scores {number} half"][highest]
        if reading.questions:
            rows = standardized(inputs, scorers[0].scaling)
            columns, result["searched"] = block.columns(rows, reading.questions, [file])
            result["columns"] = list(columns)
            kept |= {f"column {n}": values.copy() for n, values in enumerate(columns.values())}
        for name, values in kept.items():
            parts.setdefault(name, []).append(values)
        first += len(inputs)
    result |= {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    for number in range(len(scorers)):
        order = np.argsort(result.pop(f"highest scores {number}"), kind="stable")[-HIGHEST_EVENTS:]
        result[f"highest {number}"] = result[f"highest {number}"][order]
    if reading.bits or reading.keeps_all_bits:
        result |= _decisions(list(events.level1.values()), reading)
    return result


def _opened(file: Path, reading: FileReading) -> tuple[AuditEvents, Iterator[Block]]:
    """The file's events, and the same in blocks. Only an array of inputs is never in memory whole."""
    if reading.kind == "inputs":
        mapped = map_array(file)[: reading.limit]
        return AuditEvents(file.name, {file.stem: mapped}), _array_blocks(file, len(mapped), reading.size)
    if reading.kind == "level1":
        events = read_level1_files([file], reading.menu_names, reading.limit)
    else:
        found = read_file(file, reading.limit)
        sources = {name: np.column_stack([np.zeros_like(at), at]) for name, at in (found.rows or {}).items()}
        events = read_features(Sample(found.classes, found.kind, found.origin, False, sources), reading.size)
    if not sum(events.sizes.values()):
        raise InputError("It holds no events.")
    return events, iter([(events, events.inputs())])


def _array_blocks(file: Path, events: int, size: int) -> Iterator[Block]:
    inputs, most = NumpyInputs(file), max(1, BLOCK_VALUES // size)
    for first in range(0, events, most):
        # A copy, so that it is this thread that waits for the disk.
        rows = inputs.read(slice(first, min(first + most, events))).copy().reshape(-1, size)
        yield AuditEvents(file.name, {file.stem: rows}), rows


def _highest(scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Events that fire may be too rare to be `chosen`. This gives the highest of each of a few stretches."""
    size = -(-len(scores) // HIGHEST_EVENTS)
    tops = [first + int(scores[first : first + size].argmax()) for first in range(0, len(scores), size)]
    return np.setdiff1d(tops, chosen)


def _decisions(classes: Sequence[Level1Events], reading: FileReading) -> Result:
    result: Result = {"level1": []}
    for number, events in enumerate(classes):
        named = [events.bit_name(bit) for bit in reading.bits if events.has_bits]
        bits = [name for name in events.bits if reading.keeps_all_bits or name in named]
        facts = {"where": events.where, "menu": dict(events.menu), "numbered": events.numbered}
        result["level1"].append(facts | {"named": named, "bits": bits})
        result[f"bx {number}"] = events.bx
        result |= {f"bit {number} {n}": events.bits[name] for n, name in enumerate(bits)}
    return result
