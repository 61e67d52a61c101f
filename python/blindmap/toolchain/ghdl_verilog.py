"""Corrects what GHDL 2.0 gets wrong when it converts VHDL to Verilog. A proof reads only the Verilog."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

_REWRITES: dict[str, str | Callable[[re.Match[str]], str]] = {
    # A wide constant is written as in VHDL, which Verilog would read as ASCII.
    r'"([01XZ]+)"': lambda bits: f"{len(bits[1])}'b{bits[1]}",
    r"= (\$signed\(\S+\)) >> ": r"= \1 >>> ",
    r"= (\S+) ([/%]) (\S+); // s(?:div|rem)": r"= $signed(\1) \2 $signed(\3);",
    # slang takes only blocking assignments as initial values.
    r"(\binitial\s+\S+) <= ": r"\1 = ",
    # VHDL's `mod` has the sign of the divisor.
    r"= (\S+) % (\S+); // smod": (
        r"= $signed(\1) % $signed(\2) + "
        r"($signed(\1) % $signed(\2) != 0 && $signed(\1) < 0 != $signed(\2) < 0 ? $signed(\2) : 0);"
    ),
}
_TRUNCATION = re.compile(r"/\* (\S+):(\d+):(\d+) +\*/\s+assign (\w+) = (\w+)\[(\d+)(?::0)?\]; +// trunc")
_RESIZE = re.compile(r"[\w.]*resize\s*\(\s*(?:(signed|unsigned)\s*\()?", re.IGNORECASE)


def corrected(verilog: str, folder: Path) -> str:
    """`folder` has the VHDL that the Verilog's comments point to."""

    @cache
    def lines(name: str) -> list[str]:
        return (folder / name).read_text("latin-1").expandtabs().split("\n")

    def resized(found: re.Match[str]) -> str:
        """A signed `resize` keeps the sign bit. Where the type is not plain, a bit in doubt is undefined."""
        name, line, column, result, value, top = found.groups()
        call = (folder / name).is_file() and _RESIZE.match(lines(name)[int(line) - 1], int(column) - 1)
        if not call or (kind := (call[1] or "").lower()) == "unsigned":
            return found[0]
        sign = f"{value}[$bits({value}) - 1]"
        highest = sign if kind else f"{sign} == {value}[{top}] ? {sign} : 1'bx"
        lower = f", {value}[{int(top) - 1}:0]" if int(top) else ""
        return f"assign {result} = {{({highest}){lower}}};"

    for pattern, replacement in _REWRITES.items():
        verilog = re.sub(pattern, replacement, verilog)
    return _TRUNCATION.sub(resized, verilog)
