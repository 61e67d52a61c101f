"""A scan's document in sentences and tables, for the terminal and the pages."""

from collections.abc import Sequence

from blindmap.dqm.monitor.calibration import WIDE_SHAPE_LIMIT
from blindmap.dqm.monitor.certification import STALE_SHARE
from blindmap.dqm.monitor.results import Document
from blindmap.dqm.monitor.scanning import urgency
from blindmap.dqm.readers.recording import OUTSIDE_SHARE, outside_warning
from blindmap.report import Table

WHOLE = "the whole detector"
_SPANS_SHOWN = 4
_KIND_WORDS = {"outage": "silent", "changed": "in other conditions", "level": "off its level"}


def every_fault(document: Document) -> list[Document]:
    """The conditions and the faults, most urgent first."""
    faults = [*document.get("conditions", ()), *document["faults"]]
    return sorted(
        faults, key=lambda each: urgency(each.get("severity", "warning"), each["spans"]), reverse=True
    )


def place_of(fault: Document, axes: Sequence[str]) -> str:
    if axes[0] not in fault:
        return str(fault.get("box") or WHOLE)
    return str(fault.get("name") or ", ".join(f"{axis} {fault[axis]}" for axis in axes))


def findings(document: Document) -> list[str]:
    total, flagged = len(document["windows"]), document["anomalous_windows"]
    found = [f"Verdict: {document['verdict'].upper()} ({document['reason']})."]
    if not total:
        return [*found, "Nothing was judged: no lumisection has beam."]
    if faults := every_fault(document):
        found.append(f"Newest {faults[0]['severity']}: {_described(faults[0], document)}.")
    found.append(f"{flagged:,} of {total:,} windows are anomalous; alarms: {document['alarm_windows']:,}.")
    if flagged and (rate := document["false_alarm_rate"]):
        found[-1] += f" At a false-alarm rate of {rate:g}, chance alone would flag about {rate * total:.2g}."
    if (changed := sum(window["changed"] for window in document["windows"])) >= STALE_SHARE * total:
        found.append(
            f"A change of conditions: in {changed:,} windows the shape differs from that of the good "
            "runs, and only gross faults are named. If this run is good, give it to dqm learn."
        )
    elif document["stale"]:
        found.append(
            f"The reference no longer fits the data in {document['stale_windows']:,} of {total:,} windows, "
            "so faults can be missed. If this run is good, give it to dqm learn or dqm refresh."
        )
    if (document["shape_limit"] or 0) > WIDE_SHAPE_LIMIT:
        found.append(
            "The good runs differ so much that this scan would miss a change of shape of under "
            f"{document['shape_limit']:.0%} in a typical channel."
        )
    if document["outside_mask"] > OUTSIDE_SHARE:
        found.append(outside_warning(document["outside_mask"], document["detector"]))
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
        "silent": "in which the detector was silent",
        "missing": "missing",
        "incomplete": "lacking a depth",
        "repeated": "repeated",
    }
    found = ["This run is simulated."] if document["simulated"] else []
    found += [
        f"Lumisections {word}: {span_text(spans)}."
        for key, word in words.items()
        if (spans := document["lumisections"][key])
    ]
    if dead := document["known_dead_channels"]:
        found.append(f"Known-dead channels, which raise no alarm: {dead:,}.")
    for fault in document["known_faults"]:
        seen = f" Seen in lumisections {span_text(fault['spans'])}." if fault["spans"] else ""
        found.append("{where} is {treatment} until {end}: {reason}.".format_map(fault) + seen)
    for fault in document["ended_known_faults"]:
        unnumbered = (
            " This run has no number." if not document["run"] and fault["until_run"] is not None else ""
        )
        found.append(
            "{where} was {treatment} until {end}, and is judged again.".format_map(fault) + unnumbered
        )
    return found


def fault_table(document: Document, most: int) -> Table:
    faults = every_fault(document)
    rows = [
        [
            fault["severity"],
            place_of(fault, document["axes"]),
            fault.get("box") or "",
            kind_text(fault),
            _size_text(fault),
            f"{fault['z']:.1f}" if "z" in fault else "",
            fault["windows"],
            span_text(fault["spans"]),
        ]
        for fault in faults[:most]
    ]
    title = "Faults" if len(faults) <= most else f"{most} of {len(faults):,} faults; the JSON has all"
    header = ["severity", "where", "box", "kind", "size", "largest Z", "windows", "lumisections"]
    return Table(f"{title}: alarms first, newest first", header, rows)


def kind_text(fault: Document) -> str:
    return str(_KIND_WORDS.get(fault["kind"], fault["kind"]))


def span_text(spans: Sequence[Sequence[int]]) -> str:
    shown = ", ".join(
        str(first) if first == last else f"{first}-{last}" for first, last in spans[:_SPANS_SHOWN]
    )
    return f"{shown} and {len(spans) - _SPANS_SHOWN:,} more" if len(spans) > _SPANS_SHOWN else shown


def _size_text(fault: Document) -> str:
    if "shift" in fault:
        return f"shift {fault['shift']:+g}"
    return f"factor {fault['factor']:.2f}" if "factor" in fault else ""


def _described(fault: Document, document: Document) -> str:
    first, last = fault["spans"][-1]
    lasting = last == document["windows"][-1]["last_ls"]
    when = (
        f"from lumisection {first} to the end" if lasting else f"in lumisections {span_text([[first, last]])}"
    )
    size = f" ({text})" if (text := _size_text(fault)) else ""
    return f"{place_of(fault, document['axes'])} is {kind_text(fault)}{size} {when}"
