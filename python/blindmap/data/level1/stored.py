"""Level-1 events as parquet: the columns that people read, beside the raw words that firmware takes."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from blindmap.data.arrays import require_small
from blindmap.data.level1.events import (
    LEVEL1_INPUT_NAMES,
    PILEUP,
    Level1Events,
    bit_number,
    input_rows,
    require_collections,
)
from blindmap.data.level1.words import WORDS, column_places, empty_words
from blindmap.data.readers.source import require_few
from blindmap.errors import InputError
from blindmap.files import atomic_path
from blindmap.labels import Labels

EVENTS_FORMAT = 1
_PRESCALE_FACTS = ("are_unprescaled", "are_after_prescale")


def write_level1(classes: Mapping[str, Level1Events], path: str | Path, class_column: bool = True) -> None:
    """Write one file's classes. Without `class_column`, the one class reads back under the stem of `path`."""
    bits = list(dict.fromkeys(name for events in classes.values() for name in events.bits))
    write_batches(classes.items(), bits, Path(path), class_column)


def write_batches(
    batches: Iterable[tuple[str, Level1Events]], bits: Sequence[str], path: Path, class_column: bool
) -> None:
    """Each batch is a class's name and some of its events."""
    with atomic_path(path) as partial, ExitStack() as files:
        writer = None
        for name, events in batches:
            columns: dict[str, object] = {"class": pa.repeat(name, len(events))} if class_column else {}
            columns |= {key: each for key, each in events.columns.items() if key not in events.bits}
            columns |= {bit: events.bits.get(bit, np.zeros(len(events), bool)) for bit in bits}
            for kind, words in events.words().items():
                columns[f"{kind}_words"] = pa.FixedSizeListArray.from_arrays(words.ravel(), words.shape[1])
            about = {key: getattr(events, key) for key in ("origin", "numbered", "missing", *_PRESCALE_FACTS)}
            about["menu"] = dict(events.menu)
            table = pa.table(
                columns,
                metadata={"blindmap.format": str(EVENTS_FORMAT), "blindmap.level1": json.dumps(about)},
            )
            writer = writer or files.enter_context(
                pq.ParquetWriter(files.enter_context(partial.open("wb")), table.schema)
            )
            writer.write_table(table)


def holds_level1(path: Path) -> bool:
    """Whether a parquet file has the columns of Level-1 events."""
    with path.open("rb") as file:
        return {"bx", "met_pt"} <= set(pq.read_schema(file).names)


def require_format(path: Path, schema: pa.Schema) -> None:
    """Refuse the events of a later blindmap."""
    if (version := (schema.metadata or {}).get(b"blindmap.format", b"1").decode()) != str(EVENTS_FORMAT):
        raise InputError(f"{path} has events format {version}; upgrade blindmap to read it.")


def require_whole(path: Path) -> None:
    """Refuse events whose source lacked a collection that networks read."""
    with path.open("rb") as file:
        metadata = pq.read_schema(file).metadata or {}
    require_collections(_missing(json.loads(metadata.get(b"blindmap.level1", b"{}"))), path)


def stored_inputs(path: Path, table: pa.Table, first_row: int) -> np.ndarray:
    """`Level1Events.rows` for a part of a file, in the file's order."""
    limits = {name: field.limits for name, _, _, field in column_places() if name in LEVEL1_INPUT_NAMES}
    return input_rows({name: _integers(path, table, name, limits[name], first_row) for name in limits})


def read_stored(path: Path) -> dict[str, Level1Events]:
    """The events by class. An edit to a column reaches the words, and rows or bits may have been dropped."""
    with path.open("rb") as file:
        parquet = pq.ParquetFile(file)
        metadata = parquet.schema_arrow.metadata or {}
        require_format(path, parquet.schema_arrow)
        require_small(path, parquet.metadata.num_rows * parquet.metadata.num_columns * 4)
        table = parquet.read(use_threads=False)
    if not len(table):
        raise InputError(f"{path} holds no events.")
    bx, raw = _integers(path, table, "bx", (-1, 2**31 - 1)), _words(path, table)
    flags = [field.name for field in table.schema if pa.types.is_boolean(field.type)]
    bits = {name: _integers(path, table, name, (0, 1)).astype(bool) for name in flags}
    about = json.loads(metadata.get(b"blindmap.level1", b"{}"))
    # pandas drops the metadata, and then the columns' names are all that is known of the menu.
    menu = about.get("menu", {name: bit_number(name) for name in bits})
    menu |= {name: None for name in bits if name not in menu and bit_number(name) is None}
    numbered = about.get("numbered", bool(bits) and None not in menu.values())
    origin = f"{path.name}, from {about['origin']}" if "origin" in about else f"{path.name}: Level-1 events"
    named = "class" in table.column_names
    labels = Labels.of(table["class"].to_numpy() if named else np.full(len(table), path.stem))
    require_few(len(labels.names), path)
    classes = {}
    for code in dict.fromkeys(labels.codes.tolist()):
        name, rows = labels.names[code], labels.codes == code
        classes[name] = Level1Events(
            {kind: words[rows] for kind, words in raw.items()},
            bx[rows],
            origin,
            f"{name} in {path.name}" if named else path.name,
            {bit: fired[rows] for bit, fired in bits.items() if fired[rows].any()},
            menu,
            numbered,
            _missing(about),
            table[PILEUP].to_numpy()[rows] if PILEUP in table.column_names else None,
            *(about.get(key, False) for key in _PRESCALE_FACTS),
        )
    return classes


def _missing(about: Mapping[str, Any]) -> tuple[str, ...]:
    """A file without the key says it in its origin."""
    said = re.findall(r"it has no (L1Mu|L1EG|L1Jet|L1EtSum),", about.get("origin", ""))
    return tuple(about.get("missing", said))


def _words(path: Path, table: pa.Table) -> dict[str, np.ndarray]:
    raw = empty_words(len(table))
    for kind, word in WORDS.items():
        if f"{kind}_words" in table.column_names:
            stored = table[f"{kind}_words"].cast(pa.list_(pa.uint64(), word.slots)).combine_chunks()
            raw[kind][:] = stored.flatten().to_numpy().reshape(len(table), word.slots)
    for name, kind, slot, field in column_places():
        raw[kind][:, slot] = field.written(raw[kind][:, slot], _integers(path, table, name, field.limits))
    return raw


def _integers(
    path: Path, table: pa.Table, name: str, limits: tuple[int, int], first_row: int = 0
) -> np.ndarray:
    if name not in table.column_names:
        raise InputError(f"{path} lacks the column {name!r}, so it is not as `blindmap events` writes it.")
    values = table[name].cast(pa.float64()).to_numpy()
    fits = (values >= limits[0]) & (values <= limits[1]) & (np.floor(values) == values)
    if not fits.all():
        row = int(fits.argmin())
        raise InputError(
            f"{path}: row {first_row + row} of {name!r} is {values[row]:g}, and the hardware holds whole "
            f"numbers from {limits[0]} to {limits[1]}."
        )
    return values.astype(np.int32)
