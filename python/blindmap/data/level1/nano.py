"""The Level-1 objects of a CMS NanoAOD, in the crossing that triggered, and its `L1_*` decisions."""

import awkward
import numpy as np

from blindmap.data.arrays import require_small
from blindmap.data.level1.events import NO_CROSSING, Level1Events, crossings
from blindmap.data.level1.jagged import BLOCK_EVENTS, in_words
from blindmap.data.level1.words import SUM_WORD, WORDS, ObjectWord, empty_words
from blindmap.data.readers.branches import Branches
from blindmap.data.readers.source import numbers
from blindmap.errors import InputError
from blindmap.progress import log, track

_COLLECTIONS = {
    "mu": ("L1Mu", "L1Muon"),
    "eg": ("L1EG",),
    "tau": ("L1Tau",),
    "jet": ("L1Jet",),
    "sums": ("L1EtSum",),
}
# The best branch comes first. Those that begin with "hw" are in hardware units already.
_BRANCHES = {
    "pt": ("hwPt", "hwEt", "pt"),
    "eta": ("hwEtaAtVtx", "etaAtVtx", "hwEta", "eta"),
    "phi": ("hwPhiAtVtx", "phiAtVtx", "hwPhi", "phi"),
}
_PILEUP = "Pileup_nTrueInt"
_NOT_DECISIONS = ("L1_UnprefireableEvent", "L1_FinalOR")


def _collections(branches: Branches) -> dict[str, str]:
    """The collection that holds each kind of word, for those that the file has."""
    return {
        kind: name
        for kind, names in _COLLECTIONS.items()
        for name in names
        if any(f"{name}_{branch}" in branches for branch in _BRANCHES["pt"])
    }


def has_level1_objects(branches: Branches) -> bool:
    """Whether there is any collection of Level-1 objects. Decisions alone do not count."""
    return bool(_collections(branches))


def read_branches(branches: Branches) -> Level1Events:
    """Every event. Objects keep the file's order, which is the hardware's."""
    path, collections = branches.path, _collections(branches)
    events = branches.events
    if not events:
        raise InputError(f"{path} holds no events.")
    decisions = [name for name in branches if name.startswith("L1_") and not name.startswith(_NOT_DECISIONS)]
    require_small(path, events * (8 * sum(word.slots for word in WORDS.values()) + len(decisions)))
    raw, starts = empty_words(events), range(0, events, BLOCK_EVENTS)
    for start in track(starts, f"reading {path.name}", len(starts)):
        rows = slice(start, min(start + BLOCK_EVENTS, events))
        for kind, name in collections.items():
            raw[kind][rows] = _words(branches, name, WORDS[kind], rows)
    every = slice(0, events)
    fired = ((name, awkward.to_numpy(branches.read(name, every))) for name in decisions)
    bits = {name: each != 0 for name, each in fired if each.any()}
    bx = np.full(events, NO_CROSSING, np.int32)
    if "bunchCrossing" in branches:
        bx = crossings(awkward.to_numpy(branches.read("bunchCrossing", every)))
    pileup = awkward.to_numpy(branches.read(_PILEUP, every)) if _PILEUP in branches else None
    caveats = _caveats(branches, collections)
    for caveat in caveats:
        log.warning("%s: %s.", path.name, caveat)
    origin = "; ".join([f"{path.name}: the Level-1 objects of a NanoAOD", *caveats])
    missing = tuple(names[0] for kind, names in _COLLECTIONS.items() if kind not in (*collections, "tau"))
    return Level1Events(
        raw,
        bx,
        origin,
        path.name,
        bits,
        dict.fromkeys(decisions),
        missing=missing,
        pileup=pileup,
        are_after_prescale=True,
    )


def _caveats(branches: Branches, collections: dict[str, str]) -> list[str]:
    caveats = [
        f"it has no {names[0]}, so those slots are empty"
        for kind, names in _COLLECTIONS.items()
        if kind not in collections
    ]
    if not any(f"{name}_{hw}" in branches for name in collections.values() for hw in ("hwPt", "hwEt")):
        caveats.append(
            "it has no hardware pT, as in central NanoAOD, which drops soft objects that the trigger saw"
        )
    if "mu" in collections and not any(
        f"{collections['mu']}_{at}" in branches for at in _BRANCHES["eta"][:2]
    ):
        caveats.append("its muons' angles are at the muon station, and the trigger reads those at the vertex")
    return caveats


def _words(branches: Branches, collection: str, word: ObjectWord, rows: slice) -> np.ndarray:
    """(rows, slots) of one collection's in-time objects."""
    # Scouting writes a sum's GeV and radians, cut to whole numbers, into hwEt and hwPhi.
    is_scouting = f"{collection}_hwEt" in branches and f"{collection}_hwPt" not in branches
    skips_hardware = is_scouting and f"{collection}_pt" in branches
    if is_scouting and word is SUM_WORD and not skips_hardware:
        raise InputError(
            f"In {branches.path}, {collection}_hwEt and _hwPhi hold whole GeV and radians, so the trigger's "
            "inputs are lost. Write the file with writePhysicalValues."
        )
    values = {}
    for name in word.fields:
        known = [f"{collection}_{x}" for x in _BRANCHES[name] if not (skips_hardware and x.startswith("hw"))]
        branch = next((each for each in known if each in branches), known[-1])
        read = branches.read(branch, rows)
        flat = numbers(branches.path, branch, awkward.to_numpy(awkward.flatten(read)))
        if not branch.startswith(f"{collection}_hw"):
            flat = word.to_hardware(name, flat)
        values[name] = awkward.unflatten(flat, awkward.num(read))
    bx = branches.read(f"{collection}_bx", rows) if f"{collection}_bx" in branches else None
    return in_words(
        word, values, bx, branches.read(f"{collection}_etSumType", rows) if word is SUM_WORD else None
    )
