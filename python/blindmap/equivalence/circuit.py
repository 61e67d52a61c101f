"""Words of bits, each of which is known both as a form and as logic. The graph and the RTL share one circuit.

A sum of the RTL meets a sum of the graph when their forms agree, and the solver then sees only their bits, as
free variables. Logic of the RTL that feeds a sum is simulated to guess which bit of the graph it is, and
stands for that bit once the solver has proved it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

from blindmap.equivalence.forms import Form, OddTerms, Range, Unknowns, combined, summed
from blindmap.equivalence.gates import FALSE, TRUE, Assignment, Gates, NoAssignment
from blindmap.equivalence.samples import sampled_bits

LOCAL_NODES = 50_000
MOST_GUESSES = 16
# After a fault nothing matches, and there is no use in asking about every later bit.
MOST_WASTED_NODES = 1_000_000


class Number:
    """`logic` gives its bits from the lowest, and is only read as far as it must be."""

    def __init__(
        self, unknowns: Unknowns, form: Form, span: Range, logic: Iterator[int], is_foreign: bool = False
    ) -> None:
        self.span, self.width = span, span.width
        self.is_foreign = is_foreign
        """Whether its form has a bit of the RTL that the graph lacks."""
        self._unknowns, self._floors = unknowns, [Form({}, span.low) if span.low == span.high else form]
        self._logic, self._literals = logic, list[int]()

    def floor(self, place: int) -> Form:
        """The number without its bits below `place`."""
        while len(self._floors) <= min(place, self.width - 1):
            self._floors.append(
                self._unknowns.half(self._floors[-1], self.span.shifted(len(self._floors) - 1))
            )
        return self._floors[min(place, self.width - 1)]

    def own_literal(self, place: int) -> int:
        self._literals += islice(self._logic, max(place + 1 - len(self._literals), 0))
        return self._literals[place]


class Comparison:
    """A difference, of which only the sign is read. Most of them steer logic, and never need a form."""

    def __init__(self, literal: Callable[[], int], difference: Callable[[], Number]) -> None:
        self._literal, self._difference = literal, difference

    @cached_property
    def literal(self) -> int:
        return self._literal()

    @cached_property
    def difference(self) -> Number:
        return self._difference()


class Digit(NamedTuple):
    """One bit of a number."""

    number: Number | Comparison
    place: int
    inverted: int = 0


Bit = int | Digit
"""An int is a literal of the gates."""


def inverse(bit: Bit, by: int = 1) -> Bit:
    return bit ^ by if isinstance(bit, int) else bit._replace(inverted=bit.inverted ^ by)


def constant_bits(value: int, width: int) -> list[Bit]:
    return [value >> place & 1 for place in range(width)]


def extended(bits: Sequence[Bit], width: int, signed: bool = True) -> list[Bit]:
    return [*bits[:width], *[bits[-1] if signed and bits else FALSE] * (width - len(bits))]


def digits(number: Number, width: int | None = None) -> list[Bit]:
    return [Digit(number, place) for place in range(width or number.width)]


class Value(NamedTuple):
    form: Form
    span: Range
    is_foreign: bool


class NearMiss(NamedTuple):
    """Logic that equals a constant or one of the graph's bits in every sample, but not always."""

    bit: OddTerms
    differs: int
    example: Assignment


