"""What is known of each event besides its score: its place, its kinematics, and its files' columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.network_inputs import Inputs
from blindmap.data.observables import EVENT_FEATURES, JET_FEATURES, event_features, jet_features
from blindmap.data.sample import Sample
from blindmap.errors import InputError
from blindmap.labels import find, folded, listing
from blindmap.progress import log
from blindmap.scores import ScoreTable, is_weight, open_table, weight_column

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


def input_columns(wanted: Sequence[str], inputs: Inputs) -> dict[str, int]:
    """The place of each that is an input: x0, x1 and so on, or its own name."""
    places = {f"x{n}": n for n in range(inputs.size)} | {
        folded(name): n for n, name in enumerate(inputs.names)
    }
    return {name: places[folded(name)] for name in wanted if folded(name) in places}


def named_columns(
    wanted: Sequence[str],
    known: Mapping[str, np.ndarray],
    inputs: Inputs,
    files: Sequence[Path],
    where: np.ndarray,
    weight: str | None,
) -> dict[str, np.ndarray]:
    """Each is a `known` one, or a column of every file. `where` is as `places` gives it.

    Recorded events have no `weight`, so a file with nothing like one gives its events a weight of 1.
    """
    found = {
        name: known[find(name, known, "column")] for name in wanted if folded(name) in map(folded, known)
    }
    for name in (name for name in wanted if name not in found):
        found[name] = np.ones(len(where))
        for number, file in enumerate(files or [Path()]):
            with _table(file) as table:
                names, own = table.names if table else [], where[:, 0] == number
                if name == weight and not any(is_weight(x) or folded(x) == folded(name) for x in names):
                    continue
                column = find(name, [*known, *names, *inputs.labels], "column")
                assert table
                found[name][own] = table.numbers(column)[where[own, 1]]
    return found


def event_weight(files: Sequence[Path], given: str | None) -> str | None:
    """The column that weights these files' events: the one `given`, or else the one that they have."""
    chosen, every = set(), set()
    for file in files:
        with _table(file) as table:
            every |= set(table.names if table else ())
            chosen.add(weight_column(table.names if table else (), given, file))
    if len(chosen := chosen - {None}) > 1:
        return weight_column(map(str, chosen), None, "The data")
    weight = next(iter(chosen), None) if files else weight_column((), given, "")
    if weight and not (re.fullmatch(r"x\d+", weight) or folded(weight) in map(folded, every)):
        find(weight, sorted(every), "column of weights")
    if weight and not given:
        log.info("The events are weighted by %r. --weight none leaves them unweighted.", weight)
    return weight


@contextmanager
def _table(file: Path) -> Iterator[ScoreTable | None]:
    """None if the file has no column with one value an event."""
    suffix = file.suffix.lower()
    with ExitStack() as files:
        table = None
        for tree in ("Events", "tree") if suffix == ".root" else [None] if suffix in _TABLES else ():
            with suppress(InputError):
                table = table or files.enter_context(open_table(file, tree=tree))
        yield table


def require_unweighted(files: Sequence[Path], consent: str) -> None:
    """For a command that cannot weight events. `consent` is how to say that they are to count alike."""
    for file in files:
        with _table(file) as table:
            if found := list(filter(is_weight, table.names if table else ())):
                raise InputError(
                    f"{file} has {listing(found)}, and this command cannot weight events. To count them all "
                    f"alike, give {consent}."
                )
