"""A scan's HTML page: the verdict, the worst histogram over its reference, and when."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from blindmap.dqm.maps import draw_map, mark
from blindmap.dqm.monitor.first_picture import SEVERITY_COLOURS, first_picture
from blindmap.dqm.monitor.results import Document
from blindmap.dqm.monitor.scanning import Scan, WindowMap
from blindmap.dqm.monitor.signed import pulls_of
from blindmap.dqm.monitor.wording import (
    every_fault,
    fault_table,
    findings,
    headline,
    histogram_table,
    kind_text,
    notes,
    place_of,
)
from blindmap.report import Page, Plot, Section, Table
from blindmap.report.figures import COLOURS, new_figure, plain, styled

FAULTS_LISTED = 200
FAULTS_DRAWN = 20
DEPTHS_DRAWN = 16
HISTOGRAMS_DRAWN = 4
_FACTOR_REACH, _PULL_REACH = (0.1, 0.5), (3.0, 25.0)


@styled()
def scan_page(scans: Mapping[str, Scan], document: Document) -> Page:
    details: list[str | Table | Plot] = [*findings(document), *notes(document)]
    sections = [Section("Details", details)]
    if document["windows"]:
        odd = [each["name"] for each in document["histograms"] if each["verdict"] != "good"]
        scan = scans[document["histograms"][0]["name"] if document["histograms"] else ""]
        details += [histogram_table(document, FAULTS_LISTED)] if document["histograms"] else []
        table = [fault_table(document, FAULTS_LISTED)] if every_fault(document) else []
        others = [first_picture(scans[name]) for name in odd[1:HISTOGRAMS_DRAWN]]
        others += [_window_plot(scan, shown) for shown in scan.maps]
        sections = [
            Section("", [first_picture(scan)]),
            *sections,
            Section("When", [_timeline(document), *table]),
            Section("More pictures", others),
        ]
    run = f"Run {document['run']} in " if document["run"] else ""
    return Page(
        f"{document['verdict'].upper()}: {run}{document['file']}",
        f"{document['lumisections']['judged']:,} {'simulated ' if document['simulated'] else ''}lumisections "
        f"in windows of {document['window']}, by the {document['rule']} rule, against "
        f"{', '.join(document['reference_runs'])}.",
        (),
        headline(document),
        sections,
    )


def _timeline(document: Document) -> Plot:
    windows, faults = document["windows"], every_fault(document)[:FAULTS_DRAWN]
    heights = [2.2, *([0.5 + 0.22 * len(faults)] if faults else []), 1.3]
    figure, _ = new_figure(width=10.4, height=sum(heights) + 0.5)
    figure.clear()
    score, *middle, fit = figure.subplots(len(heights), sharex=True, height_ratios=heights)

    def column(key: str) -> np.ndarray:
        return np.array([window[key] for window in windows])

    centre = (column("first_ls") + column("last_ls")) / 2
    for severity, colour in SEVERITY_COLOURS.items():
        own = (column("severity") == severity) & (column("score") > 0)
        score.plot(centre[own], column("score")[own], ".", color=colour, label=severity)
    score.plot(centre, column("threshold"), "k--", linewidth=1, drawstyle="steps-mid", label="threshold")
    score.set_ylabel("gap score" if document["rule"] == "gap" else "largest Z")
    if document["rule"] != "gap" and column("score").max() > 20:
        score.set_yscale("log")
        score.yaxis.set_major_formatter(LogFormatter())
        score.yaxis.set_minor_formatter(LogFormatter())
    score.legend(loc="upper left", bbox_to_anchor=(1, 1))
    if faults:
        _fault_bars(middle[0], faults, document["axes"])
    fit.plot(centre, column("misfit"), ".", color="grey", label="misfit")
    fit.plot(centre, column("change"), ".", color=COLOURS[0], label="change")
    fit.axhline(1, color="black", linestyle="--", linewidth=1, label="limit")
    highest = max(1, column("misfit").max(), column("change").max())
    fit.set(xlabel="lumisection", ylabel="over limit", ylim=(0, 1.2 * highest))
    fit.legend(loc="upper left", bbox_to_anchor=(1, 1))
    urgent = "the most urgent faults, " if faults else ""
    caption = (
        f"Each window's score, {urgent}and how far the healthy channels "
        "scatter (misfit) and the whole shape has moved (change)."
    )
    return Plot("timeline", figure, caption)


def _fault_bars(axes: Axes, faults: list[Document], names: list[str]) -> None:
    for row, fault in enumerate(faults):
        bars = [(first - 0.5, last - first + 1) for first, last in fault["spans"]]
        axes.broken_barh(bars, (row - 0.35, 0.7), color=SEVERITY_COLOURS[fault["severity"]], linewidth=1)
    axes.set_yticks(range(len(faults)), [plain(f"{place_of(f, names)}: {kind_text(f)}") for f in faults])
    axes.set_ylim(len(faults) - 0.3, -0.7)
    axes.tick_params(axis="y", which="both", length=0)


def _window_plot(scan: Scan, shown: WindowMap) -> Plot:
    detector, window = scan.recording.detector, shown.window
    flagged = np.zeros(detector.size, bool)
    flagged[window.verdict.channels] = True
    if detector.boxes is not None:
        # A faulty box shows by its colour, which rings would cover.
        flagged &= ~np.isin(detector.boxes, [box.name for box in window.verdict.boxes])
    if scan.scale:
        values, centre, reach, label = pulls_of(shown.factors), 0, _PULL_REACH, "shift / standard deviation"
    else:
        values, centre, reach, label = shown.factors, 1, _FACTOR_REACH, "seen / expected"
    caption = f"Lumisections {window.numbers[0]} to {window.numbers[-1]} ({window.severity}). "
    if detector.is_line:
        figure, (axes,) = new_figure(width=10.4, height=3)
        bins = np.flatnonzero(detector.mask)
        axes.plot(bins, values, color=COLOURS[0], drawstyle="steps-mid")
        axes.plot(bins[flagged], values[flagged], "ko", fillstyle="none")
        axes.axhline(centre, color="black", linestyle="--", linewidth=1)
        axes.set(xlabel="channel, from 0", ylabel=label)
        return Plot("window", figure, caption + "A ring marks a faulty channel.")
    half = np.clip(np.nanmax(np.abs(values - centre)), *reach)
    figure, cut = _maps(scan, values, flagged, label, vmin=centre - half, vmax=centre + half)
    caption += (
        "A ring marks a faulty channel outside faulty boxes, a cross a known fault, and grey no channel."
    )
    if cut:
        caption += f" These {DEPTHS_DRAWN} depths have most flags."
    return Plot("maps", figure, caption)


def _maps(
    scan: Scan, values: np.ndarray, flagged: np.ndarray, label: str, **limits: float
) -> tuple[Figure, bool]:
    """A panel for each depth, and whether some are left out."""
    detector = scan.recording.detector
    used, flags = np.flatnonzero(detector.mask.any(axis=(0, 1))), detector.to_maps(flagged).sum(axis=(0, 1))
    depths = np.sort(used[np.argsort(-flags[used], kind="stable")[:DEPTHS_DRAWN]])
    figure, panels = new_figure(len(depths), columns=4, width=max(2.6, 5.2 / len(depths)), height=3.6)
    known = ~scan.baseline.live | scan.known.covered
    for axes, depth in zip(panels, depths, strict=True):
        image = draw_map(axes, detector, values, depth, cmap="RdBu_r", **limits)
        mark(axes, detector, flagged, depth, "ko", fillstyle="none", ms=9, mew=1)
        mark(axes, detector, known, depth, "x", color="0.35", ms=2.5, mew=0.6)
    figure.colorbar(image, ax=panels, label=label, extend="both", shrink=0.7, aspect=30)
    return figure, len(depths) < len(used)
