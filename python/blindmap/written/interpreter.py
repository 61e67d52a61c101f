"""Follows C++ statements and calls for one symbolic event. hls4ml's own layers are not entered."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

from blindmap.errors import InputError
from blindmap.graph import Format, Node
from blindmap.written import calls, scalars
from blindmap.written.expressions import Expressions, as_number
from blindmap.written.meanings import Function
from blindmap.written.scalars import NumberType, Scalar, TypeKind
from blindmap.written.scopes import Declaration, Scope, declared_name, parameters_of
from blindmap.written.source import CppSource, Syntax, UnreadableCpp, excerpt, field, text_of
from blindmap.written.storage import Array, Stream, Variable, allocate

# Far more than any generated layer has, and few enough to refuse a loop without end in seconds.
MAX_STATEMENTS = 300_000
MAX_CALL_DEPTH = 40


@dataclass(frozen=True)
class LayerOutput:
    """A variable of the network's function that holds a node's values after a statement."""

    statement: Syntax
    variable: str
    node: Node


class _Returned(Exception):
    pass


class Interpreter(Expressions):
    def __init__(self, source: CppSource, rename: Callable[[str], str] = str) -> None:
        super().__init__()
        self._rename = rename
        self.source, self._units = source, [Scope() for _ in source.roots]
        for scope, root in zip(self._units, source.roots, strict=True):
            scope.index(root)
        self.top: Syntax | None = None
        """The body of the network's function. Each call that stands directly in it is a layer."""
        self.layer_outputs: list[LayerOutput] = []
        self.layer_name = "layer"
        self._statements = self._depth = 0

    def declarations(self) -> list[tuple[str, Declaration]]:
        return [each for scope in self._units for each in scope.declarations()]

    def functions(self) -> list[tuple[str, Declaration]]:
        return [
            (name, each) for name, each in self.declarations() if each.syntax.type == "function_definition"
        ]

    def execute(self, syntax: Syntax, scope: Scope) -> None:
        self._statements += 1
        with self.located(syntax):
            if self._statements > MAX_STATEMENTS:
                raise UnreadableCpp(f"the hand-written C++ runs for more than {MAX_STATEMENTS:,} statements")
            if syntax.has_error and syntax.type != "compound_statement":
                raise UnreadableCpp(f"{excerpt(syntax)} is C++ of a form that is not read")
            self._execute(syntax, scope)

    @contextmanager
    def located(self, syntax: Syntax) -> Iterator[None]:
        """Gives a refusal the innermost place, and that of the layer's call if it is another."""
        try:
            yield
        except InputError as error:
            place, inner = self.source.place(syntax), getattr(error, "place", None)
            if inner and (
                inner == place or syntax.parent != self.top or syntax.type != "expression_statement"
            ):
                raise
            said = f"cannot read the call {excerpt(syntax)}. In {error}" if inner else str(error).rstrip(".")
            located = UnreadableCpp(f"{place}: {said}")
            located.place = place
            raise located from error

    def _execute(self, syntax: Syntax, scope: Scope) -> None:
        def optional(name: str) -> Syntax | None:
            return syntax.child_by_field_name(name)

        match syntax.type:
            case "compound_statement" | "else_clause" | "labeled_statement":
                inner = Scope(scope) if syntax.type == "compound_statement" else scope
                for each in syntax.named_children[syntax.type == "labeled_statement" :]:
                    self.execute(each, inner)
            case "expression_statement":
                if syntax.named_children and "__assert_fail" not in text_of(syntax):
                    self._expression(syntax, scope)
            case "declaration":
                lasting = text_of(syntax).startswith("static")
                for declarator in syntax.children_by_field_name("declarator"):
                    made = self.create(Declaration(syntax, scope, declarator), lasting)
                    scope.names[declared_name(declarator)] = made
            case "type_definition" | "alias_declaration" | "using_declaration":
                scope.index(syntax)
            case "if_statement":
                parts = optional("consequence"), optional("alternative")
                branches = [partial(self.execute, part, scope) if part else lambda: None for part in parts]
                self.either(self.truth(field(syntax, "condition"), scope), *branches)
            case "for_statement" | "while_statement":
                inner = Scope(scope)
                if start := optional("initializer"):
                    (self.execute if start.type == "declaration" else self.evaluate)(start, inner)
                while int(self.truth(field(syntax, "condition"), inner)):
                    self.execute(field(syntax, "body"), inner)
                    if update := optional("update"):
                        with self._unconditionally():
                            self.evaluate(update, inner)
            case "return_statement" if not self.condition:
                raise _Returned(*(self.evaluate(each, scope) for each in syntax.named_children))
            case "static_assert_declaration":
                pass
            case _:
                raise UnreadableCpp(f"{excerpt(syntax)} is C++ of a form that is not read")

    @contextmanager
    def _unconditionally(self) -> Iterator[None]:
        outer, self.condition = self.condition, None
        yield
        self.condition = outer

    def _expression(self, statement: Syntax, scope: Scope) -> None:
        expression = statement.named_children[0]
        if statement.parent != self.top or expression.type != "call_expression":
            self.evaluate(expression, scope)
            return
        names = [text_of(x) for x in field(expression, "arguments").named_children if x.type == "identifier"]
        given = {name: self.find(name, scope) for name in names}
        blank = {n: x for n, x in given.items() if isinstance(x, Array | Stream) and x.is_blank}
        self.layer_name = self._rename(self.source.comment_after(statement) or next(iter(blank), "layer"))
        self.evaluate(expression, scope)
        for name, stored in blank.items():
            node = stored.tensor(None if stored.node else self.layer_name)
            stored.fill(node)
            self.layer_outputs.append(LayerOutput(statement, name, node))

    def call(self, function: Function, arguments: list[Any]) -> Any:
        match function.name, arguments:
            case "any_cast", [Array() as pointer]:
                return pointer
            case "any_cast" | "static_cast", [value]:
                return self.converted(value, self.template_argument(function, 0))
            case "bit_shift", [value]:
                return _bit_shift(as_number(value), int(as_number(self.template_argument(function, 0))))
            case "min" | "max", [a, b] if not function.definitions:
                return _extreme(function.name, as_number(a), as_number(b))
            case "reduce", [Array() as array, Function(name="Op_add" | "Op_max" as operation)]:
                kind, length = self.template_argument(function, 0), self.template_argument(function, 1)
                return reduced([array[i].read() for i in range(int(as_number(length)))], kind, operation)
        if not function.definitions and function.scope and not function.template_arguments:
            # Declared in one unit and defined in the other.
            linked = (
                x
                for name, x in self.functions()
                if (name, x.scope.path) == (function.name, function.scope.path)
            )
            function = replace(function, definitions=tuple(linked))
        in_nnet = any(each.scope.path.endswith("::nnet") for each in function.definitions)
        if in_nnet and calls.is_layer(function.name):
            if self.condition:
                raise UnreadableCpp("whether this layer runs depends on the event")
            return calls.read_call(self, function, arguments)
        return self.enter(function, arguments)

    def template_argument(self, function: Function, index: int) -> Any:
        if not function.scope or not -len(function.template_arguments) <= index < len(
            function.template_arguments
        ):
            raise UnreadableCpp(f"{function.name} is called without its template arguments")
        return self.meaning(function.template_arguments[index], function.scope)

    def overload(self, function: Function, arguments: list[Any]) -> Declaration:
        streams = [isinstance(each, Stream) for each in arguments]
        fitting = [
            each
            for each in function.definitions
            if ["stream<" in "".join(text_of(p).split()) for p in parameters_of(each.syntax)] == streams
        ]
        if len(fitting) != 1:
            known = (
                "has several definitions that could fit" if fitting else "is not a known layer or function"
            )
            raise UnreadableCpp(f"{function.name} {known}")
        return fitting[0]

    def template_scope(self, function: Function, definition: Declaration, arguments: list[Any]) -> Scope:
        """Where the template's parameters have their meanings."""
        scope = Scope(definition.scope)
        for parameter, argument in zip(parameters_of(definition.syntax), arguments, strict=True):
            if isinstance(argument, Scalar | Variable | Array):
                kind = argument.type.element if isinstance(argument, Array) else argument.type
                scope.names[text_of(field(parameter, "type"))] = kind
        listed = definition.template.named_children if definition.template else []
        names = [text_of(each.named_children[-1]) for each in listed]
        scope.names = {name: kind for name, kind in scope.names.items() if name in names}
        for index, name in enumerate(names[: len(function.template_arguments)]):
            scope.names[name] = self.template_argument(function, index)
        return scope

    def enter(self, function: Function, arguments: list[Any]) -> Any:
        definition = self.overload(function, arguments)
        scope = self.template_scope(function, definition, arguments)
        for parameter, argument in zip(parameters_of(definition.syntax), arguments, strict=True):
            declarator = parameter.child_by_field_name("declarator")
            name, by_value = declared_name(declarator), declarator and declarator.type == "identifier"
            if isinstance(argument, Scalar) or (isinstance(argument, Variable) and by_value):
                copy = allocate(self.meaning(field(parameter, "type"), scope), name, self.graph)
                argument = self.assign(copy, argument)
            scope.names[name] = argument
        self._depth += 1
        try:
            if self._depth > MAX_CALL_DEPTH:
                raise UnreadableCpp(f"calls are nested more than {MAX_CALL_DEPTH} deep")
            self.execute(field(definition.syntax, "body"), scope)
            return None
        except _Returned as returned:
            kind = field(definition.syntax, "type")
            if not returned.args or kind.type == "placeholder_type_specifier":
                return next(iter(returned.args), None)
            return self.converted(returned.args[0], self.meaning(kind, scope))
        finally:
            self._depth -= 1


def reduced(values: list[Scalar], kind: NumberType, operation: str = "Op_add") -> Scalar:
    """In the order of `nnet::reduce`."""
    if len(values) == 1:
        return scalars.convert(values[0], kind)
    split = 1 << ((len(values) - 1).bit_length() - 1)
    a, b = reduced(values[:split], kind, operation), reduced(values[split:], kind, operation)
    return scalars.convert(a.plus(b), kind, "sum") if operation == "Op_add" else _extreme("max", a, b)


def _extreme(which: str, a: Scalar, b: Scalar) -> Scalar:
    return scalars.select(scalars.compare("<" if which == "min" else ">", a, b), a, b)


def _bit_shift(x: Scalar, left: int) -> Scalar:
    """The same bits, with the point moved."""
    if x.type.kind is not TypeKind.AP_FIXED:
        raise UnreadableCpp("bit_shift of an integer type is not read")
    of = x.type.format
    moved = NumberType(TypeKind.AP_FIXED, Format(of.signed, of.integer + left, of.fraction - left))
    return replace(x.times(Fraction(2) ** left), type=moved)
