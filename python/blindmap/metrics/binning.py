"""Bins of a column, in which detection is mapped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from blindmap.errors import InputError
from blindmap.labels import Labels, spelling
from blindmap.metrics.sample import as_numbers

DEFAULT_BINS, MAX_BINS = 8, 200


@dataclass(frozen=True)
class Bin:
    label: str
    low: float | None  # Included. None for a bin that is a name.
    high: float | None  # Excluded, unless the bin is a single value.
    rows: np.ndarray
    centre: float | None = None  # The median of its events.


def parse_binning(option: str) -> tuple[str, int | list[float]]:
    """COLUMN, COLUMN:BINS or COLUMN:EDGE,EDGE,..."""
    name, _, bins = option.rpartition(":")
    if not name:
        return option, DEFAULT_BINS
    try:
        return name, int(bins) if bins.isdigit() else [float(edge) for edge in bins.split(",")]
    except ValueError:
        raise InputError(f"--by {option} is not like pt, pt:10 or pt:200,400,800.") from None


def make_bins(
    name: str, column: ArrayLike | Labels, rows: np.ndarray, edges: int | Sequence[float] = DEFAULT_BINS
) -> list[Bin]:
    """Bins that hold every event in `rows`. A number of `edges` asks for that many equally filled bins."""
    if not isinstance(column, Labels) and np.asarray(column).dtype.kind in "biuf":
        return _numeric_bins(name, as_numbers(column, f"The column {name!r}"), rows, edges)
    labels = Labels.of(column)
    if len(labels.names) > MAX_BINS:
        raise InputError(f"{name!r} has {len(labels.names):,} different names; a map holds {MAX_BINS} bins.")
    bins = [Bin(each, None, None, rows & labels.rows(each)) for each in labels.names]
    return [each for each in bins if each.rows.any()]


def _numeric_bins(name: str, values: np.ndarray, rows: np.ndarray, edges: int | Sequence[float]) -> list[Bin]:
    if not 1 <= (edges if isinstance(edges, int) else len(edges)) <= MAX_BINS:
        raise InputError(f"A map of {name!r} takes 1 to {MAX_BINS} bins.")
    if isinstance(edges, int):
        distinct = np.unique(values[rows]).tolist()
        if len(distinct) <= edges:
            return [Bin(spelling(value), value, value, rows & (values == value), value) for value in distinct]
        inner = shortened(np.quantile(values[rows], np.arange(1, edges) / edges, method="lower"))
    else:
        inner = [float(edge) for edge in edges]
        if not all(low < high for low, high in pairwise(inner)):
            raise InputError(f"The bin edges of {name!r} must rise, but they are {list(edges)}.")
    limits = [-np.inf, *inner, np.inf]
    index = np.searchsorted(inner, values, side="right")
    bins = [Bin(_label(*ends), *ends, rows & (index == at)) for at, ends in enumerate(pairwise(limits))]
    return [replace(each, centre=float(np.median(values[each.rows]))) for each in bins if each.rows.any()]


def shortened(edges: np.ndarray) -> list[float]:
    """The shortest decimals, of three digits or more, that keep the distinct edges apart."""
    distinct = np.unique(edges).tolist()
    for digits in range(3, 17):
        short = [float(f"{edge:.{digits}g}") for edge in distinct]
        if len(set(short)) == len(distinct):
            return short
    return distinct


def _label(low: float, high: float) -> str:
    if low == -np.inf:
        return "all" if high == np.inf else f"under {spelling(high)}"
    return f"{spelling(low)} and over" if high == np.inf else f"{spelling(low)} to {spelling(high)}"
