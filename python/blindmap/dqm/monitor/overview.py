"""Many runs at once, from their scans' results: the verdicts, and each fault's history."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from blindmap.dqm.monitor.certification import spans_of
from blindmap.dqm.monitor.first_picture import SEVERITY_COLOURS
from blindmap.dqm.monitor.results import SCAN_FORMAT, Document, is_result
from blindmap.dqm.monitor.wording import every_fault, kind_text, place_of, span_text
from blindmap.errors import InputError
from blindmap.files import require_format, require_not_input
from blindmap.progress import log, track
from blindmap.report import Page, Plot, Section, Table
from blindmap.report.figures import new_figure, plain, styled

OVERVIEW_FORMAT = 1
FAULTS_LISTED, FAULTS_DRAWN, RUNS_DRAWN = 200, 25, 40
_RUN_KEYS = ("file", "run", "simulated", "verdict", "reason", "anomalous_windows", "alarm_windows")
_LEVELS = {"good": 1, "warning": 2, "alarm": 3, "bad": 3, "unknown": 4}
_COLOURS = ("white", "#b9dfc0", SEVERITY_COLOURS["warning"], SEVERITY_COLOURS["alarm"], "0.6")


def overview(paths: Sequence[Path], outputs: Sequence[Path] = ()) -> Document:
    """Of results, or folders of them. Runs go by their numbers, or else by their files' times.

    `outputs` are the files that the caller will write, and none may be among the results.
    """
    require_not_input(outputs, paths)
    scans = list(_read(paths, outputs))
    if not scans:
        raise InputError(f"There is no result of dqm scan in {', '.join(map(str, paths))}.")
    if len(detectors := {scan["detector"] for scan in scans if "detector" in scan}) > 1:
        raise InputError(f"These results are of several detectors: {', '.join(sorted(detectors))}.")
    numbered = all(scan["run"] for scan in scans if "error" not in scan)
    scans.sort(key=lambda scan: (numbered and (scan.get("run") or np.inf), scan.get("stamp", [0, 0])[1]))
    faults: dict[tuple[str, str], list[Document]] = {}
    for place, scan in enumerate(scans):
        for fault in scan.get("every_fault", ()):
            entry = {"place": place} | {key: fault[key] for key in ("severity", "windows", "spans")}
            faults.setdefault((place_of(fault, scan["axes"]), kind_text(fault)), []).append(entry)
    histories = [{"where": where, "kind": kind, "runs": seen} for (where, kind), seen in faults.items()]
    histories.sort(key=_urgency, reverse=True)
    runs = [{key: scan.get(key) for key in (*_RUN_KEYS, "windows", "error")} for scan in scans]
    return {"format": OVERVIEW_FORMAT, "runs": runs, "faults": histories, "good_lumisections": _good(scans)}


def _read(paths: Sequence[Path], outputs: Sequence[Path]) -> Iterator[Document]:
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} is not there.")
        files += sorted(path.rglob("[!.]*.json")) if path.is_dir() else [path]
    for file in track(dict.fromkeys(each.resolve() for each in files), "Reading results", len(files)):
        try:
            scan = json.loads(file.read_bytes())
        except ValueError as error:
            raise InputError(f"{file} is not JSON ({error}).") from error
        if not is_result(scan):
            log.info("Passing over %s, which is no result of dqm scan.", file)
            continue
        require_not_input(outputs, [file])
        require_format(file, scan.get("format"), SCAN_FORMAT)
        if "error" in scan:
            yield scan
        elif "verdict" not in scan:
            raise InputError(f"{file} is from before runs had verdicts. Delete it, and scan that run again.")
        else:
            try:
                stale = [[each["first_ls"], each["last_ls"]] for each in scan["windows"] if each["stale"]]
                yield scan | {
                    "windows": len(scan["windows"]),
                    "every_fault": every_fault(scan),
                    "stale": stale,
                }
            except (KeyError, TypeError, IndexError) as error:
                raise InputError(f"{file} is damaged ({error!r}).") from error


def _urgency(history: Document) -> tuple[bool, int, int]:
    runs = history["runs"]
    return any(run["severity"] == "alarm" for run in runs), runs[-1]["place"], sum(r["windows"] for r in runs)


def _good(scans: Sequence[Document]) -> dict[str, list[list[int]]]:
    """A run may come in several files. A lumisection that two results judge must be good in both."""
    good: dict[str, set[int]] = {}
    flagged: dict[str, set[int]] = {}
    for scan in scans:
        if scan.get("run"):
            run = str(scan["run"])
            good.setdefault(run, set()).update(_numbers(scan["good_lumisections"].get(run, ())))
            flagged.setdefault(run, set()).update(*(_numbers(each["spans"]) for each in scan["every_fault"]))
            flagged[run].update(_numbers(scan["stale"]))
    return {run: spans for run in good if (spans := spans_of(sorted(good[run] - flagged[run])))}


def _numbers(spans: Sequence[Sequence[int]]) -> list[int]:
    return [number for first, last in spans for number in range(first, last + 1)]


def _name(run: Document) -> str:
    return str(run["run"] or run["file"])


def overview_findings(document: Document) -> list[str]:
    runs = document["runs"]
    counts = {
        name: sum(run["verdict"] == name for run in runs)
        for name in ("bad", "unknown", "warning", "good", None)
    }
    found = [", ".join(f"{count:,} {name or 'unreadable'}" for name, count in counts.items() if count) + "."]
    if judged := [run for run in runs if run["verdict"]]:
        last = judged[-1]
        found.insert(0, f"The latest run, {_name(last)}: {last['verdict'].upper()} ({last['reason']}).")
    return found


def run_table(document: Document) -> Table:
    rows = [
        [
            run["run"] or "",
            run["file"] + (" (simulated)" if run["simulated"] else ""),
            run["verdict"] or "unreadable",
            *("" if run["error"] else run[key] for key in ("windows", "anomalous_windows", "alarm_windows")),
            run["reason"] or run["error"],
        ]
        for run in reversed(document["runs"])
    ]
    return Table(
        "Runs, newest first", ["run", "file", "verdict", "windows", "anomalous", "alarms", "why"], rows
    )


def history_table(document: Document, most: int = FAULTS_LISTED) -> Table:
    names, faults, rows = [*map(_name, document["runs"])], document["faults"], []
    for fault in faults[:most]:
        first, last = fault["runs"][0], fault["runs"][-1]
        severity = "alarm" if _urgency(fault)[0] else "warning"
        seen = len({run["place"] for run in fault["runs"]}), sum(run["windows"] for run in fault["runs"])
        ends = (f"{names[run['place']]}: {span_text(run['spans'])}" for run in (first, last))
        rows.append([severity, fault["where"], fault["kind"], *seen, *ends])
    title = "Faults" if len(faults) <= most else f"{most} of {len(faults):,} faults; the JSON has all"
    return Table(title, ["severity", "where", "kind", "runs", "windows", "first seen", "last seen"], rows)


@styled()
def overview_page(document: Document) -> Page:
    runs = document["runs"]
    sections = [Section("Runs", [_history_plot(document), run_table(document)])]
    if document["faults"]:
        sections.append(Section("Each fault's history", [history_table(document)]))
    notes = ["Some or all of these runs are simulated."] if any(run["simulated"] for run in runs) else []
    return Page(f"Overview of {len(runs):,} scans", "", notes, overview_findings(document), sections)


def _history_plot(document: Document) -> Plot:
    runs, faults = document["runs"], document["faults"][:FAULTS_DRAWN]
    levels = np.zeros((1 + len(faults), len(runs)))
    levels[0] = [_LEVELS.get(run["verdict"], 0) for run in runs]
    for row, fault in enumerate(faults, start=1):
        for run in fault["runs"]:
            levels[row, run["place"]] = _LEVELS[run["severity"]]
    runs, levels = runs[-RUNS_DRAWN:], levels[:, -RUNS_DRAWN:]
    figure, (axes,) = new_figure(width=10.4, height=1.6 + 0.26 * len(levels))
    axes.pcolormesh(
        levels, cmap=ListedColormap(_COLOURS), vmin=-0.5, vmax=4.5, edgecolors="0.85", linewidth=0.5
    )
    labels = ["verdict", *(plain("{where}: {kind}".format_map(fault)) for fault in faults)]
    axes.set_yticks(np.arange(len(labels)) + 0.5, labels)
    axes.set_xticks(np.arange(len(runs)) + 0.5, [plain(_name(run)) for run in runs], rotation=90)
    axes.tick_params(which="both", length=0)
    axes.invert_yaxis()
    names = ("good", "warning", "bad, or an alarm", "unknown")
    handles = [Patch(color=colour, label=name) for colour, name in zip(_COLOURS[1:], names, strict=True)]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
    return Plot(
        "history", figure, f"The last {len(runs)} runs' verdicts, and the most urgent faults in each."
    )
