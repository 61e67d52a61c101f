"""Level-1 events of one class, and the views of them that networks, firmware and plots take."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce

import numpy as np

from blindmap.data.level1.words import (
    ALGORITHM_BITS,
    GEV_STEP,
    OBJECT_WORDS,
    SUM_WORD,
    SUMS,
    column_places,
    empty_words,
)
from blindmap.errors import InputError
from blindmap.integer_rows import IntegerColumn, IntegerRows
from blindmap.labels import find, listing

NO_CROSSING, ORBIT_CROSSINGS = -1, 3564
PILEUP = "nPV_True"
TEST_VECTOR = "a Global Trigger test vector, which is not an unbiased sample of known rate"
INPUT_SLOTS = {"eg": 4, "mu": 4, "jet": 10}
_INPUT_OBJECTS = ("met", *(f"{kind}{slot}" for kind, slots in INPUT_SLOTS.items() for slot in range(slots)))
LEVEL1_INPUT_NAMES = tuple(f"{each}_{name}" for each in _INPUT_OBJECTS for name in ("pt", "eta", "phi"))
"""The 57 columns of `Level1Events.rows`."""
LEVEL1_INPUT_UNITS = ("GeV", "hardware steps", "hardware steps") * len(_INPUT_OBJECTS)
# The jets that the calorimeter trigger sums into HT.
HT_JET_GEV, HT_JET_ETA = 30, 2.4


def bit_number(name: int | str) -> int | None:
    """The number in 421, "421" or "bit_421". None for any other name."""
    match = re.fullmatch(r"(?i)(?:bit[_ ]?)?(-?[0-9]{1,9})", str(name).strip())
    return int(match[1]) if match else None


def input_rows(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """`Level1Events.rows`, from columns of hardware values."""
    every = {**columns, "met_eta": np.zeros(len(columns["met_pt"]))}
    rows = np.stack([every[name] for name in LEVEL1_INPUT_NAMES], axis=1, dtype=np.float64)
    rows[:, ::3] *= GEV_STEP
    return rows


def input_integers(columns: Mapping[str, np.ndarray]) -> IntegerRows:
    """`Level1Events.integers`, from columns of hardware values."""
    every = {**columns, "met_eta": np.zeros(len(columns["met_pt"]), np.int16)}
    grid = tuple(IntegerColumn(int(a / step), int(b / step), int(step < 1)) for a, b, step in input_grid().T)
    return IntegerRows.of(map(every.__getitem__, LEVEL1_INPUT_NAMES), len(every["met_eta"]), grid)


def input_words(rows: np.ndarray) -> dict[str, np.ndarray]:
    """`Level1Events.words` that hold these `rows`, and nothing else."""
    least, most, steps = input_grid()
    if (impossible := (rows < least) | (rows > most) | (rows % steps != 0)).any():
        event, column = np.argwhere(impossible)[0]
        raise InputError(
            f"The Global Trigger's words cannot hold {LEVEL1_INPUT_NAMES[column]} = "
            f"{rows[event, column]:g}, in "
            f"event {event}. Give Level-1 events."
        )
    words, columns = empty_words(len(rows)), dict(zip(LEVEL1_INPUT_NAMES, (rows / steps).T, strict=True))
    for name, kind, slot, part in column_places():
        if name in columns:
            words[kind][:, slot] = part.written(words[kind][:, slot], columns[name])
    return words


def crossings(recorded: np.ndarray) -> np.ndarray:
    """Simulation sets every bit of a crossing's number."""
    numbers = recorded.astype(np.int64)
    return np.where((numbers >= 0) & (numbers <= ORBIT_CROSSINGS), numbers, NO_CROSSING).astype(np.int32)


@cache
def input_grid() -> np.ndarray:
    """(3, 57): the least and the most that the hardware gives for each input, and its step."""
    limits = {name: part.limits for name, _, _, part in column_places()} | {"met_eta": (0, 0)}
    steps = np.resize([GEV_STEP, 1, 1], len(LEVEL1_INPUT_NAMES))
    grid = np.vstack([np.transpose([limits[name] for name in LEVEL1_INPUT_NAMES]) * steps, steps])
    grid.flags.writeable = False
    return grid


