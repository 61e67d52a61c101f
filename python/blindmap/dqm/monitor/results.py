"""A scan as its JSON document."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TextIO, get_args

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.certification import RunVerdict, is_stale, run_verdict, spans_of
from blindmap.dqm.monitor.findings import joined
from blindmap.dqm.monitor.gap import GapRule
from blindmap.dqm.monitor.known import KnownFault
from blindmap.dqm.monitor.scanning import Condition, FaultHistory, Scan, ScannedWindow
from blindmap.dqm.monitor.signed import SignedScale
from blindmap.dqm.monitor.store import DIGEST_SHOWN, State
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE
from blindmap.dqm.monitor.verdict import Verdict, kind_of, worst
from blindmap.dqm.readers import Recording
from blindmap.dqm.readers.recording import OUTSIDE_SHARE
from blindmap.files import content_key

SCAN_FORMAT = 1
Document = dict[str, Any]
_VERDICTS = get_args(RunVerdict)


@dataclass(frozen=True)
class _Words:
    """How one detector's faults are written."""

    detector: Detector
    scale: SignedScale | None
    label: Document
    """Names the histogram, where a store has several."""

    def channel(self, channel: int) -> Document:
        detector = self.detector
        box = None if detector.boxes is None else str(detector.boxes[channel])
        name = {"name": detector.channel_names[channel]} if detector.channel_names else {}
        return self.label | detector.cell(channel) | {"box": box} | name

    def channel_fault(self, channel: int, z: float, factor: float) -> Document:
        return self.channel(channel) | self.size(factor, channel) | {"z": round(float(z), 2)}

    def box_fault(self, name: str, z: float, factor: float) -> Document:
        return {"box": name} | self.size(factor, self.detector.box(name)) | {"z": round(float(z), 2)}

    def size(self, factor: float, channels: int | np.ndarray | slice) -> Document:
        if self.scale is None:
            return {"kind": kind_of(factor), "factor": round(float(factor), 4)}
        shift = float(f"{self.scale.shift(factor, channels):.4g}")
        return {"kind": "low" if factor < 1 else "high", "shift": shift}

    def condition(self, kind: Condition, history: FaultHistory) -> Document:
        size = self.size(history.factor, slice(None)) if kind == "level" else {}
        return self.label | size | {"kind": kind} | _history(history)


@dataclass(frozen=True)
class _Channels:
    """A window's faulty channels, spelled out only when read: a long run with a dead box lists millions."""

    parts: Sequence[tuple[_Words, Verdict]]

    def __iter__(self) -> Iterator[Document]:
        for words, verdict in self.parts:
            yield from map(words.channel_fault, verdict.channels, verdict.z, verdict.factors)


def dump(document: Document, file: TextIO) -> None:
    """Write a scan's JSON a piece at a time."""
    json.dump(document, file, indent=2, allow_nan=False, default=list)
    file.write("\n")


