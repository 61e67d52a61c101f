"""Level-1 events as a sample: AXOL1TL's 57 inputs, in hardware units."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.level1 import Level1Events, read_level1
from blindmap.data.readers.source import Source


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """A test vector, or the parquet that `blindmap events` writes."""
    yield level1_source(path, read_level1(path))


def level1_source(path: Path, classes: Mapping[str, Level1Events]) -> Source:
    """Rows of (57,), with pT in half-GeV steps."""
    rows = np.concatenate([events.rows() for events in classes.values()], dtype=np.float32)
    labels = np.repeat(np.arange(len(classes), dtype=np.int8), [len(events) for events in classes.values()])
    note = next(iter(classes.values())).origin.removeprefix(path.name).lstrip(":, ")
    return Source(Kind.LEVEL1, list(classes), labels, rows.__getitem__, note)
