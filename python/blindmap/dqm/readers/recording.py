"""A checked run, held in a temporary file and read back in time order."""

from collections.abc import Iterator
from copy import copy
from typing import IO

import numpy as np

from blindmap.dqm.exposure import unknown
from blindmap.dqm.hcal import SUBDETECTORS
from blindmap.dqm.readers.layout import Layout, Piece, Reading, RunSource
from blindmap.dqm.runs import Run
from blindmap.errors import InputError
from blindmap.progress import log

MAX_NUMBER = 10**15
MAX_COUNT = 1e15
OUTSIDE_SHARE = 0.01
"""More of the counts than this outside the mask is worth a warning."""
SIGNED_SHARE = 0.01
"""Values of which more than this share are negative are signed measurements, and no damaged counts."""
_ITEM, _BLOCK_VALUES = np.dtype(np.float32), 1 << 19


class Recording:
    """One run in an open file, read a few lumisections at a time."""

    def __init__(self, name: str, source: RunSource, reading: Reading, spool: IO[bytes]) -> None:
        self.name, self.detector, self.simulated = name, source.detector, source.simulated
        self._signed, self._exposure = source.signed, dict[int, np.ndarray]()
        self._inside = self._outside = 0.0
        self._values, self._negative, self._first_negative = 0, 0, ""
        self._spool, self._parts, self._repeats = spool, source.parts, reading.repeats
        self._places: dict[int, list[int | None]] = {}
        self._end = 0
        self._repeated: set[int] = set()
        self.number = self._take_in(source.pieces, reading.run)
        """The run's."""
        if self._signed is None and 0 < self._negative <= SIGNED_SHARE * self._values:
            raise InputError(self._first_negative)
        self.layout = Layout(source.detector, source.histograms, signed=bool(self._signed or self._negative))
        """How its histograms make up the detector, and whether their values are signed."""
        self.outside_share = self._outside / (self._inside + self._outside or 1)
        """The share of its counts that lie in cells where the detector has no channel, and are not read."""
        if self.outside_share > OUTSIDE_SHARE:
            log.warning("%s: %s", name, outside_warning(self.outside_share, self.detector.name))
        # Separate histograms are judged without each other.
        is_apart = bool(self.detector.histograms)
        whole = {number for number, places in self._places.items() if is_apart or None not in places}
        if not whole:
            raise InputError("it holds no whole lumisection.")
        self.lumisections = np.array(sorted(whole))
        """Their numbers, in order."""
        self.exposure = np.array([self._exposure.get(number, unknown()) for number in sorted(whole)])
        """(lumisections, 3): events, luminosity and beam state, with NaN for what is not known."""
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

    def section(self, name: str) -> "Recording":
        """One of `Detector.sections`."""
        if not name:
            return self
        own, part = copy(self), list(self.detector.sections).index(name)
        own.detector = self.detector.sections[name][1]
        own._parts = [np.arange(own.detector.size)]
        own._places = {number: [places[part]] for number, places in self._places.items()}
        return own

    def lacks(self, number: int) -> bool:
        """Whether this lumisection lacks a histogram, which then reads as empty."""
        return None in self._places[number]

    def totals(self) -> np.ndarray:
        """(lumisections,): the sum of all channels."""
        step = max(1, _BLOCK_VALUES // self.detector.size)
        blocks = (self.take(slice(first, first + step)).counts for first in range(0, len(self), step))
        return np.concatenate([block.sum(axis=1, dtype=np.float64) for block in blocks])

    def keep_only(self, rows: np.ndarray) -> None:
        """Leave out the other lumisections."""
        self.lumisections, self.exposure = self.lumisections[rows], self.exposure[rows]

    def add_exposure(self, exposure: np.ndarray, source: str) -> None:
        """From a table, which wins over the run's own file."""
        if (absent := np.isnan(exposure).all(axis=1)).any():
            first = self.lumisections[absent][0]
            log.warning("%s lacks %s lumisections of %s, first %s.", source, absent.sum(), self.name, first)
        self.exposure = np.where(np.isnan(exposure), self.exposure, exposure)

    def take(self, rows: np.ndarray | slice) -> Run:
        """These lumisections, read and checked."""
        numbers = self.lumisections[rows]
        counts = np.empty((len(numbers), self.detector.size), _ITEM)
        for row, number in zip(counts, numbers.tolist(), strict=True):
            for channels, place in zip(self._parts, self._places[number], strict=True):
                row[channels] = 0 if place is None else self._read(place, len(channels))
        return Run(self.detector, counts, numbers, self.number, self.simulated, exposure=self.exposure[rows])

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
        self._inside, self._outside = (
            self._inside + float(np.abs(values).sum()),
            self._outside + piece.outside,
        )
        if piece.exposure is not None and not np.isnan(piece.exposure).all():
            self._keep_exposure(piece.lumisection, piece.exposure, place is not None and piece.part == 0)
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

    def _keep_exposure(self, lumisection: int, exposure: np.ndarray, repeated: bool) -> None:
        earlier = self._exposure.setdefault(lumisection, exposure)
        if repeated and self._repeats != "first":
            # Copies of a lumisection hold different events, and share one luminosity and beam.
            self._exposure[lumisection] = exposure + np.r_[earlier[0] * (self._repeats == "sum"), 0, 0]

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
        negative = values < 0
        if not (good := np.abs(values) <= MAX_COUNT).all() or (negative.any() and self._signed is False):
            raise InputError(self._fault(piece, ~good if not good.all() else negative))
        if negative.any() and not self._first_negative:
            self._first_negative = self._fault(piece, negative)
        self._values, self._negative = self._values + len(values), self._negative + int(negative.sum())
        return values.astype(_ITEM)

    def _fault(self, piece: Piece, bad: np.ndarray) -> str:
        first = int(np.argmax(bad))
        value, where = float(piece.values[first]), self.detector.label(self._parts[piece.part][first])
        what = "NaN" if np.isnan(value) else f"a {'negative' if value < 0 else 'huge'} count ({value:g})"
        return (
            f"lumisection {piece.lumisection} has {what} at {where}. "
            f"Counts are raw, from 0 to {MAX_COUNT:.0e}; leave cells that are no channel out of the mask."
            + (" For pedestals or times, start a store with --signed." if value < 0 else "")
        )

    def _read(self, place: int, size: int) -> np.ndarray:
        self._spool.seek(place)
        return np.frombuffer(self._spool.read(size * _ITEM.itemsize), _ITEM)


def outside_warning(share: float, detector: str) -> str:
    """For a share above OUTSIDE_SHARE."""
    hint = (
        " A map has ieta + 32 below zero, ieta + 31 above, and iphi - 1. For data of 2017, see --detector."
        if detector in SUBDETECTORS
        else ""
    )
    return f"{share:.0%} of the counts lie outside the mask of {detector}, and are not read.{hint}"
