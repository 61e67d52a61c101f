"""A user's file as one design's events. Every command decides here how a file is read, or that it is not."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from blindmap.data.arrays import map_array, require_small
from blindmap.data.inputs import InputFile, format_of, open_inputs, side_by_side
from blindmap.data.kinds import Kind
from blindmap.data.network_inputs import Inputs, network_features
from blindmap.data.readers import parsing, read_file, require_file
from blindmap.data.readers.source import Contents, numbers
from blindmap.errors import InputError
from blindmap.files.keys import file_stamp
from blindmap.labels import folded, listing
from blindmap.progress import track

if TYPE_CHECKING:
    from blindmap.data.level1.open_data import OpenData

BLOCK_VALUES = 1 << 20
_TEST_VECTORS, _SAMPLES = (".txt", ".dat"), (".npz", ".root")


@dataclass(frozen=True)
class EventFile:
    """A row of a design's inputs for each event, class after class."""

    path: Path
    origin: str
    sizes: dict[str, int]
    """Of each class."""
    read_columns: Callable[[slice], list[np.ndarray]]
    """Some rows, for `side_by_side`."""
    columns: tuple[str, ...] = ()
    """Those of the file that were chosen, in order."""
    contents: Contents | None = None
    """The events as the file has them. None for a plain array, which is never in memory whole."""
    open_data: "OpenData | None" = None
    """What reads it, if it is CMS's open Level-1 data. That too is never in memory whole."""

    @classmethod
    def of(cls, path: Path, contents: Contents, inputs: Inputs) -> "EventFile":
        reading = inputs.jet_reading() if contents.kind is Kind.JETS else 0
        features = [network_features(events, contents.kind, reading) for events in contents.classes.values()]
        inputs.require_shape(contents.shape or features[0].shape[1:], path.name)
        rows = np.concatenate([each.reshape(len(each), inputs.size) for each in features])
        sizes = {name: len(events) for name, events in contents.classes.items()}
        return cls(path, contents.origin, sizes, lambda part: [rows[part]], (), contents)

    @classmethod
    def of_open_data(cls, path: Path, inputs: Inputs, limit: int | None) -> "EventFile":
        data = _open_data(path, inputs, limit)
        origin, sizes = data.decisions.origin, {data.name: len(data)}
        return cls(path, origin, sizes, lambda part: [np.asarray(data.integers(part))], open_data=data)

    def __len__(self) -> int:
        return sum(self.sizes.values())

    def parts(self, events: int, doing: str) -> Iterator[list[np.ndarray]]:
        """`read_columns` for so many events at a time, with progress shown."""
        firsts = range(0, len(self), events)
        for first in track(firsts, doing, len(firsts)):
            yield self.read_columns(slice(first, min(first + events, len(self))))

    def in_file_order(self) -> "EventFile":
        if not (self.contents and self.contents.rows):
            return self
        order = np.argsort(np.concatenate(list(self.contents.rows.values())))
        rows = side_by_side(self.read_columns(slice(None)))[order]
        return replace(self, read_columns=lambda part: [rows[part]])


@contextmanager
def open_events(
    path: Path,
    inputs: Inputs,
    columns: Sequence[str] = (),
    limit: int | None = None,
    menu_names: Path | None = None,
    labelled: bool = True,
) -> Iterator[EventFile]:
    """`limit` is the most events of a class, and `columns` chooses the inputs from a table.

    Unless they are `labelled`, events need no class or recorded bits, and keep the file's order.
    """
    if not columns and is_open_data(path):
        yield EventFile.of_open_data(path, inputs, limit)
        return
    require_file(path)
    if not (columns or _is_array(path, inputs, labelled)):
        file = EventFile.of(path, read_events(path, inputs, limit, menu_names), inputs)
        yield file if labelled else file.in_file_order()
        return
    with _open_array(path, inputs, columns) as array:
        yield _array_file(array, inputs, limit)


