"""C++ numbers whose values depend on the event, with the arithmetic of `ap_fixed`.

A value is a constant plus multiples of elements. Sums, and conversions that provably lose nothing, only
change those multiples, so a whole adder graph comes out as one matrix. Anything else makes a new element.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property

import numpy as np

from blindmap.graph import Format, Node, Overflow, Rounding
from blindmap.graph.casting import cast_codes
from blindmap.graph.format import SIGN_TEST
from blindmap.graph.ranges import Span
from blindmap.written.source import UnreadableCpp


class TypeKind(Enum):
    AP_FIXED = auto()
    AP_INT = auto()
    INTEGER = auto()
    REAL = auto()


@dataclass(frozen=True)
class NumberType:
    kind: TypeKind
    format: Format
    """A real type's has the width of its mantissa."""

    @classmethod
    def whole(cls, kind: TypeKind, signed: bool, width: int) -> "NumberType":
        """C++ drops a fraction towards zero."""
        return cls(kind, Format(signed, width - signed, 0, Rounding.TRN_ZERO))


BOOL = NumberType.whole(TypeKind.INTEGER, False, 1)
INT = NumberType.whole(TypeKind.INTEGER, True, 32)
FLOAT, DOUBLE = (NumberType(TypeKind.REAL, Format(False, bits, 0)) for bits in (24, 53))


@dataclass(eq=False)
class Element:
    """One element of a node. Until it has a `place`, it is the cast of one operand or the product of two."""

    low: Fraction
    high: Fraction
    format: Format
    label: str = ""
    operands: tuple["Scalar", ...] = ()
    place: tuple[Node, int] | None = None


@dataclass(frozen=True, eq=False)
class Scalar:
    type: NumberType
    offset: Fraction = Fraction(0)
    terms: Mapping[Element, Fraction] = field(default_factory=dict)

    @classmethod
    def of(cls, element: Element, kind: NumberType) -> "Scalar":
        return cls(kind, terms={element: Fraction(1)})

    @cached_property
    def bounds(self) -> tuple[Fraction, Fraction]:
        ends = [sorted((times * each.low, times * each.high)) for each, times in self.terms.items()]
        return self.offset + sum(low for low, _ in ends), self.offset + sum(high for _, high in ends)

    @cached_property
    def fraction(self) -> int:
        """The fraction bits that it needs."""
        needs = [each.format.fraction + bits_after_point(times) for each, times in self.terms.items()]
        if self.offset:
            needs.append(bits_after_point(self.offset))
        return max(needs, default=0)

    @property
    def exact_format(self) -> Format:
        return holding(*self.bounds, self.fraction)

    def __int__(self) -> int:
        if self.terms:
            raise UnreadableCpp("an index, a count or a shift depends on the event")
        return int(self.offset)

    def times(self, factor: Fraction) -> "Scalar":
        terms = {each: factor * times for each, times in self.terms.items()} if factor else {}
        return Scalar(self.type, self.offset * factor, terms)

    def plus(self, other: "Scalar", sign: int = 1) -> "Scalar":
        terms = dict(self.terms)
        for each, times in other.terms.items():
            terms[each] = terms.get(each, 0) + sign * times
        return Scalar(self.type, self.offset + sign * other.offset, {e: t for e, t in terms.items() if t})


def whole_number(value: int, kind: NumberType = INT) -> Scalar:
    return Scalar(kind, Fraction(int(value)))


def bits_after_point(value: Fraction) -> int:
    """Negative for an even number."""
    return value.denominator.bit_length() - (value.numerator & -value.numerator).bit_length()


def holding(low: Fraction, high: Fraction, fraction: int) -> Format:
    scale = Fraction(2) ** fraction
    bits = max(int(max(high * scale, -low * scale - 1, Fraction(0))).bit_length(), 1)
    return Format(low < 0, bits - fraction, fraction)


def holding_all(values: Sequence[Scalar]) -> Format:
    lows, highs = zip(*(value.bounds for value in values), strict=True)
    return holding(min(lows), max(highs), max(value.fraction for value in values))


def convert(x: Scalar, to: NumberType, label: str = "") -> Scalar:
    """As on assignment. `label` names the node, if one is needed."""
    if to.kind is TypeKind.REAL:
        if not x.terms:
            return Scalar(
                to, Fraction(float(np.float32(float(x.offset))) if to == FLOAT else float(x.offset))
            )
        if x.exact_format.width - x.exact_format.signed > to.format.width:
            raise UnreadableCpp("floating-point arithmetic may round a value that depends on the event")
        return replace(x, type=to)
    if to == BOOL and x.type != BOOL:
        return compare("!=", x, whole_number(0))
    return replace(cast(x, to.format, label), type=to)


def cast(x: Scalar, to: Format, label: str = "") -> Scalar:
    step = Fraction(2) ** -to.fraction
    low, high = x.bounds
    if x.fraction <= to.fraction and to.min_code * step <= low and high <= to.max_code * step:
        return x
    ends = [np.array([int(end * Fraction(2) ** x.fraction)], object) for end in x.bounds]
    if not x.terms:
        return Scalar(x.type, cast_codes(ends[0], x.fraction, to)[0] * step)
    span = Span(ends[0], ends[1], x.fraction).cast(to)
    if span.low[0] == span.high[0]:
        return Scalar(x.type, span.low[0] * step)
    return Scalar.of(Element(span.low[0] * step, span.high[0] * step, to, label, (x,)), x.type)


