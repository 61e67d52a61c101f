"""What a design takes for one event, and how each kind of event becomes that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod
from operator import mul
from typing import Any

import numpy as np

from blindmap.data.jets import leading_constituents
from blindmap.data.kinds import Kind
from blindmap.errors import InputError
from blindmap.labels import find, folded

JetFeatures = Callable[[np.ndarray], np.ndarray]
"""(jets, constituents, 3) of pT, eta and phi -> what a network reads of each jet."""


@dataclass(frozen=True)
class Inputs:
    """The numbers of one event, as a user gives them."""

    shape: tuple[int, ...]
    """Of one event. Several inputs count as one flat row."""
    names: tuple[str, ...] = ()
    """One for each number, or none."""
    units: tuple[str, ...] = ()
    """One for each number, or none."""
    kind: Kind | None = None
    """The events that it was made for, if that is known."""
    jet_features: JetFeatures | None = None
    """What it reads of a jet, if that is not the hardest constituents."""
    is_from_cpp: bool = False
    """Whether only C++ describes it. That does not say what it was trained on."""
    is_exact_shape: bool = False
    """Whether a framework states the shape. Otherwise an axis may stand for several, as in C++."""

    def __post_init__(self) -> None:
        for what, given in (("names", self.names), ("units", self.units)):
            if given and len(given) != self.size:
                raise InputError(f"There are {self.size:,} inputs, and {len(given):,} {what} for them.")
        if len(set(self.names)) < len(self.names):
            raise InputError("Two inputs have the same name.")

    @property
    def size(self) -> int:
        """Numbers in an event."""
        return prod(self.shape)

    @property
    def labels(self) -> tuple[str, ...]:
        """`names`, or else x0, x1 and so on."""
        return self.names or tuple(f"x{n}" for n in range(self.size))

    def as_level1(self) -> "Inputs":
        """The same, known to be AXOL1TL's 57 inputs."""
        from blindmap.data.level1.events import LEVEL1_INPUT_NAMES, LEVEL1_INPUT_UNITS

        return replace(self, names=LEVEL1_INPUT_NAMES, units=LEVEL1_INPUT_UNITS, kind=Kind.LEVEL1)

    def in_order(self, x: Any) -> Any:
        """A data frame's, table's or record array's columns by `names`, if it has any of them. Else `x`."""
        held = getattr(x, "column_names", None) or getattr(getattr(x, "dtype", None), "names", None)
        columns = [name for name in held or getattr(x, "columns", ()) if isinstance(name, str)]
        if not set(map(folded, columns)) & set(map(folded, self.names)):
            return x
        return np.column_stack([np.asarray(x[find(name, columns, "column")]) for name in self.names])

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether one shape only joins axes of the other, so that no number changes its place."""
        ours, theirs = ({1, *accumulate(each, mul)} for each in (self.shape, shape))
        return prod(shape) == self.size and (ours <= theirs or theirs <= ours)

    def require_shape(self, shape: tuple[int, ...], where: object) -> None:
        """Refuse events of this shape unless they fit. `where` names them."""
        if prod(shape) != self.size:
            raise InputError(
                f"The model takes {self.size:,} numbers an event, and {where} gives {prod(shape):,}."
            )
        if not self.fits(shape):
            raise InputError(
                f"The model takes events of shape {self.shape}, and those of {where} have {shape}. "
                "Transpose them, or flatten them if their order is right."
            )

    def jet_reading(self) -> int | JetFeatures:
        """What it reads of a jet, as `network_features` takes that."""
        if not self.jet_features and self.size % 3:
            raise InputError(
                f"The model takes {self.size} features an event, and jets give 3 for each constituent."
            )
        return self.jet_features or self.size // 3


def network_features(events: np.ndarray, kind: Kind, jet_features: int | JetFeatures) -> np.ndarray:
    """(events, ...). `jet_features` is a count of constituents, or a function of jets."""
    if kind is Kind.JETS and callable(jet_features):
        return np.asarray(jet_features(events), np.float32)
    if kind is Kind.JETS and isinstance(jet_features, int):
        return leading_constituents(events, jet_features).reshape(len(events), jet_features, 3)
    # An object's class follows from its place, so triggers read only pT, eta and phi.
    return events[..., :3] if kind is Kind.OBJECTS else events
