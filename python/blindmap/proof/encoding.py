"""A program over one box as a model for CP-SAT, whose solutions are the events that break the requirement."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from blindmap.graph import Rounding
from blindmap.graph.casting import round_codes
from blindmap.proof.bounds import BoxBounds
from blindmap.proof.program import Affine, Column, Lookup, Program, Round
from blindmap.proof.space import Boxes, Space

Terms = Mapping[int, int]
"""Each variable's factor."""


class Encoding:
    """`text` is a CpModelProto. Its first variables are the box's axes."""

    def __init__(self, program: Program, space: Space, box: Boxes, bounds: BoxBounds) -> None:
        self._variables: list[str] = []
        self._constraints: list[str] = []
        self._cells: list[tuple[np.ndarray, np.ndarray] | None] = []
        """For an axis whose variable is its one column: that column's values, and the first cell of each."""
        made = self._axes(program.columns, space, box)
        for stage, enclosure in zip(program.stages, bounds.enclosures, strict=True):
            for row in range(len(stage)):
                spans = [(int(low[0, row]), int(high[0, row])) for low, high in enclosure.spans]
                given = [
                    self._sum(x, row, made, *span) for x, span in zip(stage.operands, spans, strict=True)
                ]
                least, most = int(enclosure.least[0, row]), int(enclosure.most[0, row])
                if isinstance(stage, Round):
                    made.append(self._rounded(stage, given[0], *spans[0]))
                    continue
                made.append(result := self._variable(least, most))
                if isinstance(stage, Lookup):
                    pairs = [(x, stage.table[x]) for x in range(spans[0][0], spans[0][1] + 1)]
                    self._constraints.append(
                        f"table{{exprs{_of(given[0])} exprs{_of(result)} values:{_list(np.ravel(pairs))}}}"
                    )
                else:
                    self._constraints.append(
                        f"int_prod{{target{_of(result)} exprs{_of(given[0])} exprs{_of(given[-1])}}}"
                    )
        least = int(program.lead.span(program.low, program.high)[0][0])
        self._sum(program.lead, 0, made, min(least, program.need - 1), program.need - 1)

    @property
    def text(self) -> str:
        variables = "".join(f"variables{{domain:{each}}}\n" for each in self._variables)
        return variables + "".join(f"constraints{{{each}}}\n" for each in self._constraints)

    def cell(self, solution: Sequence[int]) -> np.ndarray:
        cells = (
            x if known is None else known[1][np.searchsorted(known[0], x)]
            for x, known in zip(solution, self._cells, strict=False)
        )
        return np.array(list(cells), np.int64)

    def _axes(self, columns: Sequence[Column], space: Space, box: Boxes) -> list[int]:
        made, several = [0] * len(columns), []
        for axis, each in enumerate(space.inputs):
            own = [n for n, column in enumerate(columns) if column.input == each]
            low, high = int(box.low[0, axis]), int(box.high[0, axis])
            if len(own) == 1 and columns[own[0]].starts is not None:
                values, firsts = np.unique(columns[own[0]].values[low : high + 1], return_index=True)
                breaks = np.flatnonzero(np.diff(values) > 1)
                made[own[0]] = self._variable(
                    *np.sort([values[0], *values[breaks], *values[breaks + 1], values[-1]])
                )
                self._cells.append((values, low + firsts))
            else:
                self._variable(low, high)
                self._cells.append(None)
                several += [(n, axis, low, high) for n in own]
        for n, axis, low, high in several:
            column, starts = columns[n], space.starts[axis]
            first = int(column.at(space.place(axis, np.array([low])))[0])
            if column.starts is None:
                made[n] = self._variable(first, first + high - low)
                self._linear({made[n]: 1, axis: -1}, first - low, first - low)
                continue
            cells = column.starts if starts is None else np.searchsorted(starts, column.starts)
            steps = zip(cells[1:].tolist(), np.diff(column.values).tolist(), strict=True)
            rises = {
                self._is_at_least(axis, cell, low, high): -rise for cell, rise in steps if low < cell <= high
            }
            made[n] = self._variable(column.values.min(), column.values.max())
            self._linear({made[n]: 1, **rises}, first, first)
        return made

    def _rounded(self, stage: Round, x: int, low: int, high: int) -> int:
        least, most = round_codes(np.array([low, high]), stage.drop, stage.rounding).tolist()
        result, step, half = x, 1 << stage.drop, 1 << stage.drop >> 1
        if stage.drop:
            result = self._variable(least, most)
            dropped = {x: 1, result: -step}
            if stage.rounding is Rounding.RND_CONV:
                # A tie goes to the even side.
                is_odd = self._variable(0, 1)
                self._linear({result: 1, self._variable(least >> 1, most >> 1): -2, is_odd: -1}, 0, 0)
                self._linear(dropped | {is_odd: -1}, -half, step)
                self._linear(dropped | {is_odd: 1}, -step, half)
            else:
                # What is added before the bits are cut off, for a negative value and for any other.
                negative, other = {
                    Rounding.TRN: (0, 0),
                    Rounding.TRN_ZERO: (step - 1, 0),
                    Rounding.RND: (half, half),
                    Rounding.RND_ZERO: (half, half - 1),
                    Rounding.RND_MIN_INF: (half - 1, half - 1),
                    Rounding.RND_INF: (half - 1, half),
                }[stage.rounding]
                if negative != other:
                    dropped[self._is_at_least(x, 0, low, high)] = other - negative
                self._linear(dropped, -negative, step - 1 - negative)
        for sign, limit in ((1, stage.least), (-1, stage.most)):
            if least < limit if sign > 0 else most > limit:
                least, most = (sign * max(sign * each, sign * limit) for each in (least, most))
                given, result = result, self._variable(least, most)
                self._constraints.append(
                    f"lin_max{{target{_of(result, sign)} exprs{_of(given, sign)} "
                    f"exprs{{offset:{sign * limit}}}}}"
                )
        return result

    def _sum(self, x: Affine, row: int, made: Sequence[int], low: int, high: int) -> int:
        part, result = slice(*x.matrix.indptr[row : row + 2]), self._variable(low, high)
        terms = {result: -1}
        for variable, factor in zip(
            x.matrix.indices[part].tolist(), x.matrix.data[part].tolist(), strict=True
        ):
            terms[made[variable]] = terms.get(made[variable], 0) + factor
        self._linear(terms, -x.offset[row], -x.offset[row])
        return result

    def _is_at_least(self, x: int, edge: int, low: int, high: int) -> int:
        holds = self._variable(0, 1)
        self._linear({x: 1}, edge, max(high, edge), holds)
        self._linear({x: 1}, min(low, edge - 1), edge - 1, -1 - holds)
        return holds

    def _variable(self, *ends: int) -> int:
        self._variables.append(_list(ends))
        return len(self._variables) - 1

    def _linear(self, terms: Terms, low: int, high: int, only_if: int | None = None) -> None:
        condition = "" if only_if is None else f"enforcement_literal:{only_if} "
        self._constraints.append(
            f"{condition}linear{{vars:{_list(terms)} coeffs:{_list(terms.values())} "
            f"domain:{_list((low, high))}}}"
        )


def _of(variable: int, factor: int = 1) -> str:
    return f"{{vars:{variable} coeffs:{factor}}}"


def _list(numbers: Iterable[int]) -> str:
    return f"[{','.join(map(str, numbers))}]"