def product(a: Scalar, b: Scalar) -> Scalar:
    if not a.terms or not b.terms:
        return a.times(b.offset) if a.terms else b.times(a.offset)
    corners = [p * q for p in a.bounds for q in b.bounds]
    is_square = (a.offset, a.terms) == (b.offset, b.terms)
    low, high = max(min(corners), Fraction(0)) if is_square else min(corners), max(corners)
    exact = holding(low, high, a.fraction + b.fraction)
    return Scalar.of(Element(low, high, exact, "", (a, a if is_square else b)), a.type)


def compare(operator: str, a: Scalar, b: Scalar) -> Scalar:
    def below(p: Scalar, q: Scalar) -> Scalar:
        return replace(cast(p.plus(q, -1), SIGN_TEST).times(Fraction(-1)), type=BOOL)

    if a.type.kind is b.type.kind is TypeKind.INTEGER:
        a, b = (convert(x, _promoted(a.type, b.type)) for x in (a, b))
    if operator in ("<", ">="):
        result = below(a, b)
    else:
        result = below(b, a) if operator in (">", "<=") else below(a, b).plus(below(b, a))
    return result if operator in ("<", ">", "!=") else negation(result)


def negation(condition: Scalar) -> Scalar:
    return whole_number(1, BOOL).plus(condition, -1)


def select(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """a where the condition holds, and otherwise b."""
    mixed = b.plus(product(condition, a.plus(b, -1)))
    low, high = min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])
    # The sum's own bounds are far looser, and this cast, which changes nothing, tightens them.
    tight = replace(holding(low, high, max(a.fraction, b.fraction)), overflow=Overflow.WRAP)
    return replace(cast(mixed, tight), type=a.type)


def arithmetic(operator: str, a: Scalar, b: Scalar) -> Scalar:
    if operator in ("<<", ">>"):
        return _shifted(a, int(b) if operator == "<<" else -int(b))
    to = _result_type(operator, a.type, b.type)
    if to.kind in (TypeKind.INTEGER, TypeKind.REAL):
        a, b = convert(a, to), convert(b, to)
    if operator in ("+", "-"):
        return convert(a.plus(b, -1 if operator == "-" else 1), to)
    if operator == "*":
        return convert(product(a, b), to)
    if operator == "/" and not b.terms and b.offset:
        return _divided(a, b.offset, to)
    if operator in "%&|^" and not a.terms and not b.terms and min(a.offset, b.offset) >= 0:
        p, q = int(a), int(b)
        if q or operator != "%":
            return whole_number({"%": p % (q or 1), "&": p & q, "|": p | q, "^": p ^ q}[operator], to)
    raise UnreadableCpp(f"the operator {operator} is not read on such operands")


def _shifted(x: Scalar, left: int) -> Scalar:
    """The result keeps the operand's width, with no rounding and no saturation."""
    to = _promoted(x.type, INT) if x.type.kind is TypeKind.INTEGER else x.type
    plain = Format(to.format.signed, to.format.integer, to.format.fraction)
    return replace(cast(x.times(Fraction(2) ** left), plain), type=to)


def _divided(x: Scalar, divisor: Fraction, to: NumberType) -> Scalar:
    is_power_of_two = (abs(divisor.numerator) * divisor.denominator).bit_count() == 1
    if to.kind is TypeKind.REAL:
        if x.terms and not is_power_of_two:
            raise UnreadableCpp("a floating-point division rounds a value that depends on the event")
        return convert(x.times(1 / divisor), to)
    # A reciprocal that is too near to change any quotient.
    scale = Fraction(2) ** (to.format.width + x.type.format.width + divisor.numerator.bit_length())
    reciprocal = -(-scale // abs(divisor)) / scale * (1 if divisor > 0 else -1)
    return replace(cast(x.times(reciprocal), replace(to.format, rounding=Rounding.TRN_ZERO)), type=to)


def _promoted(a: NumberType, b: NumberType) -> NumberType:
    widest = max(a, b, INT, key=lambda each: (each.format.width, not each.format.signed))
    return INT if widest.format.width < INT.format.width else widest


def _result_type(operator: str, a: NumberType, b: NumberType) -> NumberType:
    kinds = {a.kind, b.kind}
    if TypeKind.REAL in kinds:
        return DOUBLE if DOUBLE in (a, b) or TypeKind.AP_FIXED in kinds else FLOAT
    if kinds == {TypeKind.INTEGER}:
        return _promoted(a, b)
    p, q = a.format, b.format
    signed = p.signed or q.signed or operator == "-"
    if operator == "*":
        whole, fraction = p.width + q.width - p.fraction - q.fraction, p.fraction + q.fraction
    elif operator == "/":
        whole = p.signed + p.integer + q.fraction + q.signed
        fraction = p.fraction + max(q.fraction, 0) - q.fraction
    else:
        whole, fraction = max(p.integer, q.integer) + (p.signed or q.signed) + 1, max(p.fraction, q.fraction)
    kind = TypeKind.AP_FIXED if TypeKind.AP_FIXED in kinds else TypeKind.AP_INT
    return NumberType(kind, Format(signed, whole - signed, fraction))
