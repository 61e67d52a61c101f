"""C++ expressions, and the variables that declarations make."""

import re
from abc import abstractmethod
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from blindmap.written import scalars
from blindmap.written.meanings import Function, Meanings
from blindmap.written.scalars import BOOL, DOUBLE, FLOAT, INT, NumberType, Scalar, TypeKind, whole_number
from blindmap.written.scopes import Declaration, Scope, declared_name
from blindmap.written.source import Syntax, UnreadableCpp, excerpt, field, text_of
from blindmap.written.storage import Array, ArrayType, StdPair, Stream, Variable, allocate, variables_of
from blindmap.written.tensors import GrowingGraph

_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_NAMED = ("identifier", "qualified_identifier", "template_function", "template_type", "primitive_type")


class Expressions(Meanings):
    def __init__(self) -> None:
        self.graph = GrowingGraph()
        self.condition: Scalar | None = None
        """Inside an `if` that depends on the event: whether what is being followed takes effect."""

    @abstractmethod
    def call(self, function: Function, arguments: list[Any]) -> Any: ...

    def number(self, syntax: Syntax, scope: Scope) -> Scalar:
        return as_number(self.evaluate(syntax, scope))

    def truth(self, syntax: Syntax, scope: Scope) -> Scalar:
        return scalars.convert(self.number(syntax, scope), BOOL)

    def evaluate(self, syntax: Syntax, scope: Scope) -> Any:
        """A number, or the variable, array or stream that the expression names."""

        def part(name: str) -> Any:
            return self.evaluate(field(syntax, name), scope)

        operator = (
            text_of(syntax.child_by_field_name("operator") or syntax.children[0]) if syntax.children else ""
        )
        match syntax.type:
            case kind if kind in _NAMED:
                return self.meaning(syntax, scope)
            case "number_literal":
                return _literal(text_of(syntax))
            case "true" | "false":
                return whole_number(syntax.type == "true", BOOL)
            case "parenthesized_expression" | "condition_clause" if syntax.named_child_count == 1:
                return self.evaluate(syntax.named_children[0], scope)
            case "comma_expression":
                return [part("left"), part("right")][-1]
            case "subscript_expression" if isinstance(array := part("argument"), Array):
                return array[int(self.number(field(syntax, "indices").named_children[0], scope))]
            case "pointer_expression" if operator == "*" and isinstance(array := part("argument"), Array):
                return array[0]
            case "pointer_expression" if (
                indexed := field(syntax, "argument")
            ).type == "subscript_expression":
                start = self.number(field(indexed, "indices").named_children[0], scope)
                return _binary("+", self.evaluate(field(indexed, "argument"), scope), start)
            case "field_expression" if (name := text_of(field(syntax, "field"))) in ("first", "second"):
                if isinstance(pair := part("argument")[0] if operator == "->" else part("argument"), StdPair):
                    return getattr(pair, name)
            case "cast_expression":
                return self.converted(part("value"), self.meaning(field(syntax, "type"), scope))
            case "unary_expression" if operator == "!":
                return scalars.negation(self.truth(field(syntax, "argument"), scope))
            case "unary_expression" if operator in "+-":
                x = as_number(part("argument"))
                return _binary(operator, Scalar(x.type), x)
            case "binary_expression" if operator in ("&&", "||"):
                first = self.truth(field(syntax, "left"), scope)
                choices = [lambda: self.truth(field(syntax, "right"), scope), lambda: first]
                return self.either(first, *choices[:: 1 if operator == "&&" else -1])
            case "binary_expression":
                return _binary(operator, part("left"), part("right"))
            case "conditional_expression":
                condition = self.truth(field(syntax, "condition"), scope)
                return self.either(condition, lambda: part("consequence"), lambda: part("alternative"))
            case "assignment_expression":
                value, target = part("right"), part("left")
                return self.assign(
                    target, value if operator == "=" else _binary(operator[:-1], target, value)
                )
            case "update_expression":
                before = as_number(target := part("argument"))
                after = self.assign(target, _binary(operator[0], before, whole_number(1)))
                return after if text_of(syntax).startswith(operator) else before
            case "call_expression":
                return self._called(syntax, scope)
        raise UnreadableCpp(f"{excerpt(syntax)} is C++ of a form that is not read")

    def either(self, condition: Scalar, then: Any, otherwise: Any) -> Any:
        """Follows one branch, or both if the condition depends on the event."""
        if not condition.terms:
            return then() if condition.offset else otherwise()
        outer, results = self.condition, []
        for branch, taken in ((then, condition), (otherwise, scalars.negation(condition))):
            self.condition = taken if outer is None else scalars.product(outer, taken)
            results.append(branch())
        self.condition = outer
        if results[0] is None:
            return None
        a, b = map(as_number, results)
        if a.type != b.type and {a.type.kind, b.type.kind} - {TypeKind.INTEGER}:
            raise UnreadableCpp("the two sides of a ?: are of different types")
        return scalars.select(condition, a, b)

    def assign(self, target: Any, value: Any) -> Any:
        values = [value] if isinstance(value, Scalar) else [each.read() for each in variables_of(value)]
        if len(variables := variables_of(target)) != len(values):
            raise UnreadableCpp("the two sides of an assignment differ in size")
        for variable, new in zip(variables, values, strict=True):
            if variable.lasting:
                raise UnreadableCpp(f"{variable.name} is changed, and would carry over to the next event")
            new = scalars.convert(new, variable.type, variable.name)
            # A variable with no value yet is given one by the other branch, or never read after it.
            if self.condition and variable.value:
                new = scalars.select(self.condition, new, variable.value)
            variable.value = new
        return target

    def converted(self, value: Any, kind: Any) -> Scalar:
        if not isinstance(kind, NumberType):
            raise UnreadableCpp("a conversion to something other than a number is not read")
        return scalars.convert(as_number(value), kind)

    def create(self, declaration: Declaration, lasting: bool) -> Any:
        scope, declarator, given = declaration.scope, declaration.declarator, declaration.initializer
        name, written = declared_name(declarator), field(declaration.syntax, "type")
        is_reference = bool(declarator and text_of(declarator).startswith("&"))
        if given and (is_reference or written.type == "placeholder_type_specifier"):
            value = self.evaluate(given, scope)
            is_copy = isinstance(value, Scalar) or (isinstance(value, Variable) and not is_reference)
            return Variable(value.type, name, as_number(value), lasting) if is_copy else value
        kind = self.declared_type(self.meaning(written, scope), declarator, scope)
        if isinstance(kind, ArrayType) and kind.shape is None and given:
            if given.type != "initializer_list":
                return self.evaluate(given, scope)
            kind = replace(kind, shape=(given.named_child_count,))
        if isinstance(kind, Function):
            return kind  # An object such as nnet::Op_add<T>, which only its type tells apart.
        stored = allocate(kind, name, self.graph, lasting)
        if given and not isinstance(stored, Stream):
            self._initialize(stored, given, scope)
        return stored

    def _initialize(self, stored: Any, given: Syntax, scope: Scope) -> None:
        is_list = given.type in ("initializer_list", "argument_list")
        if is_list and isinstance(stored, Array) and (numbers := _plain_numbers(given)) is not None:
            if not isinstance(stored.type.element, NumberType | Scope):
                raise UnreadableCpp(f"the table {stored.name} has several dimensions")
            stored.literals = np.pad(numbers, (0, max(stored.size - numbers.size, 0)))
            return
        sources = [self.evaluate(each, scope) for each in (given.named_children if is_list else [given])]
        values = [
            y for x in sources for y in ([x] if isinstance(x, Scalar) else map(as_number, variables_of(x)))
        ]
        for index, variable in enumerate(variables_of(stored)):
            value = values[index] if index < len(values) else whole_number(0)
            variable.value = scalars.convert(value, variable.type, variable.name)

    def _called(self, syntax: Syntax, scope: Scope) -> Any:
        callee, listed = field(syntax, "function"), field(syntax, "arguments").named_children
        arguments = [self.evaluate(each, scope) for each in listed]
        if callee.type == "field_expression":
            return self._method(callee, self.evaluate(field(callee, "argument"), scope), arguments)
        if callee.type == "parenthesized_expression":
            callee = callee.named_children[0]
        function = self.meaning(callee, scope)
        if isinstance(function, Function):
            return self.call(function, arguments)
        if len(arguments) != 1:
            raise UnreadableCpp(f"{excerpt(syntax)} is C++ of a form that is not read")
        return self.converted(arguments[0], function)

    def _method(self, callee: Syntax, owner: Any, arguments: list[Any]) -> Any:
        match text_of(field(callee, "field")), owner, arguments:
            case "read", Stream(), [] if not self.condition:
                return owner.read()
            case "write", Stream(), [value] if not self.condition:
                beat = self.assign(allocate(owner.type.beat, owner.name, self.graph), value)
                return owner.queue.extend(each.read() for each in variables_of(beat))
            case "to_double" | "to_float" | "to_int" as name, _, []:
                return self.converted(owner, {"to_double": DOUBLE, "to_float": FLOAT, "to_int": INT}[name])
            case "data", Array(), []:
                return owner
        raise UnreadableCpp(f"{excerpt(callee)} is not read")


