"""Level-1 events with one more object in them, as the hardware would have given them."""

import math
from dataclasses import dataclass

import numpy as np

from blindmap.data.level1.events import INPUT_SLOTS, LEVEL1_INPUT_NAMES
from blindmap.data.level1.words import GEV_STEP, SUM_WORD, WORDS, ObjectWord


@dataclass(frozen=True)
class Injected:
    """A kind of object."""

    called: str
    prefix: str
    """Of its inputs' names."""
    reach: int
    """The largest hardware eta at which the trigger finds it."""
    is_in_sums: bool = False
    """Whether it changes the missing energy. That is from the calorimeters, which muons pass through."""

    @property
    def word(self) -> ObjectWord:
        return WORDS.get(self.prefix, SUM_WORD)

    @property
    def most_gev(self) -> float:
        """At which it saturates."""
        return self.word.fields["pt"].limits[1] * GEV_STEP


INJECTED = (
    Injected("jet", "jet", 114, True),
    Injected("balanced jet", "jet", 114),
    Injected("e/gamma", "eg", 68, True),
    Injected("muon", "mu", 220),
    Injected("missing energy", "met", 0),
)


def with_object(rows: np.ndarray, kind: Injected, gev: float, eta: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """(events, 57) with an object at each event's hardware angles. Missing energy replaces the event's own.

    The object takes its place by pT, and the softest of a full collection drops out.
    """
    rows, slots = rows.copy(), INPUT_SLOTS.get(kind.prefix, 1)
    first = LEVEL1_INPUT_NAMES.index(f"{kind.prefix}{('0' if slots > 1 else '')}_pt")
    new = np.stack(np.broadcast_arrays(gev, eta, phi), axis=1)[:, None]
    objects = np.hstack([new, rows[:, first : first + 3 * slots].reshape(-1, slots, 3)])
    order = (
        np.argsort(-objects[..., :1], axis=1, kind="stable")[:, :slots]
        if slots > 1
        else np.zeros((1, 1, 1), int)
    )
    rows[:, first : first + 3 * slots] = np.take_along_axis(objects, order, axis=1).reshape(len(rows), -1)
    if kind.is_in_sums:
        turn = 1j * math.tau / SUM_WORD.phi_steps
        missing = rows[:, 0] * np.exp(turn * rows[:, 2]) - gev * np.exp(turn * phi)
        rows[:, 0] = SUM_WORD.to_hardware("pt", np.abs(missing)) * GEV_STEP
        rows[:, 2] = SUM_WORD.to_hardware("phi", np.angle(missing))
    return rows
