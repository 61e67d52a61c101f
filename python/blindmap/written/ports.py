"""How a project is entered: the network's function and its arguments, or a CMSSW wrapper."""

import re
from dataclasses import dataclass
from math import prod
from typing import Any

from blindmap.errors import InputError
from blindmap.labels import listing
from blindmap.settings import ProjectSettings
from blindmap.written.expressions import as_number
from blindmap.written.interpreter import Interpreter
from blindmap.written.meanings import Function
from blindmap.written.scalars import NumberType
from blindmap.written.scopes import Declaration, Scope, declared_name, last_name, parameters_of
from blindmap.written.source import Syntax, UnreadableCpp, descendants, field, text_of
from blindmap.written.storage import ArrayType, StreamType

# A stream's type does not say how long an event is. The configuration of the layer at its end does.
_INPUT_SIZES = (
    *(("in_height", "in_width", channels) for channels in ("n_chan", "n_filt", "in_chan")),
    ("height", "width", "n_chan"),
    ("in_width", "n_chan"),
    ("n_tokens", "n_in"),
    ("n_in", "n_chan"),
    *((name,) for name in ("n_in", "n_elem", "N")),
)
_OUTPUT_SIZES = (
    ("n_tokens", "n_out"),
    *(("out_height", "out_width", channels) for channels in ("n_filt", "n_chan")),
    *(("out_width", channels) for channels in ("n_filt", "n_chan")),
    ("n_out", "n_filt"),
    *((name,) for name in ("n_out", "n_in", "n_elem", "N")),
)


@dataclass(frozen=True)
class Argument:
    name: str
    type: Any
    written_type: str
    """As the C++ spells it."""
    is_output: bool
    shape: tuple[int, ...] | None
    """None for the numbers in which old projects report sizes, and for an output stream of unknown length."""

    @property
    def is_port(self) -> bool:
        return not isinstance(self.type, NumberType)

    @property
    def size(self) -> int:
        return prod(self.shape or ())


@dataclass(frozen=True)
class NetworkFunction:
    name: str
    definition: Declaration
    arguments: tuple[Argument, ...]

    @classmethod
    def find(cls, reader: Interpreter, settings: ProjectSettings) -> "NetworkFunction":
        file = reader.source.layout.network
        defined = {n: each for n, each in reader.functions() if reader.source.file_of(each.syntax) == file}
        called = {
            last_name(field(call, "function"))
            for each in defined.values()
            for call in descendants(each.syntax, "call_expression")
        }
        names = [name for name in defined if (name == settings.top if settings.top else name not in called)]
        if len(names := [file.stem] if file.stem in names else names) != 1:
            raise InputError(
                f"Which function in {file} is the network? It defines {listing(defined) or 'none'}. Name it "
                'in blindmap.toml: top = "NAME".'
            )
        definition = defined[names[0]]
        parameters = parameters_of(definition.syntax)
        given = [declared_name(each.child_by_field_name("declarator")) for each in parameters]
        if unknown := sorted(set(settings.shapes) - set(given)):
            raise InputError(f"[shapes] names {unknown[0]!r}, and {names[0]} takes {listing(given)}.")
        outputs = [name for name in given if re.fullmatch(r"layer\d+_(out|cpy\d+)", name)] or given[-1:]
        arguments = []
        for name, parameter in zip(given, parameters, strict=True):
            with reader.located(parameter):
                arguments.append(_argument(reader, definition, parameter, name in outputs, settings))
        return cls(names[0], definition, tuple(arguments))

    @property
    def inputs(self) -> list[Argument]:
        return [each for each in self.arguments if each.is_port and not each.is_output]

    @property
    def outputs(self) -> list[Argument]:
        return [each for each in self.arguments if each.is_port and each.is_output]


