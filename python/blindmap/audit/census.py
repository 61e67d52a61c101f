"""What is known of all an audit's events, apart from their inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np

from blindmap.data.level1 import Level1Events
from blindmap.labels import Labels


@dataclass(frozen=True)
class FileScores:
    """One design's scores of every event of many files."""

    stage: str
    """The one that gave them."""
    readings: Mapping[str, np.ndarray]
    """(events,) for each reading of pT. They are float32 where that is exact."""
    highest: np.ndarray
    """The inputs of each file's highest-scoring events that are not in the slow stages' share."""


@dataclass(frozen=True)
class Census:
    """Events are numbered through the classes, in order."""

    origin: str
    sizes: Mapping[str, int]
    level1: Mapping[str, Level1Events]
    """For the recorded bits. Their objects may have been dropped."""
    columns: Mapping[str, np.ndarray]
    searched: Sequence[str]
    """The kinematics, among `columns`."""
    scored: Mapping[str, FileScores] = field(default_factory=dict)
    """By design. Empty if all events were held in memory, and so went through the C++."""

    def __len__(self) -> int:
        return sum(self.sizes.values())

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each class's events."""
        ends = accumulate(self.sizes.values())
        return {name: slice(end - n, end) for (name, n), end in zip(self.sizes.items(), ends, strict=True)}

    @cached_property
    def labels(self) -> Labels:
        """Each event's class."""
        codes = np.arange(len(self.sizes), dtype=np.min_scalar_type(len(self.sizes)))
        return Labels.from_codes(np.repeat(codes, list(self.sizes.values())), list(self.sizes))
