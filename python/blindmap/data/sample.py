"""Events by class, from the shipped jets or from users' files, and their split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from math import prod
from pathlib import Path

import numpy as np

from blindmap.data.arrays import map_array, require_small
from blindmap.data.kinds import Kind
from blindmap.data.readers import read_file, require_file
from blindmap.data.readers.source import Contents, require_few
from blindmap.errors import InputError
from blindmap.files import content_key

MIN_EVENTS = 5
REFERENCE_NAMES = ("qcd", "background", "bkg", "reference", "label_0")


@dataclass(frozen=True)
class Sample:
    classes: Mapping[str, np.ndarray]
    kind: Kind
    origin: str
    shipped: bool = False
    sources: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(events, 2) for each class: the number of an event's file, and its row there."""

    @property
    def are_jets(self) -> bool:
        return self.kind is Kind.JETS

    def reference(self, wanted: str | None) -> str:
        """The ordinary class: the one asked for, or the one with a usual name for it."""
        known = {name.strip().lower(): name for name in self.classes}
        for name in [wanted.strip().lower()] if wanted else REFERENCE_NAMES:
            if name in known:
                return wanted if wanted and wanted in self.classes else known[name]
        if not wanted and len(self.classes) == 1:
            return next(iter(self.classes))
        problem = f"There is no class {wanted!r}." if wanted else "Which class is the ordinary one?"
        raise InputError(f"{problem} Give --reference with one of: {', '.join(self.classes)}.")


def shipped_jets(name: str = "qcd_top") -> Path:
    return Path(str(resources.files(__package__) / "samples" / f"{name}.npz"))


def load_sample(paths: Sequence[Path], limit: int | None = None, size: int | None = None) -> Sample:
    """Classes of one name in several files are joined. `limit` is the most events of a class from a file.

    An .npy whose events have `size` numbers holds a network's own inputs, whatever else its shape could mean.
    """
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A data file is given twice, which would put the same events in several splits.")
    files = [_own_inputs(path, limit, size) or read_file(path, limit) for path in paths or [shipped_jets()]]
    if len(kinds := sorted({file.kind for file in files})) > 1:
        raise InputError(f"Some data files hold {kinds[0]} and others {kinds[1]}. Give one kind.")
    parts: dict[str, list[np.ndarray]] = {}
    sources: dict[str, np.ndarray] = {}
    for number, file in enumerate(files):
        for name, events in file.classes.items():
            rows = file.rows[name] if file.rows else np.arange(len(events))
            where = np.column_stack([np.full(len(rows), number), rows])
            sources[name] = np.vstack([sources.get(name, where[:0]), where])
            parts.setdefault(name, []).append(events)
    widths = {name: events.shape[1] for name, group in parts.items() for events in group}
    width = max(events.shape[1] for group in parts.values() for events in group)
    if kinds == [Kind.FEATURES] and any(e.shape[1] != width for group in parts.values() for e in group):
        raise InputError(f"Every array needs the same number of features an event, unlike {widths}.")
    classes = {name: _joined(group, width) for name, group in parts.items()}
    require_few(len(classes), "The data")
    for name, events in classes.items():
        if len(events) < MIN_EVENTS:
            raise InputError(
                f"Class {name!r} has {len(events)} events; splitting needs at least {MIN_EVENTS}."
            )
    return Sample(classes, kinds[0], "; ".join(file.origin for file in files), not paths, sources)


def _own_inputs(path: Path, limit: int | None, size: int | None) -> Contents | None:
    if size is None or path.suffix.lower() != ".npy":
        return None
    require_file(path)
    events = map_array(path)[:limit] if map_array(path).ndim > 2 else None
    if (
        events is None
        or prod(events.shape[1:]) != size
        or events.dtype.kind not in "biuf"
        or events.shape[2:] == (3,)
    ):
        return None
    require_small(path, events.nbytes)
    return Contents({path.stem: events.reshape(-1, size).astype(np.float32)}, Kind.FEATURES, path.name)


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
