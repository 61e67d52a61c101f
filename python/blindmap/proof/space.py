"""A region as a grid of cells. The events of one cell differ only in bits that the design drops."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from blindmap.emulation import Emulator
from blindmap.proof.ladder import Ladder
from blindmap.proof.program import Program
from blindmap.runner.score import ScoreRule

FLOAT32_BITS = 24


@dataclass(frozen=True, eq=False)
class Boxes:
    low: np.ndarray
    high: np.ndarray
    """(boxes, axes): the first cell and the last."""
    origin: np.ndarray
    """Which of the region's own boxes each lies in."""
    bound: np.ndarray
    """The least that the program's lead can be there, as far as is known."""

    def __len__(self) -> int:
        return len(self.origin)

    def __getitem__(self, which: np.ndarray | slice) -> "Boxes":
        return Boxes(*(getattr(self, each.name)[which] for each in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Boxes"]) -> "Boxes":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    @property
    def cells(self) -> np.ndarray:
        """How many each has, as a float that may be infinite."""
        with np.errstate(over="ignore"):
            return np.prod(self.high - self.low + 1, axis=1, dtype=float)

    def halves(self, axes: np.ndarray) -> "Boxes":
        """Each box cut across its axis, with the two halves side by side and the upper one last."""
        both, rows = self[np.arange(len(self)).repeat(2)], np.arange(len(self))
        middle = (self.low[rows, axes] + self.high[rows, axes]) >> 1
        both.high[2 * rows, axes], both.low[2 * rows + 1, axes] = middle, middle + 1
        return both

    def every_cell(self) -> tuple[np.ndarray, np.ndarray]:
        """(cells, axes), and the box of each."""
        widths, sizes = self.high - self.low + 1, self.cells.astype(int)
        box = np.arange(len(self)).repeat(sizes)
        rest, cells = np.arange(len(box)) - (sizes.cumsum() - sizes)[box], self.low.T[:, box]
        for axis in np.flatnonzero((widths > 1).any(axis=0)):
            rest, within = np.divmod(rest, widths[box, axis])
            cells[axis] += within
        return cells.T, box


class Space:
    """Its axes are the inputs on which the score depends in the region."""

    def __init__(
        self, program: Program, ladders: Sequence[Ladder], emulator: Emulator, score: ScoreRule
    ) -> None:
        self.ladders, self._emulator, self._score = ladders, emulator, score
        self.inputs = sorted({column.input for column in program.columns})
        self.starts: list[np.ndarray | None] = []
        """For each axis, the place at which each cell starts. None where every place is a cell."""
        for each in self.inputs:
            starts = [column.starts for column in program.columns if column.input == each]
            known = [x for x in starts if x is not None]
            self.starts.append(np.unique(np.concatenate(known)) if len(known) == len(starts) else None)
        graph = emulator.graph
        self._steps = graph.input_steps
        is_narrow = all(x.format.width <= FLOAT32_BITS and abs(x.format.fraction) < 64 for x in graph.inputs)
        first = np.array([ladder.codes(np.zeros(1, int))[0] for ladder in ladders])
        self._row = (first * self._steps).astype(np.float32 if is_narrow else np.float64)
        self._values = [
            None
            if starts is None
            else (ladders[each].codes(starts) * self._steps[each]).astype(self._row.dtype)
            for each, starts in zip(self.inputs, self.starts, strict=True)
        ]

    def place(self, axis: int, cells: np.ndarray) -> np.ndarray:
        """The first of each cell. The cell after the last starts at the ladder's end."""
        starts = self.starts[axis]
        return cells if starts is None else np.append(starts, self.ladders[self.inputs[axis]].size)[cells]

    def cells(self, places: np.ndarray) -> np.ndarray:
        """(events, inputs) places -> (events, axes) cells."""
        cells = places[:, self.inputs]
        for axis, starts in enumerate(self.starts):
            if starts is not None:
                cells[:, axis] = np.searchsorted(starts, cells[:, axis], "right") - 1
        return cells

    def scores(self, cells: np.ndarray) -> np.ndarray:
        """Their codes, from the emulator."""
        rows = np.tile(self._row, (len(cells), 1))
        for axis, (each, values) in enumerate(zip(self.inputs, self._values, strict=True)):
            given = cells[:, axis]
            rows[:, each] = (
                self.ladders[each].codes(given) * self._steps[each] if values is None else values[given]
            )
        graph, outputs = self._emulator.graph, self._emulator.predict(rows)
        if self._score.kind == "output":
            return np.rint(outputs[:, self._score.output] / self._score.step(graph)).astype(np.int64)
        return np.square(np.rint(outputs / self._score.step(graph) ** 0.5).astype(np.int64)).sum(axis=1)

    def shares(self, boxes: Boxes, whole: Boxes) -> np.ndarray:
        """Of the events in its box of `whole`, the share that each of `boxes` holds."""
        shares, own = np.ones(len(boxes)), whole[boxes.origin]
        for axis in range(len(self.inputs)):
            part, full = (
                self.place(axis, x.high[:, axis] + 1) - self.place(axis, x.low[:, axis]) for x in (boxes, own)
            )
            shares *= part / full
        return shares
