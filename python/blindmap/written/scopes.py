"""C++ names. Declarations are only indexed here; each is evaluated when it is first used."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from blindmap.written.source import Syntax, text_of

_NAMES = ("identifier", "field_identifier", "type_identifier", "qualified_identifier", "primitive_type")


@dataclass(eq=False)
class Declaration:
    syntax: Syntax
    scope: "Scope"
    declarator: Syntax | None = None
    template: Syntax | None = None
    """The list of its template parameters."""
    value: Any = None

    @property
    def initializer(self) -> Syntax | None:
        holder = self.declarator if self.declarator and self.declarator.type == "init_declarator" else None
        if holder:
            return holder.child_by_field_name("value")
        return self.syntax.child_by_field_name("default_value")


class Scope:
    """A namespace, a struct or a block."""

    def __init__(self, parent: "Scope | None" = None, name: str = "") -> None:
        self.parent, self.name = parent, name
        self.names: dict[str, Any] = {}
        """What each name means: a value, a type, a scope, or the declarations that will tell."""
        self.inherited: list[Syntax] = []
        """Base classes, and namespaces that are being used."""

    @property
    def path(self) -> str:
        return f"{self.parent.path}::{self.name}" if self.parent and self.name else ""

    def enclosing(self) -> Iterator["Scope"]:
        yield self
        if self.parent:
            yield from self.parent.enclosing()

    def declarations(self) -> Iterator[tuple[str, Declaration]]:
        """Here and in every namespace and struct within."""
        for name, meaning in self.names.items():
            if isinstance(meaning, Scope) and meaning.parent is self:
                yield from meaning.declarations()
            elif isinstance(meaning, list):
                yield from ((name, each) for each in meaning)

    def index(self, syntax: Syntax, template: Syntax | None = None) -> None:
        name, body = syntax.child_by_field_name("name"), syntax.child_by_field_name("body")
        match syntax.type:
            case "translation_unit" | "declaration_list" | "field_declaration_list" | "linkage_specification":
                for child in syntax.named_children:
                    self.index(child)
            case "namespace_definition" if body:
                self._within(text_of(name) if name else "").index(body)
            case "struct_specifier" | "class_specifier" if name and body and not template:
                inner = self._within(text_of(name))
                clauses = (child for child in syntax.children if child.type == "base_class_clause")
                inner.inherited += [
                    b for c in clauses for b in c.named_children if b.type != "access_specifier"
                ]
                inner.index(body)
            case "enum_specifier" if body:
                inner = self._within(text_of(name) if name else "")
                for each in body.named_children:
                    for scope in {self, inner}:
                        scope._add(text_of(each.named_children[0]), Declaration(each, self))
            case "template_declaration":
                self.index(syntax.named_children[-1], syntax.child_by_field_name("parameters"))
            case "alias_declaration" if name:
                self._add(text_of(name), Declaration(syntax, self, template=template))
            case "using_declaration" if syntax.children[1].type == "namespace":
                self.inherited.append(syntax.named_children[-1])
            case "using_declaration":
                self._add(last_name(syntax.named_children[-1]), Declaration(syntax, self))
            case "declaration" | "field_declaration" | "type_definition" | "function_definition":
                if kind := syntax.child_by_field_name("type"):
                    self.index(kind)
                for declarator in syntax.children_by_field_name("declarator"):
                    *outer, own = "".join(declared_name(declarator).split()).split("::")
                    scope = self._within("::".join(outer))
                    scope._add(own, Declaration(syntax, scope, declarator, template))

    def _add(self, name: str, declaration: Declaration) -> None:
        if isinstance(known := self.names.setdefault(name, []), list):
            known.append(declaration)

    def _within(self, path: str) -> "Scope":
        scope = self
        for name in filter(None, path.split("::")):
            if not isinstance(scope.names.get(name), Scope):
                scope.names[name] = Scope(scope, name)
            scope = scope.names[name]
        return scope


def inner_declarator(declarator: Syntax) -> Syntax | None:
    if declarator.type in _NAMES:
        return None
    named = declarator.named_children
    is_bare = declarator.type in ("reference_declarator", "parenthesized_declarator") and named
    return named[-1] if is_bare else declarator.child_by_field_name("declarator")


def declared_name(declarator: Syntax | None) -> str:
    while declarator and declarator.type not in _NAMES:
        declarator = inner_declarator(declarator)
    return text_of(declarator) if declarator else ""


def last_name(syntax: Syntax) -> str:
    """`mult`, of nnet::product::mult<x_T, y_T>."""
    inner = syntax.child_by_field_name("name") or syntax.child_by_field_name("type")
    return last_name(inner) if inner else text_of(syntax)


def parameters_of(function: Syntax) -> list[Syntax]:
    declarator: Syntax | None = function.child_by_field_name("declarator")
    while declarator and declarator.type != "function_declarator":
        declarator = inner_declarator(declarator)
    listed = declarator and declarator.child_by_field_name("parameters")
    return [each for each in listed.named_children if text_of(each) != "void"] if listed else []