def describe(
    recording: Recording, scans: Mapping[str, Scan], state: State, known: Sequence[KnownFault]
) -> Document:
    """`scans` are of the same windows, one for each of the detector's sections that was judged."""
    first, detector = next(iter(scans.values())), recording.detector
    words = {
        name: _Words(s.recording.detector, s.scale, {"histogram": name} if name else {})
        for name, s in scans.items()
    }
    is_gap = isinstance(first.rule, GapRule)
    shares = {
        name: FALSE_ALARM_RATE if isinstance(s.rule, GapRule) else s.rule.rate for name, s in scans.items()
    }
    outside = recording.outside_share > state.run.outside_share + OUTSIDE_SHARE

    def judged(names: Sequence[str]) -> tuple[list[Document], RunVerdict, str]:
        parts = zip(*(scans[name].windows for name in names), strict=True)
        windows = [_window([words[name] for name in names], each) for each in parts]
        longest = max((each.longest for name in names for each in scans[name].histories()), default=0)
        rate = sum(shares[name] for name in names)
        return windows, *run_verdict(windows, rate, longest, outside, len(recording.incomplete))

    windows, verdict, reason = judged([*scans])
    histograms = [_histogram(name, *judged([name])) for name in scans if name]
    histograms.sort(key=lambda each: (-_VERDICTS.index(each["verdict"]), -each["strangeness"]))
    faults, findings = (
        sorted((fault for own in parts for fault in own), key=lambda fault: (-fault["windows"], -fault["z"]))
        for parts in zip(*(_faults(words[name], scan) for name, scan in scans.items()), strict=True)
    )
    present = np.union1d(recording.lumisections, recording.incomplete).astype(np.int64)
    gaps = np.flatnonzero(np.diff(present) > 1)
    seen = {
        f"{name}:{fault.where}" if name else fault.where: history.spans
        for name, scan in scans.items()
        for fault, history in zip(scan.known.faults, scan.acknowledged, strict=True)
    }
    certified = [
        number
        for window, own in zip(windows, first.windows, strict=True)
        if not (window["anomalous"] or window["stale"])
        for number in own.numbers
    ]
    smallest = [each["smallest_fault"] for each in histograms] or [_smallest_fault(windows)]
    limit = (
        None if isinstance(first.rule, GapRule) else first.rule.newest.calibration.limits_at(first.length)[0]
    )
    return {
        "format": SCAN_FORMAT,
        "file": recording.name,
        "run": recording.number or None,
        "identity": identity(recording),
        #: `good`, `warning`, `bad` or `unknown`.
        "verdict": verdict,
        "reason": reason,
        #: The share that a typical channel must have lost to be named in three windows of four.
        "smallest_fault": None if None in smallest else max(smallest),
        "simulated": recording.simulated,
        "signed": first.scale is not None,
        "detector": detector.name,
        "axes": list(detector.axis_names),
        "state": state.id,
        "statistics_from": state.run.name,
        "reference_runs": [good.name for good in state.runs or [state.run]],
        "members": len(first.rule.members if isinstance(first.rule, GapRule) else first.rule.newest.members),
        "rule": "gap" if is_gap else "calibrated",
        "false_alarm_rate": None if is_gap else float(f"{sum(shares.values()):.6g}"),
        "window": first.length,
        "anomalous_windows": sum(window["anomalous"] for window in windows),
        "alarm_windows": sum(window["severity"] == "alarm" for window in windows),
        "stale": is_stale(windows),
        "stale_windows": sum(window["stale"] for window in windows),
        "shape_limit": None if limit is None or histograms else round(float(limit), 3),
        #: The share of the counts that lie where the detector has no channel.
        "outside_mask": round(recording.outside_share, 4),
        #: Each separate histogram's verdict, worst first.
        "histograms": histograms,
        #: Spans in which the whole detector had an `outage`, `changed` or was at another `level`.
        "conditions": [
            words[name].condition(*each) for name, s in scans.items() for each in s.conditions.items()
        ],
        #: As `faults`, with neighbouring channels joined into a `region`.
        "findings": findings,
        #: Each faulty channel or box once, with its `severity`, `spans` of lumisections and `factor`.
        "faults": faults,
        #: Those that apply to this run, with the `spans` in which they were seen.
        "known_faults": [
            known_fault(each) | {"spans": seen.get(each.where, [])}
            for each in known
            if each.holds_for(recording.number)
        ],
        "ended_known_faults": [known_fault(each) for each in known if not each.holds_for(recording.number)],
        "known_dead_channels": sum(int((~scan.baseline.live).sum()) for scan in scans.values()),
        #: Known-dead channels that count again.
        "revived": [
            words[name].channel(at) | {"spans": back.spans}
            for name, scan in scans.items()
            for at, back in sorted(scan.revived.items())
        ],
        # As in CMS's lists, a run with none is left out.
        #: In CMS's form. A run with no number has none.
        "good_lumisections": {str(recording.number): spans_of(certified)}
        if certified and recording.number
        else {},
        "lumisections": {
            "judged": sum(window["lumisections"] for window in windows),
            "no_beam": spans_of(first.no_beam),
            "silent": spans_of(sorted({number for scan in scans.values() for number in scan.silent})),
            "missing": np.stack([present[gaps] + 1, present[gaps + 1] - 1], axis=1).tolist(),
            "incomplete": spans_of(recording.incomplete),
            "repeated": spans_of(recording.repeated),
        },
        "windows": windows,
    }


