"""Faults that the crew knows of. Until its end, each raises no alarm and has no say in the fit."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import AwareDatetime, BaseModel

from blindmap.dqm.faults import channels_at
from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.verdict import Verdict
from blindmap.errors import InputError
from blindmap.files import read_stored, sole_use, write_json

KNOWN_FAULTS = "known-faults.json"
Treatment = Literal["acknowledged", "masked"]


class KnownFault(BaseModel):
    where: str
    """A box, a channel's coordinates or its name."""
    treatment: Treatment
    """An acknowledged fault is still followed, and a masked one is not looked at."""
    reason: str
    until: AwareDatetime | None = None
    until_run: int | None = None
    """The last run that it applies to."""

    def holds_for(self, run: int | None) -> bool:
        """A run with no number, 0, cannot be shown to come before the end. None stands for any run."""
        in_time = self.until is None or datetime.now(UTC) < self.until
        return in_time and (self.until_run is None or run is None or 0 < run <= self.until_run)

    @property
    def end(self) -> str:
        ends = [f"{self.until:%Y-%m-%d %H:%M %Z}"] if self.until else []
        if self.until_run is not None:
            ends.append(f"run {self.until_run}")
        return " or ".join(ends)


class _KnownFile(BaseModel):
    format: Literal[1]
    faults: list[KnownFault]


class KnownFaults:
    """A store's list. It is apart from the states, so that learning and rolling back leave it alone."""

    def __init__(self, store: Path) -> None:
        self._path = store / KNOWN_FAULTS

    def read(self) -> list[KnownFault]:
        return read_stored(self._path, _KnownFile).faults if self._path.exists() else []

    def add(self, faults: Sequence[KnownFault], detector: Detector) -> None:
        """Each takes the place of any earlier entry for the same channels."""
        for fault in faults:
            if not fault.reason.strip() or not fault.end:
                raise InputError("A known fault needs a --reason, and an end: --until or --until-run.")
            if not fault.holds_for(None):
                raise InputError(f"{fault.end} has passed.")
        with sole_use(self._path.parent, "known-faults.lock"):
            self._write([*self._without([fault.where for fault in faults], detector), *faults])

    def remove(self, places: Sequence[str], detector: Detector) -> None:
        with sole_use(self._path.parent, "known-faults.lock"):
            for place in places:
                if len(self._without([place], detector)) == len(self.read()):
                    listed = "; ".join(fault.where for fault in self.read()) or "none"
                    raise InputError(f"{place} is no known fault. The store has: {listed}.")
            self._write(self._without(places, detector))

    def _without(self, places: Sequence[str], detector: Detector) -> list[KnownFault]:
        gone = [channels_at(place, detector).tolist() for place in places]
        return [fault for fault in self.read() if channels_at(fault.where, detector).tolist() not in gone]

    def _write(self, faults: list[KnownFault]) -> None:
        write_json(self._path, _KnownFile(format=1, faults=faults).model_dump(mode="json"))


class KnownChannels:
    """The known faults that hold for one run."""

    def __init__(self, faults: Sequence[KnownFault], detector: Detector, run: int | None) -> None:
        self.faults = [fault for fault in faults if fault.holds_for(run)]
        self._channels = [channels_at(fault.where, detector) for fault in self.faults]
        self.covered = np.zeros(detector.size, bool)
        self._hidden = np.zeros(detector.size, bool)
        for fault, channels in zip(self.faults, self._channels, strict=True):
            self.covered[channels] = True
            self._hidden[channels] |= fault.treatment == "masked" or len(channels) == 1
        self._boxes = {name for name in detector.box_names if self.covered[detector.box(name)].mean() > 0.5}
        self._detector = detector

    def seen_in(self, verdict: Verdict) -> list[int]:
        """The places in `faults` of the acknowledged ones that this window shows."""
        flagged = np.concatenate([verdict.channels, *(self._detector.box(box.name) for box in verdict.boxes)])
        return [
            place
            for place, (fault, channels) in enumerate(zip(self.faults, self._channels, strict=True))
            if fault.treatment == "acknowledged" and np.isin(channels, flagged).any()
        ]

    def without(self, verdict: Verdict, apart: np.ndarray) -> Verdict:
        """The rest of a verdict. A channel that stands `apart` from its acknowledged box is a new fault."""
        if not self.faults:
            return verdict
        new = ~self.covered[verdict.channels] | (apart & ~self._hidden[verdict.channels])
        return replace(
            verdict,
            channels=verdict.channels[new],
            z=verdict.z[new],
            factors=verdict.factors[new],
            boxes=tuple(box for box in verdict.boxes if box.name not in self._boxes),
        )


def parse_end(text: str) -> datetime:
    """A day, which is included, or a time. Both are UTC unless they say otherwise."""
    try:
        end = datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"Write the end as 2030-06-30 or 2030-06-30T18:00, not {text!r}.") from error
    if len(text) <= len("2030-06-30"):
        end = end.replace(hour=23, minute=59, second=59)
    return end if end.tzinfo else end.replace(tzinfo=UTC)
