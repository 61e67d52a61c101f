"""One file of an audit: its scores and columns, and the inputs of the slow stages' share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.audit import file_level1 as level1
from blindmap.audit.recorded import MUON_PHI, as_read
from blindmap.data.arrays import require_small
from blindmap.data.event_files import EventFile, open_events
from blindmap.data.kinds import Kind
from blindmap.data.level1.prescales import Menu
from blindmap.data.network_inputs import Inputs
from blindmap.data.sample import Sample
from blindmap.emulation.events import spread
from blindmap.errors import InputError
from blindmap.questions.columns import input_columns, kinematics, named_columns
from blindmap.questions.rates import Questions
from blindmap.runner.files import Scorer, blocks

BLOCK_VALUES = 1 << 20
FileResult = dict[str, Any]
"""Arrays run over the file's events, class after class."""


@dataclass(frozen=True)
class FileReading:
    """How each file is read, and what is stored of it."""

    inputs: tuple[Inputs, ...]
    """Of the designs, which must all read a file alike."""
    limit: int | None = None
    menu_names: Path | None = None
    share: int | None = None
    """The most events whose inputs are stored, for the slow stages. None keeps them all."""
    keeps_words: bool = False
    questions: Questions | None = None
    """None if no columns are needed."""
    bits: tuple[str, ...] = ()
    menu: Menu = field(default_factory=Menu)


def score_file(
    asked: tuple[Sequence[tuple[Scorer, Sequence[str]]], FileReading], path: Path, columns: Any
) -> FileResult:
    """`asked` has each scorer with its readings of pT, and `columns` chooses a table's inputs."""
    scorers, reading = asked

    def opened(inputs: Inputs) -> Any:
        return open_events(path, inputs, columns, reading.limit, reading.menu_names)

    with opened(reading.inputs[0]) as file:
        for inputs in reading.inputs[1:]:
            with opened(inputs) as other:
                if not all(map(np.array_equal, *(each.read_columns(slice(100)) for each in (file, other)))):
                    raise InputError(f"The designs read the events of {path} differently. Audit them apart.")
        return score_events(file, reading, scorers)


def score_events(
    file: EventFile, reading: FileReading, scorers: Sequence[tuple[Scorer, Sequence[str]]] = ()
) -> FileResult:
    inputs, contents, count = reading.inputs[0], file.contents, len(file)
    if not count:
        raise InputError(f"{file.path} holds no events.")
    if reading.share is None:
        try:
            require_small(file.path, count * sum(each.nbytes for each in file.read_columns(slice(1))))
        except InputError as error:
            raise InputError(f"{error} So does an audit with --workers.") from error
    share, kind = spread(count, reading.share or count), contents.kind if contents else Kind.FEATURES
    origin = file.origin + (", as the design reads them" if kind is Kind.JETS else "")
    result: FileResult = {"origin": origin, "sizes": file.sizes, "share": share}
    result |= {"kind": Kind.LEVEL1 if file.open_data else kind, "is_open_data": bool(file.open_data)}
    result |= level1.decisions(file, reading.bits, reading.menu, reading.menu_names)
    known, of_inputs = dict[str, np.ndarray](), dict[str, int]()
    if reading.questions:
        of_inputs = input_columns(reading.questions.columns, inputs)
        known, result["searched"] = _columns(file, reading, of_inputs)

    parts: dict[str, list[np.ndarray]] = {}
    station = level1.station_phi(file) if reading.bits else None
    for first, rows in blocks(file, inputs.size, values=BLOCK_VALUES):
        chosen = share[slice(*np.searchsorted(share, [first, first + len(rows)]))] - first
        found = {"rows": np.asarray(rows[chosen])}
        phi = None if station is None else station[first : first + len(rows)]
        if reading.bits and result["kind"] is Kind.LEVEL1:
            found["station phi"] = found["rows"][:, MUON_PHI] if phi is None else phi[chosen]
        if of_inputs:
            rows = np.asarray(rows)
            found |= {f"input {name}": rows[:, at].copy() for name, at in of_inputs.items()}
        for number, (scorer, readings) in enumerate(scorers):
            for pt in readings:
                found[f"scores {number} {pt}"] = _shortest(scorer.scores(as_read(rows, pt, phi), first))
        for name, values in found.items():
            parts.setdefault(name, []).append(values)

    known |= {name: np.concatenate(parts.pop(f"input {name}")) for name in of_inputs}
    result |= level1.concatenated(parts)
    result |= {"columns": list(known), **{f"column {n}": values for n, values in enumerate(known.values())}}
    return result | (level1.words(file, share) if reading.keeps_words else {})


def _columns(
    file: EventFile, reading: FileReading, of_inputs: Mapping[str, int]
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The kinematics and whatever the questions name, but for inputs; and the names of the kinematics."""
    contents, known, more = file.contents, dict[str, np.ndarray](), dict[str, np.ndarray]()
    questions, inputs = reading.questions or Questions(), reading.inputs[0]
    wanted = [name for name in questions.columns if name not in of_inputs]
    if level1.classes(file):
        known, more = level1.columns(file, wanted, questions.menu, reading.menu_names)
    elif contents:
        classes = np.repeat(list(file.sizes), list(file.sizes.values()))
        numbers = np.concatenate([np.arange(size) for size in file.sizes.values()])
        known = kinematics(Sample(contents.classes, contents.kind, file.origin), classes, numbers)
    if not wanted:
        return known, list(known)
    rows = (
        np.concatenate(list(contents.rows.values())) if contents and contents.rows else np.arange(len(file))
    )
    named = named_columns(wanted, known | more, inputs, [file.path], np.c_[0 * rows, rows], questions.weight)
    return known | named, list(known)


def _shortest(scores: np.ndarray) -> np.ndarray:
    """As float32, if that is exact."""
    with np.errstate(over="ignore"):
        short = scores.astype(np.float32)
    return short if np.array_equal(short, scores) else scores
