"""Numbers as floats, with no loss of their order."""

import numpy as np

from blindmap.errors import InputError

FLOAT64_EXACT = 1 << 53


def as_reals(values: np.ndarray, what: str) -> np.ndarray:
    """float64, unless that would round integers. Those become NumPy's longdouble, which holds 64 bits."""
    is_wide = values.dtype.kind in "iu" and values.itemsize > 4 and values.size
    if is_wide and max(int(values.max()), -int(values.min())) > FLOAT64_EXACT:
        if np.finfo(np.longdouble).nmant < 63:
            raise InputError(
                f"{what} has integers past 2^53, which this machine's floats cannot keep in order. Subtract "
                "a constant, or drop their last bits."
            )
        return values.astype(np.longdouble)
    return values.astype(np.result_type(values, np.float64), copy=False)