def as_number(value: Any) -> Scalar:
    if not isinstance(value, Scalar | Variable):
        raise UnreadableCpp("something other than a number stands where one is needed")
    return value if isinstance(value, Scalar) else value.read()


def _binary(operator: str, a: Any, b: Any) -> Any:
    if isinstance(a, Array) and operator == "+":
        return a.starting_at(int(as_number(b)))
    operation = scalars.compare if operator in _COMPARISONS else scalars.arithmetic
    return operation(operator, as_number(a), as_number(b))


def _literal(text: str) -> Scalar:
    if whole := re.fullmatch(r"([-+]?(?:0x[\da-f]+|0b[01]+|0|[1-9]\d*))(u?)(l*)", text.lower()):
        value = int(whole[1], 0)
        is_long = whole[3] or abs(value) >> 31
        return whole_number(value, NumberType.whole(TypeKind.INTEGER, not whole[2], 64 if is_long else 32))
    if real := re.fullmatch(r"([-+]?(?=.*[.e])[\d.]+(?:e[-+]?\d{1,2})?)(f?)", text.lower()):
        return scalars.convert(Scalar(DOUBLE, Fraction(real[1])), FLOAT if real[2] else DOUBLE)
    raise UnreadableCpp(f"the number {text} is written in a form that is not read")


def _plain_numbers(listed: Syntax) -> np.ndarray | None:
    """Weights come by the hundred thousand, too many to evaluate one at a time."""
    words = re.sub(r"[{},]", " ", text_of(listed))
    if re.search(r"[^-+.\deE\s]|(?<![\d.eE+-])[-+]?0\d|[\d.][-+]", words):
        return None
    try:
        return np.array(words.split(), np.float64)
    except ValueError:
        return None
