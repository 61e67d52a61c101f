"""What one comparison adds to an audit's outputs."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from blindmap.report import Section, Table
from blindmap.report.wording import joined

_MENU_WORD = re.compile(r"(?i)l1menu|collision\w*|testvector|v?\d+")


@dataclass(frozen=True)
class AuditPart:
    """JSON for the summary, sentences and sections for the page, and the main tables for the terminal."""

    summary: dict[str, Any]
    findings: Sequence[str]
    notes: Sequence[str]
    sections: Sequence[Section]
    tables: Sequence[Table]
    alarms: Sequence[str] = ()
    """Findings that call for action, and so come before all others."""


def counted(count: int, noun: str = "event") -> str:
    """Such as "1 event" or "3,564 events"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_names(classes: Iterable[str]) -> dict[str, str]:
    """What sentences call each class: a test vector's name without its menu, if that leaves them distinct."""
    short = {}
    for name in classes:
        rest = "_".join(word for word in name.split("_") if not _MENU_WORD.fullmatch(word))
        short[name] = rest if rest and "testvector" in name.casefold() else name
    return short if len(set(short.values())) == len(short) else {name: name for name in short}


def short_names_note(short: Mapping[str, str]) -> Iterator[str]:
    """A note that says what the short names stand for, if there are any."""
    if meanings := [f"{alias} is {name}" for name, alias in short.items() if alias != name]:
        yield f"Here {joined(meanings)}."
