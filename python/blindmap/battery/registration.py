"""Freezes the hashes of a plan and its data in the output folder, before the first cell runs."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from blindmap.battery.layout import CellLayout
from blindmap.errors import InputError
from blindmap.files import content_key, read_stored, write_json

FILE = "registration.json"
# The summary is removed first and written last, so that it never vouches for another run's files.
OUTPUTS = ("summary.json", "results.parquet", "distributions.parquet", "report.html", "report_figures")


class Frozen(BaseModel):
    hash: str
    """Of the plan and the data together."""
    plan_hash: str
    data_hashes: dict[str, str]
    plan: dict[str, Any]
    time: str


class Registration(BaseModel):
    format: Literal[1] = 1
    registered: Frozen
    amendments: list[Frozen] = []


def freeze(layout: CellLayout) -> Frozen:
    plan, data = layout.checked.hash, {name: each.hash for name, each in layout.classes.items()}
    return Frozen(
        hash=content_key(plan, *data.values()),
        plan_hash=plan,
        data_hashes=data,
        plan=layout.checked.content,
        time=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def earlier(out: Path) -> Registration | None:
    """What the folder is registered to."""
    return read_stored(out / FILE, Registration, "Choose another --out.") if (out / FILE).exists() else None


def register(out: Path, now: Frozen, amend: bool) -> Registration:
    registration = earlier(out) or Registration(registered=now)
    first = registration.registered
    if now.hash != first.hash:
        if not amend:
            changed = [key for key in now.plan if now.plan[key] != first.plan.get(key)]
            changed += [
                f"the events of {n}" for n, h in now.data_hashes.items() if first.data_hashes.get(n, h) != h
            ]
            raise InputError(
                f"{out} is registered to {first.plan['name']!r} ({first.hash}), and this run differs in "
                f"{', '.join(changed)}. Give another --out, or --amend to reuse its cells with results "
                "marked as not the registered ones."
            )
        if all(each.hash != now.hash for each in registration.amendments):
            registration.amendments.append(now)
    write_json(out / FILE, registration.model_dump())
    return registration
