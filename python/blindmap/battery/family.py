"""What a selector must do to enter the battery: `fit` and `score`."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from blindmap.labels import find

if TYPE_CHECKING:
    from blindmap.battery.dense_network import DenseNetwork


class Strict(BaseModel):
    """Settings in which an unknown key is an error that suggests the right one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        known = {find(key, cls.model_fields, "key"): value for key, value in values.items()}
        if len(known) < len(values):
            raise ValueError("one key is given twice, in different letter case")
        return known


@dataclass(frozen=True)
class Training:
    """All that a family may learn from. Events are flat float32 rows, all from the training split."""

    reference: np.ndarray
    """(events, features) of the background class."""
    seed: int = 0
    """For all of the family's random choices."""
    shape: tuple[int, ...] = ()
    """Of one event before flattening, such as (40, 40)."""
    known: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Other labelled classes, for supervised families. A partner is never among them."""
    panel: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The classes on which a student is to shed its teacher's misses. Nor is a partner among these."""
    teacher: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For a student: the teacher's scores of each of `distillation_events()`."""

    def distillation_events(self) -> dict[str, np.ndarray]:
        """(events, features) for a student to learn on: `reference`, `outliers` from it, and `panel`."""
        rng = np.random.default_rng(self.seed)
        some = self.reference[::2]
        gain, noise = np.exp(rng.normal(0, 0.4, (len(some), 1))), rng.uniform(0, 0.7, (len(some), 1))
        outliers = gain * some + noise * some.std(axis=0) * rng.standard_normal(some.shape, np.float32)
        panel = np.concatenate([self.reference[:0], *self.panel.values()])
        return {"reference": self.reference, "outliers": outliers.astype(np.float32), "panel": panel}


@dataclass(frozen=True)
class Convergence:
    """Whether a training converged, and the named figures that show it."""

    converged: bool
    """Whether the training may count in a verdict."""
    figures: dict[str, float]
    """The diagnostics, by name."""


class Family(Strict):
    """Fields are settings, which a plan may give. Keep what `fit` learns in attributes that start with `_`.

    >>> class Distance(Family):
    ...     def fit(self, training):
    ...         self._centre = training.reference.mean(axis=0)
    ...     def score(self, x):
    ...         return np.linalg.norm(x - self._centre, axis=1)
    """

    supervised: ClassVar[bool] = False
    """Whether it trains on labelled classes."""
    only_representation: ClassVar[str | None] = None
    """The one representation that it can read, if so."""

    @abstractmethod
    def fit(self, training: Training) -> Convergence | None:
        """Learn. An unconverged result is shown, marked, and left out of verdicts."""

    @abstractmethod
    def score(self, x: np.ndarray) -> np.ndarray:
        """One number an event, higher for the more anomalous."""

    @property
    def has_hardware_form(self) -> bool:
        """Whether a plan may give it `bits`."""
        return False

    def hardware_form(self) -> "DenseNetwork":
        """After `fit`, the network that computes `score`, if `has_hardware_form`."""
        raise NotImplementedError
