"""Faults multiply counts by a factor: 0 is a dead channel, under 1 a degraded one, over 1 a hot one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.runs import Run
from blindmap.errors import InputError

MAX_FACTOR = 1000
_CELL = r"[-+]?\d+,[-+]?\d+,[-+]?\d+"
_WRITTEN = re.compile(
    rf"(?:(?P<cell>{_CELL})|random(?P<count>\d*)|(?P<box>\w+))"
    r"=(?P<factor>-?\d*\.?\d+)(?:@(?P<first>\d+)(?:-(?P<last>\d+))?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Fault:
    channels: np.ndarray
    """Channel numbers, such as `detector.box("HEP07")`."""
    factor: float
    lumisections: tuple[int, int] | None = None
    """The first and last numbers of a transient fault. None lasts the whole run."""

    def __post_init__(self) -> None:
        if not 0 <= self.factor <= MAX_FACTOR:
            raise InputError(f"A fault's factor is 0 to {MAX_FACTOR}, not {self.factor:g}.")


def live_channels(counts: np.ndarray) -> np.ndarray:
    """(lumisections, channels) -> (channels,), true where anything was counted."""
    return np.asarray(counts.any(axis=0))


def inject(run: Run, faults: Iterable[Fault]) -> Run:
    """A copy of the run with the faults in it. Counts stay whole numbers."""
    counts = run.counts.astype(np.float64)
    for fault in faults:
        first, last = fault.lumisections or (run.lumisections.min(), run.lumisections.max())
        rows = (run.lumisections >= first) & (run.lumisections <= last)
        if not rows.any():
            raise InputError(f"The run has no lumisection from {first} to {last} to put a fault in.")
        counts[np.ix_(rows, fault.channels)] *= fault.factor
    if run.counts.dtype.kind in "iu" and counts.max() > np.iinfo(run.counts.dtype).max:
        raise InputError(f"The faults raise a count to {counts.max():.3g}, past what a run can hold.")
    return replace(run, counts=np.rint(counts).astype(run.counts.dtype))


def inject_windows(
    windows: np.ndarray,
    channels: Iterable[np.ndarray],
    factor: float | np.ndarray,
    duration: int | None = None,
) -> np.ndarray:
    """A float32 copy of (windows, T, channels) counts, each with a fault in its own row of `channels`.

    The fault lasts the first `duration` lumisections of its window, or all of them. `factor` is one number,
    or one for each window.
    """
    faulty = windows.astype(np.float32)
    for window, own, size in zip(
        faulty, channels, np.broadcast_to(factor, len(faulty)).tolist(), strict=True
    ):
        window[:duration, own] *= size
    return faulty


def random_channels(live: np.ndarray, windows: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(windows, count) numbers of live channels, with none twice in a row."""
    candidates = np.flatnonzero(live)
    if not 1 <= count <= len(candidates):
        raise InputError(f"A fault takes 1 to {len(candidates):,} live channels, not {count:,}.")
    return np.stack([rng.choice(candidates, count, replace=False) for _ in range(windows)])


def channels_at(where: str, detector: Detector) -> np.ndarray:
    """The numbers of the channels that a name, three coordinates or a box stand for."""
    if detector.histograms:
        name, _, cell = (where, "", "") if where in detector.sections else where.rpartition(":")
        if name not in detector.sections:
            raise InputError(
                f"Give a histogram's whole name, or NAME:ROW,COLUMN,0. There is none in {where!r}."
            )
        channels, own = detector.sections[name]
        return channels.start + (channels_at(cell, own) if cell else np.arange(own.size))
    if where in detector.channel_names:
        return np.array([detector.channel_names.index(where)])
    if re.fullmatch(_CELL, cell := "".join(where.split())):
        return np.array([detector.find(*map(int, cell.split(",")))])
    if detector.boxes is None:
        example = ",".join(map(str, detector.coordinates[0]))
        raise InputError(f"{detector.name} has no channel {where!r}. Give its coordinates, as in {example}.")
    return detector.box(where.upper())


def parse_fault(text: str, run: Run, rng: np.random.Generator) -> Fault:
    """Read WHERE=FACTOR[@FIRST[-LAST]]. WHERE is three coordinates, a box, or `randomN`."""
    written = _WRITTEN.fullmatch("".join(text.split()))
    if not written:
        raise InputError(
            f"Cannot read the fault {text!r}. Write WHERE=FACTOR or WHERE=FACTOR@FIRST-LAST, "
            "as in 20,5,3=0, HEP07=0.8@100-150 or random10=2."
        )
    if where := written["cell"] or written["box"]:
        channels = channels_at(where, run.detector)
    else:
        channels = random_channels(live_channels(run.counts), 1, int(written["count"] or 1), rng)[0]
    span = (int(written["first"]), int(written["last"] or written["first"])) if written["first"] else None
    return Fault(channels, float(written["factor"]), span)
