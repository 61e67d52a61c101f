"""The C++ that runs a written project: its own preprocessed text, and a `main` that calls its entry."""

import re
from collections.abc import Sequence

from blindmap.written.interpreter import LayerOutput
from blindmap.written.ports import NetworkFunction, Wrapper
from blindmap.written.source import CppSource, Syntax
from blindmap.written.storage import ArrayType, StreamType

# Thousands of constructor calls take minutes to compile. A loop over doubles gives the same values.
_LONG_TABLE = re.compile(rb"^[ \t]*(\w+_t) (\w+)\[(\d{3,})\] = \{([-+.\deE, ]+)\};", re.MULTILINE)
_TABLE_BY_LOOP = (
    rb"\1 \2[\3]; static const double \2_reals[\3] = {\4}; static const bool \2_is_filled = "
    rb"[] { const double *from = \2_reals; ::blindmap::fill(\2, \3, from); return true; }();"
)


def program_units(source: CppSource, observed: Sequence[LayerOutput], entry: str, inputs: int) -> list[bytes]:
    """With a third argument, the program also writes the `observed` variables, in order."""
    insertions: dict[Syntax, str] = {}
    for each in observed:
        insertions.setdefault(each.statement, "")
        insertions[each.statement] += f" ::blindmap::observe({each.variable}, {each.node.size});"
    main = (
        f"int main(int argc, char **argv) {{ return blindmap::simulate(argc, argv, {inputs}, run_event); }}"
    )
    units = [_LONG_TABLE.sub(_TABLE_BY_LOOP, text) for text in source.with_insertions(insertions)]
    return [*units[:-1], units[-1] + f'\n# 1 "main"\n{entry}\n{main}\n'.encode()]


def network_entry(network: NetworkFunction) -> str:
    lines = []
    for index, each in enumerate(network.arguments):
        length = f"[{each.size}]" if isinstance(each.type, ArrayType) else ""
        storage = "" if isinstance(each.type, StreamType) else "static "
        lines.append(f"{storage}{each.written_type} port{index}{length};")
        if each in network.inputs:
            lines.append(f"::blindmap::fill(port{index}, {each.size}, in);")
    lines.append(f"{network.name}({', '.join(f'port{i}' for i in range(len(network.arguments)))});")
    for index, each in enumerate(network.arguments):
        if each in network.outputs:
            lines.append(f"::blindmap::copy(port{index}, {each.size}, out);")
    return _entry(network.definition.scope.path, lines)


def wrapper_entry(wrapper: Wrapper, inputs: int, results: int) -> str:
    given, made = wrapper.written_types
    lines = [
        "static hls4mlEmulator::Model *model = create_model();",
        # The types are spelled as inside the wrapper's class, which may define them.
        f"struct Ports : {wrapper.scope.path} {{ typedef {given} Given; typedef {made} Made; }};",
        f"static Ports::Given input[{inputs}];",
        f"static Ports::Made result[{results}];",
        f"::blindmap::fill(input, {inputs}, in);",
        "model->prepare_input(&input[0]);",
        "model->predict();",
        "model->read_result(&result[0]);",
        f"::blindmap::copy(result, {results}, out);",
    ]
    return _entry(wrapper.scope.path.rpartition("::")[0], lines)


def _entry(namespace: str, lines: list[str]) -> str:
    using = [f"using namespace {namespace};"] if namespace else []
    return "\n".join(["void run_event(const double *in, blindmap::Row &out) {", *using, *lines, "}"])
