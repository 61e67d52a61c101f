"""A checked run, held in a temporary file and read back in time order."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from blindmap.dqm.readers.layout import Layout, Piece, Reading, RunSource
from blindmap.dqm.runs import Run
from blindmap.errors import InputError
from blindmap.progress import log

MAX_NUMBER = 10**15
MAX_COUNT = 1e15
_ITEM = np.dtype(np.float32)


class Recording:
    """One run in an open file, read a few lumisections at a time."""

    def __init__(self, name: str, source: RunSource, reading: Reading, spool: IO[bytes]) -> None:
        self.name, self.detector, self.simulated = name, source.detector, source.simulated
        self.layout = Layout(source.detector, source.histograms)
        """How its histograms make up the detector."""
        self._spool, self._parts, self._repeats = spool, source.parts, reading.repeats
        self._places: dict[int, list[int | None]] = {}
        self._end = 0
        self._repeated: set[int] = set()
        self.number = self._take_in(source.pieces, reading.run)
        """The run's."""
        whole = {number for number, places in self._places.items() if None not in places}
        if not whole:
            raise InputError("it holds no whole lumisection.")
        self.lumisections = np.array(sorted(whole))
        """Their numbers, in order."""
        listed = {number for run, number in source.listed if run == self.number}
        self.incomplete = sorted(listed - whole)
        """Lumisections left out because the file lacks one of their depths."""
        if self.incomplete:
            log.warning(
                "%s lacks a wanted histogram in %s of its lumisections, first in %s. They are left out.",
                name,
                f"{len(self.incomplete):,}",
                self.incomplete[0],
            )
        self.repeated = sorted(self._repeated)
        """The lumisections that the file has more than once."""

    def __len__(self) -> int:
        return len(self.lumisections)

    def take(self, rows: np.ndarray | slice) -> Run:
        """These lumisections, read and checked."""
        numbers = self.lumisections[rows]
        counts = np.empty((len(numbers), self.detector.size), _ITEM)
        for row, number in zip(counts, numbers.tolist(), strict=True):
            for channels, place in zip(self._parts, self._places[number], strict=True):
                assert place is not None
                row[channels] = self._read(place, len(channels))
        return Run(self.detector, counts, numbers, self.number, self.simulated)

    def _take_in(self, pieces: Iterator[Piece], chosen: int | None) -> int:
        runs: set[int] = set()
        for piece in pieces:
            runs.add(piece.run)
            if piece.run == chosen or (chosen is None and len(runs) == 1):
                self._keep(piece)
        listed = ", ".join(map(str, sorted(runs)[:20]))
        if chosen is None and len(runs) > 1:
            raise InputError(f"it holds {len(runs)} runs ({listed}). Choose one with --run.")
        if chosen is not None and chosen not in runs:
            raise InputError(f"it has no run {chosen}. It has: {listed}.")
        return min(runs, default=0) if chosen is None else chosen

    def _keep(self, piece: Piece) -> None:
        values = self._checked(piece)
        places = self._places.setdefault(piece.lumisection, [None] * len(self._parts))
        place = places[piece.part]
        if place is None:
            place = places[piece.part] = self._end
            self._end += values.nbytes
        else:
            if not self._repeated:
                log.warning("%s repeats lumisection %s, and perhaps others.", self.name, piece.lumisection)
            self._repeated.add(piece.lumisection)
            values = self._merged(self._read(place, len(values)), values, piece.lumisection)
        self._spool.seek(place)
        self._spool.write(values.tobytes())

    def _merged(self, earlier: np.ndarray, later: np.ndarray, lumisection: int) -> np.ndarray:
        if self._repeats == "refuse" and not np.array_equal(earlier, later):
            raise InputError(
                f"it holds lumisection {lumisection} twice, with different counts. "
                "Say which to use with --repeats first, last or sum."
            )
        return {"first": earlier, "sum": earlier + later}.get(self._repeats, later)

    def _checked(self, piece: Piece) -> np.ndarray:
        if not 0 <= piece.lumisection <= MAX_NUMBER:
            raise InputError(f"it numbers a lumisection {piece.lumisection}; use 0 to {MAX_NUMBER:.0e}.")
        values = piece.values.astype(np.float64)
        good = (values >= 0) & (values <= MAX_COUNT)
        if not good.all():
            first = int(np.argmin(good))
            value, where = values[first], self.detector.label(self._parts[piece.part][first])
            what = "NaN" if np.isnan(value) else f"a {'negative' if value < 0 else 'huge'} count ({value:g})"
            raise InputError(
                f"lumisection {piece.lumisection} has {what} at {where}. "
                f"Counts are raw, from 0 to {MAX_COUNT:.0e}; leave cells that are no channel out of the mask."
            )
        return values.astype(_ITEM)

    def _read(self, place: int, size: int) -> np.ndarray:
        self._spool.seek(place)
        return np.frombuffer(self._spool.read(size * _ITEM.itemsize), _ITEM)
