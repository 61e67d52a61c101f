"""Lumisections in which the whole detector counts next to nothing: no beam, or an outage."""

import numpy as np

from blindmap.dqm.monitor.verdict import DEAD_BELOW

_COUNTING_SHARE = 0.1
_MIN_COUNTING = 5


def is_silent(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """(lumisections, channels) -> (lumisections,). Never true where too little was expected to tell."""
    should_count = -np.expm1(-expected).sum(axis=-1)
    counting = (counts > DEAD_BELOW * expected).sum(axis=-1)
    return np.asarray((counting <= _COUNTING_SHARE * should_count) & (should_count >= _MIN_COUNTING))
