"""Where a turn-on curve levels off, and where it is half-way there."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from blindmap.metrics.results import BinRow, TurnOn

FEWEST_BINS = 3


def turn_ons(bins: Sequence[BinRow]) -> Iterator[TurnOn]:
    """For each numeric column along which efficiency at least doubles, from its first bin to its last."""

    def names(row: BinRow) -> tuple[str, str, float, str]:
        return row.selector, row.partner, row.alpha, row.column

    for (selector, partner, alpha, column), group in groupby(sorted(bins, key=names), names):
        rows = [row for row in group if row.centre is not None]
        if len(rows) < FEWEST_BINS or rows[0].detection.ci[1] >= rows[-1].detection / 2:
            continue
        plateau = rows[-1].detection
        last_under = max(n for n, row in enumerate(rows) if row.detection < plateau / 2)
        pair = rows[last_under : last_under + 2]
        half_way = float(
            np.interp(plateau / 2, [row.detection for row in pair], [row.centre or 0 for row in pair])
        )
        is_level = rows[-2].detection.ci[1] >= plateau.ci[0]
        yield TurnOn(
            selector=selector,
            partner=partner,
            alpha=alpha,
            column=column,
            plateau=plateau,
            half_way=half_way,
            is_level=is_level,
        )
