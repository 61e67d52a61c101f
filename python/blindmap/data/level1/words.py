"""The Global Trigger's words: where pT, eta and phi lie in each, and what one step of each measures."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

GEV_STEP = 0.5
ALGORITHM_BITS = 512
SUMS = ("ett", "htt", "etm", "htm", "etmhf", "htmhf")


@dataclass(frozen=True)
class WordField:
    """Some bits of a word. A signed field is in two's complement."""

    lowest_bit: int
    width: int
    signed: bool = False

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value."""
        least = -(1 << self.width - 1) if self.signed else 0
        return least, least + (1 << self.width) - 1

    def read(self, words: np.ndarray) -> np.ndarray:
        """The field of each uint64 word, as int32."""
        values = (words >> self.lowest_bit & (1 << self.width) - 1).astype(np.int32)
        return np.where(values > self.limits[1], values - (1 << self.width), values)

    def written(self, words: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`words` with this field set to `values`."""
        mask = np.uint64((1 << self.width) - 1 << self.lowest_bit)
        return words & ~mask | values.astype(np.int64).view(np.uint64) << self.lowest_bit & mask


@dataclass(frozen=True)
class ObjectWord:
    """One kind of object: how many a crossing holds, its fields, and its scales."""

    slots: int
    fields: Mapping[str, WordField]
    eta_step: float = 0.0435
    phi_steps: int = 144
    pt_offset: int = 0

    def to_hardware(self, name: str, values: np.ndarray) -> np.ndarray:
        """pT in GeV, eta, or phi in radians, as the nearest hardware value. pT and eta saturate."""
        values = values.astype(np.float64)
        if name == "phi":
            return np.rint(values % math.tau / math.tau * self.phi_steps).astype(np.int64) % self.phi_steps
        steps = values / GEV_STEP + self.pt_offset if name == "pt" else values / self.eta_step
        return np.clip(np.rint(steps), *self.fields[name].limits).astype(np.int64)

    def pack(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Words that hold these hardware values, by field, and nothing else."""
        words = np.zeros(values["pt"].shape, np.uint64)
        for name, field in self.fields.items():
            words = field.written(words, values[name])
        return words


def _fields(pt: tuple[int, int], eta: tuple[int, int], phi: tuple[int, int]) -> dict[str, WordField]:
    return {"pt": WordField(*pt), "eta": WordField(*eta, signed=True), "phi": WordField(*phi)}


OBJECT_WORDS = {
    # A muon's angles are those at the vertex. Its pT counts from 1, because 0 marks an empty slot.
    "mu": ObjectWord(8, _fields((10, 9), (23, 9), (0, 10)), eta_step=0.010875, phi_steps=576, pt_offset=1),
    "eg": ObjectWord(12, _fields((0, 9), (9, 8), (17, 8))),
    "tau": ObjectWord(12, _fields((0, 9), (9, 8), (17, 8))),
    "jet": ObjectWord(12, _fields((0, 11), (11, 8), (19, 8))),
}
STATION_PHI = WordField(43, 10)
"""A muon's phi at the muon station. In Run 3 its word has no eta there."""
SUM_WORD = ObjectWord(len(SUMS), {"pt": WordField(0, 12), "phi": WordField(12, 8)})
WORDS = OBJECT_WORDS | {"sums": SUM_WORD}


def column_places() -> Iterator[tuple[str, str, int, WordField]]:
    """Each column of objects: its name, and the kind of word, the slot and the field that hold it."""
    for kind, word in OBJECT_WORDS.items():
        for slot in range(word.slots):
            yield from ((f"{kind}{slot}_{name}", kind, slot, field) for name, field in word.fields.items())
    yield from ((f"met_{name}", "sums", SUMS.index("etm"), field) for name, field in SUM_WORD.fields.items())


def empty_words(events: int) -> dict[str, np.ndarray]:
    """(events, slots) of uint64 zeros for each kind of word."""
    return {kind: np.zeros((events, word.slots), np.uint64) for kind, word in WORDS.items()}
