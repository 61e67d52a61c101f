"""What the menu decided on an audit's events. Every rate and table takes it from here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.audit.gathering import AuditEvents
from blindmap.audit.part import counted, short_names
from blindmap.data.level1.prescales import Menu
from blindmap.errors import InputError
from blindmap.labels import listing
from blindmap.metrics.analysis import menu_rows
from blindmap.report.wording import joined

MENU_COLUMN = "in_menu"


@dataclass(frozen=True)
class MenuDecisions:
    fired: Mapping[str, np.ndarray]
    """(events,) of bool, for each class in which it is known."""
    description: str
    notes: list[str]
    summary: dict[str, Any] | None
    columns: tuple[str, ...] = ()
    """Those of --menu that are not replaced."""


def menu_decisions(menu: Menu, columns: tuple[str, ...], events: AuditEvents) -> MenuDecisions:
    """The unprescaled seeds, and the `columns` of --menu, less what is replaced."""
    if not events.seeds and (menu.table or (menu.replaces and not columns)):
        raise InputError(
            "--prescales and --replaces need Level-1 events with recorded seeds. Only the open data need no "
            "--prescales."
        )
    columns = tuple(name for name in columns if not menu.is_replaced(name))
    others = menu_rows({name: events.columns[name] for name in columns}, len(events)) if columns else None
    fired = dict(events.in_menu)
    if others is not None:
        known = list(events.seeds) or list(events.sizes)
        fired = {x: others[events.spans[x]] | (fired[x] if fired else False) for x in known}
    if not fired:
        has_bits = any(each.has_bits for each in events.level1.values())
        said = "The files do not say which seeds are prescaled, so there is no pure rate. Give --prescales."
        return MenuDecisions({}, "", ([said] if has_bits else []), None)
    source = (
        f"seeds with a prescale of 1 in column {menu.column} of {menu.table}"
        if menu.table
        else "recorded seeds, which are all unprescaled"
    )
    parts = ([f"the {source}"] if events.seeds else []) + ([listing(columns)] if columns else [])
    description = f"The menu is {joined(parts)}" + (
        f", less {listing(menu.replaces)}." if menu.replaces else "."
    )
    summary = {
        "prescales": menu.table or None,
        "column": menu.column or None,
        "replaces": list(menu.replaces),
        "columns": list(columns),
        "seeds": {name: {"present": x.present, "absent": x.absent} for name, x in events.seeds.items()},
    }
    return MenuDecisions(fired, description, list(_notes(menu, events, fired)), summary, columns)


def _notes(menu: Menu, events: AuditEvents, fired: Mapping[str, np.ndarray]) -> Iterator[str]:
    short, lacking = short_names(events.sizes), dict[tuple[str, ...], list[str]]()
    for name, seeds in events.seeds.items():
        lacking.setdefault(tuple(seeds.absent), []).append(short[name])
    for absent, names in lacking.items():
        if absent:
            yield (
                f"{counted(len(absent), 'seed')} of the menu {'is' if len(absent) == 1 else 'are'} not "
                "recorded in "
                f"{listing(names)} ({listing(absent)}), so pure rates and efficiencies there may be too high."
            )
    if unknown := [short[name] for name in events.sizes if name not in fired]:
        yield f"No seeds are recorded in {listing(unknown)}, so what is added to the menu is not known there."
    if any(seeds.by_index for seeds in events.seeds.values()):
        yield (
            f"The recorded bits have no names, and were taken to be numbered as in {menu.table}. "
            "If they come "
            "from another version of the menu, give its --menu-names."
        )
