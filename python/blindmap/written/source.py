"""A project's C++ as synthesis sees it: preprocessed, parsed, and traced back to files and lines."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import tree_sitter_cpp
from tree_sitter import Language, Parser
from tree_sitter import Node as Syntax

from blindmap.errors import InputError, ToolError
from blindmap.toolchain import csim
from blindmap.written.layout import ProjectLayout

# Some of CMS's projects need -fpermissive, and their own makefiles pass it.
FLAGS = (*csim.FLAGS, "-fpermissive")
# This follows the open ap_types, which refuse __SYNTHESIS__. A project then takes its weights from headers.
_AS_SYNTHESIS = "#include <written_ports.h>\n#define __SYNTHESIS__\n"
_MARKER = re.compile(rb'# (\d+) "(.*)"((?: \d)*)')


class UnreadableCpp(InputError):
    """C++ that compiles, but that cannot be put into the fixed-point graph without a guess."""

    place: str | None = None
    """The file and line, once known."""


class _Origin(NamedTuple):
    """Of a parsed line."""

    unit: int
    row: int
    file: Path
    number: int


class CppSource:
    """The network's file and the wrapper's, each preprocessed alone: together, their names could clash."""

    def __init__(self, layout: ProjectLayout) -> None:
        self.layout = layout
        self._units = [
            _preprocess(layout, file).split(b"\n") for file in (layout.network, layout.wrapper) if file
        ]
        self._origins: list[_Origin] = []
        self._files: dict[bytes, Path] = {}
        self._ours: set[bytes] = set()
        self.roots = [self._parse(unit) for unit in range(len(self._units))]
        inside = {each for each in self._files.values() if each.is_relative_to(layout.folder)}
        self.files = sorted({Path(os.path.normpath(each)) for each in inside if each.is_file()})
        """Every file of the project that the compiler reads."""
        self.included = sorted({each for each in self._files.values() if each.is_file()})
        """Those, and every header from outside it."""

    def _parse(self, unit: int) -> Syntax:
        """Only the project's own lines. Rows go on from the last unit's, so that each has one origin."""
        kept = [b""] * len(self._origins)
        file, number, is_ours = Path(), 0, False
        for index, line in enumerate(self._units[unit]):
            if line[:1] == b"#" and (marker := _MARKER.match(line)):
                if marker[2] not in self._files:
                    file = self._files[marker[2]] = Path(os.fsdecode(codecs.escape_decode(marker[2])[0]))
                    if file.is_relative_to(self.layout.folder) and "ap_types" not in file.parts[-3:-1]:
                        self._ours.add(marker[2])
                file, number, is_ours = self._files[marker[2]], int(marker[1]), marker[2] in self._ours
                continue
            if is_ours and not line.lstrip().startswith(b"#"):
                self._origins.append(_Origin(unit, index, file, number))
                kept.append(line)
            number += 1
        return Parser(Language(tree_sitter_cpp.language())).parse(b"\n".join(kept)).root_node

    def file_of(self, syntax: Syntax) -> Path:
        return self._origins[syntax.start_point.row].file

    def place(self, syntax: Syntax) -> str:
        _, _, file, number = self._origins[syntax.start_point.row]
        return f"{file.relative_to(self.layout.folder)}, line {number}"

    def comment_after(self, syntax: Syntax) -> str | None:
        """hls4ml ends each call's line with the layer's name."""
        _, _, file, number = self._origins[syntax.end_point.row]
        line = file.read_text(encoding="utf-8", errors="replace").split("\n")[number - 1 : number]
        found = re.search(r";\s*//\s*(\S+)\s*$", "".join(line))
        return found[1] if found else None

    def pragmas(self, syntax: Syntax) -> list[str]:
        """What follows each `#pragma HLS` within it."""
        first, last = (self._origins[point.row] for point in (syntax.start_point, syntax.end_point))
        text = b"\n".join(self._units[first.unit][first.row : last.row]).decode(errors="replace")
        return re.findall(r"(?im)^\s*#\s*pragma\s+HLS\s+(.*)$", text)

    def with_insertions(self, insertions: Mapping[Syntax, str]) -> list[bytes]:
        """Each unit's whole preprocessed text, with some more after each of these pieces."""
        units = [list(lines) for lines in self._units]
        for syntax in sorted(insertions, key=lambda each: -each.end_point.column):
            (unit, index, _, _), column = self._origins[syntax.end_point.row], syntax.end_point.column
            line = units[unit][index]
            units[unit][index] = line[:column] + insertions[syntax].encode() + line[column:]
        return [b"\n".join(lines) for lines in units]


def _preprocess(layout: ProjectLayout, file: Path) -> bytes:
    flags = [*FLAGS, *(f"-I{each}" for each in layout.include_folders)]
    # So that a project which has moved, or is a copy, needs no new build.
    flags.append(f"-fmacro-prefix-map={layout.folder}=.")
    try:
        return csim.preprocess([_AS_SYNTHESIS, file], flags)
    except ToolError as error:
        raise InputError(f"{file}: {error}") from error


def text_of(syntax: Syntax) -> str:
    return (syntax.text or b"").decode(errors="replace")


def field(syntax: Syntax, name: str) -> Syntax:
    found = syntax.child_by_field_name(name)
    if found is None:
        raise UnreadableCpp(f"{excerpt(syntax)} is C++ of a form that is not read")
    return found


def excerpt(syntax: Syntax) -> str:
    words = " ".join(text_of(syntax).split())
    return f"`{words[:70]}{('...' if len(words) > 70 else '')}`"


def descendants(syntax: Syntax, kind: str) -> Iterator[Syntax]:
    for child in syntax.named_children:
        if child.type == kind:
            yield child
        yield from descendants(child, kind)
