"""NumPy files: jets, trigger objects as `blindmap generate` writes them, or an array of features a class."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from blindmap.data import pythia, pythia_events
from blindmap.data.arrays import read_arrays
from blindmap.data.generate import JET_FILE_FORMAT
from blindmap.data.jets import constituents_from_p4, p4_from_constituents
from blindmap.data.kinds import Kind
from blindmap.data.readers.layouts import trigger_objects
from blindmap.data.readers.source import Source, joined_shape, numbers, require_few, require_not_negative
from blindmap.errors import InputError
from blindmap.progress import log

_ANGLES = ("pt", "eta", "phi")
Reader = Callable[[slice], np.ndarray]


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    named = read_arrays(path)
    arrays = {name.strip().lower(): array for name, array in named.items()}
    if "particles" in arrays:
        kind, events, read = Kind.OBJECTS, arrays["particles"], trigger_objects(path, arrays["particles"])
    elif "p4" in arrays:
        kind, events, read = Kind.JETS, arrays["p4"], _four_momenta(path, arrays["p4"])
    elif set(_ANGLES) <= set(arrays):
        kind, events, read = Kind.JETS, arrays["pt"], _angles(path, arrays)
    else:
        yield _features(path, named)
        return
    if "format" in arrays and arrays["format"].tolist() != JET_FILE_FORMAT:
        raise InputError(f"{path} has jet format {arrays['format']}; upgrade blindmap to read it.")
    note = ""
    if "command" in arrays:
        note = f"simulated with Pythia 8 by `{arrays['command']}`, with no detector simulation"
    yield Source(kind, *_classes(path, arrays, len(events)), read, note)


def _features(path: Path, arrays: dict[str, np.ndarray]) -> Source:
    require_few(len(arrays), path)
    for name, array in arrays.items():
        if array.ndim < 2 or not array.size:
            raise InputError(
                f"{path}: array {name!r} is shaped {array.shape}. Give jets as `p4` with `label`, or one "
                "array of (events, features) for each class, named after the class."
            )
    rows = [numbers(path, name, array, exact=True).reshape(len(array), -1) for name, array in arrays.items()]
    shape = joined_shape({name: array.shape[1:] for name, array in arrays.items()}, path)
    labels = np.repeat(np.arange(len(rows), dtype=np.int8), [len(each) for each in rows])
    return Source(Kind.FEATURES, list(arrays), labels, np.concatenate(rows).__getitem__, shape=shape)


def _four_momenta(path: Path, array: np.ndarray) -> Reader:
    if array.ndim != 3 or array.shape[2] != 4:
        raise InputError(f"{path}: `p4` is (jets, constituents, 4) of E, px, py, pz, not {array.shape}.")

    def read(rows: slice) -> np.ndarray:
        p4 = numbers(path, "p4", array[rows], rows.start)
        # The margin allows for rounding; any other order of components fails by far.
        if np.any(np.linalg.norm(p4[..., 1:], axis=-1) > 1.05 * p4[..., 0] + 0.01):
            raise InputError(f"{path}: `p4` has momenta above their energy. Its order must be E, px, py, pz.")
        return constituents_from_p4(p4)

    return read


def _angles(path: Path, arrays: dict[str, np.ndarray]) -> Reader:
    if len({arrays[name].shape for name in _ANGLES}) > 1 or arrays["pt"].ndim != 2:
        raise InputError(f"{path}: `pt`, `eta` and `phi` must all be shaped (jets, constituents).")

    def read(rows: slice) -> np.ndarray:
        jets = np.stack([numbers(path, name, arrays[name][rows], rows.start) for name in _ANGLES], axis=-1)
        require_not_negative(path, "`pt`", jets[..., 0])
        # Our own are sorted and centred already.
        return jets if "format" in arrays else constituents_from_p4(p4_from_constituents(jets))

    return read


def _classes(path: Path, arrays: dict[str, np.ndarray], jets: int) -> tuple[list[str], np.ndarray]:
    labels = arrays.get("label", arrays.get("labels"))
    if labels is None or not jets:
        return [path.stem], np.zeros(jets, np.int8)
    if labels.shape not in ((jets,), (jets, 1)):
        raise InputError(f"{path}: `label` is shaped {labels.shape}; give one for each of the {jets:,} jets.")
    labels = labels.ravel()
    if labels.dtype.kind in "SU":
        labels = np.char.strip(labels.astype(str))
    elif np.any(numbers(path, "label", labels) % 1):
        raise InputError(f"{path}: `label` must hold whole numbers or names.")
    else:
        labels = labels.astype(np.int64)
    distinct, places = np.unique(labels, return_inverse=True)
    values = distinct.tolist()
    require_few(len(values), path)
    from_stem = list(dict.fromkeys(path.stem.lower().split("_")))
    if labels.dtype.kind == "U":
        names = values
    elif "classes" in arrays:
        listed = np.ravel(arrays["classes"]).astype(str).tolist()
        if not 0 <= values[0] <= values[-1] < len(listed) or len(set(listed)) < len(listed):
            raise InputError(f"{path}: `classes` must give each of the labels {values} a name of its own.")
        names = [listed[value] for value in values]
    elif len(from_stem) == len(values) and set(from_stem) <= {*pythia.PROCESSES, *pythia_events.PROCESSES}:
        names = from_stem
        pairs = ", ".join(f"label {value} is {name}" for value, name in zip(values, names, strict=True))
        log.info("%s has no `classes` array. Going by its name, %s.", path.name, pairs)
    else:
        names = [f"label_{value}" for value in values]
    return names, places
