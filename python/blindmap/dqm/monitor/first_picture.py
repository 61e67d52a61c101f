"""For a shifter: one window over its reference with the pulls below, and the whole run beside it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from blindmap.dqm.maps import draw_map
from blindmap.dqm.monitor.scanning import Scan, WindowMap
from blindmap.dqm.monitor.signed import pulls_of
from blindmap.report import Plot
from blindmap.report.figures import COLOURS, plain

SEVERITY_COLOURS = {"ok": "grey", "warning": COLOURS[1], "alarm": COLOURS[2]}
_PULL_REACH = 8
# Counts that span more than this factor get a logarithmic axis.
_WIDE = 50


def first_picture(scan: Scan) -> Plot:
    shown, detector = scan.maps[0], scan.recording.detector
    if scale := scan.scale:
        seen, expected = (
            scale.values(each / len(shown.window.numbers)) for each in (shown.seen, shown.expected)
        )
        shown = shown._replace(seen=seen, expected=expected, pulls=pulls_of(shown.factors))
    figure = Figure(figsize=(10.4, 4.0), layout="constrained")
    grid = figure.add_gridspec(1, 2, width_ratios=(7, 3))
    left, right = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    first, last = shown.window.numbers[0], shown.window.numbers[-1]
    name = "" if detector.name == "detector" else f"{plain(detector.name)}, "
    left.suptitle(f"{name}lumisections {first} to {last}", fontsize="medium")
    (_line if detector.is_line else _map)(left, scan, shown)
    _strangeness(right.subplots(), scan, (first + last) / 2)
    against = "the last good run" if shown.window.verdict.changed else "good runs like it"
    return Plot("first", figure, f"Against {against}. Pulls are in standard deviations.")


def _line(figure: SubFigure, scan: Scan, shown: WindowMap) -> None:
    counts, pulls = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    bins, flagged = np.flatnonzero(scan.recording.detector.mask), shown.window.verdict.channels
    counts.fill_between(bins, shown.expected, step="mid", color="0.8", label="reference")
    counts.plot(bins, shown.seen, color=COLOURS[0], drawstyle="steps-mid", label="this window")
    if not scan.scale and np.nanmax(shown.expected) > _WIDE * np.nanquantile(shown.expected, 0.25):
        counts.set_yscale("log", nonpositive="clip")
        counts.set_ylim(bottom=max(np.nanquantile(shown.expected, 0.02) / 3, 0.5))
    counts.set_ylabel("value" if scan.scale else "counts")
    counts.legend(loc="best")
    pulls.fill_between(bins, shown.pulls, step="mid", color=COLOURS[0])
    pulls.plot(bins[flagged], shown.pulls[flagged], "o", color=SEVERITY_COLOURS["alarm"], ms=4)
    pulls.axhline(0, color="black", linewidth=0.8)
    pulls.set(xlabel="channel, from 0", ylabel="pull")


def _map(figure: SubFigure, scan: Scan, shown: WindowMap) -> None:
    """The depth with the most pull."""
    detector = scan.recording.detector
    depth = int(
        np.nansum(detector.to_maps(np.abs(shown.pulls).clip(0, _PULL_REACH) ** 2), axis=(0, 1)).argmax()
    )
    panels = figure.subplot_mosaic([["this window", "reference"], ["pulls", "pulls"]])
    own = detector.to_maps(shown.expected, np.nan)[..., depth]
    limits = {"vmin": np.nanmin(own, initial=np.inf if scan.scale else 0), "vmax": np.nanmax(own, initial=1)}
    for name, values in (("this window", shown.seen), ("reference", shown.expected)):
        image = draw_map(panels[name], detector, values, depth, **limits)
    figure.colorbar(image, ax=panels["reference"])
    reach = {"vmin": -_PULL_REACH, "vmax": _PULL_REACH}
    image = draw_map(panels["pulls"], detector, shown.pulls, depth, cmap="RdBu_r", **reach)
    figure.colorbar(image, ax=panels["pulls"], extend="both")
    for name, axes in panels.items():
        axes.set_title(f"{name}, {axes.get_title()}" if detector.shape[2] > 1 else name, fontsize="small")
        axes.tick_params(labelsize="x-small")


def _strangeness(axes: Axes, scan: Scan, shown: float) -> None:
    for severity, colour in SEVERITY_COLOURS.items():
        if own := [each for each in scan.windows if each.severity == severity]:
            centres = [(each.numbers[0] + each.numbers[-1]) / 2 for each in own]
            axes.plot(centres, [each.verdict.strangeness for each in own], ".", color=colour, label=severity)
    axes.axhline(1, color="black", linestyle="--", linewidth=1, label="limit")
    axes.axvline(shown, color=COLOURS[0], linewidth=0.8, zorder=0, label="drawn")
    axes.set(xlabel="lumisection", ylabel="strangeness", ylim=(0, 1.3 * axes.get_ylim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.legend(loc="upper left", ncols=3, fontsize="x-small", columnspacing=0.8, handletextpad=0.3)
