"""Level-1 events that no trigger saw: simulated objects in hardware units, and random ones."""

from pathlib import Path

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.level1.events import NO_CROSSING, Level1Events
from blindmap.data.level1.words import OBJECT_WORDS, SUMS, WORDS, ObjectWord, empty_words
from blindmap.data.objects import SLOTS
from blindmap.data.readers import read_file
from blindmap.errors import InputError

_WORD_OF = {"met": "sums", "electron": "eg", "muon": "mu", "jet": "jet"}
SATURATED_SHARE = 0.02


def from_objects(path: Path) -> dict[str, Level1Events]:
    """A file of trigger objects in GeV, by class. Electrons stand for e/gamma, and there are no taus."""
    contents = read_file(path)
    if contents.kind is not Kind.OBJECTS:
        raise InputError(
            f"{path} holds {contents.kind}, not whole events. `blindmap generate dijet ttbar` makes those."
        )
    what = (
        "simulated, with no detector simulation"
        if "simulated with Pythia" in contents.origin
        else "objects in GeV"
    )
    origin = f"{path.name}: {what}, only rounded to hardware units"
    return {
        name: Level1Events(
            _rounded(objects), np.full(len(objects), NO_CROSSING, np.int32), origin, f"{name} in {path.name}"
        )
        for name, objects in contents.classes.items()
    }


def _rounded(objects: np.ndarray) -> dict[str, np.ndarray]:
    """(events, 19, 4) -> words."""
    raw = empty_words(len(objects))
    blocks = np.split(objects, np.cumsum(list(SLOTS.values()))[:-1], axis=1)
    for kind, block in zip(map(_WORD_OF.__getitem__, SLOTS), blocks, strict=True):
        word, physical = WORDS[kind], {"pt": block[..., 0], "eta": block[..., 1], "phi": block[..., 2]}
        words = word.pack({name: word.to_hardware(name, physical[name]) for name in word.fields})
        first = SUMS.index("etm") if kind == "sums" else 0
        raw[kind][:, first : first + block.shape[1]] = np.where(physical["pt"] > 0, words, 0)
    return raw


def random_level1(events: int, seed: int = 0) -> Level1Events:
    """Events from empty to saturated, in which each field takes every value that its bits can hold."""
    rng = np.random.default_rng(seed)
    # One hardness for a whole event, so that some are quiet throughout and scores do not all saturate.
    hardness = rng.random((events, 1))
    raw = {kind: _random_words(word, hardness, rng, kind in OBJECT_WORDS) for kind, word in WORDS.items()}
    origin = (
        f"random Level-1 events (seed {seed}), which span the hardware's ranges and resemble no collision"
    )
    return Level1Events(raw, np.full(events, NO_CROSSING, np.int32), origin, "the random events")


def _random_words(
    word: ObjectWord, hardness: np.ndarray, rng: np.random.Generator, ranked: bool
) -> np.ndarray:
    shape = (len(hardness), word.slots)
    values = {name: rng.integers(*field.limits, shape, endpoint=True) for name, field in word.fields.items()}
    greatest = word.fields["pt"].limits[1]
    pt = np.ceil(greatest**hardness * rng.random(shape))
    values["pt"] = np.where(rng.random(shape) < SATURATED_SHARE * hardness, greatest, pt)
    if not ranked:
        return word.pack(values)
    values["pt"] = -np.sort(-values["pt"], axis=1)
    filled = np.arange(word.slots) < rng.integers(word.slots, size=hardness.shape, endpoint=True)
    return np.where(filled, word.pack(values), 0)
