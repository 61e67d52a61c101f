"""`--help` with a command's options in groups, and an example."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import typer.core

OUTPUT = "out json force threads"
_TYPES = {"int": "N", "float": "X", "str": "TEXT", "path": "PATH"}


class GroupedCommand(typer.core.TyperCommand):
    example: ClassVar[str]
    groups: ClassVar[Mapping[str, str]]
    """By title, the options' names."""

    def sections(self, context: Any) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        """Each title, with the usage and the text of its options."""
        title_of = {
            name: title
            for title, names in ({"Output": OUTPUT} | {**self.groups}).items()
            for name in names.split()
        }
        rows: dict[str, list[tuple[str, str]]] = {
            x: [] for x in ("Arguments", *self.groups, "Options", "Output")
        }
        for each in self.params:
            if record := each.get_help_record(context):
                title = title_of.get(each.opts[0].lstrip("-"), "Options")
                rows["Arguments" if each.param_type_name == "argument" else title].append(_plain(*record))
        return ((title, found) for title, found in rows.items() if found)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        pieces = ["[OPTIONS]"]
        for each in self.params:
            if each.param_type_name == "argument" and (record := each.get_help_record(ctx)):
                name = _plain(*record)[0].strip("[].") + ("..." if each.nargs == -1 else "")
                pieces.append(name if each.required else f"[{name}]")
        return pieces

    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Example"):
            formatter.write(f"  blindmap {self.example}\n")
        for title, rows in self.sections(ctx):
            with formatter.section(title):
                formatter.write_dl(rows)


def grouped(example: str, groups: Mapping[str, str] | None = None) -> type[GroupedCommand]:
    """The class of a command with this example, and these titles for its options' names."""
    return type("Command", (GroupedCommand,), {"example": example, "groups": groups or {}})


def _plain(usage: str, text: str) -> tuple[str, str]:
    """Without Python's names of types, or the limits of a number."""
    usage = re.sub(
        r"<(?:list\[)?([^>\]]*?)(?: range)?\]?>", lambda kind: _TYPES.get(kind[1].lower(), kind[1]), usage
    )
    text = re.sub(r"(; )?\[?[-\d.e]*[<=]*x[<>=]+[-\d.e]+\]?", lambda limit: "]" if limit[1] else "", text)
    return usage if usage[0] == "-" else usage.split()[0].upper(), re.sub(
        r"\s+(\[required\])?", " ", text
    ).strip()