@dataclass(frozen=True)
class Wrapper:
    """A class with prepare_input, predict and read_result, which pass pointers in a std::any."""

    scope: Scope
    input_type: Any
    result_type: Any
    written_types: tuple[str, str]

    @classmethod
    def find(cls, reader: Interpreter) -> "Wrapper":
        methods = dict(reader.functions())
        kinds, texts = [], []
        for name in ("prepare_input", "read_result"):
            calls = descendants(methods[name].syntax, "template_function") if name in methods else ()
            casts = [field(c, "arguments").named_children[0] for c in calls if last_name(c) == "any_cast"]
            pointer = next((each for each in casts if text_of(each).rstrip().endswith("*")), None)
            if pointer is None:
                raise InputError(
                    f"{reader.source.layout.wrapper}: {name} takes no pointer from its std::any, so there is "
                    "no telling what to pass it. For the bare network, put wrapper = false in blindmap.toml."
                )
            with reader.located(pointer):
                kinds.append(reader.meaning(pointer, methods[name].scope).element)
            texts.append(text_of(pointer).rstrip("* "))
        return cls(methods["prepare_input"].scope, kinds[0], kinds[1], (texts[0], texts[1]))


def _argument(
    reader: Interpreter, function: Declaration, parameter: Syntax, is_output: bool, settings: ProjectSettings
) -> Argument:
    declarator, written = parameter.child_by_field_name("declarator"), field(parameter, "type")
    name = declared_name(declarator)
    kind = reader.declared_type(reader.meaning(written, function.scope), declarator, function.scope)
    shape = tuple(settings.shapes.get(name, ())) or None
    if isinstance(kind, ArrayType):
        if shape and kind.shape and prod(shape) != prod(kind.shape):
            raise InputError(f"[shapes] gives {name} {prod(shape)} values, and it has {prod(kind.shape)}")
        shape = shape or kind.shape
    elif isinstance(kind, StreamType):
        shape = shape or _stream_shape(reader, function, name, is_output, kind.beat_size)
    if isinstance(kind, NumberType) != name.startswith("const_size_"):
        raise UnreadableCpp(f"the argument {name} is neither an array nor a stream")
    if not shape and not isinstance(kind, NumberType) and not (is_output and isinstance(kind, StreamType)):
        raise unknown_length(name)
    return Argument(name, kind, text_of(written), is_output, shape)


def unknown_length(name: str) -> UnreadableCpp:
    return UnreadableCpp(
        f"the length of {name} is not stated. Give it in blindmap.toml: [shapes] {name} = [N]"
    )


def _stream_shape(
    reader: Interpreter, function: Declaration, name: str, is_output: bool, beat: int
) -> tuple[int, ...] | None:
    aliases = {name, *re.findall(rf"auto\s*&\s*(\w+)\s*=\s*{name}\s*;", text_of(function.syntax))}
    for call in descendants(function.syntax, "call_expression"):
        given = [text_of(each) for each in field(call, "arguments").named_children]
        callee = reader.meaning(field(call, "function"), function.scope) if aliases & set(given) else None
        if not isinstance(callee, Function) or not callee.template_arguments:
            continue
        shape = configured_shape(reader, callee, is_output, is_second=given[0] not in aliases)
        if shape and len(shape) == 1 and 1 < beat < shape[0]:
            return shape[0] // beat, beat
        return shape
    return None


def configured_shape(
    reader: Interpreter, layer: Function, is_output: bool, is_second: bool = False
) -> tuple[int, ...] | None:
    """Of an event in a layer's input, its second input or its output, if its configuration says."""
    config = reader.template_argument(layer, -1)
    if not isinstance(config, Scope):
        return (int(as_number(config)),)
    config = reader.member(config, "pointwise_config" if is_output else "depthwise_config") or config
    side = tuple(f"n_elem{1 + is_second}_{i}" for i in range(3))
    choices = _OUTPUT_SIZES if is_output else (*_INPUT_SIZES, side)
    if "pooling1d" in layer.name and not is_output:
        choices = (("n_in", "n_filt"),)
    names = next((each for each in choices if set(each) <= set(config.names)), ())
    return tuple(filter(None, (int(as_number(reader.member(config, each))) for each in names))) or None
