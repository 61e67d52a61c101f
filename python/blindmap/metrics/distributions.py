"""Histograms of the scores, small enough to keep for a report."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from blindmap.metrics.results import Distribution
from blindmap.metrics.sample import WEIGHT, ScoreSample

BINS = 50
# Positive scores that span more than this factor are shown on a logarithmic axis.
WIDE = 100.0
# A few outliers must not squeeze everything else into one bin.
OUTLIERS = 1e-3


def distributions(
    selector: str, classes: Mapping[str, Sequence[ScoreSample]], thresholds: Sequence[float], sign: int
) -> Iterator[Distribution]:
    """One histogram a class, over all its seeds' samples, on edges that show the `thresholds` too."""
    ends, least_positive = [*thresholds], np.inf
    for sample in (sample for samples in classes.values() for sample in samples):
        finite = sample.ascending[slice(*np.searchsorted(sample.ascending, [np.finfo(float).min, np.inf]))]
        trimmed = int(OUTLIERS * len(finite))
        ends += (sign * finite[[trimmed, -1 - trimmed]]).tolist() if len(finite) else []
        written = finite if sign > 0 else -finite
        least_positive = written.min(initial=least_positive, where=written > 0)
    shown = [end for end in ends if abs(end) < 1e300] or [0.0]
    low, high = float(min(shown)), float(max(shown))
    # Fixed-point scores reach zero, which joins the first bin of a logarithmic axis.
    start = float(least_positive) if low == 0 else low
    # A probability's threshold lies near 1, which a logarithmic axis would hide.
    logarithmic = bool(0 < start < high / WIDE and not 0.9 < high <= 1)
    if high - low <= 1e-12 * abs(high):
        low, high = low - max(abs(low), 1) / 2, high + max(abs(high), 1) / 2
    edges = np.geomspace(start, high, BINS + 1) if logarithmic else np.linspace(low, high, BINS + 1)
    for name, samples in classes.items():
        beyond = np.mean([s.above(sign * edges[1:-1])[WEIGHT] / s.total[WEIGHT] for s in samples], axis=0)
        above = beyond if sign > 0 else 1 - beyond
        shares = -np.diff(above, prepend=1, append=0)
        yield Distribution(selector=selector, name=name, edges=edges, shares=shares, logarithmic=logarithmic)
