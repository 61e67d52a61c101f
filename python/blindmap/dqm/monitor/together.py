"""What separate histograms say about each other: whether there was beam, and how much of it."""

from collections.abc import Mapping

import numpy as np

from blindmap.dqm.exposure import BEAM
from blindmap.dqm.monitor.conditions import LikeConditions
from blindmap.dqm.monitor.verdict import DEAD_BELOW
from blindmap.dqm.readers import Recording

OUT_OF_STEP = 1.5
"""A histogram's level is out when it is this factor from both the good runs' and the other histograms'."""
_FEWEST_COUNTS = 100


def against_each_other(
    parts: Mapping[str, Recording], rules: Mapping[str, LikeConditions]
) -> dict[str, dict[int, float]]:
    """For each histogram, the factor of each lumisection that is out of step.

    Also sets the beam in `parts`, where it is not known and most of them count.
    """
    levels, least = np.zeros((2, len(parts), len(next(iter(parts.values())))))
    for at, (name, part) in enumerate(parts.items()):
        usual = np.concatenate([each.baseline.stretches.counts.sum(axis=1) for each in rules[name].rules])
        totals, least[at] = part.totals(), usual.min() / np.median(rules[name].baseline.dispersion)
        levels[at] = totals / totals.clip(usual.min() + 1e-9, usual.max())
    counting = levels > DEAD_BELOW
    for part in parts.values():
        beam = part.exposure[:, BEAM]
        part.exposure = part.exposure.copy()
        part.exposure[np.isnan(beam) & (counting.mean(axis=0) >= 0.5), BEAM] = 1
    found = {}
    for at, (name, part) in enumerate(parts.items()):
        others = np.median(np.delete(levels, at, axis=0), axis=0)
        factor = levels[at] / levels[at].clip(np.clip(others, 1e-9, 1), np.maximum(others, 1))
        is_out = (factor > OUT_OF_STEP) | (factor < 1 / OUT_OF_STEP)
        is_out &= counting[at] & (least[at] * np.minimum(others, 1) >= _FEWEST_COUNTS)
        found[name] = dict(zip(part.lumisections[is_out].tolist(), factor[is_out].tolist(), strict=True))
    return found
