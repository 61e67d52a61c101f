"""A scan as its JSON document, and that document in sentences and tables for the terminal and the page."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.scanning import FaultHistory, Scan, ScannedWindow
from blindmap.dqm.monitor.store import State
from blindmap.dqm.monitor.verdict import Verdict, kind_of
from blindmap.report import Table

SCAN_FORMAT = 1
STALE_SHARE = 0.25
"""A run is stale when this share of its windows is."""
_SPANS_SHOWN = 4
Document = dict[str, Any]


@dataclass(frozen=True)
class _Channels:
    """A window's faulty channels, spelled out only when read: a long run with a dead box lists millions."""

    detector: Detector
    verdict: Verdict

    def __iter__(self) -> Iterator[Document]:
        verdict = self.verdict
        for channel, z, factor in zip(verdict.channels, verdict.z, verdict.factors, strict=True):
            yield _channel(self.detector, channel) | _size(z, factor)


def dump(document: Document, file: TextIO) -> None:
    """Write a scan's JSON a piece at a time."""
    json.dump(document, file, indent=2, allow_nan=False, default=list)
    file.write("\n")


def describe(scan: Scan, state: State) -> Document:
    recording, detector, rule = scan.recording, scan.recording.detector, scan.rule
    faults = [{"box": box} | _fault(fault) for (box, _), fault in scan.box_faults.items()]
    faults += [
        _channel(detector, channel) | _fault(fault) for (channel, _), fault in scan.channel_faults.items()
    ]
    stale = sum(window.verdict.stale for window in scan.windows)
    present = np.union1d(recording.lumisections, recording.incomplete).astype(np.int64)
    gaps = np.flatnonzero(np.diff(present) > 1)
    calibrated = isinstance(rule, CalibratedRule)
    return {
        "format": SCAN_FORMAT,
        "file": recording.name,
        "run": recording.number or None,
        "simulated": recording.simulated,
        "detector": detector.name,
        "axes": list(detector.axis_names),
        "state": state.id,
        "statistics_from": state.run.name,
        "members": len(rule.members),
        "rule": "calibrated" if calibrated else "gap",
        "false_alarm_rate": rule.rate if isinstance(rule, CalibratedRule) else None,
        "window": scan.length,
        "anomalous_windows": sum(window.verdict.anomalous for window in scan.windows),
        "stale": stale > 0 and stale >= STALE_SHARE * len(scan.windows),
        "stale_windows": stale,
        "faults": sorted(faults, key=lambda fault: (-fault["windows"], -fault["z"])),
        "known_dead_channels": int((~scan.baseline.live).sum()),
        "revived": [
            _channel(detector, channel) | {"spans": back.spans}
            for channel, back in sorted(scan.revived.items())
        ],
        "lumisections": {
            "judged": sum(window.lumisections for window in scan.windows),
            "no_beam": _spans(scan.no_beam),
            "missing": np.stack([present[gaps] + 1, present[gaps + 1] - 1], axis=1).tolist(),
            "incomplete": _spans(recording.incomplete),
            "repeated": _spans(recording.repeated),
        },
        "windows": [_window(detector, window) for window in scan.windows],
    }


def findings(document: Document) -> list[str]:
    total, flagged = len(document["windows"]), document["anomalous_windows"]
    if not total:
        return [
            "Nothing was judged: no lumisection has beam. A detector that is switched off looks the same."
        ]
    found = []
    if document["stale"]:
        found.append(
            f"The members no longer fit the data in {document['stale_windows']:,} of {total:,} windows, so "
            "faults can be missed. If this run is good, give it to dqm learn or dqm refresh."
        )
    found.append(f"{flagged:,} of {total:,} windows are anomalous.")
    if flagged and (rate := document["false_alarm_rate"]):
        found[-1] += f" At a false-alarm rate of {rate:g}, chance alone would flag about {rate * total:.2g}."
    if revived := document["revived"]:
        boxes = sorted({channel["box"] for channel in revived} - {None})
        where = f" in {', '.join(boxes)}" if boxes else ""
        found.append(
            f"Known-dead channels that count again: {len(revived):,}{where}. "
            "They are not judged until dqm learn or dqm refresh has seen them alive."
        )
    return found


def notes(document: Document) -> list[str]:
    words = {
        "no_beam": "with no beam",
        "missing": "missing",
        "incomplete": "lacking a depth",
        "repeated": "repeated",
    }
    found = ["This run is simulated."] * document["simulated"]
    found += [
        f"Lumisections {word}: {span_text(spans)}."
        for key, word in words.items()
        if (spans := document["lumisections"][key])
    ]
    if dead := document["known_dead_channels"]:
        found.append(f"Known-dead channels, which raise no alarm: {dead:,}.")
    return found


def fault_table(document: Document, most: int) -> Table:
    faults, axes = document["faults"], document["axes"]
    rows = [
        [
            *(fault.get(axis, "all") for axis in axes),
            fault["box"] or "",
            fault["kind"],
            f"{fault['factor']:.2f}",
            f"{fault['z']:.1f}",
            fault["windows"],
            span_text(fault["spans"]),
        ]
        for fault in faults[:most]
    ]
    title = (
        "Faults" if len(faults) <= most else f"The first {most} of {len(faults):,} faults; the JSON has all"
    )
    return Table(title, [*axes, "box", "kind", "factor", "largest Z", "windows", "lumisections"], rows)


def span_text(spans: Sequence[Sequence[int]]) -> str:
    shown = ", ".join(
        str(first) if first == last else f"{first}-{last}" for first, last in spans[:_SPANS_SHOWN]
    )
    return shown + f" and {len(spans) - _SPANS_SHOWN:,} more" * (len(spans) > _SPANS_SHOWN)


def _spans(numbers: Iterable[int]) -> list[list[int]]:
    spans: list[list[int]] = []
    for number in numbers:
        if not spans or number > spans[-1][1] + 1:
            spans.append([number, number])
        spans[-1][1] = number
    return spans


def _channel(detector: Detector, channel: int) -> Document:
    box = None if detector.boxes is None else str(detector.boxes[channel])
    return detector.cell(channel) | {"box": box}


def _size(z: float, factor: float) -> Document:
    return {"kind": kind_of(factor), "factor": round(float(factor), 4), "z": round(float(z), 2)}


def _fault(fault: FaultHistory) -> Document:
    return _size(fault.z, fault.factor) | {"windows": fault.windows, "spans": fault.spans}


def _window(detector: Detector, window: ScannedWindow) -> Document:
    verdict = window.verdict
    return {
        "first_ls": window.first_ls,
        "last_ls": window.last_ls,
        "lumisections": window.lumisections,
        "anomalous": verdict.anomalous,
        "score": round(verdict.score, 4),
        "threshold": round(verdict.threshold, 4),
        "stale": verdict.stale,
        "misfit": round(verdict.misfit, 3),
        "faulty_channels": window.faulty_channels,
        "revived_channels": window.revived_channels,
        "boxes": [{"box": box.name} | _size(box.z, box.factor) for box in verdict.boxes],
        "channels": _Channels(detector, verdict),
    }