class Circuit:
    def __init__(self) -> None:
        self.gates, self.unknowns = Gates(), Unknowns()
        self.sums: list[Number] = []
        """Those of the RTL."""
        self.matched: set[OddTerms] = set()
        """The graph's bits that logic of the RTL was proved to equal."""
        self.near_misses: list[NearMiss] = []
        self.logic_unknowns: dict[int, int] = {}
        """The literal of each unknown that is a bit of logic."""
        self._named: dict[OddTerms, Digit] = {}
        self._by_samples: dict[int, list[Digit]] = defaultdict(list)
        self._twins: dict[int, Bit | None] = {FALSE: FALSE}
        self._parities: dict[int, tuple[OddTerms, int]] = {}
        self._foreign: dict[int, Digit] = {}
        self._in_words: dict[Number | Comparison, Digit] = {}
        self._wasted = 0

    # Logic

    def literal(self, bit: Bit) -> int:
        if isinstance(bit, int):
            return bit
        number, place, inverted = bit
        if isinstance(number, Comparison):
            return number.literal ^ inverted
        form = number.floor(place)
        if not (odd := form.odd_terms):
            return form.constant & 1 ^ inverted
        if named := self._named.get(odd):
            (number, place, flip), inverted = named, inverted ^ form.constant & 1
            inverted ^= flip
        assert isinstance(number, Number)
        return number.own_literal(place) ^ inverted

    def choose(self, select: Bit, if_set: Bit, if_clear: Bit) -> Bit:
        """A bit that only passes through keeps its form."""
        if if_set == if_clear:
            return if_set
        if (if_set, if_clear) in ((TRUE, FALSE), (FALSE, TRUE)):
            return inverse(select, int(if_clear == TRUE))
        if (chosen := self.literal(select)) in (FALSE, TRUE):
            return if_set if chosen else if_clear
        return self.gates.choose(chosen, self.literal(if_set), self.literal(if_clear))

    def differ(self, a: Bit, b: Bit) -> Bit:
        """XOR, which is also how a compiler adds the lowest bits of a sum."""
        made, parities = self.choose(a, inverse(b), b), [self._parity(a), self._parity(b)]
        if isinstance(made, Digit) or made <= TRUE or parities[0] is None or parities[1] is None:
            return made
        odd, constant = parities[0][0] ^ parities[1][0], parities[0][1] ^ parities[1][1]
        made = self.literal(self._named[odd]) ^ constant if odd in self._named else made
        self._parities[made & ~1] = odd, constant ^ made & 1
        return made

    def _parity(self, bit: Bit) -> tuple[OddTerms, int] | None:
        """The unknowns and the constant whose sum has this as its last bit, if that is known."""
        if isinstance(bit, int):
            if isinstance(twin := self._twins.get(bit & ~1), Digit):
                return self._parity(inverse(twin, bit & 1))
            known = self._parities.get(bit & ~1)
            return known and (known[0], known[1] ^ bit & 1)
        if isinstance(bit.number, Comparison):
            return None
        form = bit.number.floor(bit.place)
        return form.odd_terms, form.constant & 1 ^ bit.inverted

    def merged(self, bit: Bit) -> Bit:
        """The graph's own logic for it, if there is any, so that later questions stay small."""
        if isinstance(bit, Digit) or self.gates.samples(bit) in (0, self.gates.samples(TRUE)):
            return bit
        return bit if (twin := self.twin(bit)) is None else self.literal(twin)

    def settled(self, bit: Bit) -> Bit:
        """A constant, if it can be proved to be one."""
        samples = self.gates.samples(literal := self.literal(bit))
        twin = self.twin(literal) if samples in (0, self.gates.samples(TRUE)) else None
        return twin if isinstance(twin, int) else bit

    # Arithmetic, modulo 2 to the power of the operands' width

    def add(self, a: Sequence[Bit], b: Sequence[Bit], subtract: bool = False) -> Number:
        sign, x, y = -1 if subtract else 1, self.value(a), self.value(b)
        form, span = combined([(1, x.form), (sign, y.form)]), summed([(1, x.span), (sign, y.span)])
        return self.number(form, span, self._adder(a, b, subtract), x.is_foreign or y.is_foreign)

    def multiply(self, a: Sequence[Bit], b: Sequence[Bit]) -> Number:
        def logic() -> Iterator[int]:
            yield from self.gates.multiplied(*([*map(self.literal, each)] for each in (a, b)))

        x, y = self.value(a), self.value(b)
        corners = [p * q for p in x.span for q in y.span]
        form = self.unknowns.product(x.form, x.span, y.form, y.span)
        return self.number(form, Range(min(corners), max(corners)), logic(), x.is_foreign or y.is_foreign)

    def less(self, a: Sequence[Bit], b: Sequence[Bit], signed: bool = True) -> Bit:
        width = max(len(a), len(b)) + 1
        a, b = extended(a, width, signed), extended(b, width, signed)
        sign = Comparison(lambda: [*self._adder(a, b, True)][-1], lambda: self.add(a, b, True))
        return Digit(sign, width - 1)

    def unequal(self, a: Sequence[Bit], b: Sequence[Bit]) -> int:
        """A compiler turns a + b != 0 into a != -b, so a difference that the graph has is read as that."""
        if all(isinstance(bit, Digit) for bit in (a[-1], b[-1])):
            for difference in (self.add(a, b, True), self.add(b, a, True)):
                if difference.floor(len(a) - 1).odd_terms in self._named:
                    return self.gates.any_of(map(self.literal, digits(difference, len(a))))
        return self.gates.any_of(self.literal(self.differ(*pair)) for pair in zip(a, b, strict=True))

    def _adder(self, a: Sequence[Bit], b: Sequence[Bit], subtract: bool) -> Iterator[int]:
        return self.gates.added(map(self.literal, a), (self.literal(x) ^ subtract for x in b), int(subtract))

    def number(self, form: Form, span: Range, logic: Iterator[int], is_foreign: bool = False) -> Number:
        # Nothing will be proved from a foreign form, so it is not worth bounding well.
        span = span if is_foreign else span.within(self.unknowns.bounds(form))
        return Number(self.unknowns, form, span, logic, is_foreign)

    def value(self, bits: Sequence[Bit]) -> Value:
        """A number with these low bits: the whole one that they were cut from, if they end within one."""
        resolved = {bit: self._resolved(bit) for bit in bits}
        return self._joined([resolved[bit] for bit in bits])

    def _joined(self, bits: Sequence[Bit]) -> Value:
        width, top = len(bits), bits[-1]
        is_signed = isinstance(top, int) or (width > 1 and top == bits[-2])
        floors, constant = defaultdict[tuple[Number, int], int](int), 0
        for at, bit in enumerate(bits):
            worth = -(1 << at) if is_signed and at == width - 1 else 1 << at
            if isinstance(bit, int):
                constant += worth * bit
                continue
            number, place, inverted = bit
            assert isinstance(number, Number)
            constant, worth = constant + worth * inverted, -worth if inverted else worth
            floors[number, min(place, number.width - 1)] += worth
            if is_signed or at < width - 1:
                floors[number, min(place + 1, number.width - 1)] -= 2 * worth
        parts = [(worth, number, place) for (number, place), worth in floors.items() if worth]
        form = combined(((worth, number.floor(place)) for worth, number, place in parts), constant)
        span = summed(((worth, number.span.shifted(place)) for worth, number, place in parts), constant)
        if is_signed:
            size = 1 << max((at + 1 for at, bit in enumerate(bits) if bit != top), default=0)
            span = span.within(Range(0 if top == FALSE else -size, -1 if top == TRUE else size - 1))
        return Value(form, span, any(number.is_foreign for _, number, _ in parts))

    def _resolved(self, bit: Bit) -> Bit:
        """A constant, or a digit of a number: the graph's own, if this is logic that equals one."""
        if isinstance(bit, Digit) and isinstance(bit.number, Comparison):
            bit = bit._replace(number=bit.number.difference)
        if isinstance(bit, Digit) and isinstance(bit.number, Number) and not bit.number.is_foreign:
            return bit
        literal = self.literal(bit)
        if (twin := self.twin(literal)) is not None:
            return twin
        if isinstance(bit, Digit):
            return bit
        if (node := literal & ~1) not in self._foreign:
            self._foreign[node] = Digit(self._alone(node, is_foreign=True), 0)
        return inverse(self._foreign[node], literal & 1)

    # Matching

    def begin_rtl(self) -> None:
        """The graph is whole. What was matched so far is its own logic."""
        self.matched, self.near_misses, self._wasted = set(), [], 0
        self.unknowns.layer += 1

    def twin(self, literal: int) -> Bit | None:
        """The constant or the graph's bit that it is proved to equal."""
        if (node := literal & ~1) not in self._twins:
            self._twins[node] = self._search(node)
        if (twin := self._twins[node]) is None:
            return None
        if isinstance(twin, Digit):
            # As part of its word, a bit stands for the bits above it too, where an adder drops those.
            twin = self._in_words.get(twin.number, twin)._replace(inverted=twin.inverted)
            self.matched.add(self.identity(twin))
        return inverse(twin, literal & 1)

    def _search(self, literal: int) -> Bit | None:
        flip = self.gates.samples(literal) & 1
        samples = self.gates.samples(literal ^ flip)
        for guess in [*[FALSE][: not samples], *self._by_samples.get(samples, ())[:MOST_GUESSES]]:
            if self._wasted > MOST_WASTED_NODES:
                break
            before, differs = self.gates.nodes_asked, self.gates.differ(literal ^ flip, self.literal(guess))
            answer = self.gates.satisfy(differs, 0, LOCAL_NODES)
            if answer is NoAssignment.IMPOSSIBLE:
                return inverse(guess, flip)
            self._wasted += self.gates.nodes_asked - before
            if isinstance(answer, dict):
                bit = self.identity(guess) if isinstance(guess, Digit) else frozenset()
                self.near_misses.append(NearMiss(bit, differs, answer))
        return None

    def identity(self, bit: Digit) -> OddTerms:
        """Equal for two digits whose forms show them to be equal, or each other's inverse."""
        assert isinstance(bit.number, Number)
        return bit.number.floor(bit.place).odd_terms

    def name(self, number: Number) -> Number:
        """Let every bit with the form of one of its bits share that bit's logic."""
        for place in range(number.width):
            if odd := (form := number.floor(place)).odd_terms:
                self._named.setdefault(odd, Digit(number, place, form.constant & 1))
        return number

    def offer(self, number: Number) -> None:
        """Let logic be matched with its bits."""
        for place in range(number.width):
            literal = self.literal(bit := Digit(number, place))
            if self._twins.get(literal & ~1) is None:
                self._twins[literal & ~1] = inverse(bit, literal & 1)
                flip = self.gates.samples(literal) & 1
                self._by_samples[self.gates.samples(literal ^ flip)].append(bit._replace(inverted=flip))

    # The graph's numbers

    def word(self, bits: Sequence[Bit], span: Range) -> Number:
        """The number in `span` with these two's-complement bits. New logic among them becomes unknowns."""
        known, new = list[Bit](), dict[int, Number]()
        for place, bit in enumerate(extended(bits, span.width - (span.low >= 0))):
            if isinstance(bit, int) or isinstance(bit.number, Comparison):
                if self.twin(literal := self.literal(bit)) is None:
                    new[place] = self.name(self._alone(literal, is_foreign=False))
                    self.offer(new[place])
                bit = self._resolved(literal)
            known.append(bit)
        known = extended(known, span.width + 1, signed=span.low < 0)
        value = self._joined(known)
        word = self.name(self.number(value.form, span.within(value.span), map(self.literal, known)))
        if new:
            self.unknowns.limit(new[max(new)].floor(0), value.form, word.span)
        self._in_words |= {alone: Digit(word, place) for place, alone in new.items()}
        return word

    def free_word(self, span: Range) -> Number:
        """An input."""
        given = [*[None] * (span.width - 1), FALSE if span.low >= 0 else None]
        return self.word(self._variables(span, given, 0), span)

    def opaque(self, form: Form, span: Range, logic: Callable[[int], list[int]], centre: int) -> Number:
        """A sum that a local question takes for any number in its range. Its samples gather around `centre`.

        `logic` makes so many of its true bits.
        """

        def given(place: int) -> int | None:
            named = self._named.get(number.floor(place).odd_terms)
            return None if named and named.number is number else self.literal(Digit(number, place))

        def variables() -> Iterator[int]:
            shared = [*map(given, range(number.width))]
            literals = self._variables(number.span, shared, centre)
            for place, literal in enumerate(literals):
                if shared[place] is None:
                    self.gates.definitions[literal] = partial(true_bit, place)
            yield from literals

        def true_bit(place: int) -> int:
            return true_bits()[place]

        true_bits = cache(lambda: logic(number.width))
        number = self.name(self.number(form, span, variables()))
        return number

    def _alone(self, literal: int, is_foreign: bool) -> Number:
        form = self.unknowns.new(Range(0, 1))
        self.logic_unknowns |= dict.fromkeys(form.terms, literal)
        return Number(self.unknowns, form, Range(0, 1), iter([literal]), is_foreign)

    def _variables(self, span: Range, given: Sequence[int | None], centre: int) -> list[int]:
        """The bits of any number in `span`, of which some are `given`."""
        gates = self.gates
        fixed = {place: gates.samples(bit) for place, bit in enumerate(given) if bit is not None}
        samples = sampled_bits(span, centre, fixed, gates.random)
        literals = [gates.variable(samples[p]) if bit is None else bit for p, bit in enumerate(given)]
        bits = [*literals, literals[-1]]
        inside = gates.choose(gates.below(bits, span.low), FALSE, gates.below(bits, span.high + 1))
        gates.facts |= {literal: inside for place, literal in enumerate(literals) if place not in fixed}
        return literals