def input_sums(rows: np.ndarray) -> dict[str, np.ndarray]:
    """HT and the leading jet's ET in GeV, as far as a network's 57 inputs show them."""
    pt, eta = (rows[:, LEVEL1_INPUT_NAMES.index(f"jet0_{name}") :: 3] for name in ("pt", "eta"))
    return {"HT": _ht(pt, eta), "the leading jet": pt.max(axis=1)}


def _ht(gev: np.ndarray, hardware_eta: np.ndarray) -> np.ndarray:
    central = abs(hardware_eta) * OBJECT_WORDS["jet"].eta_step < HT_JET_ETA
    return gev.sum(axis=1, where=central & (gev > HT_JET_GEV))


def require_collections(missing: Sequence[str], where: object) -> None:
    """A network would take an absent collection for an event without such objects."""
    if missing:
        raise InputError(
            f"{where} lacks the Level-1 collection {listing(missing)}, which is among a network's 57 inputs."
        )


@dataclass(frozen=True, eq=False)
class Level1Events:
    """The Global Trigger's inputs for some bunch crossings, with its decisions if they were recorded."""

    raw: Mapping[str, np.ndarray]
    """As `words` gives them."""
    bx: np.ndarray
    """Each event's crossing number, or NO_CROSSING."""
    origin: str
    """A sentence that says where the events come from."""
    where: str
    """The file, as `place` names it."""
    bits: Mapping[str, np.ndarray] = field(default_factory=dict)
    """(events,) of bool for each bit that is ever set, and maybe for others, under its name or as `bit_N`."""
    menu: Mapping[str, int | None] = field(default_factory=dict)
    """Every named bit, set or not, with its number if that is known."""
    numbered: bool = False
    """Whether all 512 bits were recorded by number, as in a test vector."""
    missing: tuple[str, ...] = ()
    """The collections that networks read and the file lacks, such as L1Mu. Their slots are empty."""
    pileup: np.ndarray | None = None
    """Each event's true or mean number of interactions, if the file has it."""
    are_unprescaled: bool = False
    """Whether only unprescaled seeds were recorded, as in the open data."""
    are_after_prescale: bool = False
    """Whether a prescaled bit is set on only some of the events that pass it, as in NanoAOD."""

    def __len__(self) -> int:
        return len(self.bx)

    @property
    def has_bits(self) -> bool:
        """Whether decisions were recorded, even if none is ever set."""
        return self.numbered or bool(self.menu)

    @property
    def is_test_vector(self) -> bool:
        """Whether it is one, or was written from one. Its shares are then no rates."""
        return TEST_VECTOR in self.origin

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """(events,) each: `bx`, `mu0_pt` to `jet11_phi`, `met_pt` and `met_phi` as integers, then `bits`."""
        objects = {name: part.read(self.raw[kind][:, slot]) for name, kind, slot, part in column_places()}
        return {
            "bx": self.bx,
            **objects,
            **({} if self.pileup is None else {PILEUP: self.pileup}),
            **self.bits,
        }

    def bit_name(self, wanted: int | str) -> str:
        """The name in `bits` of a bit given as 421, "bit_421" or by name. It is absent there if never set."""
        if not self.has_bits:
            raise InputError(f"{self.where} has no recorded trigger bits, so it has no bit {wanted!r}.")
        number = bit_number(wanted)
        if number is None and not self.menu:
            raise InputError(
                f"The bits of {self.where} have no names. Give {wanted!r} by number, or --menu-names."
            )
        if number is None:
            return find(wanted, self.menu, f"bit in {self.where} called")
        if not 0 <= number < ALGORITHM_BITS:
            raise InputError(f"There is no bit {number}: they are numbered 0 to {ALGORITHM_BITS - 1}.")
        name = next((name for name, each in self.menu.items() if each == number), None)
        if name is None and not self.numbered:
            raise InputError(
                f"{self.where} records bits by name, and none is known to be bit {number}. Give its name, "
                "or --menu-names."
            )
        return name or f"bit_{number}"

    def bit(self, wanted: int | str) -> np.ndarray:
        """(events,) of bool: the recorded decisions of a bit given as 421, "bit_421" or by name."""
        return self.bits.get(self.bit_name(wanted), np.zeros(len(self), bool))

    def any_of(self, bits: Sequence[str]) -> np.ndarray:
        """(events,) of bool: whether any of these bits is set."""
        return reduce(np.logical_or, map(self.bit, bits), np.zeros(len(self), bool))

    def first(self, count: int | None) -> "Level1Events":
        """The first `count` events, or all of them."""
        raw, bits = ({name: each[:count] for name, each in part.items()} for part in (self.raw, self.bits))
        pileup = None if self.pileup is None else self.pileup[:count]
        return replace(self, raw=raw, bx=self.bx[:count], bits=bits, pileup=pileup)

    def named(self, menu: Mapping[str, int]) -> "Level1Events":
        """The same events, with numbered bits given the menu's names, or named bits its numbers."""
        if not self.numbered:
            return replace(self, menu={name: menu.get(name) for name in self.menu})
        names = {number: name for name, number in menu.items()}
        numbers = {name: self.menu.get(name, bit_number(name)) for name in self.bits}
        bits = {names.get(n, f"bit_{n}"): self.bits[name] for name, n in numbers.items() if n is not None}
        return replace(self, bits=bits, menu=dict(menu))

    @cached_property
    def _crossings_tell_events_apart(self) -> bool:
        return self.numbered and len(np.unique(self.bx)) == len(self)

    def place(self, event: int) -> str:
        """Where to find an event, such as "crossing 17 of FILE". Events are counted from 0."""
        noun = f"crossing {self.bx[event]}" if self._crossings_tell_events_apart else f"event {event}"
        return f"{noun} of {self.where}"

    def rows(self, pt: str = "half") -> np.ndarray:
        """(events, 57) of float64, named by LEVEL1_INPUT_NAMES: AXOL1TL's inputs.

        Angles are hardware values. pT is half the hardware value, or with "whole" that rounded down.
        As in the firmware, a muon's pT keeps its offset, and so is 0.5 GeV above its physical value.
        """
        if pt not in ("half", "whole"):
            raise InputError(f"pT is read in 'half' or 'whole' GeV, not {pt!r}.")
        require_collections(self.missing, self.where)
        rows = input_rows(self.columns)
        return rows if pt == "half" else np.floor(rows)

    def integers(self) -> IntegerRows:
        """The same inputs as the hardware's integers, which a design's emulator scores fastest."""
        require_collections(self.missing, self.where)
        return input_integers(self.columns)

    def words(self) -> dict[str, np.ndarray]:
        """uint64 words: `mu` (events, 8); `eg`, `tau` and `jet` (events, 12); `sums` (events, 6).

        The sums are ETT, HTT, ETM, HTM, ETMHF and HTMHF. What the file does not record is zero.
        """
        return dict(self.raw)

    def kinematics(self) -> dict[str, np.ndarray]:
        """A few (events,) columns in physical units, under their axis labels. An absent object has 0 GeV."""
        steps = {kind: word.fields["pt"].read(self.raw[kind]) for kind, word in OBJECT_WORDS.items()}
        gev = {
            kind: np.maximum(each - OBJECT_WORDS[kind].pt_offset, 0) * GEV_STEP
            for kind, each in steps.items()
        }
        ht = SUM_WORD.fields["pt"].read(self.raw["sums"][:, SUMS.index("htt")]) * GEV_STEP
        if not ht.any():
            ht = _ht(gev["jet"], OBJECT_WORDS["jet"].fields["eta"].read(self.raw["jet"]))
        return {
            "leading jet ET [GeV]": gev["jet"].max(axis=1),
            "HT [GeV]": ht,
            "MET [GeV]": self.columns["met_pt"] * GEV_STEP,
            "leading e/gamma ET [GeV]": gev["eg"].max(axis=1),
            "leading muon pT [GeV]": gev["mu"].max(axis=1),
            "number of jets": np.count_nonzero(steps["jet"], axis=1),
            "number of e/gamma": np.count_nonzero(steps["eg"], axis=1),
            "number of muons": np.count_nonzero(steps["mu"], axis=1),
        }
