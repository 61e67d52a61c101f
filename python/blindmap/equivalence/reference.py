"""The graph in a circuit: a number for each element of each layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blindmap.equivalence.circuit import Bit, Circuit, Number, constant_bits, digits, extended, inverse
from blindmap.equivalence.forms import Form, Range, combined, summed
from blindmap.equivalence.gates import FALSE
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from blindmap.graph.casting import round_codes
from blindmap.graph.ranges import Accumulation, analyse, sum_fraction

# A sum of so few bits is no work for the solver, which may then see through tables that hold it.
PLAIN_SUM_BITS = 12

Terms = Sequence[tuple[int, Number]]


@dataclass(frozen=True, eq=False)
class Element:
    value: Number
    sources: tuple["Element", ...] = ()
    """Those that it depends on."""
    exact: Number | None = None
    """Its operation's result, before the cast."""


class Reference:
    """`inputs` has each input's number and fraction bits, which are cast to the graph's format."""

    def __init__(self, circuit: Circuit, graph: Graph, inputs: Sequence[tuple[Number, int]]) -> None:
        self.circuit, self.graph = circuit, graph
        self.layers: dict[str, list[Element]] = {}
        self._bounds, columns = analyse(graph), dict(graph.input_columns)
        for node in graph.nodes:
            circuit.unknowns.layer += 1
            if node in columns:
                made = [Element(self._cast(*each, node.format)) for each in inputs[columns[node]]]
            else:
                made = self._layer(node)
            for element in made:
                circuit.offer(element.value)
            self.layers[node.name] = made

    def _layer(self, node: Node) -> list[Element]:
        operands = [self.layers[name] for name in node.inputs]
        results, fraction = self._operation(
            node, operands, [self.graph[n].format.fraction for n in node.inputs]
        )
        return [Element(self._cast(x, fraction, node.format), tuple(sources), x) for x, sources in results]

    def _operation(
        self, node: Node, operands: list[list[Element]], fractions: list[int]
    ) -> tuple[Sequence[tuple[Number, Sequence[Element]]], int]:
        """Each exact result with its sources, and their fraction bits."""
        finest = max(fractions, default=0)
        match node.op, operands:
            case ops.Constant(values=values, fraction=fraction), []:
                return [(self._constant(value), ()) for value in values.tolist()], fraction
            case ops.Cast() | ops.Concat(), _:
                return [(x.value, [x]) for part in operands for x in part], finest
            case ops.Gather(index=index), [xs]:
                return [(xs[at].value, [xs[at]]) for at in index], finest
            case ops.Relu(), [xs] if not node.format.signed and node.format.overflow is not Overflow.WRAP:
                # Saturating at zero is the ReLU, so RTL may round first.
                return [(x.value, [x]) for x in xs], finest
            case ops.Relu(), [xs]:
                return [(self._relu(x.value), [x]) for x in xs], finest
            case ops.LookupTable() as table, [xs]:
                return [(self._look_up(table, x.value), [x]) for x in xs], table.fraction
            case ops.Extreme(largest=largest), [xs, ys]:
                pairs = list(zip(xs, ys, strict=True))
                return [(self._extreme(x.value, y.value, largest), (x, y)) for x, y in pairs], finest
            case ops.Add(subtract=subtract), [xs, ys]:
                a, b = 1 << finest - fractions[0], (-1 if subtract else 1) << finest - fractions[1]
                pairs = list(zip(xs, ys, strict=True))
                return [(self._sum([(a, x.value), (b, y.value)]), (x, y)) for x, y in pairs], finest
            case ops.Dense() | ops.Dot() as op, _:
                fraction = sum_fraction(op, fractions)
                sums = (
                    self._dense(op, operands[0], fractions[0])
                    if isinstance(op, ops.Dense)
                    else self._dot(op, *operands)
                )
                results = [(self._accumulate(node, op, terms, fraction), sources) for terms, sources in sums]
                return results, op.accumulator.fraction if op.accumulator else fraction
        raise NotImplementedError(type(node.op).__name__)

    def _dense(self, op: ops.Dense, xs: list[Element], fraction: int) -> list[tuple[Terms, list[Element]]]:
        exact, one = sum_fraction(op, [fraction]), self._constant(1)
        weights = op.weights.astype(object) << exact - fraction - op.weight_fraction
        bias = op.bias.astype(object) << exact - op.bias_fraction
        rows, sums = np.arange(len(xs)).reshape(*bias.shape[:2], -1), list[tuple[Terms, list[Element]]]()
        for group, row, output in np.ndindex(bias.shape):
            used = [
                (w, xs[at]) for w, at in zip(weights[group, :, output], rows[group, row], strict=True) if w
            ]
            terms = [(bias[group, row, output], one), *((w, x.value) for w, x in used)]
            sums.append((terms, [x for _, x in used]))
        return sums

    def _dot(self, op: ops.Dot, xs: list[Element], ys: list[Element]) -> list[tuple[Terms, list[Element]]]:
        products = [(1, self._product(x.value, y.value)) for x, y in zip(xs, ys, strict=True)]
        parts = [slice(first, first + op.length) for first in range(0, len(xs), op.length)]
        return [(products[part], xs[part] + ys[part]) for part in parts]

    def _accumulate(self, node: Node, op: ops.Dense | ops.Dot, terms: Terms, fraction: int) -> Number:
        if not (to := op.accumulator):
            return self._sum(terms)
        if self._bounds[node.name].accumulation is not Accumulation.STEPWISE:
            return self._cast(self._sum(terms), fraction, to)
        products = [self._sum([term]) for term in terms]
        casts_products = isinstance(op, ops.Dense) or op.casts_products
        # A sum that wraps is the same in any order. Truncating it drops nothing but a new term's low bits.
        if to.overflow is Overflow.WRAP and (casts_products or to.rounding is Rounding.TRN):
            rounded = [(1, self._round(each, fraction - to.fraction, to.rounding)) for each in products]
            return self._limit(self._sum(rounded), to)
        if casts_products:
            products, fraction = [self._cast(each, fraction, to) for each in products], to.fraction
        total, finest = self._constant(0), max(fraction, to.fraction)
        for each in products:
            step = self._sum([(1 << finest - to.fraction, total), (1 << finest - fraction, each)])
            total = self._cast(step, finest, to)
        return total

    # Arithmetic

    def _constant(self, value: int) -> Number:
        return self.circuit.number(Form({}, value), Range(value, value), iter(()))

    def _sum(self, terms: Terms) -> Number:
        """Its constant is added last, since RTL may merge that with a rounding, or with a comparison."""
        constant = sum(factor * x.span.low for factor, x in terms if x.span.low == x.span.high)
        terms = [(factor, x) for factor, x in terms if factor and x.span.low < x.span.high]
        if not terms:
            return self._constant(constant)
        if len(terms) == 1 and terms[0][0].bit_count() == 1 and terms[0][0] > 0:
            return self._plus(self._shift(terms[0][1], 1 - terms[0][0].bit_length()), constant)
        circuit, gates = self.circuit, self.circuit.gates

        def logic(width: int) -> list[int]:
            total = [FALSE] * width
            for factor, x in terms:
                bits = [*map(circuit.literal, extended(digits(x), width))]
                size = gates.multiplied(bits, [abs(factor) >> place & 1 for place in range(width)])
                total = [*gates.added(total, (bit ^ (factor < 0) for bit in size), int(factor < 0))]
            return total

        form = combined((factor, x.floor(0)) for factor, x in terms)
        span = summed((factor, x.span) for factor, x in terms)
        if sum((x.span.high - x.span.low).bit_length() for _, x in terms) > PLAIN_SUM_BITS:
            return self._plus(circuit.opaque(form, span, logic, -constant), constant)
        plain = (bit for width in [span.width] for bit in logic(width))
        return self._plus(circuit.name(circuit.number(form, span, plain)), constant)

    def _product(self, x: Number, y: Number) -> Number:
        if x.span.low == x.span.high or y.span.low == y.span.high:
            return self._sum([(x.span.low, y) if x.span.low == x.span.high else (y.span.low, x)])
        width = x.width + y.width
        product = self.circuit.multiply(extended(digits(x), width), extended(digits(y), width))
        if (x.width if x is y else width) <= PLAIN_SUM_BITS:
            # RTL may have a table in place of so small a multiplier.
            self.circuit.offer(self.circuit.name(product))
            return product
        return self.circuit.opaque(
            product.floor(0), product.span, lambda bits: [*map(product.own_literal, range(bits))], 0
        )

    def _plus(self, x: Number, constant: int, bit: Bit = FALSE) -> Number:
        if bit != FALSE:
            x = self.circuit.name(
                self.circuit.add(digits(x, x.width + 1), extended([bit], x.width + 1, False))
            )
        if not constant:
            return x
        width = max(x.width, Range(constant, constant).width) + 1
        return self.circuit.name(self.circuit.add(extended(digits(x), width), constant_bits(constant, width)))

    def _shift(self, x: Number, drop: int) -> Number:
        if drop <= 0:
            return self.circuit.word([*[FALSE] * -drop, *digits(x)], x.span.times(1 << -drop)) if drop else x
        return self.circuit.word(digits(x)[min(drop, x.width - 1) :], x.span.shifted(drop))

    def _choose(self, select: Bit, if_set: Sequence[Bit], if_clear: Sequence[Bit]) -> list[Bit]:
        width = max(len(if_set), len(if_clear))
        pairs = zip(extended(if_set, width), extended(if_clear, width), strict=True)
        return [self.circuit.choose(select, a, b) for a, b in pairs]

    def _relu(self, x: Number) -> Number:
        bits = self._choose(digits(x)[-1], [FALSE], digits(x))
        return self.circuit.word(bits, Range(max(x.span.low, 0), max(x.span.high, 0)))

    def _extreme(self, x: Number, y: Number, largest: bool) -> Number:
        pick, is_less = max if largest else min, self.circuit.less(digits(x), digits(y))
        bits = self._choose(inverse(is_less, largest), digits(x), digits(y))
        return self.circuit.word(bits, Range(*map(pick, x.span, y.span)))

    def _look_up(self, table: ops.LookupTable, x: Number) -> Number:
        codes = np.arange(x.span.low, x.span.high + 1)
        entries = table.values.take(codes - table.first_code, mode="clip")
        span, places = Range(int(entries.min()), int(entries.max())), (len(codes) - 1).bit_length()
        # So many low bits tell the codes apart.
        by_address = np.zeros(1 << places, np.int64)
        by_address[codes % len(by_address)] = entries
        address, bits = [*map(self.circuit.literal, digits(x, places))][:places], list[Bit]()
        for place in range(span.width):
            level = (by_address >> place & 1).tolist()
            for select in address:
                level = [*map(self.circuit.gates.choose, [select] * len(level), level[1::2], level[::2])]
            bits += level
        return self.circuit.word(bits, span)

    # Casts

    def _cast(self, x: Number, fraction: int, to: Format) -> Number:
        return self._limit(self._round(x, fraction - to.fraction, to.rounding), to)

    def _round(self, x: Number, drop: int, rounding: Rounding) -> Number:
        if drop <= 0 or rounding is Rounding.TRN:
            return self._shift(x, drop)
        half, negative = 1 << drop - 1, digits(x)[-1]
        if rounding is Rounding.TRN_ZERO:
            sign = self.circuit.word([negative, FALSE], Range(0, 1))
            return self._shift(self._added(x, self._sum([(2 * half - 1, sign)])), drop)
        constant, bit = {
            Rounding.RND_ZERO: (half - 1, negative),
            Rounding.RND_MIN_INF: (half - 1, FALSE),
            Rounding.RND_INF: (half - 1, inverse(negative)),
        }.get(rounding, (half, FALSE))
        nudged = self._plus(x, constant, bit)
        if rounding is not Rounding.RND_CONV:
            return self._shift(nudged, drop)
        # A tie has gone up, and comes back if that made it odd.
        bits = extended(digits(nudged), max(nudged.width, drop + 2))
        no_tie = self.circuit.gates.any_of(map(self.circuit.literal, bits[:drop]))
        span = Range(*round_codes(np.array(x.span, object), drop, rounding))
        return self.circuit.word([self.circuit.choose(no_tie, bits[drop], FALSE), *bits[drop + 1 :]], span)

    def _added(self, x: Number, y: Number) -> Number:
        width = max(x.width, y.width) + 1
        return self.circuit.name(self.circuit.add(extended(digits(x), width), extended(digits(y), width)))

    def _limit(self, x: Number, to: Format) -> Number:
        whole, bits = Range(to.min_code, to.max_code), digits(x)
        if x.span.within(whole) == x.span:
            return x
        if to.overflow is Overflow.WRAP:
            return self.circuit.word(extended(extended(bits, to.width), to.width + 1, to.signed), whole)
        self.circuit.offer(x)
        zeroes = to.overflow is Overflow.SAT_ZERO
        low, high = (constant_bits(edge, whole.width) for edge in whole)
        for outside, edge in (
            (self.circuit.less(digits(x), low), low),
            (self.circuit.less(high, digits(x)), high),
        ):
            bits = self._choose(outside, [FALSE] if zeroes else edge, bits)
        span = Range(*(min(max(edge, whole.low), whole.high) for edge in x.span))
        return self.circuit.word(bits, Range(min(span.low, 0), max(span.high, 0)) if zeroes else span)
