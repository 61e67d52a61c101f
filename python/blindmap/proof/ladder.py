"""The codes that one input takes in a region, in the order of the user's numbers."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Ladder:
    """Every code from `first` on, or else those `listed`. A rung's number is its place."""

    size: int
    first: int = 0
    listed: np.ndarray | None = None

    @classmethod
    def of(cls, codes: np.ndarray) -> "Ladder":
        return cls(len(codes), listed=codes)

    def codes(self, places: np.ndarray) -> np.ndarray:
        return places + self.first if self.listed is None else self.listed[places]
