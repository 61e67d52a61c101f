"""What is done to each input before the network sees it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from blindmap.errors import InputError

FLOAT_PORT = "float"


@dataclass(frozen=True, init=False)
class Scaling:
    """(x - mean) / scale, with one number of each for every input. It takes and gives float32.

    A design rounds it to fixed point, so that an export can hold it.
    """

    mean: tuple[float, ...]
    """Subtracted first."""
    scale: tuple[float, ...]
    """Divided by."""
    port: str | None
    """The type of the raw inputs in firmware, such as "ap_uint<10>". With "float", nothing is rounded."""

    def __init__(self, mean: ArrayLike, scale: ArrayLike, port: str | None = None) -> None:
        means, scales = np.ravel(mean).astype(float), np.ravel(scale).astype(float)
        if len(means) != len(scales):
            raise InputError(f"A scaling has {len(means):,} means and {len(scales):,} scales.")
        if not (np.isfinite(means).all() and np.isfinite(scales).all() and (scales > 0).all()):
            raise InputError("A scaling's means are finite numbers, and its scales are above 0.")
        object.__setattr__(self, "mean", tuple(means.tolist()))
        object.__setattr__(self, "scale", tuple(scales.tolist()))
        object.__setattr__(self, "port", port)

    @classmethod
    def standardizing(cls, rows: np.ndarray) -> "Scaling":
        """The one that gives (events, inputs) `rows` a mean of 0 and a spread of 1."""
        # As `apply` sees them. Sums of equal float32s are also exact, so a constant input has no spread.
        values = rows.astype(np.float32, copy=False).astype(np.float64)
        spread = values.std(axis=0)
        return cls(values.mean(axis=0), np.where(spread > 0, spread, 1))

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """A user's (events, inputs) numbers -> the network's."""
        self.require_size(rows)
        with np.errstate(over="ignore"):
            centred = rows.astype(np.float32, copy=False) - np.array(self.mean)
            centred /= self.scale
            return centred.astype(np.float32)

    def require_size(self, rows: np.ndarray) -> None:
        """Refuse events with another number of inputs."""
        if rows.shape[1] != len(self.mean):
            raise InputError(f"The scaling is for {len(self.mean):,} inputs, not {rows.shape[1]:,}.")

    def to_json(self) -> dict[str, Any]:
        """As design.json has it."""
        return {"mean": list(self.mean), "scale": list(self.scale), "port": self.port}

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """The network's numbers -> a user's, to within float32's rounding."""
        return (rows * np.array(self.scale) + self.mean).astype(np.float32).astype(np.float64)
