"""A requirements file, as typed."""

import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blindmap.errors import InputError

MAX_BYTES = 1 << 20
OTHERS = ("empty", "data", "any")
_KEYS = ("name", "threshold", "fires", "inputs", "others")
_HEADER = re.compile(r"""\s*\[\[\s*["']?requirement["']?\s*\]\]""")


@dataclass(frozen=True)
class Requirement:
    """Every event of a region fires, or none does."""

    name: str
    threshold: int | None
    """The score's code. None stands for all of the design's."""
    fires: bool
    inputs: Mapping[str, tuple[float, float]]
    """Closed ranges, in the user's units."""
    others: str | None
    file: Path
    lines: Mapping[int, str]
    """Its part of the file, by number."""

    def refuse(self, key: str, reason: object) -> InputError:
        return _refuse(self.file, self.lines, key, reason)


def _refuse(file: Path, lines: Mapping[int, str], key: str, reason: object) -> InputError:
    """With the line that sets `key`, or else the first."""
    sets_it = re.compile(rf"""^[^#]*?(?<![\w-])["']?{re.escape(key)}["']?\s*=""")
    number = next((n for n, line in lines.items() if key and sets_it.search(line)), min(lines, default=1))
    return InputError(f"{file}, line {number}: {reason}\n  {lines.get(number, '').strip()[:200]}".rstrip())


def read_requirements(file: Path) -> list[Requirement]:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file} is over 1 MiB, so it is not a list of requirements.")
        text = file.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except (OSError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file} cannot be read as TOML: {error}") from error
    lines = dict(enumerate(text.split("\n"), 1))
    if document.pop("format", 1) != 1:
        raise _refuse(file, lines, "format", "This release reads format 1 only.")
    entries = document.pop("requirement", None)
    if document or not entries or not isinstance(entries, list) or not all(type(x) is dict for x in entries):
        raise _refuse(file, lines, next(iter(document), ""), "Start each requirement with [[requirement]].")
    starts = [number for number, line in lines.items() if _HEADER.match(line)]
    parts = [
        {n: lines[n] for n in range(a, b)}
        for a, b in zip(starts, [*starts[1:], len(lines) + 1], strict=False)
    ]
    parts = parts if len(parts) == len(entries) else [lines] * len(entries)
    return [
        _requirement(entry, n, file, part)
        for n, (entry, part) in enumerate(zip(entries, parts, strict=True), 1)
    ]


def _requirement(entry: dict[str, Any], number: int, file: Path, lines: Mapping[int, str]) -> Requirement:
    def require(key: str, holds: bool, reason: str) -> None:
        if not holds:
            raise _refuse(file, lines, key, reason)

    for key in entry:
        require(key, key in _KEYS, f"A requirement has no {key!r}. Its keys are {', '.join(_KEYS)}.")
    name, threshold = entry.get("name", f"Requirement {number}"), entry.get("threshold")
    fires, inputs, others = entry.get("fires", True), entry.get("inputs", {}), entry.get("others")
    require("name", isinstance(name, str), "A name is text in quotes.")
    is_code = threshold is None or (_is_number(threshold) and math.isfinite(threshold) and threshold % 1 == 0)
    require("threshold", is_code, "A threshold is the score's code, a whole number, as for --threshold.")
    require("fires", isinstance(fires, bool), "`fires` is true or false, with no quotes.")
    require("others", others in (None, *OTHERS), '`others` is "empty", "data" or "any".')
    require("inputs", isinstance(inputs, dict), "Write the inputs as { jet0_pt = [400, 1023.5] }.")
    ranges = {key: given if isinstance(given, list) else [given, given] for key, given in inputs.items()}
    for key, ends in ranges.items():
        require(
            key,
            len(ends) == 2 and all(map(_is_number, ends)),
            f"Give {key} as [least, most], or as one number.",
        )
        require(key, ends[0] <= ends[1], f"The range of {key} is empty: {ends[0]:g} is above {ends[1]:g}.")
    spans = {key: (float(low), float(high)) for key, (low, high) in ranges.items()}
    return Requirement(name, None if threshold is None else int(threshold), fires, spans, others, file, lines)


def _is_number(value: Any) -> bool:
    return value == value if type(value) is float else type(value) is int and abs(value) < 1 << 1000
