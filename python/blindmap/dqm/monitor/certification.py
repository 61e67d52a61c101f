"""A whole run's verdict, and its good lumisections in the JSON form that CMS certifies runs with."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError
from scipy.special import bdtrc

from blindmap.dqm.readers import Recording
from blindmap.errors import InputError
from blindmap.progress import log

RunVerdict = Literal["good", "warning", "unknown", "bad"]
FailOn = Literal["warning", "alarm", "bad"]
BAD_SHARE = 0.05
"""A run is bad when this share of its windows are alarms."""
STALE_SHARE = 0.25
"""A run cannot be judged when this share of its windows is stale."""
LASTING_WINDOWS = 3
MAX_GOLDEN_BYTES = 64 << 20
_SURPRISE = 0.01
# Real runs have a lumisection or two that were cut short. Those windows are never certified.
_SILENT_SHARE = 0.02
Spans = list[list[int]]
Windows = Sequence[Mapping[str, Any]]
"""As in a scan's JSON."""


def is_stale(windows: Windows) -> bool:
    stale = sum(window["stale"] for window in windows)
    return stale > 0 and stale >= STALE_SHARE * len(windows)


def run_verdict(
    windows: Windows, rate: float, longest_fault: int, counts_outside: bool, incomplete: int
) -> tuple[RunVerdict, str]:
    """The verdict, and the first reason for it. `longest_fault` counts windows."""
    if not (total := len(windows)):
        return "unknown", "nothing was judged"
    alarms, flagged, stale, silent = (
        sum(window[key] == value for window in windows)
        for key, value in (("severity", "alarm"), ("anomalous", True), ("stale", True), ("outage", True))
    )
    in_alarm = f"alarms in {alarms:,} of {total:,} windows"
    if alarms >= BAD_SHARE * total:
        return "bad", in_alarm
    if is_stale(windows):
        unlike = f"{stale:,} of {total:,} windows are like no good run"
        return "unknown", f"{unlike}, and there are {in_alarm}" if alarms else unlike
    if incomplete >= STALE_SHARE * (incomplete + sum(window["lumisections"] for window in windows)):
        return "unknown", f"{incomplete:,} lumisections lack a histogram"
    reasons = {
        in_alarm: alarms,
        "the detector was silent, and nothing says whether there was beam": silent > _SILENT_SHARE * total,
        "counts lie outside the mask": counts_outside,
        "more warnings than chance explains": flagged and bdtrc(flagged - 1, total, rate) < _SURPRISE,
        "a fault that lasts": longest_fault >= LASTING_WINDOWS,
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        return "warning", reason
    return "good", "no more warnings than chance explains" if flagged else "every window is ok"


def keep_certified(recording: Recording, golden: Path) -> None:
    """Leave out the lumisections that a certification JSON does not list."""
    try:
        with golden.open("rb") as file:
            text = file.read(MAX_GOLDEN_BYTES).decode("utf-8-sig")
        listed = TypeAdapter(dict[int, list[tuple[int, int]]]).validate_json(text)
    except (OSError, UnicodeDecodeError, ValidationError) as error:
        example = '{"297050": [[1, 263], [265, 421]]}'
        raise InputError(f"Cannot read {golden} as a certification JSON, such as {example}.") from error
    if not recording.number:
        raise InputError(f"{golden} goes by run number, and {recording.name} has none.")
    numbers, kept = recording.lumisections, np.zeros(len(recording), bool)
    for first, last in listed.get(recording.number, ()):
        if last < first:
            raise InputError(f"{golden} has a span that runs backwards: [{first}, {last}].")
        kept |= (first <= numbers) & (numbers <= last)
    if not kept.any():
        raise InputError(f"{golden} certifies no lumisection of run {recording.number} in {recording.name}.")
    log.info(
        "%s certifies %s of %s lumisections of run %s.", golden.name, kept.sum(), len(kept), recording.number
    )
    recording.keep_only(kept)


def fails(document: Mapping[str, Any], level: FailOn) -> bool:
    """Whether a scan's result reaches the level of --fail-on. One that is an error reaches any."""
    if "error" in document:
        return True
    if level == "alarm":
        return bool(document["alarm_windows"])
    return bool(document["verdict"] == "bad" or (level == "warning" and document["verdict"] != "good"))


def spans_of(numbers: Iterable[int]) -> Spans:
    """Rising numbers, as the first and last of each unbroken stretch."""
    spans: Spans = []
    for number in numbers:
        if not spans or number > spans[-1][1] + 1:
            spans.append([number, number])
        spans[-1][1] = number
    return spans
