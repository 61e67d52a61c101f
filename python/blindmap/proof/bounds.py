"""Bounds on a program over many boxes at once, by straight lines above and below each stage.

Lines are substituted back to the inputs, as in the verifier CROWN, and here they also enclose every rounding.
The arithmetic is float64, and each line is moved outwards by far more than its rounding error can be.
"""

from dataclasses import dataclass

import numpy as np

from blindmap.graph import Rounding
from blindmap.proof.program import UNBOUNDED, Affine, Lookup, Product, Program, Round, Stage, extremes
from blindmap.proof.space import Boxes, Space

# Of the size of the terms. A sum of 2^16 terms can be wrong by 2^-37 of that.
PADDING = 2.0**-35
# Past these, an inner sum is bounded by intervals alone, which costs far less.
MOST_STAGES, MOST_ROWS = 32, 512
BATCH_VALUES, MOST_BOXES = 1 << 21, 512
TURNED_STAGES = 600
MOST_DENSE = 1 << 20


class _Sums:
    """An `Affine` in floats, on the run of variables that it reads."""

    def __init__(self, x: Affine) -> None:
        used = x.matrix.indices
        self.span = slice(used.min(), used.max() + 1) if used.size else slice(0, 0)
        matrix = x.matrix[:, self.span].astype(float)
        self.matrix = (
            matrix.toarray() if np.prod(matrix.shape) <= min(MOST_DENSE, 64 * matrix.nnz) else matrix
        )
        self.sizes, self.offset, self.is_mixed = (
            abs(self.matrix),
            x.offset.astype(float),
            bool((x.terms > 1).any()),
        )

    def at(self, values: np.ndarray) -> np.ndarray:
        return values[:, self.span] @ self.matrix.T + self.offset


@dataclass(frozen=True)
class _Lines:
    """The sum of slope x operand, plus an intercept, for each (box, row)."""

    slopes: tuple[np.ndarray, ...]
    intercept: np.ndarray

    def at(self, operands: list[np.ndarray]) -> np.ndarray:
        return sum((slope * x for slope, x in zip(self.slopes, operands, strict=True)), self.intercept)


class _Enclosure:
    """A stage's values over the boxes, and the lines that enclose them. `tune` may turn those lines."""

    def __init__(
        self, stage: Stage, spans: list[tuple[np.ndarray, np.ndarray]], sizes: list[np.ndarray]
    ) -> None:
        self.stage, self.spans, self._sizes = stage, spans, sizes
        low, high = spans[0]
        if isinstance(stage, Round):
            self.least, self.most = stage.of(low), stage.of(high)
            self._prepare_rounding(stage, low.astype(float), high.astype(float))
        elif isinstance(stage, Lookup):
            self.least, self.most = extremes(
                stage.table, *(x.clip(0, len(stage.table) - 1) for x in spans[0])
            )
        else:
            corners = np.array([p * q for p in spans[0] for q in spans[-1]])
            self.least, self.most = (
                corners.min(axis=0).clip(0 if len(spans) == 1 else None),
                corners.max(axis=0),
            )
            self._touch = (low + high) / 2
        self._draw()

    def _prepare_rounding(self, stage: Round, low: np.ndarray, high: np.ndarray) -> None:
        """Between its flat ends, it lies in a band round operand / step. Lines turn about its corners."""
        step, least, most = 2.0**stage.drop, self.least.astype(float), self.most.astype(float)
        nearly_one = 1 - 1 / step
        reach = {Rounding.TRN: (nearly_one, 0), Rounding.TRN_ZERO: (nearly_one, nearly_one)}
        below, above = reach.get(stage.rounding, (0.5, 0.5)) if stage.drop else (0, 0)
        self._corners = (((least + below) * step).clip(low, high), ((most - above) * step).clip(low, high))
        rises = (
            (high / step - below).clip(least, most) - least,
            most - (low / step + above).clip(least, most),
        )
        runs = (high - self._corners[0], self._corners[1] - low)
        self._steepest = [
            np.minimum(rise / np.maximum(run, 1e-9), 1 / step) for rise, run in zip(rises, runs, strict=True)
        ]
        self._tilts = [(2 * run > high - low).astype(float) for run in runs]
        self._pulls = [np.zeros_like(low)] * 2

    def _draw(self) -> None:
        low, high = (x.astype(float) for x in self.spans[0])
        if isinstance(self.stage, Round):
            pairs = []
            for level, corner, tilt, steepest in zip(
                (self.least, self.most), self._corners, self._tilts, self._steepest, strict=True
            ):
                pairs.append(((slope := tilt * steepest,), level - slope * corner))
        elif isinstance(self.stage, Lookup):
            pairs = [((np.zeros_like(low),), level) for level in (self.least, self.most)]
        elif len(self.spans) == 1:
            pairs = [((2 * self._touch,), -np.square(self._touch)), ((low + high,), -low * high)]
        else:
            (a, a_reach), (b, b_reach) = (((x + y) / 2, (y - x) / 2) for x, y in self.spans)
            pairs = [((b, a), side * a_reach * b_reach - a * b) for side in (-1, 1)]
        lines, size = [], np.maximum(np.abs(self.least), np.abs(self.most))
        for side, (slopes, intercept) in zip((-1, 1), pairs, strict=True):
            terms = sum(
                (np.abs(slope) * x for slope, x in zip(slopes, self._sizes, strict=True)),
                size + np.abs(intercept),
            )
            lines.append(_Lines(slopes, intercept + side * PADDING * terms))
        self.lower, self.upper = lines

    def tune(self, operand: np.ndarray, uses_lower: np.ndarray, pace: float) -> None:
        """Turn the lines to be closer at `operand`, where the bound was met."""
        low, high = self.spans[0]
        if isinstance(self.stage, Round):
            for side, is_used in enumerate((uses_lower, ~uses_lower)):
                towards = (operand - self._corners[side]) * (1 - 2 * side) * is_used
                usual = self._pulls[side] = np.maximum(np.abs(towards), 0.8 * self._pulls[side])
                self._tilts[side] = (self._tilts[side] + pace * towards / np.maximum(usual, 1)).clip(0, 1)
        elif isinstance(self.stage, Product) and len(self.spans) == 1:
            self._touch = (self._touch + pace * (operand - self._touch)).clip(low, high)
        else:
            return
        self._draw()

    @property
    def gap(self) -> np.ndarray:
        """Between its lines, in the middle."""
        middles = [(low + high) / 2 for low, high in self.spans]
        return self.upper.at(middles) - self.lower.at(middles)


