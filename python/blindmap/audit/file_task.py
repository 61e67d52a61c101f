"""What is kept of one file of an audit: its scores and columns, and the inputs of the slow stages' share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.audit.recorded import as_read
from blindmap.audit.versions import level1_columns
from blindmap.data.arrays import require_small
from blindmap.data.event_files import EventFile, open_events
from blindmap.data.kinds import Kind
from blindmap.data.level1 import Level1Events
from blindmap.data.network_inputs import Inputs
from blindmap.data.sample import Sample
from blindmap.emulation.events import spread
from blindmap.errors import InputError
from blindmap.questions.columns import input_columns, kinematics, named_columns
from blindmap.questions.rates import Questions
from blindmap.runner.files import Scorer, blocks

BLOCK_VALUES = 1 << 20
Kept = dict[str, Any]
"""Arrays run over the file's events, class after class."""


@dataclass(frozen=True)
class FileReading:
    """How each file is read, and what is kept of it."""

    inputs: tuple[Inputs, ...]
    """Of the designs, which must all read a file alike."""
    limit: int | None = None
    menu_names: Path | None = None
    share: int | None = None
    """The most events whose inputs are kept, for the slow stages. None keeps them all."""
    keeps_words: bool = False
    questions: Questions | None = None
    """None if no columns are needed."""
    bits: tuple[str, ...] = ()
    keeps_all_bits: bool = False


def keep_file(
    asked: tuple[Sequence[tuple[Scorer, Sequence[str]]], FileReading], path: Path, columns: Any
) -> Kept:
    """`asked` has each scorer with its readings of pT, and `columns` chooses a table's inputs."""
    scorers, reading = asked

    def opened(inputs: Inputs) -> Any:
        return open_events(path, inputs, columns, reading.limit, reading.menu_names)

    with opened(reading.inputs[0]) as file:
        for inputs in reading.inputs[1:]:
            with opened(inputs) as other:
                if not all(map(np.array_equal, *(each.read_columns(slice(100)) for each in (file, other)))):
                    raise InputError(f"The designs read the events of {path} differently. Audit them apart.")
        return keep_events(file, reading, scorers)


def keep_events(
    file: EventFile, reading: FileReading, scorers: Sequence[tuple[Scorer, Sequence[str]]] = ()
) -> Kept:
    inputs, contents, count = reading.inputs[0], file.contents, len(file)
    level1 = contents.level1 if contents else {}
    if not count:
        raise InputError(f"{file.path} holds no events.")
    if reading.share is None:
        try:
            require_small(file.path, count * sum(each.nbytes for each in file.read_columns(slice(1))))
        except InputError as error:
            raise InputError(f"{error} So does an audit with --workers.") from error
    share, kind = spread(count, reading.share or count), contents.kind if contents else Kind.FEATURES
    origin = file.origin + (", as the design reads them" if kind is Kind.JETS else "")
    kept: Kept = {"origin": origin, "sizes": file.sizes, "share": share, "kind": kind}
    known, of_inputs = dict[str, np.ndarray](), dict[str, int]()
    if reading.questions:
        of_inputs = input_columns(reading.questions.columns, inputs)
        known, kept["searched"] = _columns(file, reading.questions, of_inputs, inputs)

    parts: dict[str, list[np.ndarray]] = {}
    for first, rows in blocks(file, inputs.size, values=BLOCK_VALUES):
        chosen = share[slice(*np.searchsorted(share, [first, first + len(rows)]))] - first
        found = {
            "rows": rows[chosen],
            **{f"input {name}": rows[:, at].copy() for name, at in of_inputs.items()},
        }
        for number, (scorer, readings) in enumerate(scorers):
            for pt in readings:
                found[f"scores {number} {pt}"] = _shortest(scorer.scores(as_read(rows, pt), first))
        for name, values in found.items():
            parts.setdefault(name, []).append(values)

    known |= {name: np.concatenate(parts.pop(f"input {name}")) for name in of_inputs}
    kept |= {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    kept |= {"columns": list(known), **{f"column {n}": values for n, values in enumerate(known.values())}}
    if reading.keeps_words:
        groups = [each.words() for each in level1.values()]
        if not groups:
            raise InputError(
                "The RTL reads the Global Trigger's words, so all the data must be Level-1 events."
            )
        kept |= {
            f"words {kind}": np.concatenate([each[kind] for each in groups])[share] for kind in groups[0]
        }
    return kept | _decisions(list(level1.values()), reading)


def _columns(
    file: EventFile, questions: Questions, of_inputs: Mapping[str, int], inputs: Inputs
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The kinematics and whatever the questions name, but for inputs; and the names of the kinematics."""
    contents, known, more = file.contents, dict[str, np.ndarray](), dict[str, np.ndarray]()
    rows = (
        np.concatenate(list(contents.rows.values())) if contents and contents.rows else np.arange(len(file))
    )
    if contents and contents.level1:
        known, bits = level1_columns(contents.level1)
        groups = list(contents.level1.values())
        more = {
            name: np.concatenate([x.columns[name] for x in groups])
            for name in groups[0].columns.keys() - bits
        }
        more |= bits | {name: np.concatenate([each.bit(name) for each in groups]) for name in questions.menu}
    elif contents:
        classes = np.repeat(list(file.sizes), list(file.sizes.values()))
        numbers = np.concatenate([np.arange(size) for size in file.sizes.values()])
        known = kinematics(Sample(contents.classes, contents.kind, file.origin), classes, numbers)
    wanted, where = [name for name in questions.columns if name not in of_inputs], np.c_[0 * rows, rows]
    return known | named_columns(wanted, known | more, inputs, [file.path], where, questions.weight), list(
        known
    )


def _shortest(scores: np.ndarray) -> np.ndarray:
    """As float32, if that is exact."""
    with np.errstate(over="ignore"):
        short = scores.astype(np.float32)
    return short if np.array_equal(short, scores) else scores


def _decisions(classes: Sequence[Level1Events], reading: FileReading) -> Kept:
    kept: Kept = {"level1": []}
    for number, events in enumerate(classes):
        named = [events.bit_name(bit) for bit in reading.bits if events.has_bits]
        bits = [name for name in events.bits if reading.keeps_all_bits or name in named]
        facts = {"where": events.where, "menu": dict(events.menu), "numbered": events.numbered}
        kept["level1"].append(facts | {"named": named, "bits": bits})
        kept[f"bx {number}"] = events.bx
        kept |= {f"bit {number} {n}": events.bits[name] for n, name in enumerate(bits)}
    return kept
