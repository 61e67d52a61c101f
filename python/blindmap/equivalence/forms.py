"""Whole numbers as linear forms, which are equal however their adders are arranged.

The only step that is not linear is dropping a low bit. Two forms whose coefficients agree modulo 2 differ by
an even form, so their halves differ by a linear one. One unknown for each set of odd coefficients is then
enough to describe every slice of every sum, and slices that are joined again cancel exactly.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

OddTerms = frozenset[int]


class Form(NamedTuple):
    """`constant` + the sum of coefficient x unknown. No coefficient is 0."""

    terms: dict[int, int]
    constant: int = 0

    @property
    def odd_terms(self) -> OddTerms:
        """The unknowns that its last bit depends on."""
        return frozenset(unknown for unknown, coefficient in self.terms.items() if coefficient & 1)


class Range(NamedTuple):
    low: int
    high: int

    def times(self, factor: int) -> "Range":
        return Range(*sorted((self.low * factor, self.high * factor)))

    def shifted(self, bits: int) -> "Range":
        return Range(self.low >> bits, self.high >> bits)

    def within(self, other: "Range") -> "Range":
        return Range(max(self.low, other.low), min(self.high, other.high))

    @property
    def width(self) -> int:
        """In two's complement, with a sign bit even if it is never set."""
        return max(self.high, ~self.low, 0).bit_length() + 1


def combined(parts: Iterable[tuple[int, Form]], constant: int = 0) -> Form:
    """The sum of factor x form."""
    terms: dict[int, int] = defaultdict(int)
    for factor, form in parts:
        constant += factor * form.constant
        for unknown, coefficient in form.terms.items():
            terms[unknown] += factor * coefficient
    return Form({unknown: coefficient for unknown, coefficient in terms.items() if coefficient}, constant)


def summed(parts: Iterable[tuple[int, Range]], constant: int = 0) -> Range:
    """The range of the sum of factor x number, if the numbers are independent."""
    low = high = constant
    for factor, (least, most) in parts:
        low += factor * (least if factor > 0 else most)
        high += factor * (most if factor > 0 else least)
    return Range(low, high)


