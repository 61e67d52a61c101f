"""HDF5 files: top tagging, the LHC Olympics, hls4ml's jets, the 40 MHz set and CICADA's regions."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.hdf5 import open_whole
from blindmap.data.kinds import Kind
from blindmap.data.readers.frames import Frame, names_in
from blindmap.data.readers.layouts import cone_jets, trigger_objects
from blindmap.data.readers.source import (
    BLOCK_EVENTS,
    LEFT_OUT,
    Source,
    from_one_hot,
    jets_from_momenta,
    numbers,
    require_not_negative,
)
from blindmap.errors import InputError
from blindmap.labels import find, listing
from blindmap.progress import track

OLYMPICS_VALUES = 2100
REGIONS = (18, 14)
HLS4ML_CLASSES = ("gluon", "quark", "w", "z", "top")
HLS4ML_LABELS = slice(53, 58)


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    with open_whole(path) as file:
        key = next((key for key in _LAYOUTS if key in file), None)
        if key is None:
            raise InputError(f"{path} holds {listing(file) or 'nothing'}, and none of {listing(_LAYOUTS)}.")
        yield _LAYOUTS[key](path, file)


def has_known_layout(path: Path) -> bool:
    with open_whole(path) as file:
        return any(key in file for key in _LAYOUTS)


def has_one_array(path: Path) -> bool:
    """Whether it holds just one dataset with an array for each event."""
    with open_whole(path) as file:
        shapes: list[Any] = []
        file.visititems(lambda _, item: shapes.append(getattr(item, "shape", None) or ()))
        return sum(len(shape) > 1 for shape in shapes) == 1


def _require(path: Path, wanted: list[str], present: Any) -> None:
    if missing := [name for name in wanted if name not in present]:
        raise InputError(f"{path} lacks {missing[0]!r}, which its layout needs.")


def _two_classes(path: Path, frame: Frame, column: str) -> np.ndarray:
    starts = range(0, frame.rows, BLOCK_EVENTS)
    blocks = (
        frame.read([column], slice(at, at + BLOCK_EVENTS)) for at in track(starts, "labels", len(starts))
    )
    labels = np.concatenate([np.zeros((0, 1)), *blocks]).ravel()
    if not np.isin(labels, (0, 1)).all():
        raise InputError(f"{path}: the label column {column!r} must hold only 0 and 1.")
    return labels.astype(np.int8)


def _top_tagging(path: Path, file: Any) -> Source:
    frame = Frame(file["table"])
    particles = max(1, sum(name.startswith("PX_") for name in frame.columns))
    columns = [f"{axis}_{at}" for at in range(particles) for axis in ("PX", "PY", "PZ")]
    _require(path, [*columns, "is_signal_new"], frame.columns)

    def read(rows: slice) -> np.ndarray:
        momenta = numbers(path, "table", frame.read(columns, rows), rows.start)
        return jets_from_momenta(momenta.reshape(-1, particles, 3))

    return Source(Kind.JETS, ["qcd", "top"], _two_classes(path, frame, "is_signal_new"), read)


def _olympics(path: Path, file: Any) -> Source:
    frame = Frame(file["df"])
    if len(frame.columns) not in (OLYMPICS_VALUES, OLYMPICS_VALUES + 1):
        raise InputError(
            f"{path}: `df` has {len(frame.columns):,} columns, not 700 x (pT, eta, phi) and a label."
        )

    def read(rows: slice) -> np.ndarray:
        values = numbers(path, "df", frame.read(frame.columns[:OLYMPICS_VALUES], rows), rows.start)
        require_not_negative(path, "pT", values[:, ::3])
        return cone_jets(values.reshape(len(values), -1, 3))

    if len(frame.columns) == OLYMPICS_VALUES:
        return Source.of_one_class(path, Kind.JETS, frame.rows, read)
    labels = _two_classes(path, frame, frame.columns[-1])
    return Source(
        Kind.JETS, ["background", "signal"], labels, read, "each event's jet round its hardest particle"
    )


def _hls4ml_jets(path: Path, file: Any) -> Source:
    _require(path, ["particleFeatureNames", "jets"], file)
    particles, jets = file["jetConstituentList"], file["jets"]
    names = [name.rpartition("_")[2] for name in names_in(file["particleFeatureNames"])]
    if particles.ndim != 3 or jets.shape != (len(particles), 59):
        raise InputError(
            f"{path}: `jetConstituentList` {particles.shape} needs `jets` of (jets, 59), not {jets.shape}."
        )
    axes = [
        names.index(find(axis, names, f"particle feature in {path} called")) for axis in ("px", "py", "pz")
    ]

    def read(rows: slice) -> np.ndarray:
        return jets_from_momenta(numbers(path, "jetConstituentList", particles[rows][..., axes], rows.start))

    return Source(Kind.JETS, HLS4ML_CLASSES, from_one_hot(path, jets[:, HLS4ML_LABELS]), read)


def _objects(path: Path, file: Any) -> Source:
    read = trigger_objects(path, file["Particles"])
    return Source.of_one_class(path, Kind.OBJECTS, len(file["Particles"]), read)


def _regions(path: Path, file: Any) -> Source:
    regions = file["CaloRegions"]
    if regions.shape[1:] not in (REGIONS, (*REGIONS, 1)):
        raise InputError(f"{path}: `CaloRegions` is (events, 18, 14), not {regions.shape}.")
    # An empty flag, like an absent one, rejects no event.
    flagged = "AcceptanceFlag" in file and file["AcceptanceFlag"].size
    accepted = np.ravel(file["AcceptanceFlag"]) if flagged else np.ones(len(regions))
    if len(accepted) != len(regions):
        raise InputError(
            f"{path}: `AcceptanceFlag` has {len(accepted):,} entries for {len(regions):,} events."
        )

    def read(rows: slice) -> np.ndarray:
        maps = numbers(path, "CaloRegions", regions[rows], rows.start)
        require_not_negative(path, "`CaloRegions`", maps)
        return maps.reshape(-1, *REGIONS)

    return Source(Kind.MAPS, [path.stem], np.where(accepted != 0, 0, LEFT_OUT), read)


_LAYOUTS = {
    "table": _top_tagging,
    "df": _olympics,
    "jetConstituentList": _hls4ml_jets,
    "Particles": _objects,
    "CaloRegions": _regions,
}
