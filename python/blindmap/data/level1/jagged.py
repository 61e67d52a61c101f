"""Lists of objects, as ROOT files hold them, in the Global Trigger's slots."""

from collections.abc import Mapping

import awkward
import numpy as np

from blindmap.data.level1.words import ObjectWord

BLOCK_EVENTS = 100_000
# CMSSW's `etSumType` of each of SUMS.
_SUM_TYPES = (0, 1, 2, 3, 8, 20)


def in_words(
    word: ObjectWord,
    values: Mapping[str, awkward.Array],
    bx: awkward.Array | None,
    sum_types: awkward.Array | None,
) -> np.ndarray:
    """(events, slots), from each field's hardware values. Only objects of crossing 0 are in time."""
    flat = {name: awkward.to_numpy(awkward.flatten(each)).astype(np.int64) for name, each in values.items()}
    # Sums of other kinds, such as Ex and Ey, may be negative or wider. They are dropped below.
    held = {
        name: each % word.phi_steps if name == "phi" else np.clip(each, *word.fields[name].limits)
        for name, each in flat.items()
    }
    words = awkward.unflatten(word.pack(held), awkward.num(values["pt"]))
    wanted = awkward.ones_like(words, dtype=bool) if bx is None else bx == 0
    if sum_types is None:
        return _first(words[wanted], word.slots)
    return np.hstack([_first(words[wanted & (sum_types == each)], 1) for each in _SUM_TYPES])


def _first(words: awkward.Array, slots: int) -> np.ndarray:
    padded = awkward.to_numpy(awkward.pad_none(words, slots, clip=True))
    return np.ma.filled(padded, 0).astype(np.uint64)
