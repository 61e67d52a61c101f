"""Choosing among the summary's records, and writing their numbers."""

from collections.abc import Iterable
from typing import Any

Record = dict[str, Any]
UNCONVERGED = "\N{DAGGER}"
ARROW = "\N{RIGHTWARDS ARROW}"


def where(records: Iterable[Record], **wanted: Any) -> list[Record]:
    return [record for record in records if all(record[name] == value for name, value in wanted.items())]


def distinct(records: Iterable[Record], *names: str) -> list[tuple]:
    return list(dict.fromkeys(tuple(record[name] for name in names) for record in records))


def real(records: Iterable[Record]) -> list[Record]:
    """Without the null."""
    return [record for record in records if record["partner"] != "null"]


def number(value: float | None, style: str = ".3f") -> str:
    return "-" if value is None else format(value, style)


def interval(record: Record, name: str, style: str = ".3f") -> str:
    if record.get(name) is None:
        return "-"
    low, high = (number(end, style) for end in record[f"{name}_ci"])
    return f"{record[name]:{style}} [{low}, {high}]"


def direction(record: Record) -> str:
    return f"{record['reference']} {ARROW} {record['partner']}"


def marked(text: str, record: Record) -> str:
    return text + UNCONVERGED if record["unconverged"] else text