class Unknowns:
    """Those that forms are made of, numbered from the oldest."""

    def __init__(self) -> None:
        self.layer = 0
        """New unknowns belong to it. Bounds are tried layer by layer."""
        self._ranges: list[Range] = []
        self._layers: list[int] = []
        self._halves: dict[OddTerms, tuple[Form, Form]] = {}
        self._half_of: dict[int, Form] = {}
        self._words: dict[int, tuple[Form, Range]] = {}
        self._factors: dict[int, tuple[Form, Form]] = {}
        self._products: dict[frozenset[object], Form] = {}

    def new(self, span: Range) -> Form:
        self._ranges.append(span)
        self._layers.append(self.layer)
        form = Form({len(self._ranges) - 1: 1})
        if span.high - span.low <= 1:
            self.half(form, span)
        return form

    def limit(self, bit: Form, word: Form, span: Range) -> None:
        """State the range of a word, one of whose bits is a new unknown, and worth the most of those."""
        self._words[next(iter(bit.terms))] = word, span

    def half(self, form: Form, span: Range) -> Form:
        """floor(form / 2), for a form that lies in `span`."""
        odd = form.odd_terms
        if not odd:
            return _halved(form)
        if span.low >> 1 == span.high >> 1:
            half = Form({}, span.low >> 1)
        elif span.high == span.low + 1:
            half = combined([(1, form)], -(span.high >> 1))
        elif odd in self._halves:
            known, its_half = self._halves[odd]
            rest = combined([(1, form), (-1, known)])
            # floor((known + 1) / 2) = known - floor(known / 2)
            parts = [(1, known), (-1, its_half)] if rest.constant & 1 else [(1, its_half)]
            return combined([*parts, (1, _halved(rest))])
        else:
            self._half_of[len(self._ranges)] = form
            half = self.new(span.shifted(1))
        self._halves.setdefault(odd, (form, half))
        return half

    def product(self, a: Form, a_span: Range, b: Form, b_span: Range) -> Form:
        if not (a.terms and b.terms):
            return combined([(a.constant, b) if b.terms else (b.constant, a)])
        (a_factor, a), (b_factor, b) = _reduced(a), _reduced(b)
        key = frozenset[object]((frozenset(each.terms.items()), each.constant) for each in (a, b))
        if key not in self._products:
            corners = [p * q // (a_factor * b_factor) for p in a_span for q in b_span]
            self._factors[len(self._ranges)] = a, b
            self._products[key] = self.new(
                Range(max(min(corners), 0) if a == b else min(corners), max(corners))
            )
        return combined([(a_factor * b_factor, self._products[key])])

    def within(self, forms: Iterable[Form]) -> set[int]:
        """All that these depend on."""
        found, waiting = set[int](), list(forms)
        while waiting:
            for unknown in waiting.pop().terms.keys() - found:
                found.add(unknown)
                waiting += (
                    [self._half_of[unknown]] if unknown in self._half_of else self._factors.get(unknown, ())
                )
        return found

    def evaluation(self, bits: Mapping[int, np.ndarray]) -> Callable[[Form], np.ndarray]:
        """Gives a form's values as floats. `bits` has those of each unknown that is no half or product."""
        values = np.zeros((len(self._ranges), len(next(iter(bits.values())))))

        def value(form: Form) -> np.ndarray:
            return np.array([*form.terms.values()], float) @ values[[*form.terms]] + form.constant

        for unknown in range(len(values)):
            if unknown in self._half_of:
                values[unknown] = value(self._half_of[unknown]) // 2
            else:
                values[unknown] = (
                    bits[unknown] if unknown in bits else np.multiply(*map(value, self._factors[unknown]))
                )
        return value

    def bounds(self, form: Form) -> Range:
        """The tightest that come of putting x / 2, less up to 1/2, for each half, newest first."""
        terms, scale, slack = dict(form.terms), 0, Range(form.constant, form.constant)
        best = self._independent(terms, scale, slack)
        waiting = [-unknown for unknown in terms if unknown in self._half_of]
        heapq.heapify(waiting)
        while waiting:
            unknown = -heapq.heappop(waiting)
            if coefficient := terms.pop(unknown, 0):
                if coefficient & 1:
                    terms, coefficient = {u: c << 64 for u, c in terms.items()}, coefficient << 64
                    scale, slack = scale + 64, slack.times(1 << 64)
                whole = self._half_of[unknown]
                slack = summed([(1, slack), (coefficient >> 1, Range(whole.constant - 1, whole.constant))])
                for inner, factor in whole.terms.items():
                    if inner not in terms and inner in self._half_of:
                        heapq.heappush(waiting, -inner)
                    terms[inner] = terms.get(inner, 0) + factor * (coefficient >> 1)
            if not waiting or self._layers[-waiting[0]] != self._layers[unknown]:
                best = best.within(self._independent(terms, scale, slack))
        return best

    def _independent(self, terms: dict[int, int], scale: int, slack: Range) -> Range:
        """The bounds of (terms + slack) / 2**scale, where only the bits of one word go together."""
        parts, ranges = [(1, slack)], self._ranges
        if leaders := sorted((unknown for unknown in terms if unknown in self._words), reverse=True):
            terms, scale, parts = {u: c << 64 for u, c in terms.items()}, scale + 64, [(1 << 64, slack)]
        for leader in leaders:
            word, span = self._words[leader]
            factor = terms[leader] // word.terms[leader]
            rest = {u: terms.get(u, 0) - factor * c for u, c in word.terms.items()}
            saved = sum(
                (abs(terms.get(u, 0)) - abs(c)) * (ranges[u].high - ranges[u].low) for u, c in rest.items()
            )
            if saved > abs(factor) * (span.high - span.low):
                terms |= rest
                parts.append((factor, Range(span.low - word.constant, span.high - word.constant)))
        low, high = summed([*parts, *((coefficient, ranges[u]) for u, coefficient in terms.items())])
        return Range(-(-low >> scale), high >> scale)


def _halved(even: Form) -> Form:
    return Form(
        {unknown: coefficient >> 1 for unknown, coefficient in even.terms.items()}, even.constant >> 1
    )


def _reduced(form: Form) -> tuple[int, Form]:
    """A power of two with a sign, and the form without it."""
    factor = min(each & -each for each in (*form.terms.values(), form.constant) if each)
    factor *= 1 if form.terms[min(form.terms)] > 0 else -1
    return factor, Form({u: c // factor for u, c in form.terms.items()}, form.constant // factor)
