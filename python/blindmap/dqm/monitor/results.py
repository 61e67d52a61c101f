"""A scan as its JSON document."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.calibrated import CalibratedRule
from blindmap.dqm.monitor.certification import good_lumisections, is_stale, run_verdict, spans_of
from blindmap.dqm.monitor.gap import GapRule
from blindmap.dqm.monitor.known import KnownFault
from blindmap.dqm.monitor.scanning import Condition, FaultHistory, Scan, ScannedWindow
from blindmap.dqm.monitor.signed import SignedScale
from blindmap.dqm.monitor.store import State
from blindmap.dqm.monitor.verdict import Verdict, kind_of

SCAN_FORMAT = 1
Document = dict[str, Any]


@dataclass(frozen=True)
class _Words:
    """How one detector's faults are written."""

    detector: Detector
    scale: SignedScale | None

    def channel(self, channel: int) -> Document:
        detector = self.detector
        box = None if detector.boxes is None else str(detector.boxes[channel])
        name = {"name": detector.channel_names[channel]} if detector.channel_names else {}
        return detector.cell(channel) | {"box": box} | name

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
        return size | {"kind": kind} | _history(history)


@dataclass(frozen=True)
class _Channels:
    """A window's faulty channels, spelled out only when read: a long run with a dead box lists millions."""

    words: _Words
    verdict: Verdict

    def __iter__(self) -> Iterator[Document]:
        return map(self.words.channel_fault, self.verdict.channels, self.verdict.z, self.verdict.factors)


def dump(document: Document, file: TextIO) -> None:
    """Write a scan's JSON a piece at a time."""
    json.dump(document, file, indent=2, allow_nan=False, default=list)
    file.write("\n")


def describe(scan: Scan, state: State) -> Document:
    recording, detector, rule = scan.recording, scan.recording.detector, scan.rule
    words = _Words(detector, scan.scale)
    faults = [words.box_fault(box, f.z, f.factor) | _history(f) for (box, _), f in scan.box_faults.items()]
    faults += [
        words.channel_fault(at, f.z, f.factor) | _history(f) for (at, _), f in scan.channel_faults.items()
    ]
    present = np.union1d(recording.lumisections, recording.incomplete).astype(np.int64)
    gaps = np.flatnonzero(np.diff(present) > 1)
    verdict, reason = run_verdict(scan, state.run.outside_share)
    limit = rule.calibration.limits_at(scan.length)[0] if isinstance(rule, CalibratedRule) else None
    known = zip(scan.known.faults, scan.acknowledged, strict=True)
    return {
        "format": SCAN_FORMAT,
        "file": recording.name,
        "run": recording.number or None,
        "verdict": verdict,
        "reason": reason,
        "simulated": recording.simulated,
        "detector": detector.name,
        "axes": list(detector.axis_names),
        "state": state.id,
        "statistics_from": state.run.name,
        "reference_runs": [good.name for good in state.runs or [state.run]],
        "members": len(rule.members),
        "rule": "gap" if isinstance(rule, GapRule) else "calibrated",
        "false_alarm_rate": None if isinstance(rule, GapRule) else rule.rate,
        "window": scan.length,
        "anomalous_windows": sum(window.severity != "ok" for window in scan.windows),
        "alarm_windows": sum(window.severity == "alarm" for window in scan.windows),
        "stale": is_stale(scan),
        "stale_windows": sum(window.verdict.stale for window in scan.windows),
        "shape_limit": None if limit is None else round(float(limit), 3),
        "outside_mask": round(recording.outside_share, 4),
        "conditions": [words.condition(*each) for each in scan.conditions.items()],
        "faults": sorted(faults, key=lambda fault: (-fault["windows"], -fault["z"])),
        "known_faults": [known_fault(fault) | {"spans": seen.spans} for fault, seen in known],
        "ended_known_faults": [*map(known_fault, scan.known.ended)],
        "known_dead_channels": int((~scan.baseline.live).sum()),
        "revived": [words.channel(at) | {"spans": back.spans} for at, back in sorted(scan.revived.items())],
        "good_lumisections": good_lumisections(scan),
        "lumisections": {
            "judged": sum(len(window.numbers) for window in scan.windows),
            "no_beam": spans_of(scan.no_beam),
            "silent": spans_of(scan.silent),
            "missing": np.stack([present[gaps] + 1, present[gaps + 1] - 1], axis=1).tolist(),
            "incomplete": spans_of(recording.incomplete),
            "repeated": spans_of(recording.repeated),
        },
        "windows": [_window(words, window) for window in scan.windows],
    }


def known_fault(fault: KnownFault) -> Document:
    return fault.model_dump(mode="json") | {"end": fault.end}


def _history(fault: FaultHistory) -> Document:
    return {"severity": fault.severity, "windows": fault.windows, "spans": fault.spans}


def _window(words: _Words, window: ScannedWindow) -> Document:
    verdict = window.verdict
    return {
        "first_ls": window.numbers[0],
        "last_ls": window.numbers[-1],
        "lumisections": len(window.numbers),
        "anomalous": window.severity != "ok",
        "severity": window.severity,
        "score": round(verdict.score, 4),
        "threshold": round(verdict.threshold, 4),
        "outage": bool(window.silent),
        "changed": verdict.changed,
        "change": round(verdict.change, 3),
        "stale": verdict.stale,
        "misfit": round(verdict.misfit, 3),
        "faulty_channels": window.faulty_channels,
        "revived_channels": window.revived_channels,
        "boxes": [words.box_fault(box.name, box.z, box.factor) for box in verdict.boxes],
        "channels": _Channels(words, verdict),
    }


def is_result(document: object) -> bool:
    """Whether some JSON is what a scan wrote, of any format."""
    return (
        isinstance(document, dict) and "file" in document and ("windows" in document or "error" in document)
    )
