"""A graph and its score as a `Program`, for one region. A cast that can change nothing there is left out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from blindmap.errors import InputError
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from blindmap.graph.ranges import analyse, sum_fraction
from blindmap.graph.read.layer import places
from blindmap.graph.simplify import simplify
from blindmap.proof.ladder import Ladder
from blindmap.proof.program import (
    UNBOUNDED,
    Affine,
    Column,
    Lookup,
    Product,
    Program,
    Round,
    Stage,
    extremes,
    first_where,
)
from blindmap.runner.score import ScoreRule

MOST_BITS = 60
MOST_VARIABLES, MOST_PRODUCTS = 50_000, 200_000
# A function of one input is kept as a table, if it has no more steps than this.
MOST_STEPS = 1 << 12
_TOO_WIDE = f"A proof takes values of up to {MOST_BITS} bits, and this design can have wider ones."


def lower(graph: Graph, score: ScoreRule, ladders: Sequence[Ladder], threshold: int, fires: bool) -> Program:
    if graph.products > MOST_PRODUCTS:
        raise InputError(f"A proof takes up to {MOST_PRODUCTS:,} products an event, not {graph.products:,}.")
    graph = simplify(graph)
    if any(bounds.peak >> MOST_BITS for bounds in analyse(graph).values()):
        raise InputError(_TOO_WIDE)
    net, values = _Lowering(), {}
    for node, span in graph.input_columns:
        values[node.name] = net.inputs(ladders, span)
    for node in graph.nodes:
        if node.name not in values:
            fractions = [graph[name].format.fraction for name in node.inputs]
            values[node.name] = net.node(node, [values[name] for name in node.inputs], fractions)
    if score.kind == "output":
        code = _joined([values[name] for name in graph.output_names])[np.array([score.output])]
    else:
        finest = max(node.format.fraction for node in graph.outputs)
        outputs = _joined([values[x.name] * (1 << finest - x.format.fraction) for x in graph.outputs])
        code = net.product(outputs, outputs).summed(len(outputs))
    return net.program(
        code if fires else code * -1, threshold if fires else 1 - threshold, 1 if fires else -1
    )


def _joined(parts: Sequence[Affine]) -> Affine:
    matrix = sparse.vstack([each.matrix for each in parts], format="csr")
    return Affine(matrix, np.concatenate([each.offset for each in parts]))


def _constants(codes: np.ndarray) -> Affine:
    return Affine(
        sparse.csr_array((codes.size, MOST_VARIABLES), dtype=np.int64), codes.ravel().astype(np.int64)
    )


class _Lowering:
    def __init__(self) -> None:
        self.low, self.high = np.zeros((2, MOST_VARIABLES), np.int64)
        self.count = 0
        self.columns: dict[int, Column] = {}
        self.stages: dict[int, Stage] = {}
        """By their first variables."""

    def span(self, x: Affine) -> tuple[np.ndarray, np.ndarray]:
        return x.span(self.low, self.high)

    def _new(self, size: int, rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> Affine:
        """`size` rows, with a new variable in each of `rows`."""
        new = np.arange(self.count, self.count + len(rows))
        self.count += len(rows)
        if self.count > MOST_VARIABLES:
            raise InputError(
                f"A proof takes up to {MOST_VARIABLES:,} roundings, products and tree nodes an event."
            )
        self.low[new], self.high[new] = low, high
        matrix = sparse.csr_array((np.ones_like(new), (rows, new)), (size, MOST_VARIABLES))
        return Affine(matrix, np.zeros(size, np.int64))

    def _with_columns(self, size: int, columns: dict[int, tuple[Column, int, int]]) -> Affine:
        self.columns |= {self.count + n: column for n, (column, _, _) in enumerate(columns.values())}
        low, high = np.array([each[1:] for each in columns.values()], np.int64).reshape(-1, 2).T
        return self._new(size, np.array(list(columns), int), low, high)

    def inputs(self, ladders: Sequence[Ladder], span: slice) -> Affine:
        fixed, columns = np.zeros(span.stop - span.start, np.int64), {}
        for row, ladder in enumerate(ladders[span]):
            ends = np.array([0, ladder.size - 1])
            if ladder.listed is None and ladder.size > MOST_STEPS:
                codes, column = ladder.codes(ends), Column(span.start + row, ladder.codes(ends[:1]))
            else:
                codes = ladder.codes(np.arange(ladder.size))
                column = _merged(span.start + row, np.arange(ladder.size), codes)
            if codes.min() == codes.max():
                fixed[row] = codes[0]
            else:
                columns[row] = column, codes.min(), codes.max()
        return self._with_columns(len(fixed), columns) + fixed

    def node(self, node: Node, operands: list[Affine], fractions: list[int]) -> Affine:
        fraction, floor = max(fractions, default=0), -UNBOUNDED
        match node.op, operands:
            case ops.Constant(values=values, fraction=fraction), []:
                raw = _constants(values)
            case ops.Cast(), [raw]:
                pass
            case ops.Relu(), [raw]:
                floor = 0
            case ops.Gather(index=index), [x]:
                raw = x[index]
            case ops.Concat(), _:
                raw = _joined(operands)
            case ops.Add(subtract=subtract), [a, b]:
                raw = a * (1 << fraction - fractions[0]) + b * (
                    (-1 if subtract else 1) << fraction - fractions[1]
                )
            case ops.Extreme(largest=largest), [a, b]:
                excess = self.rounded(a - b, least=0)
                low, high = np.sort([self.span(a), self.span(b)], axis=0)[int(largest)]
                raw = self._known_within(
                    b + excess if largest else a - excess, int(low.min()), int(high.max())
                )
            case ops.LookupTable(values=values, fraction=fraction, first_code=first), [x]:
                raw = self._staged(Lookup((x + -first,), values), partial(extremes, values))
            case ops.Dense() as op, [x]:
                raw, fraction = self._dense(op, x, fractions[0])
            case ops.Dot() as op, [a, b]:
                start = _constants(np.zeros(node.size))
                raw, fraction = self._accumulated(
                    op, start, self.product(a, b), sum(fractions), op.casts_products
                )
        return self.cast(raw, fraction, node.format, floor)

    def _dense(self, op: ops.Dense, x: Affine, given: int) -> tuple[Affine, int]:
        fraction = sum_fraction(op, [given])
        (groups, rows, n_out), n_in = op.bias.shape, op.weights.shape[1]
        shape = (groups, rows, n_out, n_in)
        weights = (
            np.broadcast_to(op.weights.swapaxes(1, 2)[:, None], shape)
            << fraction - given - op.weight_fraction
        )
        sources = np.broadcast_to(places((groups, rows, 1, n_in)), shape).ravel()
        terms = x[sources] * weights.ravel()
        return self._accumulated(op, _constants(op.bias << fraction - op.bias_fraction), terms, fraction)

    def _accumulated(
        self, op: ops.Dense | ops.Dot, start: Affine, terms: Affine, fraction: int, casts_terms: bool = True
    ) -> tuple[Affine, int]:
        length, to = len(terms) // len(start), op.accumulator
        if not to:
            return start + terms.summed(length), fraction
        total = self.cast(start, fraction, to)
        if casts_terms and to.overflow is Overflow.WRAP:
            # Wrapping once at the end gives the same.
            rounded = self.rounded(terms, fraction - to.fraction, to.rounding, shares_inputs=True)
            return self.cast(total + rounded.summed(length), to.fraction, to), to.fraction
        if casts_terms:
            terms, fraction = self.cast(terms, fraction, to), to.fraction
        finest = max(fraction, to.fraction)
        for term in range(length):
            added = terms[np.arange(term, len(terms), length)] * (1 << finest - fraction)
            total = self.cast(total * (1 << finest - to.fraction) + added, finest, to)
        return total, to.fraction

    def cast(self, x: Affine, fraction: int, to: Format, floor: int = -UNBOUNDED) -> Affine:
        """A `floor` of 0 puts a ReLU first."""
        least, most = to.min_code, to.max_code
        if to.overflow in (Overflow.SAT, Overflow.SAT_SYM):
            return self.rounded(x, fraction - to.fraction, to.rounding, max(least, floor), most)
        x = self.rounded(x, fraction - to.fraction, to.rounding, floor)
        low, high = self.span(x)
        if low.min() >= least and high.max() <= most:
            return x
        if to.overflow is Overflow.WRAP:
            turns = self.rounded(x + -least, to.width, shares_inputs=True)
            return self._known_within(x - turns * (1 << to.width), least, most)
        inside = self.rounded(x + (1 - least), least=0, most=1) - self.rounded(x + -most, least=0, most=1)
        return self.product(self.rounded(x, least=least, most=most), self._known_within(inside, 0, 1))

    def _known_within(self, x: Affine, least: int, most: int) -> Affine:
        """A clip that never acts. It only tells later stages what the terms of `x` do not."""
        return self.rounded(x, least=least, most=most)

    def rounded(
        self,
        x: Affine,
        drop: int = 0,
        rounding: Rounding = Rounding.TRN,
        least: int = -UNBOUNDED,
        most: int = UNBOUNDED,
        shares_inputs: bool = False,
    ) -> Affine:
        """If it `shares_inputs` with other terms of a sum, tables of them would hide that."""
        x, drop = x * (1 << max(-drop, 0)), max(drop, 0)
        stage, (low, high) = (
            Round((x,), drop, rounding, max(least, -UNBOUNDED), min(most, UNBOUNDED)),
            self.span(x),
        )
        is_linear = (low >= stage.least) & (high <= stage.most) & (not drop)
        if is_linear.all():
            return x

        def ends(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return stage.of(low), stage.of(high)

        return self._staged(stage, ends, ~is_linear, shares_inputs) + x * is_linear

    def _staged(
        self,
        stage: Round | Lookup,
        ends: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
        wanted: np.ndarray | bool = True,
        shares_inputs: bool = False,
    ) -> Affine:
        """Each wanted row as a constant, a table of its one input, or a variable. The others are 0."""
        (x,) = stage.operands
        low, high = ends(*self.span(x))
        varies, tables = wanted & (low < high), {}
        readers = np.bincount(x.matrix.indices, minlength=1)
        for row in np.flatnonzero(varies & (x.terms == 1) & (not shares_inputs)).tolist():
            variable, factor = (each[x.matrix.indptr[row]] for each in (x.matrix.indices, x.matrix.data))
            is_worth_it = readers[variable] == 1 or high[row] - low[row] == 1
            if is_worth_it and (table := self._table(stage, variable, factor, x.offset[row])):
                tables[row], varies[row] = (table, table.values.min(), table.values.max()), False
        result = self._with_columns(len(x), tables) + np.where(wanted & (low == high), low, 0)
        if (rows := np.flatnonzero(varies)).size:
            self.stages[self.count] = stage.of_rows(rows)
        return result + self._new(len(x), rows, low[rows], high[rows])

    def _table(self, stage: Round | Lookup, variable: int, factor: int, offset: int) -> Column | None:
        if not (given := self.columns.get(variable)):
            return None

        def at(places: np.ndarray) -> np.ndarray:
            return stage.of(given.at(places) * factor + offset)

        if (starts := given.starts) is None:
            last = self.high[variable] - self.low[variable]
            first, final = at(np.array([0, last])) * np.sign(factor)
            if isinstance(stage, Lookup) or final - first > MOST_STEPS:
                return None
            steps = np.arange(first, final + 1)
            starts = np.unique(
                first_where(lambda x: at(x) * np.sign(factor) >= steps, steps * 0, steps * 0 + last)
            )
        return _merged(given.input, starts, at(starts))

    def product(self, a: Affine, b: Affine) -> Affine:
        spans = self.span(a), self.span(b)
        if np.prod(np.abs(spans).max(axis=1), axis=0, dtype=float).sum() >= 2.0 ** (MOST_BITS + 1):
            raise InputError(_TOO_WIDE)
        corners = np.array([p * q for p in spans[0] for q in spans[1]])
        is_square = not (a - b).matrix.nnz and np.array_equal(a.offset, b.offset)
        low, high = corners.min(axis=0).clip(0 if is_square else None), corners.max(axis=0)
        a_is_fixed, b_is_fixed = (least == most for least, most in spans)
        linear = b * np.where(a_is_fixed, spans[0][0], 0) + a * np.where(
            b_is_fixed & ~a_is_fixed, spans[1][0], 0
        )
        if (rows := np.flatnonzero(~a_is_fixed & ~b_is_fixed)).size:
            self.stages[self.count] = Product((a,) if is_square else (a, b)).of_rows(rows)
        return linear + self._new(len(a), rows, low[rows], high[rows])

    def program(self, lead: Affine, need: int, sign: int) -> Program:
        """With only the variables that `lead` depends on, and the columns first."""
        lead, need, score_of = self._before_last_roundings(lead, need, lambda value: sign * value)
        is_used = np.zeros(MOST_VARIABLES, bool)
        is_used[lead.matrix.indices] = True
        stages, staged = list[Stage](), list[int]()
        for first, stage in reversed(self.stages.items()):
            if (rows := np.flatnonzero(is_used[first : first + len(stage)])).size:
                stages.insert(0, stage.of_rows(rows))
                staged[:0] = first + rows
                for operand in stages[0].operands:
                    is_used[operand.matrix.indices] = True
        columns = [variable for variable in self.columns if is_used[variable]]
        order = np.array([*columns, *staged], int)

        def renumbered(x: Affine) -> Affine:
            return Affine(x.matrix[:, order], x.offset)

        stages = [replace(each, operands=tuple(map(renumbered, each.operands))) for each in stages]
        kept = tuple(self.columns[variable] for variable in columns)
        return Program(
            kept, tuple(stages), renumbered(lead), need, score_of, self.low[order], self.high[order]
        )

    def _before_last_roundings(
        self, lead: Affine, need: int, score_of: Callable[[int], int]
    ) -> tuple[Affine, int, Callable[[int], int]]:
        """The same requirement on the last sum, which straight lines bound far better than its saturation."""
        variable = lead.matrix.indices[0] if lead.terms[0] == 1 else None
        if variable is None or variable in self.columns:
            return lead, max(min(need, UNBOUNDED), -UNBOUNDED), score_of
        first = max(each for each in self.stages if each <= variable)
        stage = self.stages[first].of_rows(np.array([variable - first]))
        if not (
            isinstance(stage, Round) or (isinstance(stage, Lookup) and (np.diff(stage.table) >= 0).all())
        ):
            return lead, max(min(need, UNBOUNDED), -UNBOUNDED), score_of
        factor, sign = lead.matrix.data[0], np.sign(lead.matrix.data[0])
        low, high = self.span(inner := stage.operands[0] * sign)

        def outer(value: np.ndarray) -> np.ndarray:
            return stage.of(value.clip(low, high) * sign) * factor + lead.offset

        inner_need = int(first_where(lambda value: outer(value) >= need, low, high)[0])
        return self._before_last_roundings(
            inner, inner_need, lambda x: score_of(int(outer(np.array([x]))[0]))
        )


def _merged(input: int, starts: np.ndarray, values: np.ndarray) -> Column:
    changes = np.append(True, values[1:] != values[:-1])
    return Column(input, values[changes], starts[changes])
