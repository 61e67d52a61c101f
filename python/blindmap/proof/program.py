"""A score as integer variables: functions of one input each, and then stages on sums of earlier ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from blindmap.graph import Rounding
from blindmap.graph.casting import round_codes

UNBOUNDED = 1 << 61


@dataclass(frozen=True, eq=False)
class Affine:
    """Rows of `matrix` @ variables + `offset`, in int64."""

    matrix: sparse.csr_array
    offset: np.ndarray

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, rows: np.ndarray) -> "Affine":
        return Affine(self.matrix[rows], self.offset[rows])

    def __add__(self, other: "Affine | np.ndarray | int") -> "Affine":
        if isinstance(other, Affine):
            return Affine(self.matrix + other.matrix, self.offset + other.offset)
        return Affine(self.matrix, self.offset + other)

    def __sub__(self, other: "Affine") -> "Affine":
        return self + other * -1

    def __mul__(self, factors: np.ndarray | int) -> "Affine":
        each = np.broadcast_to(np.asarray(factors, np.int64), len(self))
        return self.mapped(sparse.diags_array(each, dtype=np.int64, format="csr"))

    def mapped(self, weights: sparse.csr_array) -> "Affine":
        matrix = weights @ self.matrix
        matrix.eliminate_zeros()
        return Affine(matrix, weights @ self.offset)

    def summed(self, length: int) -> "Affine":
        """Each run of `length` rows."""
        rows = np.arange(len(self))
        return self.mapped(sparse.csr_array((np.ones_like(rows), (rows // length, rows))))

    def span(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest of each row, given those of the variables."""
        up, down = self.matrix.maximum(0), self.matrix.minimum(0)
        return up @ low + down @ high + self.offset, up @ high + down @ low + self.offset

    @property
    def terms(self) -> np.ndarray:
        """How many variables each row has."""
        return np.diff(self.matrix.indptr)


@dataclass(frozen=True, eq=False)
class Column:
    """A function of one input's place in its ladder: `values[n]` from the place `starts[n]` on.

    Without `starts`, it is that place plus `values[0]`.
    """

    input: int
    values: np.ndarray
    starts: np.ndarray | None = None

    def at(self, places: np.ndarray) -> np.ndarray:
        if self.starts is None:
            return places + self.values[0]
        return self.values[np.searchsorted(self.starts, places, "right") - 1]


@dataclass(frozen=True, eq=False)
class Stage:
    """A variable for each row of its operands."""

    operands: tuple[Affine, ...]

    def __len__(self) -> int:
        return len(self.operands[0])

    def of_rows(self, rows: np.ndarray) -> "Stage":
        return replace(self, operands=tuple(each[rows] for each in self.operands))


@dataclass(frozen=True, eq=False)
class Round(Stage):
    """Drops low bits, and then clips. It never falls as its operand rises."""

    drop: int
    rounding: Rounding
    least: int
    most: int

    def of(self, codes: np.ndarray) -> np.ndarray:
        return round_codes(codes, self.drop, self.rounding).clip(self.least, self.most)


@dataclass(frozen=True, eq=False)
class Lookup(Stage):
    """`table[operand]`."""

    table: np.ndarray

    def of(self, places: np.ndarray) -> np.ndarray:
        return self.table[places]


@dataclass(frozen=True, eq=False)
class Product(Stage):
    """Of two operands, or the square of one."""


@dataclass(frozen=True, eq=False)
class Program:
    """The requirement holds for an event if `lead` is at least `need`."""

    columns: tuple[Column, ...]
    stages: tuple[Stage, ...]
    lead: Affine
    need: int
    score_of: Callable[[int], int]
    """The score's code at a value of `lead`."""
    low: np.ndarray
    high: np.ndarray
    """Of each variable, over the whole region."""


def extremes(table: np.ndarray, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest entry from each `first` to its `last`."""
    steps = np.diff(table)
    if (steps >= 0).all() or (steps <= 0).all():
        return np.minimum(table[first], table[last]), np.maximum(table[first], table[last])
    edges, padded = np.stack([first.ravel(), last.ravel() + 1], axis=1).ravel(), np.append(table, 0)
    least, most = (
        pick.reduceat(padded, edges)[::2].reshape(first.shape) for pick in (np.minimum, np.maximum)
    )
    return least, most


def first_where(holds: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The least whole number from `low` for which `holds`, as it does for all after it; else `high` + 1."""
    low, beyond = np.array(low, np.int64), np.array(high, np.int64) + 1
    while (is_open := low < beyond).any():
        middle = np.minimum((low + beyond) >> 1, high)
        is_there = holds(middle)
        low, beyond = (
            np.where(is_open & ~is_there, middle + 1, low),
            np.where(is_open & is_there, middle, beyond),
        )
    return low
