"""A scan's HTML page: when it went wrong, and where."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter

from blindmap.dqm.maps import draw_map, mark
from blindmap.dqm.monitor.results import Document, fault_table, findings, notes
from blindmap.dqm.monitor.scanning import Scan
from blindmap.dqm.monitor.verdict import STALE_MISFIT
from blindmap.report import Page, Plot, Section
from blindmap.report.figures import COLOURS, new_figure, plain, styled

FAULTS_LISTED = 200
FAULTS_DRAWN = 20
DEPTHS_DRAWN = 16
MAP_REACH = (0.001, 0.25)
_KIND_COLOURS = {"dead": "black", "degraded": COLOURS[0], "hot": COLOURS[2]}


@styled()
def scan_page(scan: Scan, document: Document) -> Page:
    sections = []
    if document["windows"]:
        table = [fault_table(document, FAULTS_LISTED)] if document["faults"] else []
        sections = [Section("When", [_timeline(document), *table]), Section("Where", [_maps(scan)])]
    return Page(
        f"Scan of {document['file']}",
        f"{document['lumisections']['judged']:,} lumisections in windows of "
        f"{document['window']}, by the {document['rule']} rule on {document['members']} members with "
        f"statistics from {document['statistics_from']}.",
        notes(document),
        findings(document),
        sections,
    )


def _timeline(document: Document) -> Plot:
    windows, faults = document["windows"], document["faults"][:FAULTS_DRAWN]
    heights = [2.2, *([0.5 + 0.22 * len(faults)] if faults else []), 1.3]
    figure, _ = new_figure(width=10.4, height=sum(heights) + 0.5)
    figure.clear()
    score, *middle, fit = figure.subplots(len(heights), sharex=True, height_ratios=heights)

    def column(key: str) -> np.ndarray:
        return np.array([window[key] for window in windows])

    centre, flagged = (column("first_ls") + column("last_ls")) / 2, column("anomalous")
    score.plot(centre[~flagged], column("score")[~flagged], ".", color="grey", label="good")
    score.plot(centre[flagged], column("score")[flagged], ".", color=COLOURS[1], label="anomalous")
    score.plot(centre, column("threshold"), "k--", linewidth=1, drawstyle="steps-mid", label="threshold")
    score.set_ylabel("gap score" if document["rule"] == "gap" else "largest Z")
    if document["rule"] != "gap" and column("score").max() > 20:
        score.set_yscale("log")
        score.yaxis.set_major_formatter(LogFormatter())
        score.yaxis.set_minor_formatter(LogFormatter())
    score.legend(loc="upper left", bbox_to_anchor=(1, 1))
    if faults:
        _fault_bars(middle[0], faults, document["axes"])
    fit.plot(centre, column("misfit"), ".", color="grey")
    fit.axhline(STALE_MISFIT, color="black", linestyle="--", linewidth=1, label="stale above")
    fit.set(xlabel="lumisection", ylabel="misfit", ylim=(0, 1.2 * max(STALE_MISFIT, column("misfit").max())))
    fit.legend(loc="upper left", bbox_to_anchor=(1, 1))
    caption = (
        f"Each window's score, {'the longest faults, ' * bool(faults)}and how far the bulk of channels "
        "strays from the members, in units of one lumisection's noise."
    )
    return Plot("timeline", figure, caption)


def _fault_bars(axes: Axes, faults: list[Document], names: list[str]) -> None:
    for row, fault in enumerate(faults):
        colour = _KIND_COLOURS[fault["kind"]]
        bars = [(first - 0.5, last - first + 1) for first, last in fault["spans"]]
        axes.broken_barh(bars, (row - 0.35, 0.7), color=colour, linewidth=1)
    labels = [", ".join(str(f[name]) for name in names) if names[0] in f else plain(f["box"]) for f in faults]
    axes.set_yticks(range(len(faults)), labels)
    axes.set_ylim(len(faults) - 0.3, -0.7)
    axes.tick_params(axis="y", which="both", length=0)
    handles = [
        Line2D([], [], color=colour, linewidth=6, label=kind) for kind, colour in _KIND_COLOURS.items()
    ]
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1))


def _maps(scan: Scan) -> Plot:
    detector, factors = scan.recording.detector, scan.factors
    used, flags = (
        np.flatnonzero(detector.mask.any(axis=(0, 1))),
        detector.to_maps(scan.flags).sum(axis=(0, 1)),
    )
    depths = np.sort(used[np.argsort(-flags[used], kind="stable")[:DEPTHS_DRAWN]])
    figure, panels = new_figure(len(depths), columns=4, width=max(2.6, 5.2 / len(depths)), height=3.6)
    reach = np.clip(np.nanmax(np.abs(factors - 1)), *MAP_REACH)
    for axes, depth in zip(panels, depths, strict=True):
        image = draw_map(axes, detector, factors, depth, cmap="RdBu_r", vmin=1 - reach, vmax=1 + reach)
        mark(axes, detector, scan.flags > 0, depth, "ko", fillstyle="none", ms=5, mew=0.5)
        mark(axes, detector, ~scan.baseline.live, depth, "x", color="0.35", ms=2.5, mew=0.6)
    figure.colorbar(image, ax=panels, label="seen / expected", extend="both", shrink=0.7, aspect=30)
    caption = (
        "Counts over expectation through the whole run. A ring marks a channel flagged in any window, a "
        "cross a known-dead one, and grey no channel."
    )
    return Plot(
        "maps", figure, caption + f" These {len(depths)} depths have most flags." * (len(depths) < len(used))
    )
