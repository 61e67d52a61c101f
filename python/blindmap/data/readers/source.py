"""What every reader gives, and taking from it no more than is wanted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data import arrays
from blindmap.data.jets import MAX_CONSTITUENTS, constituents_from_p4
from blindmap.data.kinds import Kind
from blindmap.errors import InputError
from blindmap.progress import log, track

MAX_CLASSES = 64
BLOCK_EVENTS = 10_000
LEFT_OUT = -1


@dataclass(frozen=True)
class Source:
    kind: Kind
    names: Sequence[str]
    labels: np.ndarray
    """For each event, its class's place in `names`, or LEFT_OUT."""
    read: Callable[[slice], np.ndarray]
    note: str = ""
    shape: tuple[int, ...] = ()
    """Of one event of plain features, before it was flattened."""

    @classmethod
    def of_one_class(
        cls, path: Path, kind: Kind, events: int, read: Callable[[slice], np.ndarray]
    ) -> "Source":
        return cls(kind, [path.stem], np.zeros(events, np.int8), read)


@dataclass(frozen=True)
class Contents:
    classes: dict[str, np.ndarray]
    kind: Kind
    origin: str
    rows: dict[str, np.ndarray] | None = None
    """The file's row of each event of each class, unless the file is one class."""
    shape: tuple[int, ...] = ()
    """Of one event of plain features, before it was flattened."""
    names: tuple[str, ...] = ()
    """Of plain features that are a table's columns."""
    level1: Mapping[str, Any] = field(default_factory=dict)
    """Each class's `Level1Events`, if they were read with their words and recorded bits."""


def joined_shape(shapes: Mapping[str, tuple[int, ...]], where: object) -> tuple[int, ...]:
    """The one shape that these arrays' events have, though some may have been flattened."""
    shaped = {tuple(n for n in shape if n > 1): shape for shape in shapes.values()}
    shaped = {key: shape for key, shape in shaped.items() if len(key) > 1}
    if len(set(map(prod, shapes.values()))) > 1 or len(shaped) > 1:
        raise InputError(
            f"{where}: every array needs the same number of features an event, in one shape, unlike {shapes}."
        )
    return next(iter((shaped or shapes).values()))


def require_few(classes: int, where: object) -> None:
    if not 1 <= classes <= MAX_CLASSES:
        raise InputError(f"{where} has {classes:,} classes, and 1 to {MAX_CLASSES} can be compared.")


def numbers(path: Path, name: str, array: np.ndarray, first_row: int = 0, exact: bool = False) -> np.ndarray:
    """As float32. If `exact`, numbers that it cannot hold stay float64."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: array {name!r} holds {array.dtype}, not real numbers.")
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(array, np.result_type(array, np.float32) if exact else np.float32)
    if not np.isfinite(values).all():
        row = first_row + np.argwhere(~np.isfinite(values))[0, 0]
        raise InputError(f"{path}: row {row} of {name!r} holds NaN or infinity. Remove or repair that event.")
    return values


def require_not_negative(path: Path, name: str, values: np.ndarray) -> None:
    if (values < 0).any():
        raise InputError(f"{path}: {name} has negative values. Give them in GeV, and pad with zeros.")


def jets_from_momenta(momenta: np.ndarray) -> np.ndarray:
    """(jets, particles, 3) of px, py, pz -> the hardest MAX_CONSTITUENTS, padded to that many."""
    jets = constituents_from_p4(np.pad(momenta, [(0, 0), (0, 0), (1, 0)]))[:, :MAX_CONSTITUENTS]
    return np.pad(jets, [(0, 0), (0, MAX_CONSTITUENTS - jets.shape[1]), (0, 0)])


def from_one_hot(path: Path, flags: np.ndarray) -> np.ndarray:
    if ((flags != 0).sum(axis=1) > 1).any() or not np.isin(flags, (0, 1)).all():
        raise InputError(f"{path}: its label columns must hold at most one 1 for a jet, and otherwise 0.")
    return np.where(flags.any(axis=1), flags.argmax(axis=1), LEFT_OUT)


def collect(path: Path, source: Source, limit: int | None) -> Contents:
    if left_out := np.count_nonzero(source.labels == LEFT_OUT):
        log.info("%s: left out %s events that have no class or are not accepted.", path.name, f"{left_out:,}")
    every = {name: np.flatnonzero(source.labels == at)[:limit] for at, name in enumerate(source.names)}
    chosen = {name: rows for name, rows in every.items() if len(rows)}
    if not chosen:
        raise InputError(f"{path} holds no events.")
    one = source.read(slice(0, 1))
    arrays.require_small(path, sum(map(len, chosen.values())) * one.nbytes)
    classes = {name: np.empty((len(rows), *one.shape[1:]), one.dtype) for name, rows in chosen.items()}
    blocks = np.unique(np.concatenate([np.unique(rows // BLOCK_EVENTS) for rows in chosen.values()]))
    for first in track((blocks * BLOCK_EVENTS).tolist(), f"reading {path.name}", len(blocks)):
        block = source.read(slice(first, min(first + BLOCK_EVENTS, len(source.labels))))
        for name, rows in chosen.items():
            place = slice(*np.searchsorted(rows, [first, first + BLOCK_EVENTS]))
            classes[name][place] = block[rows[place] - first]
    origin = f"{path.name}: {source.note}" if source.note else path.name
    return Contents(classes, source.kind, origin, chosen, source.shape)
