"""A table's columns, checked, and cut into the samples that set thresholds and those that are judged."""

from collections.abc import Collection, Mapping, Sized
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from blindmap.errors import InputError
from blindmap.labels import Labels, listing
from blindmap.metrics.sample import WEIGHT, ScoreSample

CALIBRATION, EVALUATION, TRAINING = "calibration", "evaluation", "training"
SPLIT_NAMES = {
    CALIBRATION: (CALIBRATION, "calib", "cal", "validation", "valid", "val"),
    EVALUATION: (EVALUATION, "eval", "test"),
    TRAINING: (TRAINING, "train"),
}


def require_length(column: Sized, events: int, what: str) -> None:
    if len(column) != events:
        raise InputError(f"{what} has {len(column):,} entries, but there are {events:,} class labels.")


def split_rows(split: ArrayLike | Labels | None, events: int) -> dict[str, np.ndarray | None]:
    """The mask of each role. With no split, None: every event may serve in either."""
    if split is None:
        return {CALIBRATION: None, EVALUATION: None}
    labels = Labels.of(split)
    require_length(labels, events, "The split")
    role_of = {name: role for role, names in SPLIT_NAMES.items() for name in names}
    if unknown := [name for name in labels.names if name.casefold() not in role_of]:
        raise InputError(f"The split holds {listing(unknown)}. Its values must be {listing(SPLIT_NAMES)}.")
    roles = np.array([role_of[name.casefold()] for name in labels.names])
    return {role: (roles == role)[labels.codes] for role in (CALIBRATION, EVALUATION)}


def equal_columns(columns: Mapping[str, np.ndarray], low: Collection[str]) -> dict[str, str]:
    """For each column that repeats an earlier one, that one's name."""
    same_as: dict[str, str] = {}
    distinct: list[str] = []
    for name, column in columns.items():
        alike = (other for other in distinct if (other in low) == (name in low))
        if (twin := next((other for other in alike if np.array_equal(columns[other], column)), None)) is None:
            distinct.append(name)
        else:
            same_as[name] = twin
    return same_as


class Events:
    """The events of one training seed. `columns` are oriented so that high scores are anomalous."""

    def __init__(
        self,
        classes: Labels,
        columns: Mapping[str, np.ndarray],
        weights: np.ndarray | None,
        split: Mapping[str, np.ndarray | None],
        within: np.ndarray | None,
    ) -> None:
        self._classes, self._columns, self._weights = classes, columns, weights
        self._split, self._within = split, within
        self.is_split = split[CALIBRATION] is not None
        self._rows = cache(self._find_rows)
        self._sample = cache(self._make_sample)

    def _find_rows(self, name: str, role: str) -> np.ndarray:
        rows = self._classes.rows(name)
        for limit in (self._split[role], self._within):
            if limit is not None:
                rows &= limit
        return rows

    def _make_sample(self, selector: str, name: str, role: str) -> ScoreSample:
        sample = self.subset(selector, self.rows(name, role))
        if sample.total[WEIGHT] <= 0:
            kind = f"{role} events" if self.is_split else "events"
            raise InputError(f"The class {name!r} has no {kind}{' with any weight' if sample.size else ''}.")
        return sample

    def rows(self, name: str, role: str = EVALUATION) -> np.ndarray:
        return self._rows(name, role if self.is_split else EVALUATION)

    def judged(self, name: str) -> np.ndarray:
        """A class's evaluation events, or its calibration events if it has no others."""
        return self.rows(name) if self.rows(name).any() else self.rows(name, CALIBRATION)

    def subset(self, selector: str, rows: np.ndarray) -> ScoreSample:
        return ScoreSample(self._columns[selector], self._weights, rows)

    def calibration(self, selector: str, name: str) -> ScoreSample:
        return self._sample(selector, name, CALIBRATION if self.is_split else EVALUATION)

    def evaluation(self, selector: str, name: str) -> ScoreSample:
        return self._sample(selector, name, EVALUATION)

    def has_held_out(self, name: str) -> bool:
        """Whether a background class has events besides those that set its thresholds."""
        return self.is_split and bool(self.rows(name).any())

    def ranked(self, selector: str, name: str) -> ScoreSample:
        """The background events for an AUC, which needs no threshold and so can use either part."""
        return (
            self.evaluation(selector, name) if self.has_held_out(name) else self.calibration(selector, name)
        )
