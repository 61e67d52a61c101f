"""The parts of the CMS hadron calorimeter, and where each lies in the histograms that they share.

>>> [subdetector(name).size for name in ("HB", "HE", "HO", "HF")]
[9072, 6768, 2160, 3456]
"""

from functools import cache
from typing import Literal, get_args

import numpy as np

from blindmap.dqm.geometry import HE_SHAPE, Detector, hcal_endcap

SubdetectorName = Literal["HE", "HB", "HO", "HF", "HE17", "HB17"]
"""HE17 is the endcap of 2017, with one upgraded wedge. HB17 is the barrel until 2018."""
SUBDETECTORS: tuple[SubdetectorName, ...] = get_args(SubdetectorName)
FORWARD_BINS = 10
"""The histograms reach into HF, this many bins beyond the 64 of a map on each side."""
HISTOGRAM_BINS = (HE_SHAPE[0] + 2 * FORWARD_BINS, HE_SHAPE[1])
# Ring 29 has two bins on each side: the inner one is HE's and the outer one HF's.
_IETA = np.r_[-41:-28, -29:0, 1:30, 29:42]
_FORWARD = 13
_UPGRADED_WEDGE = "HEP17"


@cache
def subdetector(name: SubdetectorName) -> Detector:
    """HE, HB and HO have maps 64 bins wide, and HF 84. Each has only the depths that it needs."""
    if name == "HE":
        return hcal_endcap()
    cells = _cells(name)
    depths = np.flatnonzero(cells.any(axis=(0, 1)))
    rows = slice(None) if name == "HF" else slice(FORWARD_BINS, -FORWARD_BINS)
    ticks = (_IETA if name == "HF" else np.r_[-32:0, 1:33], np.arange(1, 73), depths + 1)
    bare = Detector(cells[rows][..., depths], name, ("ieta", "iphi", "depth"), ticks)
    boxes = [_box(name[:2], ieta, iphi) for ieta, iphi, _ in bare.coordinates.tolist()]
    return Detector(bare.mask, name, bare.axis_names, ticks, np.array(boxes))


def is_hcal(detector: Detector) -> bool:
    return detector.name in SUBDETECTORS and detector.ticks is not None


def place_in(detector: Detector, shape: tuple[int, ...]) -> np.ndarray | None:
    """The detector's mask on a (64 or 84, 72, depths from 1) map of all HCAL; None if it does not fit."""
    if not is_hcal(detector) or detector.ticks is None or len(shape) != 3:
        return None
    margin, depths = (shape[0] - detector.shape[0]) // 2, detector.ticks[2] - 1
    if (
        shape[:2] not in (HISTOGRAM_BINS, HE_SHAPE[:2])
        or margin < 0
        or not depths[-1] < shape[2] <= HE_SHAPE[2]
    ):
        return None
    mask = np.zeros(shape, bool)
    mask[margin : shape[0] - margin, :, depths] = detector.mask
    return mask


def neighbours_of(detector: Detector, shape: tuple[int, ...]) -> np.ndarray:
    """On such a map, the cells where counts are no surprise: those of any part but this one's own era."""
    others = [name for name in SUBDETECTORS if name[:2] != detector.name[:2] or name == detector.name]
    margin = (HISTOGRAM_BINS[0] - shape[0]) // 2
    return np.any([*map(_cells, others)], axis=0)[margin : HISTOGRAM_BINS[0] - margin, :, : shape[2]]


def events_in(bins: np.ndarray) -> float:
    """HF is read out in every event, so its uncut occupancy is the number of events. NaN if it is not so."""
    forward = np.concatenate([bins[:_FORWARD], bins[-_FORWARD:]])
    peak = bins.max()
    return float(peak) if peak > 0 and (forward == peak).sum() > _cells("HF")[..., 0].sum() / 2 else np.nan


@cache
def _cells(name: str) -> np.ndarray:
    """(84, 72, 7)."""
    ieta, iphi, depth = np.meshgrid(_IETA, np.arange(1, 73), np.arange(1, 8), indexing="ij")
    ring, forward = np.abs(ieta), np.ones(ieta.shape, bool)
    forward[_FORWARD:-_FORWARD] = False
    endcap = np.pad(hcal_endcap().mask, ((FORWARD_BINS, FORWARD_BINS), (0, 0), (0, 0)))
    if name == "HE17":
        upgraded = np.zeros(hcal_endcap().size, bool)
        upgraded[hcal_endcap().box(_UPGRADED_WEDGE)] = True
        old = np.select(
            [ring == 16, ring == 17, (ring == 27) | (ring == 28)],
            [depth == 3, depth == 1, depth <= 3],
            depth <= 2,
        )
        wedge = np.isin(iphi - 1, np.nonzero(hcal_endcap().to_maps(upgraded))[1]) & (ieta > 0)
        return np.where(wedge, endcap, old & endcap.any(axis=2, keepdims=True))
    return {
        "HE": endcap,
        "HB": (ring <= 16) & (depth <= np.where(ring == 16, 3, 4)),
        "HB17": (ring <= 16) & (depth <= np.where(ring >= 15, 2, 1)),
        "HO": (ring <= 15) & (depth == 4),
        "HF": forward & (depth <= 4) & np.where(ring >= 40, iphi % 4 == 3, iphi % 2 == 1),
    }[name]


def _box(part: str, ieta: int, iphi: int) -> str:
    """HB's and HE's readout boxes. HO and HF are cut into sectors by position alone."""
    side = "P" if ieta > 0 else "M"
    if part == "HO":
        wheel = "0" if abs(ieta) <= 4 else f"{1 if abs(ieta) <= 10 else 2}{side}"
        return f"HO{wheel}_S{(iphi + 1) % 72 // 6 + 1:02}"
    return f"{part}{side}{'_S' if part == 'HF' else ''}{(iphi + 1) % 72 // 4 + 1:02}"
