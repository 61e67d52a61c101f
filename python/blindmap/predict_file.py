"""Score a file of events of any length, in memory that does not grow with it.

One thread reads, one makes rows and looks for the loudest, and one writes, while the caller's scores.
"""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from blindmap.data.arrays import map_array
from blindmap.data.inputs import InputFile, open_inputs, side_by_side
from blindmap.data.read_ahead import read_ahead
from blindmap.design import Design, stages
from blindmap.discriminant import ScoreRule
from blindmap.errors import InputError
from blindmap.files import atomic_path
from blindmap.graph import Graph
from blindmap.labels import listing
from blindmap.progress import log, track

WATCHED_EVENTS = 3000
# Several chunks are in flight, and the emulator is quick enough to start on smaller ones.
EMULATOR_PARTS = 2
# So many values stay in the nearest large cache between the search for their greatest and for their least.
_TILE_VALUES = 1 << 18


def score_file(
    design: Design,
    events: Path,
    out: Path,
    stage: str,
    threads: int = 1,
    rule: ScoreRule | None = None,
    columns: Sequence[str] = (),
) -> int:
    """Write a float64 row to an .npy file for each event of an .npy, Parquet or HDF5 one. Returns how many.

    A row holds the model's outputs, or the one score that `rule` makes of them. `columns` chooses the inputs.
    """
    if out.exists() and out.samefile(events):
        raise InputError(f"The output would replace the events, {events}. Choose another name.")
    design.require_stage(stage)
    if rule:
        rule.require_fit(design.graph)

    def prepare(parts: Iterator[list[np.ndarray]]) -> Iterator[np.ndarray]:
        for part in parts:
            chunk = np.ascontiguousarray(design.as_events(side_by_side(part)))
            # Only the firmware has formats that clip.
            if stage not in ("float", "quantized"):
                watched.add(chunk)
            yield chunk

    def write(chunk: np.ndarray, outputs: np.ndarray) -> None:
        file.write(np.ascontiguousarray(rule(chunk, outputs) if rule else outputs, "<f8").data)

    with open_inputs(events, columns) as inputs:
        count = count_events(design, inputs)
        watched = _Watched(design.graph, count)
        width = max(design.graph.input_size, design.graph.output_size)
        size = max(1, stages.CHUNK_VALUES // (EMULATOR_PARTS if stage == "emulator" else 1) // width)
        # One event may come without an axis of events, so it is read whole.
        size = max(size, inputs.shape[0]) if count == 1 else size
        with (
            atomic_path(out) as partial,
            partial.open("wb") as file,
            closing(read_ahead(_parts(inputs, size, f"Scoring with {stage}"))) as read,
            closing(read_ahead(prepare(read))) as chunks,
            ThreadPoolExecutor(1) as writer,
        ):
            _write_header(file, (count, *((1,) if rule else design.output_shape)), np.dtype("<f8"))
            first, writing = 0, list[Future[None]]()
            for chunk in chunks:
                outputs = design.score(chunk, stage, threads, first)
                first += len(chunk)
                if writing:
                    writing.pop().result()
                writing.append(writer.submit(write, chunk, outputs))
            if writing:
                writing.pop().result()
    for warning in design.clipping(np.array(rows)) if (rows := watched.rows()) else ():
        log.warning("%s", warning)
    return count


def count_events(design: Design, inputs: InputFile) -> int:
    """How many events the file holds, without reading them. Raises InputError if they do not fit."""
    try:
        return len(design.as_events(np.broadcast_to(np.zeros((), inputs.dtype), inputs.shape)))
    except InputError as error:
        advice = f" They are read from {listing(inputs.columns)}; --column chooses." * bool(inputs.columns)
        raise InputError(f"{inputs.path}: {error}{advice}") from error


@contextmanager
def mapped_copy(inputs: InputFile, size: int) -> Iterator[np.ndarray]:
    """All the events as one array that takes no memory: a temporary file, written `size` events at a time."""
    with tempfile.TemporaryDirectory(prefix="blindmap-") as scratch:
        with (path := Path(scratch, "events.npy")).open("wb") as file:
            _write_header(file, inputs.shape, inputs.dtype)
            for part in _parts(inputs, size, f"Reading {inputs.path.name}"):
                file.write(np.ascontiguousarray(side_by_side(part), inputs.dtype).data)
        yield map_array(path)


class _Watched:
    """What `Design.loudest` would pick from a whole file, in one pass over its chunks."""

    def __init__(self, graph: Graph, count: int) -> None:
        self._graph, self._stride, self._seen = graph, count // WATCHED_EVENTS + 1, 0
        self._some: dict[int, np.ndarray] = {}
        self._extremes: dict[tuple[str, int], tuple[float, int, np.ndarray]] = {}

    def add(self, chunk: np.ndarray) -> None:
        rows, size = chunk.reshape(len(chunk), -1), max(1, _TILE_VALUES // self._graph.input_size)
        for first in range(0, len(rows), size):
            for node, span in self._graph.input_columns:
                port = rows[first : first + size, span]
                for sign, value in ((1, port.max()), (-1, port.min())):
                    # Rare, and so the place is found only now: argmax would copy a mapped file's values.
                    if sign * float(value) > self._extremes.get((node.name, sign), (-np.inf,))[0]:
                        row = first + int((port == value).argmax()) // port.shape[1]
                        self._extremes[node.name, sign] = (
                            sign * float(value),
                            self._seen + row,
                            rows[row].copy(),
                        )
        some = np.arange(-self._seen % self._stride, len(rows), self._stride)
        self._some.update(zip((self._seen + some).tolist(), rows[some], strict=True))
        self._seen += len(rows)

    def rows(self) -> list[np.ndarray]:
        return list((self._some | {place: row for _, place, row in self._extremes.values()}).values())


def _parts(inputs: InputFile, size: int, doing: str) -> Iterator[list[np.ndarray]]:
    firsts = range(0, inputs.shape[0], size)
    return (inputs.read_columns(slice(first, first + size)) for first in track(firsts, doing, len(firsts)))


def _write_header(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> None:
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
