"""Drawing one depth of a detector."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from blindmap.dqm.geometry import Detector
from blindmap.report.figures import plain


def draw_map(axes: Axes, detector: Detector, values: np.ndarray, depth: int, **look: Any) -> AxesImage:
    """(channels,) values, grey where NaN. Rows with no channel are left out, and a line marks each cut."""
    rows = _rows(detector)
    picture = detector.to_maps(values, np.nan)[rows, :, depth].T
    image = axes.imshow(picture, aspect="auto", origin="lower", interpolation="nearest", **look)
    across, up, deep = detector.ticks or tuple(map(np.arange, detector.shape))
    for axis, labels, ticks in ((axes.xaxis, across[rows], 6), (axes.yaxis, up, 7)):
        places = np.unique(np.linspace(0, len(labels) - 1, ticks).round().astype(int))
        axis.set_ticks(places, labels[places])
    for cut in np.flatnonzero(np.diff(rows) > 1):
        axes.axvline(cut + 0.5, color="black", linewidth=0.8)
    axes.minorticks_off()
    names = [plain(name) for name in detector.axis_names]
    axes.set(xlabel=names[0], ylabel=names[1], title=f"{names[2]} {deep[depth]}", facecolor="0.88")
    return image


def mark(axes: Axes, detector: Detector, chosen: np.ndarray, depth: int, marker: str, **look: Any) -> None:
    """Put a marker on a drawn map wherever (channels,) `chosen` is true."""
    axes.plot(*np.nonzero(detector.to_maps(chosen)[_rows(detector), :, depth]), marker, **look)


def _rows(detector: Detector) -> np.ndarray:
    return np.flatnonzero(detector.mask.any(axis=(1, 2)))
