"""The Level-1 objects of an L1Ntuple, in the crossing that triggered, and the Global Trigger's decisions."""

import re
from pathlib import Path
from typing import Any

import awkward
import numpy as np

from blindmap.data.arrays import require_small
from blindmap.data.level1.events import NO_CROSSING, PILEUP, Level1Events, crossings
from blindmap.data.level1.jagged import BLOCK_EVENTS, in_words
from blindmap.data.level1.words import ALGORITHM_BITS, WORDS, empty_words
from blindmap.errors import InputError
from blindmap.progress import track

# The objects and the decisions: as they were read out, or else as they were emulated.
_TREES = {
    "l1UpgradeTree/L1UpgradeTree": "l1uGTTree/L1uGTTree",
    "l1UpgradeEmuTree/L1UpgradeTree": "l1uGTEmuTree/L1uGTTree",
}
_EVENTS = "l1EventTree/L1EventTree"
_COLLECTIONS = {"mu": "muon", "eg": "eg", "tau": "tau", "jet": "jet", "sums": "sum"}
_BRANCHES = {"pt": "IEt", "eta": "IEta", "phi": "IPhi"}
_BEFORE_PRESCALE = "m_algoDecisionInitial"


def is_ntuple(file: Any) -> bool:
    return any(name in file for name in _TREES)


def read_ntuple(path: Path, file: Any) -> Level1Events:
    """`file` is uproot's."""
    objects, decisions = next(each for each in _TREES.items() if each[0] in file)
    tree, events = file[objects], int(file[objects].num_entries)
    if not events:
        raise InputError(f"{path} holds no events.")
    for name in (decisions, _EVENTS):
        if name in file and file[name].num_entries != events:
            raise InputError(
                f"In {path}, {name} has {file[name].num_entries:,} events and {objects} {events:,}."
            )
    require_small(path, events * (8 * sum(word.slots for word in WORDS.values()) + ALGORITHM_BITS))
    raw, fired = empty_words(events), np.zeros((ALGORITHM_BITS, events), bool)
    starts = range(0, events, BLOCK_EVENTS)
    for start in track(starts, f"reading {path.name}", len(starts)):
        rows = slice(start, min(start + BLOCK_EVENTS, events))

        def read(branch: str, of: Any = tree, rows: slice = rows) -> awkward.Array:
            return of[branch].array(entry_start=rows.start, entry_stop=rows.stop)

        for kind, name in _COLLECTIONS.items():
            at_vertex = {
                field: ("AtVtx" if kind == "mu" and field != "pt" else "") for field in WORDS[kind].fields
            }
            values = {field: read(name + _BRANCHES[field] + at) for field, at in at_vertex.items()}
            types = read("sumType") if kind == "sums" else None
            raw[kind][rows] = in_words(WORDS[kind], values, read(f"{name}Bx"), types)
        if decisions in file:
            padded = awkward.pad_none(read(_BEFORE_PRESCALE, file[decisions]), ALGORITHM_BITS, clip=True)
            fired[:, rows] = np.ma.filled(awkward.to_numpy(padded), False).T

    about = file.get(_EVENTS, {})
    bx, pileup = (about[x].array(library="np") if x in about else None for x in ("bx", PILEUP))
    aliases = file[decisions].aliases if decisions in file else {}
    numbers = {name: re.search(rf"{_BEFORE_PRESCALE}\[(\d+)\]", text) for name, text in aliases.items()}
    menu = {name: int(found[1]) for name, found in numbers.items() if found}
    read_out = Level1Events(
        raw,
        np.full(events, NO_CROSSING, np.int32) if bx is None else crossings(bx),
        f"{path.name}: the {('emulated ' if 'Emu' in objects else '')}Level-1 objects of an L1Ntuple",
        path.name,
        {f"bit_{n}": each for n, each in enumerate(fired) if each.any() or n in menu.values()},
        numbered=decisions in file,
        pileup=pileup,
    )
    return read_out.named(menu) if menu else read_out
