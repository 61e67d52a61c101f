"""What is kept of a file of Level-1 events besides its scores: decisions, columns and words."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.event_files import EventFile
from blindmap.data.level1 import Level1Events
from blindmap.data.level1.events import INPUT_SLOTS
from blindmap.data.level1.menu import read_menu
from blindmap.data.level1.prescales import Menu
from blindmap.data.level1.words import GEV_STEP, STATION_PHI, column_places
from blindmap.errors import InputError
from blindmap.labels import folded

_FACTS = ("origin", "where", "numbered", "are_after_prescale")
_ENERGIES = {name for name, *_ in column_places() if name.endswith("_pt")}


def classes(file: EventFile, menu_names: Path | None = None) -> list[Level1Events]:
    """With their decisions, and maybe no objects. Empty for any other kind of file."""
    if not file.open_data:
        return list(file.contents.level1.values()) if file.contents else []
    return [file.open_data.decisions.named(read_menu(menu_names)) if menu_names else file.open_data.decisions]


def _batches(file: EventFile) -> Iterator[Level1Events]:
    """With their objects, in order."""
    if data := file.open_data:
        return (data.events(rows, with_seeds=False) for rows in data.batches("Objects of"))
    return iter(classes(file))


def decisions(file: EventFile, bits: Sequence[str], menu: Menu, menu_names: Path | None) -> dict[str, Any]:
    """For each class: the `bits` that are asked for, whether the menu fired, and the pile-up."""
    kept: dict[str, Any] = {"level1": []}
    for number, events in enumerate(classes(file, menu_names)):
        named = [events.bit_name(bit) for bit in bits if events.has_bits]
        seeds, pileup = menu.seeds_in(events), file.open_data.pileup() if file.open_data else events.pileup
        facts = {name: getattr(events, name) for name in _FACTS} | {"menu": dict(events.menu)}
        kept["level1"].append(facts | {"named": named, "seeds": seeds and list(seeds)})
        kept |= {f"bit {number} {n}": events.bit(name) for n, name in enumerate(named)}
        if events.numbered:
            kept[f"bx {number}"] = events.bx
        if seeds:
            kept[f"menu {number}"] = (file.open_data or events).any_of(seeds.present)
        if pileup is not None:
            kept[f"pileup {number}"] = pileup
    return kept


def columns(
    file: EventFile, wanted: Sequence[str], bits: Sequence[str], menu_names: Path | None
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The kinematics; and those `wanted` that are bits, as `bits` must be, or objects' columns, in GeV."""
    kinematics, own = dict[str, list[np.ndarray]](), dict[str, list[np.ndarray]]()
    names = set(map(folded, wanted))
    for events in _batches(file):
        for name, values in events.kinematics().items():
            short = values.astype(np.float32 if values.dtype.kind == "f" else np.int8)
            kinematics.setdefault(name, []).append(short)
        for name, values in events.columns.items() if names else ():
            if folded(name) in names and name not in events.bits:
                own.setdefault(name, []).append(
                    values * np.float32(GEV_STEP) if name in _ENERGIES else values
                )
    for name in (name for name in wanted if folded(name) not in map(folded, (*kinematics, *own))):
        try:
            own[name] = [each.bit(name) for each in classes(file, menu_names)]
        except InputError:
            # Any other name may still be a column of the file.
            if name in bits:
                raise
    return concatenated(kinematics), concatenated(own)


def concatenated(parts: dict[str, list[np.ndarray]]) -> dict[str, np.ndarray]:
    """Each column's parts are let go as it is made."""
    return {name: np.concatenate(parts.pop(name)) for name in list(parts)}


def station_phi(file: EventFile) -> np.ndarray | None:
    """(events, 4): the leading muons' phi at the station, which only a test vector holds."""
    if not (found := classes(file)) or not all(each.is_test_vector for each in found):
        return None
    return np.concatenate([STATION_PHI.read(each.raw["mu"][:, : INPUT_SLOTS["mu"]]) for each in found])


def words(file: EventFile, share: np.ndarray) -> dict[str, np.ndarray]:
    """Of the events with these numbers."""
    parts, first = dict[str, list[np.ndarray]](), 0
    for events in _batches(file):
        chosen = share[slice(*np.searchsorted(share, [first, first + len(events)]))] - first
        for kind, each in events.words().items():
            parts.setdefault(f"words {kind}", []).append(each[chosen])
        first += len(events)
    if not parts:
        raise InputError("The RTL reads the Global Trigger's words, so all the data must be Level-1 events.")
    return concatenated(parts)