def identity(recording: Recording) -> str:
    """Tells a run, or a part of one, from another in a file of the same name, even as the file grows."""
    if recording.number:
        return f"run{recording.number}-ls{recording.lumisections[0]}"
    return content_key(recording.take(slice(1)).counts)[:DIGEST_SHOWN]


def _faults(words: _Words, scan: Scan) -> tuple[list[Document], list[Document]]:
    """Each once; and the same with neighbouring channels joined."""
    boxes = [words.box_fault(box, f.z, f.factor) | _history(f) for (box, _), f in scan.box_faults.items()]
    faults, findings = list(boxes), list(boxes)
    for direction in (False, True):
        own = {at: f for (at, is_hot), f in scan.channel_faults.items() if is_hot == direction}
        faults += (
            described := [words.channel_fault(at, f.z, f.factor) | _history(f) for at, f in own.items()]
        )
        findings += joined(described, [*own], words.detector)
    return faults, findings


def _histogram(name: str, windows: list[Document], verdict: RunVerdict, reason: str) -> Document:
    return {
        "name": name,
        "verdict": verdict,
        "reason": reason,
        "strangeness": max((window["strangeness"] for window in windows), default=0),
        "anomalous_windows": sum(window["anomalous"] for window in windows),
        "smallest_fault": _smallest_fault(windows),
    }


def _smallest_fault(windows: list[Document]) -> float | None:
    """That which would be seen in three windows of four."""
    known = [window["smallest_fault"] for window in windows if window["smallest_fault"] is not None]
    return round(float(np.quantile(known, 0.75)), 3) if known else None


def known_fault(fault: KnownFault) -> Document:
    return fault.model_dump(mode="json") | {"end": fault.end}


def _history(fault: FaultHistory) -> Document:
    return {"severity": fault.severity, "windows": fault.windows, "spans": fault.spans}


def _window(words: Sequence[_Words], parts: Sequence[ScannedWindow]) -> Document:
    """One window, in each section."""
    ranked = sorted(
        zip(words, (each.verdict for each in parts), strict=True), key=lambda each: -each[1].strangeness
    )
    (own, strangest), verdicts = ranked[0], [each.verdict for each in parts]
    numbers, severity = parts[0].numbers, worst(each.severity for each in parts)
    smallest = max(
        (each.smallest_fault for each in verdicts if each.smallest_fault is not None), default=None
    )
    return own.label | {
        "first_ls": numbers[0],
        "last_ls": numbers[-1],
        "lumisections": len(numbers),
        "anomalous": severity != "ok",
        #: `ok`, `warning` or `alarm`.
        "severity": severity,
        #: For ranking windows. Under 1, nothing passes a limit.
        "strangeness": round(strangest.strangeness, 4),
        "score": round(strangest.score, 4),
        "threshold": round(strangest.threshold, 4),
        "outage": any(each.silent for each in parts),
        "changed": any(each.changed for each in verdicts),
        #: The shape's distance from the good runs, over the furthest that those were.
        "change": round(max(each.change for each in verdicts), 3),
        "stale": any(each.stale for each in verdicts),
        #: The scatter of the healthy channels, over that expected.
        "misfit": round(max(each.misfit for each in verdicts), 3),
        "smallest_fault": smallest and round(smallest, 3),
        "faulty_channels": sum(each.faulty_channels for each in parts),
        "revived_channels": sum(each.revived_channels for each in parts),
        "boxes": [own.box_fault(box.name, box.z, box.factor) for box in strangest.boxes],
        #: The worst 1,000, with coordinates, `box`, `z`, `kind` and `factor` (seen over expected).
        "channels": _Channels([each for each in ranked if len(each[1].channels)]),
    }


def is_result(document: object) -> bool:
    """Whether some JSON is what a scan wrote, of any format."""
    return (
        isinstance(document, dict) and "file" in document and ("windows" in document or "error" in document)
    )
