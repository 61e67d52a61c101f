"""A scan's document in sentences and tables, for the terminal and the pages."""

from collections.abc import Sequence

from blindmap.dqm.monitor.results import Document
from blindmap.dqm.monitor.scanning import urgency
from blindmap.dqm.readers.recording import OUTSIDE_SHARE, outside_warning
from blindmap.labels import listing
from blindmap.report import Table

WHOLE = "the whole detector"
_SPANS_SHOWN = 4
_KIND_WORDS = {"outage": "silent", "changed": "unlike the good runs", "level": "off its level"}


def every_fault(document: Document) -> list[Document]:
    """The conditions and the faults, most urgent first."""
    faults = [*document.get("conditions", ()), *document["findings" if "findings" in document else "faults"]]
    return sorted(
        faults, key=lambda each: urgency(each.get("severity", "warning"), each["spans"]), reverse=True
    )


def place_of(fault: Document, axes: Sequence[str]) -> str:
    histogram = fault.get("histogram")
    if axes[0] not in fault:
        return str(histogram or fault.get("box") or WHOLE)
    ranges = fault.get("region") or {axis: [fault[axis]] * 2 for axis in axes}
    # A histogram has one depth.
    shown = [
        f"{axis} {' to '.join(map(str, dict.fromkeys(ranges[axis])))}"
        for axis in axes[: 2 if histogram else 3]
    ]
    place = fault.get("name") or ", ".join([histogram, *shown] if histogram else shown)
    return f"{place} ({fault['cells']:,} channels)" if "cells" in fault else str(place)


def worst_finding(document: Document) -> str:
    """A sentence and a space, or nothing."""
    faults = every_fault(document)
    if document["histograms"]:
        faults = [each for each in faults if each["histogram"] == document["histograms"][0]["name"]] or faults
    return f"Newest {faults[0]['severity']}: {_described(faults[0], document)}. " if faults else ""


def headline(document: Document) -> list[str]:
    """What a shifter needs first."""
    found = [f"Verdict: {document['verdict'].upper()} ({document['reason']})."]
    if not document["windows"]:
        return [*found, "Nothing was judged: no lumisection has beam."]
    found += [worst_finding(document).strip()] if every_fault(document) else []
    if document["stale"]:
        found.append("Faults can be missed. If this run is good, give it to dqm learn with --force.")
    if document["instruction"] and document["verdict"] != "good":
        found.append(f"What to do: {document['instruction']}")
    return found


def findings(document: Document) -> list[str]:
    """The rest, after the `headline`."""
    total, flagged = len(document["windows"]), document["anomalous_windows"]
    if not total:
        return []
    found = [f"{flagged:,} of {total:,} windows are anomalous; alarms: {document['alarm_windows']:,}."]
    if flagged and (rate := document["false_alarm_rate"]):
        found[-1] += f" At a false-alarm rate of {rate:g}, chance alone would flag about {rate * total:.2g}."
    if (smallest := document["smallest_fault"]) is not None and not document["signed"]:
        where = " of the least sensitive histogram" if document["histograms"] else ""
        found.append(
            f"A typical channel{where} would be named if it had lost {smallest:.0%} since before the run."
            if smallest < 1
            else f"A typical channel{where} counts too little to be named even if it is dead."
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
        "incomplete": "lacking a histogram",
        "repeated": "repeated",
    }
    found = ["This run is simulated."] if document["simulated"] else []
    found += [
        f"Lumisections {word}: {span_text(spans)}."
        for key, word in words.items()
        if (spans := document["lumisections"][key])
    ]
    if document["unwatched"]:
        found.append(f"Not judged, since too few of their bins count: {listing(document['unwatched'])}.")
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


def histogram_table(document: Document, most: int) -> Table:
    rows = [
        [
            each["name"],
            each["verdict"],
            f"{each['strangeness']:.2f}",
            each["anomalous_windows"],
            f"{each['smallest_fault'] or 1:.0%}",
        ]
        for each in document["histograms"][:most]
    ]
    header = ["histogram", "verdict", "strangeness", "anomalous windows", "smallest loss seen"]
    return Table(f"{len(rows):,} of {len(document['histograms']):,} histograms, worst first", header, rows)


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
