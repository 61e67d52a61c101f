"""A design's own decisions, score code >= threshold, against the bits that were recorded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from blindmap.audit.part import AuditPart, counted, short_names, short_names_note
from blindmap.data.level1 import Level1Events
from blindmap.data.level1.events import INPUT_SLOTS, LEVEL1_INPUT_NAMES
from blindmap.errors import InputError
from blindmap.metrics import binomial_interval
from blindmap.report import Section, Table
from blindmap.report.wording import joined

MAX_EVENTS_SHOWN = 500
Bracket = tuple[int | None, int | None]  # Both ends included; None where open.
READINGS = {
    "half": "the firmware's inputs",
    "whole": "the whole-GeV pT of CMSSW before pull request 49753",
    "station": "the whole-GeV pT and station muon phi of CMSSW before pull request 47564",
}
"""The firmware's is right. The others are faults of the emulator that records a test vector's bits."""
MUON_PHI = [LEVEL1_INPUT_NAMES.index(f"mu{slot}_phi") for slot in range(INPUT_SLOTS["mu"])]
PRESCALED = (
    "NanoAOD records a bit after its prescale. Unless that is 1, the design alone will seem to fire on "
    "many events."
)
KNOWN_FAULT = (
    "So the recorded bits come from a CMSSW emulator with a known fault in its inputs, since fixed. The "
    "difference is not the design's, or its firmware's."
)
METHOD = (
    "The design fires when its score code is at or above the threshold. The last column gives the "
    "thresholds that would reproduce the recorded bit on these events; where there are none, no other "
    "threshold explains the difference."
)


@dataclass(frozen=True)
class DifferingEvent:
    """An event on which the design and the recorded bit disagree."""

    event: int  # Within its class, from 0.
    place: str
    code: int
    recorded: bool


@dataclass(frozen=True)
class BitComparison:
    """One threshold against one bit, on one class, under one reading of the input."""

    reading: str
    sample: str
    bit: str
    threshold: int
    events: int
    own: int
    recorded: int
    only_own: int
    only_recorded: int
    fitting_thresholds: Bracket | None
    """The lowest and highest that would reproduce the bit, each null where open. Null if none would."""
    differing: list[DifferingEvent]
    """Each with its `event`, its `place` in the file, its `code` and the `recorded` bit."""


def as_read(rows: np.ndarray, reading: str, station_phi: np.ndarray | None) -> np.ndarray:
    """Level-1 inputs under one of READINGS. Their angles are whole numbers already."""
    rows = rows if reading == "half" else np.floor(rows)
    if reading == "station" and station_phi is not None:
        rows[:, MUON_PHI] = station_phi
    return rows


def compare_recorded(
    design: str,
    readings: Mapping[str, np.ndarray],
    pairs: Sequence[tuple[int, int | str]],
    classes: Mapping[str, Level1Events],
) -> AuditPart:
    """Compare each (threshold, bit) of `pairs` on each class that has recorded bits.

    `readings` holds integer score codes, (events,) over all of `classes` in order, for each way of reading
    the input: those of READINGS, or any other name.
    """
    ends = np.cumsum([len(events) for events in classes.values()])
    if not pairs or not readings or any(codes.shape != (ends[-1],) for codes in readings.values()):
        raise InputError(f"Give a threshold and a bit, and one score code for each of {ends[-1]:,} events.")
    bare = [name for name, events in classes.items() if not events.has_bits]
    if len(bare) == len(classes):
        raise InputError(f"There are no recorded trigger bits in {joined(bare)} to compare with.")
    rows = [
        _compare(reading, name, events, part, int(threshold), bit)
        for reading, codes in readings.items()
        for (name, events), part in zip(classes.items(), np.split(codes, ends[:-1]), strict=True)
        if events.has_bits
        for threshold, bit in pairs
    ]
    exact = [each for each in readings if not any(row.differing for row in rows if row.reading == each)]
    # The oldest reading is worth a sentence only if no newer one explains the record.
    said = [each for each in readings if each != "station" or not {*exact} - {"station"}]
    short = short_names(classes)
    shown = [replace(row, sample=short[row.sample]) for row in rows]
    counts = _counts_table(design, shown)
    return AuditPart(
        {
            #: The readings under which no event differs.
            "exact_readings": exact,
            #: One for each reading, class and bit.
            "rows": [asdict(row) for row in rows],
        },
        [
            *(text for each in said for text in _findings(design, [r for r in shown if r.reading == each])),
            *([KNOWN_FAULT] if exact and "half" not in exact and exact[0] in READINGS else []),
        ],
        [
            *short_names_note(short),
            *_notes(rows, bare),
            *[PRESCALED] * any(x.are_after_prescale for x in classes.values()),
        ],
        [Section(f"Recorded bits: {design}", [METHOD, counts, *_events_tables(rows)])],
        [counts],
    )


def _compare(
    reading: str, name: str, events: Level1Events, codes: np.ndarray, threshold: int, bit: int | str
) -> BitComparison:
    own, recorded = codes >= threshold, events.bit(bit)
    low = None if recorded.all() else int(codes[~recorded].max()) + 1
    high = int(codes[recorded].min()) if recorded.any() else None
    return BitComparison(
        reading=reading,
        sample=name,
        bit=events.bit_name(bit),
        threshold=threshold,
        events=len(events),
        own=int(own.sum()),
        recorded=int(recorded.sum()),
        only_own=int((own & ~recorded).sum()),
        only_recorded=int((recorded & ~own).sum()),
        fitting_thresholds=_nonempty(low, high),
        differing=[
            DifferingEvent(at, events.place(at), int(codes[at]), bool(recorded[at]))
            for at in np.flatnonzero(own != recorded).tolist()
        ],
    )


def _shared_bracket(rows: Sequence[BitComparison]) -> Bracket | None:
    """The thresholds that fit every one of `rows`."""
    brackets = [row.fitting_thresholds for row in rows if row.fitting_thresholds]
    low = max((low for low, _ in brackets if low is not None), default=None)
    high = min((high for _, high in brackets if high is not None), default=None)
    return _nonempty(low, high) if len(brackets) == len(rows) else None


def _nonempty(low: int | None, high: int | None) -> Bracket | None:
    return (low, high) if low is None or high is None or low <= high else None


def _in_words(bracket: Bracket | None) -> str:
    if bracket is None:
        return "none"
    low, high = bracket
    if low is None or high is None:
        return f"up to {high}" if low is None else f"{low} and over"
    return str(low) if low == high else f"{low} to {high}"


def _findings(design: str, rows: Sequence[BitComparison]) -> Iterator[str]:
    """Of one reading."""
    opening = f"With {READINGS.get(rows[0].reading, f'the input read as {rows[0].reading!r}')}, {design}"
    sizes = {row.sample: row.events for row in rows}
    everything = f"all {counted(sum(sizes.values()))}"
    off = list(dict.fromkeys(row.bit for row in rows if row.differing))
    same = list(dict.fromkeys(row.bit for row in rows if row.bit not in off))
    if not off:
        yield f"{opening} reproduces the recorded {joined(same)} on {everything}."
        return
    differing = {
        name: {e.event for row in rows if row.sample == name for e in row.differing} for name in sizes
    }
    where = joined([f"{len(differing[name]):,} of {size:,} in {name}" for name, size in sizes.items()])
    agrees = f"reproduces the recorded {joined(same)} on {everything}. It " if same else ""
    own, recorded = sum(row.only_own for row in rows), sum(row.only_recorded for row in rows)
    yield (
        f"{opening} {agrees}differs from the recorded {joined(off)} on "
        f"{counted(sum(map(len, differing.values())))}: {where}. Bit by bit, the design alone "
        f"fires {counted(own, 'time')}, and the record alone {counted(recorded, 'time')}."
    )
    for bit, threshold in dict.fromkeys((row.bit, row.threshold) for row in rows if row.differing):
        bracket = _shared_bracket([row for row in rows if row.bit == bit])
        if bracket and None not in bracket:
            yield (
                f"{opening} would reproduce {bit} on {everything} with a threshold of "
                f"{_in_words(bracket)}, in place of {threshold}."
            )


def _notes(rows: Sequence[BitComparison], bare: Sequence[str]) -> Iterator[str]:
    events = sum({row.sample: row.events for row in rows}.values())
    yield (
        f"Agreement with a recorded bit on {counted(events)} limits the share of such events that differ to "
        f"{binomial_interval(0, events)[1]:.1g} (95% interval), and no further. A test vector's bits "
        "come from CMSSW's emulator, and do not show how data were taken."
    )
    bits = dict.fromkeys(row.bit for row in rows)
    if silent := [bit for bit in bits if not any(row.recorded for row in rows if row.bit == bit)]:
        yield f"Never set in these files, and so perhaps masked or of another menu: {joined(silent)}."
    if bare:
        yield f"There are no recorded bits to compare with in {joined(bare)}."


def _counts_table(design: str, rows: Sequence[BitComparison]) -> Table:
    return Table(
        f"Decisions of {design} and recorded bits",
        [
            "Reading",
            "Events of",
            "Bit",
            "Threshold",
            "Own",
            "Recorded",
            "Only own",
            "Only recorded",
            "Fitting",
        ],
        [
            [
                *(row.reading, row.sample, row.bit, row.threshold),
                *(f"{count:,}" for count in (row.own, row.recorded, row.only_own, row.only_recorded)),
                _in_words(row.fitting_thresholds),
            ]
            for row in rows
        ],
    )


def _events_tables(rows: Sequence[BitComparison]) -> Iterator[Table]:
    for reading in dict.fromkeys(row.reading for row in rows):
        lines = [
            [each.place, row.bit, each.code, row.threshold, "recorded bit" if each.recorded else "design"]
            for row in rows
            if row.reading == reading
            for each in row.differing
        ]
        title = f"Decisions that differ, with {READINGS.get(reading, reading)}"
        if len(lines) > MAX_EVENTS_SHOWN:
            title += f": the first {MAX_EVENTS_SHOWN} of {len(lines):,}; summary.json has them all"
        if lines:
            yield Table(title, ["Event", "Bit", "Score code", "Threshold", "Fired"], lines[:MAX_EVENTS_SHOWN])