class BoxBounds:
    """What is known of each variable over some boxes."""

    def __init__(self, bounder: "Bounder", boxes: Boxes, by_lines: bool = True) -> None:
        self._of, self._boxes = bounder, boxes
        program, columns = bounder.program, len(bounder.program.columns)
        self.low, self.high = (np.tile(x, (len(boxes), 1)) for x in (program.low, program.high))
        self.low[:, :columns], self.high[:, :columns] = bounder.column_bounds(boxes)
        self.enclosures: list[_Enclosure] = []
        for stage, operands, own, whole in zip(
            program.stages, bounder.operands, bounder.spans, bounder.widest, strict=True
        ):
            is_cheap = by_lines and len(program.stages) <= MOST_STAGES and len(stage) <= MOST_ROWS
            found = [self._bounded(x, is_cheap and x.is_mixed and x.span.stop > columns) for x in operands]
            spans = [
                (np.maximum(x[0], y[0]), np.minimum(x[1], y[1])) for x, y in zip(found, whole, strict=True)
            ]
            self.enclosures.append(enclosure := _Enclosure(stage, spans, [each[2] for each in found]))
            self.low[:, own], self.high[:, own] = enclosure.least, enclosure.most

    def _bounded(self, x: _Sums, by_lines: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The least and the greatest of each row, and the size of its terms."""
        low, high = self.low[:, x.span], self.high[:, x.span]
        middle, reach = ((low + high) / 2) @ x.matrix.T + x.offset, ((high - low) / 2) @ x.sizes.T
        size = np.maximum(-low, high).astype(float) @ x.sizes.T + np.abs(x.offset)
        least, most = middle - reach, middle + reach
        if by_lines:
            rows = np.repeat([[1.0], [-1.0]], len(x.offset), axis=0) * np.tile(np.eye(len(x.offset)), (2, 1))
            up, down = np.hsplit(self._substituted(x, rows)[0], 2)
            least, most = np.maximum(least, up), np.minimum(most, -down)
        return _whole(np.ceil(least - PADDING * size)), _whole(np.floor(most + PADDING * size)), size

    def _substituted(self, x: _Sums, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(boxes, rows) lower bounds on `rows` @ `x`, and each variable's factor when its turn came."""
        columns, boxes = len(self._of.program.columns), len(self.low)
        factors = np.zeros(
            (
                boxes,
                len(rows),
                max(x.span.stop, columns, *(own.stop for own in self._of.spans if own.start < x.span.stop)),
            )
        )
        factors[..., x.span] = rows @ x.matrix
        total = np.tile(rows @ x.offset, (boxes, 1))
        for enclosure, operands, own in reversed(
            [*zip(self.enclosures, self._of.operands, self._of.spans, strict=False)]
        ):
            if own.start >= x.span.stop:
                continue
            up = np.maximum(factors[..., own], 0)
            down, lower, upper = factors[..., own] - up, enclosure.lower, enclosure.upper
            total += (up @ lower.intercept[..., None] + down @ upper.intercept[..., None])[..., 0]
            for operand, under, over in zip(operands, lower.slopes, upper.slopes, strict=True):
                passed = (up * under[:, None] + down * over[:, None]).reshape(boxes * len(rows), -1)
                total += (passed @ operand.offset).reshape(total.shape)
                factors[..., operand.span] += (passed @ operand.matrix).reshape(*total.shape, -1)
        low, high, first = self.low[:, :columns, None], self.high[:, :columns, None], factors[..., :columns]
        return total + (first @ ((low + high) / 2) - np.abs(first) @ ((high - low) / 2))[..., 0], factors

    def lead(self, turns: int, stops_at_need: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A lower bound on the lead; a cell at which it may be met; and the axis that is best split."""
        lead, need = self._of.lead, self._of.program.need
        best, _, size = (each[:, 0] for each in self._bounded(lead, False))
        boxes, columns, position = self._boxes, len(self._of.program.columns), 0.0
        for turn in range(turns):
            bound, factors = self._substituted(lead, np.ones((1, 1)))
            factors = np.pad(factors[:, 0], [(0, 0), (0, self.low.shape[1] - factors.shape[2])])
            best = np.maximum(best, _whole(np.ceil(bound[:, 0] - PADDING * size)))
            # The corners at which the lines are least move about the true minimum, so their mean is near it.
            falls = (factors[:, :columns] * self._of.column_trends) @ self._of.column_axes < 0
            position += (falls - position) * 3 / (turn + 3)
            if (stops_at_need and (best >= need).all()) or turn == turns - 1:
                break
            values = np.where(factors > 0, self.low, self.high).astype(float)
            for enclosure, operands, own in zip(
                self.enclosures, self._of.operands, self._of.spans, strict=True
            ):
                given, uses_lower = [x.at(values) for x in operands], factors[:, own] >= 0
                values[:, own] = np.where(uses_lower, enclosure.lower.at(given), enclosure.upper.at(given))
                enclosure.tune(given[0], uses_lower, 1 / (2 + turn * 0.75))
        cells = boxes.low + np.rint(position * (boxes.high - boxes.low)).astype(np.int64)
        return best, np.minimum(cells, boxes.high), self._loosest_axes(np.abs(factors))

    def _loosest_axes(self, weights: np.ndarray) -> np.ndarray:
        """A stage's gap is charged to the variables that make its operands wide, and so to the axes."""
        widths, columns = (self.high - self.low).astype(float), len(self._of.program.columns)
        blame = np.zeros_like(widths)
        # Intervals count a little too, so that a stage whose lines are flat is not forgotten.
        blame[:, self._of.lead.span] = 1e-3 * widths[:, self._of.lead.span] * self._of.lead.sizes.sum(axis=0)
        for enclosure, operands, own in reversed(
            [*zip(self.enclosures, self._of.operands, self._of.spans, strict=True)]
        ):
            charged = blame[:, own] + weights[:, own] * enclosure.gap
            for x in operands:
                whole = np.maximum(widths[:, x.span] @ x.sizes.T, 1)
                blame[:, x.span] += widths[:, x.span] * ((charged / whole) @ x.sizes)
        blame[:, :columns] += 0.05 * weights[:, :columns] * widths[:, :columns]
        cells = self._boxes.high - self._boxes.low
        return np.where(cells > 0, blame[:, :columns] @ self._of.column_axes + 1e-12 * cells, -1).argmax(
            axis=1
        )


class Bounder:
    """What all of a program's boxes share."""

    def __init__(self, program: Program, space: Space) -> None:
        self.program, self._space = program, space
        self.operands = [[_Sums(x) for x in stage.operands] for stage in program.stages]
        self.lead = _Sums(program.lead)
        ends = np.cumsum([len(program.columns), *map(len, program.stages)]).tolist()
        self.spans = list(map(slice, ends, ends[1:]))
        self.widest = [
            [x.span(program.low, program.high) for x in stage.operands] for stage in program.stages
        ]
        self._axes = [space.inputs.index(column.input) for column in program.columns]
        self.column_axes = np.eye(len(space.inputs))[self._axes]
        self.column_trends = np.array([1 if x.values[-1] >= x.values[0] else -1 for x in program.columns])
        rows = max([1, *(2 * len(x) for x in program.stages if len(x) <= MOST_ROWS)])
        rows = rows if len(program.stages) <= MOST_STAGES else 1
        self.batch = int(np.clip(BATCH_VALUES // (rows * max(ends[-1], 1)), 1, MOST_BOXES))
        """Boxes at a time."""
        self.most_turns = int(np.clip(TURNED_STAGES // max(len(program.stages), 1), 4, 150))

    def column_bounds(self, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
        ends = [
            np.array([self._space.place(axis, x[:, axis]) for x in (boxes.low, boxes.high)])
            for axis in range(len(self._space.inputs))
        ]
        low, high = np.zeros((2, len(boxes), len(self._axes)), np.int64)
        for n, (column, axis) in enumerate(zip(self.program.columns, self._axes, strict=True)):
            if column.starts is None:
                low[:, n], high[:, n] = column.at(ends[axis])
            else:
                low[:, n], high[:, n] = extremes(
                    column.values, *np.searchsorted(column.starts, ends[axis], "right") - 1
                )
        return low, high


def _whole(values: np.ndarray) -> np.ndarray:
    return values.clip(-UNBOUNDED, UNBOUNDED).astype(np.int64)
