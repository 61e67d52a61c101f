"""What is known of each event besides its score: its place, its kinematics, and its files' columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.observables import EVENT_FEATURES, JET_FEATURES, event_features, jet_features
from blindmap.data.sample import Sample
from blindmap.labels import find, folded

BLOCK_EVENTS = 2000
_TABLES = (".npz", ".h5", ".hdf5", ".hdf", ".root", ".parquet")


def kinematics(sample: Sample, classes: np.ndarray, numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Of the events with these classes and numbers within them. Plain features have none."""
    if sample.kind not in (Kind.JETS, Kind.OBJECTS):
        return {}
    names, function = (JET_FEATURES, jet_features) if sample.are_jets else (EVENT_FEATURES, event_features)
    values = np.empty((len(classes), len(names) + 1))
    for name, events in sample.classes.items():
        rows = np.flatnonzero(classes == name)
        for part in np.array_split(rows, len(rows) // BLOCK_EVENTS + 1) if len(rows) else ():
            values[part] = np.column_stack(
                [events[numbers[part], :, 0].sum(axis=1), function(events[numbers[part]])]
            )
    return dict(zip(("pt" if sample.are_jets else "sum_pt", *names), values.T, strict=True))


def places(sample: Sample, classes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(events, 2): the number of each event's file, and its row there."""
    found = np.column_stack([np.zeros_like(numbers), numbers])
    for name, source in sample.sources.items():
        found[classes == name] = source[numbers[classes == name]]
    return found


def named_columns(
    wanted: Sequence[str],
    known: dict[str, np.ndarray],
    files: Sequence[Path],
    where: np.ndarray,
    rows: np.ndarray,
) -> dict[str, np.ndarray]:
    """Each is a `known` one, x0, x1 and so on for the network's inputs `rows`, or a column of every file."""
    from blindmap.scores import open_table

    known, found = known | {f"x{n}": rows[:, n] for n in range(rows.shape[1])}, {}
    for name in wanted:
        if (
            folded(name) in map(folded, known)
            or not files
            or any(f.suffix.lower() not in _TABLES for f in files)
        ):
            found[name] = known[find(name, known, "column")]
            continue
        found[name] = np.empty(len(where))
        for number, file in enumerate(files):
            with open_table(file) as table:
                found[name][where[:, 0] == number] = table.numbers(name)[where[where[:, 0] == number, 1]]
    return found
