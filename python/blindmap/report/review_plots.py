"""Pictures of a blind spot, of turn-on curves, and of rate against threshold."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from blindmap.metrics import Analysis
from blindmap.metrics.results import BlindSpot
from blindmap.report.figures import drawing, new_figure, plain, version_colour
from blindmap.report.plots import legend_above
from blindmap.report.wording import named


@drawing
def spot_map(spot: BlindSpot, is_small: bool = False) -> Figure:
    figure, (axes,) = new_figure(width=3.5, height=2.7) if is_small else new_figure(width=6.2, height=4.2)
    *edges, kept = spot.picture
    spans = [
        (each[0] if cut.low is None else cut.low, each[-1] if cut.high is None else cut.high)
        for cut, each in zip(spot.cuts, edges, strict=False)
    ]
    label = (
        "efficiency [%]"
        if is_small
        else f"{plain(spot.selector)}'s efficiency for {plain(named(spot.partner))} [%]"
    )
    if len(edges) == 1:
        axes.stairs(100 * kept, edges[0], baseline=None, linewidth=1.5)
        axes.axvspan(*spans[0], color="red", alpha=0.15, linewidth=0)
        axes.set(ylabel=label, ylim=(0, None))
    else:
        figure.colorbar(axes.pcolormesh(edges[0], edges[1], 100 * kept.T, vmin=0), label=label)
        (left, right), (bottom, top) = spans
        axes.add_patch(
            Rectangle((left, bottom), right - left, top - bottom, fill=False, color="red", linewidth=2)
        )
        axes.set(ylabel=plain(spot.cuts[1].column), facecolor="0.88")
    axes.set(
        xlabel=plain(spot.cuts[0].column),
        title="".join(f"Within the cut on {plain(c.column)}" for c in spot.cuts[2:]),
    )
    return figure


@drawing
def turn_on_curves(analysis: Analysis, column: str) -> Figure:
    """At the loosest operating point, which has the most events."""
    names, alpha = [*analysis.partners, analysis.reference], max(analysis.alphas)
    figure, panels = new_figure(len(names), height=3.2)
    handles: dict[str, Any] = {}
    for axes, name in zip(panels, names, strict=True):
        for selector in analysis.distinct:
            wanted = (selector, name, alpha, column)
            rows = [
                r
                for r in (*analysis.bins, *analysis.rate_bins)
                if (r.selector, r.partner, r.alpha, r.column) == wanted
            ]
            kept, ends = (
                np.array([r.detection for r in rows]),
                np.reshape([r.detection.ci for r in rows], (-1, 2)).T,
            )
            handles[plain(selector)] = axes.errorbar(
                [r.centre or 0 for r in rows],
                100 * kept,
                100 * np.abs(ends - kept),
                fmt="o-",
                color=version_colour(selector),
            )
        axes.set(
            xlabel=plain(column),
            ylabel=f"Efficiency for {plain(named(name))} [%], rate {alpha:.3g}",
            ylim=(0, None),
        )
    legend_above(figure, handles)
    return figure


@drawing
def rate_curves(analysis: Analysis) -> Figure:
    figure, panels = new_figure(len(analysis.distinct), height=3.0)
    point = analysis.operating_points[0]
    scale, unit = (
        (point.rate_hz / point.alpha, "Rate [Hz]")
        if point.rate_hz
        else (1, "Rate, as a share of the background")
    )
    for axes, selector in zip(panels, analysis.distinct, strict=True):
        curve = [p for p in analysis.curves if (p.selector, p.partner) == (selector, analysis.partners[0])]
        axes.plot(
            [p.threshold for p in curve],
            [scale * p.alpha for p in curve],
            "o-",
            color=version_colour(selector),
        )
        axes.set(xlabel=f"Threshold on {plain(selector)}", ylabel=unit, yscale="log")
    return figure
