"""Running the user's own framework, and comparing with what it gives."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from blindmap.errors import BlindmapError, InputError, brief


@contextmanager
def own_call(name: str) -> Iterator[None]:
    """The user's framework runs here, and raises whatever its parts do."""
    try:
        yield
    except BlindmapError:
        raise
    except Exception as error:
        raise InputError(f"{name} cannot be run by its own framework: {brief(error)}") from error


def mostly_equal(expected: np.ndarray, got: np.ndarray) -> bool:
    """Float sums in another order can tip a quantizer now and then."""
    if expected.shape != got.shape:
        return False
    finite = np.isfinite(expected).all(axis=1)
    expected, errors = expected[finite], np.abs(got[finite] - expected[finite])
    sizes = np.abs(expected).max(axis=1, keepdims=True)
    errors /= np.maximum(sizes, np.median(sizes) + np.finfo(np.float32).tiny) if len(sizes) else 1
    return not len(sizes) or bool(np.mean(errors <= 1e-3) >= 0.9 and np.mean(errors <= 0.1) >= 0.98)