def read_events(
    path: Path, inputs: Inputs | None, limit: int | None = None, menu_names: Path | None = None
) -> Contents:
    """The file whole, if it holds events that these `inputs` can take. None stands for a new network."""
    if is_open_data(path):
        data = _open_data(path, inputs, limit)
        require_small(path, len(data) * np.asarray(data.integers(slice(1))).nbytes)
        every = np.concatenate([data.integers(part) for part in data.batches("Reading")])
        return Contents({data.name: every}, Kind.LEVEL1, data.decisions.origin)
    require_file(path)
    if _is_array(path, inputs, True):
        return _whole_array(path, inputs, limit)
    if _is_read_as_level1(path, inputs):
        from blindmap.data.level1 import read_level1

        classes = {name: events.first(limit) for name, events in read_level1(path, menu_names).items()}
        rows = {name: events.rows().astype(np.float32) for name, events in classes.items()}
        contents = Contents(rows, Kind.LEVEL1, next(iter(classes.values())).origin, level1=classes)
        if len(classes) > 1:
            contents = replace(contents, rows=read_file(path, limit).rows)
    else:
        contents = read_file(path, limit)
    if inputs:
        _require_kind(path, contents.kind, inputs)
    return contents


def event_blocks(
    files: Sequence[Path], columns: Sequence[str], inputs: Inputs, most: int | None = None
) -> tuple[int, Iterator[np.ndarray]]:
    """How many events the files hold, and all of those in order, some rows at a time.

    With `most`, only so many of each class of the first file.
    """
    files = files[: 1 if most else None]
    chosen = chosen_columns(files, inputs, columns)

    def opened() -> Iterator[EventFile]:
        for path in files:
            with open_events(path, inputs, chosen[path], most, labelled=False) as file:
                yield file

    size = max(1, BLOCK_VALUES // inputs.size)
    parts = (part for file in opened() for part in file.parts(size, f"Reading {file.path.name}"))
    return sum(map(len, opened())), (side_by_side(part).reshape(-1, inputs.size) for part in parts)


def chosen_columns(
    files: Sequence[Path], inputs: Inputs, columns: Sequence[str] = ()
) -> dict[Path, tuple[str, ...]]:
    """The first table of a format names the columns of the rest, which may store them in another order.

    It also refuses now any array that does not fit.
    """
    by_format: dict[str, tuple[str, ...]] = {}
    chosen = dict.fromkeys(files, tuple(columns))
    for path in track(files, "Checking files", len(files)):
        if not columns and is_open_data(path):
            continue
        require_file(path)
        if columns or _is_array(path, inputs, True):
            with open_events(path, inputs, by_format.get(format_of(path)) or columns) as file:
                chosen[path] = by_format[format_of(path)] = file.columns
    return chosen


def is_open_data(path: Path) -> bool:
    """Whether it is CMS's open Level-1 data. Arrow is loaded only if it could be."""
    if not (path.is_dir() or format_of(path) == "parquet"):
        return False
    from blindmap.data.level1 import open_tables

    return open_tables.is_open_data(path)


def data_stamp(path: Path) -> list[int] | None:
    """`file_stamp`, of every file that its events are read from."""
    if not (path.is_dir() or (path.parent / "seeds").is_dir()):
        return file_stamp(path)
    from blindmap.data.level1.open_tables import source_files

    return [number for file in source_files(path) for number in file_stamp(file) or ()]


def _open_data(path: Path, inputs: Inputs | None, limit: int | None) -> "OpenData":
    from blindmap.data.level1 import LEVEL1_INPUT_NAMES
    from blindmap.data.level1.open_data import OpenData

    if inputs:
        _require_kind(path, Kind.LEVEL1, inputs)
        inputs.require_shape((len(LEVEL1_INPUT_NAMES),), path.name)
    return OpenData(path, limit)


def _is_array(path: Path, inputs: Inputs | None, labelled: bool) -> bool:
    """Whether it holds a network's own inputs, and is no sample of a known layout."""
    suffix = path.suffix.lower()
    with parsing(path):
        if format_of(path) == "parquet":
            from blindmap.data.level1 import stored

            if not stored.holds_level1(path):
                return True
            if inputs and not labelled:
                _require_kind(path, Kind.LEVEL1, inputs)
                stored.require_whole(path)
            return not labelled
        if format_of(path) == "hdf5":
            from blindmap.data.readers.hdf5_files import has_known_layout, has_one_array

            # `predict` may be given --column, so there the reader of arrays says what is wrong.
            return not has_known_layout(path) and (
                not labelled or has_one_array(path) or bool(inputs and inputs.names)
            )
    if suffix == ".npy" and path.stem.lower() in ("p4", "particles"):
        return bool(inputs and prod(map_array(path).shape[1:]) == inputs.size)
    return suffix not in (*_TEST_VECTORS, *_SAMPLES) and (suffix == ".npy" or not labelled)


def _is_read_as_level1(path: Path, inputs: Inputs | None) -> bool:
    """NanoAOD may hold reconstructed objects too, and simulated events can be read in GeV or in steps."""
    from blindmap.data.level1 import is_level1

    if path.suffix.lower() in (*_TEST_VECTORS, ".parquet"):
        return True
    if not inputs or not (inputs.kind is Kind.LEVEL1 or (inputs.kind is None and inputs.is_from_cpp)):
        return False
    return is_level1(path)


def _require_kind(path: Path, held: Kind, inputs: Inputs) -> None:
    """Plain features are taken to be the network's own inputs, whatever it was made for."""
    wanted = inputs.kind
    is_reconstructed = held is Kind.OBJECTS and path.suffix.lower() == ".root"
    what = "reconstructed objects" if is_reconstructed else "objects in GeV" if held is Kind.OBJECTS else held
    if wanted is None and is_reconstructed and inputs.is_from_cpp:
        raise InputError(
            f"{path} holds reconstructed objects, and no Level-1 objects. If the network was trained on such "
            f'objects, say so in blindmap.toml: [inputs] kind = "{Kind.OBJECTS}".'
        )
    if (
        wanted not in (None, held)
        and held is not Kind.FEATURES
        and (wanted, held) != (Kind.FEATURES, Kind.LEVEL1)
    ):
        raise InputError(f"{path} holds {what}, and the design takes {wanted}.")


@contextmanager
def _open_array(path: Path, inputs: Inputs | None, columns: Sequence[str]) -> Iterator[InputFile]:
    """Inputs that have names are found by them, unless the file names none."""
    names = inputs.names if inputs and not columns and format_of(path) != "npy" else ()
    if names and not set(map(folded, names)) & set(map(folded, _column_names(path))):
        names = ()
    with open_inputs(path, columns or names) as array:
        yield array


def _column_names(path: Path) -> list[str]:
    with parsing(path):
        if format_of(path) == "parquet":
            import pyarrow.parquet as pq

            from blindmap.data.level1 import stored

            # What `events` wrote is in hardware steps, so its columns are never taken as they are.
            return [] if stored.holds_level1(path) else pq.read_schema(path).names
        from blindmap.data.hdf5 import open_whole

        with open_whole(path) as file:
            return list(file)


def _array_file(array: InputFile, inputs: Inputs, limit: int | None) -> EventFile:
    path, shape = array.path, array.shape
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: events must be real numbers, not {array.dtype}.")
    if shape in (inputs.shape, (0,)) and shape[1:] != inputs.shape:
        # One event may come without an axis of events.
        rows = array.read(slice(None)).reshape(-1, inputs.size)
        return EventFile(path, path.name, {path.stem: len(rows)}, lambda part: [rows[part]], array.columns)
    try:
        inputs.require_shape(shape[1:] or (0,), path)
        if inputs.is_exact_shape and shape[1:] not in (inputs.shape, (inputs.size,)):
            raise InputError(f"The model takes events of shape {inputs.shape}, and {path} has {shape[1:]}.")
    except InputError as error:
        if array.columns:
            raise InputError(
                f"{error} They are read from {listing(array.columns)}; --column chooses."
            ) from None
        raise
    count = min(shape[0], limit or shape[0])
    return EventFile(path, path.name, {path.stem: count}, array.read_columns, array.columns)


def _whole_array(path: Path, inputs: Inputs | None, limit: int | None) -> Contents:
    with _open_array(path, inputs, ()) as array:
        if len(array.shape) < 2 or not prod(array.shape):
            raise InputError(f"{path} is shaped {array.shape}. Give an array of (events, features).")
        if not inputs and len(array.columns) > 1:
            raise InputError(
                f"{path} does not say which of {listing(array.columns)} a new network is to read. Save those "
                "as one array, or one column of lists."
            )
        count = min(array.shape[0], limit or array.shape[0])
        require_small(path, count * prod(array.shape[1:]) * max(4, array.dtype.itemsize))
        rows = numbers(path, path.stem, array.read(slice(count)), exact=True).reshape(count, -1)
        names = array.columns if len(array.columns) == rows.shape[1] > 1 else ()
        return Contents({path.stem: rows}, Kind.FEATURES, path.name, shape=array.shape[1:], names=names)
