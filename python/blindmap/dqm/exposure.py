"""What each lumisection was exposed to, as three columns with NaN for whatever is not known."""

import numpy as np

EVENTS, LUMINOSITY, BEAM = range(3)
"""The columns. EVENTS also takes any other amount to which counts are proportional. BEAM is 1 or 0."""
NAMES = ("exposure", "luminosity", "beam")
"""Of the columns, in our own files."""


def unknown(*shape: int) -> np.ndarray:
    """(*shape, 3), with nothing known."""
    return np.full((*shape, len(NAMES)), np.nan)


def beam_state(exposure: np.ndarray) -> np.ndarray:
    """(..., 3) -> (...): 1 where the detector should have counted, 0 where not, and NaN if nobody says."""
    amounts, stated = exposure[..., :BEAM], exposure[..., BEAM]
    implied = np.where(np.isnan(amounts).all(axis=-1), np.nan, ~(amounts == 0).any(axis=-1))
    return np.where(np.isnan(stated), implied, stated)
