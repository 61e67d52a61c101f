"""The number of events, the luminosity and the beam state, from a run's own file or a table beside it."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np

from blindmap.dqm.exposure import BEAM, EVENTS, LUMINOSITY, unknown
from blindmap.errors import InputError

BESIDE = ".exposure.csv"
"""NAME.npz has its table in NAME.exposure.csv or NAME.npz.exposure.csv."""
RUN_KEYS = ("run", "runnumber", "fromrun", "runfill")
NUMBER_KEYS = (
    "lumisections",
    "lumisection",
    "ls",
    "lsnumber",
    "fromlumi",
    "lumiblock",
    "luminosityblock",
    "lumi",
)
EXPOSURE_KEYS = {
    EVENTS: ("events", "nevents", "numevents", "exposure"),
    LUMINOSITY: ("luminosity", "recorded", "recordedlumi", "instlumi", "delivered", "deliveredlumi", "lumi"),
    BEAM: ("beam", "beamstatus", "beamstate", "beammode", "beamsstable", "stablebeams"),
}
_BEAM_ON = {"1", "10", "true", "yes", "on", "stable", "stablebeams"}
_BEAM_OFF = re.compile(
    r"0+|false|no|off|none|nobeam|setup|abort|cycling|recovery|squeeze|adjust|flattop|unstablebeams"
    r"|inject\w*|\w*ramp\w*|\w*dump\w*"
)


def key_of(name: str) -> str:
    """A name without its case, its punctuation or a unit in brackets."""
    return re.sub(r"[(\[].*|[\W_]", "", name.casefold())


def first_named(names: Iterable[str], keys: Iterable[str]) -> str | None:
    """The name that matches the earliest of the keys."""
    by_key = {key_of(name): name for name in names}
    return next((by_key[key] for key in keys if key in by_key), None)


def exposure_names(names: Collection[str]) -> dict[int, str]:
    """The name that holds each column. `lumi` is the lumisection's number unless another name is."""
    others = [name for name in names if name != first_named(names, NUMBER_KEYS)]
    return {column: name for column, keys in EXPOSURE_KEYS.items() if (name := first_named(others, keys))}


def read_exposure(names: Collection[str], read: Callable[[str], np.ndarray], length: int) -> np.ndarray:
    """(length, 3), from whichever of these arrays or columns hold it."""
    exposure = unknown(length)
    for column, name in exposure_names(names).items():
        values = read(name)
        if values.shape != (length,):
            raise InputError(
                f"`{name}` needs a value for each of {length:,} lumisections, not {values.shape}."
            )
        if column == BEAM:
            states, places = np.unique(values.astype(str), return_inverse=True)
            values = np.array([_beam(name, state) for state in states.tolist()])[places]
        elif values.dtype.kind not in "uif" or (values < 0).any() or np.isinf(values).any():
            raise InputError(f"`{name}` must hold finite numbers, 0 or more.")
        exposure[:, column] = values
    return exposure


def table_beside(path: Path) -> Path | None:
    tables = (path.with_name(path.name + BESIDE), path.with_name(path.stem + BESIDE))
    return next((table for table in tables if table.is_file()), None)


def _beam(name: str, state: str) -> float:
    if (key := key_of(state)) in ("", "nan"):
        return np.nan
    if key not in _BEAM_ON and not _BEAM_OFF.fullmatch(key):
        raise InputError(f"`{name}` holds {state!r}. Write 1 or 0, true or false, or the LHC's beam mode.")
    return float(key in _BEAM_ON)
