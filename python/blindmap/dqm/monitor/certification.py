"""A whole run's verdict, and its good lumisections in the JSON form that CMS certifies runs with."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from scipy.special import bdtrc

from blindmap.dqm.monitor.gap import GapRule
from blindmap.dqm.monitor.scanning import Scan
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE
from blindmap.dqm.readers.recording import OUTSIDE_SHARE

RunVerdict = Literal["good", "warning", "bad"]
FailOn = Literal["warning", "alarm", "bad"]
BAD_SHARE = 0.05
"""A run is bad when this share of its windows are alarms."""
STALE_SHARE = 0.25
"""A run is stale when this share of its windows is."""
LASTING_WINDOWS = 3
_SURPRISE = 0.01
Spans = list[list[int]]


def is_stale(scan: Scan) -> bool:
    stale = sum(window.verdict.stale for window in scan.windows)
    return stale > 0 and stale >= STALE_SHARE * len(scan.windows)


def run_verdict(scan: Scan, usual_outside_share: float) -> tuple[RunVerdict, str]:
    """The verdict, and the first reason for it."""
    total = len(scan.windows)
    if not total:
        return "warning", "nothing was judged"
    alarms = sum(window.severity == "alarm" for window in scan.windows)
    flagged = sum(window.severity != "ok" for window in scan.windows)
    if alarms:
        return (
            "bad" if alarms >= BAD_SHARE * total else "warning",
            f"alarms in {alarms:,} of {total:,} windows",
        )
    rate = FALSE_ALARM_RATE if isinstance(scan.rule, GapRule) else scan.rule.rate
    changed = scan.conditions["changed"].windows if "changed" in scan.conditions else 0
    reasons = {
        "the detector was silent, and nothing says whether there was beam": bool(scan.silent),
        "counts lie outside the mask": scan.recording.outside_share > usual_outside_share + OUTSIDE_SHARE,
        "a change of conditions": changed >= STALE_SHARE * total,
        "more warnings than chance explains": flagged and bdtrc(flagged - 1, total, rate) < _SURPRISE,
        "a fault that lasts": any(each.longest >= LASTING_WINDOWS for each in scan.histories()),
        "the reference no longer fits, so faults can be missed": is_stale(scan),
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        return "warning", reason
    return "good", "no more warnings than chance explains" if flagged else "every window is ok"


def good_lumisections(scan: Scan) -> dict[str, Spans]:
    """Those of the windows that are ok, by run number. A run with none is left out, as CMS does."""
    good = spans_of(n for window in scan.windows if window.severity == "ok" for n in window.numbers)
    return {str(scan.recording.number): good} if good else {}


def fails(document: Mapping[str, Any], level: FailOn) -> bool:
    """Whether a scan's result reaches the level of --fail-on. One that is an error reaches any."""
    if "error" in document:
        return True
    if level == "alarm":
        return bool(document["alarm_windows"])
    return document["verdict"] in ("bad", level)


def spans_of(numbers: Iterable[int]) -> Spans:
    """Rising numbers, as the first and last of each unbroken stretch."""
    spans: Spans = []
    for number in numbers:
        if not spans or number > spans[-1][1] + 1:
            spans.append([number, number])
        spans[-1][1] = number
    return spans
