"""Events by class, from the shipped jets or from users' files, and their split."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import numpy as np

from blindmap.data.event_files import read_events
from blindmap.data.kinds import Kind
from blindmap.data.network_inputs import Inputs
from blindmap.data.readers.source import Contents, joined_shape, require_few
from blindmap.errors import InputError
from blindmap.files import content_key
from blindmap.labels import folded, listing

MIN_EVENTS = 5
REFERENCE_NAMES = ("qcd", "background", "bkg", "reference", "label_0")
RECORDED_NAMES = ("data", "zerobias", "minbias", "dijet")


@dataclass(frozen=True)
class Sample:
    classes: Mapping[str, np.ndarray]
    kind: Kind
    origin: str
    shipped: bool = False
    sources: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(events, 2) for each class: the number of an event's file, and its row there."""
    shape: tuple[int, ...] = ()
    """Of one event of plain features, before it was flattened."""
    names: tuple[str, ...] = ()
    """Of plain features that are a table's columns."""

    @property
    def are_jets(self) -> bool:
        return self.kind is Kind.JETS

    def reference(self, wanted: str | None) -> str:
        """The background class: the one asked for, or the one with a usual name for it."""
        return reference_class(self.classes, wanted)


def reference_class(classes: Iterable[str], wanted: str | None) -> str:
    """The class that is asked for, the only one, or the only one whose whole name is a usual one."""
    names = list(classes)
    if wanted in names or (not wanted and len(names) == 1):
        return wanted or names[0]
    for usual in [(folded(wanted),)] if wanted else (REFERENCE_NAMES, RECORDED_NAMES):
        if len(matches := [name for name in names if folded(name) in usual]) == 1:
            return matches[0]
        if matches:
            break
    problem = f"There is no class {wanted!r}." if wanted else "Which class is the background?"
    raise InputError(f"{problem} Give --reference with one of: {', '.join(names)}.")


def shipped_jets(name: str = "qcd_top") -> Path:
    return Path(str(resources.files(__package__) / "samples" / f"{name}.npz"))


def load_sample(
    paths: Sequence[Path],
    limit: int | None = None,
    inputs: Inputs | None = None,
    globbed: Mapping[Path, str] | None = None,
) -> Sample:
    """Classes of one name in several files are joined. `limit` is the most events of a class from a file.

    With `inputs` the files are read for that design. Without, they are for training, and all is float32.
    `globbed` has the class of each file that a glob matched, unless the file names its own.
    """
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A data file is given twice, which would put the same events in several splits.")
    files = [read_events(path, inputs, limit) for path in paths or [shipped_jets()]]
    kinds = sorted({file.kind for file in files})
    if kinds == [Kind.LEVEL1, Kind.FEATURES]:
        del kinds[1]
    if len(kinds) > 1:
        raise InputError(f"Some data files hold {kinds[0]} and others {kinds[1]}. Give one kind.")
    shapes = {str(path): file.shape for path, file in zip(paths, files, strict=False) if file.shape}
    shape = joined_shape(shapes, "The data") if shapes else ()
    names = next((file.names for file in files if file.names), ())
    parts: dict[str, list[np.ndarray]] = {}
    sources: dict[str, np.ndarray] = {}
    for number, file in enumerate(files):
        glob = globbed and list(file.classes) == [paths[number].stem] and globbed.get(paths[number])
        for own, events in file.classes.items():
            name, rows = glob or own, file.rows[own] if file.rows else np.arange(len(events))
            where = np.column_stack([np.full(len(rows), number), rows])
            sources[name] = np.vstack([sources.get(name, where[:0]), where])
            events = events[:, _column_order(file, names)] if file.names else events
            parts.setdefault(name, []).append(events if inputs else events.astype(np.float32, copy=False))
    widths = {events.shape[1] for group in parts.values() for events in group}
    if kinds != [Kind.JETS] and len(widths) > 1:
        raise InputError(f"Every array needs the same number of features an event, unlike {sorted(widths)}.")
    classes = {name: _joined(group, max(widths)) for name, group in parts.items()}
    require_few(len(classes), "The data")
    for name, events in classes.items():
        if len(events) < MIN_EVENTS:
            raise InputError(
                f"Class {name!r} has {len(events)} events; splitting needs at least {MIN_EVENTS}."
            )
    origin = "; ".join(file.origin for file in files)
    return Sample(classes, kinds[0], origin, not paths, sources, shape, names)


def _column_order(file: Contents, names: Sequence[str]) -> list[int]:
    if set(file.names) != set(names):
        raise InputError(
            f"{file.origin} has the columns {listing(file.names)}, and another {listing(names)}."
        )
    return [file.names.index(name) for name in names]


def split(name: str, events: int, training: bool = True) -> dict[str, np.ndarray]:
    """Disjoint row numbers of one class: 40% training, 40% calibration and 20% evaluation.

    Without training, its share goes to the others. The draw depends only on the class's name and size.
    """
    order = np.random.default_rng(int(content_key(name), 16)).permutation(events)
    first = events * 2 // 5 if training else 0
    parts = np.split(order, [first, first + (events - first) * 2 // 3])
    return dict(zip(("training", "calibration", "evaluation"), map(np.sort, parts), strict=True))


def _joined(parts: list[np.ndarray], width: int) -> np.ndarray:
    if len(parts) == 1 and parts[0].shape[1] == width:
        return parts[0]
    return np.concatenate([np.pad(p, [(0, 0), (0, width - p.shape[1]), (0, 0)][: p.ndim]) for p in parts])
