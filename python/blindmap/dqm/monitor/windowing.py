"""A run cut into windows, a few dozen lumisections at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blindmap.dqm.exposure import beam_state
from blindmap.dqm.monitor.reference import Reference
from blindmap.dqm.monitor.signed import SignedScale
from blindmap.dqm.monitor.silence import is_silent
from blindmap.dqm.readers import Recording
from blindmap.dqm.runs import Run
from blindmap.progress import track

_BLOCK_VALUES = 1 << 19


class Lumisection(NamedTuple):
    number: int
    counts: np.ndarray
    exposure: np.ndarray
    silent: bool
    """The whole detector counts next to nothing, and nobody says that there was no beam."""


Window = list[Lumisection]


@dataclass(frozen=True, eq=False)
class Windowing:
    recording: Recording
    references: Sequence[Reference]
    scale: SignedScale | None
    length: int

    def __iter__(self) -> Iterator[list[Window]]:
        """Batches of windows, without lumisections that have no beam.

        A gap as long as a window, or the run's end, closes a window early.
        """
        recording = self.recording
        size = max(1, _BLOCK_VALUES // recording.detector.size)
        starts = range(0, len(recording), size)
        window: Window = []
        for start in track(starts, f"Scanning {recording.name}, in blocks", len(starts)):
            ready = []
            for each in self.read(slice(start, start + size)):
                if window and (len(window) == self.length or each.number - window[-1].number > self.length):
                    ready.append(window)
                    window = []
                window.append(each)
            yield ready
        if window:
            yield [window]

    def read(self, rows: np.ndarray | slice) -> Window:
        """Those of these rows that have beam."""
        run = self.recording.take(rows)
        with_beam, silent = self._states(run)
        run = self.scale.as_counts(run) if self.scale else run
        each = zip(run.lumisections.tolist(), run.counts, run.exposure, silent.tolist(), strict=True)
        return [Lumisection(*parts) for parts, kept in zip(each, with_beam, strict=True) if kept]

    def _states(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        silent = np.full(len(run), not self.scale)
        for each in () if self.scale else self.references:
            silent &= is_silent(run.counts[:, each.live], each.least_expected(run.exposure))
        silent |= [*map(self.recording.lacks, run.lumisections.tolist())]
        return beam_state(run.exposure) != 0, silent


def counting_part(window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The counts and exposure of its lumisections that are not silent."""
    kept = [each for each in window if not each.silent]
    return np.array([each.counts for each in kept]), np.array([each.exposure for each in kept])
