"""What a name or a type means where it is written."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from blindmap.graph import Format, Overflow, Rounding
from blindmap.written.scalars import BOOL, DOUBLE, FLOAT, NumberType, Scalar, TypeKind, whole_number
from blindmap.written.scopes import Declaration, Scope, inner_declarator, last_name
from blindmap.written.source import Syntax, UnreadableCpp, excerpt, field, text_of
from blindmap.written.storage import ArrayType, PairType, StreamType

_INTEGER_WIDTHS = {"char": 8, "short": 16, "long": 64, "size_t": 64, "int": 32, "signed": 32, "unsigned": 32}


@dataclass(frozen=True)
class Function:
    name: str
    definitions: tuple[Declaration, ...] = ()
    """Empty for one of the standard library."""
    template_arguments: tuple[Syntax, ...] = ()
    scope: Scope | None = None
    """Where those arguments are written, or where a function without any is declared."""


class Meanings(ABC):
    @abstractmethod
    def number(self, syntax: Syntax, scope: Scope) -> Scalar: ...

    @abstractmethod
    def create(self, declaration: Declaration, lasting: bool) -> Any:
        """The variable that a declaration makes."""

    def meaning(self, syntax: Syntax, scope: Scope, within: Any = None) -> Any:
        """A variable, function, scope or type. `within` is what stands before its `::`."""
        text = "".join(text_of(syntax).split())
        match syntax.type:
            case "type_descriptor":
                kind = self.meaning(field(syntax, "type"), scope)
                return self.declared_type(kind, syntax.child_by_field_name("declarator"), scope)
            case "dependent_type" | "dependent_name":
                return self.meaning(syntax.named_children[0], scope, within)
            case "qualified_identifier":
                outer = syntax.child_by_field_name("scope")
                if outer and text_of(outer) in ("std", "hls"):
                    return self.meaning(field(syntax, "name"), scope, Scope())
                within = self.meaning(outer, scope, within) if outer else list(scope.enclosing())[-1]
                return self.meaning(field(syntax, "name"), scope, within)
            case "template_type" | "template_function":
                return self._instance(syntax, scope, within)
            case "struct_specifier":
                return self.meaning(field(syntax, "name"), scope)
            case "primitive_type" | "sized_type_specifier":
                return _native(text_of(syntax))
            case "identifier" | "type_identifier" | "namespace_identifier":
                found = self.find(text, scope) if within is None else self.member(within, text)
                if isinstance(found, Function) and syntax.type == "namespace_identifier":
                    # Before `::`, a function does not hide a namespace of its name.
                    hidden = (each.names.get(text) for each in scope.enclosing())
                    found = next((each for each in hidden if isinstance(each, Scope)), None)
                if found is None and isinstance(within, Scope) and not within.names:
                    return _native(text) if text.endswith("_t") else Function(text)
                if found is None:
                    raise UnreadableCpp(f"{text} is not defined in the project's own files")
                return found
        return self.number(syntax, scope)

    def find(self, name: str, scope: Scope) -> Any:
        return next((x for each in scope.enclosing() if (x := self.member(each, name)) is not None), None)

    def member(self, owner: Any, name: str) -> Any:
        match owner, name:
            case ArrayType(element=element), "value_type":
                return element
            case ArrayType(shape=tuple() as shape), "size":
                return whole_number(prod(shape))
            case NumberType(format=of), "width" | "iwidth":
                return whole_number(of.width if name == "width" else of.width - of.fraction)
            case Scope(), _:
                found = self._declared(owner, name)
                return self._evaluated(name, found) if isinstance(found, list) else found
        return None

    def spelling(self, owner: Scope, name: str) -> str | None:
        """The last name in a member's definition: `Max`, of pool_op = nnet::Max."""
        found = self._declared(owner, name)
        return last_name(found[-1].initializer or field(found[-1].syntax, "type")) if found else None

    def declared_type(self, kind: Any, declarator: Syntax | None, scope: Scope) -> Any:
        while declarator:
            if declarator.type.endswith("pointer_declarator"):
                kind = ArrayType(kind, None)
            elif declarator.type.endswith("array_declarator"):
                size = declarator.child_by_field_name("size")
                kind = ArrayType(kind, self._factors(size, scope) if size else None)
            declarator = inner_declarator(declarator)
        return kind

    def _factors(self, size: Syntax, scope: Scope) -> tuple[int, ...]:
        if size.type == "binary_expression" and text_of(field(size, "operator")) == "*":
            return self._factors(field(size, "left"), scope) + self._factors(field(size, "right"), scope)
        return (self.count(size, scope),)

    def count(self, syntax: Syntax, scope: Scope) -> int:
        """The parser takes a constant's name for a type's, where either could stand."""
        found = self.meaning(syntax, scope)
        return int(found if isinstance(found, Scalar) else found.read())

    def _declared(self, scope: Scope, name: str) -> Any:
        if name in scope.names:
            return scope.names[name]
        # While a base is being looked up, it must not be searched for its own name.
        bases, scope.inherited = scope.inherited, []
        try:
            owners = [self._base(base, scope) for base in bases]
            return next((x for o in owners if o and (x := self._declared(o, name)) is not None), None)
        finally:
            scope.inherited = bases

    def _base(self, syntax: Syntax, scope: Scope) -> Scope | None:
        try:
            found = self.meaning(syntax, scope)
        except UnreadableCpp:
            return None  # As `std`, or the base class of a wrapper.
        return found if isinstance(found, Scope) else None

    def _evaluated(self, name: str, declarations: list[Declaration]) -> Any:
        if functions := [each for each in declarations if each.syntax.type == "function_definition"]:
            return Function(name, tuple(functions))
        if (declarator := declarations[-1].declarator) and declarator.type == "function_declarator":
            return Function(name, scope=declarations[-1].scope)
        found = next((each for each in declarations if each.initializer), declarations[-1])
        if found.value is None:
            found.value = self._evaluate(found)
        return found.value

    def _evaluate(self, found: Declaration) -> Any:
        syntax, scope = found.syntax, found.scope
        match syntax.type:
            case "type_definition" | "alias_declaration":
                kind = self.meaning(field(syntax, "type"), scope)
                return self.declared_type(kind, found.declarator, scope)
            case "using_declaration":
                return self.meaning(syntax.named_children[-1], scope)
            case "enumerator":
                if value := syntax.child_by_field_name("value"):
                    return self.number(value, scope)
                before = syntax.prev_named_sibling
                return whole_number(int(self._evaluate(replace(found, syntax=before))) + 1 if before else 0)
        is_member = syntax.type == "field_declaration" and not text_of(syntax).startswith("static")
        return self.create(found, lasting=not is_member)

    def _instance(self, syntax: Syntax, scope: Scope, within: Any) -> Any:
        name, arguments = text_of(field(syntax, "name")), field(syntax, "arguments").named_children
        words = [last_name(each).removeprefix("AP_") for each in arguments]
        match name, len(arguments):
            case "ap_int" | "ap_uint", 1:
                return NumberType.whole(TypeKind.AP_INT, name == "ap_int", self.count(arguments[0], scope))
            case "ap_fixed" | "ap_ufixed", 2 | 3 | 4 | 5:
                width, whole = (self.count(each, scope) for each in arguments[:2])
                rounding, overflow, kept = [*words[2:], *("TRN", "WRAP", "0")[len(words) - 2 :]]
                is_known = rounding in Rounding.__members__ and overflow in Overflow.__members__
                if not is_known or (overflow == "WRAP" and kept != "0"):
                    raise UnreadableCpp(f"the modes of {excerpt(syntax)} are not supported")
                signed, modes = name == "ap_fixed", (Rounding(rounding), Overflow(overflow))
                return NumberType(TypeKind.AP_FIXED, Format(signed, whole - signed, width - whole, *modes))
            case "array", 2:
                return ArrayType(self.meaning(arguments[0], scope), (self.count(arguments[1], scope),))
            case "stream", 1 | 2:
                return StreamType(self.meaning(arguments[0], scope))
            case "pair", 2:
                return PairType(*(self.meaning(each, scope) for each in arguments))
        found = self.find(name, scope) if within is None else self.member(within, name)
        return Function(
            name, found.definitions if isinstance(found, Function) else (), tuple(arguments), scope
        )


def _native(text: str) -> NumberType:
    if named := {"bool": BOOL, "float": FLOAT, "double": DOUBLE}.get(text):
        return named
    if sized := re.fullmatch(r"(u?)int(\d+)_t", text):
        return NumberType.whole(TypeKind.INTEGER, not sized[1], int(sized[2]))
    words = text.split()
    if not set(words) <= set(_INTEGER_WIDTHS):
        raise UnreadableCpp(f"the type {text} is not read")
    width = next(bits for word, bits in _INTEGER_WIDTHS.items() if word in words)
    return NumberType.whole(TypeKind.INTEGER, not {"unsigned", "size_t"} & set(words), width)
